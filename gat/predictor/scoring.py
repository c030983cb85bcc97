"""The scores that suit each kind of label. With several label columns, a score is the mean of theirs."""

from collections.abc import Sequence

import numpy as np

from gat.predictor.objective import Prediction
from gat.recipes.scores import ACCURACY, AVERAGE_PRECISION, MACRO_F1, MAE, MICRO_F1, R2, RMSE, ROC_AUC
from gat.runs.scores import Scores, summarise
from gat.tables.targets import Target

MAX_SCORED_APART = 12


def scores(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target]) -> Scores:
    """The main score comes first. One that the labels leave undefined, as one class does ROC-AUC, is left out."""
    apart = [_of_column(prediction, labels, targets, index) for index in range(len(targets))]
    every = {score: None for each in apart for score in each}
    results = {score: summarise([each for each in apart if score in each])["mean"][score] for score in every}
    if sum(target.is_yes_or_no for target in targets) > 1:
        flags = np.isfinite(labels) & [target.is_yes_or_no for target in targets]
        hits = (prediction.values * labels)[flags].sum()
        results[MICRO_F1] = float(2 * hits / max((prediction.values + labels)[flags].sum(), 1))
    return results


def scores_apart(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target]) -> dict[str, Scores]:
    """Each column's own scores, where there are a few."""
    if not 1 < len(targets) <= MAX_SCORED_APART:
        return {}
    return {f"test: {each.column}": _of_column(prediction, labels, targets, i) for i, each in enumerate(targets)}


def ranking_scores(scored: np.ndarray, is_positive: np.ndarray) -> tuple[float, float]:
    """ROC-AUC and average precision, with ties as in scikit-learn. There must be rows of both kinds."""
    groups = np.unique(-scored, return_inverse=True)[1]
    hits, misses = (np.bincount(groups, each) for each in (is_positive, ~is_positive))
    found = np.cumsum(hits)
    area = (misses * (found - hits / 2)).sum() / found[-1] / misses.sum()
    return float(area), float((hits * found / (found + np.cumsum(misses))).sum() / found[-1])


def _of_column(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target], index: int) -> Scores:
    known, target = np.isfinite(labels[:, index]), targets[index]
    true, predicted = labels[known, index], prediction.values[known, index]
    if not len(true):
        return {}
    if not target.classes:
        squared = float(np.square(predicted - true).mean())
        fit = {R2: 1 - squared / float(true.var())} if np.ptp(true) else {}
        return {RMSE: squared**0.5, MAE: float(np.abs(predicted - true).mean()), **fit}

    def counts(classes: np.ndarray) -> np.ndarray:
        return np.bincount(classes.astype(int), minlength=target.width)

    totals = counts(true) + counts(predicted)
    f1 = 2 * counts(true[true == predicted])[totals > 0] / totals[totals > 0]
    decided = {ACCURACY: float((true == predicted).mean()), MACRO_F1: float(f1.mean())}
    if not np.ptp(true):
        return decided
    chances = prediction.probabilities[index][known]
    classes = [1] if target.is_yes_or_no else np.unique(true).astype(int)  # each against the rest
    area, precision = np.mean([ranking_scores(chances[:, each], true == each) for each in classes], axis=0)
    ranked = {ROC_AUC: float(area), AVERAGE_PRECISION: float(precision)}
    return ranked | decided if target.width == 2 else decided | ranked
