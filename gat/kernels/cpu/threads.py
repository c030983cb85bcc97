"""Running a kernel on NumPy arrays, on a backend's own threads or on a small pool of ours."""

import ctypes
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gat.errors import InputError
from gat.kernels.cpu import native, plans, variants
from gat.kernels.cpu.processor import CORES

_START = variants.Variant.of("jobs.start", {"plan": 0, "kernel": 0, "addresses": variants.Spec((0,), "int64")})
_JOIN_IN = variants.Variant("jobs.join_in", (("job", variants.ADDRESS),))
_FINISH = variants.Variant.of("jobs.finish", {"job": 0, "message": 0})
_FIRST_PROCESS = os.getpid()  # a backend's own threads do not outlive a fork

# A backend's own threads. It calls a native function on a job in up to so many of them at once, and waits.
Team = Callable[[Any, int, int], None]


# Plain threads over code that releases the GIL. Numba's own threading layers clash with PyTorch's OpenMP runtime.
@functools.cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, thread_name_prefix="gat")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


@functools.cache
def _function(variant: variants.Variant) -> Any:
    return native.FUNCTION(native.address_of(variant))


def _words(*values: int) -> Any:
    return (ctypes.c_int64 * len(values))(*values)


def run(
    driver: Callable[[dict[str, variants.Spec]], plans.Plan], arrays: dict[str, np.ndarray], team: Team | None = None
) -> None:
    """Runs a kernel and waits for it. `arrays` are the inputs and then the outputs."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    plan = plans.plan_for(driver, arrays)
    start, join_in, finish = map(_function, (_START, _JOIN_IN, _FINISH))
    addresses = _words(*(array.ctypes.data for array in arrays.values()))
    kernel = native.address_of(plan.variant)
    if not (job := start(_words(plan.words.ctypes.data, kernel, ctypes.addressof(addresses), len(addresses)))):
        raise MemoryError("There is no memory left for a kernel's partial sums.")

    if team and os.getpid() == _FIRST_PROCESS:
        team(join_in, job, min(plan.threads, CORES))
    else:
        _on_our_pool(join_in, job, min(plan.threads, CORES), arrays)
    message = ctypes.create_string_buffer(plans.MAX_MESSAGE_BYTES)
    if finish(_words(job, ctypes.addressof(message))):
        raise InputError(message.value.decode())


def _on_our_pool(function: Any, job: int, threads: int, arrays: Any) -> None:
    others = []
    try:
        for _ in range(threads - 1):
            others.append(pool().submit(lambda _: function(job), arrays))  # it keeps the arrays alive after a Ctrl-C
        function(job)
    finally:
        for other in others:
            if not other.cancel():
                other.result()
