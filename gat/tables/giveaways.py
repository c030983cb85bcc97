"""Finds the columns from which a label can be read off, such as a copy of it under other names."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special

from gat.errors import InputError
from gat.tables.features import Feature
from gat.tables.linked import EdgeSet
from gat.tables.targets import Target
from gat.tables.texts import quoted

# Shares of a label's variance. A column that explains the first restates it, and one that explains the others is named.
RESTATED, TELLING_OF_CLASSES, TELLING_OF_NUMBERS = 0.98, 0.9, 0.75
LEAST_CORRELATION = 0.999  # of ranks, for an amount in other units or rounded
MIN_ROWS, MIN_ROWS_TO_POOL, MAX_ROWS, MAX_CLASSES = 8, 20, 20_000, 50
MAX_WORK, MAX_NOTES = 2 * 10**8, 5  # rows × columns × classes; past it, fewer rows are looked at
BY_CHANCE = 1e-3  # how often some column may sort the labels perfectly by luck


def screened(
    x: Any, features: Sequence[Feature], labels: np.ndarray, targets: Sequence[Target], named: bool
) -> tuple[list[Feature], list[str]]:
    """Returns the features less those that restate a label, and notes. Features that the user `named` all stay.

    `x` starts with the encoded features. It has the same rows as `labels`, which come from `Labels.to_screen`.
    """
    dropped, notes, telling = set(), [], []
    work = max(len(features), 1) * max(sum(min(each.width, MAX_CLASSES) for each in targets), 1)
    for target, values in zip(targets, labels.T, strict=True):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(values)))
        rows = rows[: min(MAX_ROWS, max(MAX_WORK // work, MIN_ROWS_TO_POOL))]
        if len(rows) < MIN_ROWS or not features or not np.ptp(values[rows]):
            continue
        label, sample, start = _Label(values[rows], target, len(features)), scipy.sparse.csc_array(x[rows]), 0
        for feature in features:
            own = sample[:, start : (start := start + len(feature.names))]
            key = label.likeliest_word(own) if feature.is_text else own @ _weights(feature)
            share = label.share_explained(key)
            restates = share >= RESTATED or label.is_restated_by(key, feature) or label.has_a_class_marked_by(key)
            is_filled = _filled(own, feature)  # a copy may have gaps
            if not restates and MIN_ROWS <= is_filled.sum() < len(rows) and np.ptp(filled := values[rows][is_filled]):
                restates = _Label(filled, target, len(features)).is_restated_by(key[is_filled], feature)
            both = f"{quoted(feature.column)} gives the label {quoted(target.column)} away"
            if restates and not named:
                dropped.add(feature.column)
                notes.append(f"Left out: {both}. If you will know it when you predict, name it with --features.")
            elif restates or share >= (TELLING_OF_CLASSES if target.classes else TELLING_OF_NUMBERS):
                telling.append(
                    f"Check that you will know {quoted(feature.column)} when you predict: alone it explains "
                    f"{1 if restates else share:.0%} of the label {quoted(target.column)}."
                )
    return [each for each in features if each.column not in dropped], notes + telling[:MAX_NOTES]


def check_relation(edges: EdgeSet, rows: np.ndarray, labels: np.ndarray, targets: Sequence[Target]) -> None:
    """Refuses a --relation that restates the labels of these rows of the edges."""
    if edges.kinds is None or not edges.kind_names:
        return
    kinds = edges.kinds[rows]
    x = scipy.sparse.csr_array(
        (np.ones(len(kinds)), (np.arange(len(kinds)), kinds)), (len(kinds), len(edges.kind_names))
    )
    names = [f"={name}" for name in edges.kind_names]  # an empty cell is a relation like any other
    if not screened(x, [Feature("relation", names)], labels, targets, named=False)[0]:
        raise InputError("The --relation gives the label away, so the model would only read it off. Drop --relation.")


def _weights(feature: Feature) -> np.ndarray:
    """They make one number of a feature's columns. An empty cell, and each category, gets a number of its own."""
    if feature.categories is None:
        return np.array([1.0, 1e6])[: len(feature.names)]
    return 1 + np.random.default_rng(0).random(len(feature.names))


