"""Which rows train, validate and test: at random, in folds, as a column says, or by time."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from gat.errors import InputError
from gat.tables.meaning import Interpreter
from gat.tables.table import Column
from gat.tables.texts import listed, quoted
from gat.tables.times import Clock, is_time_column, read_times

PARTS = ("train", "validation", "test")
SPELLINGS = ("train", "training", "tr"), ("validation", "valid", "val", "validate", "dev"), ("test", "testing", "te")
PART_NUMBERS = {word: number for number, words in enumerate(SPELLINGS) for word in words}
SHARES = (0.6, 0.2, 0.2)
MIN_LABELLED = 5
RANDOM, SCAFFOLD = "random", "scaffold"

Masks = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Splitting:
    """By default rows are split as a column named `split` says, dated edges by time, and all else at random."""

    split: str | None = None
    """A column that says train, validation or test; or `random`; or, for molecules, `scaffold`."""
    time: str | None = None
    """A column of dates or numbers. The latest rows are tested on, and no edge informs an earlier row."""
    other_times: tuple[str, ...] = ()
    """The columns that date the rows of the other tables, or `none`. By default each table's column of times."""
    group: str | None = None
    """A column such as a customer or a patient, whose rows stay in one part."""

    def check(self) -> None:
        if self.split and self.time:
            raise InputError("Give either --split or --time.")


