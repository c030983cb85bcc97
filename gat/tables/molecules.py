"""A table with a column of SMILES."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.tables import csv_cells as splitting
from gat.tables import frame_columns, headers
from gat.tables.meaning import Interpreter
from gat.tables.reading import Reading
from gat.tables.sources import Frame, Source
from gat.tables.table import Column, Table, read_table
from gat.tables.texts import TEXT, listed

USUAL_NAME = "smiles"


def read_molecules(
    path: Source, name: str | None, reading: Reading, wanted: Sequence[str] = (), earlier: str | None = None
) -> tuple[Interpreter, Column]:
    """The table and its SMILES. Without a `name`, those are in the `earlier` column, or in the one named like them."""
    names = [*filter(None, (name, earlier)), USUAL_NAME]
    if isinstance(path, Frame) and frame_columns.is_column(path.data):
        path = Frame(path.name, {names[0]: path.data})
    table = _single_column(path, names, reading) if isinstance(path, Path) else None
    if table is None:
        table = read_table(path, reading, [*wanted, *filter(None, [name])] or names[:1])
    if not len(table):
        raise InputError(f"{path} has no rows under its header.{table.sheet_hint}")
    if name is None:
        alike = [each.name for each in table.columns if USUAL_NAME in headers.plain_name(each.name)]
        only = ["0"] if len(table.columns) == 1 and not table.has_header else []
        found = [each for each in names if table.has(each)] or (alike if len(alike) == 1 else only)
        if not found:
            hint = " If those are not names, add --no-header." if table.has_header and table.separator else ""
            shown = listed([each.name for each in table.columns])
            raise InputError(f"Name the column of SMILES with --smiles. {path} has {shown}.{table.sheet_hint or hint}")
        name = found[0]
    return Interpreter.of(table, reading, "molecules"), table.column(name, "--smiles")


def _single_column(path: Path, names: Sequence[str], reading: Reading) -> Table | None:
    """A text file whose header is one of the `names` alone. There a bar or a space in a SMILES parts no cells."""
    if not (reading.header and path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".txt", ".smi")):
        return None
    text = splitting.read_text(path, reading.encoding).decode()
    if not (first := re.match(r'"?([^"\n]*)"?\n', text)) or not any(headers.has_names([first[1]], [n]) for n in names):
        return None
    cells = {number: line.strip() for number, line in enumerate(text.split("\n")[1:], 2) if line.strip()}
    column = Column(first[1].strip(), pa.array([each.strip('"') for each in cells.values()], TEXT))
    return Table(path, [column], np.array(list(cells), np.int32), ",", True, [], date_format=reading.date_format)
