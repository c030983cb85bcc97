"""Compiled kernels on disk. The cache only saves time, so a damaged or unwritable one is no error."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import platformdirs

from gat.system.files import atomic

LOCK = ".lock"
LONGEST_WAIT = 30.0  # seconds for another process that is compiling the same kernel
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    """Returns the cache's folder. It is never inside the package, where files would outlive `pip uninstall`."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("keras-graph-attention") / "kernels"


def remembered(name: str, make: Callable[[], bytes]) -> bytes:
    """Returns what `make` gave when this name was first asked for, in any process."""
    path = folder() / name
    if (stored := _read(path)) is not None:
        return stored
    with locked(path, LONGEST_WAIT):
        contents = _read(path)  # another process may have been making it
        if contents is None:
            contents = make()
            with contextlib.suppress(OSError), atomic(path) as scratch:
                scratch.write_bytes(hashlib.sha256(contents).digest() + contents)
    with contextlib.suppress(OSError):
        path.with_suffix(LOCK).unlink()
    return contents


@contextlib.contextmanager
def locked(path: Path, seconds: float) -> Iterator[None]:
    """Waits up to `seconds` for any other process that is making this file, and then goes on in any case."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # a timeout, or a file system with no locks
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path.with_suffix(LOCK), timeout=seconds))
        yield


def _read(path: Path) -> bytes | None:
    """Returns the file's contents, or None if it is missing or does not match its checksum."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_CHECKSUM_BYTES] == hashlib.sha256(stored[_CHECKSUM_BYTES:]).digest():
            return stored[_CHECKSUM_BYTES:]
    return None
