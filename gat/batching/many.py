"""Many graphs as batches: disjoint unions, padded to a few sizes."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse

from gat.batching import padding
from gat.batching.batcher import Part, ShuffledBatcher
from gat.batching.device import in_floatx, on_device
from gat.batching.padding import Shape, pad
from gat.batching.targets import Targets, label_levels_of
from gat.data.batch import LEVELS, Batch
from gat.data.conversion import levels_of, more_fields, to_batch
from gat.data.graph import Graph, real_sizes, to_host
from gat.data.graph_data import GraphData
from gat.data.schema import Schema, renumbered, schema_of, type_names_of
from gat.errors import InputError, check_count
from gat.layers.inputs import as_features


class GraphBatches(ShuffledBatcher):
    """Batches of graphs of different sizes, with labels for their nodes, for their edges or for each graph.

    A batch is the disjoint union of its graphs. Unless the batches come in only a few sizes anyway, each is padded to
    one of at most `max_shapes` sizes, so that the training step compiles no more often than that. A `GraphModel` gives
    the same losses, metrics and gradients as without padding. Its `predict` returns an array for each graph, in order,
    or one array if it gives a row for each graph.

    Args:
        graphs: A list of `GraphData`, which hold their own labels. If only some have `edge_gates`, the others' are 1.
        batch_size: Graphs in a batch.
        shuffle: Draw another order for each epoch. By default `fit` decides, and shuffles.
        sample_weights: For each graph, a weight for each of its labels' rows; with `graph_labels`, one weight.
        max_shapes: The most sizes to pad to.
        seed: The order in an epoch is a function of this and of the epoch's number.
        mask, fields: As for `WholeGraph`.

    Examples:
        >>> path = GraphData(Graph.from_edges([[0, 1], [1, 2]], 3), np.ones((3, 4)), graph_labels=1)
        >>> len(GraphBatches([path] * 5, batch_size=2))
        3
    """

    _always_pads = False
    _rounds = False  # whether it pads to the shapes that all batchers share

    def __init__(
        self,
        graphs: Sequence[GraphData],
        batch_size: int = 1,
        *,
        shuffle: bool | None = None,
        sample_weights: Sequence[Any] | None = None,
        max_shapes: int = 4,
        seed: int = 0,
        mask: str | None = None,
        fields: Sequence[str] | None = None,
    ) -> None:
        self._graphs = list(graphs)
        if not self._graphs:
            raise InputError("There are no graphs to batch.")
        if np.ndim(batch_size) or not all(isinstance(each, GraphData) for each in self._graphs):
            raise InputError("Make each graph a `GraphData`, with its own `labels`, `edge_labels` or `graph_labels`.")
        if any(each.edge_gates is not None for each in self._graphs):
            self._graphs = [_with_gates(each) for each in self._graphs]
        check_count("max_shapes", max_shapes)
        super().__init__(mask, batch_size, shuffle, seed)
        self._max_shapes, self._given_weights = max_shapes, _by_graph(sample_weights, len(self._graphs))
        self._sizes = np.array([(each.graph.num_nodes, each.graph.num_edges, 1) for each in self._graphs])
        self._starts = np.cumsum(self._sizes, axis=0) - self._sizes
        self._schema, self.label_levels = schema_of(self._graphs, fields), label_levels_of(self._graphs[0])
        self.size = Shape(*self._sizes.sum(axis=0).tolist())
        self.__dict__.update(self._read_inputs(fields))

    _fields: Sequence[str] | None
    _inputs: list[Batch]

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        group = self._groups[index]
        if self._regroups:
            return self.padded(index)[1]
        if (key := group.tobytes()) not in self._ready:  # groups that come again stay on the device
            self._ready[key] = on_device(self.padded(index)[1])
        return self._ready[key]

    def with_fields(self, fields: Sequence[str] | None) -> Self:
        wanted = more_fields(self._fields, fields)
        return self if wanted is None else self._changed(**self._read_inputs(wanted))

    def rounded(self) -> Self:
        """Returns the same graphs, to be predicted on in shapes that other graphs will have too."""
        return self._changed(_rounds=True)

    def to_predict(self) -> Iterator[tuple[Batch, Any]]:
        """Yields each batch with its shape, and the numbers of rows that belong to each of its graphs."""
        in_order = self._changed(shuffle=False) if self.shuffle else self
        return in_order._inputs_in_order()

    def assembled(self, parts: list[Part]) -> Any:
        by_graph, level = [], "graph"
        for rows, (shape, sizes) in parts:
            if np.ndim(rows) == 0 or len(rows) not in shape:
                raise InputError("The model gives a row neither for each node, nor for each edge, nor for each graph.")
            column = shape.index(len(rows))
            level = LEVELS[column]
            by_graph += np.split(rows, np.cumsum(sizes[:, column]))[:-1]
        return np.concatenate(by_graph) if level == "graph" else by_graph

    def padded(self, index: int, least_size: int = 0) -> tuple[int, tuple[Any, ...]]:
        group = self._groups[index]
        number = max(least_size, self._shape_number(group))
        shape, labels, weights = self._shapes[number], {}, {}
        for key, column in self.targets.columns.items():
            sizes, starts = (each[group, LEVELS.index(column.level)] for each in (self._sizes, self._starts))
            picked = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
            labels[key] = pad(column.labels[picked], getattr(shape, column.level))
            weights[key] = pad(self.weights[key][picked], getattr(shape, column.level))
        targets = [self.targets.packed(labels), self.targets.packed(weights)] if labels else []
        return number, (self._joined(group, shape), *targets)

    def divided(self, parts: int) -> Self:
        return self._changed(batch_size=self.batch_size // parts, _always_pads=True)  # all parts need one shape

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def is_padded(self) -> bool:
        return self._exact_shapes is None

    @property
    def _count(self) -> int:
        return len(self._graphs)

    @property
    def _regroups(self) -> bool:
        return bool(self.shuffle) and self.batch_size > 1

    @functools.cached_property
    def _ready(self) -> dict[bytes, Any]:
        return {}

    def _read_inputs(self, fields: Sequence[str] | None) -> dict[str, Any]:
        """Returns the attributes that hold each graph's inputs, with these fields."""
        inputs: list[Batch] = []
        for number, data in enumerate(self._graphs):
            try:
                inputs.append(renumbered(_on_host(data, fields), type_names_of(data), self._schema.type_names))
            except InputError as error:
                raise InputError(f"Graph {number}: {error}") from None
            if (own := _widths(inputs[-1])) != (first := _widths(inputs[0])):
                name = next(name for name in own | first if own.get(name) != first.get(name))
                raise InputError(
                    f"Graph {number} has other inputs or widths than graph 0: they differ in `{name}`. "
                    "All graphs must agree."
                )
        return {"_fields": fields, "_inputs": inputs, "levels": levels_of(self._graphs[0], inputs[0])}

    def _read_labels(self, level: str | None) -> Targets:
        parts = []
        for number, (data, weights) in enumerate(zip(self._graphs, self._given_weights, strict=True)):
            try:
                parts.append(Targets.read(data, None, weights, level))
            except InputError as error:
                raise InputError(f"Graph {number}: {error}") from None
        return Targets.joined(parts)

    def _size_of(self, group: np.ndarray) -> Shape:
        return Shape(*self._sizes[group].sum(axis=0).tolist())

    @functools.cached_property
    def _exact_shapes(self) -> list[Shape] | None:
        """The batches' own sizes, if they are so few that nothing need be padded."""
        varies = self._regroups and len(self) > 1 and (self._sizes != self._sizes[0]).any()
        if self._always_pads or varies:
            return None
        shapes = sorted({self._size_of(group) for group in self._grouped(np.arange(self._count))})
        return shapes if len(shapes) <= self._max_shapes else None

    @functools.cached_property
    def _shapes(self) -> list[Shape]:
        if self._exact_shapes:
            return self._exact_shapes
        count = min(self.batch_size, self._count)
        draws = range(8) if self._regroups else ()
        orders = [np.random.default_rng(draw).permutation(self._count) for draw in draws] or [np.arange(self._count)]
        sizes = [self._size_of(group) for order in orders for group in self._grouped(order)]
        if self._regroups:  # the most room that any order can need, in a full batch or in the last one
            nodes, surpluses = np.sort(self._sizes[:, 0]), np.sort(self._sizes[:, 1] - self._sizes[:, 0])
            for graphs in {count, self._count % count or count}:
                most_nodes = nodes[-graphs:].sum()
                sizes.append(Shape(most_nodes, most_nodes + surpluses[-graphs:].sum(), graphs))
        needs = np.array([padding.room_needed(size, count + 1) for size in sizes])
        return padding.least_padding(needs, self._max_shapes, count + 1)

    def _shape_number(self, group: np.ndarray) -> int:
        if self._exact_shapes:
            return self._exact_shapes.index(self._size_of(group))
        nodes, surplus = padding.room_needed(self._size_of(group), self._shapes[0].graph)
        fits = [shape.node >= nodes and shape.edge - shape.node >= surplus for shape in self._shapes]
        return fits.index(True)

    def _inputs_in_order(self) -> Iterator[tuple[Batch, Any]]:
        for group in self._grouped(np.arange(self._count)):
            size, sizes = self._size_of(group), self._sizes[group]
            shape = padding.rounded_shape(size) if self._rounds else self._shapes[self._shape_number(group)]
            # An output's level is told by its number of rows, so levels that differ must not have as many.
            if shape.graph in shape[:2] or (shape.node == shape.edge and (sizes[:, 0] != sizes[:, 1]).any()):
                shape = padding.shape_with_room(*padding.room_needed(size, size.graph + 1), size.graph + 1)
            yield self._joined(group, shape), (shape, sizes)

    def _joined(self, group: np.ndarray, shape: Shape) -> Batch:
        return padding.joined([self._inputs[number] for number in group.tolist()], self.levels, shape)


