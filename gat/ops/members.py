"""Which graph of a batch each node belongs to, for pooling, and for losses and metrics that work per graph."""

import contextlib
import threading
from collections.abc import Iterator

from keras import ops

from gat.graph import Graph, Tensor

# Keras gives a loss only labels, predictions and weights, so the model leaves the graph here.
_current = threading.local()


@contextlib.contextmanager
def scoring(graph: Graph | Tensor) -> Iterator[None]:
    outer = getattr(_current, "graph", None)
    _current.graph = graph if isinstance(graph, Graph) else None
    try:
        yield
    finally:
        _current.graph = outer


def membership(num_nodes: Tensor, dtype: str) -> Tensor:
    """(graphs, N): 1 where a node belongs to a graph. Outside `scoring`, all nodes form one graph.

    So do the rows of a model that pools, which are graphs themselves.
    """
    graph = getattr(_current, "graph", None)
    if graph is None:
        return ops.ones((1, num_nodes), dtype)
    starts = graph.member_starts
    by_node = ops.equal(ops.shape(graph.incoming_starts)[0] - 1, num_nodes)
    starts = ops.where(by_node, starts, ops.sign(ops.arange(ops.shape(starts)[0], dtype="int32")) * num_nodes)
    nodes = ops.arange(num_nodes, dtype="int32")
    return ops.cast(ops.logical_and(starts[:-1, None] <= nodes, nodes < starts[1:, None]), dtype)


def owners(graph: Graph | Tensor, num_nodes: Tensor) -> tuple[Tensor, Tensor]:
    """(N,): each node's graph, and the number of graphs, which is also the owner of padding."""
    if not isinstance(graph, Graph):
        return ops.zeros((num_nodes,), "int32"), 1
    ends = graph.member_starts[1:]
    return ops.cumsum(ops.segment_sum(ops.ones_like(ends), ends, num_nodes + 1), dtype="int32")[:-1], ops.shape(ends)[0]


def pool(kind: str, x: Tensor, owner: Tensor, count: Tensor) -> Tensor:
    """(count, F): the "sum", "mean" or "max" of each owner's rows, and zeros where it has none."""
    if kind == "sum":
        return ops.segment_sum(x, owner, count)
    sizes = ops.segment_sum(ops.ones_like(x[:, :1]), owner, count)
    if kind == "mean":
        return ops.segment_sum(x, owner, count) / ops.maximum(sizes, 1.0)
    return ops.where(sizes > 0, ops.segment_max(x, owner, count), 0.0)
