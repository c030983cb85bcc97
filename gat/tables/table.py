"""A table of text: its columns, its header, and where each row came from."""

import dataclasses
import difflib
import functools
import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import frame_columns, graph_files, headers, parquet, sdf, typed_cells
from gat.tables.csv_cells import MAX_BYTES
from gat.tables.headers import plain_name
from gat.tables.reading import Reading
from gat.tables.rows import Rows, read_rows
from gat.tables.sources import Frame, Source, format_suffix, holds_nodes
from gat.tables.texts import TEXT, listed, quoted


@dataclasses.dataclass(eq=False)
class Column:
    """Cells, and codes into their distinct values, so that text is examined once for each value."""

    name: str
    cells: pa.Array
    typed: bool = False  # the file stored numbers, so no decimal mark is in doubt
    type: pa.DataType | None = None  # as it was stored, or None in a text file
    stored_numbers: Collection[str] = ()  # in a workbook, whose columns may mix numbers and text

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
    path: Source
    columns: list[Column]
    lines: np.ndarray
    separator: str | None  # None where there are no lines of text, as in Parquet
    has_header: bool
    notes: list[str]
    two_sided: bool = False  # the file itself says that the edges' two ends are different types of node
    date_format: str | None = None  # the flag that it was read under
    left_out: dict[str, pa.DataType] = dataclasses.field(default_factory=dict)  # the columns of lists and the like
    sheet_hint: str = ""  # to end an error with, where another sheet of the workbook may hold the table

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
        if name in self.left_out:
            raise InputError(
                f"Column {quoted(name)} of {self.path} cannot serve for {purpose}: its cells are not text or numbers "
                f"but {self.left_out[name]}. Give each cell one value."
            )
        names = [column.name for column in self.columns]
        close = difflib.get_close_matches(name, names, 1)
        hint = f" Did you mean {quoted(close[0])}?" if close else ""
        if self.sheet_hint and not close:
            hint = self.sheet_hint
        elif self.has_header and self.separator and not close:
            hint = " If those are not names, add --no-header."
        raise InputError(f"{self.path} has no column {quoted(name)} for {purpose}. It has {listed(names)}.{hint}")

    def place(self, row: int) -> str:
        return f"{self.path}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def first(self, column: Column, chosen: np.ndarray) -> tuple[str, str]:
        """The place and the text of the first cell that holds one of the `chosen` values."""
        row = int(chosen[column.codes].argmax())
        return self.place(row), quoted(column.values[column.codes[row]].as_py())


def open_table(path: Source, reading: Reading, wanted: Sequence[str], of_edges: bool = False) -> Rows | Table:
    """Returns a whole table, or a text file's rows from its header or first record on, checked to be equally wide.

    `wanted` are names that the header should have, which help to tell it from a title.
    """
    if isinstance(path, Frame):
        columns, notes = frame_columns.read_columns(path)
        return _from_columns(path, reading, columns, notes)
    header = reading.header and (reading.edge_header or not of_edges)
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB, the limit for a table. Keep fewer rows or columns.")
    if path.is_dir() or path.suffix.lower() in parquet.SUFFIXES:
        columns, keys = parquet.read_columns(path)
        return _from_columns(path, reading, columns, [], untyped=keys)
    if holds_nodes(path):
        columns, notes = graph_files.read_columns(path, reading.encoding, of_edges)
        texts = [name for name, cells in columns if cells.type in (pa.string(), TEXT)]  # some programs store only text
        return _from_columns(path, reading, columns, notes, untyped=texts)
    if format_suffix(path) == ".sdf":
        columns = sdf.read_columns(path, reading.encoding)
        return _from_columns(path, reading, columns, [], untyped=[name for name, _ in columns])
    rows = read_rows(path, reading, of_edges)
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


def read_table(source: Source, reading: Reading, wanted: Sequence[str] = (), of_edges: bool = False) -> Table:
    rows = open_table(source, reading, wanted, of_edges)
    header = reading.header and (reading.edge_header or not of_edges)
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
    if rows.sheet:
        for position, texts in rows.sheet.stored_numbers.items():
            columns[position].stored_numbers = texts
    columns = [column for column in columns if column.name or pc.not_equal(column.cells, "").true_count]
    table = Table(rows.path, columns, rows.lines, rows.separator, header, rows.notes, rows.two_sided, rows.date_format)
    table.sheet_hint = rows.sheet.hint if rows.sheet else ""
    return table


def _from_columns(
    source: Source,
    reading: Reading,
    stored: frame_columns.NamedColumns,
    notes: list[str],
    untyped: Collection[str] = (),
) -> Table:
    """Returns a table of columns whose types are believed, but for the `untyped`, which are read as a CSV file's."""
    columns, left_out = [], {}
    for name, cells in stored:
        if reading.duration_ticks and pa.types.is_duration(cells.type):
            cells = cells.cast(pa.int64())
        try:
            text = typed_cells.as_cells(cells)
        except pa.ArrowException:
            left_out[name] = cells.type
            notes.append(f"Left out {quoted(name)} in {source}, whose cells are not text or numbers but {cells.type}.")
            continue
        typed = typed_cells.is_number_type(typed_cells.value_type(cells.type))
        columns.append(Column(name.strip(), text, typed, None if name in untyped else cells.type))
    if not columns:
        raise InputError(f"There is no column of text or numbers in {source}.")
    first = 0 if isinstance(source, Frame) else 1  # as `iloc` counts
    lines = np.arange(first, first + len(columns[0].cells), dtype=np.int32)
    return Table(source, columns, lines, None, True, notes, date_format=reading.date_format, left_out=left_out)
