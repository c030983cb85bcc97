"""A run folder: where it goes, the settings that it was started with, and which files are its own."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import filelock

from gat.errors import InputError
from gat.formats import run_folders
from gat.runs.settings import Mark, as_flags, to_json
from gat.system import files
from gat.system.folders import weights_folder

FORMAT, LATER_FORMATS = 1, {"train": 3}  # of a manifest: the usual one, and those of tasks that have moved on
MANIFEST = "run.json"
LOCK = ".lock"
# A run's own files: those at the top of its folder, the folders that are all its own, and endings at any depth.
OWN_NAMES = MANIFEST, "split.csv", "held-out.csv", "predictions.csv"
OWN_FOLDERS, OWN_ENDINGS = ("seed-*", "private"), (".keras", ".npz", LOCK)
# Further names at the top, by the pattern of the task's name.
OWN_NAMES_BY_TASK = {
    "train": ("report.html",),
    "*-sweep": ("results.csv", "table.md"),
    "oversquashing-*": ("results.csv",),
    "search *": ("best.json", run_folders.OPTUNA_STUDY),
}
OTHER_FOLDER = "Name another folder with --out."


def latest(task: str) -> Path:
    """Returns the last of the folders `weights/TASK`, `weights/TASK-2` and so on."""
    return _numbered(task, max(_numbers(task), default=1))


def next_free(task: str) -> Path:
    return _numbered(task, max(_numbers(task), default=0) + 1)


def of_seed(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def has_seeds(folder: Path) -> bool:
    return any(folder.glob("seed-*"))


def write_manifest(folder: Path, task: str, settings: dict[str, Any], **entries: Any) -> None:
    """Records the task, its settings and any further entries. Other entries that the manifest holds are kept."""
    update_manifest(folder, task, format=LATER_FORMATS.get(task, FORMAT), task=task, settings=settings, **entries)


def update_manifest(folder: Path, task: str, /, **entries: Any) -> None:
    files.write_json(folder / MANIFEST, read_manifest(folder, task) | entries)


def read_manifest(folder: Path, task: str | None, cure: str = OTHER_FOLDER) -> dict[str, Any]:
    """Returns the manifest in today's form, or an empty one if there is no run. It must be `task`'s, if given."""
    path, study = folder / MANIFEST, folder / run_folders.OPTUNA_STUDY
    if path.is_file():
        try:
            manifest = json.loads(path.read_bytes())
            version, owner = int(manifest["format"]), str(manifest["task"])
            manifest |= {"task": owner, "settings": run_folders.with_later_flags(owner, dict(manifest["settings"]))}
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path} is damaged or is not ours. {cure}") from None
        files.check_format(folder, version, LATER_FORMATS.get(owner, FORMAT))
    else:
        manifest = run_folders.manifest_of_optuna_study(study) if study.is_file() else {}
    if manifest and task and manifest["task"] != task:
        raise InputError(f"{folder} holds a run of {manifest['task']}, not of {task}. {cure}")
    return manifest


def saved_settings(folder: Path, task: str) -> dict[str, Any]:
    """Returns the settings that a folder's run stored, or none if there is no run."""
    return read_manifest(folder, task).get("settings", {})


