"""Setting a script's process up for speed."""

import ctypes
import os
import platform

from gat.system import gpus, xla_cache
from gat.system.folders import data_folder

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def prepare() -> None:
    """Turns on XLA's cache and tunes the allocator. Only commands call it, before they import a backend."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    xla_cache.turn_on(data_folder() / "cache" / "xla")
    if not gpus.default_gpu():  # a GPU holds the buffers itself, and one arena would slow the compiler's threads
        keep_freed_memory()


def keep_freed_memory() -> None:
    """Stops glibc from returning each step's large buffers to the system, only to fault them in again.

    It has to come before any thread starts, as one does when pyarrow is imported. That thread would get a second arena,
    which ignores these options for buffers over 64 MB, and half of the backend's threads would share it.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
