"""The general network, with a head for any pairs of nodes."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from gat.batching.events import EventBatches
from gat.batching.links import LinkBatches
from gat.batching.pairs import PairBatches
from gat.data.batch import Batch
from gat.data.gated import split_gates
from gat.data.graph import Tensor
from gat.data.schema import Schema
from gat.engine import entry, prediction
from gat.errors import InputError, check_count
from gat.layers.inputs import as_tensors
from gat.layers.normalization import normalized
from gat.models.backbone import GAT
from gat.models.compiled_parts import CompiledParts
from gat.models.network import Widths
from gat.ops import dropout
from gat.ops.edges import rows_by_type
from gat.pairs.ranking import link_ranking, rank_scores
from gat.system.built_in import built_in

OF_PAIRS = ("node_statistics", "pair_sources", "pair_targets", "pair_features")


@built_in
@keras.saving.register_keras_serializable(package="gat")
class PairGAT(GAT):
    """`GAT` as an encoder, and a head with a row for each pair (u, v): MLP(z_u, z_v, z_u ⊙ z_v, f_uv) + W·f_uv.

    It trains on `LinkBatches`, `EdgeLabelBatches` or `EventBatches`, which compute the pair features f: common
    neighbours and other short paths, the likeness of the two nodes' features, their degrees, how often and how lately
    they have met, and what is known of their edges' labels. On undirected links it gives (u, v) and (v, u) the same
    output. `predict` gives a row for each pair of `batches.of_pairs(…)`, or for each labelled edge, in their order.

    Args:
        output_dim: 1 for links, whose output is a logit. For labels, such as the number of classes.
        units, num_layers, num_heads, options: As for `GAT`. The head's two hidden layers are `units` wide too. With
            `num_layers=0` there is no attention, and a node's vector comes from its own features and statistics.
            `balance_relations` is off unless you give it.
    """

    carried_fields = (*OF_PAIRS, "pair_relations")
    takes_signals, _least_layers = False, 0

    def __init__(
        self, output_dim: int = 1, units: int = 32, num_layers: int = 2, num_heads: int = 2, **options: Any
    ) -> None:
        check_count("output_dim", output_dim)
        if options.get("head", "node") != "node":  # which a saved model passes
            raise InputError("`PairGAT` has a head of its own. Drop `head`.")
        options.setdefault("balance_relations", False)
        super().__init__(None, units, num_layers, num_heads, **options)
        self.output_dim, self.output_level, self._is_ordered = output_dim, "pair", True
        self._usual_logit = 0.0
        self._required = (*self._required, *OF_PAIRS)
        self._head_dropout = options.get("dropout_rate", 0.3)
        self._head_seeds = keras.random.SeedGenerator() if self._head_dropout else None
        self.compiled_parts = CompiledParts()

    def note_schema(self, schema: Schema) -> None:
        super().note_schema(schema)
        if schema.ordered_pairs is not None:
            self._is_ordered, self._usual_logit = schema.ordered_pairs, schema.usual_logit

    def check_inputs(self, batch: Batch) -> None:
        if "pair_features" not in batch._fields:
            raise InputError(
                "`PairGAT` takes batches of pairs: `LinkBatches(data)`, `EdgeLabelBatches` or `EventBatches`."
            )
        super().check_inputs(batch)

    def get_build_config(self) -> dict[str, Any] | None:
        config = super().get_build_config()
        return config and config | {"ordered": self._is_ordered}

    def build_from_config(self, config: dict[str, Any]) -> None:
        self._is_ordered = config["ordered"]
        super().build_from_config(config)

    def make_weights(self, widths: Widths) -> None:
        super().make_weights(widths)
        units = self._units
        self.of_statistics = self._dense(widths["node_statistics"], units)
        self.of_ends = self._dense(units * (3 if self._is_ordered else 2), units)
        self.of_features = self._dense(widths["pair_features"], units)
        self.hidden = self._dense(units, units)
        self.last = self._dense(units + widths["pair_features"], self.output_dim, self._usual_logit)
        if count := self._type_counts.get("relations"):
            self.relation_vectors = self.add_weight((count, units), "zeros", name="relation_vectors")

    def _dense(self, features: int, units: int, bias: float = 0.0) -> keras.Layer:
        layer = keras.layers.Dense(units, bias_initializer=keras.initializers.Constant(bias), dtype=self.dtype_policy)
        layer.build((None, features))
        return layer

    def call(self, batch: Any, training: bool | None = None) -> Tensor:
        z = self._encode(batch, training)
        u, v = (ops.take(z, end, axis=0) for end in (batch.pair_sources, batch.pair_targets))
        return self.pair_head(u, v, batch.pair_features, getattr(batch, "pair_relations", None), training)

    def pair_head(
        self, u: Tensor, v: Tensor, features: Tensor, relations: Tensor = None, training: bool | None = None
    ) -> Tensor:
        """Returns (P, output_dim), from the (P, units) vectors of the pairs' two ends and the pairs' own arrays."""
        ends = ops.concatenate([u * v, u, v] if self._is_ordered else [u * v, u + v], axis=1)
        (drop,) = dropout.draw(self._head_seeds, (self._head_dropout,), training)
        features = ops.cast(features, self.compute_dtype)
        x = self.of_ends(dropout.on_features(ends, drop)) + self.of_features(features)
        if relations is not None:
            x = x + ops.cast(rows_by_type(self.relation_vectors, relations), x.dtype)
        x = ops.relu(self.hidden(ops.relu(x)))
        return self.output_activation(ops.cast(self.last(ops.concatenate([x, features], axis=1)), self.variable_dtype))

    def encoder_layer(self, number: int, batch: Any, training: bool | None = None) -> Tensor:
        """Applies one block, with the embedding before the first one and the normalisation after the last."""
        x = batch.features
        if number == 0:
            x = self._embed(batch, training) + ops.cast(self.of_statistics(batch.node_statistics), self.variable_dtype)
        if not self.blocks:
            return normalized(self.final_norm, x, batch.graph, training, False)
        x = (block := self.blocks[number])(batch._replace(features=x), training=training, **self._shares(batch))
        if block is not self.blocks[-1]:
            return x
        fused = block.attention.choose_implementation(split_gates(batch.graph)[0]) == "fused"
        return normalized(self.final_norm, x, batch.graph, training, fused)

    @property
    def encoder_layers(self) -> int:
        """How many times `encoder_layer` is applied. Without attention it is once, for the embedding."""
        return max(len(self.blocks), 1)

    def _encode(self, batch: Any, training: bool | None = None) -> Tensor:
        for number in range(self.encoder_layers):
            batch = batch._replace(features=self.encoder_layer(number, batch, training))
        return batch.features

    def _count_outputs(self, batch: Any) -> int | None:
        return batch.pair_features.shape[0]

    def without_head(self) -> GAT:
        raise InputError("This encoder also reads statistics that the batches compute. Use `model.embed(batches)`.")

    def rank_links(self, links: LinkBatches, mask: str = "test") -> dict[str, float]:
        """Returns the `mrr` and `hits_at_10` of the held-out links, as `gat.metrics.link_ranking` gives them."""
        positives, negatives = links.held_out(mask)
        scores = self.predict(links.of_pairs(np.concatenate([positives, negatives])))[:, 0]
        return link_ranking(scores[: len(positives)], scores[len(positives) :])

    def rank_events(self, events: EventBatches, mask: str = "test") -> dict[str, float]:
        """Returns the `mrr` and `hits_at_10` of the held-out events, each ranked among all targets as of its time."""

        def logits(asked: np.ndarray) -> np.ndarray:
            return self.on_steps(events.steps(asked, events.pair_arrays(asked, None)), events.schema).T

        return rank_scores(events.all_targets(events.rows_in(mask)).ranks(logits)[0])

    def on_steps(self, steps: Iterable[tuple[Batch, int]], schema: Schema) -> np.ndarray:
        """Returns the outputs for the `steps` of some `EventBatches`, without their padding."""
        found = [np.zeros((0, self.output_dim), self.variable_dtype)]
        for inputs, count in steps:
            found.append(prediction.step(self, entry.prepared(self, inputs, schema.type_names))[:count])
        return np.concatenate(found)

    def embed(self, batches: PairBatches | EventBatches) -> np.ndarray:
        """Returns (N, units): each node's vector, from all that a prediction may see."""
        parts = []
        for inputs, nodes in batches.node_batches():
            batch = as_tensors(entry.prepared(self, inputs, batches.schema.type_names))
            parts.append(ops.convert_to_numpy(self._encode(batch))[:nodes])
        return np.concatenate(parts)
