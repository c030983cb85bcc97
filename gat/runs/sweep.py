"""A grid of jobs whose results gather in one CSV, from which an interrupted sweep continues."""

import csv
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markdown import Markdown

from gat.errors import InputError
from gat.runs import folder
from gat.runs.outputs import check_folder, write_all
from gat.runs.report import printable, say, write_record
from gat.runs.scores import summarise
from gat.system.files import write_text
from gat.tables.writing import as_csv

RESULTS, TABLE = "results.csv", "table.md"

Row = dict[str, Any]
Cells = dict[tuple[str, str], str]  # a table's texts, by row and column


def checked_folder(task: str, settings: Any, summary: str = TABLE) -> Path:
    """Returns the sweep's folder, once it is known that the outputs can be written and replace nothing of value.

    `summary` is the name of the table or the picture that the sweep writes there beside its results.
    """
    out = settings.run.out or folder.weights_folder() / task
    check_folder(task, settings, out, RESULTS, summary)
    folder.check_not_taken(out, RESULTS, summary)
    return out


def sweep(
    out: Path,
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
    with folder.locked(out):
        rows = _saved_rows(out, task, settings, columns, len(jobs[0]))
        folder.write_manifest(out, task, settings)
        wanted = {_key(job, jobs[0]): job for job in jobs}
        done = {_key(row, jobs[0]) for row in rows}
        pending = [job for key, job in wanted.items() if key not in done]
        if len(pending) < len(wanted):
            print(f"Continuing {out}: {len(wanted) - len(pending)} of {len(wanted)} are done.", file=sys.stderr)

        for number, job in enumerate(pending, len(wanted) - len(pending) + 1):
            start = time.monotonic()
            results, words = work(**job)
            rows += [
                {name: str(job[name]) if name in job else f"{each[name]:.8g}" for name in columns} for each in results
            ]
            what = ", ".join(f"{name} {value}" for name, value in job.items() if value != "")
            print(f"{number}/{len(wanted)}  {what}: {words} ({time.monotonic() - start:.0f} s)", file=sys.stderr)
            write_text(out / RESULTS, as_csv({name: [row[name] for row in rows] for name in columns}))
    chosen = ((wanted.get(_key(row, jobs[0])), row) for row in rows)
    return [job | {name: float(row[name]) for name in scores} for job, row in chosen if job]


def over_seeds(rows: list[Row], keys: Sequence[str], scores: Sequence[str]) -> list[Row]:
    """Returns a row for each set of `keys`, with the "mean" and the "std" of those `scores` that are not NaN."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        known = {name: row[name] for name in scores if not math.isnan(row[name])}
        groups.setdefault(tuple(row[key] for key in keys), []).append(known)
    return [dict(zip(keys, values, strict=True)) | summarise(runs) for values, runs in groups.items()]


def write_tables(task: str, settings: Any, out: Path, summary: list[Row], tables: dict[str, Cells]) -> None:
    """Prints the tables under their headings, and writes them and the JSON."""
    runs = settings.run.runs
    blocks = [f"Mean ± deviation of {runs} seeds." if runs > 1 else "One seed."]
    blocks += [f"{heading}.\n\n{_markdown(cells)}" for heading, cells in tables.items() if cells]
    Console().print(Markdown(text := "\n\n".join(blocks) + "\n"))
    write_all(
        lambda: write_text(out / TABLE, text), lambda: write_record(settings.run.json, task, settings, summary=summary)
    )
    say(f"The runs are in {out / RESULTS}, and the tables in {out / TABLE}")


def _markdown(cells: Cells) -> str:
    rows, columns = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[_escaped(row), *(cells.get((row, column), "") for column in columns)] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escaped(name: str) -> str:
    return "".join(each if each.isalnum() or each in " -./," else f"&#{ord(each)};" for each in printable(name))


def _key(row: Row, names: Row) -> tuple[str, ...]:
    """Returns what identifies a row's job, without the apostrophe that `as_csv` puts before some texts."""
    return tuple(str(row[name]).removeprefix("'") for name in names)


def _saved_rows(out: Path, task: str, settings: dict[str, Any], columns: list[str], keys: int) -> list[Row]:
    """Returns the rows of the jobs that are done. The first `keys` columns name the job, and the rest are numbers."""
    saved, path = folder.saved_settings(out, task), out / RESULTS
    if not path.exists():
        return []
    if not saved:
        raise InputError(f"{out} holds a {RESULTS} that is not ours. Name a new folder with --out.")
    if settings.keys() - saved.keys():
        print(f"{out} was started by an earlier release, whose recipes may differ from today's.", file=sys.stderr)
    folder.check_same_settings(out, saved, settings)
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            rows = [{name: row[name] for name in columns} for row in csv.DictReader(stream)]
        for row in rows:
            row.update({name: f"{float(row[name]):.8g}" for name in columns[keys:]})
    except (csv.Error, KeyError, TypeError, ValueError):
        raise InputError(f"{path} was changed or damaged. Restore it, or name a new folder with --out.") from None
    return rows
