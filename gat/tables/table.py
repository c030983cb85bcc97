"""A table of text: its columns, its header, and where each row came from."""

import dataclasses
import difflib
import functools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import numbers
from gat.tables.headers import first_row, plain_name
from gat.tables.rows import MAX_BYTES, TEXT, Rows, flags, read_rows

MAX_PARQUET_CELLS = 500_000_000


class Column:
    """Cells as codes into their distinct values, so that text is examined once for each value."""

    def __init__(self, name: str, cells: pa.Array, typed: bool = False) -> None:
        self.name, self._cells = name, cells
        self.typed = typed  # the file stored numbers, so no decimal mark is in doubt

    def encode(self) -> pa.DictionaryArray:
        if not isinstance(self._cells, pa.DictionaryArray):
            self._cells = self._cells.dictionary_encode()
        return self._cells

    @property
    def values(self) -> pa.Array:
        return self.encode().dictionary

    @property
    def codes(self) -> np.ndarray:
        return self.encode().indices.to_numpy()

    @functools.cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    @functools.cached_property
    def readings(self) -> dict[str, np.ndarray]:
        """Each value as a number or NaN, with a decimal point and with a decimal comma."""
        return {mark: numbers.parse(self.values, mark) for mark in ".,"}

    def among(self, texts: Sequence[str]) -> np.ndarray:
        return flags(pc.is_in(self.values, pa.array(texts, TEXT)))

    def text(self) -> np.ndarray:
        return self.values.to_numpy(zero_copy_only=False)[self.codes]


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


def open_table(path: Path) -> Rows | Table:
    """A Parquet file's table, or a text file's rows, among which the header is still to be found."""
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB, the limit for a table. Keep fewer rows or columns.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    rows = read_rows(path)
    if not len(rows.starts):
        raise InputError(f"{path} is empty.")
    return rows


def read_table(path: Path, header: bool = True, wanted: Sequence[str] = ()) -> Table:
    """`wanted` are names that the header should have, which help to tell it from a title."""
    source = open_table(path)
    if isinstance(source, Table):
        return source
    rows, notes = skip_titles(source, path, header, wanted)
    return tabulate(rows, path, header, notes)


def skip_titles(rows: Rows, path: Path, header: bool, wanted: Sequence[str]) -> tuple[Rows, list[str]]:
    """The rows from the header or the first record on, checked to be equally wide, and a note of any above."""
    top = first_row(rows, header, wanted)
    titles = [" ".join(rows.row(index)).strip() for index in range(top)]
    notes = [f"Skipped the title in {path}: {listed(titles)}."] * bool(top) + list(rows.notes)
    rows = rows.select(slice(top, None))

    width = rows.widths[0]
    spare = np.flatnonzero(rows.widths > width)  # empty cells past the end of a row mean nothing
    for index in [*np.flatnonzero(rows.widths < width)[:1], *_overfull(rows, spare, width)]:
        cure = "Put quotes around a cell that holds the separator" if rows.widths[index] > width else "Fill the row"
        raise InputError(
            f"{path}, line {rows.lines[index]} has {rows.widths[index]} cells, but line {rows.lines[0]} has {width}. "
            f"{cure}, or correct line {rows.lines[0]}."
        )
    return rows, notes


def _overfull(rows: Rows, long: np.ndarray, width: int) -> np.ndarray:
    if not len(long):
        return long
    filled = np.concatenate([[0], np.cumsum(flags(pc.not_equal(rows.cells, "")), dtype=np.int32)])
    return long[filled[(rows.starts + rows.widths)[long]] > filled[rows.starts[long] + width]][:1]


def tabulate(rows: Rows, path: Path, header: bool, notes: list[str]) -> Table:
    names = rows.row(0) if header else [str(position) for position in range(rows.widths[0])]
    rows = rows.select(slice(int(header), None))
    columns = [Column(name, rows.cells.take(rows.starts + position)) for position, name in enumerate(names)]
    columns = [column for column in columns if column.name or not column.among([""]).all()]
    return Table(path, columns, rows.lines, rows.separator, header, notes)


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        if file.metadata.num_rows * file.metadata.num_columns > MAX_PARQUET_CELLS:
            raise InputError(f"{path} has over {MAX_PARQUET_CELLS:,} cells, the limit. Keep fewer rows or columns.")
        stored = file.read()
    except (pa.ArrowException, OSError):
        raise InputError(f"{path} is damaged or is not a Parquet file. Write it again.") from None

    columns, notes = [], []
    for name, cells in _as_pandas_shows(stored):
        try:
            typed = not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))
            cells = pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(cells.type) else cells
            text = pc.utf8_trim_whitespace(cells.cast(TEXT).combine_chunks().fill_null(""))
            text = text if pc.all(pc.string_is_ascii(text)).as_py() else _normalised(text)
            columns.append(Column(name.strip(), text, typed))
        except pa.ArrowException:
            notes.append(f"Left out {quoted(name)} in {path}, whose cells are not text or numbers but {cells.type}.")
    return Table(path, columns, np.arange(1, len(stored) + 1), None, True, notes)


def _normalised(text: pa.Array) -> pa.Array:
    return pa.array([unicodedata.normalize("NFC", each) for each in text.to_pylist()], TEXT)


def _as_pandas_shows(stored: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    """A named index comes first, though it is stored last or only described. Mere row numbers are no column."""
    columns = list(zip(stored.column_names, stored.columns, strict=True))
    leading = []
    for index in (stored.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index.get("name"):
            numbers = index["start"] + index["step"] * np.arange(len(stored))
            leading.append((str(index["name"]), pa.chunked_array([numbers])))
        elif index in stored.column_names and not index.startswith("__index_level_"):
            leading.append((index, stored[index]))
    rest = [(name, cells) for name, cells in columns if name not in dict(leading)]
    return leading + [c for c in rest if not (c[0].startswith("__index_level_") and pa.types.is_integer(c[1].type))]


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(quoted, texts[:most])) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