def check_same_settings(folder: Path, stored: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuses to continue a run, a sweep or a search if a flag in `given` was stored with another value."""
    for name, value in given.items():
        if stored.get(name, value) != value:
            started_with = as_flags({name: stored[name]})
            raise InputError(f"{folder} was started with {started_with}. Use that, or name a new folder with --out.")


def choose(task: str, settings: Any, always_save: bool) -> Path | None:
    """Returns the folder for this command, checked but not yet touched, or None if nothing is to be saved."""
    out, resume = settings.run.out, settings.saving.resume
    if settings.saving.evaluate:
        return reopen(task, settings)
    folder = out or (latest(task) if resume else next_free(task) if always_save else None)
    if folder is None:
        return None
    check_writable(folder)
    if resume and (folder / MANIFEST).exists():
        return reopen(task, settings)
    _refuse_if_used(folder)
    if resume:
        print(f"There is no run in {folder} to resume, so a new one starts there.")
    return folder


def reopen(task: str, settings: Any) -> Path:
    """Returns the folder of a stored run, which must have been started with these settings."""
    folder = settings.run.out or latest(task)
    if not (stored := saved_settings(folder, task)):
        raise InputError(f"There is no run in {folder}. Train first, or name the run's folder with --out.")
    check_same_settings(folder, stored, to_json(settings, without=Mark.ADJUSTABLE))
    return folder


def check_writable(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder with --out.")
    check_not_in_any_run(folder)
    files.check_writable(folder / MANIFEST)


def check_not_a_part(output: Path | None, run_folder: Path | None, task: str | None = None) -> None:
    """Refuses an output that is the run folder, or that is or will be one of its run's own files.

    Any other file may be written there. `task` is needed only for a sweep or a search that has no manifest yet.
    """
    if output is None or run_folder is None:
        return
    if files.is_same(output, run_folder) or files.places_in(output, run_folder):
        raise InputError(f"{output} is needed as a folder for the run in {run_folder}. Name another file to write.")
    task = task or _task_in(run_folder) or ""
    if any(_is_own(place, task) for place in files.places_in(run_folder, output)):
        raise _part_error(output, run_folder)
    # A part may be a link to a file elsewhere.
    if output.is_file():
        for part in [*run_folder.glob("*"), *(each for name in OWN_FOLDERS for each in run_folder.glob(f"{name}/*"))]:
            if _is_own(part.relative_to(run_folder), task) and files.is_same(output, part):
                raise _part_error(output, run_folder)


def check_not_in_any_run(output: Path) -> None:
    """Refuses a path that is, or will be, one of the own files of any run whose folder lies above it."""
    for path in files.spellings(output):
        for above in path.parents:
            if (task := _task_in(above)) and _is_own(path.relative_to(above), task):
                raise _part_error(output, above)


def check_not_taken(folder: Path, *names: str) -> None:
    """Refuses a folder without a manifest that holds one of these files, which a run would write without asking."""
    if (folder / MANIFEST).exists():
        return
    for name in names:
        if os.path.lexists(folder / name):
            raise InputError(f"{folder} holds a {name} that is not ours. Name a new folder with --out.")


def _is_own(place: Path, task: str) -> bool:
    """Returns whether a run writes this path, relative to its folder. Case is ignored, as some file systems do."""
    top, *below = (part.casefold() for part in place.parts)
    further = [name for pattern, names in OWN_NAMES_BY_TASK.items() if fnmatchcase(task, pattern) for name in names]
    if top in (*OWN_NAMES, *further) or place.name.casefold().endswith(OWN_ENDINGS):
        return True
    is_plain_file = not below and bool(place.suffix)  # such as seed-0.json
    return not is_plain_file and any(fnmatchcase(top, pattern) for pattern in OWN_FOLDERS)


def _task_in(folder: Path) -> str | None:
    """Returns the task of the run in this folder, of whatever format, or None if it has no manifest of ours."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes()) if (folder / MANIFEST).is_file() else None
    except (OSError, ValueError):
        return None
    if isinstance(manifest, dict) and {"format", "task", "settings"} <= manifest.keys():
        return str(manifest["task"])
    return None


def _part_error(output: Path, run_folder: Path) -> InputError:
    return InputError(f"{output} is a part of the run in {run_folder}, which would be lost. Write somewhere else.")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, locks it against other processes, and clears away half-written files."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is training in {folder}. Wait for it, or name another with --out.") from None
    with lock:
        _clear_scratch_files(folder)
        yield


def _clear_scratch_files(folder: Path) -> None:
    has_run = (folder / MANIFEST).exists()
    for place, subfolders, names in os.walk(folder):
        # A run writes its manifest first. A subfolder with a lock is another run's, which may be writing now.
        subfolders[:] = [name for name in subfolders if has_run and not os.path.lexists(Path(place, name, LOCK))]
        for name in filter(files.is_scratch, names):
            Path(place, name).unlink(missing_ok=True)


@contextlib.contextmanager
def writing(folder: Path, task: str, settings: Any, **facts: Any) -> Iterator[None]:
    """Locks the folder, and records the settings and any further facts."""
    with locked(folder):
        if not settings.saving.resume:
            _refuse_if_used(folder)
        write_manifest(folder, task, to_json(settings, without=Mark.UNSAVED), **facts)
        yield


def _refuse_if_used(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} already holds a run. Continue it with --resume, or name a new folder with --out.")
    if has_seeds(folder):
        raise InputError(f"{folder} holds trained models but no {MANIFEST}. Name a new folder with --out.")


def _numbers(task: str) -> list[int]:
    matches = (re.fullmatch(rf"{task}(?:-(\d+))?", path.name) for path in weights_folder().glob(f"{task}*"))
    return [int(match[1] or 1) for match in matches if match]


def _numbered(task: str, number: int) -> Path:
    return weights_folder() / (task if number == 1 else f"{task}-{number}")
