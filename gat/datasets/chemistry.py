"""What RDKit knows of a molecule's atoms, of its bonds and of the whole, as numbers near 1.

Saved models read these columns by position, so never change or reorder them.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gat.errors import InputError, import_extra

ELEMENTS = "C", "N", "O", "S", "F", "Cl", "Br", "I", "P", "B", "Si", "Se", "Na", "Sn", "Hg", "H"
# Each is one-hot over its values, with a last column for all others.
ATOM_KINDS = {
    "element": ELEMENTS,
    "degree": range(5),
    "charge": (-1, 0, 1),
    "hydrogens": range(4),
    "hybridisation": ("SP", "SP2", "SP3"),
}
BOND_KINDS = {"order": ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"), "stereo": ("STEREONONE", "STEREOZ", "STEREOE")}
RING_SIZES = 3, 4, 5, 6, 7  # the last stands for all larger ones too
# By their names in `rdkit.Chem.Descriptors`, with their scales. All are quick to compute.
DESCRIPTORS = {
    "HeavyAtomCount": 20.0,
    "MolWt": 300.0,
    "MolLogP": 2.0,
    "MolMR": 80.0,
    "TPSA": 60.0,
    "LabuteASA": 120.0,
    "FractionCSP3": 0.5,
    "NumHDonors": 1.0,
    "NumHAcceptors": 3.0,
    "NumRotatableBonds": 4.0,
    "NumHeteroatoms": 5.0,
    "NHOHCount": 2.0,
    "NOCount": 4.0,
    "RingCount": 2.0,
    "NumAromaticRings": 1.0,
    "NumAliphaticRings": 1.0,
    "NumAromaticHeterocycles": 1.0,
    "NumSaturatedRings": 1.0,
}
LEFT_OUT = "fr_.*|qed|BCUT2D_.*|.*Ipc|BalabanJ|BertzCT|M(ax|in)(Abs)?EStateIndex"  # of `quick_descriptors`
FINGERPRINT_SIZE, RADIUS = 2048, 2
CIP_LABELS = "R", "S", "r", "s"  # the small letters mark pseudo-asymmetric atoms, as in 1,4-dimethylcyclohexane
# These keep the labeller within about a second and 200 MiB. Most molecules need under 10,000 iterations.
MAX_CIP_CENTRES, MAX_CIP_ITERATIONS = 200, 1_250_000


def rdkit(module: str = "Chem") -> Any:
    return import_extra(f"rdkit.{module}", "molecules", "Reading SMILES")


def atom_features(molecule: Any) -> np.ndarray:
    """Returns (atoms, 49) features: the `ATOM_KINDS`; aromatic, chiral and radical; mass; the atom's partial charge;
    its shares of the molecule's logP, refractivity and polar surface; and how many rings of each size it lies in.
    """
    count, shares = molecule.GetNumAtoms(), rdkit("Chem.rdMolDescriptors")
    rdkit("Chem.rdPartialCharges").ComputeGasteigerCharges(molecule)
    kinds, amounts = [], []
    for atom in map(molecule.GetAtomWithIdx, range(count)):  # several times faster than `GetAtoms`
        bonding = atom.GetDegree(), atom.GetFormalCharge(), atom.GetTotalNumHs(), atom.GetHybridization().name
        kinds.append((atom.GetSymbol(), *bonding))
        marks = atom.GetIsAromatic(), atom.GetChiralTag() != 0, atom.GetNumRadicalElectrons() > 0
        amounts.append((*marks, atom.GetMass() / 100, 4 * atom.GetDoubleProp("_GasteigerCharge")))
    rings = np.zeros((count, len(RING_SIZES)))
    for ring in molecule.GetRingInfo().AtomRings():
        rings[ring, min(len(ring), RING_SIZES[-1]) - RING_SIZES[0]] += 1
    crippen = np.array(shares._CalcCrippenContribs(molecule)) * (2, 0.2)
    polar = np.array(shares._CalcTPSAContribs(molecule)) / 20
    return _bounded(np.column_stack([_one_hot(kinds, ATOM_KINDS), amounts, crippen, polar, rings]))


def stereo_features(molecule: Any) -> np.ndarray:
    """Returns (atoms, 4) features, which are one-hot over the `CIP_LABELS`, and zero for an atom that has none."""
    features = np.zeros((molecule.GetNumAtoms(), len(CIP_LABELS)), np.float32)
    for atom, label in _cip_labels(molecule).items():
        features[atom, CIP_LABELS.index(label)] = 1
    return features


def bonds(molecule: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns each bond's two atoms, and its 11 features: the `BOND_KINDS`, conjugated, and in a ring."""
    pairs, kinds, marks = [], [], []
    for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
        pairs.append((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()))
        kinds.append((bond.GetBondType().name, bond.GetStereo().name))
        marks.append((bond.GetIsConjugated(), bond.IsInRing()))
    features = np.hstack([_one_hot(kinds, BOND_KINDS), np.array(marks, np.float32).reshape(-1, 2)])
    return np.array(pairs, np.int32).reshape(-1, 2), features


