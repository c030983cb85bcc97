"""Edges and types whose values may be unknown until the compiled step runs, and so cannot be checked before."""

from keras import ops

from gat.data.graph import Graph, Tensor, is_indexed


def safe_ends(graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the senders and receivers clipped into range, and whether they all were in range already."""
    if is_indexed(graph):  # its edges were checked on the host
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


def degree_ratios(graph: Graph) -> Tensor:
    """Returns, for each edge, its receiver's in-degree over its sender's. A degree of 0 counts as 1."""
    senders, receivers, _ = safe_ends(graph)
    if is_indexed(graph):
        degrees = graph.incoming_starts[1:] - graph.incoming_starts[:-1]
    else:
        degrees = ops.segment_sum(ops.ones_like(receivers), receivers, graph.num_nodes)
    degrees = ops.maximum(ops.cast(degrees, "float32"), 1.0)
    return ops.take(degrees, receivers) / ops.take(degrees, senders)
