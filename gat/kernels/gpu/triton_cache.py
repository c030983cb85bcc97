"""Triton's cache on disk. By itself, Triton loads a binary that is cut short, and fails on a full disk."""

import contextlib
import hashlib
import tempfile
from pathlib import Path
from typing import Any

import triton
from triton import knobs
from triton.runtime.cache import FileCacheManager

_CHECKSUM = "checksum"


class _Checked(FileCacheManager):
    """Finds a kernel's files only if they are as they were written. Triton compiles it again otherwise."""

    def get_group(self, filename: str) -> dict[str, str] | None:
        with contextlib.suppress(OSError, ValueError):
            files, checksum = super().get_group(filename), self.get_file(_CHECKSUM)
            if files and checksum and Path(checksum).read_bytes() == _digest(files):
                return files
        return None

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        self.put(_digest(group), _CHECKSUM)
        return super().put_group(filename, group)


def _digest(files: dict[str, str]) -> bytes:
    return hashlib.sha256(b"".join(Path(files[name]).read_bytes() for name in sorted(files))).digest()


def compiled(*arguments: Any) -> Any:
    """Calls `triton.compile` with the checked cache, and leaves Triton's settings as they were."""
    with knobs.cache.scope():
        knobs.cache.manager_class = knobs.cache.manager_class or _Checked
        with contextlib.suppress(OSError):  # an error that is not the cache's comes again below
            return triton.compile(*arguments)
        with tempfile.TemporaryDirectory() as scratch:
            knobs.cache.dir = scratch
            return triton.compile(*arguments)
