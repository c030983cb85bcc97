"""The scores that suit each kind of label. With several label columns, a score is the mean of theirs."""

from collections.abc import Sequence

import numpy as np

from gat.predictor.objective import Prediction
from gat.runs.scores import (
    ACCURACY,
    AVERAGE_PRECISION,
    MACRO_F1,
    MAE,
    MICRO_F1,
    R2,
    RMSE,
    ROC_AUC,
    Scores,
    average_precision,
    f1,
    r2,
    roc_auc,
    summarise,
)
from gat.tables.targets import Target

MAX_SCORED_APART = 12


def scores(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target]) -> Scores:
    """The main score comes first. One that the labels leave undefined, as one class does ROC-AUC, is left out."""
    apart = [_of_column(prediction, labels, targets, index) for index in range(len(targets))]
    every = {score: None for each in apart for score in each}
    results = {score: summarise([each for each in apart if score in each])["mean"][score] for score in every}
    if sum(target.is_yes_or_no for target in targets) > 1:
        flags = np.isfinite(labels) & [target.is_yes_or_no for target in targets]
        results[MICRO_F1] = f1(labels[flags], prediction.values[flags], "binary")
    return results


def scores_apart(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target]) -> dict[str, Scores]:
    """Each column's own scores, where there are a few."""
    if not 1 < len(targets) <= MAX_SCORED_APART:
        return {}
    return {f"test: {each.column}": _of_column(prediction, labels, targets, i) for i, each in enumerate(targets)}


def ranking_scores(predicted: np.ndarray, is_positive: np.ndarray) -> Scores:
    """Returns ROC-AUC and average precision. There must be rows of both kinds."""
    return {ROC_AUC: roc_auc(is_positive, predicted), AVERAGE_PRECISION: average_precision(is_positive, predicted)}


def _of_column(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target], index: int) -> Scores:
    known, target = np.isfinite(labels[:, index]), targets[index]
    true, predicted = labels[known, index], prediction.values[known, index]
    if not len(true):
        return {}
    if not target.classes:
        errors = {RMSE: float(np.square(predicted - true).mean()) ** 0.5, MAE: float(np.abs(predicted - true).mean())}
        return errors | {R2: r2(true, predicted)} if np.ptp(true) else errors

    decided = {ACCURACY: float((true == predicted).mean()), MACRO_F1: f1(true, predicted, "macro")}
    if not np.ptp(true):
        return decided
    chances = prediction.probabilities[index][known]
    classes = [1] if target.is_yes_or_no else np.unique(true).astype(int)  # each against the rest
    ranked = summarise([ranking_scores(chances[:, each], true == each) for each in classes])["mean"]
    return ranked | decided if target.width == 2 else decided | ranked
