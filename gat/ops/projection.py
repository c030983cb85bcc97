"""Input dropout and the linear map into heads, for dense and sparse features."""

from keras import ops

from gat.graph import Tensor
from gat.ops.dropout import Dropout, on_features
from gat.ops.products import matmul
from gat.ops.sums import weighted_sum
from gat.sparse import SparseFeatures


def project(
    x: Tensor | SparseFeatures, kernel: Tensor, heads: int, dropout: Dropout | None, per_head: bool, fused: bool
) -> Tensor:
    """(N, F) features times an (F, heads · units) kernel, as (N, heads, units)."""
    features, units = kernel.shape[0], kernel.shape[1] // heads
    if not (per_head and heads > 1):
        x, dropout = on_features(x, dropout), None
    if isinstance(x, SparseFeatures):
        return weighted_sum(ops.reshape(kernel, (features, heads, units)), x.values, x.pattern, fused, dropout)
    if dropout:
        copies = dropout(ops.stack([x] * heads))  # its gradient is a plain sum, far faster in XLA than a `repeat`'s
        return ops.einsum("hnf,fhu->nhu", copies, ops.reshape(kernel, (features, heads, units)))
    return ops.reshape(matmul(x, kernel), (ops.shape(x)[0], heads, units))
