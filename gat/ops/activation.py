"""Activations."""

import functools
import math
from collections.abc import Callable

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.ops.sums import summing_dtype
from gat.system import keras_hooks


def activate(activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Returns `activation(x)`, to within float32's rounding of x."""
    if keras.backend.backend() == "jax" and x.dtype == "float32":
        if activation is keras.activations.elu:
            return _lean_elu()(x)
        if activation is keras.activations.gelu:
            return _lean_gelu()(x)
    if activation is keras.activations.gelu and keras.backend.backend() == "tensorflow" and keras_hooks.is_exporting():
        return 0.5 * x * (1 + ops.erf(x * 0.5**0.5))  # TensorFlow's own takes `erfc`, which ONNX lacks
    return activation(x)


def tanh_gelu(x: Tensor) -> Tensor:
    """Computes GELU by its approximation through tanh, in float32 or better, and rounds it once."""
    return ops.cast(ops.gelu(ops.cast(x, summing_dtype(x.dtype)), approximate=True), x.dtype)


@functools.cache
def _lean_gelu() -> Callable[[Tensor], Tensor]:
    """Returns a GELU. JAX's own takes `erfc`, which is twice as slow on a CPU, and keeps more for its gradient."""
    import jax

    def share_below(x: Tensor) -> Tensor:
        return 0.5 + 0.5 * ops.erf(x * 0.5**0.5)

    gelu = jax.custom_jvp(lambda x: x * share_below(x))
    gelu.defjvps(lambda tangent, _, x: tangent * (share_below(x) + x * ops.exp(-0.5 * x * x) * (2 * math.pi) ** -0.5))
    return gelu


@functools.cache
def _lean_elu() -> Callable[[Tensor], Tensor]:
    """Returns an ELU. JAX's own takes `expm1`, which is slower on a CPU, and keeps more for its gradient."""
    import jax

    elu = jax.custom_jvp(lambda x: ops.where(x > 0, x, ops.exp(ops.minimum(x, 0.0)) - 1))
    elu.defjvps(lambda tangent, y, _: tangent * ops.where(y > 0, 1.0, y + 1))
    return elu
