"""The small dense networks inside the models for whole graphs."""

import itertools
from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor


class Perceptron(keras.layers.Layer):
    """Dense layers through `widths`, with the activation between them. It is built at once, and gives float32.

    Weights start in PyTorch's range, for which the published settings were found.
    """

    def __init__(self, *widths: int, activation: str = "relu", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.steps = []
        for number, (features, units) in enumerate(itertools.pairwise(widths), 2):
            kernel, bias = (keras.initializers.RandomUniform(-(features**-0.5), features**-0.5) for _ in range(2))
            options = {"kernel_initializer": kernel, "bias_initializer": bias, "dtype": self.dtype_policy}
            self.steps.append(keras.layers.Dense(units, activation if number < len(widths) else None, **options))
            self.steps[-1].build((None, features))
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        for step in self.steps:
            x = step(x)
        return ops.cast(x, "float32")
