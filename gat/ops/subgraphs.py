"""Parts of a batch of graphs. A part is a mask over the whole batch, so its shapes do not depend on what it holds."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from keras import ops

from gat.data.gated import split_gates
from gat.data.graph import Graph, Tensor
from gat.ops.edges import poison, safe_ends
from gat.ops.pooling import owners, pool


@dataclasses.dataclass(frozen=True)
class Part:
    graph: Graph
    senders: Tensor  # (E,)
    receivers: Tensor
    valid: Tensor  # whether every edge was in range
    owner: Tensor  # (N,): each node's graph, or `num_graphs` for padding
    num_graphs: Tensor
    nodes: Tensor  # (N,): 1 for a node of the part, else 0
    edges: Tensor  # (E,): likewise
    weights: Tensor  # (E,): of the messages; 0 outside the part
    edge_features: Tensor | None
    gates: Tensor | None  # (E,). A closed edge is no part of the whole, and any other weighs as its gate

    @classmethod
    def whole(cls, graph: Graph, edge_features: Tensor | None = None) -> Part:
        """Returns the part that holds everything but the padding."""
        graph, gates = split_gates(graph)
        nodes, edges = ops.cast(graph.real_nodes, "float32"), ops.cast(graph.real_edges, "float32")
        if gates is not None:
            gates = ops.cast(gates, "float32")
            edges = ops.where(gates > 0, edges, 0.0)
        return cls(graph, *safe_ends(graph), owners(graph), graph.num_graphs, nodes, edges, edges, edge_features, gates)

    @property
    def num_nodes(self) -> Tensor:
        return ops.shape(self.owner)[0]

    def only(self, chosen: Tensor, weights: Tensor) -> Part:
        """Returns the part with the edges where `chosen` is 1, and the nodes that they touch."""
        edges = self.edges * chosen
        nodes = ops.minimum(self.at_both_ends(edges), 1.0)
        return dataclasses.replace(self, nodes=nodes, edges=edges, weights=edges * weights)

    def at_both_ends(self, values: Tensor) -> Tensor:
        """Sums (E,) values over the edges that touch each node."""
        return sum(ops.segment_sum(values, ends, self.num_nodes) for ends in (self.senders, self.receivers))

    def has_nodes(self) -> Tensor:
        """Returns 1 for each graph that has a node in the part, else 0."""
        return ops.minimum(self.pool("sum", self.nodes[:, None])[:, 0], 1.0)

    def pool(self, kind: str, x: Tensor) -> Tensor:
        """Pools the part's nodes to a row for each graph."""
        owner = ops.where(self.nodes > 0, self.owner, self.num_graphs)
        return poison(pool(kind, ops.cast(x, "float32"), owner, self.num_graphs + 1)[:-1], self.valid)

    def out_degrees(self) -> Tensor:
        """Counts the part's edges that leave each node, whatever their weights."""
        return ops.segment_sum(
            self.edges if self.gates is None else self.edges * self.gates, self.senders, self.num_nodes
        )

    def gather(self, total: Callable[..., Tensor], z: Tensor, scales: Tensor | None, edge_terms: Tensor) -> Tensor:
        """Sums weight · scale_j · relu(z_j + edge_term) over the edges j → i. `total` is a rectifying sum."""
        weights = self.weights
        if scales is not None and edge_terms is None:
            z = z * scales  # they are positive, so they pass through the ReLU
        elif scales is not None:
            weights = weights * ops.take(scales[:, 0], self.senders)
        return total((z, self.graph), edge_weights=weights, edge_features=edge_terms, edge_gates=self.gates)


def top_edges(whole: Part, scores: Tensor, ratio: float) -> tuple[Tensor, Tensor]:
    """Returns 1 for each edge among the top ⌈ratio · L⌉ of its graph's L links, else 0; and each edge's score.

    A link is all the edges between two nodes. They share their mean score, and stay or go together.
    """
    size = ops.shape(scores)[0]
    low, high = ops.minimum(whole.senders, whole.receivers), ops.maximum(whole.senders, whole.receivers)
    low = ops.where(whole.edges > 0, low, whole.num_nodes)  # padding goes last
    order = _order(low, high)
    low, high = ops.take(low, order), ops.take(high, order)
    changes = ops.logical_or(low != ops.roll(low, 1, 0), high != ops.roll(high, 1, 0))
    numbers = ops.cumsum(ops.cast(ops.logical_and(changes, ops.arange(size, dtype="int32") > 0), "int32"))
    link, room = _unsorted(numbers, order), size + 1  # Keras on PyTorch takes 0 segments to mean "count them"

    counts = ops.segment_sum(whole.edges, link, room)
    means = ops.segment_sum(scores * whole.edges, link, room) / ops.maximum(counts, 1.0)
    owner = ops.where(counts > 0, ops.segment_max(ops.take(whole.owner, whole.senders), link, room), whole.num_graphs)
    return ops.take(top_fraction(means, owner, whole.num_graphs, ratio), link), ops.take(means, link)


def top_fraction(scores: Tensor, owner: Tensor, num_graphs: Tensor, ratio: float) -> Tensor:
    """Returns 1 for the highest ⌈ratio · n⌉ of each graph's n scores, else 0. Of equal scores the first wins."""
    order = _order(owner, -ops.stop_gradient(scores))
    counts = ops.segment_sum(ops.ones_like(owner), owner, num_graphs + 1)
    quotas = ops.ceil(ops.cast(counts, "float32") * (ratio * (1 - 3e-7)))  # or float32 would make 0.3 · 10 over 3
    ends = ops.cast(ops.cumsum(counts), "int32") - counts + ops.cast(quotas, "int32")
    ranks = _unsorted(ops.arange(ops.shape(scores)[0], dtype="int32"), order)
    return ops.cast(ops.logical_and(ranks < ops.take(ends, owner), owner < num_graphs), "float32")


def _order(major: Tensor, minor: Tensor) -> Tensor:
    """Sorts by two keys. `argsort` is stable on every backend."""
    first = ops.cast(ops.argsort(minor), "int32")
    return ops.take(first, ops.cast(ops.argsort(ops.take(major, first)), "int32"))


def _unsorted(numbers: Tensor, order: Tensor) -> Tensor:
    return ops.scatter(order[:, None], ops.cast(numbers, "int32"), ops.shape(order))
