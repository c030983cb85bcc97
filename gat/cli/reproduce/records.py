"""Each experiment's command and published figures, from `experiments.toml`, and our own, from `measured.json`."""

import dataclasses
import json
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from gat.runs.scores import summarise

EXPERIMENTS, MEASURED = (Path(__file__).with_name(name) for name in ("experiments.toml", "measured.json"))
DEVIATIONS = 2  # how far a new mean may lie from the recorded one


class Value(NamedTuple):
    mean: float
    std: float | None  # over seeds; None for one run


@dataclasses.dataclass(frozen=True)
class Figure:
    key: str  # its key in what `values_in` returns
    label: str
    published: str = ""
    percent: bool = False
    digits: int = 2
    row: str = ""  # with `column`, its place in the table that `label` names
    column: str = ""
    averaged: bool = False  # that table ends with the mean of its rows

    @property
    def title(self) -> str:
        return f"{self.label}: {self.row}, {self.column}" if self.row else self.label

    def text(self, value: Value | None) -> str:
        numbers = [each * (100 if self.percent else 1) for each in value or () if each is not None]
        return " ± ".join(f"{each:.{self.digits}f}" for each in numbers).replace("-", "−")


@dataclasses.dataclass(frozen=True)
class Record:
    name: str
    command: str  # the words after `gat`
    figures: list[Figure]
    data: str = ""  # the file that our figures are for, if it is not the one that the command would download
    values: dict[str, Value] = dataclasses.field(default_factory=dict)  # by key; none if it was never run
    hardware: str = ""
    minutes: float | None = None
    timed_on: str = ""  # the hardware that `minutes` are for, if it is another

    @property
    def line(self) -> str:
        return f"gat {self.command} --data {self.data}" if self.data else f"gat {self.command}"

    @property
    def cost(self) -> str:
        if not self.values:
            return "not run yet"
        if self.minutes is None:
            return f"not timed; run on {self.hardware}"
        time = f"{self.minutes / 60:.1f} hours" if self.minutes >= 120 else f"{max(1, round(self.minutes))} min"
        return (
            f"{time} on {self.timed_on}; scored on {self.hardware}" if self.timed_on else f"{time} on {self.hardware}"
        )


def load() -> dict[str, Record]:
    measured, records = json.loads(MEASURED.read_bytes()), {}
    for name, given in tomllib.loads(EXPERIMENTS.read_text(encoding="utf-8")).items():
        figures = [Figure(**each) for each in given.pop("figures", [])]
        figures += [each for table in given.pop("tables", []) for each in _cells(**table)]
        ours = measured.get(name, {})
        # Figures that were measured with another command no longer count.
        ours = ours if ours.pop("command", None) == given["command"] else {}
        ours["values"] = {key: Value(*each) for key, each in ours.get("values", {}).items()}
        records[name] = Record(name, figures=figures, **given, **ours)
    return records


def _cells(
    key: str, rows: dict[str, str], columns: dict[str, str], published: dict[str, str] | None = None, **shared: Any
) -> list[Figure]:
    """Returns a table's figures.

    `rows` and `columns` give each heading's part of the key. The keys of `published` are "row, column".
    """
    return [
        Figure(
            key.format(row=first, column=second),
            published=(published or {}).get(f"{row}, {column}", ""),
            row=row,
            column=column,
            **shared,
        )
        for row, first in rows.items()
        for column, second in columns.items()
    ]


def values_in(result: dict[str, Any]) -> dict[str, Value]:
    """Returns all the scores in a command's JSON.

    Their keys are "set/score" and "set/rival/score", or in a sweep the settings of a cell and then the score.
    """
    values, several = {}, result["settings"]["runs"] > 1

    def take(prefix: list[Any], summary: dict[str, Any], has_spread: bool = several) -> None:
        for score, mean in summary["mean"].items():
            key = "/".join(str(each) for each in (*prefix, score) if each != "")
            values[key] = Value(mean, summary["std"][score] if has_spread else None)

    for cell in result.get("summary", []):
        take([each for name, each in cell.items() if name not in ("mean", "std")], cell)
    runs = result.get("runs", [])
    for part in (name for name, each in (runs[0].items() if runs else ()) if isinstance(each, dict)):
        take([part], summarise([run[part] for run in runs]))
    for part, rivals in result.get("references", {}).items():
        for rival, scores in rivals.items():
            take([part, rival], {"mean": scores}, has_spread=False)
    return values


def agrees(recorded: Value, found: Value) -> bool | None:
    """Returns whether a new mean lies within the recorded spread, or None if there is no spread to judge by."""
    return None if recorded.std is None else abs(found.mean - recorded.mean) <= DEVIATIONS * recorded.std + 1e-9
