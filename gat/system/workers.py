"""Spreading calls that hold the GIL over all cores, in processes that last only as long as the work."""

import collections
import contextlib
import itertools
import multiprocessing
import multiprocessing.resource_tracker
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from joblib.externals import loky

# Each worker has one core, so a library's own threads would only take time to start.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
SECONDS_BETWEEN_LOOKS = 1.0  # at whether the parent is still there


def available() -> int:
    """Returns how many workers can run at once, given the affinity, a container's quota and `LOKY_MAX_CPU_COUNT`."""
    if multiprocessing.current_process().daemon:  # such as a data loader's worker, which may start no process
        return 1
    return loky.cpu_count()


@contextlib.contextmanager
def mapped(function: Callable[[Any], Any], items: Sequence[Any], count: int) -> Iterator[Iterator[Any]]:
    """Yields the function's result for each item, in order, from `count` workers. If that is 1, none is started.

    The workers are new interpreters that import the function's module and not the user's script. So they are safe
    beside JAX's threads, in a notebook, and without `if __name__ == "__main__"`. They end with the block.
    """
    if count <= 1:
        yield map(function, items)
        return
    pool = loky.ProcessPoolExecutor(count, initializer=_serve, initargs=(os.getpid(),), env=ONE_THREAD)
    futures: collections.deque[Future[Any]] = collections.deque()
    waiting = iter(items)

    def submit(number: int) -> None:
        with _interrupts_held():
            futures.extend(pool.submit(function, item) for item in itertools.islice(waiting, number))

    def results() -> Iterator[Any]:
        while futures:
            result = futures[0].result()
            futures.popleft()
            submit(1)
            yield result

    # loky prints a traceback if it is stopped while a call has yet to enter its queue, which holds two for a worker.
    try:
        submit(2 * count)
        yield results()
    finally:
        deadline = time.monotonic() + SECONDS_BETWEEN_LOOKS
        while not all(each.running() or each.done() for each in futures) and time.monotonic() < deadline:
            time.sleep(0.001)
        pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Makes the processes that start in the block deaf to Ctrl-C, at which each would print a traceback."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    multiprocessing.resource_tracker.ensure_running()  # its start would let the signal through again
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(parent: int) -> None:
    """Makes this worker end if its parent is killed. It would otherwise wait for work forever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
