"""Which rows train, validate and test: at random, as a column says, or by time."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from gat.errors import InputError
from gat.tables.meaning import Interpreter
from gat.tables.table import Column
from gat.tables.targets import Target
from gat.tables.texts import quoted

PARTS = ("train", "validation", "test")
SPELLINGS = ("train", "training", "tr"), ("validation", "valid", "val", "validate", "dev"), ("test", "testing", "te")
SHARES = (0.6, 0.2, 0.2)
MIN_LABELLED = 5

Masks = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Splitter:
    rows: str  # what they are, for messages
    column: Column | None = None  # of --split or --time. It is no feature
    parts: np.ndarray | None = None  # each row's position in PARTS, or −1
    times: np.ndarray | None = None

    @classmethod
    def read(cls, rows: Interpreter, split: str | None, time: str | None) -> "Splitter":
        if split:
            column = rows.table.column(split, "--split")
            return cls(rows.rows, column, parts=_read_parts(rows, column))
        if time:
            column = rows.table.column(time, "--time")
            return cls(rows.rows, column, times=read_times(rows, column))
        return cls(rows.rows)

    @property
    def how(self) -> str:
        if self.column is None:
            return "at random"
        return f"{'as' if self.times is None else 'by the time'} in {quoted(self.column.name)}"

    def masks(
        self, labels: np.ndarray, targets: Sequence[Target], seed: int, shares: Sequence[float] = SHARES
    ) -> Masks:
        """Over the rows with any label. `labels` is (rows, targets), with NaN for none."""
        labelled = np.isfinite(labels).any(axis=1)
        if (count := labelled.sum()) < MIN_LABELLED:
            raise InputError(
                f"Only {count} {self.rows} have a label. Training and scoring need {MIN_LABELLED} or more."
            )
        classes = np.nan_to_num(labels[:, 0], nan=-1) if targets and targets[0].classes else np.zeros(len(labels))
        if self.times is not None:
            parts = _by_time(self.times, labelled, shares)
        elif self.parts is None:
            parts = _at_random(classes, labelled, seed, shares)
        elif 1 in (parts := np.where(labelled, self.parts, -1)):
            pass
        else:  # the user has set no rows aside to validate on
            parts = np.where(parts == 0, _at_random(classes, parts == 0, seed, shares[:2]), parts)
        for number, name in enumerate(PARTS):
            if number not in parts:
                cure = "Mark some with `train` and some with `test`." if self.times is None else "Give finer times."
                raise InputError(f"Split {self.how}, no labelled {self.rows} are left for the {name} part. {cure}")
        return {name: parts == number for number, name in enumerate(PARTS)}


def read_times(rows: Interpreter, column: Column) -> np.ndarray:
    """Each row's date, as seconds, or its number. No cell may be empty."""
    if (absent := rows.values(column).absent).any():
        raise InputError(
            f"{rows.table.first(column, absent)[0]} has no time in {quoted(column.name)}. Fill or delete it."
        )
    if (orders := rows.dates(column)) is None:
        if not rows.values(column).number.any():
            place, text = rows.table.first(column, ~absent)
            raise InputError(f"{place}: {text} is no time. Write a number, or a date such as 2024-01-31.")
        return rows.numbers(column)[0][column.codes]
    if not orders or any((each != next(iter(orders.values()))).any() for each in orders.values()):
        raise InputError(
            f"The dates in {quoted(column.name)} of {rows.table.path} read two ways or none. Write them as 2024-01-31."
        )
    return next(iter(orders.values()))[column.codes]


def _read_parts(rows: Interpreter, column: Column) -> np.ndarray:
    numbers = {word: number for number, words in enumerate(SPELLINGS) for word in words}
    parts = np.array([numbers.get(text.casefold(), -1) for text in column.values.to_pylist()], np.int8)
    if (strange := (parts < 0) & ~rows.values(column).absent).any():
        place, text = rows.table.first(column, strange)
        raise InputError(f"{place}: {text} is no part of a split. Write train, validation or test, or leave it empty.")
    return parts[column.codes]


def _at_random(classes: np.ndarray, chosen: np.ndarray, seed: int, shares: Sequence[float]) -> np.ndarray:
    """Each class is spread evenly over the parts, training first."""
    random = np.random.default_rng(seed)
    rows = random.permutation(np.flatnonzero(chosen))
    ranks = np.zeros(len(rows))
    for each in np.unique(classes[rows]):
        members = np.flatnonzero(classes[rows] == each)
        ranks[members[1:]] = (np.arange(1, len(members)) + random.random()) / len(members)
    parts = np.full(len(chosen), -1)
    parts[rows[np.argsort(ranks, kind="stable")]] = np.searchsorted(_ends(shares, len(rows)), range(len(rows)), "right")
    return parts


def _by_time(times: np.ndarray, chosen: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Rows of one time stay together, so each part begins at the change of time nearest to its share."""
    moments, sizes = np.unique(times[chosen], return_counts=True)
    if len(moments) < len(PARTS):
        return np.where(chosen, 0, -1)
    before, (first, second) = np.cumsum(sizes) - sizes, _ends(shares, int(sizes.sum()))
    validation = 1 + np.abs(before[1:-1] - first).argmin()
    test = validation + 1 + np.abs(before[validation + 1 :] - second).argmin()
    return np.where(chosen, np.searchsorted(moments[[validation, test]], times, "right"), -1)


def _ends(shares: Sequence[float], count: int) -> np.ndarray:
    """Where each part but the last ends. None is empty."""
    ends = np.round(np.cumsum(shares)[:-1] / math.fsum(shares) * count).astype(int)
    return np.minimum(ends, count - np.arange(len(ends), 0, -1))
