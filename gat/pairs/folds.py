"""Which edges a prediction may not see.

A fold is a set of edges that are predicted together, with the same edges hidden. Twins are rows of the edge list that
stand for one edge, such as its two directions, so they are hidden together.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from gat.pairs.ages import later_rows

FIRST_CUT, LAST_CUT = 0.2, 0.95  # in training by time, the past ends between these shares of the edges
HORIZON = 0.5  # and the edges to predict lie within this share after it
# In scoring by time, each doubling of the past has so many evenly spaced lengths, and so many more that are exact.
SPACED_PASTS, EXACT_PASTS = 8, 16
# In training by source, a fold cuts this share of the sources' links, at most so far back, and predicts the next few.
CUT_SOURCES, DEEPEST_CUT, NEXT_LINKS = 0.4, 100, 10


class Fold(NamedTuple):
    rows: np.ndarray  # the edges to predict
    hides: np.ndarray | None = None  # the edges to hide, with their twins, beside those that are held out
    past: int | None = None  # if the edges have times: how many of the earliest edges are visible


NOTHING_HIDDEN = Fold(np.zeros(0, np.intp))  # it sees every edge that is not held out


@dataclasses.dataclass(frozen=True)
class FoldSplitter:
    """Splits the edges to predict into folds, at random or by time, and says what each fold must hide."""

    twins: np.ndarray  # (E,): a number below E, shared by the rows that stand for one edge
    is_input: np.ndarray  # (E,): whether a row gives away what is predicted of it and of its twins
    is_held_out: np.ndarray  # (E,)
    times: np.ndarray | None
    num_folds: int
    scoring: np.ndarray | None = None  # (E,): each row's fold for scoring, or with times its past, if those are given

    def for_training(self, rows: np.ndarray, random: np.random.Generator) -> list[Fold]:
        """Returns random folds of these rows, whose sizes are the same for every draw."""
        if self.times is None:
            return self._random_folds(rows, random)
        rows, history = rows[np.argsort(self.times[rows], kind="stable")], self.times[self._history]
        count, folds = min(self.num_folds, len(rows)), []
        for share in FIRST_CUT + (LAST_CUT - FIRST_CUT) * (random.permutation(count) + random.random(count)) / count:
            later = rows[int(share * len(rows)) :][: 1 + int(HORIZON * len(rows))]
            chosen = np.resize(random.permutation(later), len(rows) // count)
            folds.append(Fold(chosen, past=int(np.searchsorted(history, self.times[later[0]]))))
        return folds

    def for_scoring(self, rows: np.ndarray) -> list[Fold]:
        """Returns fixed folds that hold each row once, and hide as little as so few folds allow.

        A row's fold, and all that it hides, are the same whichever other rows are asked for.
        """
        if self.times is not None:
            pasts = (self._scoring_pasts if self.scoring is None else self.scoring)[rows]
            return [Fold(rows[pasts == past], past=int(past)) for past in np.unique(pasts)]
        numbers = self._scoring_numbers
        return [
            Fold(rows[numbers[rows] == each], np.flatnonzero(numbers == each) if each >= 0 else None)
            for each in np.unique(numbers[rows])
        ]

    def hidden(self, fold: Fold) -> np.ndarray:
        """Returns (E,) booleans: the rows whose link or label the model may not see when it predicts this fold."""
        if fold.past is None:
            return self.is_held_out if fold.hides is None else self.is_held_out | self.twins_of(fold.hides)
        hidden = np.ones(len(self.twins), bool)
        hidden[self._history[: fold.past]] = False
        return hidden

    def twins_of(self, rows: np.ndarray) -> np.ndarray:
        """Returns (E,) booleans that are true for these rows and their twins."""
        chosen = np.zeros(len(self.twins), bool)
        chosen[self.twins[rows]] = True
        return chosen[self.twins]

    @functools.cached_property
    def fixed_numbers(self) -> np.ndarray:
        """Each row's fold, where rows are scored with a fixed share of the edges hidden. Twins share theirs."""
        if self.scoring is not None:
            return self.scoring
        return np.random.default_rng(0).permutation(len(self.twins))[self.twins] % self.num_folds

    @functools.cached_property
    def _scoring_numbers(self) -> np.ndarray:
        """Returns each row's fold without times, or −1 if nothing need be hidden from it."""
        needs_hiding = self.twins_of(np.flatnonzero(self.is_input))
        return np.where(needs_hiding, self.fixed_numbers, -1)

    @functools.cached_property
    def _scoring_pasts(self) -> np.ndarray:
        """Returns how much of the history each row sees, which depends on the strictly earlier rows alone.

        Each length costs a view of the graph, so lengths are rounded down, by less than an eighth. Held-out rows
        usually share a few lengths, and the first of those in each doubling are kept exact.
        """
        assert self.times is not None
        earlier = np.searchsorted(self.times[self._history], self.times)
        spacing = np.maximum(_power_of_two_below(earlier) // SPACED_PASTS, 1)
        pasts = earlier // spacing * spacing

        lengths = np.unique(earlier[self.is_held_out])
        places_in_doubling = np.arange(len(lengths)) - np.searchsorted(lengths, _power_of_two_below(lengths))
        exact = lengths[places_in_doubling < EXACT_PASTS]
        last_exact = exact[np.searchsorted(exact, earlier[self.is_held_out], "right") - 1]
        pasts[self.is_held_out] = np.maximum(pasts[self.is_held_out], last_exact)
        return pasts

    @functools.cached_property
    def _history(self) -> np.ndarray:
        """Returns the rows that are not held out, from the earliest to the latest."""
        assert self.times is not None
        rows = np.flatnonzero(~self.is_held_out)
        return rows[np.argsort(self.times[rows], kind="stable")]

    def _random_folds(self, rows: np.ndarray, random: np.random.Generator) -> list[Fold]:
        groups = np.unique(self.twins[rows], return_inverse=True)[1]
        rows = rows[np.argsort(random.permutation(len(rows))[groups], kind="stable")]
        return [Fold(each, each) for each in np.array_split(rows, max(min(self.num_folds, len(rows)), 1))]


@dataclasses.dataclass(frozen=True, kw_only=True)
class LastRowsSplitter(FoldSplitter):
    """Trains as each source's last links are tested: on what follows a cut, from all that is not later than it."""

    edges: np.ndarray
    own_times: np.ndarray  # which are compared only within a source
    is_context: np.ndarray

    def for_training(self, rows: np.ndarray, random: np.random.Generator) -> list[Fold]:
        sources, times = self.edges[rows, 0], self.own_times[rows]
        ages, sizes, folds = later_rows(sources, times), np.bincount(sources, minlength=self.edges.max() + 1), []
        present = np.flatnonzero(sizes)
        for _ in range(self.num_folds):
            chosen = random.permutation(present)[: math.ceil(CUT_SOURCES * len(present))]
            deepest, depths = np.clip(sizes[chosen] - 1, 1, DEEPEST_CUT), np.zeros(len(sizes), int)
            depths[chosen] = random.integers(np.minimum(NEXT_LINKS, (deepest + 1) // 2), deepest + 1)
            is_cut = ages < depths[sources]
            firsts = np.zeros(len(sizes), int)  # the age of each source's earliest link behind its cut
            np.maximum.at(firsts, sources[is_cut], ages[is_cut])
            following = rows[is_cut & (ages > firsts[sources] - NEXT_LINKS)]
            hides = np.append(rows[is_cut], later_context(self.edges, self.own_times, self.is_context, rows[is_cut]))
            folds.append(Fold(np.resize(random.permutation(following), self._size(sizes)), hides))
        return folds

    def _size(self, sizes: np.ndarray) -> int:
        """Returns about how many links follow the cuts of a fold. All folds have just so many."""
        return math.ceil(CUT_SOURCES * np.minimum(sizes, NEXT_LINKS).sum())


def later_context(edges: np.ndarray, times: np.ndarray, is_context: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Returns the rows of context at a source of these links that are no earlier than the first of that source's."""
    cuts = np.full(edges.max() + 1, np.inf)
    np.minimum.at(cuts, edges[links, 0], times[links])
    return np.flatnonzero(is_context & (times >= cuts[edges].min(axis=1)))


def _power_of_two_below(counts: np.ndarray) -> np.ndarray:
    """Returns the largest power of two that is at most each count, and 0 for 0."""
    return 2 ** np.frexp(counts)[1].astype(np.int64) // 2
