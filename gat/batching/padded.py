"""Many graphs as batches: disjoint unions, padded to a few sizes."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import scipy.sparse

from gat.batching.epochs import Batches
from gat.batching.padding import Size, edge_columns, least_padding, pad, padded_union
from gat.batching.whole import node_weights, on_device
from gat.errors import InputError, check_choice, check_count
from gat.graph import Graph, to_host
from gat.layers.inputs import check_rows, count_edges, standardize
from gat.sparse import SparseFeatures


class GraphBatches(Batches):
    """Batches of graphs of different sizes, with a label for each node or for each graph.

    A batch is the disjoint union of its graphs, padded to one of at most `max_shapes` sizes so that
    the training step compiles no more often than that. Padded nodes have a sample weight of 0, and
    padded edges carry no message. The models in `gat.models` then give the same losses, metrics and
    gradients as without padding, and their `predict` returns an array for each graph, in order.

    Args:
        graphs: For each graph, the model's inputs: `(x, graph)` or `(x, edges)`, and any further
            arrays, such as positions, after those.
        labels: For each graph, a row per node; with `level="graph"`, one label.
        batch_size: Graphs in a batch.
        shuffle: Draw another order for each epoch.
        sample_weights: For each graph, (N,) weights or a mask; with `level="graph"`, one weight.
        level: "node", or "graph" for a model that ends in pooling. Its `predict` then returns one array.
        edge_inputs: Which of a graph's inputs have a row per edge: `[2]` for `(x, graph, relations)`.
        max_shapes: The most sizes to pad to.
        seed: The order in an epoch is a function of this and of the epoch's number.

    >>> path = (np.ones((3, 4)), [[0, 1], [1, 2]])
    >>> len(GraphBatches([path] * 5, batch_size=2))
    3
    """

    def __init__(
        self,
        graphs: Sequence[Any],
        labels: Sequence[Any] | np.ndarray | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        sample_weights: Sequence[Any] | None = None,
        max_shapes: int = 4,
        seed: int = 0,
        level: str = "node",
        edge_inputs: Sequence[int] = (),
    ) -> None:
        super().__init__(len(graphs), batch_size, shuffle, seed)
        check_count("max_shapes", max_shapes)
        check_choice("level", level, ("node", "graph"))
        if len(graphs) == 0:
            raise InputError("There are no graphs to batch.")
        for name, given in (("labels", labels), ("sample_weights", sample_weights)):
            if given is not None and len(given) != len(graphs):
                raise InputError(f"`{name}` must have an entry for each of the {len(graphs)} graphs; got {len(given)}.")
        self.level, self._max_shapes = level, max_shapes
        self._num_inputs = len(graphs[0]) - 1
        self._edge_columns = edge_columns(edge_inputs, len(graphs[0]))
        self._graphs, self._columns = [], []
        for number, inputs in enumerate(graphs):
            try:
                graph, columns = _arrays(
                    inputs,
                    level,
                    self._edge_columns,
                    *(None if each is None else each[number] for each in (labels, sample_weights)),
                )
            except InputError as error:
                raise InputError(f"Graph {number}: {error}") from None
            self._graphs.append(graph)
            self._columns.append(columns)
            if [each.shape[1:] for each in columns] != [each.shape[1:] for each in self._columns[0]]:
                raise InputError(
                    f"Graph {number} has other inputs or widths than graph 0. All graphs must agree in those."
                )

        self._sizes = np.array([(graph.num_nodes, graph.num_edges) for graph in self._graphs])
        self._shapes = self._plan_shapes()
        self._ready: dict[bytes, Any] = {}

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self._kept(self._groups[index])

    def in_order(self) -> list[tuple[Any, np.ndarray]]:
        rows = self._sizes[:, 0] if self.level == "node" else np.ones(self._count, int)
        return [(self._kept(group)[0], rows[group]) for group in self._grouped(np.arange(self._count))]

    def _padded(self, index: int, least: int = 0) -> tuple[int, tuple[Any, ...]]:
        return self._batch(self._groups[index], least)

    def _divided(self, parts: int) -> Self:
        divided = super()._divided(parts)
        divided._shapes, divided._ready = divided._plan_shapes(), {}
        return divided

    def _relabelled(self, labels: np.ndarray) -> Self:
        """The same graphs, with another label for each."""
        batches = copy.copy(self)
        batches._columns = [[*old[:-2], new[None], old[-1]] for old, new in zip(self._columns, labels, strict=True)]
        batches._ready = {}
        return batches

    def _plan_shapes(self) -> list[Size]:
        regrouped = self.shuffle and self.batch_size > 1
        orders = (
            [np.random.default_rng(draw).permutation(self._count) for draw in range(8)]
            if regrouped
            else [np.arange(self._count)]
        )
        sizes = [self._sizes[group].sum(axis=0) for order in orders for group in self._grouped(order)]
        if regrouped:  # the largest batch that any order can make
            sizes.append(np.sort(self._sizes, axis=0)[-self.batch_size :].sum(axis=0))
        return least_padding(np.array(sizes), self._max_shapes)

    def _kept(self, group: np.ndarray) -> tuple[Any, ...]:
        """Groups that come again stay on the device."""
        if self.shuffle and self.batch_size > 1:
            return self._batch(group)[1]
        if (key := group.tobytes()) not in self._ready:
            self._ready[key] = on_device(self._batch(group)[1])
        return self._ready[key]

    def _batch(self, group: np.ndarray, least: int = 0) -> tuple[int, tuple[Any, ...]]:
        sizes, members = self._sizes[group], group.tolist()
        nodes, edges = sizes.sum(axis=0)
        rung = max(least, next(i for i, shape in enumerate(self._shapes) if shape[0] >= nodes and shape[1] >= edges))
        shape = self._shapes[rung]
        graph = padded_union([self._graphs[i] for i in members], sizes, shape, self.batch_size)
        label_rows = shape[0] if self.level == "node" else self.batch_size
        rows = [shape[number in self._edge_columns] for number in range(self._num_inputs)] + [label_rows] * 2
        columns = [
            pad(np.concatenate(parts), rows[number])
            for number, parts in enumerate(zip(*(self._columns[i] for i in members), strict=True))
        ]
        return rung, ((columns[0], graph, *columns[1 : self._num_inputs]), *columns[self._num_inputs :])


def _arrays(
    inputs: Any, level: str, by_edge: set[int], labels: Any, sample_weight: Any
) -> tuple[Graph, list[np.ndarray]]:
    """One graph on the host, and all its arrays: inputs, then labels and weights."""
    if isinstance(inputs, Graph) or not isinstance(inputs, tuple | list) or len(inputs) < 2:
        raise InputError("Give each graph as `(x, graph)` or `(x, edges)`.")
    if isinstance(inputs[0], SparseFeatures) or scipy.sparse.issparse(inputs[0]):
        raise InputError("Batches hold dense features. Convert a SciPy matrix with `toarray()`.")
    x, graph = standardize(inputs[:2])
    columns = [to_host(each) for each in (x, *inputs[2:])]
    if labels is not None and level == "node":
        if np.ndim(labels) == 0:
            raise InputError('Its label is one number. For a label for each graph, pass `level="graph"`.')
        columns += [to_host(labels), node_weights(sample_weight, len(x))]
    for number, column in enumerate(columns):
        rows = (count_edges(graph), "edge") if number in by_edge else (len(x), "node")
        check_rows("labels or inputs", column, column.ndim, *rows)
    if labels is not None and level == "graph":
        columns += [to_host(labels)[None], node_weights(None if sample_weight is None else [sample_weight], 1)]
    columns = [each.astype(keras.config.floatx()) if each.dtype == np.float64 else each for each in columns]
    return Graph(*map(to_host, graph)) if isinstance(graph, Graph) else Graph.from_edges(graph, len(x)), columns
