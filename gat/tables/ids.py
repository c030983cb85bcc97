"""Finding ids among others. Ids are compared as text, except that `3.0` is `3`.

pandas writes a column of whole numbers with `.0` as soon as one of its cells is empty.
"""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.kernels.cpu import native
from gat.kernels.cpu.processor import CORES
from gat.tables.texts import TEXT, flags, quoted

MANY_TEXTS = 2**18  # from which a kernel is worth its first compilation
POINT_ZERO = ".0"
_WHOLE = "0|-?[1-9][0-9]*"


class IdIndex:
    """Finds texts among fixed ids. After the first search, the time depends only on the number of texts."""

    def __init__(self, ids: pa.Array) -> None:
        self.ids = ids

    def find(self, texts: pa.Array) -> np.ndarray:
        """Returns each text's first position among the ids, or −1. An id that is spelled exactly so comes first."""
        found = self.find_exactly(texts)
        for suffix in ("", POINT_ZERO):
            missing = np.flatnonzero(found < 0)
            if len(missing):
                found[missing] = self.find_exactly(respelled(texts.take(missing), suffix))
        return found

    def has(self, texts: pa.Array) -> np.ndarray:
        """Returns a mask of the texts that are ids."""
        return self.find(texts) >= 0

    def find_exactly(self, texts: pa.Array) -> np.ndarray:
        """Returns the same as `find`, but with `3.0` and `3` as different texts."""
        if max(len(texts), len(self.ids)) < MANY_TEXTS:
            return np.array([self._positions.get(text, -1) for text in texts.to_pylist()], np.int32)
        (starts, data), table = _buffers(texts), self._hash_table
        found = np.empty(len(texts), np.int32)

        def find_from(first: int) -> None:
            last = first + MANY_TEXTS
            native.call("lookup.find", starts=starts[first : last + 1], data=data, **table, found=found[first:last])

        if len(texts) <= MANY_TEXTS:
            find_from(0)
        else:
            with ThreadPoolExecutor(CORES) as pool:
                list(pool.map(find_from, range(0, len(texts), MANY_TEXTS)))
        return found

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        ids = self.ids.to_pylist()
        return {ids[position]: position for position in reversed(range(len(ids)))}

    @functools.cached_property
    def _hash_table(self) -> dict[str, np.ndarray]:
        starts, data = _buffers(self.ids)
        size = 1 << (2 * len(self.ids)).bit_length()  # over half stays free, so most ids are in their first slot
        table = {"id_starts": starts, "id_data": data, "slots": np.full((size, 3), -1, np.int64)}
        native.call("lookup.fill", **table)
        return table


def positions(texts: pa.Array, ids: pa.Array) -> np.ndarray:
    """Returns each text's first position among the ids, or −1."""
    return IdIndex(ids).find(texts)


def distinct(columns: list[pa.Array]) -> pa.Array:
    """Returns the different texts of the columns, one column after another, in their order of appearance."""
    # Finding a text is several times faster than Arrow's `unique`, which therefore gets only those that are new.
    # The pieces double in length, so that the index is seldom made again.
    index, length = IdIndex(joined([])), MANY_TEXTS
    for cells in columns:
        while len(cells):
            piece, cells = cells[:length], cells[length:]
            piece = piece.filter(index.find_exactly(piece) < 0)
            if len(piece):
                index = IdIndex(joined([index.ids, piece.unique()]))
            length *= 2
    return index.ids


def suffix_of(ids: pa.Array) -> str:
    """Returns ".0" if there are whole numbers among the ids and all of them end so, and otherwise ""."""
    if _with_point_zero(ids).any() and not pc.match_substring_regex(ids, f"^({_WHOLE})$").true_count:
        return POINT_ZERO
    return ""


def respelled(ids: pa.Array, suffix: str) -> pa.Array:
    """Returns the ids, with each whole number ending in the `suffix`, which is ".0" or ""."""
    if suffix:
        return pc.replace_substring_regex(ids, f"^({_WHOLE})$", rf"\1{suffix}")
    chosen = _with_point_zero(ids)
    if not chosen.any():
        return ids
    return pc.if_else(chosen, pc.utf8_slice_codeunits(ids, 0, -len(POINT_ZERO)), ids)


def has_both_spellings(ids: pa.Array) -> bool:
    """Returns whether some number is there both as `3` and as `3.0`."""
    shortened = respelled(ids.filter(_with_point_zero(ids)), "")
    return len(shortened) > 0 and pc.is_in(shortened, ids).true_count > 0


def check_not_rounded(ids: pa.Array) -> None:
    """Refuses long whole numbers that are there both in full and as floats, which have lost their last digits."""
    floats = ids.filter(pc.match_substring(ids, "e+"))
    floats = floats.filter(pc.match_substring_regex(floats, r"^[1-9](\.[0-9]+)?e\+(1[6-9]|[2-9][0-9])$"))
    if len(floats) and pc.match_substring_regex(ids, "^[1-9][0-9]{16,}$").true_count:
        raise InputError(
            f"Some long ids are written in full, and others as rounded numbers such as {quoted(floats[0].as_py())}, so "
            "one node would become two. Write the table again with its ids as text or as integers."
        )


def joined(arrays: list[pa.Array]) -> pa.Array:
    """Returns the arrays of ids end to end. There may be none."""
    if len(arrays) == 1:
        return arrays[0]
    return pa.concat_arrays([pa.array([], TEXT), *arrays])


def _buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each text starts and the last one ends, and the bytes in which they do."""
    if not len(texts):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    texts = texts.cast(TEXT)
    _, starts, data = texts.buffers()
    return np.frombuffer(starts, np.int64, len(texts) + 1, 8 * texts.offset), np.frombuffer(data or b"", np.uint8)


def _with_point_zero(ids: pa.Array) -> np.ndarray:
    # The plain test is many times faster than the pattern, and most tables have no such id.
    chosen = flags(pc.ends_with(ids, POINT_ZERO))
    if chosen.any():
        return flags(pc.match_substring_regex(ids, rf"^({_WHOLE})\.0$"))
    return chosen
