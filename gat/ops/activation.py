"""Activations."""

from collections.abc import Callable

import keras
from keras import ops

from gat.graph import Tensor


def activate(activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`activation(x)`, to within 1e-7. JAX's own ELU takes `expm1`, and half as long again on a CPU."""
    if activation is keras.activations.elu and keras.backend.backend() == "jax" and x.dtype == "float32":
        return ops.where(x > 0, x, ops.exp(ops.where(x > 0, 0.0, x)) - 1)
    return activation(x)
