"""Scores as a table and as JSON."""

import dataclasses
import statistics
from typing import Any

from rich.console import Console
from rich.table import Table

Scores = dict[str, float]

PERCENTAGES = ("accuracy", "micro_f1", "motif_recall")
TITLES = {
    "accuracy": "accuracy (%)",
    "micro_f1": "micro-F1 (%)",
    "mase": "MASE",
    "kendall_tau": "Kendall τ",
    "mae": "MAE",
    "mcc": "Matthews correlation",
    "roc_auc": "ROC-AUC",
    "motif_recall": "motif chosen (%)",
    "motif_auc": "motif AUC",
}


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
    scores = [run.scores[part] for run in runs]
    columns = {name: [each[name] for each in scores if name in each] for name in scores[0]}
    return {
        "mean": {name: statistics.fmean(values) for name, values in columns.items()},
        "std": {name: statistics.stdev(values) if len(values) > 1 else 0.0 for name, values in columns.items()},
    }


def printable(text: str) -> str:
    """Users' text, less what a terminal would obey."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def listing(scores: Scores) -> str:
    return ", ".join(f"{TITLES[name]} {number(name, value)}" for name, value in scores.items())


def one_line(run: Run) -> str:
    epochs = f" (best of {len(run.history)} epochs: {run.best_epoch})" if run.history else ""
    return f"seed {run.seed}: test {listing(run.scores['test'])}{epochs}"


def print_table(title: str, runs: list[Run], references: dict[str, dict[str, Scores]]) -> None:
    """A row for each scored set, and under it the `references` to that set."""
    names = list(runs[0].scores["test"])
    table = Table(f"{printable(title)}, {len(runs)} run{'s' * (len(runs) > 1)}", *(TITLES[name] for name in names))
    for part in runs[0].scores:
        mean, std = summary(runs, part).values()
        cells = {name: number(name, mean[name]) + f" ± {number(name, std[name])}" * (len(runs) > 1) for name in mean}
        table.add_row(printable(part), *(cells.get(name, "") for name in names), style="bold")
        for label, scores in references.get(part, {}).items():
            table.add_row(f"  {label}", *(number(name, scores[name]) for name in names))
    Console(markup=False, emoji=False).print(table)


def number(name: str, value: float) -> str:
    if name in PERCENTAGES:
        return f"{100 * value:.2f}"
    return f"{value:.3g}" if name == "mae" and value < 0.1 else f"{value:.3f}"
