"""A text file's rows with their line numbers, less its blank lines and comments."""

import dataclasses
import io
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import csv_cells as splitting
from gat.tables import workbooks
from gat.tables.reading import Reading
from gat.tables.texts import flags, is_bare, matches


@dataclasses.dataclass
class Rows:
    path: Path
    separator: str
    cells: pa.Table  # the rows of the usual width, with no white space around a cell
    lines: np.ndarray  # their lines in the file, from 1
    others: dict[int, Any]  # by line, Arrow's records of the rest: titles, or faults
    heading: Sequence[str] = ()  # the cells of a comment just above the first row
    notes: list[str] = dataclasses.field(default_factory=list)
    date_format: str | None = None  # the flag that they were read under
    two_sided: bool = False  # the file says that the edges' two ends are different types of node
    sheet: workbooks.Sheet | None = None  # where they come from a workbook

    def row(self, index: int) -> list[str]:
        return [column[index].as_py() for column in self.cells.columns]

    def equal_to(self, row: Sequence[str]) -> np.ndarray:
        """The positions of the rows that have just these cells."""
        found = np.flatnonzero(flags(pc.equal(self.cells[0], row[0])))
        for position in range(1, len(row)):
            if not len(found):
                break
            found = found[flags(pc.equal(self.cells[position].take(found), row[position]))]
        return found

    def drop(self, positions: np.ndarray) -> None:
        if len(positions):
            kept = np.ones(len(self.lines), bool)
            kept[positions] = False
            start, count = int(kept.argmax()), np.count_nonzero(kept)
            in_one_run = kept[start : start + count].all()  # then a long table need not be copied
            self.cells = self.cells.slice(start, count) if in_one_run else self.cells.filter(kept)
            self.lines = self.lines[start : start + count] if in_one_run else self.lines[kept]


def read_rows(path: Path, reading: Reading, of_edges: bool) -> Rows:
    sheet = None
    if path.suffix.lower() in workbooks.SUFFIXES:
        name, flag = (reading.edge_sheet, "--edge-sheet") if of_edges else (reading.sheet, "--sheet")
        sheet = workbooks.read_sheet(path, name, flag)
        source, separator, width, notes = sheet.text, ",", sheet.width, sheet.notes
        if of_edges and width < 2 and sheet.hint:
            raise InputError(f"{path} has one column, and an edge needs two.{sheet.hint}")
    else:
        source, notes = splitting.read_text(path, reading.encoding), []
        separator, width = splitting.layout(source, path)
    text = splitting.unpadded(source, separator)
    if quotes := b'"' in text:
        text += b"\n\n"  # an unclosed quote then always runs past its line
    try:
        cells, others = splitting.split(text, separator, width)
    except pa.ArrowInvalid:
        raise InputError(
            f"{path} starts with rows of {width} cells, but over {splitting.MAX_OTHER_ROWS:,} rows have another number."
            " Give every row the same columns."
        ) from None

    lines = np.arange(1, len(cells) + len(others) + 1, dtype=np.int32)
    aside = [row.number - 1 for row in others]
    bare = not others and all(map(is_bare, cells.columns))  # then no cell holds a line end or needs trimming
    if multiline := quotes and not bare and text.count(b"\n") > len(lines):
        breaks = np.zeros_like(lines)  # the line ends within each row's cells
        breaks[np.delete(lines, aside) - 1] = sum(pc.count_substring(each, "\n").to_numpy() for each in cells.columns)
        breaks[aside] = [row.text.count("\n") for row in others]
        lines += np.cumsum(breaks) - breaks
        notes += _check_quotes(text, lines[breaks > 0], breaks[breaks > 0], separator, width, path)
    filled = {int(lines[row.number - 1]): row for row in others if row.text.replace(separator, "").strip(' "\t\xa0')}
    rows = Rows(path, separator, cells, np.delete(lines, aside) if aside else lines, filled, notes=notes, sheet=sheet)
    rows.date_format, rows.two_sided = reading.date_format, _is_two_sided(source)

    _fit_spare_separators(rows)
    if multiline or (not bare and _may_be_padded(text, separator)):
        rows.cells = pa.table([*map(pc.utf8_trim_whitespace, rows.cells.columns)], cells.column_names)
    rows.drop(rows.equal_to([""] * width))
    if b"#" in source or b"%" in source:
        _drop_comments(rows, source)
    if not len(rows.lines):
        raise InputError(f"{path} is empty.")
    return rows


def _may_be_padded(text: bytes, separator: str) -> bool:
    return not text.isascii() or any(space in text for space in b" \t\v\f" if space != ord(separator))


