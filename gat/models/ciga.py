"""CIGA: classifying a graph by the subgraph that keeps its meaning from one environment to the next."""

import dataclasses
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from gat.batching import GraphBatches
from gat.batching.padding import split_by_edges
from gat.data.graph import Tensor
from gat.engine.feed import indexed
from gat.engine.uses import batcher_of
from gat.errors import InputError, check_amount, check_choice, check_positive, interruptible
from gat.layers.perceptron import Perceptron
from gat.models.classifier import GraphClassifier, Outputs, check_ratio
from gat.ops import invariance
from gat.ops.message_networks import dense
from gat.ops.subgraphs import Part, top_edges
from gat.system.built_in import built_in


class Subgraph(NamedTuple):
    """A row for each edge of a graph, in its order."""

    chosen: np.ndarray  # (E,) booleans
    scores: np.ndarray  # (E,): s, before the sigmoid


@built_in
@keras.saving.register_keras_serializable(package="gat")
class CIGA(GraphClassifier):
    """Causality inspired invariant graph learning (Chen et al., 2022).

    A featurizer gives node states h, and the edge j → i scores s = MLP([h_j, h_i]). The top `ratio` of each graph's
    edges, with the nodes that they touch, are the invariant subgraph. A classifier reads it, with each message
    scaled by sigmoid(s). In version 2 another head reads the other edges, scaled by sigmoid(−s). Training adds

        contrastive_weight · SupervisedContrastive + hinge_weight · SpuriousHinge

    to the compiled loss. The model reads each graph's features, and its `edge_features` if it has them, and gives
    its logits. Labels are class numbers.

    All edges between two nodes count as one, with their mean score. A graph without edges is read whole.

    Args:
        output_dim: The number of classes, 2 or more.
        ratio: The share r of edges to keep. A graph with E edges keeps ⌈r · E⌉.
        version: 1, or 2, which adds the hinge.
        contrastive_weight: The weight of the contrastive loss, which the paper calls α.
        hinge_weight: The weight of version 2's hinge, which the paper calls β. By default it is 1.
        temperature: The temperature of the contrastive loss.
        classifier_input: "raw" for x, or "feat" for h.
        contrastive_representation: "rep" for the classifier's pooled vector, or "feat" for the subgraph's sum of h,
            which gives the scores no gradient. "weighted" does: each h counts by its edges' mean sigmoid(s).
        spurious_representation: The other edges pass through the classifier ("rep"), or a layer of their own ("conv").
        detach_spurious: Keep the hinge's gradient from the scores, the featurizer and the classifier, as the authors'
            code does with "rep". It then trains only a head that predictions do not use. Turning this off follows
            the paper's equations, and scored worse on SPMotif.
        track_spurious: With "rep", the other edges also move the classifier's running statistics, as in the authors'
            code.
        backbone: "gcn", "gin" or "gat".
        units: The width of both networks.
        num_layers: The number of layers in each network.
        pooling: "mean", "sum" or "max".
        dropout_rate: The rate of dropout after each layer.
        implementation: See `MultiHeadGraphAttention`.

    Examples:
        >>> path = np.ones((5, 1)), [[0, 1], [1, 2], [2, 3], [3, 4]]
        >>> model = CIGA(3, ratio=0.5)
        >>> tuple(model(path).shape), int(model.subgraph(path).chosen.sum())
        ((1, 3), 2)
    """

    def __init__(
        self,
        output_dim: int,
        *,
        ratio: float = 0.25,
        version: int = 2,
        contrastive_weight: float = 1.0,
        hinge_weight: float | None = None,
        temperature: float = 1.0,
        classifier_input: str = "raw",
        contrastive_representation: str = "rep",
        spurious_representation: str = "rep",
        detach_spurious: bool = True,
        track_spurious: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(output_dim, **options)
        check_ratio(ratio)
        if version not in (1, 2):
            raise InputError(f"`version` must be 1 or 2; got {version!r}.")
        if version == 1 and hinge_weight:
            raise InputError("Version 1 has no hinge. Drop `hinge_weight`, or use `version=2`.")
        self.ratio, self.version, self.contrastive_weight = ratio, version, contrastive_weight
        self.hinge_weight = float(version == 2) if hinge_weight is None else hinge_weight
        check_amount("contrastive_weight", contrastive_weight)
        check_amount("hinge_weight", self.hinge_weight)
        check_positive("temperature", temperature)
        check_choice("classifier_input", classifier_input, ("raw", "feat"))
        check_choice("contrastive_representation", contrastive_representation, ("rep", "feat", "weighted"))
        check_choice("spurious_representation", spurious_representation, ("rep", "conv"))
        self.temperature, self.classifier_input, self.detach_spurious = temperature, classifier_input, detach_spurious
        self.contrastive_representation = contrastive_representation
        self.spurious_representation, self.track_spurious = spurious_representation, track_spurious

    def make_layers(self, features: int, edge_width: int | None) -> None:
        width = features if self.classifier_input == "raw" else self.units
        self.featurizer = self.new_encoder(features, edge_width)
        self.scorer = Perceptron(2 * self.units, 4 * self.units, 1, dtype=self.dtype_policy)
        self.classifier, self.head = self.new_encoder(width, edge_width), self.new_head()
        if self.version == 2:
            self.spurious_head = self.new_head()
            if self.spurious_representation == "conv":
                self.spurious_encoder = self.new_encoder(width, edge_width, num_layers=1)

    def classify(self, x: Tensor, whole: Part, training: bool) -> Outputs:
        h = self.featurizer(x, part=whole, training=training)
        chosen, scores = top_edges(whole, self._edge_scores(h, whole), self.ratio)

        invariant = _with_edgeless_graphs(whole.only(chosen, ops.sigmoid(scores)), whole)
        x = x if self.classifier_input == "raw" else h
        pooled = invariant.pool(self.pooling, self.classifier(x, part=invariant, training=training))
        outputs = {"logits": self.head(pooled), "chosen": chosen, "scores": scores}
        if training:
            outputs["contrasted"] = self._contrasted(pooled, h, invariant)
        if training and self.version == 2:
            spurious = whole.only(1 - chosen, ops.sigmoid(-scores))
            outputs |= {"spurious_logits": self._spurious_logits(x, spurious), "has_spurious": spurious.has_nodes()}
        return outputs

    def _edge_scores(self, h: Tensor, whole: Part) -> Tensor:
        """Returns each edge's score. The scorer's first layer is linear in each end, so it acts on the nodes."""
        first, second = self.scorer.steps
        h, kernel = ops.cast(h, self.compute_dtype), ops.convert_to_tensor(first.kernel)
        sent = ops.take(dense(h, kernel[: self.units], first.bias), whole.senders, axis=0)
        received = ops.take(dense(h, kernel[self.units :]), whole.receivers, axis=0)
        return ops.cast(second(ops.relu(sent + received))[:, 0], "float32")

    def _contrasted(self, pooled: Tensor, h: Tensor, invariant: Part) -> Tensor:
        if self.contrastive_representation == "weighted":
            degrees = invariant.at_both_ends(invariant.edges)
            means = invariant.at_both_ends(invariant.weights) / ops.maximum(degrees, 1)
            h = h * ops.where(degrees > 0, means, 1)[:, None]
        return pooled if self.contrastive_representation == "rep" else invariant.pool("sum", h)

    def _spurious_logits(self, x: Tensor, spurious: Part) -> Tensor:
        cut = ops.stop_gradient if self.detach_spurious else ops.convert_to_tensor
        if self.spurious_representation == "conv":
            spurious = dataclasses.replace(spurious, weights=cut(spurious.weights))
            h = self.spurious_encoder(cut(x), part=spurious, training=True)
        else:
            h = cut(self.classifier(x, part=spurious, training=True, track=self.track_spurious))
        return self.spurious_head(spurious.pool(self.pooling, h))

    def penalty(self, outputs: Outputs, labels: Tensor, weights: Tensor, groups: Tensor | None) -> Tensor:
        total = self.contrastive_weight * invariance.contrastive(
            labels, outputs["contrasted"], weights, self.temperature
        )
        if self.version == 1:
            return total
        logits = outputs["logits"], outputs["spurious_logits"]
        return total + self.hinge_weight * invariance.hinge(labels, *logits, weights * outputs["has_spurious"])

    @interruptible()
    def subgraph(self, inputs: Any) -> Any:
        """Returns the `chosen` edges and all edges' `scores`: for one graph, or as a list for many."""
        batcher, selection = batcher_of(self, inputs), _Selection(self)
        if not self.built:
            self.build_for(batcher)
        found: list[Subgraph] = []
        for batch in (indexed(self.prepare(each)) for each, _ in batcher.to_predict()):
            rows = selection.predict_on_batch(batch)
            if not isinstance(batcher, GraphBatches):
                return _subgraph(rows)
            found += map(_subgraph, split_by_edges(rows, batch.graph))
        return found


class _Selection(keras.Model):
    """Wraps the choice of edges in a model, so that Keras compiles it."""

    def __init__(self, model: CIGA) -> None:
        super().__init__(name="selection", autocast=False)
        self.model, self.built = model, True

    def call(self, inputs: Any) -> Tensor:
        outputs = self.model.outputs_for(inputs)
        return ops.stack([outputs["chosen"], outputs["scores"]], axis=1)


def _subgraph(rows: np.ndarray) -> Subgraph:
    return Subgraph(rows[:, 0] > 0, rows[:, 1])


def _with_edgeless_graphs(part: Part, whole: Part) -> Part:
    empty = ops.take(ops.pad(1 - part.has_nodes(), [[0, 1]]), whole.owner)
    return dataclasses.replace(part, nodes=part.nodes + empty * whole.nodes)
