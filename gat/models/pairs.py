"""The general network, with a head for any pairs of nodes."""

from typing import Any

import keras
import numpy as np
from keras import ops

from gat.batching.links import LinkBatches
from gat.batching.pairs import PairBatches
from gat.batching.whole import on_device
from gat.data.batch import Batch
from gat.data.graph import Tensor
from gat.errors import InputError, check_count, interruptible
from gat.layers.inputs import as_tensors
from gat.layers.normalization import normalized
from gat.models.backbone import GAT
from gat.models.network import Widths
from gat.ops import dropout
from gat.ops.edges import rows_by_type
from gat.pairs.ranking import link_ranking

OF_PAIRS = ("node_statistics", "pair_sources", "pair_targets", "pair_features")


@keras.saving.register_keras_serializable(package="gat")
class PairGAT(GAT):
    """`GAT` as an encoder, and a head with a row for each pair (u, v): MLP(z_u, z_v, z_u ⊙ z_v, f_uv) + W·f_uv.

    It trains on `LinkBatches` or `EdgeLabelBatches`, which compute the pair features f: common neighbours and other
    short paths, the likeness of the two nodes' features, their degrees, and what is known of their edges' labels. On
    undirected links it gives (u, v) and (v, u) the same output.

    Args:
        output_dim: 1 for links, whose output is a logit. For labels, such as the number of classes.
        units, num_layers, num_heads, options: As for `GAT`. The head's two hidden layers are `units` wide too.
    """

    input_fields = (*GAT.input_fields, *OF_PAIRS, "pair_relations")

    def __init__(
        self, output_dim: int = 1, units: int = 32, num_layers: int = 2, num_heads: int = 2, **options: Any
    ) -> None:
        check_count("output_dim", output_dim)
        if options.get("head", "node") != "node":  # which a saved model passes
            raise InputError("`PairGAT` has a head of its own. Drop `head`.")
        super().__init__(None, units, num_layers, num_heads, **options)
        self.output_dim, self.output_level, self._is_ordered = output_dim, "pair", True
        self._required = (*self._required, *OF_PAIRS)
        self._head_dropout = options.get("dropout_rate", 0.3)
        self._head_seeds = keras.random.SeedGenerator() if self._head_dropout else None

    def _note_data(self, data: Any) -> None:
        if not isinstance(data, PairBatches | Batch | dict | tuple):
            raise InputError("`PairGAT` takes batches of pairs: `LinkBatches(data)` or `EdgeLabelBatches(data)`.")
        super()._note_data(data)
        if isinstance(data, PairBatches) and not self.built:
            self._is_ordered = data._source.ordered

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
        self.last = self._dense(units + widths["pair_features"], self.output_dim)
        if count := self._type_counts.get("relations"):
            self.relation_vectors = self.add_weight((count, units), "zeros", name="relation_vectors")

    def _dense(self, features: int, units: int) -> keras.Layer:
        layer = keras.layers.Dense(units, dtype=self.dtype_policy)
        layer.build((None, features))
        return layer

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        batch: Any = self._as_batch(inputs)
        z = self._encode(batch, training)
        u, v = (ops.take(z, end, axis=0) for end in (batch.pair_sources, batch.pair_targets))
        ends = ops.concatenate([u * v, u, v] if self._is_ordered else [u * v, u + v], axis=1)
        (drop,) = dropout.draw(self._head_seeds, (self._head_dropout,), training)
        features = ops.cast(batch.pair_features, self.compute_dtype)
        x = self.of_ends(dropout.on_features(ends, drop)) + self.of_features(features)
        if "pair_relations" in batch._fields:
            x = x + ops.cast(rows_by_type(self.relation_vectors, batch.pair_relations), x.dtype)
        x = ops.relu(self.hidden(ops.relu(x)))
        return self.output_activation(ops.cast(self.last(ops.concatenate([x, features], axis=1)), self.variable_dtype))

    def _encode(self, batch: Any, training: bool | None = None) -> Tensor:
        x = self._embed(batch, training) + ops.cast(self.of_statistics(batch.node_statistics), self.variable_dtype)
        for block in self.blocks:
            x = block(batch._replace(features=x), training=training)
        fused = self.blocks[-1].attention.choose_implementation(batch.graph) == "fused"
        return normalized(self.final_norm, x, batch.graph, training, fused)

    def compute_output_spec(self, inputs: Any, **kwargs: Any) -> keras.KerasTensor:
        rows = self._as_batch(inputs).pair_features.shape[0]  # type: ignore[attr-defined]
        return keras.KerasTensor((rows, self.output_dim), self.variable_dtype)

    @interruptible()
    def predict(self, x: Any, batch_size: int | None = None, *args: Any, **kwargs: Any) -> Any:
        """A row for each pair of `links.of_pairs(…)`, or for each edge of `EdgeLabelBatches`, in their order."""
        if not isinstance(x, PairBatches):
            return super().predict(x, batch_size, *args, **kwargs)
        self._note_data(x)
        steps = [
            (places, self.predict_on_batch(inputs)[: len(places)]) for inputs, places in x._for_prediction().in_order()
        ]
        if not steps:
            return np.zeros((0, self.output_dim), self.variable_dtype)
        places, outputs = map(np.concatenate, zip(*steps, strict=True))
        return outputs[np.argsort(places)]

    def without_head(self) -> GAT:
        raise InputError("This encoder also reads statistics that the batches compute. Use `model.embed(batches)`.")

    def rank_links(self, links: LinkBatches, mask: str = "test") -> dict[str, float]:
        """The `mrr` and `hits_at_10` of the held-out links, as `gat.metrics.link_ranking` gives them."""
        positives, negatives = links.held_out(mask)
        scores = self.predict(links.of_pairs(np.concatenate([positives, negatives])))[:, 0]
        return link_ranking(scores[: len(positives)], scores[len(positives) :])

    def embed(self, batches: PairBatches) -> np.ndarray:
        """(N, units): each node's vector, from all that a prediction may see."""
        parts = []
        for inputs, nodes in batches._of_nodes():
            batch = as_tensors(on_device(self._prepared(inputs)))
            parts.append(ops.convert_to_numpy(self._encode(batch))[:nodes])
        return np.concatenate(parts)
