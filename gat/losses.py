"""Losses."""

from typing import Any

import keras
from keras import ops

from gat.graph import Tensor
from gat.ops.scaled_error import scaled_errors

__all__ = ["MeanAbsoluteScaledError"]


@keras.saving.register_keras_serializable(package="gat")
class MeanAbsoluteScaledError(keras.losses.Loss):
    """Σ|y − ŷ| / max(Σ|y − ȳ|, 1e-7) over a graph's nodes, averaged over columns and then graphs.

    ȳ is the graph's own mean target, so predicting it scores 1 whatever the targets' scale. Sample
    weights enter both sums and the mean, so a node of weight 0 has no effect. In a `GraphModel` each
    graph of a batch is scaled by itself; anywhere else the batch is taken as one graph. An instance
    also serves in the `metrics` of a `GraphModel`, which makes it `gat.metrics.MeanAbsoluteScaledError`.

    Args:
        reduction: Over graphs: "sum_over_batch_size" (their mean), "sum", or None.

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
