"""Many graphs as batches: disjoint unions, padded to a few sizes."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import scipy.sparse

from gat.batching.whole import node_weights, on_device
from gat.errors import InputError, check_choice, check_count
from gat.graph import Graph, to_host
from gat.layers.inputs import check_rows, count_edges, standardize
from gat.sparse import SparseFeatures

Size = tuple[int, int]  # nodes, edges


class GraphBatches(keras.utils.PyDataset):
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
        super().__init__()
        check_count("batch_size", batch_size)
        check_count("max_shapes", max_shapes)
        check_choice("level", level, ("node", "graph"))
        if len(graphs) == 0:
            raise InputError("There are no graphs to batch.")
        for name, given in (("labels", labels), ("sample_weights", sample_weights)):
            if given is not None and len(given) != len(graphs):
                raise InputError(f"`{name}` must have an entry for each of the {len(graphs)} graphs; got {len(given)}.")
        self.batch_size, self.shuffle, self.seed, self.level = batch_size, shuffle, seed, level
        self._num_inputs = len(graphs[0]) - 1
        if not set(edge_inputs) <= set(range(2, len(graphs[0]))):
            raise InputError(f"`edge_inputs` must be positions after the graph's, which is 1; got {list(edge_inputs)}.")
        self._edge_columns = {position - 1 for position in edge_inputs}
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
        self._shapes = self._plan_shapes(max_shapes)
        self.set_epoch(0)
        self._ready: dict[tuple[int, ...], Any] = {}

    def __len__(self) -> int:
        return math.ceil(len(self._sizes) / self.batch_size)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self._batch(self._groups[index])

    def set_epoch(self, epoch: int) -> None:
        """Takes that epoch's order. A `GraphModel` calls this; under any other model, each pass moves on by one."""
        self._epoch, self._groups = epoch, self._grouped(self._order(epoch))

    def on_epoch_end(self) -> None:
        self.set_epoch(self._epoch + 1)

    def in_order(self) -> list[tuple[Any, np.ndarray]]:
        """Each unshuffled batch's inputs, with the number of rows that each of its graphs has in the output."""
        groups = self._grouped(np.arange(len(self._sizes)))
        rows = self._sizes[:, 0] if self.level == "node" else np.ones(len(self._sizes), int)
        return [(self._batch(group)[0], rows[list(group)]) for group in groups]

    def _relabelled(self, labels: np.ndarray) -> Self:
        """The same graphs, with another label for each."""
        batches = copy.copy(self)
        batches._columns = [[*old[:-2], new[None], old[-1]] for old, new in zip(self._columns, labels, strict=True)]
        batches._ready = {}
        return batches

    def _order(self, epoch: int) -> np.ndarray:
        count = len(self._sizes)
        return np.random.default_rng([self.seed, epoch]).permutation(count) if self.shuffle else np.arange(count)

    def _grouped(self, order: np.ndarray) -> list[tuple[int, ...]]:
        return [
            tuple(order[start : start + self.batch_size].tolist()) for start in range(0, len(order), self.batch_size)
        ]

    def _plan_shapes(self, max_shapes: int) -> list[Size]:
        regrouped = self.shuffle and self.batch_size > 1
        orders = (
            [np.random.default_rng(draw).permutation(len(self._sizes)) for draw in range(8)]
            if regrouped
            else [np.arange(len(self._sizes))]
        )
        sizes = [self._sizes[list(group)].sum(axis=0) for order in orders for group in self._grouped(order)]
        if regrouped:  # the largest batch that any order can make
            sizes.append(np.sort(self._sizes, axis=0)[-self.batch_size :].sum(axis=0))
        return _least_padding(np.array(sizes), max_shapes)

    def _batch(self, group: tuple[int, ...]) -> tuple[Any, ...]:
        if group in self._ready:
            return self._ready[group]
        sizes = self._sizes[list(group)]
        nodes, edges = sizes.sum(axis=0)
        shape = next(shape for shape in self._shapes if shape[0] >= nodes and shape[1] >= edges)
        graph = _padded_union([self._graphs[i] for i in group], sizes, shape, self.batch_size)
        label_rows = shape[0] if self.level == "node" else self.batch_size
        rows = [shape[number in self._edge_columns] for number in range(self._num_inputs)] + [label_rows] * 2
        columns = [
            _pad(np.concatenate(parts), rows[number])
            for number, parts in enumerate(zip(*(self._columns[i] for i in group), strict=True))
        ]
        inputs = (columns[0], graph, *columns[1 : self._num_inputs])
        batch = (inputs, *columns[self._num_inputs :])
        if not self.shuffle or self.batch_size == 1:  # these groups come again
            batch = self._ready[group] = on_device(batch)
        return batch


