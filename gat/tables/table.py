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
from gat.tables.csv_cells import MAX_BYTES
from gat.tables.headers import plain_name
from gat.tables.rows import Rows, read_rows
from gat.tables.texts import TEXT, listed, quoted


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


def open_table(path: Path, header: bool, wanted: Sequence[str], encoding: str = "utf-8") -> Rows | Table:
    """A Parquet table, or a text file's rows from its header or first record on, checked to be equally wide.

    `wanted` are names that the header should have, which help to tell it from a title.
    """
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB, the limit for a table. Keep fewer rows or columns.")
    if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    rows = read_rows(path, encoding)
    top = headers.first_row(rows, header, wanted)
    first, width = rows.lines[top], rows.cells.num_columns
    for line, row in rows.others.items():
        if line > first or headers.is_broken(row, line, rows, top, wanted):
            (upper, usual), (lower, count) = sorted([(first, width), (line, row.actual_columns)])
            cure = "Put quotes around a cell that holds the separator" if count > usual else "Fill the row"
            raise InputError(
                f"{path}, line {lower} has {count} cells, but line {upper} has {usual}. "
                f"{cure}, or correct line {upper}."
            )
    titles = [row.text for row in rows.others.values()] + [" ".join(rows.row(index)).strip() for index in range(top)]
    if titles:
        rows.notes.insert(0, f"Skipped the title in {path}: {listed(titles)}.")
    if top:
        rows.drop(np.arange(top))
        rows.heading = ()
    return rows


def read_table(path: Path, header: bool = True, wanted: Sequence[str] = (), encoding: str = "utf-8") -> Table:
    rows = open_table(path, header, wanted, encoding)
    return rows if isinstance(rows, Table) else tabulate(rows, header, headers.is_commented(rows, wanted))


def tabulate(rows: Rows, header: bool, commented: bool = False) -> Table:
    """With a `header`, the names are the first row, or the comment above it if they are `commented`."""
    names, rows = rows.cells.column_names, dataclasses.replace(rows, notes=list(rows.notes))
    if header:
        names = rows.heading if commented else rows.row(0)
        rows.drop(np.arange(0 if commented else 1))
        if len(again := rows.equal_to(names)):  # files that were put end to end
            rows.notes.append(f"Skipped repeats of the header in {rows.path}, from line {rows.lines[again[0]]}.")
            rows.drop(again)
    arrays = (cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in rows.cells.columns)
    columns = [Column(name, cells) for name, cells in zip(names, arrays, strict=True)]
    columns = [column for column in columns if column.name or pc.not_equal(column.cells, "").true_count]
    return Table(rows.path, columns, rows.lines, rows.separator, header, rows.notes)


def _read_parquet(path: Path) -> Table:
    columns, notes = [], []
    for name, cells in parquet.read_columns(path):
        try:
            columns.append(Column(name.strip(), parquet.as_text(cells), cells.type not in (pa.string(), TEXT)))
        except pa.ArrowException:
            notes.append(f"Left out {quoted(name)} in {path}, whose cells are not text or numbers but {cells.type}.")
    return Table(path, columns, np.arange(len(columns[0].cells) if columns else 0) + 1, None, True, notes)
