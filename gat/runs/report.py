"""Scores as a table and as JSON."""

import contextlib
import contextvars
import dataclasses
import io
import statistics
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from gat.kernels import bridges
from gat.runs.scores import Scores, by_name, mean_and_deviation, summarise
from gat.runs.settings import to_json
from gat.system import keras_hooks
from gat.system.files import write_json
from gat.system.wording import counted

References = dict[str, dict[str, Scores]]  # what to compare with: by scored set, then by the other method's name

_is_speaking = contextvars.ContextVar("is_speaking", default=True)


@dataclasses.dataclass
class Run:
    seed: int
    scores: dict[str, Scores]  # by set of graphs or nodes; "test" is the main one
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)  # each epoch's logs
    best_epoch: int = 0
    averaged_from: int | None = None  # the weights are the mean from this epoch to `best_epoch`
    fold: int | None = None  # of a cross-validation, from 1
    details: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)  # further numbers for the JSON

    def as_dict(self) -> dict[str, Any]:
        seconds = [epoch["seconds"] for epoch in self.history]
        record: dict[str, Any] = {"seed": self.seed, "epochs": len(seconds), "best_epoch": self.best_epoch}
        record |= {} if self.fold is None else {"fold": self.fold}
        record |= {"epoch_seconds": statistics.median(seconds) if seconds else None, "seconds": sum(seconds)}
        return record | {part: by_name(scores) for part, scores in self.scores.items()} | self.details


@contextlib.contextmanager
def speaking(is_on: bool) -> Iterator[None]:
    """Lets `say` and `print_table` print within the block, or keeps them silent. Other threads are not affected."""
    token = _is_speaking.set(is_on)
    try:
        yield
    finally:
        _is_speaking.reset(token)


def say(message: str) -> None:
    if _is_speaking.get():
        print(message, flush=True)


def note(lines: Iterable[str]) -> None:
    """Prints to standard error, since results may go to standard output."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def listing_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(*map(printable, header))
    for cells in rows:
        table.add_row(*map(printable, cells))
    return table


def unbroken(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Returns a table as plain text, with each row on one line. Only its header is wrapped, where room is short."""
    table, room = listing_table(header, rows), Console().width
    for column, cells in zip(table.columns, zip(*rows, strict=True), strict=True):
        column.min_width = max(map(cell_len, [*map(printable, cells), *str(column.header).split()]))
    whole = sum(max(each.min_width or 0, cell_len(str(each.header))) + 3 for each in table.columns) + 1
    for column in table.columns if whole > room else ():
        column.width = column.min_width
    return rendered(table, whole)


def rendered(table: Table, width: int | None = None) -> str:
    """Returns a table as plain text, by default within the width of the terminal."""
    stream = io.StringIO()
    Console(file=stream, width=width, markup=False, emoji=False, color_system=None, force_jupyter=False).print(table)
    return stream.getvalue().rstrip("\n")


def printable(text: str) -> str:
    """Returns a user's text with its control characters escaped, so that a terminal does not obey them."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def listing(scores: Scores) -> str:
    return ", ".join(f"{score.heading} {score.text(value)}" for score, value in scores.items())


def one_line(run: Run) -> str:
    epochs = f" (best of {len(run.history)} epochs: {run.best_epoch})" if run.history else ""
    if run.averaged_from:
        epochs = f" (mean weights of epochs {run.averaged_from} to {run.best_epoch})"
    fold = "" if run.fold is None else f", fold {run.fold}"
    return f"seed {run.seed}{fold}: test {listing(run.scores['test'])}{epochs}"


def print_table(title: str, runs: list[Run], references: References) -> None:
    """Prints a row for each scored set, and under it a row for each of the `references` on that set."""
    columns = list(summarise([run.scores["test"] for run in runs])["mean"])
    table = Table(f"{printable(title)}, {counted(len(runs), 'run')}", *(each.heading for each in columns))
    for part in runs[0].scores:
        summary = summarise([run.scores[part] for run in runs])
        cells = {score: mean_and_deviation(summary, score, score.text, len(runs)) for score in summary["mean"]}
        table.add_row(printable(part), *(cells.get(score, "") for score in columns), style="bold")
        for label, scores in references.get(part, {}).items():
            table.add_row(f"  {label}", *(score.text(scores[score]) if score in scores else "" for score in columns))
    if _is_speaking.get():
        Console(markup=False, emoji=False).print(table)


def device() -> str:
    return bridges.active().device().replace("cuda", "gpu")


def implementation(model: keras.Model) -> str:
    layers = [layer for layer in keras_hooks.all_layers(model) if hasattr(layer, "choose_implementation")]
    return " and ".join(sorted({layer.choose_implementation() for layer in layers}))


def write_record(path: Path | None, task: str, settings: Any, **results: Any) -> None:
    """Writes the `--json` of a command that trains, if a path is given."""
    if path:
        record = {"task": task, "backend": keras.backend.backend(), "device": device(), "settings": to_json(settings)}
        write_json(path, record | results)
