"""A user's molecules as graphs, from SMILES, and splitting them by scaffold."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gat.data.graph import Graph, to_host
from gat.data.graph_data import GraphData
from gat.datasets import chemistry
from gat.errors import InputError

MAX_LENGTH, MAX_ATOMS = 10_000, 1_000  # of one molecule
HELD_OUT = 0.1  # for validation, and as much again for the test


def load_smiles(
    smiles: Iterable[str], labels: Any = None, *, descriptors: bool = True, skip_invalid: bool = False
) -> list[GraphData]:
    """Returns molecules as graphs of their heavy atoms, with each bond both ways. It needs the `molecules` extra.

    A salt is one graph of several parts, and methane is one node. A graph's `graph_data` holds its "smiles", and its
    "row" from 0.

    Args:
        smiles: A text for each molecule.
        labels: A number or a row for each, by position, which become the `graph_labels`. NaN is a missing label.
        descriptors: Give each molecule 18 `graph_features`, such as its weight, its logP and its number of rings.
        skip_invalid: Leave out each SMILES that does not parse, or has over 1,000 atoms, together with its label.
            Otherwise such a text is an error.
    """
    if isinstance(smiles, str):
        raise InputError(f"Give a list of SMILES, as in `load_smiles([{smiles[:40]!r}])`.")
    texts = list(smiles)
    if labels is not None and (labels := to_host(labels)).shape[:1] != (len(texts),):
        raise InputError(f"`labels` must have a row for each of the {len(texts)} SMILES; got the shape {labels.shape}.")
    scales, graphs = chemistry.DESCRIPTORS if descriptors else {}, []
    for row, text in enumerate(texts):
        if (molecule := parse(text)) is not None:
            label = None if labels is None else labels[row]
            graphs.append(as_graph(molecule, scales, graph_labels=label, graph_data={"smiles": text, "row": row}))
        elif not skip_invalid:
            raise InputError(
                f"Row {row}, {str(text)[:60]!r}, does not parse as a SMILES of up to {MAX_ATOMS:,} atoms. Correct it, "
                "or pass `skip_invalid=True` to leave out such rows with their labels."
            )
    return graphs


def scaffold_split(molecules: Sequence[GraphData], seed: int = 0) -> dict[str, list[GraphData]]:
    """Returns about 80% of the molecules to "train" on, and 10% each for "validation" and the "test".

    Molecules with the same rings and linkers (Bemis and Murcko, 1996) stay together, so the test is on new chemistry.
    Those without a ring are one group. A group of more than 5% is trained on, and `seed` assigns the others.
    """
    if not all(isinstance(each, GraphData) and "smiles" in each.graph_data for each in molecules):
        raise InputError("Give the molecules as `gat.datasets.load_smiles` returns them.")
    parts = split_groups([scaffold(parse(each.graph_data["smiles"])) for each in molecules], seed)
    return {name: [molecules[row] for row in np.flatnonzero(mask).tolist()] for name, mask in parts.items()}


def parse(text: Any) -> Any:
    """Returns RDKit's molecule, or None if the text is no SMILES or the molecule is too large."""
    # RDKit would stop at a space or at a foreign letter, and keep the molecule so far.
    if not isinstance(text, str) or len(text) > MAX_LENGTH or not text.isascii():
        return None
    chem = chemistry.rdkit()
    options = chem.SmilesParserParams()
    options.parseName = False
    with chem.rdBase.BlockLogs():
        molecule = chem.MolFromSmiles(text.strip(), options)
    return molecule if molecule is not None and 0 < molecule.GetNumAtoms() <= MAX_ATOMS else None


def as_graph(molecule: Any, scales: Mapping[str, float], further: Any = (), **fields: Any) -> GraphData:
    """Returns the molecule's graph. Its `graph_features` are the descriptors in `scales`, and then `further`."""
    with chemistry.rdkit().rdBase.BlockLogs():
        atoms, (pairs, of_bonds) = chemistry.atom_features(molecule), chemistry.bonds(molecule)
        described = np.hstack([chemistry.describe(molecule, scales), further], dtype=np.float32) if scales else None
    graph = Graph.from_edges(np.concatenate([pairs, pairs[:, ::-1]]), len(atoms))
    return GraphData(graph, atoms, edge_features=np.concatenate([of_bonds] * 2), graph_features=described, **fields)


def scaffold(molecule: Any) -> str:
    chem = chemistry.rdkit()
    with chem.rdBase.BlockLogs():
        return chem.MolToSmiles(chem.MurckoDecompose(molecule), isomericSmiles=False)


def split_groups(groups: Sequence[str], seed: int) -> dict[str, np.ndarray]:
    """Returns a mask for each part, with no group in two of them."""
    _, group_of, sizes = np.unique(np.array(groups, object), return_inverse=True, return_counts=True)
    room = dict.fromkeys(("test", "validation"), max(1, round(HELD_OUT * len(groups))))
    largest, parts = max(1, room["test"] / 2), np.full(len(sizes), "train", object)
    for group in np.random.default_rng(seed).permutation(np.flatnonzero(sizes <= largest)):
        part = max(room, key=room.__getitem__)  # the one with the most room left
        if sizes[group] <= room[part]:
            parts[group] = part
            room[part] -= int(sizes[group])
    masks = {name: parts[group_of] == name for name in ("train", "validation", "test")}
    if not all(mask.any() for mask in masks.values()):
        raise InputError(
            f"These {len(groups):,} molecules have {len(sizes):,} scaffolds, and too few of those are rare enough to "
            "hold out. Split them at random instead."
        )
    return masks
