"""Finding a table's header under any title."""

import re
from collections.abc import Sequence

import numpy as np

from gat.tables.numbers import is_number
from gat.tables.rows import Rows

MAX_TITLE_ROWS = 50
_ID_WORDS = "source|target|from|to|src|dst|sender|receiver|head|tail|subject|object|node|id|name"


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def names_ids(name: str) -> bool:
    """Whether this is one of the usual names for a column of ids."""
    return bool(re.fullmatch(f"(?:(?:{_ID_WORDS}) ?)+[12ab]?", plain_name(name)))


def first_row(rows: Rows, header: bool, wanted: Sequence[str]) -> int:
    """The header, or else the first record. `wanted` are names that the header should have."""
    head = [rows.row(index) for index in range(min(len(rows.starts), MAX_TITLE_ROWS))]
    votes = np.bincount(rows.widths[:1000])
    width = len(votes) - 1 - int(votes[::-1].argmax())  # the commonest, or the widest of those
    fitting = [index for index, row in enumerate(head) if len(row) == width] or [0]

    names = {plain_name(name) for name in wanted if not name.isdigit()}
    named = [i for i, row in enumerate(head) if len(row) >= min(2, width) and names <= {*map(plain_name, row)}]
    if header and names and named:
        return min(named, key=lambda index: index not in fitting)

    top = fitting[0]
    if header:  # a spreadsheet pads a title with empty cells
        least = min(2, max(sum(map(bool, row)) for row in head))
        top = next((i for i in fitting if all(head[i][1:]) or sum(map(bool, head[i])) >= least), top)
        top += _is_title(head[top:], set_apart=rows.lines[top : top + 2][-1] > rows.lines[top] + 1)

    # A short or long row just above a record is a broken row or header, and no title.
    broken = top and sum(map(bool, head[top - 1])) > 1 and len(head[top - 1]) != width
    return top - bool(broken and any(map(is_number, head[top])) and rows.lines[top] == rows.lines[top - 1] + 1)


def _is_title(rows: list[list[str]], set_apart: bool) -> bool:
    """Whether the first row, though as wide as the table, stands above a likelier header."""
    if len(rows) < 3 or not all(cell and not is_number(cell) for cell in rows[1]):
        return False
    if names_ids(rows[1][0]) and not any(map(names_ids, [*rows[0], rows[2][0]])):
        return True
    numbers_below = (all(is_number("".join(row[j : j + 1])) for row in rows[2:]) for j in range(len(rows[1])))
    return bool(set_apart) and any(numbers_below)
