"""Cutting a sample out of a large graph's inputs, and padding it."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import scipy.sparse

from gat.batching.neighbours import NeighbourLists, Sample
from gat.batching.padding import Shape, padded_sparse, padded_union, repeated
from gat.data.batch import Batch, further_fields
from gat.data.conversion import levels_of, to_batch
from gat.data.graph import LEAST_SPARE_NODES, Graph, to_host
from gat.data.sparse import SparseFeatures
from gat.errors import InputError
from gat.layers.inputs import as_array, check_rows

# The smallest padded size is MARGIN times the usual sample's, and each next one GROWTH times the last.
MARGIN, GROWTH = 1.1, 1.5


class LargeInputs:
    """A model's inputs on the host. Nothing is copied but the rows that a sample takes."""

    def __init__(self, source: Any, fields: Sequence[str] | None = None) -> None:
        batch = to_batch(source, fields)
        x: Any = batch.features.to_scipy() if isinstance(batch.features, SparseFeatures) else batch.features
        graph: Any = batch.graph
        self.x = scipy.sparse.csr_array(x) if scipy.sparse.issparse(x) else to_host(as_array(x))
        if self.x.ndim < 2 and (self.x.ndim != 1 or self.x.dtype.kind not in "iu"):
            raise InputError(f"`x` must have shape (nodes, features); got {self.x.shape}.")
        if isinstance(graph, Graph):
            if graph.num_receivers != graph.num_nodes:
                raise InputError("A bipartite graph cannot be sampled. Number both kinds of node in one graph.")
            graph = NeighbourLists.from_edges(to_host(graph.edges)[: int(graph.incoming_starts[-1])], graph.num_nodes)
        self.lists = graph if isinstance(graph, NeighbourLists) else NeighbourLists.from_edges(graph, self.x.shape[0])
        check_rows("x", self.x, self.x.ndim, self.lists.num_nodes, "node")

        self.further = {name: to_host(as_array(array)) for name, array in further_fields(batch).items()}
        self.levels = dict.fromkeys(self.further, "node") | levels_of(source, batch)
        self.shape = Shape(self.lists.num_nodes, self.lists.num_edges, 1)
        for name, array in self.further.items():
            check_rows(name, array, array.ndim, getattr(self.shape, self.levels[name]), self.levels[name])

    def whole(self) -> Batch:
        return Batch(self.x, self.lists, **self.further)

    def with_arrays(self, x: Any, further: dict[str, np.ndarray]) -> Self:
        """Returns the same graph with these features, and with these arrays for some of its further fields."""
        other = copy.copy(self)
        other.x, other.further = x, further
        return other

    def size(self, sample: Sample) -> np.ndarray:
        """Returns the room that a sample needs: nodes with the least padding, edges, and stored sparse values."""
        starts = getattr(self.x, "indptr", None)
        stored = 0 if starts is None else (starts[sample.nodes + 1] - starts[sample.nodes]).sum()
        return np.array([len(sample.nodes) + LEAST_SPARE_NODES, len(sample.edges), stored])

    def largest_size(self) -> np.ndarray:
        """Returns the room that the whole graph needs."""
        return np.maximum([self.shape.node + LEAST_SPARE_NODES, self.shape.edge, getattr(self.x, "nnz", 0)], 1)

    def padded_size(self, usual: np.ndarray, number: int | np.ndarray) -> np.ndarray:
        """Returns one of the growing sizes. Size 0 holds a little more than the `usual` sample."""
        return np.minimum(np.ceil(np.maximum(usual, 1) * MARGIN * GROWTH**number), self.largest_size()).astype(int)

    def size_number(self, usual: np.ndarray, sample: Sample) -> int:
        """Returns the number of the smallest padded size that fits this sample."""
        size, number = self.size(sample), 0
        while (size > self.padded_size(usual, number)).any():
            number += 1
        return number

    def padded_size_near(self, usual: int, sample: Sample) -> np.ndarray:
        """Rounds up a sample's nodes, edges and stored values each on its own, for samples that are quite unlike."""
        size = np.maximum(self.size(sample), 1)
        numbers = np.ceil(np.log(size / (usual * MARGIN)) / np.log(GROWTH))
        return np.maximum(self.padded_size(np.full(3, usual), numbers), size)

    def cut(self, sample: Sample, size: np.ndarray) -> Batch:
        """Returns a sample's inputs, padded to this size with one further graph."""
        shape = Shape(int(size[0]), int(size[1]), 2)
        graph = padded_union([Graph.from_edges(sample.edges, len(sample.nodes))], shape)
        rows = {"node": repeated(sample.nodes, shape.node), "graph": np.zeros(shape.graph, int)}
        if scipy.sparse.issparse(self.x):
            x: Any = padded_sparse(self.x[sample.nodes], shape.node, size[2])
        else:
            x = rows_of(self.x, rows["node"])
        further = {}
        for name, array in self.further.items():
            if self.levels[name] == "edge":
                further[name] = repeated(rows_of(array, sample.edge_numbers), shape.edge)
            else:
                further[name] = rows_of(array, rows[self.levels[name]])
        return Batch(x, graph, **further)


def rows_of(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    # `take` is the faster, but would first copy the whole of an array in another order.
    picked = array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]
    return picked.astype(keras.config.floatx(), copy=False) if picked.dtype.kind == "f" else picked


def node_numbers(name: str, nodes: Any, num_nodes: int) -> np.ndarray:
    """Returns the numbers of the nodes that a boolean mask picks, or checks given numbers and keeps their order."""
    nodes = to_host(nodes)
    if nodes.dtype == bool:
        check_rows(name, nodes, 1, num_nodes, "node")
        return np.flatnonzero(nodes)
    if nodes.dtype.kind in "iu" and nodes.shape == (num_nodes,) and num_nodes > 2 and nodes.max() <= 1:
        raise InputError(f"`{name}` holds only 0 and 1, for every node. If it is a mask, pass `{name}.astype(bool)`.")
    whole = nodes.ndim == 1 and (nodes.dtype.kind in "iu" or not len(nodes))
    if not whole or not ((nodes >= 0) & (nodes < num_nodes)).all():
        raise InputError(f"`{name}` must be a boolean mask, or a list of nodes' numbers from 0 to {num_nodes - 1}.")
    return nodes.astype(np.int64)
