"""Edges that arrive as tensors, whose values may be unknown until the compiled step runs."""

from keras import ops

from gat.data.graph import Graph, Tensor


def safe_ends(graph: Graph | Tensor, num_senders: Tensor, num_receivers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Senders and receivers clipped into range, and whether they all were in range already."""
    edges = graph.edges if isinstance(graph, Graph) else graph
    senders = ops.maximum(ops.minimum(edges[:, 0], num_senders - 1), 0)
    receivers = ops.maximum(ops.minimum(edges[:, 1], num_receivers - 1), 0)
    return senders, receivers, ops.all(ops.logical_and(senders == edges[:, 0], receivers == edges[:, 1]))


def poison(x: Tensor, valid: Tensor) -> Tensor:
    """NaN unless `valid`. Compiled code cannot raise, and a plausible wrong answer would be worse."""
    return x + ops.cast(ops.where(valid, 0.0, float("nan")), x.dtype)


def rows_by_type(table: Tensor, types: Tensor) -> Tensor:
    """The table's row for each edge's or node's type, and NaN for a type that is out of range."""
    types = ops.cast(types, "int32")
    inside = ops.clip(types, 0, table.shape[0] - 1)
    return ops.where((inside == types)[:, None], ops.take(table, inside, axis=0), float("nan"))


def real_edges(graph: Graph) -> Tensor:
    """(E,) booleans: false for padding."""
    return ops.arange(ops.shape(graph.edges)[0], dtype="int32") < graph.incoming_starts[-1]


def degree_ratios(graph: Graph | Tensor, num_nodes: Tensor) -> Tensor:
    """(E,): how many edges enter each edge's receiver, over how many enter its sender. No edge counts as one."""
    senders, receivers, _ = safe_ends(graph, num_nodes, num_nodes)
    if isinstance(graph, Graph):
        degrees = graph.incoming_starts[1:] - graph.incoming_starts[:-1]
    else:
        degrees = ops.segment_sum(ops.ones_like(receivers), receivers, num_nodes)
    degrees = ops.maximum(ops.cast(degrees, "float32"), 1.0)
    return ops.take(degrees, receivers) / ops.take(degrees, senders)
