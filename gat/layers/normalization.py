"""Batch normalisation for batches in which not every row counts once."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.layers import inputs as checks
from gat.layers.base import BuiltInLayer
from gat.ops import choice, layer_norm

MOMENTUM, EPSILON = 0.9, 1e-5
NORMALIZATIONS = ("layer", "batch", None)


class WeightedNorm(keras.layers.Layer):
    """Each row counts as often as `counts` says, so padding can count for nothing. It computes in float32."""

    def __init__(self, regularizer: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.regularizer = regularizer

    def build(self, x_shape: Any) -> None:
        self.scale = self.add_weight(x_shape[1:], "ones", regularizer=self.regularizer, name="scale")
        self.shift = self.add_weight(x_shape[1:], "zeros", regularizer=self.regularizer, name="shift")
        self.mean = self.add_weight(x_shape[1:], "zeros", trainable=False, name="mean")
        self.variance = self.add_weight(x_shape[1:], "ones", trainable=False, name="variance")

    def call(self, x: Tensor, counts: Tensor, training: bool | None = None, track: bool = True) -> Tensor:
        """Normalises x. Without `track`, a training batch leaves the running statistics alone."""
        mean, variance = self.mean, self.variance
        if training and self.trainable:
            total = ops.sum(counts)
            shares = counts / ops.maximum(total, 1.0)
            mean = ops.matmul(shares, x)
            variance = ops.matmul(shares, ops.square(x - mean))
            if track:
                rate = (1 - MOMENTUM) * ops.minimum(total, 1.0)
                self.mean.assign(self.mean + rate * (ops.stop_gradient(mean) - self.mean))
                self.variance.assign(self.variance + rate * (ops.stop_gradient(variance) - self.variance))
        return (x - mean) * (ops.rsqrt(variance + EPSILON) * self.scale) + self.shift


@keras.saving.register_keras_serializable(package="gat")
class GraphBatchNormalization(BuiltInLayer):
    """Batch normalisation whose mean and variance leave out a batch's padding, which Keras's own would count.

    Call it as `norm((x, graph))` or on a `Batch`. The running statistics have a momentum of 0.9.

    Examples:
        >>> y = GraphBatchNormalization()(([[9.0], [11.0]], [[0, 1]]), training=True)
        >>> keras.ops.convert_to_numpy(y).round(3).tolist()
        [[-1.0], [1.0]]
    """

    passes_messages = False
    supports_float64 = False

    def build(self, inputs_shape: Any) -> None:
        self._note_widths(x=inputs_shape[0])
        self.norm = WeightedNorm()
        self.norm.build((None, self._widths["x"]))

    def call(self, inputs: tuple[Tensor, Graph], training: bool | None = None) -> Tensor:
        x, graph = checks.dense(inputs[0], "float32"), inputs[1]
        real = graph.real_nodes
        x = ops.where(real[:, None], x, 0.0)
        return ops.cast(self.norm(x, ops.cast(real, "float32"), training=training), self.compute_dtype)

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor(inputs[0].shape, self.compute_dtype)


def new_normalization(kind: str | None, policy: keras.DTypePolicy) -> keras.Layer:
    if kind == "batch":
        return GraphBatchNormalization(dtype=policy)
    return (
        keras.layers.LayerNormalization(epsilon=EPSILON, dtype=policy) if kind else keras.layers.Identity(dtype=policy)
    )


def normalized(norm: keras.Layer, x: Tensor, graph: Graph, training: bool | None, fused: bool) -> Tensor:
    """Applies a layer that `new_normalization` made. `fused` says whether the attention beside it is."""
    if isinstance(norm, GraphBatchNormalization):
        return norm((x, graph), training=training)
    if fused and choice.normalizes_slowly() and _is_plain_layer_norm(norm) and x.shape[-1] <= choice.MAX_FUSED_WIDTH:
        return ops.cast(layer_norm.fused(x, norm.gamma, norm.beta, norm.epsilon), norm.compute_dtype)
    return norm(x)


def _is_plain_layer_norm(norm: keras.Layer) -> bool:
    """Whether the kernel can stand in for this layer's call without passing over anything that a user has changed."""
    if type(norm) is not keras.layers.LayerNormalization:
        return False
    return norm.built and norm.center and norm.scale and not norm.rms_scaling and norm.activity_regularizer is None
