"""Accuracy, Matthews correlation and ROC-AUC from logits, and how well chosen edges match a motif."""

import statistics
from typing import Any

import keras
import numpy as np

from gat.data.graph_data import GraphData
from gat.models.ciga import Subgraph
from gat.recipes.step_metrics import BinnedAUC, Matthews
from gat.runs.scores import MCC, ROC_AUC, Score, Scores, matthews, roc_auc

MOTIF_RECALL = Score("motif_recall", "motif chosen", better="higher", percent=True)
MOTIF_AUC = Score("motif_auc", "motif AUC", better="higher")


def new_metric(score: Score, classes: int) -> keras.Metric:
    if score == ROC_AUC:
        return BinnedAUC(2000, name=score.name)
    return Matthews(classes) if score == MCC else keras.metrics.SparseCategoricalAccuracy(score.name)


def exact(score: Score, labels: np.ndarray, logits: np.ndarray) -> float:
    """Returns the score to report, which the metric of `new_metric` may only estimate."""
    if score == ROC_AUC:
        return roc_auc(labels == 1, logits[:, 1] - logits[:, 0])
    predicted = logits.argmax(axis=1)
    return matthews(labels, predicted) if score == MCC else float(np.mean(labels == predicted))


def motif_match(graphs: list[GraphData], subgraphs: list[Subgraph]) -> Scores:
    """Returns the share of the motif's edges that were chosen, and the edges' ROC-AUC, as means over graphs."""
    pairs: Any = [(data.edge_data["motif"], each) for data, each in zip(graphs, subgraphs, strict=True)]
    return {
        MOTIF_RECALL: statistics.fmean(each.chosen[motif].mean() for motif, each in pairs),
        MOTIF_AUC: statistics.fmean(roc_auc(motif, each.scores) for motif, each in pairs),
    }
