"""JAX's cache of compiled steps, which the scripts turn on.

JAX writes an entry in place and never replaces one. So an entry that a kill or a full disk has cut short would cost a
warning and a compilation in every later run.
"""

import contextlib
import importlib
import os
import zlib
from pathlib import Path

from gat.errors import InputError
from gat.system.files import check_writable


def turn_on(folder: Path) -> None:
    """Keeps JAX's cache in `folder`, if that is writable and the user chose no other. Call it before importing JAX."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError, InputError):
            _remove_damaged(folder)
            check_writable(folder / "checked")
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)


def _remove_damaged(folder: Path) -> None:
    """Deletes the entries that are cut short. It reads only those that are newer than the file "checked"."""
    if not folder.is_dir():
        return
    checked, started = folder / "checked", folder / f"checking-{os.getpid()}"
    since = checked.stat().st_mtime_ns if checked.exists() else 0
    started.touch()
    try:
        for entry in folder.glob("*-cache"):
            with contextlib.suppress(FileNotFoundError):  # another run has removed it
                if entry.stat().st_mtime_ns >= since and not _is_whole(entry.read_bytes()):
                    entry.unlink()
        started.replace(checked)
    finally:
        started.unlink(missing_ok=True)


def _is_whole(entry: bytes) -> bool:
    """Returns whether an entry decompresses. JAX uses Zstandard where that is installed, and else zlib."""
    for name in ("compression.zstd", "zstandard"):
        with contextlib.suppress(ImportError):
            codec = importlib.import_module(name)
            error = codec.ZstdError
            break
    else:
        codec, error = zlib, zlib.error
    try:
        return bool(codec.decompress(entry))
    except error:
        return False
