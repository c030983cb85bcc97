"""A graph and a dropout mask as the named tensors that a fused operation takes, and back again for its twin."""

from keras import ops

from gat.data.graph import INDICES, Graph, Tensor, count_rows, is_indexed, kernel_indices, without_indices
from gat.kernels.launch import Tensors
from gat.ops.dropout import Dropout


def pack(graph: Graph, dropout: Dropout | None) -> Tensors:
    inputs = {"edges": graph.edges}
    if is_indexed(graph):
        inputs |= kernel_indices(graph)
    return inputs | {"dropout_key": dropout.key} if dropout else inputs


def unpack(inputs: Tensors, rate: float, senders: Tensor, receivers: Tensor) -> tuple[Graph, Dropout | None]:
    """Undoes `pack`. `senders` and `receivers` are any arrays with a row for each node at that end."""
    if "incoming" in inputs:
        indices = {name: inputs[name] for name in INDICES}
        graph = Graph(inputs["edges"], **indices, graph_starts=None, padding_graphs=None)
    else:
        graph = without_indices(inputs["edges"], count_rows(senders), count_rows(receivers))
    return graph, Dropout(rate, inputs["dropout_key"]) if "dropout_key" in inputs else None


def rows(count: Tensor) -> Tensor:
    """Returns an empty array that carries a count in its shape, where every backend's tracing keeps it."""
    return ops.zeros((count, 0), "int32")
