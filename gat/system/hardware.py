"""Setting a script's process up for speed, and telling the user what it runs on."""

import contextlib
import ctypes
import functools
import os
import platform
import subprocess

from gat.system import xla_cache
from gat.system.folders import data_folder

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def prepare() -> None:
    """Call it before a backend is imported. Only scripts do: a library leaves its host's process alone."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    xla_cache.turn_on(data_folder() / "cache" / "xla")
    if not visible_gpus():  # there the buffers are on the device, and one arena would slow the compiler's threads
        keep_freed_memory()


def keep_freed_memory() -> None:
    """Stops glibc from returning each step's large buffers to the system, only to fault them in again.

    It has to come before any thread starts, as one does when pyarrow is imported. That thread would get a second arena,
    which ignores these options for buffers over 64 MB, and half of the backend's threads would share it.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


@functools.cache
def nvidia_gpus() -> list[str]:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.run(command, capture_output=True, text=True, timeout=5, check=True).stdout.splitlines()
    return []


def visible_gpus() -> list[str]:
    hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or os.environ.get("JAX_PLATFORMS") == "cpu"
    return [] if hidden_on_purpose else nvidia_gpus()


def unused_gpu_hint(backend: str) -> str | None:
    """For a backend that is running on the CPU: a line about the GPU that it is missing, if there is one."""
    if not (gpus := visible_gpus()):
        return None
    cure = {
        "jax": 'In the project folder: pip install ".[gpu]" (it needs driver 580 or newer)',
        "torch": "Install a CUDA build of PyTorch.",
        "tensorflow": 'Run: pip install "tensorflow[and-cuda]"',
    }
    return f"This machine has a GPU ({gpus[0]}) that {backend} cannot see. {cure[backend]}"
