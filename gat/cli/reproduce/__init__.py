"""`gat reproduce`: our figures beside the published ones, and running any of them again."""

import importlib
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from gat.cli.commands import COMMANDS
from gat.cli.reproduce import records
from gat.cli.reproduce.records import Record, Value
from gat.errors import InputError
from gat.runs import folder
from gat.runs.command_line import CommandLine
from gat.runs.options import Backend
from gat.runs.settings import Count, Whole, group
from gat.system.files import write_json

RESULT = "result.json"


@group
class Settings:
    name: Annotated[tyro.conf.Positional[str | None], tyro.conf.arg(metavar="NAME")] = None
    """The experiment to run again. Without it, all are listed with their commands, costs and figures."""
    runs: Count | None = None
    """Seeds to run, for a quicker check. By default as many as were recorded."""
    seed: Whole | None = None
    """The first seed. By default it is 0, as recorded."""
    epochs: Count | None = None
    """Cut the runs short, to try the command out. Their scores then get no verdict."""
    data: Path | None = None
    """The dataset's file or folder. By default it is looked for in GAT_DATA and the data folder, or downloaded."""
    resume: bool = False
    """Continue in --out, or in this experiment's latest folder under weights/."""
    backend: Backend = None
    out: Path | None = None
    """The folder for models, logs and results. By default a new one under weights/."""
    json: Path | None = None
    """Write the task's settings and scores, and the comparison, to this file."""


def run(command: CommandLine) -> None:
    settings, known = command.parse(Settings), records.load()
    if settings.name is None:
        if command.given.keys() - {"backend"}:
            raise InputError("Name the experiment that those flags are for. `gat reproduce` alone lists them.")
        print("\n\n".join(map(described, known.values())))
        print("\n`gat reproduce NAME` runs one again. Ours are means ± deviations over seeds.")
        return
    if (record := known.get(settings.name.lower())) is None:
        raise InputError(f"There is no experiment {settings.name}. Choose one of: {', '.join(known)}.")

    out = settings.out or (folder.latest if settings.resume else folder.next_free)(f"reproduce-{record.name}")
    from gat.runs.outputs import check_files  # it loads Keras, which the list above does not need

    check_files(record.command.split()[0], settings, out, settings.json, None)
    folder.check_not_taken(out, RESULT)
    result = _rerun(record, settings, out)

    found, why_not = records.values_in(result), _why_not_comparable(record, settings, result)
    verdicts = {
        each.key: records.agrees(record.values[each.key], found[each.key]) if not why_not else None
        for each in record.figures
        if each.key in found
    }
    print(_comparison(record, found, verdicts), _conclusion(verdicts, why_not), sep="\n")
    if settings.json:
        write_json(settings.json, result | {"experiment": record.name, "within_spread": verdicts})
    if False in verdicts.values():
        sys.exit(1)


def _rerun(record: Record, settings: Settings, out: Path) -> dict:
    task, *words = record.command.split()
    for name in ("runs", "seed", "epochs", "data"):
        if (value := getattr(settings, name)) is not None:
            words = _with_flag(words, f"--{name}", str(value))
    words += ["--out", str(out), "--json", str(out / RESULT)]
    if settings.resume and not task.endswith("-sweep"):  # a sweep continues by itself
        words.append("--resume")
    print(f"Running: gat {task} {shlex.join(words)}\nCost of the recorded run: {record.cost}.", flush=True)
    module = importlib.import_module(f"gat.{COMMANDS[task].module}")
    module.run(CommandLine(task, words))
    return json.loads((out / RESULT).read_bytes())


def _with_flag(words: list[str], flag: str, value: str) -> list[str]:
    at = words.index(flag) if flag in words else len(words)
    return [*words[:at], flag, value, *words[at + 2 :]]


def _why_not_comparable(record: Record, settings: Settings, result: dict) -> str:
    if not record.values:
        return "This experiment has no recorded figures yet."
    if settings.epochs:
        return "--epochs changed the experiment, so there is no verdict."
    if record.data and Path(result["data"]).name != record.data:
        return f"Our figures are for {record.data}, so there is no verdict. Compare yours with the published ones."
    return ""


def described(record: Record) -> str:
    rows = [
        (each.title, each.text(record.values.get(each.key)), each.published and f"published: {each.published}")
        for each in record.figures
    ]
    return f"{record.name}: {record.line}\n  Cost: {record.cost}\n{_aligned(rows)}"


def _comparison(record: Record, found: dict[str, Value], verdicts: dict[str, bool | None]) -> str:
    words = {True: "within", False: "OUTSIDE", None: ""}
    rows = [("", "Now", "Recorded", "Spread", "Published")]
    for figure in record.figures:
        if figure.key in verdicts:
            now, recorded = figure.text(found[figure.key]), figure.text(record.values.get(figure.key))
            rows.append((figure.title, now, recorded, words[verdicts[figure.key]], figure.published))
    return "\n" + _aligned(rows)


def _conclusion(verdicts: dict[str, bool | None], why_not: str) -> str:
    judged = [each for each in verdicts.values() if each is not None]
    if why_not or not judged:
        return why_not or "One run was recorded, so there is no spread to judge by."
    rule = f"the recorded spread, which is {records.DEVIATIONS} standard deviations either way"
    return f"Within {rule}." if all(judged) else f"{judged.count(False)} of {len(judged)} outside {rule}."


def _aligned(rows: Sequence[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(("  " + "   ".join(map(str.ljust, row, widths))).rstrip() for row in rows)
