"""Input dropout and the linear map into heads, for dense and sparse features."""

from keras import ops

from gat.graph import Tensor, kernel_indices
from gat.kernels import bridges, operations
from gat.ops.dropout import Dropout
from gat.sparse import SparseFeatures


def project(
    x: Tensor | SparseFeatures, kernel: Tensor, heads: int, dropout: Dropout | None, per_head: bool, fused: bool
) -> Tensor:
    """(N, F) features times an (F, heads · units) kernel, as (N, heads, units)."""
    features, units = kernel.shape[0], kernel.shape[1] // heads
    if dropout and not (per_head and heads > 1):
        x = x._replace(values=dropout(x.values)) if isinstance(x, SparseFeatures) else dropout(x)
        dropout = None
    if isinstance(x, SparseFeatures):
        multiply = _sparse_fused if fused and bridges.active().device() == "cpu" else _sparse_portable
        return ops.cast(multiply(x, ops.reshape(kernel, (features, heads, units)), dropout), kernel.dtype)
    if dropout:
        copies = dropout(ops.stack([x] * heads))  # its gradient is a plain sum, far faster in XLA than a `repeat`'s
        return ops.einsum("hnf,fhu->nhu", copies, ops.reshape(kernel, (features, heads, units)))
    return ops.reshape(ops.matmul(x, kernel), (ops.shape(x)[0], heads, units))


def _sparse_portable(x: SparseFeatures, kernel: Tensor, dropout: Dropout | None) -> Tensor:
    shares = ops.repeat(ops.cast(x.values, "float32")[:, None], kernel.shape[1], axis=1)  # (stored, heads)
    if dropout:
        shares = dropout(shares)
    products = shares[:, :, None] * ops.take(ops.cast(kernel, "float32"), x.pattern.senders, axis=0)
    return ops.segment_sum(products, x.pattern.receivers, ops.shape(x.pattern.incoming_starts)[0] - 1)


def _sparse_fused(x: SparseFeatures, kernel: Tensor, dropout: Dropout | None) -> Tensor:
    inputs = kernel_indices(x.pattern)
    inputs |= {"values": ops.cast(kernel, "float32"), "weights": ops.cast(x.values, "float32")}
    if dropout:
        inputs["dropout_key"] = dropout.key
    return bridges.active().apply(operations.WeightedSum(dropout.rate if dropout else 0.0), inputs)["out"]
