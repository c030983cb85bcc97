"""A grid of jobs whose results gather in one CSV, from which an interrupted sweep continues."""

import csv
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gat.errors import InputError
from gat.system.files import write_text
from gat.tables.writing import as_csv
from gat.training import folder
from gat.training.options import flag

RESULTS = "results.csv"

Row = dict[str, Any]


def sweep(
    place: Path,
    task: str,
    settings: dict[str, Any],
    jobs: Sequence[Row],
    scores: Sequence[str],
    work: Callable[..., tuple[list[Row], str]],
) -> list[Row]:
    """Runs `work(**job)` for each job that has no rows yet, and returns the rows of all `jobs`.

    `work` returns rows of numbers, named as in `scores`, and a few words on them. `settings` are all else that
    the results depend on. Rows of other jobs stay in the file, so a grid can grow.
    """
    columns = [*jobs[0], *scores]
    with folder.locked(place):
        rows = _saved_rows(place, task, settings, columns, len(jobs[0]))
        folder.write_manifest(place, task, settings)
        wanted = {_key(job, jobs[0]): job for job in jobs}
        done = {_key(row, jobs[0]) for row in rows}
        pending = [job for key, job in wanted.items() if key not in done]
        if len(pending) < len(wanted):
            print(f"Continuing {place}: {len(wanted) - len(pending)} of {len(wanted)} are done.", file=sys.stderr)

        for number, job in enumerate(pending, len(wanted) - len(pending) + 1):
            start = time.monotonic()
            results, words = work(**job)
            rows += [
                {name: str(job[name]) if name in job else f"{each[name]:.8g}" for name in columns} for each in results
            ]
            write_text(place / RESULTS, as_csv({name: [row[name] for row in rows] for name in columns}))
            what = ", ".join(f"{name} {value}" for name, value in job.items() if value != "")
            print(f"{number}/{len(wanted)}  {what}: {words} ({time.monotonic() - start:.0f} s)", file=sys.stderr)
    chosen = ((wanted.get(_key(row, jobs[0])), row) for row in rows)
    return [job | {name: float(row[name]) for name in scores} for job, row in chosen if job]


def _key(row: Row, names: Row) -> tuple[str, ...]:
    return tuple(str(row[name]).removeprefix("'") for name in names)


def _saved_rows(place: Path, task: str, settings: dict[str, Any], columns: list[str], keys: int) -> list[Row]:
    saved, path = folder.saved_settings(place, task), place / RESULTS
    if not path.exists():
        return []
    if saved is None:
        raise InputError(f"{place} holds a {RESULTS} that is not ours. Name a new folder with --out.")
    for name, value in settings.items():
        if saved.get(name, value) != value:
            raise InputError(f"{place} was started with {flag(name)} {saved[name]}. Use that, or a new --out folder.")
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            rows = [{name: row[name] for name in columns} for row in csv.DictReader(stream)]
        for row in rows:
            row.update({name: f"{float(row[name]):.8g}" for name in columns[keys:]})
    except (csv.Error, KeyError, TypeError, ValueError):
        raise InputError(f"{path} was changed or damaged. Restore it, or name a new folder with --out.") from None
    return rows
