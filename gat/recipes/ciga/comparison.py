"""`gat ciga-sweep`: methods against datasets, as one table."""

import functools
import itertools
import math
from typing import Any

from gat.ops import choice
from gat.recipes import ciga
from gat.recipes.ciga import data
from gat.recipes.ciga.settings import (
    CONDITIONAL,
    SPMOTIF_WEIGHTS,
    Bias,
    Hyperparameters,
    Method,
    Settings,
    canonical,
    published,
)
from gat.recipes.flags import DataPath
from gat.runs import report
from gat.runs.command_line import CommandLine
from gat.runs.options import Runs
from gat.runs.scores import ACCURACY, Score, by_name, mean_and_deviation
from gat.runs.settings import Count, Several, changed, group, values
from gat.runs.sweep import Cells, Row, checked_folder, over_seeds, sweep, write_tables
from gat.runs.trainer import Trainer

TASK, KEYS = "ciga-sweep", ("dataset", "bias", "method")
# The version of the datasets' defaults. If a stored sweep lacks this entry, `sweep` warns that they may differ.
RECIPES = {"recipes": 2}
SCORES = ("validation", "test", "motif_recall", "motif_auc", "epochs")
HEADINGS = {
    "test": "Test: Matthews correlation on TU sets, ROC-AUC on DrugOOD and GOOD-HIV, and else accuracy (%)",
    "motif_recall": "The share of the test motifs' edges that were chosen (%)",
    "motif_auc": "ROC-AUC of the edges' scores against the test motifs",
}


@group
class Flags:
    datasets: Several[str] = tuple(SPMOTIF_WEIGHTS)
    """The datasets, named as for `gat ciga --dataset`."""
    biases: Several[Bias] = (0.33, 0.6, 0.9)
    """The biases at which to generate SPMotif."""
    methods: Several[Method] = ("erm", "cigav1", "cigav2")
    """The methods. Each takes those of the hyperparameters that apply to it."""
    data: DataPath = None
    epochs: Count = Settings.training.epochs
    """The most epochs in a run."""
    patience: Count = Settings.training.patience
    """Stop after this many epochs with no better validation score."""
    hyperparameters: Hyperparameters = Hyperparameters()
    run: Runs = Runs(runs=3)


def run(command: CommandLine) -> None:
    flags = command.parse(Flags)
    out = checked_folder(TASK, flags)
    choice.choose_early("auto")
    shared = {"epochs": flags.epochs, "patience": flags.patience, **values(flags.hyperparameters)}
    cells = {}  # all are checked before any is trained
    datasets = [canonical(each, flags.data) for each in flags.datasets]
    metrics = {each: data.metric(each, flags.data) for each in datasets}
    for dataset in datasets:
        for bias, method in itertools.product(flags.biases if dataset in SPMOTIF_WEIGHTS else [None], flags.methods):
            others = set(CONDITIONAL) - published(dataset, flags.data, method, bias).keys()
            own = {name: value for name, value in shared.items() if name not in others}
            settings = changed(Settings(), dataset=dataset, bias=bias, method=method, data=flags.data, **own).resolved()
            ciga.untrained(settings, classes=2, steps_per_epoch=1)
            cells[dataset, "" if bias is None else bias, method] = settings

    @functools.lru_cache(maxsize=1)
    def trainer(*cell: Any) -> Trainer:
        return Trainer(ciga.prepare("ciga", cells[cell]), cells[cell].training)

    def work(seed: int, **cell: Any) -> tuple[list[Row], str]:
        done = trainer(*cell.values()).run(seed)
        ((metric, validation),) = done.scores["validation"].items()
        row = {"validation": validation, "test": done.scores["test"][metric], "epochs": len(done.history)}
        words = f"test {report.listing(done.scores['test'])} after {row['epochs']} epochs"
        return [dict.fromkeys(SCORES, math.nan) | by_name(done.scores["test"]) | row], words

    jobs = [dict(zip(KEYS, cell, strict=True), seed=seed) for cell in cells for seed in flags.run.seeds]
    summary = over_seeds(sweep(out, TASK, shared | RECIPES, jobs, SCORES, work), KEYS, SCORES)
    tables = {heading: _cells(summary, score, metrics, flags.run.runs) for score, heading in HEADINGS.items()}
    write_tables(TASK, flags, out, summary, tables)


def _cells(summary: list[Row], score: str, metrics: dict[str, Score], runs: int) -> Cells:
    cells = {}
    for row in (each for each in summary if score in each["mean"]):
        written = "{:.1%}" if metrics[row["dataset"]] == ACCURACY and score != "motif_auc" else "{:.3f}"
        title = f"{row['dataset']} {row['bias']}".strip()
        cells[title, row["method"]] = mean_and_deviation(row, score, written.format, runs).replace("%", "")
    return cells
