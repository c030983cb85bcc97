"""Exact scores of a whole graph's nodes. Labels are rows of 0 and 1, and predictions are logits."""

from typing import Literal

import keras
from keras import ops

from gat.data.graph import Tensor


class WholeGraphAUC(keras.metrics.Metric):
    """The chance that a node of class 1 scores above one of class 0, with a tie as half.

    Keras's `AUC` bins the scores. This one sorts them, so it scores only the last batch.
    """

    def __init__(self) -> None:
        super().__init__(name="roc_auc")
        self.area = self.add_variable((), "zeros", name="area")

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        margins, members = y_pred[:, 1] - y_pred[:, 0], ops.cast(y_true, "float32") * _counted(sample_weight)
        negatives = ops.sort(ops.where(members[:, 0] > 0, margins, float("inf")))
        below = sum(ops.cast(ops.searchsorted(negatives, margins, side), "float32") for side in ("left", "right")) / 2
        self.area.assign(ops.divide_no_nan(ops.sum(below * members[:, 1]), ops.prod(ops.sum(members, axis=0))))

    def result(self) -> Tensor:
        return self.area.value


class F1(keras.metrics.Metric):
    """2·TP / (2·TP + FP + FN), pooled over the classes ("micro") or averaged over them ("macro").

    With several labels to a node, those with a logit above 0 are predicted, and every class counts. With one, the
    highest logit is, and a class counts if a node has it or is predicted to. Both are as in scikit-learn.
    """

    def __init__(self, average: Literal["micro", "macro"], classes: int, several_labels: bool) -> None:
        super().__init__(name=f"{average}_f1")
        self.average, self.several_labels = average, several_labels
        self.counts = self.add_variable((2, classes), "zeros", name="counts")  # 2·TP, and 2·TP + FP + FN

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        predicted = y_pred > 0 if self.several_labels else ops.one_hot(ops.argmax(y_pred, axis=1), y_pred.shape[1])
        actual, predicted = (ops.cast(each, "float32") * _counted(sample_weight) for each in (y_true, predicted))
        self.counts.assign_add(ops.sum(ops.stack([2 * actual * predicted, actual + predicted]), axis=1))

    def result(self) -> Tensor:
        hits, totals = ops.unstack(self.counts.value)
        if self.average == "micro":
            return ops.divide_no_nan(ops.sum(hits), ops.sum(totals))
        by_class = ops.divide_no_nan(hits, totals)
        if self.several_labels:
            return ops.mean(by_class)
        return ops.divide_no_nan(ops.sum(by_class), ops.sum(ops.sign(totals)))


def _counted(sample_weight: Tensor | None) -> Tensor:
    return 1.0 if sample_weight is None else ops.cast(ops.not_equal(sample_weight, 0), "float32")[:, None]
