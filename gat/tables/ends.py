"""An edge table: whether its first row is a header, and which two columns are the edges' ends."""

import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import dates, headers
from gat.tables.numbers import is_number
from gat.tables.reading import Reading
from gat.tables.table import Column, Table, open_table, tabulate
from gat.tables.texts import TEXT, listed, quoted

SAMPLE_ROWS = 1000


def read_edges(path: Path, reading: Reading, ids: pa.Array | None) -> Table:
    """An edge list often has no header, so its first row is an edge if it looks like the others."""
    header = reading.header and reading.edge_header
    named = [name for name in (reading.sender_column, reading.receiver_column, reading.relation) if name]
    rows = open_table(path, header, named, reading.encoding)
    if isinstance(rows, Table):
        return rows
    row = rows.row(0)
    if not header or len(row) < 2 or headers.has_names(row, named):
        return tabulate(rows, header)
    in_row, in_comment = headers.named_ends(row), headers.named_ends(rows.heading)
    if headers.has_names(rows.heading, named) or (in_comment not in ([], [0, 1]) and not in_row):
        return tabulate(rows, header, commented=True)

    table = tabulate(rows, header)
    ends = _chosen(table, reading, [table.column(row[position], "the ends") for position in in_row])
    first = [end.name for end in ends]
    usual_names = bool(in_row) or all(map(headers.names_ids, first))
    if usual_names and not re.search(r"\d$|^.$", first[0]):  # node1 and u are as likely to be ids
        return table
    plainly_names = usual_names or headers.words_above_numbers(rows)
    if ids is not None:
        is_edge = pc.is_in(ids, pa.array(first, TEXT)).true_count > 0
    else:
        repeated = len(table) < len(rows.lines) - 1
        is_edge = any(end.has(*first) for end in ends) or (bool(repeated or in_comment) and not plainly_names)

    doubt = f"{path} starts with {listed(row)}, which could be an edge or the names of its columns."
    if is_edge or all(map(is_number, first)):
        if row == rows.cells.column_names and rows.separator == "," and not in_comment:  # as pandas numbers columns
            raise InputError(f"{doubt} Add --no-edge-header if it is an edge, or else rename the columns.")
        rows.notes.append(f"{path} has no header: its first row is read as an edge.")
        return tabulate(rows, header=False)
    if ids is None and len(table) and not plainly_names:
        if rows.separator == " ":
            raise InputError(
                f"{doubt} Add --no-edge-header if it is an edge, or else give those names as --sender-column and "
                "--receiver-column."
            )
        table.notes.append(f"{doubt} It is taken as the names. Add --no-edge-header if it is an edge.")
    return table


def end_columns(table: Table, reading: Reading, ids: pa.Array | None) -> list[Column]:
    """The senders and the receivers: by the flags, else as the header names them, else the first two columns."""
    named = [table.columns[position] for position in headers.named_ends([column.name for column in table.columns])]
    if named and len(table) and set(named) != set(table.columns[:2]):  # `from` and `to` may also bound a period
        if ids is not None:
            fits = [share_known(pair, ids) for pair in (named, table.columns[:2])]
            named = named if fits[0] >= fits[1] / 2 else []
        elif set(named).isdisjoint(table.columns[:2]) and _is_time(named[0].cells[0].as_py()):
            named = []
    return _chosen(table, reading, named)


def share_known(ends: Sequence[Column], ids: pa.Array) -> float:
    """The share of the first rows' ends that are among the `ids`."""
    sample = pa.concat_arrays([end.cells[:SAMPLE_ROWS] for end in ends])
    return pc.is_in(sample, ids).true_count / max(len(sample), 1)


def _is_time(text: str) -> bool:
    return bool(re.match(rf"{dates.START}|\d\d?:\d\d|(19|20)\d\d(-\d\d)?$", text))


def _chosen(table: Table, reading: Reading, named: list[Column]) -> list[Column]:
    if len(table.columns) < 2:
        raise InputError(
            f"{table.path} has one column, and an edge needs two. Separate them with commas, tabs or spaces."
        )
    numbered = len(table.columns) > 2 and headers.plain_name(table.columns[0].name) in headers.ROW_NUMBER_NAMES
    if numbered and not (named or reading.sender_column):
        raise InputError(
            f"The first column of {table.path} looks like row numbers. Name the edges' ends with --sender-column "
            "and --receiver-column."
        )
    sender = reading.sender_column and table.column(reading.sender_column, "the senders")
    receiver = reading.receiver_column and table.column(reading.receiver_column, "the receivers")
    typing = reading.relation and len(table.columns) > 2 and table.column(reading.relation, "--relation")
    usual = named if named and typing not in named else [column for column in table.columns if column is not typing]
    if usual is named and (sender is named[1] or receiver is named[0]):  # the flags turn the edges round
        usual = named[::-1]
    ends = [sender or usual[0], receiver or usual[1]]
    if ends[0] is ends[1]:
        raise InputError(
            f"Column {quoted(ends[0].name)} cannot be both ends. Give --sender-column and --receiver-column."
        )
    return ends
