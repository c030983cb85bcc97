"""A run folder: where it goes, and the settings that it was started with."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from gat.datasets.locations import weights_folder
from gat.errors import InputError
from gat.system.files import check_format, write_json
from gat.training.options import ADJUSTABLE, MOMENTARY, Options, flag

FORMAT = 1
MANIFEST = "run.json"


def latest(task: str) -> Path:
    """The last of `weights/ppi`, `weights/ppi-2`, …"""
    return _numbered(task, max(_numbers(task), default=1))


def next_free(task: str) -> Path:
    return _numbered(task, max(_numbers(task), default=0) + 1)


def write_manifest(folder: Path, task: str, settings: dict[str, Any], **more: Any) -> None:
    write_json(folder / MANIFEST, {"format": FORMAT, "task": task, "settings": settings, **more})


def saved_settings(folder: Path, task: str, cure: str = "Name another folder with --out.") -> dict[str, Any] | None:
    """None if no run was started here."""
    path = folder / MANIFEST
    if not path.is_file():
        return None
    try:
        manifest = json.loads(path.read_bytes())
        version, owner, settings = int(manifest["format"]), manifest["task"], dict(manifest["settings"])
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged or is not ours. {cure}") from None
    check_format(folder, version, FORMAT)
    if owner != task:
        raise InputError(f"{folder} holds a run of {owner}, not of {task}. {cure}")
    return settings


def choose(task: str, options: Options) -> Path | None:
    """The folder for this invocation, which is checked but not yet touched. None if nothing is to be saved."""
    if not (options.resume or options.only_reads):
        if options.out is None:
            return next_free(task) if options.saves_by_default else None
        _refuse_if_used(options.out)
        return options.out

    folder = options.out or latest(task)
    saved = saved_settings(folder, task)
    if saved is None and options.only_reads:
        raise InputError(f"There is no run in {folder}. Train first, or name the run's folder with --out.")
    if saved is None:
        _refuse_if_used(folder)
        print(f"There is no run in {folder} to resume, so a new one starts there.")
    for name, value in options.as_dict().items():
        if saved and name not in ADJUSTABLE and saved.get(name, value) != value:
            raise InputError(
                f"{folder} was started with {flag(name)} {saved[name]}. Drop that flag, or start a new run."
            )
    return folder


def locked(folder: Path) -> contextlib.AbstractContextManager[Any]:
    """Makes the folder, and holds it against other processes."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is training in {folder}. Wait for it, or name another with --out.") from None


@contextlib.contextmanager
def writing(folder: Path, task: str, options: Options) -> Iterator[None]:
    """Holds the folder, and records the settings."""
    with locked(folder):
        if not options.resume:
            _refuse_if_used(folder)
        for abandoned in folder.glob("seed-*/.partial-*"):
            abandoned.unlink()
        settings = {name: value for name, value in options.as_dict().items() if name not in MOMENTARY}
        write_manifest(folder, task, settings)
        yield


def _refuse_if_used(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} already holds a run. Continue it with --resume, or name a new folder with --out.")
    if any(folder.glob("seed-*")):
        raise InputError(f"{folder} holds trained models but no {MANIFEST}. Name a new folder with --out.")


def _numbers(task: str) -> list[int]:
    matches = (re.fullmatch(rf"{task}(?:-(\d+))?", path.name) for path in weights_folder().glob(f"{task}*"))
    return [int(match[1] or 1) for match in matches if match]


def _numbered(task: str, number: int) -> Path:
    return weights_folder() / (task if number == 1 else f"{task}-{number}")
