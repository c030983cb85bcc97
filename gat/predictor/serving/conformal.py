"""Intervals and sets of classes that hold the label at a stated rate, by split conformal prediction.

The errors come from rows that were not trained on and chose nothing. The rate holds for rows that are drawn as those
were (Vovk et al. 2005; for nodes, Huang et al. 2023).
"""

import math
from collections.abc import Sequence

import numpy as np

from gat.predictor.objective import Prediction
from gat.tables.targets import Target

UNKNOWN_CLASS = 2.0  # the error of a row whose class the model has no output for


def errors(prediction: Prediction, labels: np.ndarray, targets: Sequence[Target]) -> list[np.ndarray]:
    """Returns, for each target, the sorted errors of the rows that have that label."""
    found = []
    for number, target in enumerate(targets):
        known = np.flatnonzero(np.isfinite(labels[:, number]))
        true, own = labels[known, number], prediction.at(known)
        if target.classes:
            table = np.column_stack([_errors_of_classes(own, number), np.full(len(true), UNKNOWN_CLASS)])
            found.append(np.sort(table[np.arange(len(true)), np.minimum(true, target.width).astype(int)]))
        else:
            found.append(np.sort(np.abs(own.values[:, number] - true)))
    return found


def limit(sorted_errors: np.ndarray, coverage: float) -> float:
    """Returns the error that a new row stays within at this rate. It is infinite if there are too few errors to say."""
    rank = math.ceil(round((len(sorted_errors) + 1) * coverage, 9))
    return float(sorted_errors[rank - 1]) if rank <= len(sorted_errors) else math.inf


def rows_needed(coverage: float) -> int:
    return math.ceil(round(coverage / (1 - coverage), 9))


def sets(prediction: Prediction, number: int, most_error: float) -> np.ndarray:
    """Returns (rows, classes) booleans for one target. A set always holds the predicted class."""
    return _errors_of_classes(prediction, number) <= most_error


def _errors_of_classes(prediction: Prediction, number: int) -> np.ndarray:
    """Returns the error that each class would be, were it the label: 0 if it is predicted, and else 1 − its chance."""
    chances = prediction.probabilities[number]
    return np.where(prediction.values[:, [number]] == np.arange(chances.shape[1]), 0, 1 - chances)
