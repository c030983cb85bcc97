"""The GAT and GATv2 layer."""

from typing import Any

import keras
from keras import ops

from gat.errors import InputError, check_choice, check_rate
from gat.graph import Graph, Tensor
from gat.layers import inputs as checks
from gat.layers.base import Shape
from gat.layers.multi_head import AttentionLayer
from gat.ops import attention, choice, dropout
from gat.ops.products import head_products
from gat.ops.projection import project
from gat.sparse import SparseFeatures


@keras.saving.register_keras_serializable(package="gat")
class MultiHeadGraphAttention(AttentionLayer):
    """Graph attention: GAT (Veličković et al., 2018) and GATv2 (Brody et al., 2022).

    In each head, with z = W·x and ρ = LeakyReLU, the edge j → i scores

        GAT     ρ(a · z_j + a′ · z_i + u · f_ij) + w (p_i · p_j)
        GATv2   a · ρ(z_j + W′·x_i + U·f_ij) + w (p_i · p_j)

    where the terms in edge features f and positions p are there only if those are given. With α the
    softmax of the scores over the edges that enter i,

        y_i = activation(merge_heads(Σ_j α_ij · edge_weight_ij · z_j) + skip_i + bias).

    The layer adds no self-loops, and a node with no incoming edge receives zero. In GATv2 with
    `use_bias`, W and W′ each have a bias, and W's is part of the message as well as of the score.

    Args:
        units: The width of each head.
        num_heads: The number of heads.
        merge_type: "concat" gives `num_heads * units` outputs, "avg" gives `units`.
        attention: "gat" or "gatv2".
        share_weights: Use W for W′. It matters to GATv2, and to GAT on a bipartite graph.
        negative_slope: The slope of ρ below zero.
        activation: Applied last.
        use_bias: Add a bias to the output, and in GATv2 to the projections.
        residual: Add the receiver's input, through a linear map if the widths differ.
        input_dropout: The rate of dropout on x. The skip connection sees x whole.
        attention_dropout: The rate of dropout on α, which is not normalised again.
        value_dropout: The rate of dropout on z, after scoring.
        implementation: "fused", "portable", or "auto" for fused wherever it can run, which on a GPU means once
            the kernels have passed a check there. "fused" raises where it cannot run, and is saved as "auto" so
            that the model opens on any hardware.
        dropout_per_head: Draw a mask of input dropout for each head, as the GAT paper's code does.
        project_residual: Map the skip connection even when the widths agree.
        seed: Of dropout. One seed gives the same masks on every backend and implementation.

    Call arguments:
        inputs: `(x, graph)` or `(x, edges)`. x is (N, F): dense, SciPy sparse or `SparseFeatures`.
            edges is (E, 2) integers, sender then receiver, in any order.
        edge_features: (E, D).
        edge_weights: (E,). They scale the messages, after the softmax.
        positions: (N, K) positional encodings.
        receiver_features: (M, F′), for a bipartite graph. x then holds the senders.
        return_attention_scores: Also return α: (E, num_heads), in the edges' order, before dropout.

    The first call decides whether the layer has weights for edge features and positions.

    >>> import numpy as np
    >>> layer = MultiHeadGraphAttention(4, num_heads=2, attention="gatv2")
    >>> y, alpha = layer((np.eye(3), [[0, 2], [1, 2]]), return_attention_scores=True)
    >>> tuple(y.shape), tuple(alpha.shape)
    ((3, 8), (2, 2))
    """

    settings = (
        *AttentionLayer.settings,
        *("attention", "share_weights", "negative_slope", "dropout_per_head"),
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
        check_choice("attention", attention, ("gat", "gatv2"))
        check_rate("input_dropout", input_dropout)
        check_rate("attention_dropout", attention_dropout)
        check_rate("value_dropout", value_dropout)

        self.attention, self.share_weights, self.negative_slope = attention, share_weights, float(negative_slope)
        self.input_dropout, self.dropout_per_head = float(input_dropout), dropout_per_head
        self.attention_dropout, self.value_dropout = float(attention_dropout), float(value_dropout)
        self.seed = seed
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

        heads, units, v2 = self.num_heads, self.units, self.attention == "gatv2"
        separate = not self.share_weights and (v2 or receiver_features_shape is not None)
        weight = self._weight

        # Saved files hold these by position: append new weights, and never reorder.
        self.kernel = weight("kernel", "kernel", (features, heads * units))
        self.kernel_bias = weight("kernel_bias", "bias", (heads, units), v2 and self.use_bias)
        self.receiver_kernel = weight("receiver_kernel", "kernel", (receiver_features, heads * units), separate)
        self.receiver_bias = weight("receiver_bias", "bias", (heads, units), separate and v2 and self.use_bias)
        self.attention_vector = weight("attention_vector", "attention", (heads, units), v2)
        self.sender_vector = weight("sender_vector", "attention", (heads, units), not v2)
        self.receiver_vector = weight("receiver_vector", "attention", (heads, units), not v2)
        edge_shape = (self._widths.get("edge_features", 0), heads * (units if v2 else 1))
        self.edge_kernel = weight("edge_kernel", "kernel", edge_shape, edge_features_shape is not None)
        self._build_output(receiver_features)
        self.position_scale = None
        if positions_shape is not None:
            start = keras.initializers.Constant(1 / max(self._widths["positions"], 1))
            self.position_scale = self.add_weight((heads,), start, autocast=False, name="position_scale")

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        if given.get("positions") is not None and given.get("receiver_features") is not None:
            raise InputError("`positions` relate nodes of one set, so they cannot go with `receiver_features`.")
        if self.built:
            receivers = x if given.get("receiver_features") is None else given["receiver_features"]
            others = {name: given.get(name) for name in ("edge_features", "positions")}
            built = {"receiver_features": self._widths["x"]} | self._widths
            self._check_widths({"x": x, "receiver_features": receivers} | others, built)

    def choose_implementation(self, graph: Graph | Tensor = None) -> str:
        """ "fused" or "portable": what a call made here and now would take, on this graph or on a large one."""
        row = self.num_heads * self.units
        return choice.choose(self.implementation, dtype=self.compute_dtype, width=self.units, graph=graph, row=row)

    def call(
        self,
        inputs: tuple[Tensor, Graph | Tensor],
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        positions: Tensor | None = None,
        receiver_features: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
    ) -> Any:
        x, graph = inputs
        graph = graph if isinstance(graph, Graph) else ops.cast(graph, "int32")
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
        values = drop_values(senders) if drop_values else senders

        # Gather the terms of the score.
        if self.attention == "gatv2":
            terms = attention.Terms(receivers, senders, values, ops.expand_dims(self.attention_vector, 0))
        else:
            queries, keys = head_products(senders, self.receiver_vector, self.sender_vector)  # (N, H, 1)
            if receivers is not senders:
                (queries,) = head_products(receivers, self.receiver_vector)
            terms = attention.Terms(queries, keys, values, ops.ones((1, self.num_heads, 1), self.variable_dtype))
        if edge_features is not None:
            edge_kernel = ops.reshape(self.edge_kernel, (self._widths["edge_features"], *terms.vector.shape[1:]))
            terms = terms._replace(edge_features=edge_features, edge_kernel=edge_kernel)
        if positions is not None:
            affinity = attention.position_affinity(ops.cast(positions, self.variable_dtype), graph)  # (E,)
            terms = terms._replace(score_bias=affinity[:, None] * self.position_scale)
        terms = terms._replace(weights=edge_weights)

        # Score, normalise and sum.
        if fused:
            wanted = return_attention_scores or self._listener is not None
            messages, alpha = attention.fused(terms, graph, self.negative_slope, drop_alpha, wanted)
        else:
            messages, alpha = attention.portable(terms, graph, self.negative_slope, drop_alpha)

        y = self._finish(messages, receiver_features, fused)
        if self._listener:
            self._listener((alpha, y))
        return (y, ops.cast(alpha, self.compute_dtype)) if return_attention_scores else y

    def _project(
        self, x: Tensor, kernel: Tensor, bias: Tensor | None, drop: dropout.Dropout | None, fused: bool
    ) -> Tensor:
        x = x if isinstance(x, SparseFeatures) else checks.dense(x, self.compute_dtype)
        z = project(x, ops.cast(kernel, self.compute_dtype), self.num_heads, drop, self.dropout_per_head, fused)
        return z if bias is None else z + ops.cast(bias, self.compute_dtype)
