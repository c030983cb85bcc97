"""The columns that a user's flags name, in one table or among several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gat.errors import InputError
from gat.tables import features
from gat.tables.features import Limits
from gat.tables.meaning import Interpreter
from gat.tables.numbers import is_number
from gat.tables.table import Column, Table
from gat.tables.texts import quoted


def named_columns(table: Table, names: Sequence[str], purpose: str) -> list[Column]:
    """A name that no column has may list several, with commas."""
    parts = _parts([table], names)
    columns = [table.column(part, purpose) for part in parts]
    for part, column in zip(parts, columns, strict=True):
        if table.separator and not table.has(part) and (is_number(column.name) or column.has(column.name)):
            raise InputError(
                f"The first row of {table.path} looks like data, with {quoted(column.name)}. Add --no-header."
            )
    return list(dict.fromkeys(columns))


def named_among(tables: Sequence[Table], names: Sequence[str], purpose: str) -> list[Column]:
    """A name stands for that column of every table that has it. A position counts in the first table."""
    return [
        column
        for part in _parts(tables, names)
        for table in [each for each in tables if each.has(part)] or tables[:1]
        for column in named_columns(table, [part], purpose)
    ]


def _parts(tables: Sequence[Table], names: Sequence[str]) -> list[str]:
    return [part for name in names for part in ([name] if any(t.has(name) for t in tables) else name.split(","))]


class Choice(NamedTuple):
    """Which columns of some tables may be features."""

    chosen: list[Column] | None  # by --features; None leaves it to us
    unused: set[Column]
    plain: bool = False  # the run's checkpoints come from a format that encoded neither ranks nor text

    @classmethod
    def of(
        cls,
        tables: Sequence[Table],
        features: Sequence[str] | None,
        ignore: Sequence[str],
        reserved: Sequence[Column],
        plain: bool = False,
    ) -> "Choice":
        """The `reserved` columns hold labels, splits or times."""
        chosen = None if features is None else named_among(tables, features, "--features")
        for column in set(chosen or ()) & set(reserved):
            raise InputError(
                f"Column {quoted(column.name)} is the label or makes the split, so it cannot be among the --features."
            )
        return cls(chosen, {*reserved, *named_among(tables, ignore, "--ignore")}, plain)

    def features(
        self, rows: Interpreter, columns: Sequence[Column], training: np.ndarray, limits: Limits | None = None
    ) -> tuple[list[features.Feature], list[str]]:
        """Returns one table's features, and notes on those left out. `columns` are all of its own but the ids."""
        own = columns if self.chosen is None else [each for each in self.chosen if each in rows.table.columns]
        for column in set(own) - set(columns):
            raise InputError(f"Column {quoted(column.name)} holds the ids. If another does, name it with --id-column.")
        candidates = [each for each in dict.fromkeys(own) if each not in self.unused]
        return features.choose(rows, candidates, self.is_named, training, limits or Limits(), self.plain)

    @property
    def is_named(self) -> bool:
        return self.chosen is not None
