"""Attention over edges of several relations."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor, without_indices
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_choice, check_count, check_rate
from gat.layers import inputs as checks
from gat.layers.base import Shape
from gat.layers.multi_head import AttentionLayer
from gat.ops import choice, dropout
from gat.ops import relations as typed
from gat.ops.activation import activate
from gat.ops.edges import poison
from gat.ops.sums import summing_dtype, weighted_sum

CARDINALITIES = ("additive", "scaled", "f-additive", "f-scaled")


@keras.saving.register_keras_serializable(package="gat")
class RelationalGraphAttention(AttentionLayer):
    """Relational graph attention (Busbridge et al., 2019), with the cardinality modes of Zhang and Xie (2020).

    In each head, a relation r has its own matrices: g = x·W_r, q = g·Q_r and k = g·K_r. With
    t = f·U where there are edge features f, the edge j → i of relation r scores

        additive          LeakyReLU(q_i + k_j + t_ij)
        multiplicative    Σ q_i ⊙ k_j ⊙ t_ij

    α is the softmax of the scores over all edges that enter i, or over those of each relation apart.
    Over the n edges of relation r that enter i, let A = Σ α · edge_weight · g_j and B = Σ edge_weight · g_j:

        y_i = activation(merge_heads(Σ_r m) + skip_i + bias)

    where m is A, or by `cardinality`: "additive" A + w ⊙ B; "scaled" ψ(n) ⊙ A; "f-additive" A + B;
    "f-scaled" n · A. The vector w and the two-layer network ψ are learned, and shared by the heads.

    The layer adds neither loops nor reverse edges: give those relations of their own.

    Args:
        units: The width of each head.
        num_relations: The number of relations, which are numbered from 0.
        num_heads: The number of heads.
        merge_type: "concat" gives `num_heads * units` outputs, "avg" gives `units`.
        logits: "additive" or "multiplicative".
        softmax: "within" each relation (WIRGAT), which is the default, or "across" them (ARGAT).
        cardinality: None, or one of the four modes, which let a node count its neighbours.
        key_units: The width of q and k. Additive logits have 1.
        num_bases: Make each W_r a learned mix of this many matrices.
        num_blocks: Make each W_r block-diagonal. It must divide the input's width and `num_heads * units`.
        num_embeddings: For nodes without features: learn this many vectors, and take x as their numbers.
        embedding_dim: The width of those vectors.
        embeddings_initializer: The initializer of those vectors.
        embeddings_by_relation: Learn g for each of those numbers and each relation, as if x were one-hot. That is the
            authors' first layer. It has `num_relations` · `num_embeddings` · `num_heads` · `units` weights.
        negative_slope: The slope of the LeakyReLU below zero.
        activation: The function that is applied last.
        use_bias: Add a bias to the output.
        residual: Add the node's own input, through a linear map if the widths differ.
        project_residual: Map the skip connection even when the widths agree.
        input_dropout: The rate of dropout on x. The skip connection sees x whole.
        attention_dropout: The rate of dropout on α, which is not normalised again.
        implementation: See `MultiHeadGraphAttention`. On a GPU, only the softmax and the sum are fused.
        seed: The seed of dropout.

    Call arguments:

    - `inputs`: `(x, graph)` or `(x, edges)`. x is (N, F), or with `num_embeddings` (N,) integers.
    - `relations`: (E,) integers: each edge's relation.
    - `edge_features`: (E, D).
    - `edge_weights`: (E,). They scale the messages.
    - `edge_gates`: (E,), from 0 to 1. They scale each edge's share before the softmax, and its part in B and n.
    - `return_attention_scores`: Also return α: (E, num_heads), in the edges' order, before dropout.

    Examples:
        >>> import numpy as np
        >>> layer = RelationalGraphAttention(4, num_relations=2, softmax="within", num_embeddings=3)
        >>> y, alpha = layer((np.arange(3), [[0, 2], [1, 2]]), relations=[0, 1], return_attention_scores=True)
        >>> tuple(y.shape), keras.ops.convert_to_numpy(alpha).tolist()
        ((3, 4), [[1.0], [1.0]])
    """

    settings = (
        *AttentionLayer.settings,
        *("num_relations", "logits", "softmax", "cardinality", "key_units", "num_bases", "num_blocks"),
        *("num_embeddings", "embedding_dim", "negative_slope", "input_dropout", "attention_dropout", "seed"),
        "embeddings_by_relation",
    )

    def __init__(
        self,
        units: int,
        num_relations: int,
        num_heads: int = 1,
        merge_type: str = "concat",
        *,
        logits: str = "additive",
        softmax: str | None = None,
        cardinality: str | None = None,
        key_units: int = 1,
        num_bases: int | None = None,
        num_blocks: int | None = None,
        num_embeddings: int | None = None,
        embedding_dim: int = 16,
        negative_slope: float = 0.2,
        activation: Any = None,
        use_bias: bool = True,
        residual: bool = False,
        project_residual: bool = False,
        input_dropout: float = 0.0,
        attention_dropout: float = 0.0,
        implementation: str = "auto",
        embeddings_initializer: Any = "uniform",
        kernel_initializer: Any = "glorot_uniform",
        attention_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        attention_regularizer: Any = None,
        bias_regularizer: Any = None,
        seed: int | None = None,
        embeddings_by_relation: bool = False,
        **kwargs: Any,
    ) -> None:
        kinds = {"kernel": (kernel_initializer, kernel_regularizer), "bias": (bias_initializer, bias_regularizer)}
        kinds["attention"] = attention_initializer, attention_regularizer
        heads = num_heads, merge_type, residual, project_residual
        super().__init__(*heads, units, activation, use_bias, implementation, kinds, **kwargs)
        check_choice("logits", logits, ("additive", "multiplicative"))
        self.softmax_is_default, softmax = softmax is None, "within" if softmax is None else softmax
        check_choice("softmax", softmax, ("across", "within"))
        if cardinality is not None:
            check_choice("cardinality", cardinality, CARDINALITIES)
        check_rate("input_dropout", input_dropout)
        check_rate("attention_dropout", attention_dropout)
        self.num_relations, self.key_units = _count("num_relations", num_relations), _count("key_units", key_units)
        self.embedding_dim = _count("embedding_dim", embedding_dim)
        self.num_bases, self.num_blocks, self.num_embeddings = (
            None if value is None else _count(name, value)
            for name, value in (
                ("num_bases", num_bases),
                ("num_blocks", num_blocks),
                ("num_embeddings", num_embeddings),
            )
        )
        if num_bases and num_blocks:
            raise InputError("Give `num_bases` or `num_blocks`, not both.")
        if logits == "additive" and key_units != 1:
            raise InputError(f'Additive logits have `key_units=1`; got {key_units}. Use `logits="multiplicative"`.')
        if embeddings_by_relation and (not num_embeddings or residual or num_blocks):
            raise InputError(
                "`embeddings_by_relation` needs `num_embeddings`, and neither `residual` nor `num_blocks`."
            )

        self.embeddings_by_relation = embeddings_by_relation
        self.logits, self.softmax, self.cardinality = logits, softmax, cardinality
        self.negative_slope, self.seed = float(negative_slope), seed
        self.input_dropout, self.attention_dropout = float(input_dropout), float(attention_dropout)
        self.embeddings_initializer, self.embeddings_regularizer = keras.initializers.get(embeddings_initializer), None
        self.seed_generator = keras.random.SeedGenerator(seed) if input_dropout or attention_dropout else None

    def build(self, inputs_shape: Any, edge_features_shape: Shape | None = None) -> None:
        self._note_widths(x=inputs_shape[0], edge_features=edge_features_shape)
        features = self.embedding_dim if self.num_embeddings else self._widths["x"]
        features = (self.num_embeddings or 0) if self.embeddings_by_relation else features
        relations, heads, units, blocks = self.num_relations, self.num_heads, self.units, self.num_blocks
        if blocks and (features % blocks or heads * units % blocks):
            raise InputError(
                f"`num_blocks` must divide the input's width, {features}, and heads × units, {heads * units}; "
                f"got {blocks}."
            )

        def constant(name: str, shape: tuple[int, ...], value: float, mode: str) -> Any:
            start = keras.initializers.Constant(value)
            return self.add_weight(shape, start, autocast=False, name=name) if self.cardinality == mode else None

        # Saved files hold these by position: append new weights, and never reorder.
        table = (self.num_embeddings or 0, features)
        self.embeddings = self._weight(
            "embeddings", "embeddings", table, bool(self.num_embeddings) and not self.embeddings_by_relation
        )
        shape: tuple[int, ...] = (self.num_bases or relations, features, heads * units)
        shape = (relations, blocks, features // blocks, heads * units // blocks) if blocks else shape
        self.kernel = self._weight("kernel", "kernel", shape, stack=True)
        self.coefficients = None
        if self.num_bases:  # at this scale, a mix of the bases starts as large as each of them
            start = keras.initializers.RandomNormal(stddev=self.num_bases**-0.5)
            self.coefficients = self.add_weight((relations, self.num_bases), start, autocast=False, name="coefficients")
        shape = (relations, heads, units, self.key_units)
        self.query_kernel = self._weight("query_kernel", "attention", shape, stack=True)
        self.key_kernel = self._weight("key_kernel", "attention", shape, stack=True)
        shape = (self._widths.get("edge_features", 0), heads * self.key_units)
        self.edge_kernel = self._weight("edge_kernel", "kernel", shape, edge_features_shape is not None)
        self.sum_scale = constant("sum_scale", (units,), 1, "additive")
        self.count_kernel = constant("count_kernel", (units,), 1, "scaled")
        self.count_bias = constant("count_bias", (units,), 0, "scaled")
        self.scale_kernel = constant("scale_kernel", (units, units), 1 / units, "scaled")
        self.scale_bias = constant("scale_bias", (units,), 0, "scaled")
        self._build_output(features)

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        checks.check_relations(given, self.num_relations, graph)
        if self.num_embeddings:
            if x.shape[-1] != 1 or isinstance(x, SparseFeatures):
                raise InputError("With `num_embeddings`, x holds each node's number, as `np.arange(num_nodes)` does.")
            checks.as_indices("x", x, "num_embeddings", self.num_embeddings)
        if self.built:
            self._check_widths({"x": x, "edge_features": given.get("edge_features")}, self._widths)

    def choose_implementation(self, graph: Graph | Tensor = None) -> str:
        """Returns "fused" or "portable": the path that a call would take now, on this graph or on a large one."""
        row = self.num_heads * self.units
        return choice.choose(self.implementation, dtype=self.compute_dtype, width=self.units, graph=graph, row=row)

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        relations: Tensor = None,
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> Any:
        x, graph = inputs
        fused, dtype = self.choose_implementation(graph) == "fused", summing_dtype(self.compute_dtype)
        drop_x, drop_alpha = dropout.draw(self.seed_generator, (self.input_dropout, self.attention_dropout), training)
        ids, x = x, self._features(x, dtype)
        num_nodes = checks.count_nodes(x)
        edges = typed.typed_edges(graph, relations, self.num_relations)
        num_edges, dropped = ops.shape(edges.senders)[0], dropout.on_features(x, drop_x)

        def products(ends: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor | None]:
            if self.embeddings_by_relation:
                return typed.looked_up(self._safe(ids), dropped, ends, edges.relations, matrices), None
            return typed.products(dropped, ends, edges.relations, matrices, fused)

        # Project. Q and K are folded into W, so that only the messages are ever as wide as a head.
        matrices = self._matrices(dtype)  # (R, F, H · U)
        values, rows = products(edges.senders, matrices)
        values = ops.reshape(values, (ops.shape(values)[0], self.num_heads, self.units))
        queries, keys = (
            typed.by_edge(*products(ends, self._folded(matrices, kernel)))
            for ends, kernel in ((edges.receivers, self.query_kernel), (edges.senders, self.key_kernel))
        )  # (E, H · key_units)

        # Score and normalise.
        scores = self._score(queries, keys, edge_features)  # (E, H)
        counted = self.cardinality in ("scaled", "f-scaled")
        if self.softmax == "within" or counted:
            groups = typed.relation_groups(edges, num_nodes, self.num_relations, fused)
        segments = (groups, num_edges + 1) if self.softmax == "within" else (edges.targets, num_nodes + 1)
        real = ops.cast(edges.targets < num_nodes, dtype)[:, None]
        alpha = typed.softmax(scores, *segments, fused, edge_gates) * real

        # Sum.
        weights = real if edge_weights is None else real * ops.cast(edge_weights, dtype)[:, None]
        shares = (drop_alpha(alpha) if drop_alpha else alpha) * weights
        gates = real if edge_gates is None else real * ops.cast(edge_gates, dtype)[:, None]
        sizes = ops.take(ops.segment_sum(gates, groups, num_edges + 1), groups, axis=0) if counted else None  # (E, 1)
        messages = self._sum(values, rows, shares, weights * gates, sizes, edges.receivers, num_nodes, fused)

        y = self._merged(ops.cast(poison(messages, edges.valid), self.compute_dtype))
        y = activate(self.activation, self._with_skip(y, x, fused))
        if self.listener:
            self.listener((alpha, y, graph, edge_gates))
        return (y, ops.cast(poison(alpha, edges.valid), self.compute_dtype)) if return_attention_scores else y

    def _features(self, x: Tensor, dtype: str) -> Tensor:
        if not self.num_embeddings:
            return (
                x._replace(values=ops.cast(x.values, dtype))
                if isinstance(x, SparseFeatures)
                else checks.dense(x, dtype)
            )
        safe = self._safe(x)
        rows = ops.ones_like(x, dtype) if self.embeddings_by_relation else ops.take(self.embeddings, safe, axis=0)
        return poison(ops.cast(rows, dtype), ops.all(safe == ops.cast(x[:, 0], "int32")))

    def _safe(self, ids: Tensor) -> Tensor:
        """Returns the nodes' numbers, clipped into range."""
        return ops.minimum(ops.maximum(ops.cast(ids[:, 0], "int32"), 0), (self.num_embeddings or 1) - 1)

    def _matrices(self, dtype: str) -> Tensor:
        kernel = ops.cast(self.kernel, dtype)
        if self.num_bases:
            return ops.einsum("rb,bfu->rfu", ops.cast(self.coefficients, dtype), kernel)
        if self.num_blocks:
            spread = kernel[:, :, :, None] * ops.eye(self.num_blocks, dtype=dtype)[:, None, :, None]
            return ops.reshape(spread, (self.num_relations, -1, self.num_heads * self.units))
        return kernel

    def _folded(self, matrices: Tensor, kernel: Tensor) -> Tensor:
        by_head = ops.reshape(matrices, (*matrices.shape[:2], self.num_heads, self.units))
        folded = ops.einsum("rfhu,rhud->rfhd", by_head, ops.cast(kernel, matrices.dtype))
        return ops.reshape(folded, (*matrices.shape[:2], -1))

    def _score(self, queries: Tensor, keys: Tensor, edge_features: Tensor | None) -> Tensor:
        combine = ops.add if self.logits == "additive" else ops.multiply
        terms = combine(queries, keys)
        if edge_features is not None:
            terms = combine(
                terms, ops.matmul(*(ops.cast(each, keys.dtype) for each in (edge_features, self.edge_kernel)))
            )
        if self.logits == "additive":
            return ops.where(terms > 0, terms, self.negative_slope * terms)
        return ops.sum(ops.reshape(terms, (ops.shape(terms)[0], self.num_heads, self.key_units)), axis=2)

    def _sum(
        self,
        values: Tensor,
        rows: Tensor | None,
        shares: Tensor,
        weights: Tensor,
        sizes: Tensor,
        receivers: Tensor,
        num_nodes: Tensor,
        fused: bool,
    ) -> Tensor:
        """Returns the (N, H, U) messages. Every cardinality mode is a sum over edges, with other factors."""
        if self.cardinality == "scaled":
            first, first_bias, second, second_bias = (
                ops.cast(each, values.dtype)
                for each in (self.count_kernel, self.count_bias, self.scale_kernel, self.scale_bias)
            )
            scales = ops.matmul(ops.relu(sizes * first + first_bias), second) + second_bias  # ψ(n): (E, U)
            values, rows = typed.by_edge(values, rows) * scales[:, None], None
        elif self.cardinality == "f-scaled":
            shares = shares * sizes
        elif self.cardinality == "f-additive":
            shares = shares + weights

        rows = ops.arange(ops.shape(receivers)[0], dtype="int32") if rows is None else rows
        pairs = without_indices(ops.stack([rows, receivers], axis=1), ops.shape(values)[0], num_nodes)
        messages = weighted_sum(values, shares, pairs, fused)
        if self.cardinality == "additive":
            plain = weighted_sum(values, weights[:, 0], pairs, fused)
            messages = messages + ops.cast(self.sum_scale, plain.dtype) * plain
        return messages

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer)
        }


def _count(name: str, value: int) -> int:
    check_count(name, value)
    return int(value)
