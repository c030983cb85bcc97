"""What is chosen on validation rows once the models are trained: their weights in a blend, and thresholds."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gat.predictor import objective
from gat.tables.targets import Target

DRAWS, LEAST_WEIGHT = 200, 0.1
PULL = 50  # in rows' losses, for a squared distance of 1 from equal weights
LEAST_OF_A_CLASS = 5  # validation rows, for a threshold


def blend(members: Mapping[str, np.ndarray], losses: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
    """Returns a weight for each member, given its estimates and a function from estimates to each row's loss.

    A few rows cannot tell close members apart, and equal weights then do best. So a penalty pulls towards those, and
    the best weights of many resamplings of the rows are averaged. A clearly worse member still gets none.
    """
    steps = 10 if len(members) <= 3 else 5
    grid = np.array([each for each in itertools.product(range(steps + 1), repeat=len(members)) if sum(each) == steps])
    grid, stacked = grid[::-1] / steps, np.array(list(members.values()))  # a tie goes to the first member
    table = np.array([losses(np.tensordot(weights, stacked, 1)) for weights in grid])
    counts = np.random.default_rng(0).exponential(size=(table.shape[1], DRAWS))
    penalties = PULL * table.mean(axis=1).min() * np.square(grid - 1 / len(members)).sum(axis=1)
    weights = grid[(table @ counts + penalties[:, None]).argmin(axis=0)].mean(axis=0)
    weights[weights < LEAST_WEIGHT] = 0
    return dict(zip(members, (weights / weights.sum()).tolist(), strict=True))


def squared_errors(estimates: np.ndarray, labels: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
    """Returns each row's squared error over its known labels: Brier's score for classes, and in deviations else."""
    total = np.zeros(len(labels))
    for own, values, target in zip(objective.by_target(estimates, targets), labels.T, targets, strict=True):
        errors = (
            own - (values[:, None] == np.arange(target.width))
            if target.classes
            else (own - values[:, None]) / target.scale
        )
        total += np.where(np.isfinite(values), np.square(errors).sum(axis=1), 0)
    return total


def thresholds(estimates: np.ndarray, labels: np.ndarray, targets: Sequence[Target]) -> list[float | None]:
    """Returns, for each label of two classes, the probability of the second above which it is predicted."""
    found: list[float | None] = []
    for own, values, target in zip(objective.by_target(estimates, targets), labels.T, targets, strict=True):
        known = np.isin(values, (0, 1))
        found.append(_threshold(own[known, 1], values[known] == 1) if target.width == 2 else None)
    return found


def _threshold(chances: np.ndarray, is_second: np.ndarray) -> float:
    """Returns the threshold with the best macro-F1, or of several equally good ones the nearest to a half."""
    distinct, groups = np.unique(chances, return_inverse=True)
    seconds, count = int(is_second.sum()), len(chances)
    if min(seconds, count - seconds) < LEAST_OF_A_CLASS or len(distinct) < 2:
        return 0.5
    below, missed = np.cumsum(np.bincount(groups))[:-1], np.cumsum(np.bincount(groups, is_second))[:-1]
    f1 = (seconds - missed) / (seconds + count - below) + (below - missed) / (count - seconds + below)
    cuts = np.where((distinct[:-1] < 0.5) & (distinct[1:] > 0.5), 0.5, (distinct[:-1] + distinct[1:]) / 2)
    best = cuts[f1 == f1.max()]
    return float(best[np.abs(best - 0.5).argmin()])
