"""The residual block of a deep attention network."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.errors import InputError, check_choice, check_count, check_rate
from gat.layers import inputs as checks
from gat.layers.base import BuiltInLayer, Shape
from gat.layers.global_attention import GlobalAttention
from gat.layers.graph_attention import MultiHeadGraphAttention
from gat.layers.normalization import NORMALIZATIONS, new_normalization, normalized
from gat.ops import dropout
from gat.ops.activation import tanh_gelu
from gat.ops.products import dense


@keras.saving.register_keras_serializable(package="gat")
class ResidualBlock(BuiltInLayer):
    """Attention and an optional feed-forward part, each normalised first, beside a true identity path:

        x ← x + attention(norm(x))
        x ← x + feed_forward(norm(x))

    With `global_attention`, the first line also adds attention among all the nodes of each graph, as in GraphGPS
    (Rampášek et al., 2022).

    Call it as `block((x, graph))` or on a `Batch`. x is dense and has `units` columns. It also takes the
    `edge_features`, `edge_weights`, `edge_gates`, `relations` and `positions` of `MultiHeadGraphAttention`.

    Args:
        units: The width of the input and of the output, which the heads share equally.
        num_heads: Heads of attention.
        attention, share_weights, edge_messages, num_relations, attention_dropout, implementation: See
            `MultiHeadGraphAttention`.
        separate_self: Keep a node's own vector beside its neighbours' sum, and mix the two with a linear map before
            the activation. The graph then needs no self-loops.
        global_attention: Put a `GlobalAttention` layer beside the attention over the edges. Its cost grows with the
            number of nodes, and the graphs of a batch stay apart.
        normalization: "layer"; "batch", for `GraphBatchNormalization`; or None.
        residual: Keep the identity path. Without it, a node sees its own features only through a self-loop.
        feed_forward: "mlp" widens to `expansion * units`, applies GELU and narrows again. "boom" (Merity, 2019) sums
            the slices of the wide layer instead, which spares the second matrix. None leaves the part out.
        expansion: How many times wider the feed-forward part is than the block.
        activation: Applied to the attention layer's output, inside the skip connection.
        dropout_rate: The rate of dropout on the input of each part.

    Examples:
        >>> import numpy as np
        >>> tuple(ResidualBlock(8, num_heads=2)((np.ones((3, 8)), [[0, 1], [1, 2]])).shape)
        (3, 8)
    """

    def __init__(
        self,
        units: int,
        num_heads: int = 4,
        *,
        attention: str = "gatv2",
        share_weights: bool = False,
        separate_self: bool = False,
        edge_messages: bool | None = None,
        num_relations: int | None = None,
        global_attention: bool = False,
        normalization: str | None = "layer",
        residual: bool = True,
        feed_forward: str | None = None,
        expansion: int = 2,
        activation: Any = "gelu",
        dropout_rate: float = 0.0,
        attention_dropout: float = 0.0,
        implementation: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for name, count in (("units", units), ("num_heads", num_heads), ("expansion", expansion)):
            check_count(name, count)
        if units % num_heads:
            raise InputError(f"`num_heads` must divide `units`; got {num_heads} heads for {units} units.")
        check_choice("normalization", normalization, NORMALIZATIONS)
        check_choice("feed_forward", feed_forward, ("mlp", "boom", None))
        check_rate("dropout_rate", dropout_rate)
        self.units, self.normalization, self.residual, self.expansion = units, normalization, residual, expansion
        self._feed_forward_kind, policy = feed_forward, self.dtype_policy

        self.attention_norm = new_normalization(normalization, policy)
        self.attention = MultiHeadGraphAttention(
            units // num_heads,
            num_heads,
            attention=attention,
            share_weights=share_weights,
            separate_self=separate_self,
            edge_messages=edge_messages,
            num_relations=num_relations,
            activation=None if separate_self else activation,
            input_dropout=dropout_rate,
            attention_dropout=attention_dropout,
            implementation=implementation,
            dtype=policy,
        )
        self.mixing = keras.layers.Dense(units, activation, use_bias=False, dtype=policy) if separate_self else None
        self.feed_forward_norm = new_normalization(feed_forward and normalization, policy)
        self.feed_forward = feed_forward and FeedForward(feed_forward, expansion, dropout_rate, dtype=policy)
        self.global_attention = None
        if global_attention:
            self.global_attention = GlobalAttention(units, num_heads, implementation=implementation, dtype=policy)
            self._seed_generator = keras.random.SeedGenerator() if dropout_rate else None

    def build(
        self, inputs_shape: Any, edge_features_shape: Shape | None = None, positions_shape: Shape | None = None
    ) -> None:
        self._note_widths(x=inputs_shape[0], edge_features=edge_features_shape, positions=positions_shape)
        if self._widths["x"] != self.units:
            raise InputError(
                f"The block has {self.units} units, but its input has {self._widths['x']} columns. "
                f"Put a `Dense({self.units})` layer before the first block."
            )
        self.attention.build(inputs_shape, edge_features_shape, positions_shape)
        if self.mixing:
            self.mixing.build((None, self.attention.output_dim))
        for norm in (self.attention_norm, self.feed_forward_norm):
            norm.build(inputs_shape if isinstance(norm, BuiltInLayer) else (None, self.units))
        if self.feed_forward:
            self.feed_forward.build(inputs_shape[0])
        if self.global_attention:
            self.global_attention.build(inputs_shape)

    def fields_taken(self) -> set[str]:
        return super().fields_taken() & self.attention.fields_taken()

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        super()._check(x, graph, given)
        checks.check_relations(given, self.attention.num_relations, graph)

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        positions: Tensor | None = None,
        relations: Tensor | None = None,
        training: bool | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> Tensor:
        x, graph = checks.dense(inputs[0], self.variable_dtype), inputs[1]
        further = {"edge_features": edge_features, "edge_weights": edge_weights, "positions": positions}
        fused = self.attention.choose_implementation(graph) == "fused"
        normal = normalized(self.attention_norm, x, graph, training, fused)
        update = self.attention(
            (normal, graph), **further, relations=relations, edge_gates=edge_gates, training=training
        )
        update = self.mixing(update) if self.mixing else update
        if self.global_attention:
            drops = dropout.draw(self._seed_generator, (self.attention.input_dropout,), training)
            update = update + self.global_attention((dropout.on_features(normal, *drops), graph))
        x = self._join(x, update)
        if not self.feed_forward:
            return x
        normal = normalized(self.feed_forward_norm, x, graph, training, fused)
        return self._join(x, self.feed_forward(normal, fused=fused, training=training))

    def _join(self, x: Tensor, update: Tensor) -> Tensor:
        return x + ops.cast(update, x.dtype) if self.residual else ops.cast(update, x.dtype)

    def compute_output_shape(self, inputs_shape: Any) -> Any:
        return inputs_shape[0]

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor(inputs[0].shape, self.variable_dtype)

    def get_config(self) -> dict[str, Any]:
        inner = self.attention.get_config()
        shared = "num_heads", "attention", "share_weights", "separate_self", "edge_messages", "num_relations"
        config = {name: inner[name] for name in shared}
        config["activation"] = (self.mixing.get_config() if self.mixing else inner)["activation"]
        config |= {name: getattr(self, name) for name in ("units", "normalization", "residual", "expansion")}
        config |= {"dropout_rate": inner["input_dropout"], "attention_dropout": inner["attention_dropout"]}
        config |= {"feed_forward": self._feed_forward_kind, "implementation": inner["implementation"]}
        return super().get_config() | config | {"global_attention": self.global_attention is not None}


class FeedForward(keras.layers.Layer):
    def __init__(self, kind: str, expansion: int, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kind, self.expansion, self.rate = kind, expansion, rate
        self.seed_generator = keras.random.SeedGenerator() if rate else None

    def build(self, input_shape: Any) -> None:
        units, wide = input_shape[-1], self.expansion * input_shape[-1]
        self.kernel = self.add_weight((units, wide), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((wide,), "zeros", name="bias")
        if self.kind == "mlp":
            self.output_kernel = self.add_weight((wide, units), "glorot_uniform", name="output_kernel")
            self.output_bias = self.add_weight((units,), "zeros", name="output_bias")

    def call(self, x: Tensor, fused: bool = False, training: bool | None = None) -> Tensor:
        (drop,) = dropout.draw(self.seed_generator, (self.rate,), training)
        wide = dense(drop(x) if drop else x, self.kernel, self.bias, fused)
        if self.kind == "mlp":
            return dense(tanh_gelu(wide), self.output_kernel, self.output_bias, fused)
        return sum(tanh_gelu(part) for part in ops.split(wide, self.expansion, axis=-1))
