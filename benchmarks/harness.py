"""Timing contenders side by side, each in a process of its own.

A contender is a function that sets up and returns `run(count)`, which does that many steps and waits
for them to finish. Its arguments must be plain JSON.
"""

import contextlib
import importlib
import json
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table

from gat.system.files import write_text
from gat.system.folders import data_folder

Run = Callable[[int], None]

# Spares a contender the page faults of handing large buffers back to the system.
TUNED_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",  # the two beside it hold only in the first arena
    "MALLOC_TRIM_THRESHOLD_": "20000000000",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages, where the system grants them on request
}
ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "DGLBACKEND": "pytorch",
    "PYTHONWARNINGS": "ignore",
}
OUT_OF_MEMORY = ("out of memory", "RESOURCE_EXHAUSTED")


class Contender(NamedTuple):
    label: str
    function: str  # "module:name", within this package
    arguments: dict[str, Any]
    backend: str = "jax"
    threads: int | None = None  # in our CPU kernels; by default every core
    tuned: bool = True  # whether it gets `TUNED_ALLOCATOR`, which a user's program does not

    @property
    def is_peer(self) -> bool:
        return self.function.startswith("peers")


class Result(NamedTuple):
    contender: Contender
    seconds: list[float]  # per step, in each round
    peak_bytes: int
    failure: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class _Worker:
    """A contender's process. Once it has failed, it is asked nothing more."""

    def __init__(self, contender: Contender, process: Any) -> None:
        self.contender, self.process = contender, process
        self.rounds: list[tuple[float, int]] = []
        self.failure = ""

    def tell(self, message: object) -> None:
        if not self.failure:
            print(message, file=self.process.stdin, flush=True)

    def listen(self) -> None:
        if not self.failure:
            answer = json.loads(self.process.stdout.readline() or '"failed: see above"')
            if isinstance(answer, str):
                self.failure = answer
            elif answer:
                self.rounds.append(answer)

    def result(self) -> Result:
        if self.failure:
            return Result(self.contender, [], 0, self.failure)
        return Result(self.contender, [seconds for seconds, _ in self.rounds], self.rounds[-1][1])


def compare(
    title: str,
    contenders: list[Contender],
    device: str,
    *,
    seconds: float,
    rounds: int = 5,
    together: bool = True,
    floor: float = 0,
) -> list[Result]:
    """Prints each contender's median over rounds of about `seconds`, and its peak memory.

    `together`, they take turns round by round, so that a change in the machine's load hits all alike.
    Otherwise each has the memory to itself. `floor` is the least time that a step could take.
    """
    with contextlib.ExitStack() as stack:
        workers = [_Worker(each, stack.enter_context(_start(each, device))) for each in contenders]
        for worker in workers:
            worker.listen()  # it has imported its libraries
        for group in [workers] if together else [[each] for each in workers]:
            _measure(group, seconds, rounds)
    results = [worker.result() for worker in workers]
    peers = [result for result in results if result.contender.is_peer and result.seconds]
    best = min(peers, key=lambda result: result.median, default=None)

    table = Table("", "ms", "range", "speed", "peak MiB", "memory", *["floor, ms"] * bool(floor), title=title)
    table.caption = best and f"Speed and memory are relative to the fastest peer: {best.contender.label}."
    for contender, times, peak, failure in results:
        if failure:
            table.add_row(contender.label, failure)
            continue
        median = statistics.median(times)
        table.add_row(
            contender.label,
            f"{1e3 * median:.2f}",
            f"{1e3 * min(times):.2f}–{1e3 * max(times):.2f}",
            best and f"{best.median / median:.2f}×",
            f"{peak / 2**20:,.0f}",
            best and f"{peak / best.peak_bytes:.2f}",
            *[f"{1e3 * floor:.3f}"] * bool(floor),
        )
    Console(width=120).print(table)
    medians = {result.contender.label: result.median for result in results if result.seconds}
    write_text(record_path(title), json.dumps({"title": title, "seconds": medians}, indent=2))
    return results


def record_path(title: str) -> Path:
    """Where a comparison's last medians are kept, for the chart."""
    return data_folder() / "benchmarks" / (re.sub(r"\W+", "-", title.lower()) + ".json")


def _measure(workers: list[_Worker], seconds: float, rounds: int) -> None:
    for worker in workers:
        worker.tell("set up")
    for worker in workers:
        worker.listen()
    for worker in workers * rounds:
        worker.tell(seconds)
        worker.listen()
    for worker in workers:
        worker.process.stdin.close()
    for worker in workers:
        worker.process.wait()  # which frees its memory


def _start(contender: Contender, device: str) -> subprocess.Popen[str]:
    environment = os.environ | ENVIRONMENT | {"KERAS_BACKEND": contender.backend}
    if contender.tuned:
        environment |= TUNED_ALLOCATOR
    if contender.threads:
        environment["NUMBA_NUM_THREADS"] = str(contender.threads)
    if device == "cpu":
        environment |= {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-m", __name__, contender.function, json.dumps(contender.arguments), device]
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _serve(function: str, arguments: str, device: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what libraries print is not an answer

    def answer(value: Any = None) -> None:
        print(json.dumps(value), file=answers)

    if os.environ["KERAS_BACKEND"] != "tensorflow":  # Keras would import an installed one, and its memory would count
        sys.modules["tensorflow"] = None
    module, name = function.split(":")
    set_up = getattr(importlib.import_module(f"benchmarks.{module}"), name)
    answer()
    sys.stdin.readline()
    try:
        run = set_up(device, **json.loads(arguments))
        run(1)  # compiles
        if device == "cuda" and _uses_torch():
            sys.modules["torch"].cuda.reset_peak_memory_stats()  # or compiling would count against it
        answer()
        step = None
        for line in sys.stdin:
            first = step or _timed(run, 1)
            step = first if step is None and first >= float(line) else _timed(run, math.ceil(float(line) / first))
            answer([step, _peak_bytes(device)])
    except RuntimeError as error:
        if not any(sign in str(error) for sign in OUT_OF_MEMORY):
            raise
        answer("out of memory")


def _timed(run: Run, count: int) -> float:
    start = time.perf_counter()
    run(count)
    return (time.perf_counter() - start) / count


def _peak_bytes(device: str) -> int:
    """On a CPU, of the whole process. On a GPU, of the arrays that were alive at once."""
    if device == "cpu":
        status = Path("/proc/self/status").read_text()  # `getrusage` would count the parent's peak too
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
    if _uses_torch():
        return sys.modules["torch"].cuda.max_memory_allocated()
    return sys.modules["jax"].devices()[0].memory_stats()["peak_bytes_in_use"]


def _uses_torch() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.max_memory_allocated() > 0


if __name__ == "__main__":
    _serve(*sys.argv[1:])
