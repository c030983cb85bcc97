"""DIR: CIGA's model, trained to predict alike under every spurious part of the batch (Wu et al., 2022)."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.errors import check_amount, check_count
from gat.models.ciga import CIGA
from gat.models.classifier import Outputs
from gat.ops import invariance
from gat.system.built_in import built_in


@built_in
@keras.saving.register_keras_serializable(package="gat")
class DIR(CIGA):
    """Adds ℓ_s + penalty_weight · epoch^1.6 · `invariance.intervention`, with epochs counted from 0."""

    def __init__(self, output_dim: int, *, steps_per_epoch: int, penalty_weight: float = 1e-4, **options: Any) -> None:
        options["detach_spurious"] = True  # ℓ_s is to train its own head alone
        super().__init__(output_dim, **options)
        check_count("steps_per_epoch", steps_per_epoch)
        check_amount("penalty_weight", penalty_weight)
        self.steps_per_epoch, self.penalty_weight = steps_per_epoch, penalty_weight

    def make_layers(self, features: int, edge_width: int | None) -> None:
        super().make_layers(features, edge_width)
        self.steps_taken = self.add_weight((), "zeros", "float32", trainable=False, autocast=False, name="steps_taken")

    def penalty(self, outputs: Outputs, labels: Tensor, weights: Tensor, groups: Tensor | None) -> Tensor:
        epoch = ops.floor((self.steps_taken + 0.5) / self.steps_per_epoch)
        self.steps_taken.assign_add(1.0)
        spurious = invariance.cross_entropies(labels, outputs["spurious_logits"])
        swapped = invariance.intervention(labels, outputs["logits"], outputs["spurious_logits"], weights)
        return invariance.mean(spurious, weights * outputs["has_spurious"]) + self.penalty_weight * epoch**1.6 * swapped
