"""Plain training, and the methods that add a penalty to it."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.errors import InputError, check_amount, check_choice
from gat.layers.perceptron import Perceptron
from gat.models.classifier import GraphClassifier, Outputs
from gat.ops import invariance
from gat.ops.subgraphs import Part
from gat.system.built_in import built_in


@built_in
@keras.saving.register_keras_serializable(package="gat")
class Penalised(GraphClassifier):
    """One network and a linear head.

    For every method but "erm", a training label is a pair: the class, and a group. That is the number of the graph's
    environment, of which there may be any number, or for "cnc" (Zhang et al., 2022) 1 if a reference model was wrong.
    """

    def __init__(self, output_dim: int, *, method: str = "erm", penalty_weight: float = 1.0, **options: Any) -> None:
        super().__init__(output_dim, **options)
        check_choice("method", method, ("erm", "irm", "vrex", "ib-irm", "cnc"))
        check_amount("penalty_weight", penalty_weight)
        self.method, self.penalty_weight = method, penalty_weight

    def make_layers(self, features: int, edge_width: int | None) -> None:
        self.encoder = self.new_encoder(features, edge_width)
        self.head = Perceptron(self.units, self.output_dim, dtype=self.dtype_policy)

    def classify(self, x: Tensor, whole: Part, training: bool) -> Outputs:
        pooled = whole.pool(self.pooling, self.encoder(x, part=whole, training=training))
        return {"logits": self.head(pooled), "pooled": pooled}

    def split_labels(self, y: Tensor) -> tuple[Tensor, Tensor | None]:
        return tuple(ops.unstack(ops.cast(y, "int32"), 2, axis=1)) if y.shape[1:] == (2,) else super().split_labels(y)

    def penalty(self, outputs: Outputs, labels: Tensor, weights: Tensor, groups: Tensor | None) -> Tensor:
        if self.method == "erm":
            return 0.0
        if groups is None:
            raise InputError(f"To train {self.method}, give each graph's label as a pair: its class, and its group.")
        if self.method == "cnc":
            return self.penalty_weight * invariance.contrastive(labels, outputs["pooled"], weights, 1.0, groups > 0)
        term = invariance.risk_variance if self.method == "vrex" else invariance.irm
        total = self.penalty_weight * term(labels, outputs["logits"], weights, groups)
        return total + invariance.bottleneck(outputs["pooled"], weights) if self.method == "ib-irm" else total
