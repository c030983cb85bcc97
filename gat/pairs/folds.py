"""Which edges a prediction may not see.

A fold is a set of edges that are predicted together, with the same edges hidden. Twins are rows of the edge list that
stand for one edge, such as its two directions, so they are hidden together.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

FIRST_CUT, LAST_CUT = 0.2, 0.95  # in training by time, the past ends between these shares of the edges
HORIZON = 0.5  # and the edges to predict lie within this share after it


class Fold(NamedTuple):
    rows: np.ndarray  # the edges to predict
    hides: np.ndarray | None = None  # the edges to hide, with their twins, beside those that are held out
    past: int | None = None  # if the edges have times: how many of the earliest edges are visible


@dataclasses.dataclass(frozen=True)
class FoldSplitter:
    """Splits the edges to predict into folds, at random or by time, and says what each fold must hide."""

    twins: np.ndarray  # (E,): a number below E, shared by the rows that stand for one edge
    is_input: np.ndarray  # (E,): whether a row gives away what is predicted of it and of its twins
    is_held_out: np.ndarray  # (E,)
    times: np.ndarray | None
    num_folds: int

    def for_training(self, rows: np.ndarray, random: np.random.Generator) -> list[Fold]:
        """Returns random folds of these rows, whose sizes are the same for every draw."""
        if self.times is None:
            return self._random_folds(rows, random)
        rows, history = rows[np.argsort(self.times[rows], kind="stable")], self.times[self._history()]
        count, folds = min(self.num_folds, len(rows)), []
        for share in FIRST_CUT + (LAST_CUT - FIRST_CUT) * (random.permutation(count) + random.random(count)) / count:
            later = rows[int(share * len(rows)) :][: 1 + int(HORIZON * len(rows))]
            chosen = np.resize(random.permutation(later), len(rows) // count)
            folds.append(Fold(chosen, past=int(np.searchsorted(history, self.times[later[0]]))))
        return folds

    def for_scoring(self, rows: np.ndarray) -> list[Fold]:
        """Returns fixed folds that hold each row once, and hide as little as so few folds allow."""
        if self.times is None:
            # A row's fold, and all that it hides, are the same whichever other rows are asked for.
            needs_hiding = self.twins_of(np.flatnonzero(self.is_input))
            numbers = np.random.default_rng(0).permutation(len(self.twins))[self.twins] % self.num_folds
            numbers = np.where(needs_hiding, numbers, -1)
            return [
                Fold(rows[numbers[rows] == each], np.flatnonzero(numbers == each) if each >= 0 else None)
                for each in np.unique(numbers[rows])
            ]
        history = self.times[self._history()]
        earlier, window = np.searchsorted(history, self.times[rows]), 1 + len(history) // (2 * self.num_folds)
        pasts = np.where(earlier == len(history), earlier, earlier // window * window)
        return [Fold(rows[pasts == past], past=int(past)) for past in np.unique(pasts)]

    def hidden(self, fold: Fold) -> np.ndarray:
        """Returns (E,) booleans: the rows whose link or label the model may not see when it predicts this fold."""
        if fold.past is None:
            return self.is_held_out if fold.hides is None else self.is_held_out | self.twins_of(fold.hides)
        hidden = np.ones(len(self.twins), bool)
        hidden[self._history()[: fold.past]] = False
        return hidden

    def twins_of(self, rows: np.ndarray) -> np.ndarray:
        """Returns (E,) booleans that are true for these rows and their twins."""
        chosen = np.zeros(len(self.twins), bool)
        chosen[self.twins[rows]] = True
        return chosen[self.twins]

    def _history(self) -> np.ndarray:
        """Returns the rows that are not held out, from the earliest to the latest."""
        assert self.times is not None
        rows = np.flatnonzero(~self.is_held_out)
        return rows[np.argsort(self.times[rows], kind="stable")]

    def _random_folds(self, rows: np.ndarray, random: np.random.Generator) -> list[Fold]:
        groups = np.unique(self.twins[rows], return_inverse=True)[1]
        rows = rows[np.argsort(random.permutation(len(rows))[groups], kind="stable")]
        return [Fold(each, each) for each in np.array_split(rows, max(min(self.num_folds, len(rows)), 1))]
