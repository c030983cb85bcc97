"""What a job has to say. All else, from seeds to the saved folder, is shared."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import pyarrow as pa

from gat.predictor import columns, objective, scoring
from gat.predictor.inputs.base import Inputs
from gat.predictor.objective import Prediction
from gat.predictor.rivals.rival import MAX_CELLS, Contender, Rows, View, sampled
from gat.predictor.serving import choosing, importance
from gat.predictor.serving.served import Served
from gat.predictor.settings import Settings
from gat.predictor.stored import MODEL
from gat.runs.scores import Score, Scores
from gat.runs.trainer import Experiment
from gat.tables.labels import Labels
from gat.tables.splits import SHARES, Masks, Splitter
from gat.tables.targets import Target

GUESS, TREES = "commonest class or median", "boosted trees"
LEAST_TO_HALVE = 20  # validation rows, or groups of them
MAX_JUDGED = 50_000  # validation rows that a rival or a blend is chosen on


class Measure(NamedTuple):
    rows: np.ndarray  # as `Inputs` take them
    score: Score
    of: Callable[[Prediction], float | None]  # returns that score, or None if it is undefined


class Job(abc.ABC):
    """The training tables, read and joined. Nothing here depends on the split."""

    rows: str  # what is predicted for, in the plural: "nodes"
    title: str  # of the table of scores
    splitter: Splitter
    watch: Score = objective.LABEL_LOSS  # on the validation rows. The learning curves show it

    @abc.abstractmethod
    def deal(self, seed: int) -> list[np.ndarray]:
        """Returns each row's position in PARTS, or −1, for each fold."""

    @abc.abstractmethod
    def prepare(self, parts: np.ndarray, seed: int) -> "Prepared":
        """Learns the encoding from the training rows of one split, and encodes all rows with it."""

    @abc.abstractmethod
    def all_for_training(self) -> np.ndarray:
        """Returns the parts in which every row with a label is trained on."""