def _is_two_sided(source: bytes) -> bool:
    """Returns whether this is a bipartite network of KONECT's, or a Matrix Market matrix that is not square."""
    if size := re.match(rb"(?i)%%MatrixMarket.*(?:\s*\n%.*)*+\s*(\d{1,19})\s+(\d{1,19})", source):
        return int(size[1]) != int(size[2])
    return bool(re.match(rb"%[ \t]*bip\s", source))


def _check_quotes(text: bytes, lines: Any, breaks: Any, separator: str, width: int, path: Path) -> list[str]:
    """A stray quote swallows the rows up to the next one. These rows start at `lines`, and hold `breaks` line ends."""
    every, mark = text.split(b"\n"), separator.encode()
    records = {line: every[line - 1 : line + count] for line, count in zip(lines, breaks, strict=True)}
    cell = rb'(?:"(?:[^"]++|"")*+" *|(?!")[^%b\n]*+)' % mark
    closed = re.compile(rb"%b(?:[%b]%b)*" % (cell, mark, cell))
    stray = [line for line, parts in records.items() if not closed.fullmatch(b"\n".join(parts))]
    row_like = [line for line, parts in records.items() if {p.count(mark) + 1 for p in parts if p} == {width} != {1}]
    # Commas are common in text, so between them a cell of a few lines may look like rows by chance.
    if separator == "\t" or (len(row_like) == len(records) and width > 2 and breaks.max() > 1):
        stray += row_like
    if stray:
        raise InputError(
            f"{path}, line {min(stray)}: a quote opens and is not closed on its line. Close it, and double any quote "
            "in a cell."
        )
    return [f"{path}, line {line}: a quoted cell runs on over lines that look like rows." for line in row_like[:1]]


def _fit_spare_separators(rows: Rows) -> None:
    """Takes in the rows that differ from the usual width only by empty cells at their end."""
    used = width = rows.cells.num_columns
    while rows.others and used > 2 and not matches(rows.cells[used - 1], r"\S").any():
        used -= 1
    fitted = {}
    for line, row in rows.others.items():
        bare = row.text.rstrip(f"{rows.separator} ")
        count = row.actual_columns - row.text.count(rows.separator, len(bare))
        if row.actual_columns >= used and count <= width:
            fitted[line] = f"{bare}{rows.separator * (width - count)}\n"
    if fitted:
        more = splitting.split("".join(fitted.values()).encode(), rows.separator, width)[0]
        order = np.argsort(lines := np.append(rows.lines, list(fitted)))
        rows.cells, rows.lines = pa.concat_tables([rows.cells, more]).take(order), lines[order]
        rows.others = {line: row for line, row in rows.others.items() if line not in fitted}


def _drop_comments(rows: Rows, source: bytes) -> None:
    """Ids are any text, so between commas or tabs a full row such as `#rust,#python` is no comment."""
    rows.others = {line: row for line, row in rows.others.items() if not re.match(r'\s*"?[#%]', row.text)}
    comment = flags(pc.starts_with(rows.cells[0], "#"))
    if rows.separator != " ":
        below = np.maximum.accumulate(~comment)
        comment[comment] = matches(rows.cells[0].filter(comment), "^#+( |$)")
        if len(lines := rows.lines[comment & below]):
            rows.notes.append(f"Skipped as comments in {rows.path}: {len(lines):,} lines, from line {lines[0]}.")
    elif comment.any() and flags(pc.starts_with(rows.cells[1], "#"))[~comment].any():
        raise InputError(
            f"{rows.path}, line {rows.lines[comment.argmax()]}: some ids start with #, which also starts a comment "
            "in a space-separated list. Separate the columns with commas or tabs."
        )
    if block := re.match(rb"%[%\s].*(?:\n%.*)*+", source) if rows.separator == " " else None:
        size_line = re.match(rb"%%MatrixMarket.*(?:\n%.*)*+\s*.*", source)  # that format's first row is no edge
        last = (size_line or block)[0].count(b"\n") + 1
        comment |= rows.lines <= last
        rows.others = {line: row for line, row in rows.others.items() if line > last}
    rows.drop(np.flatnonzero(comment))

    above = [*itertools.islice(io.BytesIO(source), rows.lines[0] - 1 if len(rows.lines) else 0)]
    if heading := above and re.match(rb" *[#%]+ *([^#%\n].*)", above[-1]):
        cells = splitting.split(splitting.unpadded(heading[1], rows.separator), rows.separator, rows.cells.num_columns)
        rows.heading = [cell.strip() for row in cells[0].to_pylist() for cell in row.values()]
