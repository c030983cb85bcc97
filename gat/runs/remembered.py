"""The `--json` and `--plot` of a run, which its manifest keeps for `--resume`.

Run folders are moved, copied and shared, so a stored path is not trusted as a typed one is. A file inside the folder
moves with it. A file outside counts only for the very folder that named it. Neither replaces contents other than those
that were there when the flag was typed, or that the run has written since.
"""

import hashlib
import os
from pathlib import Path
from typing import Any

from gat.errors import InputError
from gat.runs import folder
from gat.system import files

ENTRY = "outputs"  # of the manifest. It holds a record for each flag


def record_of(path: Path, out: Path) -> dict[str, Any]:
    """Returns what the manifest of the folder `out` keeps about a file that its run will write."""
    path, out = files.entry(path), out.resolve()
    if path.is_relative_to(out):
        return {"path": str(path.relative_to(out)), "sha256": _digest(path)}
    return {"path": str(path), "sha256": _digest(path), "folder": _identity(out)}


def stored(out: Path, task: str) -> dict[str, Any]:
    """Returns the manifest's records by flag."""
    records = folder.read_manifest(out, task).get(ENTRY)
    return records if isinstance(records, dict) else {}


def path_in(record: Any, out: Path) -> Path:
    """Returns the record's file, or raises an error that says why the run may no longer write it."""
    if not (isinstance(record, dict) and isinstance(record.get("path"), str) and record["path"].isprintable()):
        raise InputError(f"Its record in {out / folder.MANIFEST} is damaged.")
    path = out / record["path"]
    is_inside = files.entry(path).is_relative_to(out.resolve())
    if not is_inside and record.get("folder") != _identity(out):
        raise InputError(f"{path} is outside {out}, which was moved or copied since.")
    is_unchanged = (digest := _digest(path)) is not None and digest == record.get("sha256")
    if os.path.lexists(path) and not is_unchanged:
        raise InputError(f"{path} now holds something that this run did not write.")
    return path


def note_written(out: Path, task: str, flag: str, path: Path) -> None:
    """Records the new contents of a flag's file, so that a later resume may replace them."""
    records = stored(out, task)
    if flag in records:
        folder.update_manifest(out, task, **{ENTRY: records | {flag: record_of(path, out)}})


def _identity(out: Path) -> list[Any]:
    """Returns the folder's place and its inode, which tells it from a copy that was put in the same place."""
    return [str(out.resolve()), out.stat().st_ino]


def _digest(path: Path) -> str | None:
    """Returns the hash of the file's contents, or None if there is no file that can be read."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