def describe(molecule: Any, scales: Mapping[str, float]) -> np.ndarray:
    """Returns asinh(value / scale) for each descriptor, which is about linear up to the scale and slow beyond."""
    return _bounded(np.arcsinh([descriptor(name)(molecule) / scale for name, scale in scales.items()]))


def environments(molecule: Any, *, stereo: bool = True) -> np.ndarray:
    """Returns (atoms, 3) hashes of what lies within no, one and two bonds of each atom (Morgan's method).

    An environment that repeats another's bonds is −1. The counts of the others are the molecule's fingerprint. With
    `stereo`, an atom's kind includes its CIP label, and whether it is at an E or a Z bond. RDKit's own option for that
    misses cis and trans across a ring.
    """
    kinds = rdkit("Chem.rdMolDescriptors").GetConnectivityInvariants(molecule)
    if stereo:
        for atom, label in (_double_bond_labels(molecule) | _cip_labels(molecule)).items():
            kinds[atom] ^= ord(label)
    details = rdkit("Chem.rdFingerprintGenerator").AdditionalOutput()
    details.AllocateBitInfoMap()
    _fingerprinter().GetCountFingerprint(molecule, customAtomInvariants=kinds, additionalOutput=details)
    found = np.full((molecule.GetNumAtoms(), RADIUS + 1), -1, np.int16)
    for number, places in details.GetBitInfoMap().items():
        for atom, radius in places:
            found[atom, radius] = number
    return found


def quick_descriptors() -> list[str]:
    """Returns the names of RDKit's descriptors, less its counts of fragments and those that can be slow."""
    return [name for name, _ in rdkit("Chem.Descriptors").descList if not re.fullmatch(LEFT_OUT, name)]


def measured(molecule: Any, names: Sequence[str]) -> np.ndarray:
    """Returns these descriptors as they are, with 0 for one that RDKit cannot compute."""
    with rdkit().rdBase.BlockLogs():
        values = np.array([descriptor(name)(molecule) for name in names], np.float64)
    return np.where(np.isfinite(values), values, 0).clip(-1e30, 1e30).astype(np.float32)


def _cip_labels(molecule: Any) -> dict[int, str]:
    """Returns the label of each stereocentre by the rules of Cahn, Ingold and Prelog, or none beyond our limits."""
    atoms = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    numbers = [atom.GetIdx() for atom in atoms if atom.GetChiralTag() != 0]
    if not 0 < len(numbers) <= MAX_CIP_CENTRES:
        return {}
    copy = rdkit().Mol(molecule)  # the labeller would rename the original's E and Z bonds
    centres = [copy.GetAtomWithIdx(number) for number in numbers]
    for atom in centres:
        atom.ClearProp("_CIPCode")  # the parser's rougher guess
    try:
        rdkit("Chem.rdCIPLabeler").AssignCIPLabels(copy, maxRecursiveIterations=MAX_CIP_ITERATIONS)
    except RuntimeError:  # it gave up, and the labels so far depend on the order of the atoms
        return {}
    labels = {atom.GetIdx(): atom.GetProp("_CIPCode") for atom in centres if atom.HasProp("_CIPCode")}
    return {number: label for number, label in labels.items() if label in CIP_LABELS}


def _double_bond_labels(molecule: Any) -> dict[int, str]:
    """Returns "E" or "Z" for both atoms of each double bond that is one or the other."""
    labels = {}
    for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
        if (name := bond.GetStereo().name) in ("STEREOE", "STEREOZ"):
            labels[bond.GetBeginAtomIdx()] = labels[bond.GetEndAtomIdx()] = name.removeprefix("STEREO")
    return labels


@functools.cache
def _fingerprinter() -> Any:
    return rdkit("Chem.rdFingerprintGenerator").GetMorganGenerator(radius=RADIUS, fpSize=FINGERPRINT_SIZE)


@functools.cache
def descriptor(name: str) -> Callable[[Any], float]:
    known = dict(rdkit("Chem.Descriptors").descList)
    if name not in known:
        raise InputError(f"This RDKit has no descriptor {name!r}. `rdkit.Chem.Descriptors.descList` lists its own.")
    return known[name]


def _one_hot(rows: Sequence[Sequence[Any]], kinds: Mapping[str, Sequence[Any]]) -> np.ndarray:
    found, start = np.zeros((len(rows), sum(len(values) + 1 for values in kinds.values())), np.float32), 0
    for values, column in zip(kinds.values(), zip(*rows, strict=True), strict=False):
        places = [values.index(each) if each in values else len(values) for each in column]
        found[np.arange(len(rows)), np.add(places, start)] = 1
        start += len(values) + 1
    return found


def _bounded(values: np.ndarray) -> np.ndarray:
    """Clips the values, and zeroes the NaN or infinite charges that RDKit gives a molecule with a metal."""
    return np.where(np.isfinite(values), values, 0).clip(-10, 10).astype(np.float32)
