"""Edges and types whose values may be unknown until the compiled step runs, and so cannot be checked before."""

from keras import ops

from gat.data.graph import Graph, Tensor, is_indexed
from gat.data.repeated import RepeatedGraph, is_checked
from gat.kernels.gates import LEAST_MASS


def safe_ends(graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the senders and receivers clipped into range, and whether they all were in range already."""
    if is_checked(graph):
        return graph.senders, graph.receivers, True
    senders = ops.maximum(ops.minimum(graph.senders, graph.num_nodes - 1), 0)
    receivers = ops.maximum(ops.minimum(graph.receivers, graph.num_receivers - 1), 0)
    return senders, receivers, ops.all(ops.logical_and(senders == graph.senders, receivers == graph.receivers))


def poison(x: Tensor, valid: Tensor) -> Tensor:
    """Returns x if `valid`, and else NaN. Compiled code cannot raise, and a plausible wrong answer would be worse."""
    return x if valid is True else x + ops.cast(ops.where(valid, 0.0, float("nan")), x.dtype)


def rows_by_type(table: Tensor, types: Tensor) -> Tensor:
    """Returns the table's row for each edge's or node's type, and NaN for a type that is out of range."""
    types = ops.cast(types, "int32")
    inside = ops.clip(types, 0, table.shape[0] - 1)
    return ops.where((inside == types)[:, None], ops.take(table, inside, axis=0), float("nan"))


def in_degrees(graph: Graph) -> Tensor:
    """Returns the number of real edges that enter each node."""
    if isinstance(graph, RepeatedGraph):
        return graph.tiled(in_degrees(graph.base))
    if is_indexed(graph):
        return graph.incoming_starts[1:] - graph.incoming_starts[:-1]
    receivers = safe_ends(graph)[1]
    return ops.segment_sum(ops.ones_like(receivers), receivers, graph.num_receivers)


def gated_degrees(graph: Graph, gates: Tensor | None, dtype: str = "float32") -> Tensor:
    """Returns the sum of the gates of the edges that enter each node, or without gates their number."""
    if gates is None:
        return ops.cast(in_degrees(graph), dtype)
    return ops.segment_sum(
        ops.where(graph.real_edges, ops.cast(gates, dtype), 0.0), safe_ends(graph)[1], graph.num_receivers
    )


def as_divisor(total: Tensor) -> Tensor:
    """Returns a sum of gates or a count that is safe to divide by. Where it is zero, so is the sum above it."""
    return ops.where(total > 0, ops.maximum(total, LEAST_MASS), 1.0)


def gated_weights(weights: Tensor | None, gates: Tensor | None, dtype: str) -> Tensor | None:
    """Returns the product of the edges' weights and gates, either of which may be missing."""
    if weights is None or gates is None:
        return None if weights is gates else ops.cast(gates if weights is None else weights, dtype)
    return ops.cast(weights, dtype) * ops.cast(gates, dtype)


def degree_ratios(graph: Graph, gates: Tensor | None = None) -> Tensor:
    """Returns, for each edge, its receiver's in-degree over its sender's. A degree of 0 counts as 1."""
    senders, receivers, _ = safe_ends(graph)
    degrees = ops.maximum(gated_degrees(graph, gates), 1.0)
    return ops.take(degrees, receivers) / ops.take(degrees, senders)
