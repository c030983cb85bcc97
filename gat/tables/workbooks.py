"""An Excel workbook's first sheet as CSV, so that it is read like any other table."""

import csv
import datetime
import io
import unicodedata
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

from gat.errors import InputError
from gat.tables.csv_cells import MAX_BYTES
from gat.tables.texts import listed, quoted

SUFFIXES = (".xlsx", ".xlsm")
MAX_CELLS = 50_000_000


def as_csv(path: Path) -> tuple[bytes, int, list[str]]:
    """The text, with a line for each of the sheet's rows; the number of columns; and notes."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB, the limit. Save it as CSV.")
        with warnings.catch_warnings(action="ignore", category=UserWarning), path.open("rb") as stream:  # about styles
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            filled = ((sheet.title, _rows(sheet, path)) for sheet in sheets if sheet.sheet_state == "visible")
            title, rows = next((each for each in filled if any(each[1])), ("", []))
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, SyntaxError, TypeError, ValueError):
        raise InputError(f"{path} is damaged, locked by a password, or no .xlsx workbook. Save it again.") from None
    if not rows:
        raise InputError(f"{path} is empty.")
    width, text = max(map(len, rows)), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    others = [sheet.title for sheet in sheets if sheet.title != title]
    notes = [f"Read the sheet {quoted(title)} of {path}, and not {listed(others)}."] * bool(others)
    return unicodedata.normalize("NFC", text.getvalue()).encode(), width, notes


def _rows(sheet: Any, path: Path) -> list[list[str]]:
    sheet.reset_dimensions()  # some programs store wrong ones
    rows, width = [], 1
    for cells in sheet.iter_rows(values_only=True):
        row = [_text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
        if len(rows) * (width := max(width, len(row))) > MAX_CELLS:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells, the limit for a workbook. Save it as CSV.")
    return rows


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:  # Excel stores the id 7 as 7.0
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return "" if cell is None else " ".join(str(cell).splitlines())
