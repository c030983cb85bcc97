"""Compiling kernels in a second process, so that a command's first run uses another core.

Numba spends most of its time in Python, so a thread would not help. The second process only fills the cache on disk.
If it fails, or has not come to a kernel yet, this process compiles that kernel as usual.
"""

import contextlib
import functools
import gc
import json
import os
import queue
import subprocess
import sys
import threading

from gat.kernels import cache
from gat.kernels.cpu import native, processor, variants

_is_allowed = False


def allow() -> None:
    """Lets `compile_soon` start its process. Only commands call this, because a library starts none unasked."""
    global _is_allowed
    _is_allowed = processor.CORES > 1


def compile_soon(*needed: variants.Variant) -> None:
    slow = [each for each in needed if _is_allowed and each.walk is None]  # a generated kernel compiles at once
    missing = [each for each in slow if not (cache.folder() / each.file_name).exists()]
    with contextlib.suppress(OSError):  # the process could not start, or has ended
        for variant in missing:
            os.write(_pipe_to_compiler(), f"{json.dumps(variant)}\n".encode())


@functools.cache
def _pipe_to_compiler() -> int:
    """Starts the compiling process, and returns the pipe to it. That process ends when the pipe closes."""
    reading, writing = os.pipe()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with os.fdopen(reading) as requests:
        process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=requests, env=environment, **silent)  # type: ignore[call-overload]
    threading.Thread(target=process.wait, daemon=True).start()
    return writing


def _serve() -> None:
    """Compiles the requested kernels, newest first, because the command itself starts from the oldest."""
    gc.set_threshold(100_000)  # Numba makes millions of objects, and keeps most of them
    requests: queue.LifoQueue[str] = queue.LifoQueue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        requests.put("")

    threading.Thread(target=listen, daemon=True).start()
    while line := requests.get():
        native.object_code(variants.Variant.from_json(json.loads(line)))


if __name__ == "__main__":
    _serve()
