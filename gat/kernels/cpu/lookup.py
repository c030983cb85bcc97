"""A hash table of texts. Arrow's own waits for memory at each text, and this one asks for it many texts ahead.

Texts come as Arrow stores them: text `i` is `data[starts[i]:starts[i + 1]]`. The table has a power of two of slots,
which is more than there are ids, and an id lies in the first free slot from its home on. A slot holds the id's first
and last eight bytes, so that one read from memory settles an id of up to sixteen.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gat.kernels.cpu.jit import helper
from gat.kernels.cpu.simd import prefetch_row

# A slot's three words. The last has the id's length in its upper half and its position in the lower, or is FREE.
HEAD, TAIL, ENTRY = 0, 1, 2
FREE = -1
BLOCK = 128  # texts whose reads from memory overlap
WORD = 8  # bytes
_MULTIPLIER = 0x2545F4914F6CDD1D  # any large odd number with well-mixed bits


@intrinsic
def _word(_, data, start):
    """Reads eight bytes, which need not be aligned, as one number."""

    def emit(context, builder, signature, values):
        first = builder.gep(context.make_array(data)(context, builder, values[0]).data, [values[1]])
        return builder.load(builder.bitcast(first, ir.IntType(64).as_pointer()), align=1)

    return types.int64(data, types.int64), emit


@helper
def _head_and_tail(data, start, length):
    """Returns a text's first and last eight bytes. Those of a shorter text are both all of it."""
    if length >= WORD:
        return _word(data, start), _word(data, start + length - WORD)
    word = 0
    for byte in range(start, start + length):
        word = word << 8 | np.int64(data[byte])
    return word, word


@helper
def _mixed(state):
    product = np.uint64(state) * np.uint64(_MULTIPLIER)
    return np.int64(product ^ (product >> np.uint64(32)))


@helper
def _home(starts, data, row, slots):
    start, length = starts[row], starts[row + 1] - starts[row]
    head, tail = _head_and_tail(data, start, length)
    state = _mixed(head) + length
    for byte in range(WORD, length - WORD, WORD):
        state = _mixed(state ^ _word(data, start + byte))
    return _mixed(_mixed(state ^ tail)) & (len(slots) - 1)


@helper
def _same_middle(data, start, other_data, other_start, length):
    difference = 0
    for byte in range(WORD, length - WORD, WORD):
        difference |= _word(data, start + byte) ^ _word(other_data, other_start + byte)
    return difference == 0


@helper
def _slot(starts, data, row, id_starts, id_data, slots, slot):
    """Returns the first slot, from `slot` on, that holds this text or is free."""
    start, length = starts[row], starts[row + 1] - starts[row]
    head, tail = _head_and_tail(data, start, length)
    while slots[slot, ENTRY] != FREE:
        entry = slots[slot, ENTRY]
        is_alike = (slots[slot, HEAD] == head) & (slots[slot, TAIL] == tail) & (entry >> 32 == length)
        if is_alike and (length <= 2 * WORD or _same_middle(data, start, id_data, id_starts[np.int32(entry)], length)):
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


def fill(id_starts, id_data, slots):
    """Puts the ids in the `slots`, which arrive free. Of equal ids the first is kept."""
    for row in range(len(id_starts) - 1):
        if row + BLOCK < len(id_starts) - 1:
            prefetch_row(slots, _home(id_starts, id_data, row + BLOCK, slots))
        slot = _slot(id_starts, id_data, row, id_starts, id_data, slots, _home(id_starts, id_data, row, slots))
        if slots[slot, ENTRY] == FREE:
            length = id_starts[row + 1] - id_starts[row]
            slots[slot, HEAD], slots[slot, TAIL] = _head_and_tail(id_data, id_starts[row], length)
            slots[slot, ENTRY] = length << 32 | row


def find(starts, data, id_starts, id_data, slots, found):
    """Fills `found` with each text's position among the ids, or −1. Until then it holds the text's home."""
    for first in range(0, len(found), BLOCK):
        last = min(first + BLOCK, len(found))
        for row in range(first, last):
            found[row] = _home(starts, data, row, slots)
            prefetch_row(slots, found[row])
        if starts[last] - starts[first] > 2 * WORD * (last - first):  # long texts are compared with the ids themselves
            for row in range(first, last):
                prefetch_row(id_starts, max(np.int32(slots[found[row], ENTRY]), 0))
            for row in range(first, last):
                prefetch_row(id_data, id_starts[max(np.int32(slots[found[row], ENTRY]), 0)] + 2 * WORD)
        for row in range(first, last):
            slot = _slot(starts, data, row, id_starts, id_data, slots, np.int64(found[row]))
            found[row] = np.int32(slots[slot, ENTRY])
