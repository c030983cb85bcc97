"""Which molecules are copies of one compound, and that compound's scaffold."""

import contextlib
import functools
from typing import Any, NamedTuple

from gat.datasets.chemistry import rdkit

# Common counter-ions that RDKit's two lists lack, as neutral molecules. Many are larger than a small drug.
ACIDS = {
    "adipate": "OC(=O)CCCCC(=O)O",
    "aspartate": "NC(CC(=O)O)C(=O)O",
    "benzoate": "OC(=O)c1ccccc1",
    "besylate": "OS(=O)(=O)c1ccccc1",
    "camsylate": "CC1(C)C2CCC1(CS(=O)(=O)O)C(=O)C2",
    "citrate": "OC(=O)CC(O)(CC(=O)O)C(=O)O",
    "closylate": "OS(=O)(=O)c1ccc(Cl)cc1",
    "cyclamate": "OS(=O)(=O)NC1CCCCC1",
    "dibenzoyltartrate": "OC(=O)C(OC(=O)c1ccccc1)C(OC(=O)c1ccccc1)C(=O)O",
    "edisylate": "OS(=O)(=O)CCS(=O)(=O)O",
    "esylate": "CCS(=O)(=O)O",
    "gluceptate": "OCC(O)C(O)C(O)C(O)C(O)C(=O)O",
    "gluconate": "OCC(O)C(O)C(O)C(O)C(=O)O",
    "glucuronate": "OC1OC(C(=O)O)C(O)C(O)C1O",
    "glutamate": "NC(CCC(=O)O)C(=O)O",
    "hippurate": "OC(=O)CNC(=O)c1ccccc1",
    "isethionate": "OCCS(=O)(=O)O",
    "lactate": "CC(O)C(=O)O",
    "lactobionate": "OCC(O)C(OC1OC(CO)C(O)C(O)C1O)C(O)C(O)C(=O)O",
    "lauryl sulfate": "CCCCCCCCCCCCOS(=O)(=O)O",
    "malate": "OC(=O)CC(O)C(=O)O",
    "malonate": "OC(=O)CC(=O)O",
    "mandelate": "OC(=O)C(O)c1ccccc1",
    "methyl sulfate": "COS(=O)(=O)O",
    "mucate": "OC(=O)C(O)C(O)C(O)C(O)C(=O)O",
    "napadisylate": "OS(=O)(=O)c1cccc2c(cccc12)S(=O)(=O)O",
    "napsylate": "OS(=O)(=O)c1ccc2ccccc2c1",
    "oleate": "CCCCCCCCC=CCCCCCCCC(=O)O",
    "palmitate": "CCCCCCCCCCCCCCCC(=O)O",
    "pamoate": "OC(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O",
    "picrate": "Oc1c(cc(cc1[N+](=O)[O-])[N+](=O)[O-])[N+](=O)[O-]",
    "saccharinate": "O=C1NS(=O)(=O)c2ccccc12",
    "salicylate": "OC(=O)c1ccccc1O",
    "stearate": "CCCCCCCCCCCCCCCCCC(=O)O",
    "succinate": "OC(=O)CCC(=O)O",
    "tetraphenylborate": "c1ccccc1[B-](c1ccccc1)(c1ccccc1)c1ccccc1",
    "xinafoate": "OC(=O)c1ccc2ccccc2c1O",
}
BASES = {
    "arginine": "NC(=N)NCCCC(N)C(=O)O",
    "benzathine": "c1ccccc1CNCCNCc1ccccc1",
    "choline": "C[N+](C)(C)CCO",
    "diolamine": "OCCNCCO",
    "lysine": "NCCCCC(N)C(=O)O",
    "meglumine": "CNCC(O)C(O)C(O)C(O)CO",
    "tetrabutylammonium": "CCCC[N+](CCCC)(CCCC)CCCC",
    "tetraphenylphosphonium": "c1ccccc1[P+](c1ccccc1)(c1ccccc1)c1ccccc1",
    "triethylamine": "CCN(CC)CC",
    "trolamine": "OCCN(CCO)CCO",
    "tromethamine": "NC(CO)(CO)CO",
}


class Compound(NamedTuple):
    """Two texts that are equal for all copies of a compound. They may change from one RDKit to the next."""

    identity: str
    scaffold: str  # the SMILES of its rings and linkers (Bemis and Murcko, 1996), which is empty if it has no ring


