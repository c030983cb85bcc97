"""A table of text: its columns, its header, and where each row came from."""

import dataclasses
import difflib
import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import headers, parquet
from gat.tables.headers import plain_name
from gat.tables.rows import MAX_BYTES, TEXT, Rows, flags, read_rows


@dataclasses.dataclass(eq=False)
class Column:
    """Cells, and codes into their distinct values, so that text is examined once for each value."""

    name: str
    cells: pa.Array
    typed: bool = False  # the file stored numbers, so no decimal mark is in doubt

    @functools.cached_property
    def _encoded(self) -> tuple[pa.Array, np.ndarray]:
        return encode(self.cells)

    @property
    def values(self) -> pa.Array:
        return self._encoded[0]

    @property
    def codes(self) -> np.ndarray:
        return self._encoded[1]

    @functools.cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    def has(self, *texts: str) -> bool:
        return pc.is_in(self.cells, pa.array(texts, TEXT)).true_count > 0

    def text(self) -> np.ndarray:
        return self.values.to_numpy(zero_copy_only=False)[self.codes]


def encode(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct values in their order of appearance, and each cell's position among them."""
    encoded = cells.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


@dataclasses.dataclass
class Table:
    path: Path
    columns: list[Column]
    lines: np.ndarray
    separator: str | None  # None in Parquet
    has_header: bool
    notes: list[str]

    def __len__(self) -> int:
        return len(self.lines)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Column]]:
        groups: dict[str, list[Column]] = {}
        for column in self.columns:
            groups.setdefault(plain_name(column.name), []).append(column)
        return groups

    def has(self, name: str) -> bool:
        return plain_name(name) in self._by_name

    def column(self, name: str | int, purpose: str) -> Column:
        """By name in any letter case, or else by position from 0."""
        name = str(name)
        found = self._by_name.get(plain_name(name), [])
        found = [column for column in found if column.name == name] or found
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {quoted(name)}. Give each its own name.")
        if found:
            return found[0]
        if re.fullmatch("[0-9]{1,9}", name) and int(name) < len(self.columns):
            return self.columns[int(name)]
        names = [column.name for column in self.columns]
        close = difflib.get_close_matches(name, names, 1)
        hint = f" Did you mean {quoted(close[0])}?" if close else ""
        if self.has_header and self.separator and not close:
            hint = " If those are not names, add --no-header."
        raise InputError(f"{self.path} has no column {quoted(name)} for {purpose}. It has {listed(names)}.{hint}")

    def place(self, row: int) -> str:
        return f"{self.path}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def first(self, column: Column, chosen: np.ndarray) -> tuple[str, str]:
        """The place and the text of the first cell that holds one of the `chosen` values."""
        row = int(chosen[column.codes].argmax())
        return self.place(row), quoted(column.values[column.codes[row]].as_py())


def open_table(path: Path, header: bool, wanted: Sequence[str]) -> Rows | Table:
    """A Parquet table, or a text file's rows from its header or first record on, checked to be equally wide.

    `wanted` are names that the header should have, which help to tell it from a title.
    """
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB, the limit for a table. Keep fewer rows or columns.")
    if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    rows = read_rows(path)
    if top := headers.first_row(rows, header, wanted):
        titles = [" ".join(rows.row(index)).strip() for index in range(top)]
        rows = rows.select(slice(top, None))._replace(heading=())
        rows = rows.noting(f"Skipped the title in {path}: {listed(titles)}.")

    width = rows.widths[0]
    for index in np.flatnonzero((rows.widths < width) | (rows.filled > width))[:1]:  # spare empty cells mean nothing
        cure = "Put quotes around a cell that holds the separator" if rows.widths[index] > width else "Fill the row"
        raise InputError(
            f"{path}, line {rows.lines[index]} has {rows.widths[index]} cells, but line {rows.lines[0]} has {width}. "
            f"{cure}, or correct line {rows.lines[0]}."
        )
    return rows


def read_table(path: Path, header: bool = True, wanted: Sequence[str] = ()) -> Table:
    rows = open_table(path, header, wanted)
    if isinstance(rows, Table):
        return rows

    def is_header(row: Sequence[str]) -> bool:
        return headers.has_names(row, wanted) if wanted else any(map(headers.names_ids, row[:1]))

    first = rows.row(0)
    commented = rows.heading and is_header(rows.heading) and not is_header(first)
    if commented and not wanted and len(rows.lines) > 1:
        commented = not headers.words_above_numbers(first, rows.row(1))
    return tabulate(rows, path, header, commented=bool(commented))


def tabulate(rows: Rows, path: Path, header: bool, commented: bool = False) -> Table:
    """With a `header`, the names are the first row, or the comment above it if they are `commented`."""
    names = [str(position) for position in range(rows.widths[0])]
    if header:
        names, rows = (list(rows.heading), rows) if commented else (rows.row(0), rows.select(slice(1, None)))
        # Files that were put end to end repeat their header.
        again = np.flatnonzero(flags(pc.equal(rows.columns(1)[0], names[0])))
        for name, cells in zip(names, rows.select(again).columns(len(names)), strict=True) if len(again) else ():
            again = np.where(flags(pc.equal(cells, name)), again, -1)
        if len(again := again[again >= 0]):
            rows = rows.noting(
                f"Skipped {len(again):,} repeats of the header in {path}, from line {rows.lines[again[0]]}."
            )
            rows = rows.select(np.delete(np.arange(len(rows.lines)), again))
    columns = [Column(name, cells) for name, cells in zip(names, rows.columns(len(names)), strict=True)]
    columns = [column for column in columns if column.name or pc.not_equal(column.cells, "").true_count]
    return Table(path, columns, rows.lines, rows.separator, header, list(rows.notes))


def _read_parquet(path: Path) -> Table:
    columns, notes = [], []
    for name, cells in parquet.read_columns(path):
        try:
            columns.append(Column(name.strip(), parquet.as_text(cells), cells.type not in (pa.string(), TEXT)))
        except pa.ArrowException:
            notes.append(f"Left out {quoted(name)} in {path}, whose cells are not text or numbers but {cells.type}.")
    return Table(path, columns, np.arange(len(columns[0].cells) if columns else 0) + 1, None, True, notes)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(quoted, texts[:most])) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
