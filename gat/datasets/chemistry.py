"""What RDKit knows of a molecule's atoms, of its bonds and of the whole, as numbers near 1.

Saved models read these columns by position, so never change or reorder them.
"""

import functools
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
FINGERPRINT_SIZE = 2048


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


def fingerprint(molecule: Any) -> dict[int, int]:
    """Returns how often each hashed neighbourhood of up to two bonds occurs (Morgan's method)."""
    return _fingerprinter().GetCountFingerprint(molecule).GetNonzeroElements()


@functools.cache
def _fingerprinter() -> Any:
    return rdkit("Chem.rdFingerprintGenerator").GetMorganGenerator(radius=2, fpSize=FINGERPRINT_SIZE)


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
