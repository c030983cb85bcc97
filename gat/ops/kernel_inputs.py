"""A graph and a dropout mask as the named tensors that a fused operation takes, and back again for its twin."""

from keras import ops

from gat.data.graph import INDICES, Graph, Tensor, kernel_indices
from gat.kernels.launch import Tensors
from gat.ops.dropout import Dropout


def pack(graph: Graph | Tensor, dropout: Dropout | None) -> Tensors:
    inputs = {"edges": graph.edges} | kernel_indices(graph) if isinstance(graph, Graph) else {"edges": graph}
    return inputs | {"dropout_key": dropout.key} if dropout else inputs


def unpack(inputs: Tensors, rate: float) -> tuple[Graph | Tensor, Dropout | None]:
    graph = inputs["edges"]
    if "incoming" in inputs:
        graph = Graph(graph, **{name: inputs[name] for name in INDICES}, graph_starts=None)
    return graph, Dropout(rate, inputs["dropout_key"]) if "dropout_key" in inputs else None


def rows(count: Tensor) -> Tensor:
    """An empty array that carries a count in its shape, where every backend's tracing keeps it."""
    return ops.zeros((count, 0), "int32")
