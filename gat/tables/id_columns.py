"""Which column of a node table holds the ids, and whether it names each row once."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import headers, sources
from gat.tables.ends import share_known
from gat.tables.headers import thing_of
from gat.tables.ids import IdIndex
from gat.tables.numbers import is_number
from gat.tables.table import Column, Table
from gat.tables.texts import flags, quoted


def named_ids(table: Table, given: str | None, usual: str | None) -> Column | None:
    """Returns the column that the flag names, or else the one that held the ids in training, if the table has it."""
    if given:
        return table.column(given, "the ids")
    if usual and table.has(usual):
        return table.column(usual, "the ids")
    return None


def possible_ids(table: Table, is_header_sure: bool) -> list[Column]:
    """Returns the one or two columns that may hold the ids where none is named."""
    first = table.columns[0]
    if table.separator and table.has_header and not is_header_sure and not headers.names_ids(first.name):
        if is_number(first.name):
            raise InputError(f"{table.path} starts with {quoted(first.name)}, which looks like an id. Add --no-header.")
        if any(is_number(column.name) or column.has(column.name) for column in table.columns[:100]):
            table.notes.append(f"The first row of {table.path} is taken as names. If it is a node, add --no-header.")
    called = [column for column in table.columns if headers.plain_name(column.name) in headers.ID_NAMES][:1]
    if called in ([], [first]) or first.cells.equals(called[0].cells):
        return [first]
    return [first, *called] if len(first.values) == len(table) else called


def choose_ids(table: Table, possible: list[Column], ends: Sequence[Column]) -> Column:
    """Returns the column that the edges' ends refer to."""
    end_names = {headers.plain_name(end.name) for end in ends if thing_of(end.name)}
    named_as_end = [column for column in table.columns if headers.plain_name(column.name) in end_names]
    if set(possible).isdisjoint(named_as_end):
        for column in named_as_end:  # such as user_id in users.csv
            if thing_of(column.name) == thing_of(sources.stem(table.path)) and len(column.values) == len(table):
                return column
    if len(possible) == 1:
        return possible[0]

    first, called = possible
    fits_first, fits_called = (share_known(ends, IdIndex(column.cells).has) for column in possible)
    if fits_called > fits_first or not fits_first:
        return called
    is_numbered = headers.plain_name(first.name) in headers.ROW_NUMBER_NAMES  # those fit any small ids by chance
    if fits_called and (is_numbered or fits_called == fits_first):
        raise InputError(
            f"The edges fit both {quoted(first.name)} and {quoted(called.name)} in {table.path}, and either may be "
            "mere row numbers. Name the ids with --id-column."
        )
    return first


def check_has_rows(table: Table) -> None:
    if not len(table) or not table.columns:
        raise InputError(f"{table.path} has no rows under its header.{table.sheet_hint}")


def check_ids(table: Table, key: Column, noun: str, cure: str, codes: np.ndarray | None = None) -> None:
    """Refuses an empty id, and a row with an earlier row's id. Rows are compared by their `codes`, if there are any."""
    if key.has(""):
        place = table.first(key, flags(pc.equal(key.values, "")))[0]
        raise InputError(f"{place} has no id in column {quoted(key.name)}. Fill or delete it.")
    if codes is None:
        first_rows = IdIndex(key.cells).find_exactly(key.cells)
    else:
        _, firsts, groups = np.unique(codes, return_index=True, return_inverse=True)
        first_rows = firsts[groups]
    is_repeat = first_rows != np.arange(len(table))
    if is_repeat.any():
        row = int(is_repeat.argmax())
        first_place = table.place(first_rows[row]).rpartition(", ")[2]
        raise InputError(
            f"{table.place(row)} repeats the {noun} {quoted(key.cells[row].as_py())} of {first_place}, in column "
            f"{quoted(key.name)}. {cure}"
        )