def _filled(own: Any, feature: Feature) -> np.ndarray:
    """Returns a mask of the rows whose cell is not marked as empty."""
    if not feature.marks_blanks and "" not in (feature.categories or ()):
        return np.ones(own.shape[0], bool)
    return own[:, [len(feature.names) - 1]].toarray()[:, 0] == 0


class _Label:
    """One label on some rows, to compare with a key for each of them."""

    def __init__(self, values: np.ndarray, target: Target, num_features: int) -> None:
        self.values, self.has_classes = values, bool(target.classes)
        distinct, sizes = np.unique(values, return_counts=True)
        if target.classes:
            self.columns = (values[:, None] == distinct[np.argsort(-sizes, kind="stable")[:MAX_CLASSES]]).astype(float)
        else:
            self.columns = ((values - values.mean()) / values.std())[:, None]
        self.num_distinct, self.ranks = len(distinct), _ranks(values)
        # The log of the number of orders of these rows, for each that sorts them.
        orders = scipy.special.gammaln(len(values) + 1) - scipy.special.gammaln(sizes + 1).sum()
        orders -= scipy.special.gammaln(len(sizes) + 1) if target.classes else math.log(2)
        self.least_orders = math.log(num_features / BY_CHANCE)
        self.is_beyond_luck = orders > self.least_orders

    def likeliest_word(self, words: Any) -> np.ndarray:
        """Returns whether each row has the one word that goes most with the label."""
        present = (words > 0).astype(np.float64)
        shares, centred = present.mean(axis=0), self.columns - self.columns.mean(axis=0)
        spreads = np.outer(np.sqrt(shares * (1 - shares)), centred.std(axis=0))
        correlations = np.abs(present.T @ centred) / np.maximum(spreads, 1e-9)
        return present[:, [correlations.max(axis=1).argmax()]].toarray()[:, 0]

    def has_a_class_marked_by(self, key: np.ndarray) -> bool:
        """Whether the key takes two values, and one is on just the rows of some class, as in a one-hot column."""
        is_first = key == key[0]
        if not self.has_classes or is_first.all() or np.ptp(key[~is_first]):
            return False
        for marked in (is_first, ~is_first):
            if (marked == (self.values == self.values[marked.argmax()])).all():
                orders = -scipy.special.betaln(marked.sum() + 1, (~marked).sum() + 1) - math.log(len(key) + 1)
                return bool(orders > self.least_orders + math.log(self.num_distinct))
        return False

    def is_restated_by(self, key: np.ndarray, feature: Feature) -> bool:
        """Whether the key parts the classes without a fault, or rises or falls with an amount."""
        if not self.is_beyond_luck or not np.ptp(key):
            return False
        is_ordered = feature.categories is None
        if is_ordered and not self.has_classes:
            return bool(abs(np.corrcoef(_ranks(key), self.ranks)[0, 1]) >= LEAST_CORRELATION)
        order = np.argsort(key)
        changes, steps = np.diff(self.values[order]) != 0, np.diff(key[order]) != 0
        if (changes & ~steps).any():
            return False
        if is_ordered:
            return bool(changes.sum() < self.num_distinct)
        return bool(2 * (steps.sum() + 1) <= len(key))  # categories that occur once each would part any labels

    def share_explained(self, key: np.ndarray) -> float:
        """Each row is guessed from the others with about the same key, so that a column of ids explains nothing."""
        if len(key) < MIN_ROWS_TO_POOL or not self.is_beyond_luck:
            return 0.0
        _, groups, sizes = np.unique(key, return_inverse=True, return_counts=True)
        step = max(2, round(len(key) ** 0.5 / 2))  # rare values are pooled with their neighbours, so many at a time
        opens = np.diff((np.cumsum(sizes) - sizes) // step, prepend=-1) > 0
        pools, wanted = (np.cumsum(opens | (sizes >= step)) - 1)[groups], self.columns
        members = scipy.sparse.csr_array((np.ones(len(key)), (pools, np.arange(len(key)))))
        others, mean = np.bincount(pools)[pools, None] - 1, wanted.mean(axis=0)
        guess = np.where(others > 0, ((members @ wanted)[pools] - wanted) / np.maximum(others, 1), mean)
        return float(1 - np.square(wanted - guess).sum() / np.square(wanted - mean).sum())


def _ranks(values: np.ndarray) -> np.ndarray:
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[groups]
