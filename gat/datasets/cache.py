"""Derived arrays, cached on disk by their source and settings."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gat.datasets import pickles
from gat.system.files import atomic
from gat.system.folders import data_folder

FORMAT = 1  # raise it when any cached computation changes
DIGEST_SIZE = 32


def fingerprint(files: list[Path]) -> list[tuple[str, int, int]]:
    """Returns a cache key that changes when the files do."""
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def cached(name: str, key: object, compute: Callable[[], Any]) -> Any:
    """Returns the plain arrays of `compute()`, from the cache if `repr(key)` and the file's checksum match."""
    label = hashlib.sha256(repr((FORMAT, key)).encode()).hexdigest()[:16]
    path = data_folder() / "cache" / f"{name}-{label}.pickle"
    with contextlib.suppress(OSError, pickle.UnpicklingError):
        content = path.read_bytes()
        body, digest = content[:-DIGEST_SIZE], content[-DIGEST_SIZE:]
        if digest == hashlib.sha256(label.encode() + body).digest():
            return pickles.loads(body)

    arrays = compute()
    body = pickle.dumps(arrays, protocol=4)
    with contextlib.suppress(OSError), atomic(path) as scratch:  # a read-only or full disk only costs time
        scratch.write_bytes(body + hashlib.sha256(label.encode() + body).digest())
    return arrays
