"""Writing files so that an interruption leaves the old contents whole, and so that no input is replaced."""

import contextlib
import errno
import json
import os
import re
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


def is_scratch(name: str) -> bool:
    """Returns whether this is the name of a file that `atomic` had not finished."""
    return re.match(r"\.partial-\d+-", name) is not None


def check_not_an_input(output: Path | None, *inputs: Path | None) -> None:
    """Refuses an output that is one of the inputs under any name, or that lies in an input that is a folder."""
    if output is None:
        return
    for source in filter(None, inputs):
        if is_same(output, source):
            raise InputError(
                f"{output} is an input or a part of the model, which would be lost. Name another file to write."
            )
        if source.is_dir() and (places_in(source, output) or _links_to(source, output)):
            raise InputError(f"{output} is in the folder {source}, which is an input. Write outside that folder.")


def is_same(first: Path, second: Path) -> bool:
    """Returns whether two paths name one file or folder, which need not exist yet."""
    first, second = Path(os.path.realpath(first)), Path(os.path.realpath(second))
    try:
        return first.samefile(second)
    except OSError:
        return first == second or (first.name == second.name and is_same(first.parent, second.parent))


def entry(path: Path) -> Path:
    """Returns the absolute path that `atomic` replaces. If that is a link, it is the link and not its target."""
    return Path(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))


def spellings(path: Path) -> list[Path]:
    """Returns the absolute path as it was typed, with the links among its folders followed, and with all followed."""
    return list(dict.fromkeys([Path(os.path.normpath(path.absolute())), entry(path), Path(os.path.realpath(path))]))


def places_in(folder: Path, path: Path) -> list[Path]:
    """Returns the path relative to the folder, for each of its spellings that lies below that folder."""
    return [each.relative_to(above) for each in spellings(path) for above in each.parents if is_same(above, folder)]


def _links_to(folder: Path, path: Path) -> bool:
    """Returns whether anything in the folder is a link, hard or symbolic, to this file."""
    return path.is_file() and any(is_same(part, path) for part in folder.rglob("*"))


def check_format(path: Path | str, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} was written by a newer release, in format {version}. Upgrade to open it.")


def write_json(path: Path, record: Any) -> None:
    write_text(path, json.dumps(record, indent=2) + "\n")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
