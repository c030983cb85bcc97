"""Input dropout and the linear map into heads, for dense and sparse features."""

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.data.sparse import SparseFeatures
from gat.kernels import bridges, operations
from gat.kernels.launch import Tensors
from gat.ops.dropout import Dropout, on_features
from gat.ops.products import dense
from gat.ops.sums import weighted_sum

MAX_FUSED_UNITS = 8  # for wider heads, a matrix product is worth its copies of x


def project(
    x: Tensor | SparseFeatures,
    kernel: Tensor,
    heads: int,
    dropout: Dropout | None,
    per_head: bool,
    fused: bool,
    bias: Tensor | None = None,
) -> Tensor:
    """Multiplies (N, F) features by an (F, heads · units) kernel and adds a bias, to (N, heads, units).

    The result has the precision of dense features, and beside sparse ones that of the kernel.
    """
    kernel = ops.reshape(kernel, (kernel.shape[0], heads, kernel.shape[1] // heads))
    if not (per_head and heads > 1):
        x, dropout = on_features(x, dropout), None
    if isinstance(x, SparseFeatures):
        z = weighted_sum(kernel, x.values, x.pattern, fused, dropout)
    elif dropout:
        z = _dropped_products(x, ops.cast(kernel, x.dtype), dropout, fused)
    else:
        return dense(x, kernel, bias, fused)
    return z if bias is None else z + ops.cast(bias, z.dtype)


def _dropped_products(x: Tensor, kernel: Tensor, dropout: Dropout, fused: bool) -> Tensor:
    features, _, units = kernel.shape
    operation = operations.DroppedProducts(_twin, dropout.rate, features)
    inputs = {"x": x, "kernel": kernel, "dropout_key": dropout.key}
    if fused and features and units <= MAX_FUSED_UNITS and keras.backend.standardize_dtype(x.dtype) == "float32":
        return bridges.active().apply(operation, inputs)["out"]
    return operation.portable(inputs)["out"]


def _twin(operation: operations.DroppedProducts, inputs: Tensors) -> Tensors:
    # The gradient of a stack is a plain sum, which XLA runs far faster than that of a `repeat`.
    copies = Dropout(operation.rate, inputs["dropout_key"])(ops.stack([inputs["x"]] * inputs["kernel"].shape[1]))
    return {"out": ops.einsum("hnf,fhu->nhu", copies, inputs["kernel"])}
