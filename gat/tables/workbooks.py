"""A sheet of an Excel workbook as CSV, so that it is read like any other table."""

import csv
import datetime
import io
import re
import unicodedata
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from gat.errors import InputError
from gat.tables.csv_cells import MAX_BYTES
from gat.tables.texts import listed, quoted

SUFFIXES = (".xlsx", ".xlsm")
MAX_CELLS = 50_000_000

_Rows = list[list[str]]


class Sheet(NamedTuple):
    text: bytes  # with a line for each of the sheet's rows
    width: int
    stored_numbers: dict[int, set[str]]  # by column, the texts that stand for stored numbers with decimals
    notes: list[str]
    hint: str  # for errors: that another sheet may hold the table


class _Number(str):
    """The text of a stored number with decimals."""


def read_sheet(path: Path, name: str | None, flag: str) -> Sheet:
    """Returns the sheet with this name or position, or else the first that is filled. `flag` is the one to name it."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB, the limit. Save it as CSV.")
        with warnings.catch_warnings(action="ignore", category=UserWarning), path.open("rb") as stream:  # about styles
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
            candidates = visible if name is None else [_named(sheets, name, path, flag)]
            read = ((sheet.title, _rows(sheet, path)) for sheet in candidates)
            title, rows = next((each for each in read if each[1]), ("", []))
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, SyntaxError, TypeError, ValueError):
        raise InputError(f"{path} is damaged, locked by a password, or no .xlsx workbook. Save it again.") from None
    if not rows:
        raise InputError(f"{path} is empty." if name is None else f"The sheet {quoted(name)} of {path} is empty.")

    width, text = max(map(len, rows)), io.StringIO()
    rows = [row + [""] * (width - len(row)) for row in rows]
    stored_numbers = {position: _stored_numbers(rows, position) for position in range(width)}
    csv.writer(text, lineterminator="\n").writerows(rows)
    notes, hint = [], ""
    if name is None and (others := [sheet.title for sheet in sheets if sheet.title != title]):
        notes.append(f"Read the sheet {quoted(title)} of {path}, and not {listed(others)}. {flag} names another.")
        hint = f" That is its sheet {quoted(title)}. Name another with {flag}: {listed(others)}."
    return Sheet(unicodedata.normalize("NFC", text.getvalue()).encode(), width, stored_numbers, notes, hint)


def _named(sheets: list[Any], name: str, path: Path, flag: str) -> Any:
    for sheet in sheets:
        if sheet.title.strip().casefold() == name.strip().casefold():
            return sheet
    if re.fullmatch("[0-9]{1,9}", name) and int(name) < len(sheets):
        return sheets[int(name)]
    raise InputError(f"{path} has no sheet {quoted(name)} for {flag}. It has {listed([s.title for s in sheets])}.")


def _rows(sheet: Any, path: Path) -> _Rows:
    """Returns the rows up to the last that is filled, each up to its last filled cell."""
    merged = _inspect(sheet, path)
    sheet.reset_dimensions()  # some programs store wrong ones
    rows: _Rows = []
    width = 1
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        row = [_text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            width = max(width, len(row))
            _check_size(number * width, path)
            rows.extend([] for _ in range(number - 1 - len(rows)))
            rows.append(row)
    _fill_merged(rows, merged, width, path)
    return rows


def _check_size(cells: int, path: Path) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{path} has over {MAX_CELLS:,} cells, the limit for a workbook. Save it as CSV.")


def _inspect(sheet: Any, path: Path) -> list[str]:
    """Returns the sheet's merged ranges, and refuses a formula with no stored value.

    openpyxl tells of neither when it streams values, and its other mode makes an object of every cell in a range.
    """
    with sheet._get_source() as source:
        xml = source.read()
    if not re.search(rb"[<:](?:f|mergeCell)[\s/>]", xml):
        return []
    merged = []
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            merged.append(element.attrib["ref"])
        elif tag == "row":
            element.clear()
        elif tag == "c" and element.find("{*}f") is not None:
            value = element.findtext("{*}v")
            is_empty_text = value == "" and element.get("t") == "str"
            if not value and not is_empty_text and element.find("{*}is") is None:
                raise InputError(
                    f"{path}, cell {element.get('r', '')} of the sheet {quoted(sheet.title)}, has a formula with no "
                    "stored value. Open the workbook in a spreadsheet and save it, which computes the values."
                )
    return merged


def _fill_merged(rows: _Rows, merged: list[str], width: int, path: Path) -> None:
    """Gives each cell of a merged range the value of its first, in the rows that hold anything."""
    from openpyxl.utils import range_boundaries

    count = 0
    for left, top, right, bottom in map(range_boundaries, merged):
        if top > len(rows) or left > len(rows[top - 1]):
            continue
        value, right = rows[top - 1][left - 1], min(right, width)
        if right > left and sum(map(bool, rows[top - 1])) == 1:
            continue  # a title across the table, which would pass for its header if it were repeated
        covered = rows[top - 1 : bottom]
        count += len(covered) * (right - left + 1)
        _check_size(count, path)
        for row in filter(None, covered):
            row.extend([""] * (right - len(row)))
            row[left - 1 : right] = [value] * (right - left + 1)


def _stored_numbers(rows: _Rows, position: int) -> set[str]:
    """Returns the texts of a column's stored numbers. One that a cell of text spells too first gains a zero."""
    texts = {row[position].strip() for row in rows if not isinstance(row[position], _Number)}
    numbers = set()
    for row in rows:
        if isinstance(row[position], _Number):
            while row[position] in texts and "e" not in row[position]:
                row[position] += "0"
            numbers.add(str(row[position]))
    return numbers


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else _Number(cell)  # the id 7 may be 7.0
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return "" if cell is None else " ".join(str(cell).splitlines())
