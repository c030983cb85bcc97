"""Short paths between two nodes. Two nodes' vectors alone cannot say how many neighbours the nodes share."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

MAX_ENTRIES = 1 << 22  # about this many entries of sparse matrices are held at once
HUB_DEGREE = 2_000  # a path of three steps through a larger hub says little, and costs much


class Counts(NamedTuple):
    """Counts of short paths, each with a value for every pair (u, v). d(w) is the degree of node w."""

    common: np.ndarray  # neighbours w of both
    adamic_adar: np.ndarray  # Σ 1 / log d(w)
    resource_allocation: np.ndarray  # Σ 1 / d(w)
    three_steps: np.ndarray  # Σ 1 / √(d(w) d(x)) over the walks u – w – x – v that pass no hub


class Paths:
    """Counts paths along some edges, ignoring their repeats and loops, and their direction unless told otherwise."""

    def __init__(self, edges: np.ndarray, num_nodes: int) -> None:
        self.edges, self.num_nodes = edges[edges[:, 0] != edges[:, 1]], num_nodes
        self.adjacency = _ones_at(np.concatenate([self.edges, self.edges[:, ::-1]]), num_nodes)
        self.degrees = np.diff(self.adjacency.indptr)
        self.second_degrees = self.adjacency @ self.degrees.astype(np.float32)

    @functools.cached_property
    def damped(self) -> scipy.sparse.csr_array:
        """Returns the adjacency matrix, with column w divided by √d(w), and zeros in the hubs' columns."""
        damped = self.adjacency.copy()
        damped.data = (np.maximum(self.degrees, 1) ** -0.5 * (self.degrees <= HUB_DEGREE)).astype("f")[damped.indices]
        damped.eliminate_zeros()
        return damped

    @functools.cached_property
    def _components(self) -> np.ndarray:
        return csgraph.connected_components(self.adjacency, connection="strong")[1]  # quicker, and equal if symmetric

    @functools.cached_property
    def _forward(self) -> scipy.sparse.csr_array:
        return _ones_at(self.edges, self.num_nodes)

    def node_features(self, directed: bool) -> np.ndarray:
        """Returns logs of each node's degree and its neighbours' mean degree, and whether it has no edge.

        If `directed`, the logs of its out-degree and in-degree come before that last column.
        """
        counts = [self.degrees, self.second_degrees / np.maximum(self.degrees, 1)]
        if directed:
            counts += [np.bincount(end, minlength=self.num_nodes) for end in self.edges.T]
        return np.column_stack([*(np.log1p(each) / 2 for each in counts), self.degrees == 0]).astype(np.float32)

    def counts(self, pairs: np.ndarray) -> Counts:
        found = np.zeros((len(Counts._fields), len(pairs)), np.float32)
        # The neighbours of the smaller end are listed, and looked up around the larger one.
        large, small = np.where(self.degrees[pairs[:, :1]] >= self.degrees[pairs[:, 1:]], pairs, pairs[:, ::-1]).T
        order = np.argsort(large, kind="stable")
        is_new = np.diff(large[order], prepend=-1) > 0
        work = self.degrees[small[order]] + is_new * np.minimum(self.second_degrees[large[order]], self.num_nodes)
        for chunk in (order[each] for each in slices_by_work(work, MAX_ENTRIES)):
            centres, centre_of = np.unique(large[chunk], return_inverse=True)
            pair, middle = _neighbours(self.adjacency, small[chunk])
            is_common = values_at(self.adjacency[centres], centre_of[pair], middle) > 0
            degrees = np.maximum(self.degrees[middle[is_common]], 2)
            for row, weights in enumerate([None, 1 / np.log(degrees), 1 / degrees]):
                found[row, chunk] = np.bincount(pair[is_common], weights, len(chunk))
            two_steps = self.damped[centres] @ self.damped
            found[3, chunk] = np.bincount(pair, values_at(two_steps, centre_of[pair], middle), len(chunk))
        return Counts(*found)

    def pair_features(self, pairs: np.ndarray, directed: bool) -> np.ndarray:
        """Returns features of each pair's paths, which are the same for (u, v) as for (v, u) unless `directed`."""
        counts, (u, v) = self.counts(pairs), pairs.T
        sizes = np.maximum(self.degrees[pairs], 1).astype(np.float32)
        columns = [
            counts.common > 0,
            np.log1p(counts.common),
            np.log1p(counts.adamic_adar),
            np.log1p(10 * counts.resource_allocation),
            2 * np.sqrt(counts.common / np.sqrt(sizes.prod(axis=1))),
            counts.three_steps > 0,
            np.log1p(10 * counts.three_steps),
            np.log1p(100 * counts.three_steps / np.sqrt(sizes.prod(axis=1))),
            self._components[u] == self._components[v],
        ]
        if directed:
            columns += [np.log1p(each) for each in self._directed_counts(pairs)]
        return np.column_stack(columns).astype(np.float32)

    def _directed_counts(self, pairs: np.ndarray) -> np.ndarray:
        """Returns (2, P): the number of paths u → w → v, and of paths v → w → u."""
        found = np.zeros((2, len(pairs)), np.float32)
        small = np.where(self.degrees[pairs[:, 0]] < self.degrees[pairs[:, 1]], *pairs.T)
        for chunk in slices_by_work(self.degrees[small], MAX_ENTRIES):
            pair, middle = _neighbours(self.adjacency, small[chunk])
            for row, (first, last) in enumerate([pairs[chunk].T, pairs[chunk].T[::-1]]):
                passes = values_at(self._forward, first[pair], middle) * values_at(self._forward, middle, last[pair])
                found[row, chunk] = np.bincount(pair, passes, len(first))
        return found


def slices_by_work(work: np.ndarray, limit: int) -> Iterator[slice]:
    """Returns consecutive slices of `work`, each of which sums to about `limit`."""
    cuts = np.flatnonzero(np.diff(np.cumsum(work, dtype=np.float64) // limit)) + 1
    return map(slice, [0, *cuts], [*cuts, len(work)])


def _neighbours(matrix: scipy.sparse.csr_array, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns two arrays, with an index into `nodes` and a neighbour of that node, for all their neighbours."""
    rows = matrix[nodes]
    return np.repeat(np.arange(len(nodes)), np.diff(rows.indptr)), rows.indices


def values_at(matrix: scipy.sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix[rows, columns] if len(rows) else np.zeros(0, np.float32)  # SciPy would give a sparse array for none


def _ones_at(entries: np.ndarray, size: int) -> scipy.sparse.csr_array:
    matrix = scipy.sparse.csr_array((np.ones(len(entries), np.float32), entries.T), (size, size))
    matrix.data[:] = 1
    return matrix
