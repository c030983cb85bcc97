"""Molecules as graphs, from SMILES, through RDKit."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import import_extra

MAX_LENGTH = 10_000  # characters of one SMILES

Traits = dict[Callable[[Any], Any], Sequence[Any]]  # each is one-hot over its values, with a last column for all others
ATOM: Traits = {
    lambda atom: atom.GetSymbol(): ("C", "N", "O", "S", "F", "Cl", "Br", "I", "P", "B", "Si", "Se", "H"),
    lambda atom: atom.GetDegree(): range(5),
    lambda atom: atom.GetFormalCharge(): (-1, 0, 1),
    lambda atom: atom.GetTotalNumHs(): range(4),
    lambda atom: atom.GetHybridization().name: ("SP", "SP2", "SP3"),
    lambda atom: atom.GetChiralTag().name: ("CHI_UNSPECIFIED",),
    lambda atom: atom.GetIsAromatic(): (True,),
    lambda atom: atom.IsInRing(): (True,),
}
BOND: Traits = {
    lambda bond: bond.GetBondType().name: ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"),
    lambda bond: bond.GetStereo().name: ("STEREONONE", "STEREOZ", "STEREOE"),
    lambda bond: bond.GetIsConjugated(): (True,),
    lambda bond: bond.IsInRing(): (True,),
}


def from_smiles(smiles: str) -> GraphData | None:
    """Its heavy atoms, and each bond both ways. None if RDKit cannot parse it, or finds no atom."""
    rdkit = import_extra("rdkit.Chem", "molecules", "Reading SMILES")
    with rdkit.rdBase.BlockLogs():
        parsable = len(smiles) <= MAX_LENGTH and smiles.isascii()
        molecule = rdkit.MolFromSmiles(smiles.strip()) if parsable else None
    if molecule is None or not molecule.GetNumAtoms():
        return None
    bonds = list(molecule.GetBonds())
    pairs = np.array([(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds], int).reshape(-1, 2)
    return GraphData(
        Graph.from_edges(np.concatenate([pairs, pairs[:, ::-1]]), molecule.GetNumAtoms()),
        _one_hot(molecule.GetAtoms(), ATOM),
        edge_features=np.tile(_one_hot(bonds, BOND), (2, 1)),
        graph_data={"smiles": smiles},
    )


def _one_hot(items: Iterable[Any], traits: Traits) -> np.ndarray:
    items, blocks = list(items), []
    for trait, values in traits.items():
        columns = {value: column for column, value in enumerate(values)}
        blocks.append(np.eye(len(values) + 1, dtype=np.float32)[[columns.get(trait(each), -1) for each in items]])
    return np.hstack(blocks)
