"""One SMILES as a molecule, a graph and a scaffold, and a split that keeps each scaffold in one part."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets import chemistry, compounds
from gat.errors import InputError

# Of one molecule. RDKit's search for rings takes time and memory that grow steeply with the last two.
MAX_LENGTH, MAX_ATOMS, MAX_RINGS = 10_000, 1_000, 250
MAX_RINGS_PER_ATOM = 2  # the densest real cages, such as the boranes, have fewer
LIMITS = f"up to {MAX_ATOMS:,} atoms and {MAX_RINGS} rings"
HELD_OUT = 0.1  # for validation, and as much again for the test


class Arrays(NamedTuple):
    """All the numbers of a molecule's graph."""

    atoms: np.ndarray  # (atoms, features)
    pairs: np.ndarray  # (bonds, 2): the two atoms of each
    bonds: np.ndarray  # (bonds, features)
    descriptors: np.ndarray  # (descriptors,)


def parse(text: Any) -> Any:
    """Returns RDKit's molecule, or None if the text is no SMILES or the molecule is too large."""
    # RDKit would stop at a space or at a foreign letter, and keep the molecule so far.
    if not isinstance(text, str) or len(text) > MAX_LENGTH or not text.isascii():
        return None
    with chemistry.rdkit().rdBase.BlockLogs():
        unchecked = _read(text, sanitize=False)
        if unchecked is None or _is_too_large(unchecked):
            return None
        molecule = _read(text, sanitize=True)
    return molecule if molecule is not None and 0 < molecule.GetNumAtoms() <= MAX_ATOMS else None


def _read(text: str, sanitize: bool) -> Any:
    chem = chemistry.rdkit()
    options = chem.SmilesParserParams()
    options.parseName, options.sanitize, options.removeHs = False, sanitize, sanitize
    return chem.MolFromSmiles(text.strip(), options)


def _is_too_large(unchecked: Any) -> bool:
    """Counts the atoms and the rings of a molecule that is not sanitised, since sanitising searches for the rings."""
    atoms = unchecked.GetNumAtoms()
    # Hydrogens that are written as atoms will become counts.
    if atoms > MAX_ATOMS and sum(atom.GetAtomicNum() != 1 for atom in unchecked.GetAtoms()) > MAX_ATOMS:
        return True
    rings = unchecked.GetNumBonds() - atoms + len(chemistry.rdkit().GetMolFrags(unchecked))
    return rings > min(MAX_RINGS, MAX_RINGS_PER_ATOM * atoms)


def as_graph(
    molecule: Any, scales: Mapping[str, float], further: Any = (), *, stereo: bool = True, **fields: Any
) -> GraphData:
    """Returns the molecule's graph. Its `graph_features` are the descriptors in `scales`, and then `further`."""
    arrays = as_arrays(molecule, scales, stereo=stereo)
    descriptors = np.hstack([arrays.descriptors, further], dtype=np.float32)
    return graph_of(arrays._replace(descriptors=descriptors), **fields)


def as_arrays(molecule: Any, scales: Mapping[str, float], *, stereo: bool) -> Arrays:
    """Returns the molecule's numbers. With `stereo`, the atoms' features end with their CIP labels."""
    with chemistry.rdkit().rdBase.BlockLogs():
        atoms = chemistry.atom_features(molecule)
        if stereo:
            atoms = np.hstack([atoms, chemistry.stereo_features(molecule)])
        return Arrays(atoms, *chemistry.bonds(molecule), chemistry.describe(molecule, scales))


def graph_of(arrays: Arrays, **fields: Any) -> GraphData:
    """Returns the graph with each bond both ways, and with any further fields of `GraphData`."""
    graph = Graph.from_edges(np.concatenate([arrays.pairs, arrays.pairs[:, ::-1]]), len(arrays.atoms))
    edge_features = np.concatenate([arrays.bonds, arrays.bonds])
    graph_features = arrays.descriptors if len(arrays.descriptors) else None
    return GraphData(graph, arrays.atoms, edge_features=edge_features, graph_features=graph_features, **fields)


def scaffold(molecule: Any) -> str:
    """Returns the SMILES of the rings and linkers of the molecule's parent compound."""
    return compounds.identify(molecule).scaffold


def split_groups(groups: Sequence[str] | Sequence[int] | np.ndarray, seed: int) -> dict[str, np.ndarray]:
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
