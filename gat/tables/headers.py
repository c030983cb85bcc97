"""Finding a table's header under any title, and what its names say of the columns."""

import functools
import re
from collections.abc import Sequence
from typing import Any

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


@functools.lru_cache(2**16)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def unused_name(name: str, taken: Sequence[str]) -> str:
    """Returns the name of an attribute in a file, with a suffix if one of the reader's own columns has that name."""
    return f"{name}_attribute" if plain_name(name) in taken else name


def thing_of(name: str) -> str:
    """Returns what users, user and userId have in common. It is empty for a bare `id`."""
    return re.sub(r"s?(id)?s?$", "", re.sub(r"[\W_]+", "", name).casefold())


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


def words_above_numbers(rows: Rows) -> bool:
    """Whether the first row has a word where the next has a number."""
    pairs = zip(rows.row(0), rows.row(min(1, len(rows.lines) - 1)), strict=True)
    return any(is_number(cell) and name and not is_number(name) for name, cell in pairs)


def first_row(rows: Rows, header: bool, wanted: Sequence[str]) -> int:
    """The header, or else the first record. `wanted` are names that the header should have."""
    count = min(len(rows.lines), MAX_TITLE_ROWS)
    if not header:
        return 0
    for index in range(count if wanted else 0):
        if has_names(rows.row(index), wanted):
            return index

    head = list(zip(*(column[:count].to_pylist() for column in rows.cells.columns[:100]), strict=True))
    least = min(2, max(sum(map(bool, row)) for row in head))  # a spreadsheet pads a title with empty cells
    top = next((index for index, row in enumerate(head) if all(row[1:]) or sum(map(bool, row)) >= least), 0)
    return top + _is_title(head[top:], set_apart=rows.lines[top : top + 2][-1] > rows.lines[top] + 1)


def is_broken(row: Any, line: int, rows: Rows, top: int, wanted: Sequence[str]) -> bool:
    """Whether a short or long row above the table is a faulty header or record, and so no title."""
    cells, below = [cell.strip('" ') for cell in row.text.split(rows.separator)], rows.row(top)
    if has_names(cells, wanted) and not has_names(below, wanted):
        return len(cells) > 1
    return line + 1 == rows.lines[top] and sum(map(bool, cells)) > 1 and any(map(is_number, below))


def is_commented(rows: Rows, wanted: Sequence[str]) -> bool:
    """Whether the names are in the comment above the rows, as `np.savetxt` writes them."""
    if not rows.heading:
        return False
    first = rows.row(0)
    if wanted:
        return has_names(rows.heading, wanted) and not has_names(first, wanted)
    return names_ids(rows.heading[0]) and not (names_ids(first[0]) or words_above_numbers(rows))


def _is_title(rows: list[tuple[str, ...]], set_apart: bool) -> bool:
    """Whether the first row, though as wide as the table, stands above a likelier header."""
    if len(rows) < 3 or not all(cell and not is_number(cell) for cell in rows[1]):
        return False
    if names_ids(rows[1][0]) and not any(map(names_ids, [*rows[0], rows[2][0]])):
        return True
    numbers_below = (all(is_number(row[j]) for row in rows[2:]) for j in range(len(rows[1])))
    return bool(set_apart) and any(numbers_below)
