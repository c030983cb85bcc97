"""Writing files so that an interruption leaves the old contents whole."""

import contextlib
import errno
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gat.errors import InputError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_REFUSED = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EIO, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)


class WriteError(OSError):
    """A file could not be written. The message names it."""

    def __init__(self, path: Path, cause: OSError) -> None:
        cure = "Free some space, or write elsewhere." if cause.errno in _FULL else "Name another path."
        super().__init__(f"Cannot write {path}: {os.strerror(cause.errno) if cause.errno else cause}. {cure}")


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    scratch = _scratch(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written)
        scratch.replace(path)
    except OSError as error:
        if error.errno in _FULL + _REFUSED:  # the others come from what the block reads or downloads
            raise WriteError(path, error) from error
        raise
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def check_writable(path: Path) -> None:
    """Writes a few bytes beside `path`, or in the nearest folder above it that exists, and removes them."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a plain file'}. Name a file to write.")
        probe = _scratch(next(each for each in path.absolute().parents if os.path.lexists(each)) / path.name)
        try:
            probe.write_bytes(bytes(8192))  # a shorter file may fit into its folder's own entry on a full disk
        finally:
            probe.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(path, error) from error


def _scratch(path: Path) -> Path:
    return path.with_name(f".partial-{os.getpid()}-{path.name}")


def check_not_an_input(output: Path | None, *inputs: Path | None) -> None:
    if output and output.resolve() in [path.resolve() for path in inputs if path]:
        raise InputError(
            f"{output} is an input or a part of the model, which would be lost. Name another file to write."
        )


def check_format(path: Path | str, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} was written by a newer release, in format {version}. Upgrade to open it.")


def write_json(path: Path, record: Any) -> None:
    write_text(path, json.dumps(record, indent=2) + "\n")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
