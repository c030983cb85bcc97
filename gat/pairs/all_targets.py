"""Ranking true pairs among all the targets that their sources could have had."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from gat.pairs.paths import slices_by_work
from gat.pairs.ranking import ranks_among

PAIRS_AT_ONCE, QUERIES_AT_ONCE, CELLS_AT_ONCE = (1 << 16, 1 << 21), 32, 1 << 20
LOWEST = -1e30  # the score of a pair that is not possible. It is finite, so that scores can be blended
LEAST_QUERIES = 200

Scorer = Callable[[np.ndarray], Any]  # from rows like the true ones to (M, P): the scores of M models


class Contest(NamedTuple):
    """Some true rows, each against all its other targets."""

    positions: np.ndarray  # (L,): among the true rows
    own: np.ndarray  # (M, L)
    others: np.ndarray  # (M, L, T), with NaN for a target that it is not ranked against


@dataclasses.dataclass(frozen=True)
class AllTargets:
    """A row is a source, a target and any further columns, such as a moment. Without its target, it is a *query*."""

    true: np.ndarray  # (L, 2 or more)
    targets: np.ndarray  # (T,), in order
    are_possible: Callable[[np.ndarray], np.ndarray]
    one_list: bool  # whether a query's true rows share a list, or else each is ranked without the others
    numbers: np.ndarray  # (L,): what the caller knows the true rows by

    def at_most(self, pairs: int) -> Self:
        """Returns the rows of a random sample of the queries, if all would have more than so many pairs."""
        owners = self._queries()[1]
        chosen = np.random.default_rng(0).permutation(owners.max() + 1)
        kept = np.isin(owners, chosen[: max(pairs // len(self.targets), LEAST_QUERIES)])
        return dataclasses.replace(self, true=self.true[kept], numbers=self.numbers[kept])

    def contests(self, score: Scorer) -> Iterator[Contest]:
        (queries, owners), count = self._queries(), len(self.targets)
        order, columns = np.argsort(owners, kind="stable"), np.searchsorted(self.targets, self.true[:, 1])
        starts = np.searchsorted(owners[order], np.arange(len(queries) + 1))
        # One list has no shared ranks, so a fixed random order of the targets settles its ties.
        nudges = 1e-9 * self.one_list * np.random.default_rng(0).random(count)
        for block in slices_by_work(np.full(len(queries), count), pairs_at_once(count)):
            rows = with_each_target(queries[block], self.targets)
            possible = np.flatnonzero(self.are_possible(rows))
            found = score(rows[possible])
            scores = np.full((len(found), len(rows)), LOWEST)
            scores[:, possible] = found
            scores = scores.reshape(len(found), -1, count) + nudges

            positions = order[starts[block.start] : starts[block.stop]]
            at_rows, at_columns = owners[positions] - block.start, columns[positions]
            own = scores[:, at_rows, at_columns]
            if not self.one_list:
                scores[:, at_rows, at_columns] = np.nan
            for part in slices_by_work(np.full(len(positions), count), CELLS_AT_ONCE):
                others = scores[:, at_rows[part]]
                others[:, np.arange(others.shape[1]), at_columns[part]] = np.nan
                yield Contest(positions[part], own[:, part], others)

    def ranks(self, score: Scorer, progress: Callable[[int], object] | None = None) -> np.ndarray:
        """Returns (M, L): each true row's rank under each model, which is infinite if the row is not possible.

        `progress` is called with the number of rows that were just finished.
        """
        positions, ranks = [], []
        for contest in self.contests(score):
            positions.append(contest.positions)
            ranks.append(np.where(contest.own > LOWEST, ranks_among(contest.own, contest.others), np.inf))
            if progress:
                progress(len(contest.positions))
        return np.hstack(ranks)[:, np.argsort(np.concatenate(positions))]

    def _queries(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the distinct queries and each row's. They go by their last column, as events then share states."""
        queries, owners = np.unique(np.delete(self.true, 1, axis=1)[:, ::-1], axis=0, return_inverse=True)
        return queries[:, ::-1], owners.ravel()


def pairs_at_once(num_targets: int) -> int:
    """Returns the size of a block. It holds several queries, since they share the work on each target."""
    return int(np.clip(QUERIES_AT_ONCE * num_targets, *PAIRS_AT_ONCE))


def with_each_target(queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
    rows = np.insert(queries.astype(np.int32), 1, 0, axis=1).repeat(len(targets), axis=0)
    rows[:, 1] = np.tile(targets, len(queries))
    return rows
