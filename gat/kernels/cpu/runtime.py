"""Compiling a kernel for the arguments at hand, and sharing its nodes among threads."""

import functools
import hashlib
import inspect
import os
import types
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numba
import numpy as np

from gat.kernels import hashing

# Kernels allocate nothing, so Numba's reference counting would only slow their inner loops.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}

helper = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


class kernel:  # noqa: N801, a decorator
    """A function of `(first, last, …)` that is compiled on first use and cached on disk."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.names = list(inspect.signature(function).parameters)[2:]
        self.variants: dict[tuple[Any, ...], Callable[..., None]] = {}

    def __call__(self, first: int, last: int, given: dict[str, Any]) -> None:
        """Takes its arguments from `given` by name; those that are absent are None."""
        arguments = (first, last, *map(given.get, self.names))
        key = tuple(map(_kind, arguments))
        if key not in self.variants:
            self.variants[key] = self._compile(tuple(map(numba.typeof, arguments)))
        self.variants[key](*arguments)

    def _compile(self, signature: tuple[Any, ...]) -> Callable[..., None]:
        # Numba names cache files after the function, and watches only its own source file. A name
        # for each variant keeps processes that compile at once from mixing up their entries.
        variant = types.FunctionType(self.function.__code__, self.function.__globals__)
        digest = hashlib.sha256(repr(signature).encode() + _sources()).hexdigest()[:16]
        variant.__qualname__ = f"{self.function.__name__}_{digest}"
        return numba.njit(signature, cache=True, no_cfunc_wrapper=True, **_OPTIONS)(variant)


def _kind(argument: Any) -> Any:
    """As much as decides an argument's Numba type, found faster than `numba.typeof` finds it."""
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.writeable
    return getattr(argument, "_numba_type_", type(argument))


@functools.cache
def _sources() -> bytes:
    return Path(__file__).with_name("simd.py").read_bytes() + Path(hashing.__file__).read_bytes()


# Work is counted in floats gathered. Below this much, waking a thread costs more than it saves.
MIN_SHARED_WORK = 1 << 21
MIN_CHUNK_WORK = 1 << 19
MAX_CHUNKS = 64


def chunks(starts: np.ndarray, row_size: int) -> list[tuple[int, int]]:
    """Ranges of nodes with about equal work. They depend on the graph alone, so sums repeat exactly."""
    nodes, edges = len(starts) - 1, int(starts[-1])
    work = edges * max(row_size, 32)
    if work < MIN_SHARED_WORK:
        return [(0, nodes)]
    count = min(MAX_CHUNKS, 1 << (work // MIN_CHUNK_WORK).bit_length() - 1)  # a power of two divides among the cores
    cuts = np.searchsorted(starts, (np.arange(1, count) * edges // count).astype(starts.dtype)).tolist()
    return list(zip([0, *cuts], [*cuts, nodes], strict=True))


# Plain threads over kernels that release the GIL. Numba's own threading layers abort when XLA runs
# two callbacks at once, or clash with the OpenMP runtime that PyTorch brings.
@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="gat")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share_out(task: Callable[[int], None], count: int) -> None:
    """Runs `task(0)` to `task(count - 1)` on up to `NUMBA_NUM_THREADS` threads, this one included."""
    queue = iter(range(count))

    def drain() -> None:
        for index in queue:
            task(index)

    others = [_pool().submit(drain) for _ in range(min(count, numba.config.NUMBA_NUM_THREADS) - 1)]
    try:
        drain()
    finally:
        for other in others:  # even after Ctrl-C: they write to buffers that are only on loan
            other.cancel() or other.result()
