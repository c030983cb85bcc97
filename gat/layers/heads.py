"""From a row for each node to outputs for each edge or each graph. A node's own head is `keras.layers.Dense`."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.errors import check_choice, check_count
from gat.layers import inputs as checks
from gat.layers import pooling as poolings
from gat.layers.base import BuiltInLayer, Shape
from gat.ops.edges import poison, safe_ends

POOLINGS = {
    "mean": poolings.MeanPooling,
    "sum": poolings.SumPooling,
    "max": poolings.MaxPooling,
    "attention": poolings.AttentionPooling,
}


class _Head(BuiltInLayer):
    """A layer that ends in a hidden layer as wide as its input, and a linear map."""

    passes_messages = False

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_count("units", units)
        self.units = units

    def _dense(self, features: int, units: int, use_bias: bool = True) -> keras.Layer:
        layer = keras.layers.Dense(units, use_bias=use_bias, dtype=self.dtype_policy)
        layer.build((None, features))
        return layer

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}


@keras.saving.register_keras_serializable(package="gat")
class EdgeHead(_Head):
    """A row for each edge j → i, in the edges' order: Dense(GELU(A·x_j + B·x_i + C·(x_j ⊙ x_i) + D·f_ij + b)).

    Call it as `head((x, graph))` or on a `Batch`. The term in f is there if `edge_features` are given.

    Args:
        units: The width of the output.

    Examples:
        >>> tuple(EdgeHead(3)(([[1.0], [2.0]], [[0, 1]])).shape)
        (1, 3)
    """

    def build(self, inputs_shape: Any, edge_features_shape: Shape | None = None) -> None:
        self._note_widths(x=inputs_shape[0], edge_features=edge_features_shape)
        width = self._widths["x"]
        self.ends = self._dense(width, 2 * width, use_bias=False)
        self.pairs = self._dense(width + self._widths.get("edge_features", 0), width)
        self.readout = self._dense(width, self.units)

    def call(self, inputs: tuple[Tensor, Graph], edge_features: Tensor | None = None) -> Tensor:
        x, graph = checks.dense(inputs[0], self.compute_dtype), inputs[1]
        *ends, valid = safe_ends(graph)
        pairs = ops.take(x, ends[0], axis=0) * ops.take(x, ends[1], axis=0)
        if edge_features is not None:
            pairs = ops.concatenate([pairs, checks.dense(edge_features, self.compute_dtype)], axis=1)
        own = (ops.take(half, end, axis=0) for half, end in zip(ops.split(self.ends(x), 2, axis=1), ends, strict=True))
        return poison(self.readout(ops.gelu(self.pairs(pairs) + sum(own), approximate=True)), valid)

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor((checks.count_edges(inputs[1]), self.units), self.compute_dtype)


@keras.saving.register_keras_serializable(package="gat")
class GraphHead(_Head):
    """A row for each graph: Dense(GELU(Dense(the pooled nodes))). Call it as `head((x, graph))` or on a `Batch`.

    Args:
        units: The width of the output.
        pooling: "mean", "sum", "max" or "attention".

    Examples:
        >>> tuple(GraphHead(3)(([[1.0], [2.0]], [[0, 1]])).shape)
        (1, 3)
    """

    def __init__(self, units: int, *, pooling: str = "mean", **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        check_choice("pooling", pooling, POOLINGS)
        self.pooling, self.pool = pooling, POOLINGS[pooling](dtype=self.dtype_policy)

    def build(self, inputs_shape: Any) -> None:
        self._note_widths(x=inputs_shape[0])
        self.pool.build(inputs_shape)
        self.hidden = self._dense(self._widths["x"], self._widths["x"])
        self.readout = self._dense(self._widths["x"], self.units)

    def call(self, inputs: tuple[Tensor, Graph]) -> Tensor:
        return self.readout(ops.gelu(self.hidden(self.pool(inputs)), approximate=True))

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor((checks.count_graphs(inputs[1]), self.units), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"pooling": self.pooling}
