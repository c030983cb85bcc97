"""Which column dates the rows of each table, where the split is by time."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gat.errors import InputError
from gat.tables.choosing import named_among
from gat.tables.linked import EdgeSet, Linked, NodeSet
from gat.tables.meaning import Interpreter
from gat.tables.splits import Splitter
from gat.tables.table import Column
from gat.tables.texts import listed, quoted
from gat.tables.times import Clock, is_time_column, read_times

ALWAYS = -np.inf  # the time of a row in a table without times
FAR_APART = 100  # times the size of another table's numbers, as milliseconds are to seconds


@dataclasses.dataclass(frozen=True)
class Dated:
    """One table's column of times."""

    column: str
    clock: Clock | None = None  # how the training's were written, if that is known
    required: bool = True  # of a later table

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(saved["column"], saved["clock"] and Clock(**saved["clock"]), saved["required"])

    def read(self, rows: Interpreter | None, count: int) -> np.ndarray:
        """Returns the time of each of so many rows."""
        if not count or not (self.required or (rows and rows.table.has(self.column))):
            return np.full(count, ALWAYS)
        if rows is None:
            raise InputError(f"The model needs {self.column!r} from a node table. Name one with --nodes.")
        return read_times(rows, rows.table.column(self.column, "the times"), self.clock)[0]


@dataclasses.dataclass(frozen=True)
class Timeline:
    nodes: list[Dated | None]  # for each type of node
    edges: list[Dated | None]  # for each edge table

    @classmethod
    def choose(
        cls, linked: Linked, splitter: Splitter, others: Sequence[str], labels: Sequence[Column], dates_nodes: bool
    ) -> tuple[Self | None, list[Column], list[str]]:
        """Returns the timeline, its columns and notes, or nothing if the split is not by time.

        Another table is dated by the column that `others` names, or else by one with the name of the split's, or else
        by its only column of times. Node tables are passed over unless `dates_nodes`.
        """
        main, clock = splitter.column, splitter.clock
        if main is None or clock is None:
            if others:
                raise InputError("--other-times is for a split by time. Add --time, or drop it.")
            return None, [], []
        named = None if not others else [] if [*others] == ["none"] else named_among(linked.tables, others, "times")
        columns, notes = [], []

        def dated(table: NodeSet | EdgeSet) -> Dated | None:
            if table.rows is None or (isinstance(table, NodeSet) and not dates_nodes):
                return None
            own = [each for each in table.columns if each not in labels]
            column = main if main in table.rows.table.columns else _time_column(table.rows, own, main.name, named)
            if column is None:
                notes.append(f"{table.rows.table.path} has no times, so its rows count as there from the start.")
                return None
            own_clock = clock if column is main else read_times(table.rows, column)[1]
            if column is not main:
                _check_comparable(table.rows, column, own_clock, main, clock)
                notes.append(f"The rows of {table.rows.table.path} are dated by {quoted(column.name)}.")
            columns.append(column)
            return Dated(column.name, own_clock)

        return cls([*map(dated, linked.nodes)], [*map(dated, linked.edges)]), columns, notes

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(*([each and Dated.from_dict(each) for each in saved[name]] for name in ("nodes", "edges")))


def times_of(tables: Sequence[NodeSet | EdgeSet], dated: Sequence[Dated | None], sizes: Sequence[int]) -> np.ndarray:
    """Returns the times of the rows of some tables, one table after another."""
    found = zip(tables, dated, sizes, strict=True)
    return np.concatenate([own.read(table.rows, size) if own else np.full(size, ALWAYS) for table, own, size in found])


def _time_column(rows: Interpreter, columns: list[Column], usual: str, named: list[Column] | None) -> Column | None:
    if named is not None:
        found = [each for each in columns if each in named]
    elif rows.table.has(usual) and rows.table.column(usual, "--time") in columns:
        found = [rows.table.column(usual, "--time")]
    else:
        found = [each for each in columns if is_time_column(rows, each)]
    if found[1:]:
        raise InputError(
            f"The rows of {rows.table.path} may be dated by {listed([each.name for each in found])}. Name one with "
            "--other-times, so that later rows are hidden."
        )
    return found[0] if found else None


def _check_comparable(rows: Interpreter, column: Column, clock: Clock, main: Column, main_clock: Clock) -> None:
    small, large = sorted(max(abs(each.first), abs(each.last)) for each in (clock, main_clock))
    if clock.has_zone != main_clock.has_zone or (not clock.is_dates and large > FAR_APART * small):
        raise InputError(
            f"The times in {quoted(column.name)} of {rows.table.path}, such as {clock.text(clock.last)}, cannot be "
            f"compared with those in {quoted(main.name)}, such as {main_clock.text(main_clock.last)}. Write them "
            "alike. If they date no rows, name the columns that do with --other-times, or give --other-times none."
        )
