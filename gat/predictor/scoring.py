"""The scores that suit each kind of label. With several label columns, a score is the mean of theirs."""

import statistics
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
from gat.tables.texts import quoted

MAX_SCORED_APART, LEAST_RANKED = 12, 5


def scores(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target]) -> Scores:
    """The main score comes first. One that the labels leave undefined, as one class does ROC-AUC, is left out."""
    apart = [_of_column(prediction, labels, targets, index) for index in range(len(targets))]
    unranked_last = sorted(apart, key=lambda each: ACCURACY in each and ROC_AUC not in each)
    every = {score: None for each in unranked_last for score in each}
    results = {score: summarise([each for each in apart if score in each])["mean"][score] for score in every}
    if sum(target.is_yes_or_no for target in targets) > 1:
        flags = np.isfinite(labels) & [target.is_yes_or_no for target in targets]
        results[MICRO_F1] = f1(labels[flags], prediction.values[flags], "binary")
    return results


def main_score(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target]) -> float | None:
    """Returns the first of the `scores`, without the work of the others, or None if the labels leave it undefined."""
    found = []
    for index, target in enumerate(targets):
        known = np.isfinite(labels[:, index])
        true, predicted = labels[known, index], prediction.values[known, index]
        if not len(true) or bool(target.classes) != bool(targets[0].classes):
            continue
        if not target.classes:
            found.append(float(np.square(predicted - true).mean()) ** 0.5)
        elif targets[0].width > 2:
            found.append(float((true == predicted).mean()))
        elif classes := _ranked_classes(true, target):
            chances = prediction.probabilities[index][known]
            found.append(statistics.fmean(roc_auc(true == each, chances[:, each]) for each in classes))
    return statistics.fmean(found) if found else None


def ranks_too_few(labels: np.ndarray, targets: Sequence[Target]) -> bool:
    """Returns whether the main score is a ROC-AUC that rests on too few rows of a class to have a margin of error."""
    sizes = [
        min((values == 0).sum(), (values == 1).sum())
        for values, each in zip(labels.T, targets, strict=True)
        if each.width == 2
    ]
    return targets[0].width == 2 and sum(sizes) < LEAST_RANKED


def at_threshold(predicted: np.ndarray, true: np.ndarray, target: Target, threshold: float) -> dict[str, float]:
    """Returns the positive class's threshold, given the second's, and its precision and recall where they exist."""
    positive = (target.classes or []).index(target.positive or "")
    found = {"threshold": threshold if positive else 1 - threshold}
    for name, among, other in (("precision", predicted, true), ("recall", true, predicted)):
        if (among == positive).any():
            found[name] = float(np.mean(other[among == positive] == positive))
    return found


def scores_apart(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target]) -> dict[str, Scores]:
    """Each column's own scores, where there are a few."""
    if not 1 < len(targets) <= MAX_SCORED_APART:
        return {}
    return {f"test: {each.column}": _of_column(prediction, labels, targets, i) for i, each in enumerate(targets)}


def undefined(labels: np.ndarray, targets: Sequence[Target]) -> list[str]:
    """Returns a sentence on each column of classes whose test rows leave ROC-AUC undefined."""
    return [
        f"ROC-AUC is undefined for {quoted(target.column)}: the test rows do not hold two of its classes, so accuracy "
        "says nothing either. Label more rows of the rarer class, or choose another split."
        for values, target in zip(labels.T, targets, strict=True)
        if target.classes and not _ranked_classes(values[np.isfinite(values)], target)
    ]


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
    if not (classes := _ranked_classes(true, target)):
        return decided
    chances = prediction.probabilities[index][known]
    ranked = summarise([ranking_scores(chances[:, each], true == each) for each in classes])["mean"]
    return ranked | decided if target.width == 2 else decided | ranked


def _ranked_classes(true: np.ndarray, target: Target) -> list[int]:
    """Returns the classes that are ranked, each against the rest: the positive one of two, or else all that occur."""
    assert target.classes
    wanted = range(target.width) if target.width > 2 else [target.classes.index(target.positive or target.classes[1])]
    return [each for each in wanted if 0 < np.count_nonzero(true == each) < len(true)]
