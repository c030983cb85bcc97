"""What the sweeps that end in tables share: their flags, their summary and their outputs."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
from rich.console import Console
from rich.markdown import Markdown

from gat.datasets.locations import weights_folder
from gat.errors import InputError
from gat.system.files import check_not_an_input, write_json, write_text
from gat.training import folder
from gat.training.experiment import check_outputs
from gat.training.options import Runs, check_ranges, flag, plain_values
from gat.training.report import printable, say
from gat.training.sweep import RESULTS, Row

TABLE = "table.md"

Cells = dict[tuple[str, str], str]  # by row and column


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepFlags(Runs):
    out: Path | None = None
    """The folder for the results; by default under weights/. The same command continues a sweep there."""

    def __post_init__(self) -> None:
        check_ranges(vars(self))
        for name, value in vars(self).items():
            if value == ():
                raise InputError(f"{flag(name)} needs at least one value.")

    def folder_for(self, task: str, *images: Path | None) -> Path:
        place = self.out or weights_folder() / task
        check_outputs(self.json, *images)
        check_not_an_input(self.json, place / folder.MANIFEST, place / RESULTS, place / TABLE)
        return place

    def write_json(self, task: str, summary: list[Row]) -> None:
        if self.json:
            record = {"task": task, "backend": keras.backend.backend(), "settings": plain_values(vars(self))}
            write_json(self.json, record | {"summary": summary})


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableFlags(SweepFlags):
    data: Path | None = None
    """The data's file or folder, where it is not in the usual place."""

    def cell(self, row: Row, score: str, written: Callable[[float], str]) -> str:
        return written(row["mean"][score]) + f" ± {written(row['std'][score])}" * (self.runs > 1)

    def conclude(self, task: str, place: Path, summary: list[Row], tables: dict[str, Cells]) -> None:
        blocks = [f"Mean ± deviation of {self.runs} seeds." if self.runs > 1 else "One seed."]
        blocks += [f"{heading}.\n\n{_markdown(cells)}" for heading, cells in tables.items() if cells]
        write_text(place / TABLE, text := "\n\n".join(blocks) + "\n")
        self.write_json(task, summary)
        Console().print(Markdown(text))
        say(f"The runs are in {place / RESULTS}, and the tables in {place / TABLE}")


def summarise(rows: list[Row], keys: Sequence[str], scores: Sequence[str]) -> list[Row]:
    """For each set of keys: the "mean" and the sample "std" over seeds, of those scores that it has."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    summary = []
    for values, runs in groups.items():
        columns = {name: [run[name] for run in runs] for name in scores if not math.isnan(runs[0][name])}
        mean = {name: statistics.fmean(each) for name, each in columns.items()}
        std = {name: statistics.stdev(each) if each[1:] else 0.0 for name, each in columns.items()}
        summary.append(dict(zip(keys, values, strict=True), mean=mean, std=std))
    return summary


def _markdown(cells: Cells) -> str:
    rows, columns = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[_as_text(row), *(cells.get((row, column), "") for column in columns)] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _as_text(name: str) -> str:
    return "".join(each if each.isalnum() or each in " -./" else f"&#{ord(each)};" for each in printable(name))
