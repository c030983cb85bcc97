"""Activations."""

import functools
from collections.abc import Callable

import keras
from keras import ops

from gat.graph import Tensor
from gat.system import keras_hooks


def activate(activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`activation(x)`, to within 1e-7."""
    if activation is keras.activations.elu and keras.backend.backend() == "jax" and x.dtype == "float32":
        return _lean_elu()(x)
    if activation is keras.activations.gelu and keras.backend.backend() == "tensorflow" and keras_hooks.is_exporting():
        return 0.5 * x * (1 + ops.erf(x * 0.5**0.5))  # TensorFlow's own takes `erfc`, which ONNX lacks
    return activation(x)


@functools.cache
def _lean_elu() -> Callable[[Tensor], Tensor]:
    """JAX's own takes `expm1`, which is slower on a CPU, and keeps two more arrays for its gradient."""
    import jax

    elu = jax.custom_jvp(lambda x: ops.where(x > 0, x, ops.exp(ops.minimum(x, 0.0)) - 1))
    elu.defjvps(lambda tangent, y, _: tangent * ops.where(y > 0, 1.0, y + 1))
    return elu
