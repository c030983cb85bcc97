"""Differentiating by an input, which Keras leaves to each backend."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from gat.data.graph import Tensor


def pullback(function: Callable[[Tensor], Tensor], x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function from a gradient of `function(x)` to that of x. One forward pass serves all its calls."""
    x = ops.convert_to_tensor(x)
    if keras.backend.backend() == "jax":
        import jax

        _, backward = jax.vjp(lambda x: ops.cast(function(x), "float32"), x)
        return lambda upstream: np.asarray(backward(upstream)[0])
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = ops.cast(function(x), "float32")
        return lambda upstream: tf.convert_to_tensor(tape.gradient(y, x, tf.constant(upstream))).numpy()
    import torch

    with torch.enable_grad():
        y = ops.cast(function(x.requires_grad_()), "float32")  # type: ignore[attr-defined]
    return lambda upstream: ops.convert_to_numpy(torch.autograd.grad(y, x, ops.convert_to_tensor(upstream), True)[0])
