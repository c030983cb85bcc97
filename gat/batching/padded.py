"""Many graphs as batches: disjoint unions, padded to a few sizes."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse

from gat.batching.epochs import Batches
from gat.batching.inputs import Inputs, Key, as_data, in_floatx, title
from gat.batching.padding import Size, least_padding, pad, padded_union
from gat.batching.targets import Level, Targets
from gat.batching.whole import on_device
from gat.data.batch import LEVELS
from gat.data.graph import Graph, to_host
from gat.data.graph_data import NAMED_BY, GraphData
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_choice, check_count
from gat.layers.inputs import check_rows


class GraphBatches(Batches):
    """Batches of graphs of different sizes, with labels for their nodes, for their edges or for each graph.

    A batch is the disjoint union of its graphs, padded to one of at most `max_shapes` sizes so that
    the training step compiles no more often than that. Padded nodes have a sample weight of 0, and
    padded edges carry no message. A `GraphModel` then gives the same losses, metrics and gradients as
    without padding. Its `predict` returns an array for each graph, in order, or one array if it
    gives a row for each graph.

    Args:
        graphs: A list of `GraphData`. Each may instead be the model's inputs: `(x, graph)` or `(x, edges)`, and any
            further arrays after those.
        labels: For each graph, a row per node; with `level="graph"`, one label. By default those of the `GraphData`.
        batch_size: Graphs in a batch.
        shuffle: Draw another order for each epoch.
        sample_weights: For each graph, (N,) weights or a mask; with labels for whole graphs, one weight.
        max_shapes: The most sizes to pad to.
        seed: The order in an epoch is a function of this and of the epoch's number.
        level: What `labels` have a row for: "node", "edge" or "graph". A `GraphData` says so itself, and needs
            this only to choose its edges' or its own labels over its nodes'.
        edge_inputs: Which items of a tuple have a row per edge: `[2]` for `(x, graph, relations)`.
        mask, fields: As for `WholeGraph`.

    Examples:
        >>> path = GraphData(Graph.from_edges([[0, 1], [1, 2]], 3), np.ones((3, 4)), graph_labels=1)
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
        level: Level = "node",
        edge_inputs: Sequence[Key] = (),
        mask: str | None = None,
        fields: Sequence[str] | None = None,
    ) -> None:
        check_count("max_shapes", max_shapes)
        for each in level.values() if isinstance(level, Mapping) else [level]:
            check_choice("level", each, LEVELS)
        sources = [as_data(each) for each in as_data(graphs)]
        if not sources:
            raise InputError("There are no graphs to batch.")
        if labels is None and level == "node" and isinstance(sources[0], GraphData):
            level = None  # whichever labels the data has

        self._count, self._max_shapes, self._inputs, targets = len(sources), max_shapes, [], []
        given = _by_graph("labels", labels, len(sources)), _by_graph("sample_weights", sample_weights, len(sources))
        for number, (source, own_labels, own_weights) in enumerate(zip(sources, *given, strict=True)):
            try:
                self._inputs.append(inputs := _on_host(Inputs.read(source, fields, edge_inputs)))
                graph = inputs.arrays["graph"]
                sizes = {"node": graph.num_nodes, "edge": graph.num_edges}
                targets.append(Targets.read(source, own_labels, own_weights, level, sizes))
            except InputError as error:
                raise InputError(f"Graph {number}: {error}") from None
            if _widths(inputs) != _widths(self._inputs[0]):
                raise InputError(
                    f"Graph {number} has other inputs or widths than graph 0. All graphs must agree in those."
                )
            for field, names in inputs.type_names.items():
                if names != self._inputs[0].type_names[field]:
                    raise InputError(f"Graph {number} has other `{NAMED_BY[field]}` than graph 0. Number them alike.")

        graphs = [each.arrays["graph"] for each in self._inputs]
        self._sizes = np.array([(graph.num_nodes, graph.num_edges, 1) for graph in graphs])  # in the order of LEVELS
        self._starts = np.cumsum(self._sizes, axis=0) - self._sizes
        super().__init__(Targets.joined(targets), mask, batch_size, shuffle, seed)
        self.level = next((each.level for each in self._targets.columns.values()), level or "node")
        self._shapes = self._plan_shapes()

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self._kept(self._groups[index])

    def in_order(self) -> list[tuple[Any, np.ndarray]]:
        """Each unshuffled batch's inputs, with the number of output rows that belong to each of its graphs."""
        rows = self._sizes[:, LEVELS.index(self.level) if isinstance(self.level, str) else 0]
        return [(self._kept(group)[0], rows[group]) for group in self._grouped(np.arange(self._count))]

    def _use_mask(self, mask: str | None) -> None:
        super()._use_mask(mask)
        self._ready: dict[bytes, Any] = {}

    def _inputs_by_graph(self) -> list[Inputs]:
        return self._inputs

    def _is_padded(self) -> bool:
        if self._count % self.batch_size or (self._regroups and (self._sizes != self._sizes[0]).any()):
            return True
        return any(tuple(self._sizes[group, :2].sum(axis=0)) not in self._shapes for group in self._groups)

    def _padded(self, index: int, least_size: int = 0) -> tuple[int, tuple[Any, ...]]:
        return self._batch(self._groups[index], least_size)

    def _divided(self, parts: int) -> Self:
        divided = super()._divided(parts)
        divided._shapes, divided._ready = divided._plan_shapes(), {}
        return divided

    def _for_prediction(self) -> list[tuple[Any, dict[int, tuple[str, np.ndarray]]]]:
        """Each unshuffled batch's inputs; and for each number of rows that an output may have, what those are rows
        of and how many belong to each graph. The padded numbers of nodes, edges and graphs are made to differ.
        """
        batches = copy.copy(self)
        batches._shapes = [_distinct(shape, self.batch_size) for shape in self._shapes]
        if batches._shapes != self._shapes:
            batches._ready = {}
        found = []
        for group in self._grouped(np.arange(self._count)):
            padded = *batches._shapes[batches._size_number(group)], self.batch_size
            rows = dict(zip(padded, zip(LEVELS, self._sizes[group].T, strict=True), strict=True))
            found.append((batches._kept(group)[0], rows))
        return found

    @property
    def _regroups(self) -> bool:
        return self.shuffle and self.batch_size > 1

    def _plan_shapes(self) -> list[Size]:
        draws = range(8) if self._regroups else ()
        orders = [np.random.default_rng(draw).permutation(self._count) for draw in draws] or [np.arange(self._count)]
        sizes = [self._sizes[group, :2].sum(axis=0) for order in orders for group in self._grouped(order)]
        if self._regroups:  # the largest batch that any order can make
            sizes.append(np.sort(self._sizes[:, :2], axis=0)[-self.batch_size :].sum(axis=0))
        return least_padding(np.array(sizes), self._max_shapes)

    def _kept(self, group: np.ndarray) -> tuple[Any, ...]:
        """Groups that come again stay on the device."""
        if self._regroups:
            return self._batch(group)[1]
        if (key := group.tobytes()) not in self._ready:
            self._ready[key] = on_device(self._batch(group)[1])
        return self._ready[key]

    def _size_number(self, group: np.ndarray) -> int:
        nodes, edges, _ = self._sizes[group].sum(axis=0)
        return next(i for i, shape in enumerate(self._shapes) if shape[0] >= nodes and shape[1] >= edges)

    def _batch(self, group: np.ndarray, least_size: int = 0) -> tuple[int, tuple[Any, ...]]:
        number = max(least_size, self._size_number(group))
        shape, first = self._shapes[number], self._inputs[0]
        rows = dict(zip(LEVELS, (*shape, self.batch_size), strict=True))
        chosen = [self._inputs[i].arrays for i in group.tolist()]
        arrays: dict[Key, Any] = {
            key: pad(_stacked([own[key] for own in chosen]), rows[of]) for key, of in first.levels.items()
        }
        arrays["graph"] = self._union(group, shape)

        labels, weights = {}, {}
        for key, column in self._targets.columns.items():
            sizes, starts = (each[group, LEVELS.index(column.level)] for each in (self._sizes, self._starts))
            picked = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
            labels[key] = pad(column.labels[picked], rows[column.level])
            weights[key] = pad(self._weights[key][picked], rows[column.level])
        targets = [self._targets.packed(each) for each in (labels, weights) if labels]
        return number, (first.changed(arrays).given_form(), *targets)

    def _union(self, group: np.ndarray, shape: Size) -> Graph:
        graphs = [self._inputs[i].arrays["graph"] for i in group.tolist()]
        return padded_union(graphs, self._sizes[group, :2], shape, self.batch_size)


