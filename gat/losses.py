"""Losses."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.errors import InputError, check_positive
from gat.ops import invariance
from gat.ops.scaled_error import scaled_errors
from gat.ops.sums import summing_dtype
from gat.system.built_in import built_in

__all__ = ["MeanAbsoluteScaledError", "SpuriousHinge", "SupervisedContrastive"]


@built_in
@keras.saving.register_keras_serializable(package="gat")
class MeanAbsoluteScaledError(keras.losses.Loss):
    """Σ|y − ŷ| / max(Σ|y − ȳ|, 1e-7) over a graph's nodes, averaged over columns and then graphs.

    ȳ is the graph's own mean target, so predicting it scores 1 whatever the targets' scale. Sample
    weights enter both sums and the mean, so a node of weight 0 has no effect. In a `GraphModel` each
    graph of a batch is scaled by itself. Anywhere else the batch is taken as one graph, unless the weights
    are (N, graphs), with each node's in its own graph's column. An instance also serves in the `metrics`
    of a `GraphModel`, which makes it `gat.metrics.MeanAbsoluteScaledError`.

    Args:
        reduction: Over graphs: "sum_over_batch_size" (their mean), "sum", or None.

    Examples:
        >>> round(float(MeanAbsoluteScaledError()([0, 0, 1, 7], [1, 1, 2, 8])), 3)
        0.4
    """

    def __init__(
        self, reduction: str | None = "sum_over_batch_size", name: str = "mean_absolute_scaled_error", dtype: Any = None
    ) -> None:
        super().__init__(name=name, reduction=reduction, dtype=dtype)

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        # Keras would apply the weights afterwards, but the scale depends on them.
        errors, present = scaled_errors(y_true, y_pred, sample_weight, self.dtype)
        if self.reduction in (None, "none"):
            return errors
        return ops.sum(errors) if self.reduction == "sum" else ops.divide_no_nan(ops.sum(errors), ops.sum(present))

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return scaled_errors(y_true, y_pred, None, self.dtype)[0]


@built_in
@keras.saving.register_keras_serializable(package="gat")
class SupervisedContrastive(keras.losses.Loss):
    """Draws together the vectors of one class (Khosla et al., 2020), as CIGA does.

    It takes (B,) class numbers and (B, F) vectors z, and scales those to length 1. With P(a) the rest of a's class,

        loss = −mean_a mean_(p in P(a)) log( exp(z_a·z_p / τ) / Σ_(k ≠ a) exp(z_a·z_k / τ) ).

    An anchor a with no such row is skipped, so a batch without a pair gives 0. Sample weights weigh the anchors, and
    a row of weight 0 plays no part.

    Args:
        temperature: τ. A lower one sharpens the softmax.
        normalize: Without it, z keeps its length.

    Call it with `mistakes=`, (B,) booleans that say where another model was wrong, for the sampling of Zhang et al.
    (2022): only the mistakes are then positives, and only the other rows negatives.

    Examples:
        >>> round(float(SupervisedContrastive()([0, 0, 1], [[1.0, 0.0], [2.0, 0.0], [0.0, 1.0]])), 4)  # log(1 + 1/e)
        0.3133
    """

    def __init__(
        self,
        temperature: float = 1.0,
        name: str = "supervised_contrastive",
        dtype: Any = None,
        *,
        normalize: bool = True,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        check_positive("temperature", temperature)
        self.temperature, self.normalize = temperature, normalize

    def __call__(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None, *, mistakes: Tensor | None = None
    ) -> Tensor:
        z = ops.cast(ops.convert_to_tensor(y_pred), summing_dtype(self.dtype))
        if len(z.shape) != 2:
            raise InputError(f"The contrastive loss takes vectors of shape (rows, width); got {tuple(z.shape)}.")
        labels, weights = _classes_and_weights(y_true, sample_weight, z)
        wrong = None if mistakes is None else _classes_and_weights(mistakes, None, z)[0] > 0
        return invariance.contrastive(labels, z, weights, self.temperature, wrong, self.normalize)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "temperature": self.temperature, "normalize": self.normalize}


@built_in
@keras.saving.register_keras_serializable(package="gat")
class SpuriousHinge(keras.losses.Loss):
    """CIGAv2's hinge: the spurious head's mean cross-entropy, over the rows where it is above the invariant head's.

    It takes (B,) class numbers, and both heads' logits: `(invariant, spurious)`, or those stacked as (B, 2, classes).
    With no such row it is 0. The invariant logits get no gradient.

    Examples:
        >>> round(float(SpuriousHinge()([0, 0], ([[5.0, 0.0], [0.0, 5.0]], [[0.0, 0.0], [3.0, 0.0]]))), 4)  # log 2
        0.6931
    """

    def __init__(self, name: str = "spurious_hinge", dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)

    def __call__(self, y_true: Tensor, y_pred: Any, sample_weight: Tensor | None = None) -> Tensor:
        if isinstance(y_pred, tuple):
            y_pred = ops.stack([ops.convert_to_tensor(each) for each in y_pred], axis=1)
        logits = ops.cast(ops.convert_to_tensor(y_pred), summing_dtype(self.dtype))
        if len(logits.shape) != 3 or logits.shape[1] != 2 or logits.shape[2] == 1:
            raise InputError(
                "The hinge takes `(invariant, spurious)` logits with a column for each class, or those stacked as "
                f"(rows, 2, classes); got {tuple(logits.shape)}."
            )
        labels, weights = _classes_and_weights(y_true, sample_weight, logits)
        return invariance.hinge(labels, logits[:, 0], logits[:, 1], weights)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name}


def _classes_and_weights(labels: Tensor, weights: Tensor | None, rows: Tensor) -> tuple[Tensor, Tensor]:
    labels = ops.convert_to_tensor(labels)
    if tuple(labels.shape[1:]) not in ((), (1,)) or len({*labels.shape[:1], rows.shape[0]} - {None}) > 1:
        raise InputError(f"Give a class number for each of the {rows.shape[0]} rows; got shape {tuple(labels.shape)}.")
    labels = ops.cast(ops.reshape(labels, (-1,)), "int32")
    weights = ops.ones_like(labels) if weights is None else ops.reshape(ops.convert_to_tensor(weights), (-1,))
    return labels, ops.cast(weights, rows.dtype)
