"""Finding a table's header under any title, and what its names say of the columns."""

import re
from collections.abc import Sequence

import numpy as np

from gat.tables.numbers import is_number
from gat.tables.rows import Rows

MAX_TITLE_ROWS = 50
ID_NAMES = ("id", "node", "node id", "nodeid")
ROW_NUMBER_NAMES = ("", "unnamed: 0", "#", "index")
_ID_WORDS = "source|target|from|to|src|dst|sender|receiver|head|tail|subject|object|node|id|name"
_ENDS = {  # the words for an edge's start, and for its end
    "source|src|origin": "target|destination|dest|dst|tgt|trg",
    "from": "to",
    "sender": "receiver|recipient",
    "head": "tail",
    "subject": "object",
    "u": "v",
    "(?<=node)1|(?<=id)1": "2",
}


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def names_ids(name: str) -> bool:
    """Whether this is one of the usual names for a column of ids."""
    return bool(re.fullmatch(f"(?:(?:{_ID_WORDS}) ?)+[12ab]?", plain_name(name)))


def named_ends(names: Sequence[str]) -> list[int]:
    """The positions of the first two names such as `source` and `target`, or `from_id` and `to_id`, if any."""
    bare = [re.sub(r"[\s_#:.-]", "", name).casefold() for name in names]
    pairs = [
        [first, second]
        for starts, ends in _ENDS.items()
        for first, name in enumerate(bare)
        if (match := re.fullmatch(f"(node|id|)(?:{starts})((?:node|vertex|user|id|name)*)", name))
        for second, other in enumerate(bare)
        if re.fullmatch(f"{match[1]}(?:{ends}){match[2]}", other)
    ]
    return min(pairs, key=max, default=[])


def has_names(row: Sequence[str], wanted: Sequence[str]) -> bool:
    names = {plain_name(name) for name in wanted if not name.isdigit()}
    return bool(names) and names <= {*map(plain_name, row)}


def words_above_numbers(names: Sequence[str], row: Sequence[str]) -> bool:
    return any(is_number(cell) and not is_number(name) for name, cell in zip(names, row, strict=False))


def first_row(rows: Rows, header: bool, wanted: Sequence[str]) -> int:
    """The header, or else the first record. `wanted` are names that the header should have."""
    head = [rows.row(index)[:100] for index in range(min(len(rows.lines), MAX_TITLE_ROWS))]
    votes = np.bincount(rows.widths[:1000])
    width = len(votes) - 1 - int(votes[::-1].argmax())  # the commonest, or the widest of those
    fitting = np.flatnonzero(rows.widths[: len(head)] == width).tolist() or [0]

    for index in sorted(range(len(head)), key=lambda index: index not in fitting) if header and wanted else ():
        if rows.widths[index] >= min(2, width) and has_names(rows.row(index), wanted):
            return index

    top = fitting[0]
    if header:  # a spreadsheet pads a title with empty cells
        least = min(2, max(sum(map(bool, row)) for row in head))
        top = next((i for i in fitting if all(head[i][1:]) or sum(map(bool, head[i])) >= least), top)
        top += _is_title(head[top:], set_apart=rows.lines[top : top + 2][-1] > rows.lines[top] + 1)

    # A short or long row just above a record is a broken row or header, and no title.
    broken = top and sum(map(bool, head[top - 1])) > 1 and rows.widths[top - 1] != width
    return top - bool(broken and any(map(is_number, head[top])) and rows.lines[top] == rows.lines[top - 1] + 1)


def _is_title(rows: list[list[str]], set_apart: bool) -> bool:
    """Whether the first row, though as wide as the table, stands above a likelier header."""
    if len(rows) < 3 or not all(cell and not is_number(cell) for cell in rows[1]):
        return False
    if names_ids(rows[1][0]) and not any(map(names_ids, [*rows[0], rows[2][0]])):
        return True
    numbers_below = (all(is_number("".join(row[j : j + 1])) for row in rows[2:]) for j in range(len(rows[1])))
    return bool(set_apart) and any(numbers_below)
