"""Linear attention within each graph of a batch."""

from keras import ops

from gat.data.graph import Graph, Tensor
from gat.data.repeated import RepeatedGraph, flattened, repeated, unflattened
from gat.ops.batches import to_nodes
from gat.ops.edge_arguments import may_have_padding
from gat.ops.edge_functions import reduce_edges

FLOOR = 1e-6  # of a feature, so that no node's weights sum to zero


def linear_attention(queries: Tensor, keys: Tensor, values: Tensor, graph: Graph, implementation: str) -> Tensor:
    """Returns (N, H, U) rows, from (N, H, K) queries and keys and (N, H, U) values. `GlobalAttention` has the equation.

    In a batch, the sums are walks between the nodes and their graphs, so no node has a K × U matrix of its own.
    """
    queries, keys = _positive(queries), _positive(keys)
    if not may_have_padding(graph):
        copies = graph.num_graphs  # one, unless there are signals
        queries, keys, values = (unflattened(each, (copies,)) for each in (queries, keys, values))
        summary, mass = ops.einsum("snhk,snhu->shku", keys, values), ops.sum(keys, axis=1, keepdims=True)
        rows = ops.einsum("snhk,shku->snhu", queries, summary) / ops.sum(queries * mass, axis=3, keepdims=True)
        return flattened(rows, (copies,), 3)

    def outer_product(sender: tuple[Tensor, Tensor]) -> Tensor:
        return ops.einsum("nhk,nhu->nhku", *sender)

    def looked_up(sender: Tensor, receiver: Tensor) -> Tensor:
        return ops.einsum("nhk,nhku->nhu", receiver, sender)

    upwards, downwards = _memberships(graph)
    summaries = reduce_edges(outer_product, upwards, (keys, values), implementation=implementation)  # (graphs, H, K, U)
    masses = reduce_edges(lambda sender: sender, upwards, keys, implementation=implementation)  # (graphs, H, K)
    queries = queries / ops.maximum(ops.sum(queries * to_nodes(masses, graph), axis=2, keepdims=True), FLOOR**2)
    return reduce_edges(looked_up, downwards, summaries, queries, implementation=implementation)


def _positive(x: Tensor) -> Tensor:
    """Returns 1 + ELU(x), without the rounding of adding 1 to nearly −1."""
    return ops.where(x > 0, x + 1, ops.exp(ops.where(x > 0, 0.0, x))) + FLOOR


def _memberships(graph: Graph) -> tuple[Graph, Graph]:
    """Returns the bipartite graph with an edge from each real node to its graph, and its reverse."""
    if isinstance(graph, RepeatedGraph):
        upwards, downwards = _memberships(graph.base)
        return repeated(upwards, graph.copies), repeated(downwards, graph.copies)
    nodes, ids, starts = ops.arange(graph.num_receivers, dtype="int32"), graph.graph_ids, graph.graph_starts
    by_graph = ops.stack([nodes, nodes], axis=1), starts
    by_node = (
        ops.stack([ids, nodes], axis=1),
        ops.minimum(ops.arange(graph.num_receivers + 1, dtype="int32"), starts[-1]),
    )
    first_and_last, no_padding = ops.arange(2, dtype="int32"), ops.zeros((1,), "int32")
    upwards = Graph(ops.stack([nodes, ids], axis=1), *by_graph, *by_node, first_and_last * graph.num_graphs, no_padding)
    return upwards, Graph(by_node[0], *by_node, *by_graph, starts, graph.padding_graphs)
