"""`gat ciga-sweep`: methods against datasets, as one table."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from gat.tasks import ciga
from gat.tasks.ciga import data
from gat.tasks.ciga.settings import SPMOTIF_WEIGHTS, Method, Recipe, Settings, canonical, published
from gat.training import comparison, report
from gat.training.experiment import Trainer
from gat.training.sweep import Row, sweep

TASK, KEYS = "ciga-sweep", ("dataset", "bias", "method")
SCORES = ("validation", "test", "motif_recall", "motif_auc", "epochs")
HEADINGS = {
    "test": "Test: accuracy (%) on SPMotif, Matthews correlation on TU sets, ROC-AUC on DrugOOD",
    "motif_recall": "The share of the test motifs' edges that were chosen (%)",
    "motif_auc": "ROC-AUC of the edges' scores against the test motifs",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Grid(comparison.TableFlags):
    runs: int = 3
    """How many consecutive seeds."""
    datasets: tuple[str, ...] = tuple(SPMOTIF_WEIGHTS)
    """As for `gat ciga --dataset`."""
    biases: tuple[float, ...] = (0.33, 0.6, 0.9)
    """Of SPMotif."""
    methods: tuple[Method, ...] = ("erm", "cigav1", "cigav2")
    """Each takes those of the flags below that apply to it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(Recipe, Grid):
    pass


def run(parse: Callable[..., Any]) -> None:
    flags = parse(Flags)
    place, recipe = flags.folder_for(TASK), {name: getattr(flags, name) for name in vars(Recipe())}
    cells = {}  # all are checked before any is trained
    for dataset in map(canonical, flags.datasets):
        data.locate(dataset, flags.data)
        for bias, method in itertools.product(flags.biases if dataset in SPMOTIF_WEIGHTS else [None], flags.methods):
            applying = {*published(dataset, method, bias), "epochs", "patience", "grace", "learning_rate"}
            own = {name: value for name, value in recipe.items() if name in applying}
            settings = Settings(dataset=dataset, bias=bias, method=method, data=flags.data, **own).resolved()
            ciga.untrained(settings, classes=2, steps_per_epoch=1)
            cells[dataset, "" if bias is None else bias, method] = settings

    @functools.lru_cache(maxsize=1)
    def trainer(*cell: Any) -> Trainer:
        return Trainer(ciga.prepare("ciga", cells[cell]), cells[cell])

    def work(seed: int, **cell: Any) -> tuple[list[Row], str]:
        done = trainer(*cell.values()).run(seed)
        ((metric, validation),) = done.scores["validation"].items()
        row = {"validation": validation, "test": done.scores["test"][metric], "epochs": len(done.history)}
        words = f"test {report.listing(done.scores['test'])} after {row['epochs']} epochs"
        return [dict.fromkeys(SCORES, math.nan) | done.scores["test"] | row], words

    jobs = [dict(zip(KEYS, cell, strict=True), seed=seed) for cell in cells for seed in flags.seeds]
    summary = comparison.summarise(sweep(place, TASK, recipe, jobs, SCORES, work), KEYS, SCORES)
    flags.conclude(
        TASK, place, summary, {heading: _cells(summary, score, flags) for score, heading in HEADINGS.items()}
    )


def _cells(summary: list[Row], score: str, flags: Flags) -> comparison.Cells:
    cells = {}
    for row in (each for each in summary if score in each["mean"]):
        written = "{:.1%}" if row["dataset"] in SPMOTIF_WEIGHTS and score != "motif_auc" else "{:.3f}"
        title = f"{row['dataset']} {row['bias']}".strip()
        cells[title, row["method"]] = flags.cell(row, score, written.format).replace("%", "")
    return cells
