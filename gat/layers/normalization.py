"""Batch normalisation for batches in which not every row counts once."""

from typing import Any

import keras
from keras import ops

from gat.graph import Tensor

MOMENTUM, EPSILON = 0.9, 1e-5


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
        """Without `track`, a training batch leaves the running statistics alone."""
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
