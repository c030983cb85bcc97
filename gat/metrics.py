"""Metrics."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.errors import InputError
from gat.ops.scaled_error import scaled_errors
from gat.pairs.ranking import link_ranking
from gat.system import keras_hooks
from gat.system.built_in import built_in

__all__ = ["MeanAbsoluteScaledError", "MicroF1", "link_ranking"]


@built_in
@keras.saving.register_keras_serializable(package="gat")
class MicroF1(keras.metrics.Metric):
    """2·TP / (2·TP + FP + FN) for multi-label logits, with the counts pooled over all batches.

    A label is predicted where its logit is above 0. With no positive on either side the score is 0.

    Examples:
        >>> float(MicroF1()([1, 1, 0], [0.3, 2.0, -1.0]))
        1.0
    """

    def __init__(self, name: str = "micro_f1", dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)
        keras_hooks.set_direction(self, "up")
        self.counts = self.add_variable((2,), "zeros", name="counts")  # TP, and FP + FN

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        actual, predicted = (_columns(ops.convert_to_tensor(y)) for y in (y_true, y_pred))
        if actual.shape[-1] != predicted.shape[-1]:
            raise InputError(
                f"Labels have {actual.shape[-1]} columns and logits {predicted.shape[-1]}. Use 0/1 labels."
            )
        actual, predicted = ops.cast(actual, self.dtype) > 0.5, ops.cast(predicted, self.dtype) > 0
        weights = ops.cast(ops.convert_to_tensor(1.0 if sample_weight is None else sample_weight), self.dtype)
        while len(weights.shape) < len(actual.shape):
            weights = weights[..., None]
        outcomes = ops.logical_and(actual, predicted), ops.logical_xor(actual, predicted)
        self.counts.assign_add(ops.stack([ops.sum(ops.cast(each, self.dtype) * weights) for each in outcomes]))

    def result(self) -> Tensor:
        hits, misses = ops.unstack(self.counts.value)
        return ops.divide_no_nan(2 * hits, 2 * hits + misses)


@built_in
@keras.saving.register_keras_serializable(package="gat", name="MeanAbsoluteScaledErrorMetric")
class MeanAbsoluteScaledError(keras.metrics.Mean):
    """The mean over all graphs of `gat.losses.MeanAbsoluteScaledError`."""

    def __init__(self, name: str = "mase", dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)
        keras_hooks.set_direction(self, "down")

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        super().update_state(*scaled_errors(y_true, y_pred, sample_weight, self.dtype))


def _columns(x: Tensor) -> Tensor:
    return x[:, None] if len(x.shape) == 1 else x
