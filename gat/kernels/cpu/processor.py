"""What the kernels need to know of this machine's processor."""

import functools
import hashlib
import os

import llvmlite
from llvmlite import binding as llvm

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def has_wide_registers() -> bool:
    return "+avx512f" in _features().split(",")


def _features() -> str:
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on some systems, and then goes by the processor's name
        return ""


@functools.cache
def fingerprint() -> str:
    """Returns a hash of the instructions to compile for, since machines that share a cache may differ in them."""
    chosen = [os.environ.get(f"NUMBA_{name}") for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")]
    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), _features()
    return hashlib.sha256(repr((llvmlite.__version__, chosen, host)).encode()).hexdigest()[:8]
