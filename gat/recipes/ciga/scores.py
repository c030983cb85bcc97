"""Accuracy, Matthews correlation and ROC-AUC from logits, and how well chosen edges match a motif."""

import statistics
from typing import Any

import keras
import numpy as np
import scipy.stats
from keras import ops

from gat.data.graph import Tensor
from gat.data.graph_data import GraphData
from gat.models.ciga import Subgraph
from gat.recipes.scores import MCC, ROC_AUC
from gat.runs.scores import Score, Scores

MOTIF_RECALL = Score("motif_recall", "motif chosen", better="higher", percent=True)
MOTIF_AUC = Score("motif_auc", "motif AUC", better="higher")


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


class BinnedAUC(keras.metrics.AUC):
    """Keras's running estimate, for two logits. It only picks the epoch."""

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        margin = y_pred[:, 1] - y_pred[:, 0]  # a sigmoid would put all confident predictions in one bin
        super().update_state(y_true, 0.5 + 0.5 * ops.softsign(margin / 2), sample_weight)


def new_metric(score: Score, classes: int) -> keras.Metric:
    if score == ROC_AUC:
        return BinnedAUC(2000, name=score.name)
    return Matthews(classes) if score == MCC else keras.metrics.SparseCategoricalAccuracy(score.name)


def exact(score: Score, labels: np.ndarray, logits: np.ndarray) -> float:
    if score == ROC_AUC:
        return roc_auc(labels == 1, logits[:, 1] - logits[:, 0])
    return float(new_metric(score, logits.shape[1])(*map(ops.convert_to_tensor, (labels, logits))))


def roc_auc(positive: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive scores above a negative, with a tie as half."""
    count = positive.sum()
    return float((scipy.stats.rankdata(scores)[positive].mean() - (count + 1) / 2) / (len(scores) - count))


def motif_match(graphs: list[GraphData], subgraphs: list[Subgraph]) -> Scores:
    """Means over graphs: the share of the motif's edges that were chosen, and the AUC of the edges' scores."""
    pairs: Any = [(data.edge_data["motif"], each) for data, each in zip(graphs, subgraphs, strict=True)]
    return {
        MOTIF_RECALL: statistics.fmean(each.chosen[motif].mean() for motif, each in pairs),
        MOTIF_AUC: statistics.fmean(roc_auc(motif, each.scores) for motif, each in pairs),
    }
