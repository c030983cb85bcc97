"""Scores as a table and as JSON."""

import dataclasses
import statistics
from typing import Any

from rich.console import Console
from rich.table import Table

Scores = dict[str, float]

PERCENTAGES = ("accuracy", "micro_f1")
TITLES = {"accuracy": "accuracy (%)", "micro_f1": "micro-F1 (%)", "mase": "MASE", "kendall_tau": "Kendall τ"}


@dataclasses.dataclass
class Run:
    seed: int
    scores: dict[str, Scores]  # by set of graphs or nodes; "test" is the main one
    history: list[Scores] = dataclasses.field(default_factory=list)
    best_epoch: int = 0

    def as_dict(self) -> dict[str, Any]:
        seconds = [epoch["seconds"] for epoch in self.history]
        timing = {"epoch_seconds": statistics.median(seconds) if seconds else None, "seconds": sum(seconds)}
        return {"seed": self.seed, "epochs": len(seconds), "best_epoch": self.best_epoch} | timing | self.scores


def say(message: str) -> None:
    print(message, flush=True)


def summary(runs: list[Run], part: str = "test") -> dict[str, Scores]:
    """The mean and the sample standard deviation of each score."""
    columns = {name: [run.scores[part][name] for run in runs] for name in runs[0].scores[part]}
    return {
        "mean": {name: statistics.fmean(values) for name, values in columns.items()},
        "std": {name: statistics.stdev(values) if len(values) > 1 else 0.0 for name, values in columns.items()},
    }


def one_line(run: Run) -> str:
    scores = ", ".join(f"{TITLES[name]} {_number(name, value)}" for name, value in run.scores["test"].items())
    epochs = f" (best of {len(run.history)} epochs: {run.best_epoch})" if run.history else ""
    return f"seed {run.seed}: test {scores}{epochs}"


def print_table(title: str, runs: list[Run], references: dict[str, dict[str, Scores]]) -> None:
    """A row for each scored set, and under it the `references` to that set."""
    names = list(runs[0].scores["test"])
    table = Table(f"{title}, {len(runs)} run{'s' * (len(runs) > 1)}", *(TITLES[name] for name in names))
    for part in runs[0].scores:
        mean, std = summary(runs, part).values()
        spread = {name: f" ± {_number(name, std[name])}" if len(runs) > 1 else "" for name in names}
        table.add_row(part, *(_number(name, mean[name]) + spread[name] for name in names), style="bold")
        for label, scores in references.get(part, {}).items():
            table.add_row(f"  {label}", *(_number(name, scores[name]) for name in names))
    Console(markup=False).print(table)


def _number(name: str, value: float) -> str:
    return f"{100 * value:.2f}" if name in PERCENTAGES else f"{value:.3f}"
