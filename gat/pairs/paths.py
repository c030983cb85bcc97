"""Short paths between two nodes. Two nodes' vectors alone cannot say how many neighbours the nodes share."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from gat.data.graph import check_edge_range
from gat.kernels.cpu import native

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
        forward = ones_at(self.edges, num_nodes)
        self.adjacency = forward + 2 * forward.T
        self._ways = self.adjacency.data.astype(np.uint8)  # 1 for an edge to the neighbour, 2 for one back, 3 for both
        self.adjacency.data[:] = 1
        self.degrees = np.diff(self.adjacency.indptr)
        self.second_degrees = self.adjacency @ self.degrees.astype(np.float32)

    @functools.cached_property
    def _lists(self) -> dict[str, np.ndarray]:
        """Returns the graph as the kernels take it. `damping` is 1 / √d(w) for each node w, and 0 for a hub."""
        damping = np.maximum(self.degrees, 1) ** -0.5 * (self.degrees <= HUB_DEGREE)
        starts, neighbours = _compressed_rows(self.adjacency)
        return {"starts": starts, "neighbours": neighbours, "damping": damping.astype(np.float32)}

    @functools.cached_property
    def _of_nodes(self) -> dict[str, np.ndarray]:
        """Returns each node's weight in Adamic–Adar, and the number of its walks of two steps that pass no hub."""
        reach = self.adjacency @ np.where(self.degrees <= HUB_DEGREE, self.degrees, 0).astype(np.float32)
        return {"inverse_logs": 1 / np.log(np.maximum(self.degrees, 2)), "reach": reach.astype(np.int64)}

    @functools.cached_property
    def _components(self) -> np.ndarray:
        return csgraph.connected_components(self.adjacency, connection="strong")[1]  # quicker, and equal if symmetric

    def node_features(self, directed: bool) -> np.ndarray:
        """Returns logs of each node's degree and its neighbours' mean degree, and whether it has no edge.

        If `directed`, the logs of its out-degree and in-degree come before that last column.
        """
        counts = [self.degrees, self.second_degrees / np.maximum(self.degrees, 1)]
        if directed:
            counts += [np.bincount(end, minlength=self.num_nodes) for end in self.edges.T]
        return np.column_stack([*(np.log1p(each) / 2 for each in counts), self.degrees == 0]).astype(np.float32)

    def counts(self, pairs: np.ndarray) -> Counts:
        return self._all_counts(pairs)[0]

    def cheapest_order(self, pairs: np.ndarray) -> np.ndarray:
        """Returns an order of the pairs in which counting a run of them at a time is as quick as counting all at once.

        Pairs share most of their work if they share their better connected end.
        """
        return np.argsort(np.where(self._is_larger_first(pairs), *pairs.T))

    def pair_features(self, pairs: np.ndarray, directed: bool) -> np.ndarray:
        """Returns features of each pair's paths, which are the same for (u, v) as for (v, u) unless `directed`."""
        (counts, directed_counts), (u, v) = self._all_counts(pairs), pairs.T
        sizes = np.maximum(self.degrees[pairs], 1).astype(np.float32)
        mean_size = np.sqrt(sizes[:, 0] * sizes[:, 1])
        columns = [
            counts.common > 0,
            np.log1p(counts.common),
            np.log1p(counts.adamic_adar),
            np.log1p(10 * counts.resource_allocation),
            2 * np.sqrt(counts.common / mean_size),
            counts.three_steps > 0,
            np.log1p(10 * counts.three_steps),
            np.log1p(100 * counts.three_steps / mean_size),
            self._components[u] == self._components[v],
        ]
        if directed:
            columns += [np.log1p(each) for each in directed_counts]
        return np.column_stack(columns).astype(np.float32)

    def strongest(
        self, sources: np.ndarray, count: int, links: scipy.sparse.csr_array, is_partner: np.ndarray
    ) -> np.ndarray:
        """Returns pairs that join each source to the `count` new partners that the most paths of two steps lead to.

        As many more are those of three steps, by way of the strongest of two. Paths are weighted as in `three_steps`.
        A new partner is marked in the (N,) `is_partner`, and is not in the source's row of the (N, N) `links`.
        """
        link_starts, linked = _compressed_rows(links)
        found = np.full((len(sources), 2, count), -1, np.int32)
        native.call(
            "short_paths.strongest",
            **self._lists,
            link_starts=link_starts,
            links=linked,
            is_partner=is_partner.astype(np.uint8),
            sources=sources.astype(np.uint32),
            sums=np.zeros(self.num_nodes, np.float32),
            reached=np.zeros(self.num_nodes + 1, np.uint32),
            onward=np.zeros(count, np.uint32),
            values=np.zeros((2, count), np.float32),
            found=found,
        )
        is_found = found >= 0
        return np.stack([sources.repeat(is_found.sum(axis=(1, 2))), found[is_found]], axis=1)

    def _is_larger_first(self, pairs: np.ndarray) -> np.ndarray:
        return self.degrees[pairs[:, 0]] >= self.degrees[pairs[:, 1]]

    def _all_counts(self, pairs: np.ndarray) -> tuple[Counts, np.ndarray]:
        """Returns the counts, and (2, P) more: the number of paths u → w → v, and of paths v → w → u."""
        check_edge_range(pairs, self.num_nodes, self.num_nodes)
        is_larger_first = self._is_larger_first(pairs)
        centres, partners = np.where(is_larger_first, pairs.T, pairs.T[::-1]).astype(np.uint32)
        order, in_order = np.argsort(centres), np.empty((len(pairs), 6), np.float32)
        native.call(
            "short_paths.count",
            **self._lists,
            **self._of_nodes,
            ways=self._ways,
            centres=centres[order],
            partners=partners[order],
            centre_ways=np.zeros(self.num_nodes, np.uint8),
            sums=np.zeros(self.num_nodes, np.float32),
            found=in_order,
        )
        found = np.empty((6, len(pairs)), np.float32)
        found[:, order] = in_order.T
        return Counts(*found[:4]), np.where(is_larger_first, found[[4, 5]], found[[5, 4]])


def slices_by_work(work: np.ndarray, limit: int) -> Iterator[slice]:
    """Returns consecutive slices of `work`, each of which sums to about `limit`."""
    cuts = np.flatnonzero(np.diff(np.cumsum(work, dtype=np.float64) // limit)) + 1
    return map(slice, [0, *cuts], [*cuts, len(work)])


def ranks_in_groups(sizes: np.ndarray) -> np.ndarray:
    """Returns 0, 1, … for each of some consecutive groups of these sizes."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def ones_at(entries: np.ndarray, size: int) -> scipy.sparse.csr_array:
    """Returns a square matrix with sorted rows, and a 1 at each of these (row, column) pairs."""
    matrix = scipy.sparse.csr_array((np.ones(len(entries), np.float32), entries.T), (size, size))
    matrix.data[:] = 1
    return matrix


def _compressed_rows(matrix: scipy.sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each row starts, and the columns. They are unsigned, which spares a kernel a test at each index."""
    return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
