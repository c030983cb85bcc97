"""An edge table: whether its first row is a header, and which two columns are the edges' ends."""

import dataclasses
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.tables import dates, headers
from gat.tables.numbers import is_number
from gat.tables.reading import Reading
from gat.tables.sources import Source
from gat.tables.table import Column, Table, open_table, tabulate
from gat.tables.texts import TEXT, listed, quoted

SAMPLE_ROWS = 1000

IsNode = Callable[[pa.Array], np.ndarray]  # gives a mask of the texts that are the ids of known nodes


def read_edges(path: Source, reading: Reading, is_node: IsNode | None, all_known: bool = True) -> Table:
    """Reads an edge table. It often has no header, so its first row is an edge if it looks like the others.

    `all_known` says that the edges bring no nodes beyond those that `is_node` knows.
    """
    header = reading.header and reading.edge_header
    named = [name for name in (reading.sender_column, reading.receiver_column, reading.relation) if name]
    rows = open_table(path, reading, named, of_edges=True)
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
    is_edge = is_node is not None and bool(is_node(pa.array(first, TEXT)).any())
    may_be_new = is_node is None or not all_known
    if may_be_new and not is_edge:
        repeated = len(table) < len(rows.lines) - 1
        is_edge = any(end.has(*first) for end in ends) or (bool(repeated or in_comment) and not plainly_names)

    doubt = f"{path} starts with {listed(row)}, which could be an edge or the names of its columns."
    if is_edge or all(map(is_number, first)):
        if row == rows.cells.column_names and rows.separator == "," and not in_comment:  # as pandas numbers columns
            raise InputError(f"{doubt} Add --no-edge-header if it is an edge, or else rename the columns.")
        rows.notes.append(f"{path} has no header: its first row is read as an edge.")
        return tabulate(rows, header=False)
    if may_be_new and len(table) and not plainly_names:
        if rows.separator == " ":
            raise InputError(
                f"{doubt} Add --no-edge-header if it is an edge, or else give those names as --sender-column and "
                "--receiver-column."
            )
        table.notes.append(f"{doubt} It is taken as the names. Add --no-edge-header if it is an edge.")
    return table


def end_columns(
    table: Table, reading: Reading, is_node: IsNode | None, usual: Sequence[str | None] | None = None
) -> list[Column]:
    """Returns the senders and the receivers.

    They go by the flags, else by their `usual` names from training, else by the header, else they come first.
    """
    if usual:
        pairs = list(zip((reading.sender_column, reading.receiver_column), usual, strict=True))
        sender, receiver = (given or _named_like(table, name) for given, name in pairs)
        if sender and receiver and sender != receiver:
            reading = dataclasses.replace(reading, sender_column=sender, receiver_column=receiver)
    named = [table.columns[position] for position in headers.named_ends([column.name for column in table.columns])]
    if named and len(table) and set(named) != set(table.columns[:2]):  # `from` and `to` may also bound a period
        if is_node is not None:
            fits = [share_known(pair, is_node) for pair in (named, table.columns[:2])]
            named = named if fits[0] >= fits[1] / 2 else []
        elif set(named).isdisjoint(table.columns[:2]) and _is_time(named[0].cells[0].as_py()):
            named = []
    return _chosen(table, reading, named)


def _named_like(table: Table, usual: str | None) -> str | None:
    """Returns the name of the column that stands for one of the training's, as `userId` does for `user_id`."""
    if not usual or table.has(usual):
        return usual
    alike = [each.name for each in table.columns if headers.thing_of(each.name) == headers.thing_of(usual) != ""]
    return alike[0] if len(alike) == 1 else None


def share_known(ends: Sequence[Column], is_node: IsNode) -> float:
    """Returns the share of the first rows' ends that are known nodes."""
    sample = pa.concat_arrays([end.cells[:SAMPLE_ROWS] for end in ends])
    return int(is_node(sample).sum()) / max(len(sample), 1)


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