@dataclasses.dataclass(frozen=True)
class Splitter:
    """Its arrays have an entry for each row that is to be split."""

    rows: str  # what they are, for messages
    column: Column | None = None  # of the parts or of the times
    parts: np.ndarray | None = None  # positions in PARTS, or −1
    times: np.ndarray | None = None
    clock: Clock | None = None
    group_column: Column | None = None
    groups: np.ndarray | None = None  # rows with one number stay in one part
    folds: int | None = None
    manner: str = "at random"  # how the groups are dealt, for messages
    notes: tuple[str, ...] = ()
    delay: float = 0.0  # how long after a row's time its label is known
    is_always_by_time: bool = False

    @classmethod
    def read(
        cls,
        rows: Interpreter,
        flags: Splitting,
        may_date: Sequence[Column] = (),
        folds: int | None = None,
        is_always_by_time: bool = False,
    ) -> Self:
        """If no flag says how to split, a column of times among `may_date` does."""
        splitter, table = cls(rows.rows, folds=folds, is_always_by_time=is_always_by_time), rows.table
        if flags.group:
            column = table.column(flags.group, "--group")
            alone = len(column.values) + np.arange(len(table))  # a row with an empty cell is in no group
            groups = np.where(rows.values(column).blank[column.codes], alone, column.codes)
            splitter = dataclasses.replace(splitter, group_column=column, groups=groups)

        split, time = flags.split, flags.time and table.column(flags.time, "--time")
        if split in (RANDOM, SCAFFOLD) and not _has_parts(rows, split):
            return splitter
        if not (split or time or folds or is_always_by_time) and _has_parts(rows, "split"):
            split = "split"
        if split:
            column = table.column(split, "--split")
            splitter = dataclasses.replace(splitter, column=column, parts=_read_parts(rows, column))
        elif time:
            times, clock = read_times(rows, time)
            splitter = dataclasses.replace(splitter, column=time, times=times, clock=clock)
        elif dated := [each for each in may_date if is_time_column(rows, each)]:
            splitter = splitter._by_own_times(rows, dated)
        if splitter.column and folds:
            raise InputError(
                f"The {rows.rows} are split {splitter.how}, which gives one test part. Drop --folds, or cross-validate "
                "with --split random."
            )
        return splitter

    def _by_own_times(self, rows: Interpreter, dated: list[Column]) -> Self:
        if dated[1:]:
            raise InputError(
                f"The {rows.rows} of {rows.table.path} are dated by {listed([each.name for each in dated])}. Name the "
                f"one to split by with --time{'' if self.is_always_by_time else ', or give --split random'}."
            )
        if self.is_always_by_time:
            times, clock = read_times(rows, dated[0])
            return dataclasses.replace(self, column=dated[0], times=times, clock=clock)
        note = f"Column {quoted(dated[0].name)} dates the {rows.rows}, so they are split by time."
        try:
            times, clock = read_times(rows, dated[0])
        except InputError as error:
            raise InputError(f"{error} {note} If they should not be, give --split random.") from None
        notes = (f"{note} --split random would score the past from the future.",)
        return dataclasses.replace(self, column=dated[0], times=times, clock=clock, notes=notes)

    @property
    def reserved(self) -> list[Column]:
        """The columns that make the split, and so are no features."""
        return [each for each in (self.column, self.group_column) if each]

    @property
    def how(self) -> str:
        """The words that complete "Split …"."""
        if self.column:
            how = f"{'as' if self.times is None else 'by the time'} in {quoted(self.column.name)}"
        else:
            how = f"{self.manner} into {self.folds} folds" if self.folds else self.manner
        return f"{how}, with each {quoted(self.group_column.name)} in one part" if self.group_column else how

    def keeping_together(self, keys: np.ndarray) -> Self:
        """Returns a splitter that also keeps the rows with equal keys, such as copies, in one part."""
        groups = np.unique(keys, return_inverse=True)[1]
        if self.groups is not None:  # a copy in each of two groups joins them
            theirs = len(groups) + np.unique(self.groups, return_inverse=True)[1]
            ties = scipy.sparse.coo_array((np.ones(len(groups), bool), (groups, theirs)), (2 * len(groups),) * 2)
            groups = csgraph.connected_components(ties, directed=False)[1][groups]
        return dataclasses.replace(self, groups=groups)

    def at(self, chosen: np.ndarray, rows: str) -> Self:
        """Returns the splitter of some of the rows, which go by another name."""
        arrays = {name: getattr(self, name) for name in ("parts", "times", "groups")}
        return dataclasses.replace(self, rows=rows, **{k: v[chosen] for k, v in arrays.items() if v is not None})

    def deal(self, labelled: np.ndarray, classes: np.ndarray, seed: int, shares: Sequence[float]) -> list[np.ndarray]:
        """Returns each row's position in PARTS, or −1, for each fold. Each of the `classes` is spread evenly."""
        if (count := labelled.sum()) < MIN_LABELLED:
            raise InputError(
                f"Only {count} {self.rows} have a label. Training and scoring need {MIN_LABELLED} or more."
            )
        groups = np.arange(len(labelled)) if self.groups is None else self.groups

        def at_random(chosen: np.ndarray, shares: Sequence[float]) -> np.ndarray:
            return self._at_random(groups, classes, chosen, seed, shares)

        if self.times is not None:
            parts = by_time(self.times, labelled, shares)
            if self.delay and 2 in parts:  # a label that comes once the test has begun is not there to learn from
                is_known = labelled & (self.times + self.delay < self.times[parts == 2].min())
                parts = np.where(parts == 2, 2, by_time(self.times, is_known, shares[:2]))
            dealt = [_without_late_members(parts, groups)]
        elif self.parts is not None:
            parts = np.where(labelled, self.parts, -1)
            self._check_groups(parts)
            if 1 not in parts and 0 in parts:  # the user has set no rows aside to validate on
                parts = np.where(parts == 0, at_random(parts == 0, shares[:2]), parts)
            dealt = [parts]
        elif self.folds:
            folds = at_random(labelled, [1] * self.folds)
            tested = [folds == number for number in range(self.folds)]
            dealt = [np.where(test, 2, at_random(labelled & ~test, shares[:2])) for test in tested]
        else:
            dealt = [at_random(labelled, shares)]
        for number, name in enumerate(PARTS):
            if any(number not in parts for parts in dealt):
                raise InputError(
                    f"Split {self.how}, no labelled {self.rows} are left for the {name} part. {self._cure}"
                )
        return dealt

    def describe(self, parts: np.ndarray) -> list[str]:
        """Returns a line with each part's first and last time, if the split is by time."""
        if self.times is None or self.clock is None:
            return []
        text, own = self.clock.text, [self.times[parts == number] for number in range(len(PARTS))]
        spans = [f"{name} from {text(t.min())} to {text(t.max())}" for name, t in zip(PARTS, own, strict=True)]
        return [f"Times: {'; '.join(spans)}."]

    @property
    def _cure(self) -> str:
        if self.times is None:
            return "Mark some with `train` and some with `test`."
        if self.delay:
            return "Too few labels are known before the test begins. Give earlier rows, or a shorter --label-delay."
        if self.is_always_by_time:
            return "Give finer times."
        if self.groups is None:
            return "Give finer times, or --split random."
        return "Every later row has a copy or a group among the earlier ones. Split at random, or drop --group."

    def _check_groups(self, parts: np.ndarray) -> None:
        """The user's own parts may hold copies, as published splits do, but must not contradict their --group."""
        if self.group_column is None or self.groups is None:
            return
        if (astray := _without_late_members(parts, self.groups) != parts).any():
            raise InputError(
                f"Split {self.how}, {astray.sum():,} {self.rows} lie in another part than the rest of their group. "
                "Correct the parts, or give --split random."
            )

    def _at_random(
        self, groups: np.ndarray, classes: np.ndarray, chosen: np.ndarray, seed: int, shares: Sequence[float]
    ) -> np.ndarray:
        """A group has the class of its first row. Each class's first group goes to the first part."""
        rows, random = np.flatnonzero(chosen), np.random.default_rng(seed)
        _, firsts, members, sizes = np.unique(groups[rows], return_index=True, return_inverse=True, return_counts=True)
        if len(sizes) < len(shares):
            raise InputError(
                f"The {len(rows):,} {self.rows} to split are only {len(sizes)} different ones or groups, which is too "
                "few for the parts. Give more, a finer --group or fewer --folds, or mark the parts with --split."
            )
        order = random.permutation(len(sizes))
        own, ranks = classes[rows[firsts]][order], np.zeros(len(order))
        for each in np.unique(own):
            alike = np.flatnonzero(own == each)
            ranks[alike[1:]] = (np.arange(1, len(alike)) + random.random()) / len(alike)
        order = order[np.argsort(ranks, kind="stable")]
        of_groups, parts = np.empty(len(order), int), np.full(len(chosen), -1)
        of_groups[order] = _cut(sizes[order], shares)
        parts[rows] = of_groups[members]
        return parts


