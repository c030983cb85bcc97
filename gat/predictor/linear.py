"""The baseline for whole graphs: ridge or logistic regression on a row of numbers for each."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gat.predictor.objective import Prediction
from gat.tables.splits import Masks
from gat.tables.targets import Target

PENALTIES = 10 ** np.arange(4, -2.1, -0.5)  # λ in the summed loss plus λ/2 · Σw², strongest first
MAX_STEPS = 150  # for each penalty of a logistic regression, which starts from the weights of the one before


def predict(x: Any, labels: np.ndarray, targets: Sequence[Target], masks: Masks) -> Prediction:
    """Each target has a model of its own, with the penalty that suits the validation rows. `x` may be sparse."""
    x, estimates = x.astype(np.float64), []
    for values, target in zip(labels.T, targets, strict=True):
        train, validation = (np.flatnonzero(masks[name] & np.isfinite(values)) for name in ("train", "validation"))
        if target.classes:
            estimates.append(_probabilities(x, values, train, validation, target.width))
        elif len(train):
            estimates.append(_numbers(x, values, train, validation))
        else:
            estimates.append(np.full((len(values), 1), target.centre))
    return Prediction.of(estimates, targets)


def _numbers(x: Any, values: np.ndarray, train: np.ndarray, validation: np.ndarray) -> np.ndarray:
    """Returns ridge regression's (rows, 1) predictions."""
    from sklearn.linear_model import Ridge

    path = (Ridge(penalty).fit(x[train], values[train]).predict(x)[:, None] for penalty in PENALTIES)
    return _best(path, lambda predicted: np.square(predicted[validation, 0] - values[validation]).sum())


def _probabilities(x: Any, values: np.ndarray, train: np.ndarray, validation: np.ndarray, width: int) -> np.ndarray:
    """Returns logistic regression's (rows, width) probabilities. A class that no training row has gets 0."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    seen = np.unique(values[train]).astype(int)
    if len(seen) < 2:
        shares = np.eye(width)[seen[0]] if len(seen) else np.full(width, 1 / width)
        return np.tile(shares, (len(values), 1))

    def path() -> Iterator[np.ndarray]:
        model = LogisticRegression(max_iter=MAX_STEPS, tol=1e-6, warm_start=True)
        for penalty in PENALTIES:
            # Two classes share one row of weights, the difference of a softmax's two, which halves the penalty.
            model.C = (2 if len(seen) == 2 else 1) / penalty
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(x[train], values[train])
            chances = np.zeros((len(values), width))
            chances[:, seen] = model.predict_proba(x)
            yield chances

    rows = validation[np.isin(values[validation], seen)]
    return _best(path(), lambda chances: -np.log(chances[rows, values[rows].astype(int)] + 1e-300).sum())


def _best(path: Iterator[np.ndarray], validation_loss: Callable[[np.ndarray], float]) -> np.ndarray:
    """Returns the estimate with the least loss, out of those for ever weaker penalties."""
    best = next(path)
    least = validation_loss(best)
    for estimate in path:
        loss = validation_loss(estimate)
        if loss > 1.02 * least:  # it overfits from here on
            break
        if loss < least:
            least, best = loss, estimate
    return best
