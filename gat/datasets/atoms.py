"""Molecules of H, C, N, O and F as graphs, from their elements and coordinates alone.

QM9 and a user's files pass through the same code, so a model sees the same kind of graph in both.
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import scipy.spatial

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.encodings import random_walk
from gat.errors import check_choice

ELEMENTS, NUMBERS = ("H", "C", "N", "O", "F"), (1, 6, 7, 8, 9)
RADII, SLACK = np.array([0.31, 0.76, 0.71, 0.66, 0.57]), 0.3  # covalent, in Å (Cordero et al., 2008)
LONE_PAIRS = np.array([0, 0, 1, 2, 3])
CONNECTIVITIES = ("bonds", "full")


class Atoms(NamedTuple):
    """The atoms of many molecules, one molecule after another."""

    elements: np.ndarray  # (A,): places in `ELEMENTS`
    coordinates: np.ndarray  # (A, 3), in Å
    sizes: np.ndarray  # (M,)

    @property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.sizes)])


def close_pairs(atoms: Atoms, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (P, 2) pairs of atoms of one molecule that lie within `reach`, and their distances."""
    apart = np.repeat(np.arange(len(atoms.sizes)) * (2 * reach), atoms.sizes)  # each molecule in a space of its own
    points = np.column_stack([atoms.coordinates, apart])
    pairs = scipy.spatial.KDTree(points, balanced_tree=False).query_pairs(reach, output_type="ndarray")
    return pairs, np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)


def find_bonds(atoms: Atoms) -> np.ndarray:
    """Returns (E, 2) edges, both ways and sorted by receiver, between atoms closer than their radii plus `SLACK`."""
    pairs, distances = close_pairs(atoms, 2 * RADII.max() + SLACK)
    pairs = pairs[distances < RADII[atoms.elements[pairs]].sum(axis=1) + SLACK]
    edges = np.concatenate([pairs, pairs[:, ::-1]]).astype(np.int32)
    return edges[np.lexsort(edges.T)]


def atom_features(atoms: Atoms, bonds: np.ndarray) -> np.ndarray:
    """Returns (A, 11) integers: the element one-hot, its number, aromatic, sp, sp2, sp3, and the hydrogens."""
    elements, count = atoms.elements, len(atoms.elements)
    steric = (np.bincount(bonds[:, 1], minlength=count) + LONE_PAIRS[elements]) * (elements > 0)
    hydrogens = np.bincount(bonds[elements[bonds[:, 0]] == 0, 1], minlength=count)

    # Aromatic: in a ring of five or six whose carbons are all sp2.
    able = np.where(elements == ELEMENTS.index("C"), steric == 3, elements > 0)
    network = nx.k_core(nx.Graph(bonds[able[bonds].all(axis=1)].tolist()), 2)
    parts = (network.subgraph(part).copy() for part in nx.connected_components(network))
    aromatic = np.zeros(count, bool)
    aromatic[[atom for part in parts for ring in nx.simple_cycles(part, 6) if len(ring) > 4 for atom in ring]] = True

    columns = np.take(NUMBERS, elements), aromatic, steric == 2, steric == 3, steric >= 4, hydrogens
    return np.column_stack([np.eye(len(ELEMENTS))[elements], *columns]).astype(np.int8)


def walks(atoms: Atoms, bonds: np.ndarray, steps: int) -> np.ndarray:
    """Returns the random-walk encoding of the bonds. That of a complete graph would tell only its size."""
    return random_walk(Graph.from_edges(bonds, len(atoms.elements)), steps)


def as_graphs(
    atoms: Atoms,
    bonds: np.ndarray,
    node_arrays: dict[str, np.ndarray],
    connectivity: str,
    chosen: Iterable[int],
    labels: np.ndarray | None = None,
) -> list[GraphData]:
    """Returns a graph for each chosen molecule. `node_arrays` are the atoms' "features", and any `node_data`."""
    check_choice("connectivity", connectivity, CONNECTIVITIES)
    starts, graphs = atoms.starts, []
    bond_starts = np.searchsorted(bonds[:, 1], starts).tolist()
    for number in chosen:
        first, last = starts[number : number + 2].tolist()
        own = bonds[bond_starts[number] : bond_starts[number + 1]] - first
        graph = _complete(last - first) if connectivity == "full" else Graph.from_edges(own, last - first)
        rows = {name: array[first:last].astype(np.float32) for name, array in node_arrays.items()}
        fields: dict[str, Any] = {"coordinates": rows.get("coordinates"), "positions": rows.get("random_walk")}
        fields["graph_labels"] = None if labels is None else labels[number]
        graphs.append(GraphData(graph, rows.pop("features"), node_data=rows, graph_data={"bonds": own}, **fields))
    return graphs


@functools.lru_cache(maxsize=64)
def _complete(size: int) -> Graph:
    return Graph.from_edges(np.argwhere(~np.eye(size, dtype=bool))[:, ::-1], size)