def identify(molecule: Any) -> Compound:
    """Returns the compound, whatever its spelling, atom maps, isotopes, stereochemistry, charges, salts and solvents.

    Tautomers that move a hydrogen between heteroatoms are one compound too, unless the move changes the scaffold.
    Finding a canonical tautomer would mend that, and take three times as long as all other work on the molecule.
    """
    chem, hashing = rdkit(), rdkit("Chem.rdMolHash")
    with chem.rdBase.BlockLogs():
        parent = _respelled(_unmarked(molecule))
        with contextlib.suppress(chem.MolSanitizeException):  # a few metal complexes are not valid once taken apart
            parent = _respelled(_parent(parent))
        scaffold = chem.MolToSmiles(chem.MurckoDecompose(parent))
        skeleton = hashing.MolHash(parent, hashing.HashFunction.HetAtomTautomer)
    return Compound(f"{skeleton} {scaffold}", scaffold)


def _unmarked(molecule: Any) -> Any:
    """Returns a copy without atom maps, isotopes, stereochemistry, or hydrogens that are atoms of their own."""
    chem = rdkit()
    copy = chem.Mol(molecule)
    chem.RemoveStereochemistry(copy)
    for atom in map(copy.GetAtomWithIdx, range(copy.GetNumAtoms())):
        atom.SetAtomMapNum(0)
        atom.SetIsotope(0)
    return chem.RemoveHs(copy)


def _respelled(molecule: Any) -> Any:
    """Returns the molecule as read from its canonical SMILES, since RDKit treats `[CH2]` and `C` differently."""
    chem = rdkit()
    respelled = chem.MolFromSmiles(chem.MolToSmiles(molecule))
    if respelled is None:
        chem.SanitizeMol(molecule)
        return molecule
    return respelled


def _parent(molecule: Any) -> Any:
    """Returns the largest neutral part that is no salt or solvent. A molecule without carbon keeps all its parts."""
    chem, tools = rdkit(), _tools()
    molecule = tools.normalizer.normalize(tools.metal_disconnector.Disconnect(molecule))
    parts = [_neutral(part) for part in chem.GetMolFrags(molecule, asMols=True)]
    if len(parts) == 1:
        return parts[0]
    by_smiles = {chem.MolToSmiles(part): part for part in parts}
    organic = [text for text in sorted(by_smiles) if by_smiles[text].HasSubstructMatch(tools.carbon)]
    if not organic:
        return functools.reduce(chem.CombineMols, by_smiles.values())
    # Where all parts are on some list, the later list wins: a solvate of benzoic acid is benzoic acid.
    for is_listed in (_is_rdkit_solvent, _is_rdkit_salt, _is_listed_acid, _is_listed_base):
        organic = [text for text in organic if not is_listed(by_smiles[text])] or organic
    return by_smiles[max(organic, key=lambda text: by_smiles[text].GetNumAtoms())]


def _neutral(part: Any) -> Any:
    """Returns the part with protons added or removed, or as it is if it has no neutral form, like PF6-."""
    neutral = _tools().uncharger.uncharge(part)
    failed = rdkit().SanitizeMol(neutral, catchErrors=True)
    return part if failed else neutral


def _is_rdkit_solvent(part: Any) -> bool:
    """Returns whether it is on the standardiser's list, which has solvents and the smallest counter-ions."""
    return _tools().fragment_remover.remove(part).GetNumAtoms() == 0


def _is_rdkit_salt(part: Any) -> bool:
    return _tools().salt_remover.StripMol(part).GetNumAtoms() == 0


def _is_listed_acid(part: Any) -> bool:
    return rdkit().MolToSmiles(part) in _tools().acids


def _is_listed_base(part: Any) -> bool:
    return rdkit().MolToSmiles(part) in _tools().bases


class _Tools:
    """RDKit's standardisers and our lists, which are slow to set up."""

    def __init__(self) -> None:
        chem, standardize = rdkit(), rdkit("Chem.MolStandardize.rdMolStandardize")
        self.metal_disconnector = standardize.MetalDisconnector()
        self.normalizer = standardize.Normalizer()
        self.uncharger = standardize.Uncharger(force=True)  # or a betaine would differ from its hydrochloride
        self.fragment_remover = standardize.FragmentRemover(leave_last=False)
        self.salt_remover = rdkit("Chem.SaltRemover").SaltRemover()
        self.carbon = chem.MolFromSmarts("[#6]")
        self.acids = {chem.CanonSmiles(text) for text in ACIDS.values()}
        self.bases = {chem.CanonSmiles(text) for text in BASES.values()}


_tools = functools.cache(_Tools)
