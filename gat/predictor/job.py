"""What a job of `gat train` has to say. All else, from seeds to the saved folder, is shared.

A module in `jobs/` offers three names:

    read(settings) -> Job                       reads the tables, for `gat train`
    predict(flags, saved) -> applying.Output    for `gat predict`; `saved` is what `Job.predictor` returned
    explain(flags, saved) -> None               prints and draws, for `gat explain`
"""

import abc
import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from gat.predictor import objective, scoring
from gat.predictor.settings import Settings
from gat.runs import report
from gat.runs.options import Training
from gat.runs.report import Run
from gat.runs.scores import Score, Scores
from gat.runs.trainer import Experiment, Trainer
from gat.tables.splits import SHARES, Masks, Splitter
from gat.tables.targets import Target

MODEL = "model.keras"
GUESS = "commonest class or median"

Columns = dict[str, Sequence[str]]  # of a CSV file


def module_of(job: str) -> Any:
    return importlib.import_module(f"gat.predictor.jobs.{job}")


class Split(NamedTuple):
    seed: int
    how: str  # it completes "Split …"
    masks: Masks  # over the rows. One without a label is in none
    names: Columns  # what tells the rows apart, such as their ids


class Fitted(NamedTuple):
    run: Run
    model: keras.Model  # with its best weights
    out: Path | None  # the folder of its checkpoint and its best model
    validation: float  # the score that chose its epoch

    @property
    def implementation(self) -> str:
        return report.implementation(self.model)


class Trial(NamedTuple):
    """One seed's results."""

    models: dict[str, Fitted]  # those to keep, by file name. MODEL is among them
    run: Run  # of the one whose scores are reported. The first of its test scores is the main one
    baselines: dict[str, Scores]  # on the test rows: what a sceptic would try
    held_out: Callable[[np.ndarray], Columns]  # the labels of these validation and test rows, and the predictions
    unlabelled: Columns | None = None  # the rows that lack a label, as `gat predict` writes them
    variants: dict[str, Scores] | None = None  # of our other models, listed with the baselines


class Job(abc.ABC):
    rows: str  # what is predicted for, in the plural: "nodes"
    title: str  # of the table of scores
    notes: list[str]  # on what was read and left out
    feature_columns: list[str]
    watch: Score = objective.LABEL_LOSS  # on the validation rows. The learning curves show it

    @abc.abstractmethod
    def arrays(self) -> Sequence[Any]:
        """All that was read, dense or sparse or None. A resumed run must have the same."""

    @abc.abstractmethod
    def resolved(self, settings: Settings) -> Settings:
        """With values that suit the data for the flags that are None. `Settings.filled` helps."""

    @abc.abstractmethod
    def split(self, seed: int) -> Split: ...

    @abc.abstractmethod
    def experiment(self, settings: Settings, split: Split) -> Experiment:
        """Returns the main network's experiment, which must watch `watch` first. --minutes trains it too."""

    @abc.abstractmethod
    def trial(self, settings: Settings, split: Split, out: Path | None) -> Trial:
        """Trains with `fit`, and scores the baselines."""

    @abc.abstractmethod
    def predictor(self, first: Trial) -> dict[str, Any]:
        """All that turns later tables into the model's inputs, and its outputs into text, as plain JSON values."""

    def save(self, out: Path) -> None:  # noqa: B027
        """Writes any further files that `gat predict` reads."""


class LabelledJob(Job):
    """A job whose rows are those of a table with label columns."""

    targets: list[Target]
    labels: np.ndarray  # (rows, targets), NaN where there is none
    names: Columns  # what tells the rows apart
    splitter: Splitter
    shares: Sequence[float] = SHARES

    @property
    def title(self) -> str:  # type: ignore[override]
        return ", ".join(target.column for target in self.targets[:3]) + ", …" * (len(self.targets) > 3)

    def split(self, seed: int) -> Split:
        return Split(
            seed, self.splitter.how, self.splitter.masks(self.labels, self.targets, seed, self.shares), self.names
        )

    def compile(self, settings: Settings, steps_per_epoch: int) -> Callable[[keras.Model], None]:
        """For labels from `objective.as_goals`."""

        def compile_model(model: keras.Model) -> None:
            loss = objective.loss(self.targets)
            without_penalty = keras.metrics.MeanMetricWrapper(loss, objective.LABEL_LOSS.name)
            model.compile(settings.new_optimizer(steps_per_epoch), loss, metrics=[without_penalty])

        return compile_model

    def scores(self, prediction: objective.Prediction, split: Split) -> dict[str, Scores]:
        """What an `Experiment` scores. Like every prediction here, this one has all the rows."""
        tested = prediction.at(split.masks["test"]), self.labels[split.masks["test"]], self.targets
        return {"test": scoring.scores(*tested), **scoring.scores_apart(*tested)}

    def guess(self, split: Split) -> objective.Prediction:
        """The best that can be said of a row without looking at it."""
        return objective.usual(self.labels[split.masks["train"]], self.targets).at(np.zeros(len(self.labels), int))

    def concluded(
        self,
        split: Split,
        models: dict[str, Fitted],
        run: Run,
        prediction: objective.Prediction,
        baselines: dict[str, objective.Prediction],
    ) -> Trial:
        """The guess is added to the `baselines`."""

        def held_out(rows: np.ndarray) -> Columns:
            predicted = objective.as_columns(prediction.at(rows), self.targets, probabilities=True)
            return objective.label_columns(self.labels[rows], self.targets) | predicted

        rows = np.flatnonzero(np.isnan(self.labels).any(axis=1))
        unlabelled = beside(at(self.names, rows), objective.as_columns(prediction.at(rows), self.targets))
        rivals = {
            name: self.scores(each, split)["test"] for name, each in (baselines | {GUESS: self.guess(split)}).items()
        }
        return Trial(models, run, rivals, held_out, unlabelled if len(rows) else None)


def fit(experiment: Experiment, settings: Settings, seed: int, out: Path | None) -> Fitted:
    """Trains or resumes, in a folder within `out` that is named after the experiment's title."""
    out = out and out / experiment.title.replace(" ", "-")
    trainer = Trainer(experiment, training(settings), settings.saving, settings.devices.distributed)
    run = trainer.run(seed, out, label=f"seed {seed}, {experiment.title}")
    return Fitted(run, trainer.model, out, run.history[run.best_epoch - 1][experiment.watch[0].on_validation])


def training(settings: Any) -> Training:
    return Training(epochs=settings.fitting.epochs, patience=settings.fitting.patience)


def at(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: [cells[row] for row in rows.tolist()] for name, cells in columns.items()}


def beside(first: Columns, second: Columns) -> Columns:
    """Where a user's column has the name of one of ours, which are `second`, it gets an underscore."""
    return {name + "_" * (name in second): cells for name, cells in first.items()} | second
