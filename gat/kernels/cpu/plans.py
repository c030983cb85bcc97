"""A kernel call as an array of words, from which `jobs` runs it with no help from Python.

A plan holds all that is known from the shapes: a header, a row for each buffer, the kernel's block of arguments without
the buffers' addresses, and the text of its error.
"""

import functools
import math
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gat.kernels.cpu import variants

# The header's fields, in bytes. PAIRS, STARTS and a buffer's PLACE count from the start of the block.
# With no STARTS, OTHERS is the number of rows to share out.
SIZE, THREADS, CHUNKS, PAIRS, STARTS, OTHERS, BUFFERS, BLOCK, MESSAGE, SUMS_SIZE, COPIES, HEADER_SIZE = range(0, 96, 8)
# A buffer's row.
PLACE, TREATMENT, BYTES, ROW_SIZE = range(0, 32, 8)
# Treatments: what is done to an output before the kernel runs. Each chunk gets its own copy of a `SUMMED` output, and
# the copies are added up afterwards.
UNTOUCHED, ZEROED, PADDING_ZEROED, SUMMED = range(4)
MAX_BLOCK_WORDS, MAX_MESSAGE_BYTES, CACHE_LINE = 128, 512, 64

# Work is counted in floats gathered. Below this much, waking a thread costs more than it saves.
MIN_SHARED_WORK = 1 << 19
MIN_CHUNK_WORK = 1 << 17
MAX_CHUNKS = 64

MISMATCH = "The graph does not match the features. Make it with `Graph.from_edges`, and pass it whole."


class Walk(NamedTuple):
    """The edges that a kernel goes through, node by node. Their indices are checked before it reads them."""

    pairs: str
    starts: str
    others: int  # how many nodes the far ends may name
    work: int  # floats gathered for each edge
    copies: int = 1  # of the graph, whose rows follow one another in every array but the indices


class Rows(NamedTuple):
    """The rows that a kernel with no edges goes through."""

    number: int
    work: int  # floats for each row


class Plan(NamedTuple):
    variant: variants.Variant
    words: np.ndarray

    @property
    def threads(self) -> int:
        return int(self.words[THREADS // 8])


def plan_for(driver: Callable[[dict[str, variants.Spec]], Plan], arrays: Mapping[str, Any]) -> Plan:
    """Returns the driver's plan for these shapes. The addresses must later be given in the order of `arrays`."""
    return _plan_for(driver, tuple((name, tuple(array.shape), array.dtype) for name, array in arrays.items()))


@functools.lru_cache(maxsize=4096)
def _plan_for(driver: Callable[[dict[str, variants.Spec]], Plan], arrays: tuple[Any, ...]) -> Plan:
    return driver({name: variants.Spec(shape, str(dtype)) for name, shape, dtype in arrays})


def make(
    name: str,
    arrays: dict[str, variants.Spec],
    constants: dict[str, Any],
    walk: Walk | Rows | None = None,
    treatments: dict[str, int] | None = None,
    message: str = MISMATCH,
    generated_from: Any = None,
) -> Plan:
    """Returns the plan for one call of a kernel. A kernel with no `walk` runs once, on one thread.

    A kernel fails by returning a row of its first array, counted from 1. That row's number and two values then
    replace the first three % signs of `message`.
    """
    arguments = {"first": 0, "last": 0} | dict(sorted(arrays.items())) | constants
    block: list[int] = []
    offsets = {}
    for key, value in arguments.items():
        offsets[key] = 8 * len(block)
        block += variants.words_of(value)
    text = message.encode()
    assert len(block) <= MAX_BLOCK_WORDS and 2 * len(text) < MAX_MESSAGE_BYTES

    rows, sums_size = [], 0
    for key, array in arrays.items():
        treatment = (treatments or {}).get(key, UNTOUCHED)
        size = math.prod(array.shape) * np.dtype(array.dtype).itemsize
        rows += [offsets[key], treatment, size]
        if treatment == SUMMED:
            sums_size += size

    if isinstance(walk, Walk):
        chunks = _count_chunks(walk.copies * arrays[walk.pairs].shape[0] * max(walk.work, 32))
        cutting = {PAIRS: offsets[walk.pairs], STARTS: offsets[walk.starts], OTHERS: walk.others, COPIES: walk.copies}
    else:
        chunks = _count_chunks(walk.number * walk.work) if walk else 1
        cutting = {PAIRS: 0, STARTS: 0, OTHERS: walk.number if walk else 0, COPIES: 1}
    block_start = HEADER_SIZE + 8 * len(rows)
    text_words = np.frombuffer(text.ljust(len(text) // 8 * 8 + 8, b"\0"), np.int64).tolist()
    header = cutting | {
        SIZE: block_start + 8 * (len(block) + len(text_words)),
        THREADS: min(chunks, int(os.environ.get("NUMBA_NUM_THREADS") or chunks)),
        CHUNKS: chunks,
        BUFFERS: len(arrays),
        BLOCK: block_start,
        MESSAGE: block_start + 8 * len(block),
        SUMS_SIZE: sums_size + CACHE_LINE if sums_size else 0,  # so each chunk's sums can start a cache line
    }
    words = [header[field] for field in range(0, HEADER_SIZE, 8)] + rows + block + text_words
    return Plan(variants.Variant.of(name, arguments, generated_from), np.array(words, np.int64))


def _count_chunks(work: int) -> int:
    """Returns a number that depends on the shapes alone, so that sums repeat exactly on any number of threads."""
    if work < MIN_SHARED_WORK:
        return 1
    return min(MAX_CHUNKS, 1 << (work // MIN_CHUNK_WORK).bit_length() - 1)  # a power of two divides among the cores
