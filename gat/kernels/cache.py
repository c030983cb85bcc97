"""Compiled kernels on disk. The cache only saves time, so a damaged or unwritable one is no error."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from gat.system.files import atomic

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    """Never inside the package, where files would outlive `pip uninstall` and shadow the next installation."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("keras-graph-attention") / "kernels"


def remembered(name: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave when this name was first asked for, in any process."""
    path = folder() / name
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_CHECKSUM_BYTES] == hashlib.sha256(stored[_CHECKSUM_BYTES:]).digest():
            return stored[_CHECKSUM_BYTES:]
    contents = make()
    with contextlib.suppress(OSError), atomic(path) as scratch:
        scratch.write_bytes(hashlib.sha256(contents).digest() + contents)
    return contents
