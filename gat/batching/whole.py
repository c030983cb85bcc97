"""One graph as a dataset of one batch."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np
import scipy.sparse

from gat.batching import padding
from gat.batching.batcher import Batcher, Part
from gat.batching.device import in_floatx, on_device
from gat.batching.padding import Shape
from gat.batching.receptive_field import upstream
from gat.batching.targets import Targets, label_levels_of
from gat.data.batch import Batch, Levels
from gat.data.conversion import is_plain_tuple, levels_of, more_fields, to_batch
from gat.data.graph import Graph, real_sizes, to_host
from gat.data.graph_data import GraphData
from gat.data.rows import rows_at
from gat.data.schema import Schema, schema_of
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_count
from gat.layers import inputs as checks
from gat.system import keras_hooks


class WholeGraph(Batcher):
    """Gives Keras a graph in one piece. Handed plain arrays, Keras would slice it into rows of 32.

    A `GraphModel` does this for you. Any other Keras model needs it, and gets the inputs in the form given here.

    Args:
        inputs: A `GraphData`, a `Batch`, or `(x, graph)`. For a plain Keras model, further arrays may follow those two.
        labels: A row for each of the model's. By default those of the `GraphData`.
        sample_weight: (N,) weights, or a boolean mask of the nodes to learn from or to score. With the labels' own
            shape, it weighs each label apart.
        mask: The name of the data's mask to use. A `GraphModel` takes "train" in `fit` and "test" in `evaluate` by
            default. Any other model needs the name.
        fields: The arrays of a `GraphData` to pass on beside its features and graph. By default they are all the
            standard ones, and those that a `GraphModel` asks for.
        hops: Keep only the nodes within this many steps upstream of those that count. A network with that many
            attention layers and no batch statistics gives them the same outputs, in less time.

    Examples:
        >>> import gat
        >>> data = gat.GraphData(gat.Graph.from_edges([[0, 1], [1, 2]], 100), np.ones((100, 4)), np.zeros(100, int))
        >>> len(WholeGraph(data))  # one batch, however many nodes there are
        1
    """

    _rounds = False  # whether it is padded for prediction
    _weighs_for_keras = False  # whether its weights are scaled for a plain Keras model

    def __init__(
        self,
        inputs: Any,
        labels: Any = None,
        sample_weight: Any = None,
        *,
        mask: str | None = None,
        fields: Sequence[str] | None = None,
        hops: int | None = None,
    ) -> None:
        super().__init__(mask)
        if hops is not None:
            check_count("hops", hops)
            if not isinstance(inputs, GraphData):
                raise InputError("`hops` needs a `GraphData`, which says which arrays have a row for each edge.")
        self._source, self._given, self._hops = inputs, (labels, sample_weight), hops
        self.label_levels = label_levels_of(inputs) if labels is None else ()
        self.__dict__.update(self._read_inputs(fields))
        features, graph = self._inputs[:2]
        count = graph.num_graphs if isinstance(graph, Graph) else 1
        self.size = Shape(features.shape[0], checks.count_edges(graph) or 0, count)

    _fields: Sequence[str] | None
    _inputs: Batch

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        if index != 0:
            raise IndexError(index)
        inputs, *targets = self._batch
        if self._weighs_for_keras:
            targets[1] = keras.tree.map_structure(_averaging_one, targets[1])
        return inputs, *targets

    def with_fields(self, fields: Sequence[str] | None) -> Self:
        wanted = more_fields(self._fields, fields) if isinstance(self._source, GraphData) else None
        if wanted is None and not self._weighs_for_keras:
            return self
        return self._changed(_weighs_for_keras=False, **self._read_inputs(wanted or self._fields))

    def rounded(self) -> Self:
        """Returns the same graph, to be predicted on in a shape that other graphs will have too."""
        can_pad = self.size.graph == 1 and len(self.levels) == len(self._inputs) - 1
        return self._changed(_rounds=can_pad)

    def to_predict(self) -> Iterator[tuple[Batch, Any]]:
        """Yields the one batch, with its padded shape if it has one."""
        shape = padding.rounded_shape(self.size) if self._rounds else None
        yield _padded(self._inputs, self.levels, shape) if shape else self._as_given(self._inputs), shape

    def assembled(self, parts: list[Part]) -> Any:
        ((rows, shape),) = parts
        is_padded = shape and np.ndim(rows) and len(rows) in shape
        return rows[: self.size[shape.index(len(rows))]].copy() if is_padded else rows

    def on_epoch_begin(self) -> None:
        super().on_epoch_begin()
        # Keras divides a loss by all the rows, so it would be too small by the share that is masked.
        model, _ = keras_hooks.calling_plain_model()
        losses = keras.tree.flatten(getattr(model, "loss", None))
        are_means = all(getattr(each, "reduction", "mean") in ("mean", "sum_over_batch_size") for each in losses)
        self._weighs_for_keras = model is not None and are_means and bool(self.weights) and self.hides_rows

    @functools.cached_property
    def schema(self) -> Schema:
        return schema_of([self._source if isinstance(self._source, GraphData) else self._inputs], self._inputs._fields)

    @property
    def is_padded(self) -> bool:
        return False

    def _read_inputs(self, fields: Sequence[str] | None) -> dict[str, Any]:
        """Returns the attributes that hold the inputs, with these fields. Sparse features stay a SciPy matrix."""
        source = self._source
        features, graph, *further = batch = to_batch(source[:2] if is_plain_tuple(source) else source, fields)
        if not scipy.sparse.issparse(features):
            features = checks.as_features("x", features)
        batch = type(batch)(features, checks.checked_graph(graph, features), *map(checks.as_array, further))
        return {"_fields": fields, "_inputs": batch, "levels": levels_of(source, batch)}

    def _read_labels(self, level: str | None) -> Targets:
        return Targets.read(self._source, *self._given, level, self.size)

    def _as_given(self, inputs: Batch) -> Any:
        """Returns the inputs as a layer takes them, and as a plain tuple if they came as one."""
        inputs = inputs._replace(features=checks.as_features("x", inputs.features))
        return (*inputs, *map(checks.as_array, self._source[2:])) if is_plain_tuple(self._source) else inputs

    @functools.cached_property
    def _batch(self) -> tuple[Any, ...]:
        inputs, weights = self._inputs, self.weights
        labels = {key: column.labels for key, column in self.targets.columns.items()}
        of_nodes = {column.level for column in self.targets.columns.values()} == {"node"}
        if self._hops and of_nodes and self.size.graph == 1:  # the bounds of several graphs would move
            nodes, inputs = _upstream_part(inputs, self.levels, self._counted_rows(), self._hops)
            labels = {key: each[nodes] for key, each in labels.items()}
            weights = {key: each[nodes] for key, each in weights.items()}
        targets = [self.targets.packed(labels), self.targets.packed(weights)] if labels else []
        return on_device((self._as_given(inputs), *targets))


def _upstream_part(inputs: Batch, levels: Levels, counted: np.ndarray, hops: int) -> tuple[np.ndarray, Batch]:
    """Returns the nodes that can affect the counted ones, and the inputs of those nodes alone."""
    edges = inputs.graph.edges[: real_sizes(inputs.graph)[1]]
    reached, used = upstream(edges, counted, hops)
    rows = {"node": np.flatnonzero(reached), "edge": np.flatnonzero(used), "graph": slice(None)}
    arrays = {name: rows_at(getattr(inputs, name), rows[level]) for name, level in levels.items()}
    graph = Graph.from_edges((np.cumsum(reached) - 1)[edges[used]], int(reached.sum()))
    return np.flatnonzero(reached), inputs._replace(graph=graph, **arrays)


def _padded(inputs: Batch, levels: Levels, shape: Shape) -> Batch:
    features, graph = inputs[:2]
    graph = Graph(*map(to_host, graph)) if isinstance(graph, Graph) else Graph.from_edges(graph, features.shape[0])
    arrays: dict[str, Any] = {"graph": padding.padded_union([graph], shape)}
    rows = {"node": graph.num_nodes, "edge": graph.num_edges, "graph": 1}
    for name, level in levels.items():
        array = getattr(inputs, name)
        array = array.to_scipy() if isinstance(array, SparseFeatures) else array
        checks.check_rows(name, array, len(array.shape), rows[level], level)
        if scipy.sparse.issparse(array):
            arrays[name] = padding.padded_sparse(array, shape.node, padding.round_up(array.nnz, 4096, 65536))
        else:
            arrays[name] = padding.repeated(in_floatx(to_host(array)), getattr(shape, level))
    return inputs._replace(**arrays)


def _averaging_one(weights: Any) -> np.ndarray:
    """Scales weights so that a mean over all the rows is one over those whose weight is not 0."""
    weights = to_host(weights)
    return weights * np.float32(weights.size / max(np.count_nonzero(weights), 1))
