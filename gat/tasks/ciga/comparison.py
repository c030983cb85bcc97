"""`gat ciga-sweep`: methods against datasets, as one table."""

import dataclasses
import functools
import itertools
import json
import math
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import keras
from rich.console import Console
from rich.markdown import Markdown

from gat.datasets.locations import weights_folder
from gat.errors import InputError
from gat.files import check_not_an_input, write_text
from gat.tasks import ciga
from gat.tasks.ciga import data
from gat.tasks.ciga.settings import SPMOTIF_WEIGHTS, Method, Recipe, Settings, canonical, published
from gat.training import folder, report
from gat.training.experiment import Trainer, check_outputs
from gat.training.options import check_ranges, plain_values
from gat.training.sweep import RESULTS, Row, sweep

TASK, TABLE = "ciga-sweep", "table.md"
SCORES = ("validation", "test", "motif_recall", "motif_auc", "epochs")
HEADINGS = {
    "test": "Test: accuracy (%) on SPMotif, Matthews correlation on TU sets, ROC-AUC on DrugOOD",
    "motif_recall": "The share of the test motifs' edges that were chosen (%)",
    "motif_auc": "ROC-AUC of the edges' scores against the test motifs",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Grid:
    datasets: tuple[str, ...] = tuple(SPMOTIF_WEIGHTS)
    """As for `gat ciga --dataset`."""
    biases: tuple[float, ...] = (0.33, 0.6, 0.9)
    """Of SPMotif."""
    methods: tuple[Method, ...] = ("erm", "cigav1", "cigav2")
    """Each takes those of the flags below that apply to it."""
    runs: int = 3
    """How many consecutive seeds."""
    seed: int = 0
    """The first of them."""
    data: Path | None = None
    """The folder of the datasets' files. By default they are looked for in GAT_DATA and the data folder."""
    out: Path | None = None
    """The folder for results.csv and table.md; by default under weights/. The same command continues a sweep there."""
    json: Path | None = None
    """Write the settings and the summary to this file."""
    backend: Literal["jax", "tensorflow", "torch"] | None = None
    """Keras's backend. By default KERAS_BACKEND, or else JAX."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(Recipe, Grid):
    pass


def run(parse: Callable[..., Any]) -> None:
    flags = parse(Flags)
    check_ranges(vars(flags))
    place, recipe = flags.out or weights_folder() / TASK, {name: getattr(flags, name) for name in vars(Recipe())}
    check_outputs(flags.json)
    check_not_an_input(flags.json, place / folder.MANIFEST, place / RESULTS, place / TABLE)

    cells = {}  # all are checked before any is trained
    for dataset in map(canonical, flags.datasets):
        data.locate(dataset, flags.data)
        for bias, method in itertools.product(flags.biases if dataset in SPMOTIF_WEIGHTS else [None], flags.methods):
            applying = {*published(dataset, method, bias), "epochs", "patience", "grace", "learning_rate"}
            own = {name: value for name, value in recipe.items() if name in applying}
            settings = Settings(dataset=dataset, bias=bias, method=method, data=flags.data, **own)
            cells[dataset, "" if bias is None else bias, method] = settings = settings.resolved()
            ciga.untrained(settings, classes=2, steps_per_epoch=1)
    if not cells:
        raise InputError("--datasets, --biases and --methods each need at least one value.")

    @functools.lru_cache(maxsize=1)
    def trainer(*cell: Any) -> Trainer:
        return Trainer(ciga.prepare("ciga", cells[cell]), cells[cell])

    def work(dataset: str, bias: Any, method: str, seed: int) -> tuple[list[Row], str]:
        done = trainer(dataset, bias, method).run(seed)
        ((metric, validation),) = done.scores["validation"].items()
        row = {"validation": validation, "test": done.scores["test"][metric], "epochs": len(done.history)}
        words = f"test {report.listing(done.scores['test'])} after {row['epochs']} epochs"
        return [dict.fromkeys(SCORES, math.nan) | done.scores["test"] | row], words

    seeds = range(flags.seed, flags.seed + flags.runs)
    jobs = [{"dataset": d, "bias": b, "method": m, "seed": seed} for d, b, m in cells for seed in seeds]
    summary = summarise(sweep(place, TASK, recipe, jobs, SCORES, work))
    write_text(place / TABLE, text := tables(summary, flags.runs))
    if flags.json:
        record = {"task": TASK, "backend": keras.backend.backend(), "settings": plain_values(vars(flags))}
        write_text(flags.json, json.dumps(record | {"summary": summary}, indent=2) + "\n")
    Console().print(Markdown(text))
    report.say(f"The runs are in {place / RESULTS}, and the tables in {place / TABLE}")


def summarise(rows: list[Row]) -> list[Row]:
    """The mean and the sample standard deviation over seeds, of the scores that a cell has."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault((row["dataset"], row["bias"], row["method"]), []).append(row)
    summary = []
    for (dataset, bias, method), runs in groups.items():
        columns = {name: [run[name] for run in runs] for name in SCORES if not math.isnan(runs[0][name])}
        mean = {name: statistics.fmean(each) for name, each in columns.items()}
        std = {name: statistics.stdev(each) if each[1:] else 0.0 for name, each in columns.items()}
        summary.append(
            {"dataset": dataset, "bias": None if bias == "" else bias, "method": method, "mean": mean, "std": std}
        )
    return summary


def tables(summary: list[Row], runs: int) -> str:
    """Markdown, with a row for each dataset and a column for each method."""
    blocks = []
    for score, heading in HEADINGS.items():
        cells = {(_title(row), row["method"]): _cell(row, score, runs) for row in summary if score in row["mean"]}
        if cells:
            titles, methods = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
            lines = [["", *methods], ["---"] * (len(methods) + 1)]
            lines += [[title, *(cells.get((title, method), "") for method in methods)] for title in titles]
            blocks += [f"{heading}.", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join([f"Mean ± deviation of {runs} seeds." if runs > 1 else "One seed.", *blocks]) + "\n"


def _title(row: Row) -> str:
    name = "".join(
        each if each.isalnum() or each in " -./" else f"&#{ord(each)};" for each in report.printable(row["dataset"])
    )
    return name if row["bias"] is None else f"{name} {row['bias']:g}"


def _cell(row: Row, score: str, runs: int) -> str:
    percent = row["bias"] is not None and score != "motif_auc"
    mean, std = (f"{100 * row[kind][score]:.1f}" if percent else f"{row[kind][score]:.3f}" for kind in ("mean", "std"))
    return f"{mean} ± {std}" if runs > 1 else mean
