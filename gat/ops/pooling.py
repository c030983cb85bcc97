"""Which graph of a batch each node belongs to, and sums over each graph."""

from keras import ops

from gat.data.graph import Graph, Tensor, is_indexed


def weights_by_graph(weights: Tensor, graph: Graph | None) -> Tensor:
    """Spreads (rows,) weights to (rows, graphs), with each node's in its own graph's column.

    The rows of a model that pools are graphs themselves, and stay in one column.
    """
    if graph is None or not is_indexed(graph):
        return weights
    starts, count = graph.graph_starts, ops.shape(weights)[0]
    by_node = ops.equal(graph.num_receivers, count)
    starts = ops.where(by_node, starts, ops.sign(ops.arange(ops.shape(starts)[0], dtype="int32")) * count)
    rows = ops.arange(count, dtype="int32")[:, None]
    return ops.where(ops.logical_and(starts[:-1] <= rows, rows < starts[1:]), weights[:, None], 0.0)


def owners(graph: Graph) -> Tensor:
    """Returns each real node's graph, and for a padded node the number of graphs, so that no graph gets it."""
    return ops.where(graph.real_nodes, graph.graph_ids, graph.num_graphs)


def pool(kind: str, x: Tensor, owner: Tensor, count: Tensor) -> Tensor:
    """Returns the "sum", "mean" or "max" of each owner's rows, and zeros where it has none."""
    if kind == "sum":
        return ops.segment_sum(x, owner, count)
    sizes = ops.segment_sum(ops.ones_like(x[:, :1]), owner, count)
    if kind == "mean":
        return ops.segment_sum(x, owner, count) / ops.maximum(sizes, 1.0)
    return ops.where(sizes > 0, ops.segment_max(x, owner, count), 0.0)