def _by_graph(name: str, given: Any, count: int) -> list[Any]:
    """An entry for each graph, by position: pandas would look a number up in its own index."""
    if given is None:
        return [None] * count
    if isinstance(given, Mapping) and all(isinstance(key, str) for key in given):  # for several outputs
        entries = zip(*(_by_graph(name, each, count) for each in given.values()), strict=True)
        return [dict(zip(given, own, strict=True)) for own in entries]
    if len(given) != count:
        raise InputError(f"`{name}` must have an entry for each of the {count} graphs; got {len(given)}.")
    return list(given.to_numpy()) if hasattr(given, "to_numpy") else [given[number] for number in range(count)]


def _on_host(inputs: Inputs) -> Inputs:
    inputs.check_complete()
    features = inputs.arrays["features"]
    if isinstance(features, SparseFeatures):
        raise InputError("Batches hold dense features. Give sparse ones as the SciPy matrix itself.")
    if scipy.sparse.issparse(features) and features.ndim == 2:
        without_columns = _on_host(inputs.changed({"features": np.zeros((features.shape[0], 0), np.float32)}))
        return without_columns.changed({"features": scipy.sparse.csr_array(features, dtype=np.float32)})
    checked = inputs.checked().arrays
    arrays = {key: in_floatx(to_host(checked[key])) for key in inputs.levels}
    graph, num_nodes = checked["graph"], len(arrays["features"])
    graph = Graph(*map(to_host, graph)) if isinstance(graph, Graph) else Graph.from_edges(graph, num_nodes)
    if (
        len(graph.graph_starts) > 2
        or graph.graph_starts[-1] != num_nodes
        or graph.incoming_starts[-1] != graph.num_edges
    ):
        raise InputError("It is already a batch of graphs. Give the graphs one by one.")
    sizes = {"node": num_nodes, "edge": graph.num_edges, "graph": 1}
    for key, level in inputs.levels.items():
        if level == "graph" and arrays[key].ndim == 1 and key == "graph_features":
            arrays[key] = arrays[key][None]
        check_rows(title(key), arrays[key], arrays[key].ndim or 1, sizes[level], level)
    return inputs.changed(arrays | {"graph": graph})


def _stacked(arrays: list[Any]) -> np.ndarray:
    """Sparse features stay sparse until their batch is made."""
    return np.concatenate([each if isinstance(each, np.ndarray) else each.toarray() for each in arrays])


def _widths(inputs: Inputs) -> dict[Key, tuple[int, ...]]:
    return {key: inputs.arrays[key].shape[1:] for key in inputs.levels}


def _distinct(shape: Size, graphs: int) -> Size:
    nodes, edges = shape[0] + (shape[0] == graphs), shape[1]
    while edges in (nodes, graphs):
        edges += 1
    return nodes, edges
