"""The attention layer that `from_pyg_layer` returns for a PyG layer with `add_self_loops`."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor, without_indices
from gat.data.repeated import RepeatedGraph
from gat.errors import InputError, check_choice
from gat.layers.graph_attention import MultiHeadGraphAttention
from gat.layers.inputs import count_nodes
from gat.ops.edges import as_divisor

REDUCTIONS = ("mean", "sum", "add", "min", "max")
NO_ATTENTION = -1e30  # a score whose share of any softmax is exactly zero


@keras.saving.register_keras_serializable(package="gat")
class SelfLoopAttention(MultiHeadGraphAttention):
    """Attention in which each node also attends to itself, once, whatever loops the graph has.

    The attention that it reports has a row for each of the caller's edges. So a node's own share is shown only where
    the graph lists its loop.

    Args:
        fill_value: A loop's edge features: a number, a row, or the "mean", "sum", "min" or "max" of those of the
            node's other incoming edges.
    """

    settings = (*MultiHeadGraphAttention.settings, "fill_value")

    def __init__(self, *args: Any, fill_value: Any = "mean", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if isinstance(fill_value, str):
            check_choice("fill_value", fill_value, REDUCTIONS)
        self.fill_value = tuple(fill_value) if isinstance(fill_value, list) else fill_value

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        positions: Tensor | None = None,
        receiver_features: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        relations: Tensor | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> Any:
        x, graph = inputs
        edges = graph.edges
        receivers, is_loop = edges[:, 1], ops.equal(edges[:, 0], edges[:, 1])
        count = count_nodes(x)
        if isinstance(graph, RepeatedGraph) and receiver_features is not None:
            raise InputError("A layer that adds self-loops takes no leading axes on a bipartite graph. Loop over them.")
        gates = ops.ones_like(receivers, "float32") if edge_gates is None else ops.cast(edge_gates, "float32")
        if receiver_features is not None:  # as in PyG, the numbers that both sides have get a loop
            counts = count, count_nodes(receiver_features)
            count = min(counts) if all(isinstance(each, int) for each in counts) else ops.minimum(*counts)

        # The new loops come first. The graph's own stay in place, so that no shape depends on them, and are ignored.
        nodes = ops.arange(count, dtype="int32")
        looped = ops.concatenate([ops.stack([nodes, nodes], axis=1), edges])
        is_ignored = ops.concatenate([ops.zeros((count,), "bool"), is_loop])
        if edge_features is not None:
            edge_features = ops.cast(edge_features, self.variable_dtype)
            owners = ops.where(is_loop | ops.equal(gates, 0), count, ops.minimum(receivers, count))
            edge_features = ops.concatenate([self._loop_features(edge_features, owners, count, gates), edge_features])
        if edge_weights is not None:
            edge_weights = ops.concatenate([ops.ones((count,)), ops.cast(edge_weights, "float32")])

        listener, self.listener = self.listener, None  # it is told below, in the order of the caller's edges
        wants_alpha = return_attention_scores or listener is not None
        arguments = edge_features, edge_weights, positions, receiver_features, wants_alpha, training
        result = super().call(
            (x, without_indices(looped, graph.num_nodes, graph.num_receivers)),
            *arguments,
            is_ignored,
            edge_gates=None if edge_gates is None else ops.concatenate([ops.ones((count,)), gates]),
        )
        self.listener = listener
        if not wants_alpha:
            return result
        y, alpha = result
        rows = ops.where(is_loop, receivers, count + ops.arange(ops.shape(edges)[0], dtype="int32"))
        alpha = ops.take(alpha, rows, axis=0)
        if listener:
            listener((alpha, y, graph, edge_gates))
        return (y, alpha) if return_attention_scores else y

    def _score_bias(self, graph: Graph, relations: Tensor | None, positions: Tensor | None) -> Tensor:
        """Returns the term that rules out the ignored edges, which `call` marks in place of the relations."""
        bias = ops.where(ops.expand_dims(relations, 1), NO_ATTENTION, ops.zeros((1, self.num_heads)))
        return bias if positions is None else bias + super()._score_bias(graph, None, positions)

    def _loop_features(self, features: Tensor, owners: Tensor, count: Tensor, gates: Tensor) -> Tensor:
        """Returns a row for each loop. `owners` is each edge's receiver, or `count` for an edge that does not count."""
        if not isinstance(self.fill_value, str):
            row = ops.convert_to_tensor(self.fill_value, features.dtype)
            return ops.zeros((count, features.shape[1]), features.dtype) + row
        degrees = ops.segment_sum(gates[:, None], owners, count + 1)[:count]
        if self.fill_value in ("min", "max"):
            sign = 1 if self.fill_value == "max" else -1
            return ops.where(degrees > 0, sign * ops.segment_max(sign * features, owners, count + 1)[:count], 0)
        totals = ops.segment_sum(features * gates[:, None], owners, count + 1)[:count]
        return totals / as_divisor(degrees) if self.fill_value == "mean" else totals
