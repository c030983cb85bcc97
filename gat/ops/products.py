"""Matrix products, written so that XLA runs them and their gradients well on a CPU."""

import functools
import math
from collections.abc import Callable

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.kernels import bridges, operations
from gat.kernels.launch import Tensors
from gat.ops import choice

NARROW = 32  # columns


def dense(x: Tensor, kernel: Tensor, bias: Tensor | None, fused: bool) -> Tensor:
    """Multiplies (N, F) by (F, …) and adds a bias, in the precision of x. The weights may have a higher one."""
    inputs = {"x": x, "kernel": ops.convert_to_tensor(kernel)}
    if bias is not None:
        inputs["bias"] = ops.convert_to_tensor(bias)
    operation = operations.Dense(_dense_twin)
    if fused and choice.is_xla_on_cpu() and x.dtype in ("float32", "bfloat16"):
        return bridges.active().apply(operation, inputs)["out"]
    return operation.portable(inputs)["out"]


def _dense_twin(_: operations.Dense, inputs: Tensors) -> Tensors:
    x, (features, *columns) = inputs["x"], inputs["kernel"].shape
    if keras.backend.backend() == "torch" and "bias" in inputs and ops.is_tensor(x):  # one operation in place of five
        kernel, bias = inputs["kernel"].to(x.dtype).flatten(1), inputs["bias"].to(x.dtype).flatten()
        return {"out": bias.addmm(x, kernel).unflatten(1, columns)}
    y = matmul(x, ops.reshape(ops.cast(inputs["kernel"], x.dtype), (features, math.prod(columns))))
    y = ops.reshape(y, (ops.shape(x)[0], *columns))
    return {"out": y + ops.cast(inputs["bias"], x.dtype) if "bias" in inputs else y}


def matmul(x: Tensor, kernel: Tensor) -> Tensor:
    """Multiplies (N, F) by (F, C)."""
    if keras.backend.backend() == "jax" and kernel.shape[1] <= min(NARROW, kernel.shape[0]):
        return _with_tangents(ops.matmul, ops.matmul, _by_columns)(x, kernel)
    return ops.matmul(x, kernel)


def head_products(z: Tensor, *vectors: Tensor) -> list[Tensor]:
    """Returns the (N, H, 1) dot products of (N, H, U) rows with each of some (H, U) vectors, head by head."""
    function = _against_blocks
    if keras.backend.backend() == "jax":
        function = _with_tangents(function, _summed_by_head, _against_blocks_by_columns)
    return function(z, [ops.cast(vector, z.dtype) for vector in vectors])


def _against_blocks(z: Tensor, vectors: list[Tensor], multiply: Callable[..., Tensor] = ops.matmul) -> list[Tensor]:
    """Computes `head_products` with block-diagonal matrices, which is far faster than a sum over a short axis."""
    heads, units = vectors[0].shape
    blocks = ops.concatenate([each[:, :, None] * ops.eye(heads, dtype=each.dtype)[:, None] for each in vectors], axis=2)
    products = multiply(ops.reshape(z, (ops.shape(z)[0], heads * units)), ops.reshape(blocks, (heads * units, -1)))
    return [each[:, :, None] for each in ops.split(products, len(vectors), axis=1)]


def _against_blocks_by_columns(z: Tensor, vectors: list[Tensor]) -> list[Tensor]:
    return _against_blocks(z, vectors, _by_columns)


def _summed_by_head(z: Tensor, vectors: list[Tensor]) -> list[Tensor]:
    """Computes `head_products` as sums. The gradient for z is then a broadcast, which XLA joins to its others."""
    return [ops.sum(z * vector, axis=-1, keepdims=True) for vector in vectors]


def _by_columns(x: Tensor, kernel: Tensor) -> Tensor:
    """Multiplies so that the kernel's gradient reads x in order, which takes a third of the time."""
    from jax.lax import optimization_barrier as as_written

    return as_written(ops.einsum("cf,nf->cn", as_written(kernel.T), x)).T


@functools.cache
def _with_tangents(product: Callable[..., Tensor], *forms: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Wraps a `product` of two factors, so that JAX takes each factor's gradient from its own form of it."""
    import jax

    function = jax.custom_jvp(lambda left, right: product(left, right))
    function.defjvps(
        lambda moved, _, __, right: forms[0](moved, right), lambda moved, _, left, __: forms[1](left, moved)
    )
    return function
