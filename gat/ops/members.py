"""Which graph of a batch each node belongs to, for losses and metrics that work per graph."""

import contextlib
import threading
from collections.abc import Iterator

from keras import ops

from gat.graph import Graph, Tensor

# Keras gives a loss only labels, predictions and weights, so the model leaves the graph here.
_current = threading.local()


@contextlib.contextmanager
def scoring(graph: Graph | Tensor) -> Iterator[None]:
    outer = getattr(_current, "starts", None)
    _current.starts = graph.member_starts if isinstance(graph, Graph) else None
    try:
        yield
    finally:
        _current.starts = outer


def membership(num_nodes: Tensor, dtype: str) -> Tensor:
    """(graphs, N): 1 where a node belongs to a graph. Outside `scoring`, all nodes form one graph."""
    starts = getattr(_current, "starts", None)
    if starts is None:
        return ops.ones((1, num_nodes), dtype)
    nodes = ops.arange(num_nodes, dtype="int32")
    return ops.cast(ops.logical_and(starts[:-1, None] <= nodes, nodes < starts[1:, None]), dtype)
