"""The general network: an embedding, residual blocks of attention, and a head."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from gat.data.batch import LEVELS, Batch
from gat.data.gated import split_gates
from gat.data.graph import Tensor
from gat.data.schema import Schema
from gat.data.sparse import SparseFeatures
from gat.engine import entry
from gat.engine.interface import Stage
from gat.errors import InputError, check_choice, check_count, check_rate
from gat.layers import EdgeHead, GraphHead, ResidualBlock
from gat.layers.inputs import as_indices, dense
from gat.layers.normalization import new_normalization, normalized
from gat.models.network import Network, Widths
from gat.ops import choice, dropout
from gat.ops.edges import rows_by_type
from gat.ops.projection import project
from gat.ops.relations import equal_shares
from gat.system.built_in import built_in, is_built_in

MANY_FEATURES, DROPOUT_ON_MANY = 256, 0.7
COUNTED = {"relations": "num_relations", "node_types": "num_node_types"}  # fields of types, and their arguments


@built_in
@keras.saving.register_keras_serializable(package="gat")
class GAT(Network):
    """A deep graph attention network: a linear map to `units`, a stack of `ResidualBlock`s, and a head.

    It reads a graph's features, and whichever it has of `edge_features`, `edge_weights`, `positions`, `graph_features`,
    `relations` and `node_types`. Each relation learns a term of the scores, and each type of node a vector. The skip
    connections give each node its own features, so the graph needs no self-loops unless `residual` is off.

    Args:
        output_dim: The width of the output, such as the number of classes. None leaves the head out, and gives each
            node's embedding.
        units: The width of a node's embedding, which the heads of attention share equally.
        num_layers: The number of blocks.
        num_heads: Heads of attention in a block.
        head: What the output has a row for: "node", "edge" or "graph".
        pooling: For a graph's head: "mean", "sum", "max" or "attention".
        use_edge_features: Put the data's edge features, if it has any, into the attention scores.
        edge_messages: Put them into the messages too.
        num_relations, num_node_types: How many there are. By default, as many as the first data has names for, or else
            one more than its highest number. Inside another model this one sees no data, and must be told.
        balance_relations: Divide each edge's share of the attention by the number of its receiver's edges of that
            relation. Otherwise a paper's 80 words would drown out its 3 authors.
        input_dropout: The rate of dropout on the features. Many weak ones, as in a bag of words, overfit fast, and a
            few strong ones cannot be spared. So by default it is 0.7 for 256 features or more, and else 0.
        output_activation: Applied to the outputs, in full precision. None gives logits.
        global_attention: Let each block also attend among all the nodes of each graph. The model then needs whole
            graphs, and cannot take sampled batches or go layer by layer.
        attention, share_weights, separate_self, attention_dropout, implementation: See `ResidualBlock`.
        normalization, residual, feed_forward, expansion, activation, dropout_rate: See `ResidualBlock`.

    Examples:
        >>> import numpy as np
        >>> from gat import Graph, GraphData
        >>> data = GraphData(Graph.from_edges([[0, 1], [1, 2]], 3), np.eye(3))
        >>> [tuple(GAT(5, units=8, num_layers=1, head=head)(data).shape) for head in ("node", "edge", "graph")]
        [(3, 5), (2, 5), (1, 5)]
    """

    input_fields: Sequence[str] = ("edge_features", "edge_weights", "positions", "graph_features", *COUNTED)
    _block_type, _least_layers = ResidualBlock, 1

    def __init__(
        self,
        output_dim: int | None = None,
        units: int = 64,
        num_layers: int = 3,
        num_heads: int = 4,
        *,
        head: str = "node",
        pooling: str = "mean",
        attention: str = "gatv2",
        share_weights: bool = False,
        separate_self: bool = False,
        global_attention: bool = False,
        normalization: str | None = "layer",
        residual: bool = True,
        feed_forward: str | None = None,
        expansion: int = 2,
        activation: Any = "gelu",
        use_edge_features: bool = True,
        edge_messages: bool = True,
        num_relations: int | None = None,
        num_node_types: int | None = None,
        balance_relations: bool = True,
        input_dropout: float | None = None,
        dropout_rate: float = 0.3,
        attention_dropout: float = 0.0,
        output_activation: Any = None,
        implementation: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_count("num_layers", num_layers, least=self._least_layers)
        check_choice("head", head, LEVELS)
        check_rate("input_dropout", input_dropout or 0)
        if output_dim is not None:
            check_count("output_dim", output_dim)
        elif head != "node":
            raise InputError(f'`head="{head}"` needs an `output_dim`.')
        if pooling != "mean" and head != "graph":
            raise InputError('`pooling` needs `head="graph"`.')
        if not use_edge_features:
            self.input_fields = tuple(name for name in self.input_fields if name != "edge_features")
        counts = {"relations": num_relations, "node_types": num_node_types}
        self._type_counts = {field: count for field, count in counts.items() if count is not None}
        for field, count in self._type_counts.items():
            check_count(COUNTED[field], count)
        self._required, self.balances_relations = tuple(self._type_counts), balance_relations
        self._units, self.output_dim, self.output_level = units, output_dim or units, head
        self._normalization, self._input_dropout = normalization, input_dropout
        self.output_activation = keras.activations.get(output_activation)

        # Saved files find the weights by these names and in this order.
        policy = self.dtype_policy
        self.blocks = [
            self._block_type(
                units,
                num_heads,
                attention=attention,
                share_weights=share_weights,
                separate_self=separate_self,
                edge_messages=edge_messages,
                global_attention=global_attention,
                normalization=normalization,
                residual=residual,
                feed_forward=feed_forward,
                expansion=expansion,
                activation=activation,
                dropout_rate=dropout_rate,
                attention_dropout=attention_dropout,
                implementation=implementation,
                dtype=policy,
                name=f"block_{number}",
            )
            for number in range(1, num_layers + 1)
        ]
        self.embedding = keras.layers.Dense(units, dtype=policy)
        self.final_norm = new_normalization(normalization, policy)
        if output_dim is None:
            self.readout = keras.layers.Identity(dtype=policy)
        elif head == "node":
            self.readout = keras.layers.Dense(output_dim, dtype=policy)
        elif head == "edge":
            self.readout = EdgeHead(output_dim, dtype=policy)
        else:
            self.readout = GraphHead(output_dim, pooling=pooling, dtype=policy)
        self._seed_generator = keras.random.SeedGenerator() if input_dropout != 0 else None

    def note_schema(self, schema: Schema) -> None:
        found = {field: count for field, count in schema.type_counts.items() if field in self.input_fields}
        self._type_counts = found | dict(self._type_counts)

    @property
    def gives_logits(self) -> bool | None:
        known = {keras.activations.linear: True, keras.activations.sigmoid: False, keras.activations.softmax: False}
        return super().gives_logits and known.get(self.output_activation)

    def check_inputs(self, batch: Batch) -> None:
        super().check_inputs(batch)
        for field, argument in COUNTED.items():
            if field in self.input_fields and (types := getattr(batch, field)) is not None:
                if field not in self._type_counts:
                    raise InputError(f"The model cannot count these `{field}`. Make it with `GAT(..., {argument}=…)`.")
                as_indices(field, types, argument, self._type_counts[field])

    def get_build_config(self) -> dict[str, Any] | None:
        config = super().get_build_config()
        return config | {"type_counts": dict(self._type_counts)} if config and self._type_counts else config

    def build_from_config(self, config: dict[str, Any]) -> None:
        self._type_counts = config.get("type_counts", self._type_counts)
        super().build_from_config(config)

    def make_weights(self, widths: Widths) -> None:
        if self._input_dropout is None:
            self._input_dropout = DROPOUT_ON_MANY if widths["features"] >= MANY_FEATURES else 0.0
        hidden = (None, self._units)
        shapes = {f"{name}_shape": (None, widths[name]) for name in ("edge_features", "positions") if name in widths}
        self.embedding.build((None, widths["features"]))
        for block in self.blocks:
            block.attention.num_relations = self._type_counts.get("relations")
            block.build((hidden, (None, 2)), **shapes)
        self.final_norm.build((hidden, (None, 2)) if self._normalization == "batch" else hidden)
        if isinstance(self.readout, keras.layers.Dense | keras.layers.Identity):
            self.readout.build(hidden)
        elif self.output_level == "edge":
            self.readout.build((hidden, (None, 2)), shapes.get("edge_features_shape"))
        else:
            self.readout.build((hidden, (None, 2)))
        if "graph_features" in widths:
            self.graph_embedding = keras.layers.Dense(self._units, use_bias=False, dtype=self.dtype_policy)
            self.graph_embedding.build((None, widths["graph_features"]))
        if count := self._type_counts.get("node_types"):
            self.type_vectors = self.add_weight((count, self._units), "glorot_uniform", name="type_vectors")

    def call(self, batch: Batch, training: bool | None = None) -> Tensor:
        shares = self._shares(batch)
        for block in self.blocks:
            batch = batch._replace(features=self._stage(block, batch, training, shares))
        return batch.features

    def without_head(self) -> "GAT":
        """Returns a copy of this built model that gives each node's embedding. The two share no weights."""
        if not self.built:
            raise InputError("The model has no weights yet. Train it, or load a trained one.")
        twin = type(self).from_config(
            self.get_config() | {"output_dim": None, "head": "node", "pooling": "mean", "output_activation": None}
        )
        twin.build_from_config((self.get_build_config() or {}) | {"settings": {}})
        of_head = set(map(id, self.readout.weights))
        twin.set_weights([ops.convert_to_numpy(each) for each in self.weights if id(each) not in of_head])
        twin.engine.type_names = dict(self.engine.type_names)
        return twin

    def stages(self) -> Sequence[Stage]:
        if self.output_level != "node":
            raise InputError("Only a model with a row for each node can go layer by layer.")
        stages = [functools.partial(self._stage, block) for block in self.blocks]
        return [functools.partial(entry.on_each_signal, stage) for stage in stages]

    @property
    def exact_hops(self) -> int | None:
        is_local = self._normalization != "batch" and not self.needs_whole_graphs
        return len(self.blocks) if is_built_in(self) and is_local else None

    def _shares(self, batch: Batch) -> dict[str, Tensor]:
        """Returns the argument of a block that balances the relations, if there are several."""
        count = self._type_counts.get("relations", 0)
        if not self.balances_relations or count < 2 or not self.blocks:
            return {}
        graph, gates = split_gates(batch.graph)
        fused = self.blocks[0].attention.choose_implementation(graph) == "fused"
        return {"edge_gates": equal_shares(graph, batch.relations, count, gates, fused)}

    def _stage(
        self, block: ResidualBlock, batch: Batch, training: bool | None = None, shares: dict[str, Tensor] | None = None
    ) -> Tensor:
        """Applies a block, with the embedding before the first one and the head after the last."""
        if block is self.blocks[0]:
            batch = batch._replace(features=self._embed(batch, training))
        x = block(batch, training=training, **self._shares(batch) if shares is None else shares)
        if block is not self.blocks[-1]:
            return x
        fused = block.attention.choose_implementation(split_gates(batch.graph)[0]) == "fused"
        x = normalized(self.final_norm, x, batch.graph, training, fused)
        y = self.readout(x if self.output_level == "node" else batch._replace(features=x))
        return self.output_activation(ops.cast(y, self.variable_dtype))

    def _embed(self, batch: Batch, training: bool | None) -> Tensor:
        x = batch.features if isinstance(batch.features, SparseFeatures) else dense(batch.features, self.compute_dtype)
        x = dropout.on_features(x, *dropout.draw(self._seed_generator, (self._input_dropout or 0.0,), training))
        if isinstance(x, SparseFeatures):
            fused = bool(self.blocks) and self.blocks[0].attention.choose_implementation(x.pattern) == "fused"
            kernel, bias = (ops.cast(each, self.compute_dtype) for each in (self.embedding.kernel, self.embedding.bias))
            x = project(x, kernel, 1, None, False, fused and self._units <= choice.MAX_FUSED_WIDTH)[:, 0] + bias
        else:
            x = self.embedding(x)
        if "node_types" in self._type_counts:
            x = x + ops.cast(rows_by_type(self.type_vectors, batch.node_types), x.dtype)
        if batch.graph_features is not None:
            x = x + ops.take(self.graph_embedding(batch.graph_features), batch.graph.graph_ids, axis=0)
        return ops.cast(x, self.variable_dtype)  # the identity path keeps full precision
