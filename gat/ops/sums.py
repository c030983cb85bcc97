"""A weighted sum over each node's incoming edges."""

from typing import Any

import keras
from keras import ops

from gat.graph import Graph, Tensor, kernel_indices
from gat.kernels import bridges, operations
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
    Each head has its own dropout mask. The sum is in float32 or better, and is fused only on a CPU.
    """
    dtype, senders = values.dtype, ops.shape(values)[0]
    exact = summing_dtype(dtype)
    values, weights = ops.cast(values, exact), ops.cast(weights, exact)
    graph = graph if isinstance(graph, Graph) else ops.cast(graph, "int32")
    count = senders if num_receivers is None else num_receivers

    if fused and bridges.active().device() == "cpu":
        inputs = kernel_indices(graph) if isinstance(graph, Graph) else operations.index_edges(graph, senders, count)
        inputs |= {"values": values, "head_weights" if len(weights.shape) == 2 else "weights": weights} | (
            {"dropout_key": dropout.key} if dropout else {}
        )
        out = bridges.active().apply(operations.WeightedSum(dropout.rate if dropout else 0.0), inputs)["out"]
        return ops.cast(out, dtype)

    shares = weights if len(weights.shape) == 2 else ops.repeat(weights[:, None], values.shape[1], axis=1)  # (E, H)
    if isinstance(graph, Graph):
        count, shares = ops.shape(graph.incoming_starts)[0] - 1, ops.where(real_edges(graph)[:, None], shares, 0.0)
    sources, targets, valid = safe_ends(graph, senders, count)
    shares = dropout(shares) if dropout else shares
    if values.shape[1] == 1:  # XLA sums the weights' gradient ten times more slowly across an axis of length 1
        sums = ops.segment_sum(shares * ops.take(values[:, 0], sources, axis=0), targets, count)[:, None]
    else:
        sums = ops.segment_sum(shares[:, :, None] * ops.take(values, sources, axis=0), targets, count)
    return ops.cast(poison(sums, valid), dtype)
