"""A table of results as an Excel workbook."""

import math
from pathlib import Path
from typing import Any

import pyarrow as pa

from gat.errors import InputError
from gat.tables import cell_texts
from gat.tables.texts import TEXT, matches, quoted

MAX_ROWS, MAX_COLUMNS, MAX_DIGITS = 2**20, 2**14, 15
MAX_CHARACTERS = 32_767
_ILLEGAL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_CURE = "Write .csv or .parquet instead."


def write_workbook(table: pa.Table, scratch: Path, path: Path) -> None:
    """Writes to `scratch` the workbook that is to become `path`. Text is stored as text, and never as a formula."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    if len(table) >= MAX_ROWS or table.num_columns > MAX_COLUMNS:
        raise InputError(
            f"{path} would have {len(table):,} rows and {table.num_columns:,} columns, but a sheet holds "
            f"{MAX_ROWS - 1:,} and {MAX_COLUMNS:,}. {_CURE}"
        )
    names = _texts(pa.array(table.column_names, TEXT), path)
    columns = [_values(field, cells, path) for field, cells in zip(table.schema, table.columns, strict=True)]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Results")

    def as_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"
        return cell

    sheet.append([as_cell(name) for name in names])
    for row in zip(*columns, strict=True):
        sheet.append([as_cell(value) for value in row])
    book.save(scratch)


def _values(field: pa.Field, cells: pa.ChunkedArray, path: Path) -> list[Any]:
    if pa.types.is_boolean(field.type):
        return cells.to_pylist()
    if pa.types.is_floating(field.type):
        return [_number(value) for value in cell_texts.widened(cells).to_pylist()]
    if pa.types.is_integer(field.type):
        return [_number(value) for value in cells.to_pylist()]
    return _texts(cell_texts.written(field, cells), path)


def _number(value: float | None) -> float | str | None:
    """Returns as text what Excel cannot hold as a number: infinity, and long ids, which it would round."""
    if value is None or math.isnan(value):
        return None
    if math.isinf(value) or (isinstance(value, int) and abs(value) >= 10**MAX_DIGITS):
        return str(value)
    return value


def _texts(cells: pa.Array, path: Path) -> list[str | None]:
    if (illegal := matches(cells, _ILLEGAL)).any():
        text = cells[illegal.argmax()].as_py()
        raise InputError(f"{path} cannot hold {quoted(text)}, which has a control character. {_CURE}")
    texts = cells.to_pylist()
    if len(longest := max(texts, key=len, default="")) > MAX_CHARACTERS:
        raise InputError(f"{path} cannot hold {quoted(longest)}, which is over {MAX_CHARACTERS:,} characters. {_CURE}")
    return [text or None for text in texts]
