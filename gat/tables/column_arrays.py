"""Tables' columns as plain arrays, for a user's own code."""

from collections.abc import Mapping, Sequence

import numpy as np

from gat.errors import InputError
from gat.tables.meaning import Interpreter
from gat.tables.table import Column


def as_arrays(
    tables: list[tuple[Interpreter | None, Sequence[Column], int]], marks: Mapping[str, str | None]
) -> dict[str, np.ndarray]:
    """Returns the columns of some tables, one table after another. One that lacks a column gets NaN or no text.

    Each table comes with its columns and its number of rows. `marks` are earlier tables' decimal marks, by column.
    """
    found: dict[str, dict[int, np.ndarray]] = {}
    for number, (rows, columns, _) in enumerate(tables):
        if rows:
            rows.examine(columns)
            for column in columns:
                found.setdefault(column.name, {})[number] = _array(rows, column, marks.get(column.name))

    def joined(own: dict[int, np.ndarray]) -> np.ndarray:
        blank = np.nan if all(each.dtype.kind == "f" for each in own.values()) else ""
        return np.concatenate([own[n] if n in own else np.full(size, blank) for n, (_, _, size) in enumerate(tables)])

    return {name: joined(own) for name, own in found.items()}


def _array(rows: Interpreter, column: Column, usual: str | None) -> np.ndarray:
    """Returns floats where every cell is one beyond doubt, and else the text. `usual` is a decimal mark."""
    try:
        values = rows.numbers(column, usual=usual)[0] if rows.is_numeric(column) else None
    except InputError:
        values = None
    if values is None or (np.abs(values[np.abs(values) >= 2**53]) < 1e20).any():  # a float would round long ids
        return column.text()
    return values[column.codes]
