"""Finds the columns from which a label can be read off, such as a copy of it or another model's prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.tables.features import Feature
from gat.tables.targets import Target
from gat.tables.texts import quoted

# The share of a label's variance that one column must explain.
OF_CLASSES, OF_NUMBERS = 0.9, 0.75
MIN_ROWS, MAX_ROWS, MAX_CLASSES = 20, 20_000, 50
MAX_WORK, MAX_WARNINGS = 2 * 10**8, 5  # rows × columns × classes; past it, fewer rows are looked at


def warnings(x: Any, features: Sequence[Feature], labels: np.ndarray, targets: Sequence[Target]) -> list[str]:
    """`x` starts with the encoded `features`, and has the same rows as the (rows, targets) `labels`."""
    found = []
    work = max(len(features), 1) * max(sum(min(each.width, MAX_CLASSES) for each in targets), 1)
    for target, values in zip(targets, labels.T, strict=True):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(values)))
        rows = rows[: min(MAX_ROWS, max(MAX_WORK // work, MIN_ROWS))]
        if len(rows) < MIN_ROWS or not features or not np.ptp(values[rows]):
            continue
        wanted, sample, start = _as_columns(values[rows], target), scipy.sparse.csc_array(x[rows]), 0
        for feature in features:
            key = sample[:, start : (start := start + len(feature.names))] @ _weights(feature)
            if (share := _explained(key, wanted)) >= (OF_CLASSES if target.classes else OF_NUMBERS):
                found.append(
                    f"Warning: column {quoted(feature.column)} gives the label {quoted(target.column)} away: alone it "
                    f"explains {share:.0%} of it. Unless you will know it when you predict, leave it out with --ignore."
                )
    return found[:MAX_WARNINGS]


def _as_columns(values: np.ndarray, target: Target) -> np.ndarray:
    if not target.classes:
        return ((values - target.centre) / target.scale)[:, None]
    commonest = np.argsort(-np.bincount(values.astype(int)), kind="stable")[:MAX_CLASSES]
    return (values[:, None] == commonest).astype(np.float64)


def _weights(feature: Feature) -> np.ndarray:
    """They make one number of a feature's columns. An empty cell, and each category, gets a number of its own."""
    if feature.categories is None:
        return np.array([1.0, 1e6])[: len(feature.names)]
    return 1 + np.random.default_rng(0).random(len(feature.names))


def _explained(key: np.ndarray, wanted: np.ndarray) -> float:
    """Each row is guessed from the others with about the same key, so that a column of ids explains nothing."""
    _, groups, sizes = np.unique(key, return_inverse=True, return_counts=True)
    step = max(2, round(len(key) ** 0.5 / 2))  # rare values are pooled with their neighbours, so many rows at a time
    opens = np.diff((np.cumsum(sizes) - sizes) // step, prepend=-1) > 0
    pools = (np.cumsum(opens | (sizes >= step)) - 1)[groups]
    members = scipy.sparse.csr_array((np.ones(len(key)), (pools, np.arange(len(key)))))
    others = np.bincount(pools)[pools, None] - 1
    guess = np.where(others > 0, ((members @ wanted)[pools] - wanted) / np.maximum(others, 1), wanted.mean(axis=0))
    return float(1 - np.square(wanted - guess).sum() / np.square(wanted - wanted.mean(axis=0)).sum())
