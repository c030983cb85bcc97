"""From nodes to edges and back, for layers that compute a message on each edge."""

import math
from typing import NamedTuple, Self

from keras import ops

from gat.data.graph import Graph, Tensor
from gat.ops.edges import poison, safe_ends
from gat.ops.sums import summing_dtype


class Links(NamedTuple):
    senders: Tensor
    receivers: Tensor
    real: Tensor  # (E, 1): 0 for padding, and else the edge's gate or 1
    weights: Tensor  # (E, 1), in float32 or better
    valid: Tensor
    graph: Graph
    is_weighted: bool

    @classmethod
    def of(cls, graph: Graph, edge_weights: Tensor | None, dtype: str, gates: Tensor | None = None) -> Self:
        senders, receivers, valid = safe_ends(graph)
        real = ops.cast(graph.real_edges, summing_dtype(dtype))
        real = real if gates is None else real * ops.cast(gates, real.dtype)
        weights = real if edge_weights is None else real * ops.cast(edge_weights, real.dtype)
        return cls(
            senders,
            receivers,
            real[:, None],
            weights[:, None],
            valid,
            graph,
            edge_weights is not None or gates is not None,
        )

    def at_senders(self, x: Tensor) -> Tensor:
        return ops.take(x, self.senders, axis=0)

    def at_receivers(self, x: Tensor) -> Tensor:
        return ops.take(x, self.receivers, axis=0)

    def offsets(self, coordinates: Tensor) -> Tensor:
        """Returns the (E, D) vectors from each sender to its receiver, in float32 or better."""
        coordinates = ops.cast(coordinates, self.weights.dtype)
        return self.at_receivers(coordinates) - self.at_senders(coordinates)

    def sum(self, messages: Tensor) -> Tensor:
        """Sums the messages that enter each node by their edges' weights, to (N, U)."""
        sums = ops.segment_sum(
            ops.cast(messages, self.weights.dtype) * self.weights, self.receivers, self.graph.num_nodes
        )
        return ops.cast(poison(sums, self.valid), messages.dtype)

    def counts(self) -> Tensor:
        """Counts the edges that enter each node, as (N, 1)."""
        return ops.segment_sum(self.real, self.receivers, self.graph.num_nodes)


def lengths(offsets: Tensor) -> Tensor:
    """Returns the (E, 1) lengths, with a gradient of 0 at length 0, where the root has none."""
    squares = ops.sum(ops.square(offsets), axis=1, keepdims=True)
    return ops.where(squares == 0, 0.0, ops.sqrt(ops.where(squares == 0, 1.0, squares)))


def radial_basis(distances: Tensor, count: int, reach: float) -> Tensor:
    """Returns (E, count) Gaussian bumps in the logarithm of the distance, from a seventh of `reach` to `reach`.

    So short distances, such as the lengths of bonds, are resolved most finely.
    """
    steps = ops.log(ops.maximum(distances / reach, 1e-6)) * (count / math.log(7))
    steps = steps + ops.arange(count, dtype=distances.dtype)
    # The height makes a bump count as much as a node's state at the start. The floor avoids slow denormals.
    return 4 * ops.exp(-0.5 * ops.minimum(ops.square(steps), 40.0))