def _by_graph(weights: Any, count: int) -> list[Any]:
    """Returns an entry for each graph, by position: pandas would look a number up in its own index."""
    if weights is None:
        return [None] * count
    if isinstance(weights, Mapping):  # for several outputs
        entries = zip(*(_by_graph(each, count) for each in weights.values()), strict=True)
        return [dict(zip(weights, own, strict=True)) for own in entries]
    if len(weights) != count:
        raise InputError(f"`sample_weights` must have an entry for each of the {count} graphs; got {len(weights)}.")
    return list(weights.to_numpy() if hasattr(weights, "to_numpy") else weights)


def _on_host(data: GraphData, fields: Sequence[str] | None) -> Batch:
    """Returns one graph's inputs as NumPy arrays. Sparse features stay sparse until their batch is made."""
    features, graph, *further = batch = to_batch(data, fields)
    graph = graph if isinstance(graph.edges, np.ndarray) else Graph(*map(to_host, graph))
    if graph.num_graphs > 1 or real_sizes(graph) != (graph.num_nodes, graph.num_edges):
        raise InputError("It is already a batch of graphs. Give the graphs one by one.")
    if scipy.sparse.issparse(features):
        features = scipy.sparse.csr_array(features, dtype=np.float32)
    else:
        features = in_floatx(as_features("features", features))
    return type(batch)(features, graph, *map(in_floatx, further))


def _with_gates(data: GraphData) -> GraphData:
    if data.edge_gates is not None:
        return data
    return dataclasses.replace(data, edge_gates=np.ones(data.graph.num_edges, np.float32))


def _widths(inputs: Batch) -> dict[str, tuple[int, ...]]:
    return {name: array.shape[1:] for name, array in zip(inputs._fields, inputs, strict=True) if name != "graph"}