def _arrays(
    inputs: Any, level: str, edge_columns: set[int], labels: Any, sample_weight: Any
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
        rows = (count_edges(graph), "edge") if number in edge_columns else (len(x), "node")
        check_rows("labels or inputs", column, column.ndim, *rows)
    if labels is not None and level == "graph":
        columns += [to_host(labels)[None], node_weights(None if sample_weight is None else [sample_weight], 1)]
    columns = [each.astype(keras.config.floatx()) if each.dtype == np.float64 else each for each in columns]
    return Graph(*map(to_host, graph)) if isinstance(graph, Graph) else Graph.from_edges(graph, len(x)), columns


def _least_padding(sizes: np.ndarray, count: int) -> list[Size]:
    """Up to `count` growing shapes that hold every size, with about the fewest padded nodes."""
    sizes = sizes[np.argsort(sizes[:, 0], kind="stable")]
    ceilings = np.maximum.accumulate(sizes, axis=0)
    last = len(sizes) - 1

    def rows(cuts: list[int]) -> int:
        return sum((end - start) * ceilings[end, 0] for start, end in itertools.pairwise([-1, *sorted(cuts)]))

    cuts, candidates = [last], np.unique(np.linspace(0, last, 64).astype(int)).tolist()
    for _ in range(min(count, len(sizes)) - 1):
        cuts.append(min(candidates, key=lambda cut: rows([*cuts, cut])))
    return sorted({(int(nodes), int(edges)) for nodes, edges in ceilings[cuts]})


def _padded_union(graphs: list[Graph], sizes: np.ndarray, shape: Size, batch_size: int) -> Graph:
    """Shifts and joins the graphs' indices, which spares each batch a sort."""
    ends = np.cumsum(sizes, axis=0, dtype=np.int32)
    firsts = (ends - sizes).astype(np.int32)  # each graph's first node and first edge
    by_edge, by_node = np.repeat(firsts, sizes[:, 1], axis=0), np.repeat(firsts[:, 1], sizes[:, 0])
    fields = {"edges": _pad(np.concatenate([graph.edges for graph in graphs]) + by_edge[:, :1], shape[1])}
    for name in ("incoming", "outgoing"):
        fields[name] = _pad(np.concatenate([getattr(graph, name) for graph in graphs]) + by_edge, shape[1])
        starts = np.concatenate([getattr(graph, f"{name}_starts")[:-1] for graph in graphs]) + by_node
        fields[f"{name}_starts"] = _pad(starts, shape[0] + 1, ends[-1, 1])
    return Graph(**fields, member_starts=_pad(firsts[:, 0], batch_size + 1, ends[-1, 0]))


def split_by_edges(rows: np.ndarray, batch: Graph) -> list[np.ndarray]:
    """A row for each edge of a batch, as an array for each of its graphs."""
    return np.split(rows, to_host(batch.incoming_starts)[to_host(batch.member_starts)])[1:-1]


def _pad(array: np.ndarray, rows: int, value: int = 0) -> np.ndarray:
    padded = np.full((rows, *array.shape[1:]), value, array.dtype)  # `np.pad` costs ten times as much a call
    padded[: len(array)] = array
    return padded
