"""A weighted sum over each node's incoming edges."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.kernels import bridges, operations
from gat.kernels.launch import Tensors
from gat.ops import kernel_inputs
from gat.ops.dropout import Dropout
from gat.ops.edges import poison, safe_ends


def summing_dtype(dtype: Any) -> str:
    """Returns float32 or better, since a sum in half precision stalls at 256 terms."""
    return "float64" if keras.backend.standardize_dtype(dtype) == "float64" else "float32"


def weighted_sum(values: Tensor, weights: Tensor, graph: Graph, fused: bool, dropout: Dropout | None = None) -> Tensor:
    """Computes out[i] = Σ dropout · weights[e] · values[j] over the edges e = j → i, for (N, H, U) values.

    `weights` are (E,), or (E, H) for each head apart. Each head has its own dropout mask. The sum is in float32 or
    better.
    """
    dtype, exact = values.dtype, summing_dtype(values.dtype)
    values, weights = ops.cast(values, exact), ops.cast(weights, exact)
    if not fused:
        return ops.cast(_portable(values, weights, graph, dropout), dtype)
    inputs = {"values": values, "head_weights" if len(weights.shape) == 2 else "weights": weights}
    inputs |= kernel_inputs.pack(graph, dropout)
    if "incoming" not in inputs:
        inputs["receiver_rows"] = kernel_inputs.rows(graph.num_receivers)
    operation = operations.WeightedSum(_twin, dropout.rate if dropout else 0.0)
    return ops.cast(bridges.active().apply(operation, inputs)["out"], dtype)


def _twin(operation: operations.WeightedSum, inputs: Tensors) -> Tensors:
    values, weights = inputs["values"], inputs.get("weights", inputs.get("head_weights"))
    graph, dropout = kernel_inputs.unpack(inputs, operation.rate, values, inputs.get("receiver_rows"))
    return {"out": _portable(values, weights, graph, dropout)}


def _portable(values: Tensor, weights: Tensor, graph: Graph, dropout: Dropout | None) -> Tensor:
    shares = weights if len(weights.shape) == 2 else ops.repeat(weights[:, None], values.shape[1], axis=1)  # (E, H)
    shares, count = ops.where(graph.real_edges[:, None], shares, 0.0), graph.num_receivers
    sources, targets, valid = safe_ends(graph)
    shares = dropout(shares) if dropout else shares
    if values.shape[1] == 1:  # XLA sums the weights' gradient ten times more slowly across an axis of length 1
        sums = ops.segment_sum(shares * ops.take(values[:, 0], sources, axis=0), targets, count)[:, None]
    else:
        sums = ops.segment_sum(shares[:, :, None] * ops.take(values, sources, axis=0), targets, count)
    return poison(sums, valid)