def as_masks(parts: np.ndarray) -> Masks:
    return {name: parts == number for number, name in enumerate(PARTS)}


def holds_parts(rows: Interpreter, column: Column) -> bool:
    """Returns whether a column says `train` and `test`, and nothing but the names of parts."""
    if len(column.values) > 4 * len(PART_NUMBERS):
        return False
    found = {
        PART_NUMBERS.get(text.casefold()) for text in column.values.filter(~rows.values(column).absent).to_pylist()
    }
    return None not in found and {0, 2} <= found


def _has_parts(rows: Interpreter, name: str) -> bool:
    return rows.table.has(name) and holds_parts(rows, rows.table.column(name, "--split"))


def _read_parts(rows: Interpreter, column: Column) -> np.ndarray:
    parts = np.array([PART_NUMBERS.get(text.casefold(), -1) for text in column.values.to_pylist()], np.int8)
    if (strange := (parts < 0) & ~rows.values(column).absent).any():
        place, text = rows.table.first(column, strange)
        raise InputError(f"{place}: {text} is no part of a split. Write train, validation or test, or leave it empty.")
    return parts[column.codes]


def by_time(times: np.ndarray, chosen: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Returns the number of each chosen row's share, and −1 for the others. Rows of one time stay together."""
    _, moments, sizes = np.unique(times[chosen], return_inverse=True, return_counts=True)
    parts = np.full(len(chosen), -1)
    parts[chosen] = _cut(sizes, shares)[moments] if len(sizes) >= len(shares) else 0
    return parts


def _without_late_members(parts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A group belongs to the earliest part that has a row of it, and its rows in later parts are left out."""
    earliest = np.full(groups.max() + 1, len(PARTS))
    np.minimum.at(earliest, groups[parts >= 0], parts[parts >= 0])
    return np.where(parts == earliest[groups], parts, -1)


def _cut(sizes: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Returns the part of each of some consecutive groups. A part begins nearest to its share, and none is empty."""
    before, starts = np.cumsum(sizes) - sizes, [0]
    ends = np.round(np.cumsum(shares)[:-1] / math.fsum(shares) * sizes.sum())
    for number, end in enumerate(ends):
        possible = before[starts[-1] + 1 : len(sizes) - (len(ends) - number - 1)]
        starts.append(starts[-1] + 1 + int(np.abs(possible - end).argmin()))
    return np.searchsorted(starts[1:], np.arange(len(sizes)), "right")
