"""The baseline for whole graphs: ridge or logistic regression on a row of numbers for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from gat.predictor.objective import Prediction
from gat.tables.splits import Masks
from gat.tables.targets import Target

PENALTIES = 10 ** np.arange(4, -2.1, -0.5)
MAX_STEPS = 150  # for each penalty, which starts from the weights of the one before


def predict(x: Any, labels: np.ndarray, targets: Sequence[Target], masks: Masks) -> Prediction:
    """Each target has a model of its own, with the penalty that suits the validation rows. `x` may be sparse."""
    estimates = []
    for values, target in zip(labels.T, targets, strict=True):
        column = values[:, None]
        goals = column == np.arange(target.width) if target.classes else (column - target.centre) / target.scale
        train, validation = (np.flatnonzero(masks[name] & np.isfinite(values)) for name in ("train", "validation"))
        held_out, weights = x[validation], np.zeros((x.shape[1] + 1, target.width))
        least, best = np.inf, weights
        for penalty in PENALTIES:
            weights = fit(x[train], goals[train], penalty, weights)
            cost = _loss(_apply(held_out, weights), goals[validation])[0]
            if cost > 1.02 * least:  # it overfits from here on
                break
            if cost < least:
                least, best = cost, weights
        outputs = _apply(x, best)
        estimates.append(
            scipy.special.softmax(outputs, axis=1) if target.classes else outputs * target.scale + target.centre
        )
    return Prediction.of(estimates, targets)


def fit(x: Any, goals: np.ndarray, penalty: float, start: np.ndarray) -> np.ndarray:
    """The weights, and a last row of biases, that minimise the summed loss plus penalty / 2 · Σw².

    `goals` are one column of numbers, or one-hot classes.
    """
    transposed = x.T

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        loss, slopes = _loss(_apply(x, weights), goals)
        gradient = np.vstack([transposed @ slopes + penalty * weights[:-1], slopes.sum(axis=0)])
        return loss + penalty / 2 * np.square(weights[:-1]).sum(), gradient.ravel()

    options = {"maxiter": MAX_STEPS, "ftol": 1e-7}
    return scipy.optimize.minimize(cost, start.ravel(), method="L-BFGS-B", jac=True, options=options).x.reshape(
        start.shape
    )


def _apply(x: Any, weights: np.ndarray) -> np.ndarray:
    return x @ weights[:-1] + weights[-1]


def _loss(outputs: np.ndarray, goals: np.ndarray) -> tuple[float, np.ndarray]:
    """Half the squared error, or the cross-entropy; and its slope in each output."""
    if goals.shape[1] == 1:
        return float(np.square(outputs - goals).sum() / 2), outputs - goals
    logs = outputs - np.logaddexp.reduce(outputs, axis=1, keepdims=True)
    return -float((logs * goals).sum()), np.exp(logs) - goals
