"""Edges that would join two types of node, such as users and films, where only one type is being read."""

import re
from collections.abc import Sequence

import pyarrow as pa

from gat.errors import InputError
from gat.tables.ids import positions
from gat.tables.table import Column, Table
from gat.tables.texts import quoted

# These words name a node's part in an edge, and so say nothing of its type.
_ROLES = re.compile(
    "source|src|origin|target|destination|dest|dst|tgt|trg|from|to|sender|receiver|recipient|head|tail|subject|object"
    "|start|end|first|second|left|right|in|out|prev|previous|next|predecessor|successor|home|away|winner|loser"
    "|node|vertex|other|neighbou?r|related|similar|linked|duplicate|original|reply|reference|citation|dependency"
    "|prerequisite|friend|contact|partner|spouse|peer|colleague|coauthor|opponent|follow(er|ee|ed|ing)?|citing|cited"
    "|parent|child|mother|father|ancestor|descendant|manager|boss|supervisor|subordinate|referrer"
)
_AFFIXES = re.compile("^(from|to|source|target|src|dst)(?=...)|(er|or|ee|ed|ing|e)$")  # as in touser, payer and payee
# One of these beside one of those is two types even without `id` in the names.
_WHO = re.compile(
    "u|user|customer|client|buyer|shopper|member|visitor|reviewer|author|actor|student|patient|drug|gene|person"
    "|employee|player|compound"
)
_WHAT = re.compile(
    "i|item|product|sku|asin|movie|film|book|isbn|song|track|artist|game|video|article|paper|business|course|disease"
    "|company|team|group|shop|store|merchant|protein|tag"
)


def check_one_type(table: Table, ends: Sequence[Column], key: Column | None, is_first: bool) -> None:
    """Refuses edges whose ends seem to be of two types, if that would make one node of user 1 and film 1.

    `key` holds the ids of the node table, if there is one. `is_first` says that this is the first edge table.
    """
    if not table.two_sided and not name_two_things(ends[0].name, ends[1].name):
        return
    shared = _shared_id(ends[0].values, ends[1].values)
    if shared is None and key is not None:
        others = [end for end in ends if _thing(end.name)[0] != _thing(key.name)[0]]
        if len(others) == 1:  # the table lists the films, so a user's id should not be in it
            shared = _shared_id(others[0].values, key.values)
    if shared is None:
        return
    cure = "add --bipartite" if is_first else "give a node table for each, or put this table first and add --bipartite"
    raise InputError(
        f"{quoted(ends[0].name)} and {quoted(ends[1].name)} in {table.path} seem to hold two types of node, but an id "
        f"such as {quoted(shared)} would be one node in both. If they are two types, {cure}. If they are one, add "
        "--no-bipartite."
    )


def name_two_things(first: str, second: str) -> bool:
    """Returns whether two columns are named as `user_id` and `item_id` are, and not as `user_id` and `friend_id`."""
    (one, one_has_id), (other, other_has_id) = _thing(first), _thing(second)
    if (_WHO.fullmatch(one) and _WHAT.fullmatch(other)) or (_WHO.fullmatch(other) and _WHAT.fullmatch(one)):
        return len(first) > 1  # a bare `u` is any node, but `uid` is a user
    if not (one and other and one_has_id and other_has_id) or len(one) == 1 or len(other) == 1:
        return False
    if _ROLES.fullmatch(one) or _ROLES.fullmatch(other):
        return False
    one, other = (_AFFIXES.sub("", each) for each in (one, other))
    return not (one.endswith(other) or other.endswith(one))  # as in otheruser and user


def _thing(name: str) -> tuple[str, bool]:
    """Returns the word for what a column holds, such as "team" for homeTeamId, and whether its name says `id`."""
    words = [word.casefold() for word in re.findall(r"[A-Z]+s?(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)]
    has_id = "id" in words or "ids" in words
    words = [word for word in words if word not in ("id", "ids")]
    if len(words) > 1:
        words = [word for word in words if len(word) > 1]  # as in user_a
    word = words[-1] if words else ""
    if not has_id and word.endswith("id"):
        word, has_id = word.removesuffix("id"), True
    return re.sub("(?<=[^s])s$", "", word), has_id


def _shared_id(ids: pa.Array, others: pa.Array) -> str | None:
    shared = ids.filter(positions(ids, others) >= 0)
    return next((text for text in shared[:2].to_pylist() if text), None)
