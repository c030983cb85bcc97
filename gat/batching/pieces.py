"""Cutting a sample out of a large graph's inputs, and padding it."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import scipy.sparse

from gat.batching.neighbours import NeighbourLists, Sample
from gat.batching.padding import edge_columns, pad, padded_union
from gat.errors import InputError
from gat.graph import Graph, to_host
from gat.layers.inputs import as_array, check_rows
from gat.sparse import SparseFeatures

MARGIN, GROWTH = 1.1, 1.5


class LargeInputs:
    """`(x, graph, …)` on the host. Nothing is copied but the rows that a sample takes."""

    def __init__(self, inputs: Any, edge_inputs: Sequence[int]) -> None:
        if isinstance(inputs, Graph | SparseFeatures) or not isinstance(inputs, tuple | list) or len(inputs) < 2:
            raise InputError("Pass the node features and the graph as one pair: `(x, graph)` or `(x, edges)`.")
        x, graph, *further = inputs
        if isinstance(x, SparseFeatures):
            raise InputError("Give sparse features as the SciPy matrix itself, whose rows can be picked.")
        self.x = scipy.sparse.csr_array(x) if scipy.sparse.issparse(x) else to_host(as_array(x))
        if self.x.ndim != 2 and (self.x.ndim != 1 or self.x.dtype.kind not in "iu"):
            raise InputError(f"`x` must have shape (nodes, features); got {self.x.shape}.")
        if isinstance(graph, Graph):
            if graph.num_receivers != graph.num_nodes:
                raise InputError("A bipartite graph cannot be sampled. Number both kinds of node in one graph.")
            graph = NeighbourLists.from_edges(to_host(graph.edges)[: int(graph.incoming_starts[-1])], graph.num_nodes)
        self.lists = graph if isinstance(graph, NeighbourLists) else NeighbourLists.from_edges(graph, self.x.shape[0])
        check_rows("x", self.x, self.x.ndim, self.lists.num_nodes, "node")

        by_edge = edge_columns(edge_inputs, len(inputs))
        self.further = [(to_host(as_array(each)), number in by_edge) for number, each in enumerate(further, 1)]
        for number, (array, of_edges) in enumerate(self.further, 2):
            if not of_edges and array.shape[:1] == (self.lists.num_edges,) != (self.lists.num_nodes,):
                raise InputError(f"`inputs[{number}]` has a row per edge. Say so with `edge_inputs=[{number}]`.")
            rows = (self.lists.num_edges, "edge") if of_edges else (self.lists.num_nodes, "node")
            check_rows(f"inputs[{number}]", array, array.ndim, *rows)

    def whole(self) -> tuple[Any, ...]:
        return self.x, self.lists, *(array for array, _ in self.further)

    def size(self, sample: Sample) -> np.ndarray:
        """Its nodes, its edges, and the values that sparse features store for it."""
        starts = getattr(self.x, "indptr", None)
        stored = 0 if starts is None else (starts[sample.nodes + 1] - starts[sample.nodes]).sum()
        return np.array([len(sample.nodes), len(sample.edges), stored])

    def shape(self, usual: np.ndarray, rung: int | np.ndarray) -> np.ndarray:
        """A ladder of sizes. Rung 0 holds a little more than the usual, and none more than the whole graph."""
        whole = [self.lists.num_nodes, self.lists.num_edges, getattr(self.x, "nnz", 0)]
        return np.maximum(np.minimum(np.ceil(np.maximum(usual, 1) * MARGIN * GROWTH**rung), whole), 1).astype(int)

    def rung(self, usual: np.ndarray, sample: Sample) -> int:
        size, rung = self.size(sample), 0
        while (size > self.shape(usual, rung)).any():
            rung += 1
        return rung

    def shape_near(self, anchor: int, sample: Sample) -> np.ndarray:
        """For samples that may be quite unlike: each size climbs or descends the ladder on its own."""
        size = np.maximum(self.size(sample), 1)
        rungs = np.ceil(np.log(size / (anchor * MARGIN)) / np.log(GROWTH))
        return np.maximum(self.shape(np.full(3, anchor), rungs), size)

    def cut(self, sample: Sample, shape: np.ndarray) -> tuple[Any, ...]:
        """A model's inputs. Padding has no edges, and repeats the first row, which spares a second copy."""
        graph = Graph.from_edges(sample.edges, len(sample.nodes))
        graph = padded_union([graph], np.array([[graph.num_nodes, graph.num_edges]]), (shape[0], shape[1]), 1)
        nodes = pad(sample.nodes, shape[0], sample.nodes[0])
        sparse = scipy.sparse.issparse(self.x)
        x = _sparse_rows(self.x[sample.nodes], shape[0], shape[2]) if sparse else rows_of(self.x, nodes)
        further = (
            pad(rows_of(array, sample.edge_numbers), shape[1]) if of_edges else rows_of(array, nodes)
            for array, of_edges in self.further
        )
        return (x, graph, *further)


def rows_of(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    # `take` is the faster, but would first copy the whole of an array in another order.
    picked = array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]
    return picked.astype(keras.config.floatx(), copy=False) if picked.dtype.kind == "f" else picked


def node_numbers(name: str, nodes: Any, num_nodes: int) -> np.ndarray:
    """From a boolean mask or from numbers, whose order is kept."""
    nodes = to_host(nodes)
    if nodes.dtype == bool:
        check_rows(name, nodes, 1, num_nodes, "node")
        return np.flatnonzero(nodes)
    whole = nodes.ndim == 1 and (nodes.dtype.kind in "iu" or not len(nodes))
    if not whole or not ((nodes >= 0) & (nodes < num_nodes)).all():
        raise InputError(f"`{name}` must be a boolean mask, or a list of nodes' numbers from 0 to {num_nodes - 1}.")
    return nodes.astype(np.int64)


def _sparse_rows(matrix: Any, rows: int, stored: int) -> SparseFeatures:
    matrix.sum_duplicates()
    entries = matrix.tocoo()
    pairs = pad(np.stack([entries.col, entries.row], axis=1), stored)  # the padding stores zeros
    pattern = Graph.from_edges(pairs, matrix.shape[1], num_receivers=rows)
    return SparseFeatures(pad(entries.data.astype(np.float32), stored), pattern, np.zeros((1, matrix.shape[1]), "i"))
