"""A residual network of attention and feed-forward blocks, for graphs unseen in training."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from gat.errors import InputError, check_count, check_rate
from gat.graph import Graph, Tensor
from gat.layers import MultiHeadGraphAttention
from gat.layers.inputs import dense, width
from gat.models.base import GraphModel
from gat.models.layerwise import Stage
from gat.ops import dropout
from gat.ops.choice import for_saving
from gat.ops.projection import project
from gat.sparse import SparseFeatures


@keras.saving.register_keras_serializable(package="gat")
class GraphAttentionNetworkInductive(GraphModel):
    """A linear map to width d = `num_heads * units_per_head`, blocks, and a linear map to the outputs.

    Each block is normalised first and leaves a true identity path:

        x ← x + attention(LayerNorm(x))
        x ← x + Boom(LayerNorm(x))

    Boom (Merity, 2019) widens to `expansion` · d, applies GELU, and sums the slices of width d, which
    spares a feed-forward layer its second matrix. The model takes `(x, graph)`, or
    `(x, graph, positions)` to put positional encodings into every layer's scores.

    Args:
        output_dim: Outputs for each node.
        units_per_head: The width of a head.
        num_heads: Heads in a block.
        num_layers: The number of blocks.
        attention: "gat" or "gatv2".
        share_weights: One projection for both ends of an edge, in GATv2.
        activation: Applied to the attention layer's output, inside the skip connection.
        dropout_rate: On the inputs of the attention and Boom layers.
        attention_dropout: On the attention coefficients.
        use_layer_norm: Normalise before each part of a block, and before the output map.
        use_dense: Give each block its Boom layer.
        expansion: Boom's number of slices.
        residual: Keep the identity path.
        output_activation: Applied to the outputs, in full precision. None gives logits.
        implementation: See `MultiHeadGraphAttention`.

    >>> import numpy as np
    >>> model = GraphAttentionNetworkInductive(5, units_per_head=4, num_layers=1)
    >>> tuple(model((np.eye(3), [[0, 1], [1, 2]])).shape)
    (3, 5)
    """

    def __init__(
        self,
        output_dim: int,
        *,
        units_per_head: int = 64,
        num_heads: int = 8,
        num_layers: int = 4,
        attention: str = "gatv2",
        share_weights: bool = True,
        activation: Any = "gelu",
        dropout_rate: float = 0.0,
        attention_dropout: float = 0.0,
        use_layer_norm: bool = True,
        use_dense: bool = True,
        expansion: int = 4,
        residual: bool = True,
        output_activation: Any = None,
        implementation: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for name, count in (("output_dim", output_dim), ("num_layers", num_layers), ("expansion", expansion)):
            check_count(name, count)
        check_rate("dropout_rate", dropout_rate)
        activation = keras.activations.get(activation)
        self.output_activation = keras.activations.get(output_activation)
        self._config = {
            "output_dim": output_dim,
            "units_per_head": units_per_head,
            "num_heads": num_heads,
            "num_layers": num_layers,
            "attention": attention,
            "share_weights": share_weights,
            "activation": keras.activations.serialize(activation),
            "dropout_rate": dropout_rate,
            "attention_dropout": attention_dropout,
            "use_layer_norm": use_layer_norm,
            "use_dense": use_dense,
            "expansion": expansion,
            "residual": residual,
            "output_activation": keras.activations.serialize(self.output_activation),
            "implementation": for_saving(implementation),
        }

        policy = self.dtype_policy
        self.blocks = [
            _Block(
                MultiHeadGraphAttention(
                    units_per_head,
                    num_heads,
                    attention=attention,
                    share_weights=share_weights,
                    activation=activation,
                    input_dropout=dropout_rate,
                    attention_dropout=attention_dropout,
                    implementation=implementation,
                    dtype=policy,
                ),
                _Boom(expansion, dropout_rate, dtype=policy) if use_dense else None,
                use_layer_norm,
                residual,
                dtype=policy,
            )
            for _ in range(num_layers)
        ]
        self.embedding = keras.layers.Dense(units_per_head * num_heads, dtype=policy)
        self.final_norm = _norm(use_layer_norm, policy)
        self.readout = keras.layers.Dense(output_dim, dtype=policy)

    def build(self, input_shape: Any) -> None:
        if len(input_shape) > 3:
            raise InputError("This model takes `(x, graph)` or `(x, graph, positions)`.")
        x_shape, _, *positions_shape = input_shape
        self._rows = tuple(((width(shape),), "float32") for shape in (x_shape, *positions_shape))
        self.embedding.build((None, width(x_shape)))
        hidden = (None, self.embedding.units)
        for block in self.blocks:
            block.build((hidden, (None, 2)), *positions_shape)
        self.final_norm.build(hidden)
        self.readout.build(hidden)

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        x, *others = inputs
        for block in self.blocks:
            x = self._stage(block, (x, *others), training)
        return x

    def stages(self) -> Sequence[Stage]:
        return [functools.partial(self._stage, block) for block in self.blocks]

    def _stage(self, block: "_Block", inputs: tuple[Any, ...], training: bool | None = None) -> Tensor:
        """A block, with the first map before the first one, and the last map after the last."""
        x, graph, *positions = inputs
        x = block((self._embed(x) if block is self.blocks[0] else x, graph), *positions, training=training)
        if block is not self.blocks[-1]:
            return x
        return self.output_activation(ops.cast(self.readout(self.final_norm(x)), self.variable_dtype))

    def _embed(self, x: Tensor) -> Tensor:
        if isinstance(x, SparseFeatures):
            kernel, bias = (ops.cast(each, self.compute_dtype) for each in (self.embedding.kernel, self.embedding.bias))
            x = project(x, kernel, 1, None, False, fused=False)[:, 0] + bias
        else:
            x = self.embedding(dense(x, self.compute_dtype))
        return ops.cast(x, self.variable_dtype)  # the identity path keeps full precision

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor((inputs[0].shape[0], self.readout.units), self.variable_dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._config


class _Block(keras.layers.Layer):
    def __init__(
        self,
        attention: MultiHeadGraphAttention,
        boom: keras.Layer | None,
        normalise: bool,
        residual: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.attention_norm, self.attention = _norm(normalise, self.dtype_policy), attention
        self.boom_norm, self.boom = _norm(normalise and boom is not None, self.dtype_policy), boom
        self.residual = residual

    def build(self, inputs_shape: Any, positions_shape: Any = None) -> None:
        self.attention.build(inputs_shape, positions_shape=positions_shape)
        for layer in (self.attention_norm, self.boom_norm, self.boom):
            if layer is not None:
                layer.build(inputs_shape[0])

    def call(
        self, inputs: tuple[Tensor, Graph | Tensor], positions: Tensor = None, training: bool | None = None
    ) -> Tensor:
        x, graph = inputs
        x = self._join(x, self.attention((self.attention_norm(x), graph), positions=positions, training=training))
        return x if self.boom is None else self._join(x, self.boom(self.boom_norm(x), training=training))

    def compute_output_shape(self, inputs_shape: Any) -> Any:
        return inputs_shape[0]

    def _join(self, x: Tensor, update: Tensor) -> Tensor:
        return x + ops.cast(update, x.dtype) if self.residual else update


class _Boom(keras.layers.Layer):
    def __init__(self, expansion: int, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.expansion, self.rate = expansion, rate
        self.seed_generator = keras.random.SeedGenerator() if rate else None

    def build(self, input_shape: Any) -> None:
        wide = self.expansion * input_shape[-1]
        self.kernel = self.add_weight((input_shape[-1], wide), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((wide,), "zeros", name="bias")

    def call(self, x: Tensor, training: bool | None = None) -> Tensor:
        (drop,) = dropout.draw(self.seed_generator, (self.rate,), training)
        wide = ops.matmul(drop(x) if drop else x, self.kernel) + self.bias
        return sum(ops.gelu(part, approximate=True) for part in ops.split(wide, self.expansion, axis=-1))


def _norm(wanted: bool, policy: keras.DTypePolicy) -> keras.Layer:
    return (
        keras.layers.LayerNormalization(epsilon=1e-5, dtype=policy) if wanted else keras.layers.Identity(dtype=policy)
    )
