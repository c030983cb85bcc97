"""A graph and a dropout mask as the named tensors that a fused operation takes, and back again for its twin."""

from keras import ops

from gat.data.graph import INDICES, Graph, Tensor, is_indexed, kernel_indices, without_indices
from gat.data.repeated import RepeatedGraph
from gat.kernels import bridges
from gat.kernels.launch import Tensors, rows_of_one_copy
from gat.ops.dropout import Dropout


def pack(graph: Graph, dropout: Dropout | None, walks_copies: bool = True) -> Tensors:
    """`walks_copies` says that the operation's kernels on a CPU can walk a `RepeatedGraph` as it is."""
    if isinstance(graph, RepeatedGraph) and walks_copies and bridges.active().device() == "cpu":
        return pack(graph.base, dropout) | {"signals": graph.signals}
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
        graph = without_indices(inputs["edges"], rows_of_one_copy(inputs, senders), rows_of_one_copy(inputs, receivers))
    graph = RepeatedGraph(graph, inputs["signals"]) if "signals" in inputs else graph
    return graph, Dropout(rate, inputs["dropout_key"]) if "dropout_key" in inputs else None


def pack_with_sizes(graph: Graph) -> Tensors:
    """Packs a graph for an operation whose other inputs need not tell the numbers of nodes."""
    inputs = pack(graph, None)
    if "incoming" in inputs:
        return inputs
    return inputs | {"sender_rows": rows(graph.num_nodes), "receiver_rows": rows(graph.num_receivers)}


def unpack_with_sizes(inputs: Tensors) -> Graph:
    return unpack(inputs, 0.0, inputs.get("sender_rows"), inputs.get("receiver_rows"))[0]


def rows(count: Tensor) -> Tensor:
    """Returns an empty array that carries a count in its shape, where every backend's tracing keeps it."""
    return ops.zeros((count, 0), "int32")
