"""Which edges a prediction may not see. A fold is some edges that are predicted from one view of the others."""

import dataclasses
from typing import NamedTuple

import numpy as np

FIRST_CUT, LAST_CUT = 0.2, 0.95  # in training by time, the past ends between these shares of the edges
HORIZON = 0.5  # and the edges to predict lie within this share after it


class Fold(NamedTuple):
    rows: np.ndarray  # the edges to predict
    hides: np.ndarray | None = None  # the edges to hide, with their twins, beside those that are held out
    past: int | None = None  # under time: how many of the earliest edges are visible


@dataclasses.dataclass(frozen=True)
class Dealer:
    twins: np.ndarray  # (E,): a number below E, shared by the rows that stand for one edge
    is_input: np.ndarray  # (E,): whether a row gives away what is predicted of it and of its twins
    is_held_out: np.ndarray  # (E,)
    times: np.ndarray | None
    num_folds: int

    def for_training(self, rows: np.ndarray, random: np.random.Generator) -> list[Fold]:
        """The folds' sizes are the same for every draw."""
        if self.times is None:
            return self._dealt(rows, random)
        rows, history = rows[np.argsort(self.times[rows], kind="stable")], self.times[self._history()]
        count, folds = min(self.num_folds, len(rows)), []
        for share in FIRST_CUT + (LAST_CUT - FIRST_CUT) * (random.permutation(count) + random.random(count)) / count:
            later = rows[int(share * len(rows)) :][: 1 + int(HORIZON * len(rows))]
            chosen = np.resize(random.permutation(later), len(rows) // count)
            folds.append(Fold(chosen, past=int(np.searchsorted(history, self.times[later[0]]))))
        return folds

    def for_scoring(self, rows: np.ndarray) -> list[Fold]:
        """Each row is in one fold, which sees as much as it may with few folds."""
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
        """(E,): the rows of which nothing that is predicted may be seen."""
        if fold.past is None:
            return self.is_held_out if fold.hides is None else self.is_held_out | self.twins_of(fold.hides)
        hidden = np.ones(len(self.twins), bool)
        hidden[self._history()[: fold.past]] = False
        return hidden

    def twins_of(self, rows: np.ndarray) -> np.ndarray:
        chosen = np.zeros(len(self.twins), bool)
        chosen[self.twins[rows]] = True
        return chosen[self.twins]

    def _history(self) -> np.ndarray:
        assert self.times is not None
        rows = np.flatnonzero(~self.is_held_out)
        return rows[np.argsort(self.times[rows], kind="stable")]

    def _dealt(self, rows: np.ndarray, random: np.random.Generator) -> list[Fold]:
        groups = np.unique(self.twins[rows], return_inverse=True)[1]
        rows = rows[np.argsort(random.permutation(len(rows))[groups], kind="stable")]
        return [Fold(each, each) for each in np.array_split(rows, max(min(self.num_folds, len(rows)), 1))]