class Prepared(abc.ABC):
    """A job on one split, ready to train. Its masks, `labels` and predictions have a row for each of its `parts`."""

    parts: np.ndarray  # each row's position in PARTS, or −1
    rows: np.ndarray  # each row as `Inputs` take it
    names: pa.Table  # what tells the rows apart, such as their ids
    groups: np.ndarray  # rows with one number are not independent
    targets: Sequence[Target]
    true: np.ndarray  # (rows, targets): the labels, with NaN for none
    calibrates: np.ndarray  # a mask of the validation rows that choose nothing, and so can say how sure the model is
    notes: list[str]  # on what was read and left out
    feature_columns: list[str]
    left_out: dict[str, Any]  # the counts of the rows in no part, by the reason
    variants: Sequence[str] = (MODEL,)  # the files of the networks to try. Each has inputs of its own
    has_plain_twin = False  # whether the same network without attention is trained too, to show what that adds

    @abc.abstractmethod
    def arrays(self) -> Sequence[Any]:
        """Returns all that is trained on, dense or sparse or None. A resumed run must have the same."""

    @abc.abstractmethod
    def resolved(self, settings: Settings) -> Settings:
        """Returns the settings with values that suit the data for the flags that are None."""

    @abc.abstractmethod
    def experiment(self, settings: Settings, seed: int, variant: str = MODEL) -> Experiment:
        """Returns a network's experiment, which must watch the job's `watch` first."""

    @abc.abstractmethod
    def inputs(self, settings: Settings, variant: str = MODEL) -> Inputs:
        """Returns the same object each time for a variant."""

    @abc.abstractmethod
    def contenders(self, inputs: Any, needed: Collection[str] = ()) -> dict[str, Contender]:
        """Returns the rivals that suit the data, and any others that are `needed`, by name."""

    @abc.abstractmethod
    def candidates(self, inputs: Any) -> list[str]:
        """Returns the columns and groups of features to rank, the likeliest to matter first."""

    @abc.abstractmethod
    def scores(self, prediction: Prediction, chosen: np.ndarray) -> Scores:
        """Returns the scores of a prediction for the rows with these numbers. The main one comes first."""

    @abc.abstractmethod
    def main_score(self, prediction: Prediction, chosen: np.ndarray) -> float | None:
        """Returns the first of the `scores` alone, or None if it is undefined on these rows."""

    @abc.abstractmethod
    def held_out_table(self, served: Served, inputs: Inputs, prediction: Prediction) -> pa.Table:
        """Returns the labels and the predictions of the validation and test rows, which `prediction` is for."""

    @abc.abstractmethod
    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        """Returns, as plain values, all that turns later tables into the inputs of the variants that were kept."""

    def rules(self, inputs: Any) -> dict[str, np.ndarray]:
        """Returns the estimates of the baselines that need no fitting, by name."""
        return {}

    def losses(self, estimates: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Returns what a blend should minimise the sum of, given its estimates for the rows with these numbers."""
        return choosing.squared_errors(estimates, self.true[chosen], self.targets)

    def measure(self, main: Score) -> Measure:
        """Returns what the columns are ranked by. By default it is the `main` score on some test rows."""
        tested = sampled(np.flatnonzero(self.parts == 2), importance.MAX_ROWS)
        return Measure(self.rows[tested], main, lambda prediction: self.main_score(prediction, tested))

    def stretches(self) -> dict[str, np.ndarray]:
        """Returns masks of the rows of any stretches of the test period that are scored apart, by name."""
        return {}

    def remarks(self, on_test: Prediction) -> list[str]:
        """Returns sentences that a reader of the test scores needs."""
        return []

    def unlabelled_table(self, served: Served, inputs: Inputs) -> pa.Table | None:
        """Returns the predictions of the rows that lack a label, if there are any."""
        return None

    def archives(self) -> dict[str, dict[str, np.ndarray]]:
        """Returns any further arrays that prediction needs, by the name of their file."""
        return {}

    def to_learn(self, inputs: Any, view: View, seed: int) -> Rows:
        """Returns what a rival is fitted to."""
        return self.as_rows(inputs, view, sampled(np.flatnonzero(self.parts == 0), most_rows(inputs, view), seed))

    def as_rows(self, inputs: Inputs, view: View, chosen: np.ndarray) -> Rows:
        return Rows(inputs.table(view, self.rows[chosen]), self.true[chosen])

    def network_scores(self, settings: Settings, variant: str = MODEL) -> Callable[[keras.Model], dict[str, Scores]]:
        """Returns the `score` of an `Experiment`."""
        tested = np.flatnonzero(self.parts == 2)

        def score(model: keras.Model) -> dict[str, Scores]:
            outputs = self.inputs(settings, variant).outputs(model, self.rows[tested])
            return {"test": self.scores(objective.decode(outputs, self.targets), tested) if len(tested) else {}}

        return score

    @property
    def chooses(self) -> np.ndarray:
        """A mask of the validation rows that choose the epoch, the rivals' settings, the blend and the thresholds."""
        return (self.parts == 1) & ~self.calibrates

    @property
    def masks(self) -> Masks:
        """The parts that have any rows, as a network's training sees them."""
        masks = {"train": self.parts == 0, "validation": self.chooses, "test": (self.parts == 2) | self.calibrates}
        return {name: mask for name, mask in masks.items() if mask.any()}


class LabelledJob(Job):
    """A job whose rows are those of a table with label columns."""

    settings: Settings
    labels: Labels
    names: pa.Table
    shares: Sequence[float] = SHARES
    unusable = ""  # why a row may be of no use although it has a label, as in "without a node"
    is_usable: np.ndarray | None = None

    @property
    def title(self) -> str:  # type: ignore[override]
        names = [target.column for target in self.labels.targets]
        return ", ".join(names if len(names) <= 3 else [*names[:3], "…"])

    @property
    def labelled(self) -> np.ndarray:
        return self.labels.labelled if self.is_usable is None else self.labels.labelled & self.is_usable

    @property
    def groups(self) -> np.ndarray:
        """A number for each row, which the rows that stay in one part share."""
        return np.arange(len(self.labelled)) if self.splitter.groups is None else self.splitter.groups

    def deal(self, seed: int) -> list[np.ndarray]:
        return self.splitter.deal(self.labelled, self.labels.classes, seed, self.shares)

    def all_for_training(self) -> np.ndarray:
        return np.where(self.labelled, 0, -1)


class PreparedWithLabels(Prepared):
    def __init__(self, job: LabelledJob, parts: np.ndarray) -> None:
        self.parts, self.names, self.groups, self.rows = parts, job.names, job.groups, np.arange(len(parts))
        self.is_fitted_on = job.settings.fitted_rows(parts)
        self._is_usable = np.ones(len(parts), bool) if job.is_usable is None else job.is_usable
        self.labels = job.labels.fitted(self.is_fitted_on, job.settings.positive).only(self._is_usable)
        self.targets, self.true = self.labels.targets, self.labels.values
        self.left_out = {
            "without a label": np.count_nonzero(self._is_usable & ~job.labelled),
            job.unusable: np.count_nonzero(~self._is_usable),
            "in no part": np.count_nonzero(job.labelled & (parts < 0)),
        }
        # In a run of format 2, all the validation rows have chosen the epoch.
        held_out = np.random.default_rng(0).permutation(np.unique(self.groups[parts == 1]))
        is_halved = len(held_out) >= LEAST_TO_HALVE and not job.settings.from_format_2
        self.calibrates = (parts == 1) & np.isin(self.groups, held_out[: len(held_out) // 2]) & is_halved

    @functools.cached_property
    def training_labels(self) -> np.ndarray:
        return self.labels.only(self.parts == 0).values

    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        return {"targets": [dataclasses.asdict(each) for each in self.targets]}

    def compile(self, settings: Settings, steps_per_epoch: int) -> Callable[[keras.Model], None]:
        """Returns the function that compiles a model for labels from `objective.as_goals`."""

        def compile_model(model: keras.Model) -> None:
            loss = objective.loss(self.targets)
            without_penalty = keras.metrics.MeanMetricWrapper(loss, objective.LABEL_LOSS.name)
            model.compile(settings.new_optimizer(steps_per_epoch), loss, metrics=[without_penalty])

        return compile_model

    def rules(self, inputs: Any) -> dict[str, np.ndarray]:
        """Returns the best that can be said of a row without looking at it."""
        usual = objective.as_estimates(objective.usual(self.training_labels, self.targets), self.targets)
        return {GUESS: np.broadcast_to(usual, (len(self.parts), usual.shape[1]))}

    def scores(self, prediction: Prediction, chosen: np.ndarray) -> Scores:
        return scoring.scores(prediction, self.true[chosen], self.targets)

    def main_score(self, prediction: Prediction, chosen: np.ndarray) -> float | None:
        return scoring.main_score(prediction, self.true[chosen], self.targets)

    def held_out_table(self, served: Served, inputs: Inputs, prediction: Prediction) -> pa.Table:
        chosen = np.flatnonzero(self.parts > 0)
        predicted = served.table(inputs, self.rows[chosen], probabilities=True, prediction=prediction)
        return columns.beside(columns.of_labels(self.labels, chosen), predicted)

    def unlabelled_table(self, served: Served, inputs: Inputs) -> pa.Table | None:
        chosen = np.flatnonzero(np.isnan(self.true).any(axis=1) & self._is_usable)
        return columns.beside(self.names.take(chosen), served.table(inputs, self.rows[chosen])) if len(chosen) else None


def most_rows(inputs: Inputs, view: View) -> int:
    """Returns how many rows of a rival's table to hold in memory."""
    return max(MAX_CELLS // max(len(inputs.sources(view)), 1), 10_000)


def by_strength(sources: Sequence[str], strengths: np.ndarray) -> list[str]:
    """Returns each source once, in the order of its strongest column."""
    return list(dict.fromkeys(sources[slot] for slot in np.argsort(-strengths, kind="stable")))
