"""Keeping Triton and TensorFlow, which each hold a copy of LLVM, from aborting the process.

Before 2.22, TensorFlow shows its copy to every library that is loaded after it, and Triton aborts when it meets that
one in place of its own. Keras imports an installed TensorFlow on any backend, and PyTorch imports an installed Triton,
so neither can simply be left out.
"""

import contextlib
import ctypes
import importlib.metadata
import importlib.util
import os
import sys
from pathlib import Path

FIRST_MENDED_TENSORFLOW = (2, 22)


def load_triton_safely() -> None:
    """Loads Triton's native library now, bound to its own LLVM. It does nothing where the two cannot clash."""
    if sys.platform != "linux" or "triton" in sys.modules:
        return
    triton = importlib.util.find_spec("triton")
    if not (triton and triton.origin and _has_clashing_tensorflow()):
        return
    # Binding deeply would also hide a preloaded allocator from Triton, so it is done only when it must be.
    mode = os.RTLD_DEEPBIND if "tensorflow" in sys.modules else os.RTLD_LOCAL
    with contextlib.suppress(OSError):  # a broken Triton is reported when a GPU kernel needs it
        ctypes.CDLL(str(Path(triton.origin).parent / "_C" / "libtriton.so"), mode)


def _has_clashing_tensorflow() -> bool:
    for name in ("tensorflow", "tensorflow-cpu"):
        for installed in importlib.metadata.distributions(name=name):
            if tuple(map(int, installed.version.split(".")[:2])) < FIRST_MENDED_TENSORFLOW:
                return True
    return False
