"""A weighted sum over each node's incoming edges."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.kernels import bridges, operations
from gat.kernels.launch import Tensors
from gat.ops import kernel_inputs
from gat.ops.dropout import Dropout
from gat.ops.edges import poison, real_edges, safe_ends


def summing_dtype(dtype: Any) -> str:
    """float32 or better: a sum in half precision stalls at 256 terms."""
    return "float64" if keras.backend.standardize_dtype(dtype) == "float64" else "float32"


def weighted_sum(
    values: Tensor,
    weights: Tensor,
    graph: Graph | Tensor,
    fused: bool,
    dropout: Dropout | None = None,
    num_receivers: Tensor | None = None,
) -> Tensor:
    """out[i] = Σ dropout · weights[e] · values[j] over the edges e = j → i, for (N, H, U) values.

    `weights` are (E,), or (E, H) for each head apart. Raw edges between two sets of nodes need `num_receivers`.
    Each head has its own dropout mask. The sum is in float32 or better.
    """
    dtype, senders = values.dtype, ops.shape(values)[0]
    exact = summing_dtype(dtype)
    values, weights = ops.cast(values, exact), ops.cast(weights, exact)
    graph = graph if isinstance(graph, Graph) else ops.cast(graph, "int32")
    count = senders if num_receivers is None else num_receivers

    if not fused:
        return ops.cast(_portable(values, weights, graph, dropout, count), dtype)
    inputs = {"values": values, "head_weights" if len(weights.shape) == 2 else "weights": weights}
    if not isinstance(graph, Graph):
        inputs["receiver_rows"] = kernel_inputs.rows(count)
    operation = operations.WeightedSum(_twin, dropout.rate if dropout else 0.0)
    return ops.cast(bridges.active().apply(operation, inputs | kernel_inputs.pack(graph, dropout))["out"], dtype)


def _twin(operation: operations.WeightedSum, inputs: Tensors) -> Tensors:
    weights = inputs.get("weights", inputs.get("head_weights"))
    count = ops.shape(inputs["receiver_rows"])[0] if "receiver_rows" in inputs else None
    return {"out": _portable(inputs["values"], weights, *kernel_inputs.unpack(inputs, operation.rate), count)}


def _portable(values: Tensor, weights: Tensor, graph: Graph | Tensor, dropout: Dropout | None, count: Tensor) -> Tensor:
    shares = weights if len(weights.shape) == 2 else ops.repeat(weights[:, None], values.shape[1], axis=1)  # (E, H)
    if isinstance(graph, Graph):
        count, shares = ops.shape(graph.incoming_starts)[0] - 1, ops.where(real_edges(graph)[:, None], shares, 0.0)
    sources, targets, valid = safe_ends(graph, ops.shape(values)[0], count)
    shares = dropout(shares) if dropout else shares
    if values.shape[1] == 1:  # XLA sums the weights' gradient ten times more slowly across an axis of length 1
        sums = ops.segment_sum(shares * ops.take(values[:, 0], sources, axis=0), targets, count)[:, None]
    else:
        sums = ops.segment_sum(shares[:, :, None] * ops.take(values, sources, axis=0), targets, count)
    return poison(sums, valid)
