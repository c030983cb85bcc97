"""Keras metrics that choose a run's best epoch. They run inside the compiled step, where scikit-learn cannot.

All take logits. Tests hold them to the functions of `gat.runs.scores`.
"""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.runs.scores import ACCURACY, MACRO_F1, MCC, ROC_AUC, Score, Scores
from gat.system.built_in import built_in

LOG_RANK = Score("log_rank", "mean log rank", better="lower")
BINS, BINS_PER_UNIT = 1024, 16  # of a link's logit


@built_in
class WholeGraphAUC(keras.metrics.Metric):
    """The exact ROC-AUC of two logits against one-hot labels. It sorts the rows, so it scores only the last batch."""

    def __init__(self) -> None:
        super().__init__(name=ROC_AUC.name)
        self.area = self.add_variable((), "zeros", name="area")

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        margins, members = y_pred[:, 1] - y_pred[:, 0], ops.cast(y_true, "float32") * _counted(sample_weight)
        negatives = ops.sort(ops.where(members[:, 0] > 0, margins, float("inf")))
        below = sum(ops.cast(ops.searchsorted(negatives, margins, side), "float32") for side in ("left", "right")) / 2
        self.area.assign(ops.divide_no_nan(ops.sum(below * members[:, 1]), ops.prod(ops.sum(members, axis=0))))

    def result(self) -> Tensor:
        return self.area.value


@built_in
class BinnedAUC(keras.metrics.AUC):
    """Keras's estimate of ROC-AUC over many batches, for two logits against class numbers."""

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        margin = y_pred[:, 1] - y_pred[:, 0]  # a sigmoid would put all confident predictions in one bin
        super().update_state(y_true, 0.5 + 0.5 * ops.softsign(margin / 2), sample_weight)


@built_in
class MacroF1(keras.metrics.Metric):
    """The mean over the classes of 2·TP / (2·TP + FP + FN), against rows of 0 and 1.

    With several labels to a node, those with a logit above 0 are predicted, and every class counts. With one, the
    highest logit is, and a class counts if a node has it or is predicted to.
    """

    def __init__(self, classes: int, several_labels: bool) -> None:
        super().__init__(name=MACRO_F1.name)
        self.several_labels = several_labels
        self.counts = self.add_variable((2, classes), "zeros", name="counts")  # 2·TP, and 2·TP + FP + FN

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        predicted = y_pred > 0 if self.several_labels else ops.one_hot(ops.argmax(y_pred, axis=1), y_pred.shape[1])
        actual, predicted = (ops.cast(each, "float32") * _counted(sample_weight) for each in (y_true, predicted))
        self.counts.assign_add(ops.sum(ops.stack([2 * actual * predicted, actual + predicted]), axis=1))

    def result(self) -> Tensor:
        hits, totals = ops.unstack(self.counts.value)
        by_class = ops.divide_no_nan(hits, totals)
        if self.several_labels:
            return ops.mean(by_class)
        return ops.divide_no_nan(ops.sum(by_class), ops.sum(ops.sign(totals)))


@built_in
class Matthews(keras.metrics.Metric):
    """For any number of classes (Gorodkin, 2004). It is 0 where the labels or the predictions are all alike."""

    def __init__(self, classes: int) -> None:
        super().__init__(name=MCC.name)
        self.confusion = self.add_variable((classes, classes), "zeros", name="confusion")

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        actual, predicted = (ops.one_hot(each, y_pred.shape[1]) for each in (y_true, ops.argmax(y_pred, axis=1)))
        actual = actual if sample_weight is None else actual * ops.cast(sample_weight, actual.dtype)[:, None]
        self.confusion.assign_add(ops.matmul(ops.transpose(actual), predicted))

    def result(self) -> Tensor:
        counts = self.confusion.value
        total, actual, predicted = ops.sum(counts), ops.sum(counts, axis=1), ops.sum(counts, axis=0)
        spread = ops.sqrt(ops.sum(actual * (total - actual))) * ops.sqrt(ops.sum(predicted * (total - predicted)))
        correct = ops.sum(counts * ops.eye(counts.shape[0]))
        return ops.divide_no_nan(correct * total - ops.sum(actual * predicted), spread)


@built_in
class MeanLogRank(keras.metrics.Metric):
    """The mean of log(rank) over the links, each against all negatives. Logits in one bin count as ties.

    It stops the training of links: the loss is a poor guide to the ranking, and MRR leaps with single negatives.
    """

    def __init__(self) -> None:
        super().__init__(name=LOG_RANK.name)
        self.counts = self.add_variable((2 * BINS,), "zeros", name="counts")  # of the negatives, and of the links

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        bins = ops.cast(ops.clip(BINS / 2 - BINS_PER_UNIT * ops.nan_to_num(y_pred[:, 0]), 0, BINS - 1), "int32")
        weights = ops.ones_like(y_pred[:, 0]) if sample_weight is None else ops.reshape(sample_weight, (-1,))
        self.counts.assign_add(ops.segment_sum(weights, bins + BINS * ops.cast(y_true[:, 0], "int32"), 2 * BINS))

    def result(self) -> Tensor:
        negatives, links = ops.split(self.counts.value, 2)
        return ops.divide_no_nan(ops.sum(links * ops.log1p(ops.cumsum(negatives) - negatives / 2)), ops.sum(links))


def evaluate(model: keras.Model, data: Any, *scores: Score, **options: Any) -> Scores:
    """Returns some scores on `data`, from the metrics that the model was compiled with."""
    logs = model.evaluate(data, verbose=0, return_dict=True, **options)
    return {score: logs[score.name] for score in scores}


def compile_for_classes(model: keras.Model, optimizer: keras.Optimizer) -> None:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=[keras.metrics.SparseCategoricalAccuracy(ACCURACY.name)])


def compile_for_links(model: keras.Model, optimizer: keras.Optimizer) -> None:
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True), metrics=[MeanLogRank()])


def _counted(sample_weight: Tensor | None) -> Tensor:
    """Returns a column with 1 for each row that counts, and 0 for the others."""
    return 1.0 if sample_weight is None else ops.cast(ops.not_equal(sample_weight, 0), "float32")[:, None]
