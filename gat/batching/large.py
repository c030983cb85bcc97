"""Cutting a sample out of a large graph's inputs, and padding it."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import scipy.sparse

from gat.batching.inputs import Inputs, Key, title
from gat.batching.neighbours import NeighbourLists, Sample
from gat.batching.padding import pad, padded_union
from gat.data.graph import Graph, to_host
from gat.data.sparse import SparseFeatures
from gat.errors import InputError
from gat.layers.inputs import as_array, check_rows

# The smallest padded size is MARGIN times the usual sample's, and each next one GROWTH times the last.
MARGIN, GROWTH = 1.1, 1.5


class LargeInputs:
    """A model's inputs on the host. Nothing is copied but the rows that a sample takes."""

    def __init__(self, source: Any, fields: Sequence[str] | None = None, edge_inputs: Sequence[Key] = ()) -> None:
        inputs = Inputs.read(source, fields, edge_inputs)
        inputs.check_complete()
        x, graph = inputs.arrays["features"], inputs.arrays["graph"]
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

        self.given = inputs.changed({key: to_host(as_array(each)) for key, each in inputs.further.items()})
        self.sizes = {"node": self.lists.num_nodes, "edge": self.lists.num_edges, "graph": 1}
        for key, array in self.given.further.items():
            level = inputs.levels[key]
            if level == "node" and array.shape[:1] == (self.lists.num_edges,) != (self.lists.num_nodes,):
                raise InputError(f"`{title(key)}` has a row per edge. Say so with `edge_inputs=[{key!r}]`.")
            check_rows(title(key), array, array.ndim, self.sizes[level], level)

    def whole(self) -> Any:
        return self.given.changed({"features": self.x, "graph": self.lists}).given_form()

    def size(self, sample: Sample) -> np.ndarray:
        """Its nodes, its edges, and the values that sparse features store for it."""
        starts = getattr(self.x, "indptr", None)
        stored = 0 if starts is None else (starts[sample.nodes + 1] - starts[sample.nodes]).sum()
        return np.array([len(sample.nodes), len(sample.edges), stored])

    def padded_size(self, usual: np.ndarray, number: int | np.ndarray) -> np.ndarray:
        """Size 0 holds a little more than the `usual` sample, and no size holds more than the whole graph."""
        whole = [self.lists.num_nodes, self.lists.num_edges, getattr(self.x, "nnz", 0)]
        return np.maximum(np.minimum(np.ceil(np.maximum(usual, 1) * MARGIN * GROWTH**number), whole), 1).astype(int)

    def size_number(self, usual: np.ndarray, sample: Sample) -> int:
        """Of the smallest padded size that fits this sample."""
        size, number = self.size(sample), 0
        while (size > self.padded_size(usual, number)).any():
            number += 1
        return number

    def padded_size_near(self, usual: int, sample: Sample) -> np.ndarray:
        """For samples that may be quite unlike: nodes, edges and stored values are each rounded up on their own."""
        size = np.maximum(self.size(sample), 1)
        numbers = np.ceil(np.log(size / (usual * MARGIN)) / np.log(GROWTH))
        return np.maximum(self.padded_size(np.full(3, usual), numbers), size)

    def cut(self, sample: Sample, size: np.ndarray) -> Any:
        """A model's inputs. Padding has no edges, and repeats the first row, which spares a second copy."""
        graph = Graph.from_edges(sample.edges, len(sample.nodes))
        graph = padded_union([graph], np.array([[graph.num_nodes, graph.num_edges]]), (size[0], size[1]), 1)
        nodes = pad(sample.nodes, size[0], sample.nodes[0])
        sparse = scipy.sparse.issparse(self.x)
        x = _sparse_rows(self.x[sample.nodes], size[0], size[2]) if sparse else rows_of(self.x, nodes)
        arrays: dict[Key, Any] = {"features": x, "graph": graph}
        for key, array in self.given.further.items():
            if self.given.levels[key] == "edge":
                arrays[key] = pad(rows_of(array, sample.edge_numbers), size[1])
            else:
                arrays[key] = rows_of(array, nodes if self.given.levels[key] == "node" else np.arange(1))
        return self.given.changed(arrays).given_form()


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
    if nodes.dtype.kind in "iu" and nodes.shape == (num_nodes,) and num_nodes > 2 and nodes.max() <= 1:
        raise InputError(f"`{name}` holds only 0 and 1, for every node. If it is a mask, pass `{name}.astype(bool)`.")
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
