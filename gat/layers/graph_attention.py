"""The attention layer: GAT, GATv2 and dot products."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_choice, check_count, check_rate
from gat.layers import inputs as checks
from gat.layers.base import Shape
from gat.layers.multi_head import AttentionLayer
from gat.ops import attention, choice, dropout
from gat.ops.activation import activate
from gat.ops.edges import rows_by_type
from gat.ops.products import head_products
from gat.ops.projection import project

ATTENTIONS = ("gat", "gatv2", "dot")


@keras.saving.register_keras_serializable(package="gat")
class MultiHeadGraphAttention(AttentionLayer):
    """Graph attention: GAT (Veličković et al., 2018), GATv2 (Brody et al., 2022) and dot products (Shi et al., 2021).

    In each head, with z = W·x and ρ = LeakyReLU, the edge j → i scores

        gat     ρ(a · z_j + a′ · z_i + u · f_ij) + b_r + w (p_i · p_j)
        gatv2   a · ρ(z_j + W′·x_i + U·f_ij) + b_r + w (p_i · p_j)
        dot     W′·x_i · (K·x_j + U·f_ij) / √units + b_r + w (p_i · p_j)

    where the terms in edge features f, the edge's relation r and positions p are there only if those are given. With α
    the softmax of the scores over the edges that enter i,

        y_i = activation(merge_heads(Σ_j α_ij · edge_weight_ij · (z_j + U·f_ij)) + skip_i + bias),

    where U·f is there only with `edge_messages`. The layer adds no self-loops, and a node with no incoming edge
    receives zero. With `use_bias`, W, W′ and K each have a bias in "gatv2" and "dot", and W's is part of the message.

    Args:
        units: The width of each head.
        num_heads: The number of heads.
        merge_type: "concat" gives `num_heads * units` outputs, "avg" gives `units`.
        attention: "gat", "gatv2" or "dot".
        share_weights: Use W for W′ and K. To "gat" it matters only on a bipartite graph.
        negative_slope: The slope of ρ below zero.
        activation: The function that is applied last.
        use_bias: Add a bias to the output, and in "gatv2" and "dot" to the projections.
        residual: Add the receiver's input, through a linear map if the widths differ.
        input_dropout: The rate of dropout on x. The skip connection sees x whole.
        attention_dropout: The rate of dropout on α, which is not normalised again.
        value_dropout: The rate of dropout on z, after scoring.
        implementation: "fused", "portable", or "auto" for fused wherever it can run, which on a GPU means once
            the kernels have passed a check there. "fused" raises where it cannot run, and is saved as "auto" so
            that the model opens on any hardware.
        dropout_per_head: Draw a mask of input dropout for each head, as the GAT paper's code does.
        project_residual: Map the skip connection even when the widths agree.
        gated_residual: Mix the messages m with s = skip + bias as g·s + (1 − g)·m, where each node learns its gate
            g = sigmoid(v · [m, s, m − s]).
        separate_self: Keep a node's own vector apart. The output is then twice as wide: a linear map of x_i, and beside
            it the merged heads. Leave the self-loops out of the graph, or they mix the two again.
        edge_messages: Put the edge features into the messages as well as the scores. By default only "dot" does.
        num_relations: The number of types of edge, each of which learns a term b_r for each head.
        seed: The seed of dropout. One seed gives the same masks on every backend and implementation.

    Call arguments:

    - `inputs`: `(x, graph)` or `(x, edges)`. x is (..., N, F), or (N, F) SciPy sparse or `SparseFeatures`.
      edges is (E, 2) integers, sender then receiver, in any order.
    - `edge_features`: (E, D).
    - `edge_weights`: (E,). They scale the messages, after the softmax.
    - `edge_gates`: (E,), from 0 to 1. They scale each edge's share before the softmax, so 0 removes the edge.
    - `relations`: (E,) integers: each edge's type, for a layer with `num_relations`.
    - `positions`: (N, K) positional encodings.
    - `receiver_features`: (M, F′), for a bipartite graph. x then holds the senders.
    - `return_attention_scores`: Also return α: (E, num_heads), in the edges' order, before dropout.

    The first call decides whether the layer has weights for edge features and positions.

    Examples:
        >>> import numpy as np
        >>> layer = MultiHeadGraphAttention(4, num_heads=2, attention="gatv2")
        >>> y, alpha = layer((np.eye(3), [[0, 2], [1, 2]]), return_attention_scores=True)
        >>> tuple(y.shape), tuple(alpha.shape)
        ((3, 8), (2, 2))
    """

    settings = (
        *AttentionLayer.settings,
        *("attention", "share_weights", "negative_slope", "dropout_per_head"),
        *("gated_residual", "separate_self", "edge_messages", "num_relations"),
        *("input_dropout", "attention_dropout", "value_dropout", "seed"),
    )

    def __init__(
        self,
        units: int,
        num_heads: int = 8,
        merge_type: str = "concat",
        attention: str = "gat",
        share_weights: bool = False,
        negative_slope: float = 0.2,
        activation: Any = None,
        use_bias: bool = True,
        residual: bool = False,
        input_dropout: float = 0.0,
        attention_dropout: float = 0.0,
        value_dropout: float = 0.0,
        implementation: str = "auto",
        *,
        dropout_per_head: bool = False,
        project_residual: bool = False,
        gated_residual: bool = False,
        separate_self: bool = False,
        edge_messages: bool | None = None,
        num_relations: int | None = None,
        kernel_initializer: Any = "glorot_uniform",
        attention_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        attention_regularizer: Any = None,
        bias_regularizer: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        kinds = {"kernel": (kernel_initializer, kernel_regularizer), "bias": (bias_initializer, bias_regularizer)}
        kinds["attention"] = attention_initializer, attention_regularizer
        heads = num_heads, merge_type, residual, project_residual
        super().__init__(*heads, units, activation, use_bias, implementation, kinds, **kwargs)
        check_choice("attention", attention, ATTENTIONS)
        check_rate("input_dropout", input_dropout)
        check_rate("attention_dropout", attention_dropout)
        check_rate("value_dropout", value_dropout)
        if num_relations is not None:
            check_count("num_relations", num_relations)
        if gated_residual and not residual:
            raise InputError("`gated_residual` needs `residual=True`.")
        if separate_self and residual:
            raise InputError("`residual` would add a node's own vector to what `separate_self` keeps apart. Use one.")

        self.attention, self.share_weights, self.negative_slope = attention, share_weights, float(negative_slope)
        self.input_dropout, self.dropout_per_head = float(input_dropout), dropout_per_head
        self.attention_dropout, self.value_dropout = float(attention_dropout), float(value_dropout)
        self.gated_residual, self.separate_self = gated_residual, separate_self
        self.edge_messages = attention == "dot" if edge_messages is None else edge_messages
        self.num_relations, self.seed = num_relations and int(num_relations), seed
        if separate_self:
            self.output_dim *= 2
        self.seed_generator = keras.random.SeedGenerator(seed) if any(self._rates) else None

    @property
    def _rates(self) -> tuple[float, float, float, float]:
        return self.input_dropout, self.input_dropout, self.attention_dropout, self.value_dropout

    def build(
        self,
        inputs_shape: Any,
        edge_features_shape: Shape | None = None,
        positions_shape: Shape | None = None,
        receiver_features_shape: Any = None,
    ) -> None:
        self._note_widths(
            x=inputs_shape[0],
            edge_features=edge_features_shape,
            positions=positions_shape,
            receiver_features=receiver_features_shape,
        )
        features = self._widths["x"]
        receiver_features = self._widths.get("receiver_features", features)
        if self.share_weights and receiver_features != features:
            raise InputError(
                f"`share_weights` needs equal widths at both ends; got {features} and {receiver_features}."
            )

        heads, units, weight = self.num_heads, self.units, self._weight
        v1, v2, dot = (self.attention == kind for kind in ATTENTIONS)
        separate = not self.share_weights and (not v1 or receiver_features_shape is not None)
        biased = self.use_bias and not v1

        # Saved files hold these by position: append new weights, and never reorder.
        self.kernel = weight("kernel", "kernel", (features, heads * units))
        self.kernel_bias = weight("kernel_bias", "bias", (heads, units), biased)
        self.receiver_kernel = weight("receiver_kernel", "kernel", (receiver_features, heads * units), separate)
        self.receiver_bias = weight("receiver_bias", "bias", (heads, units), separate and biased)
        self.attention_vector = weight("attention_vector", "attention", (heads, units), v2)
        self.sender_vector = weight("sender_vector", "attention", (heads, units), v1)
        self.receiver_vector = weight("receiver_vector", "attention", (heads, units), v1)
        edge_width, has_edges = self._widths.get("edge_features", 0), edge_features_shape is not None
        self.edge_kernel = weight("edge_kernel", "kernel", (edge_width, heads * (1 if v1 else units)), has_edges)
        self._build_output(receiver_features)
        self.position_scale = None
        if positions_shape is not None:
            start = keras.initializers.Constant(1 / max(self._widths["positions"], 1))
            self.position_scale = self.add_weight((heads,), start, autocast=False, name="position_scale")
        self.key_kernel = weight("key_kernel", "kernel", (features, heads * units), dot and separate)
        self.key_bias = weight("key_bias", "bias", (heads, units), dot and separate and biased)
        own_messages = v1 and has_edges and self.edge_messages  # the others' `edge_kernel` is wide enough to serve
        self.message_kernel = weight("message_kernel", "kernel", (edge_width, heads * units), own_messages)
        relations = self.num_relations or 0
        self.relation_bias = weight("relation_bias", "attention", (relations, heads), relations > 0)
        self.gate_kernel = weight("gate_kernel", "kernel", (3 * self.output_dim, 1), self.gated_residual)
        self.self_kernel = weight(
            "self_kernel", "kernel", (receiver_features, self.output_dim // 2), self.separate_self
        )

    def fields_taken(self) -> set[str]:
        return super().fields_taken() - ({"relations"} if self.num_relations is None else set())

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        if given.get("positions") is not None and given.get("receiver_features") is not None:
            raise InputError("`positions` relate nodes of one set, so they cannot go with `receiver_features`.")
        checks.check_relations(given, self.num_relations, graph)
        if self.built:
            receivers = x if given.get("receiver_features") is None else given["receiver_features"]
            others = {name: given.get(name) for name in ("edge_features", "positions")}
            built = {"receiver_features": self._widths["x"]} | self._widths
            self._check_widths({"x": x, "receiver_features": receivers} | others, built)

    def choose_implementation(self, graph: Graph | Tensor = None) -> str:
        """Returns "fused" or "portable": the path that a call would take now, on this graph or on a large one."""
        row, width = self.num_heads * self.units, self.units
        if self.built and (self.edge_messages or self.attention == "dot"):
            width = max(width, self._widths.get("edge_features", 0))
        return choice.choose(self.implementation, dtype=self.compute_dtype, width=width, graph=graph, row=row)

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
        fused = self.choose_implementation(graph) == "fused"
        drop_x, drop_receivers, drop_alpha, drop_values = dropout.draw(self.seed_generator, self._rates, training)
        if receiver_features is None:
            receiver_features, drop_receivers = x, drop_x

        # Project.
        senders = receivers = self._project(x, self.kernel, self.kernel_bias, drop_x, fused)  # (N, H, U)
        if self.receiver_kernel is not None:
            receivers = self._project(
                receiver_features, self.receiver_kernel, self.receiver_bias, drop_receivers, fused
            )
        elif receiver_features is not x:
            receivers = self._project(receiver_features, self.kernel, self.kernel_bias, drop_receivers, fused)
        keys = senders if self.key_kernel is None else self._project(x, self.key_kernel, self.key_bias, drop_x, fused)

        # Gather the terms of the score.
        terms = self._node_terms(receivers, keys, drop_values(senders) if drop_values else senders)
        terms = terms._replace(
            score_bias=self._score_bias(graph, relations, positions), weights=edge_weights, gates=edge_gates
        )
        if edge_features is not None:
            terms = self._with_edge_features(terms, edge_features)

        # Score, normalise and sum.
        if fused:
            wanted = return_attention_scores or self.listener is not None
            messages, alpha = attention.fused(terms, graph, self.negative_slope, drop_alpha, wanted)
        else:
            messages, alpha = attention.portable(terms, graph, self.negative_slope, drop_alpha)

        y = ops.cast(self._finish(messages, receiver_features, fused, drop_receivers), self.compute_dtype)
        if self.listener:
            self.listener((alpha, y, graph, edge_gates))
        return (y, ops.cast(alpha, self.compute_dtype)) if return_attention_scores else y

    def _node_terms(self, receivers: Tensor, keys: Tensor, values: Tensor) -> attention.Terms:
        if self.attention == "dot":
            return attention.Terms(receivers * self.units**-0.5, keys, values)
        if self.attention == "gatv2":
            return attention.Terms(receivers, keys, values, ops.expand_dims(self.attention_vector, 0))
        queries, sender_scores = head_products(keys, self.receiver_vector, self.sender_vector)  # (N, H, 1)
        if receivers is not keys:
            (queries,) = head_products(receivers, self.receiver_vector)
        return attention.Terms(queries, sender_scores, values, ops.ones((1, self.num_heads, 1), self.variable_dtype))

    def _score_bias(self, graph: Graph, relations: Tensor | None, positions: Tensor | None) -> Tensor | None:
        """Returns the (E, H) terms that are added to the scores last."""
        bias = None if relations is None else rows_by_type(self.relation_bias, relations)
        if positions is None:
            return bias
        affinity = attention.position_affinity(ops.cast(positions, self.variable_dtype), graph)[:, None]
        return affinity * self.position_scale if bias is None else affinity * self.position_scale + bias

    def _with_edge_features(self, terms: attention.Terms, edge_features: Tensor) -> attention.Terms:
        def by_head(kernel: Tensor) -> Tensor:
            return ops.reshape(kernel, (kernel.shape[0], self.num_heads, kernel.shape[1] // self.num_heads))

        terms = terms._replace(edge_features=edge_features, edge_kernel=by_head(self.edge_kernel))
        if not self.edge_messages:
            return terms
        is_shared = self.message_kernel is None
        return terms._replace(message_kernel=terms.edge_kernel if is_shared else by_head(self.message_kernel))

    def _finish(self, messages: Tensor, x: Tensor, fused: bool, drop: dropout.Dropout | None) -> Tensor:
        """Goes from the heads' messages to the output, in the weights' precision."""
        y = self._merged(ops.cast(messages, self.variable_dtype))
        if self.separate_self:
            own = self._mapped(dropout.on_features(x, drop), self.self_kernel, fused)
            y = ops.concatenate([ops.cast(own, y.dtype), y], axis=1)
        if not self.gated_residual:
            return activate(self.activation, self._with_skip(y, x, fused))
        skip = self._with_skip(ops.zeros_like(y), x, fused)
        evidence = ops.concatenate([y, skip, y - skip], axis=1)
        gate = ops.sigmoid(ops.matmul(evidence, self.gate_kernel))
        return activate(self.activation, gate * skip + (1 - gate) * y)

    def _project(
        self, x: Tensor, kernel: Tensor, bias: Tensor | None, drop: dropout.Dropout | None, fused: bool
    ) -> Tensor:
        x = x if isinstance(x, SparseFeatures) else checks.dense(x, self.compute_dtype)
        z = project(x, kernel, self.num_heads, drop, self.dropout_per_head, fused, bias)
        return ops.cast(z, self.compute_dtype)
