"""A local search of settings on validation data. It never scores a test row.

The first trial has the settings to start from. Each later one moves a few flags of the best trial so far to a
neighbouring value. Trials are stored in the folder's manifest as they end, so an interrupted search continues.
"""

import dataclasses
import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from gat.errors import InputError
from gat.runs import folder, report
from gat.runs.report import Run, say
from gat.runs.scores import Score
from gat.runs.settings import as_flags
from gat.runs.stopping import DivergedError
from gat.runs.trainer import Trainer

Space = Mapping[str, Sequence[Any]]  # for each flag, the values to step through, with numbers in rising order

MOST_CHANGES = 3  # from the best trial to the next
MOST_DRAWS = 1000  # in looking for settings that have not been tried
# A trial is pruned if, at one of these shares of its epochs, it trails more than half of the finished trials.
MILESTONES, LEAST_RIVALS = (0.35, 0.5, 0.7), 3


@dataclasses.dataclass(kw_only=True)
class Trial:
    changes: dict[str, Any]  # to the settings that the search started from
    outcome: str  # "finished", "pruned", "diverged" or "out of time"
    score: float | None  # the mean validation score of its runs, if it finished
    seconds: float
    progress: list[float] = dataclasses.field(default_factory=list)  # its first run's best score at each milestone
    runs: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # each from `run_record`
    final_runs: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # a leader's, with other seeds


class TrialStoppedError(Exception):
    """A trial ends early. The message is its outcome."""


class TrialStopping(keras.callbacks.Callback):
    """Stops a trial when the time is up, or when its first run trails those of the finished trials."""

    def __init__(self, score: Score, rivals: list[list[float]], deadline: float) -> None:
        """`rivals` has the `progress` of each finished trial, and `deadline` is on the monotonic clock."""
        super().__init__()
        self.score, self.rivals, self.deadline = score, rivals, deadline
        self.best = -math.inf
        self.progress: list[float] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if time.monotonic() > self.deadline:
            raise TrialStoppedError("out of time")
        if self.score.on_validation in logs:
            self.best = max(self.best, self.score.sign * float(logs[self.score.on_validation]))
        milestone = len(self.progress)
        if milestone < len(MILESTONES) and epoch + 1 >= MILESTONES[milestone] * self.params["epochs"]:
            self.progress.append(self.best)
            scores = [each[milestone] for each in self.rivals]
            if len(scores) >= LEAST_RIVALS and self.best < statistics.median_low(scores):
                raise TrialStoppedError("pruned")

    def on_train_end(self, logs: Any = None) -> None:
        self.progress += [self.best] * (len(MILESTONES) - len(self.progress))


class Search:
    """The trials of one search, and the choice of the next. The caller has locked `out` and written its manifest."""

    def __init__(self, out: Path, task: str, start: dict[str, Any], space: Space, score: Score, seed: int) -> None:
        """`start` has the first trial's value of each flag in `space`, and `seed` decides which flags move."""
        self.out, self.task, self.start, self.space, self.score, self.seed = out, task, start, space, score, seed
        self.trials = stored_trials(out, task)

    def ranked(self) -> list[Trial]:
        """Returns the finished trials, best first."""
        finished = [each for each in self.trials if each.score is not None]
        return sorted(finished, key=lambda each: -self.score.sign * (each.score or 0))

    def explore(
        self,
        train: Callable[[dict[str, Any], TrialStopping], list[dict[str, Any]]],
        minutes: float,
        most_trials: int | None = None,
        first_must_end: bool = True,
        prune: bool = False,
    ) -> None:
        """Adds trials until they have taken `minutes` in all, or there are `most_trials`.

        `train` takes a trial's changes and a callback for its runs, and returns a `run_record` for each.
        """
        while most_trials is None or len(self.trials) < most_trials:
            seconds_left = 60 * minutes - sum(each.seconds for each in self.trials)
            if first_must_end and not self.trials:
                seconds_left = math.inf
            if seconds_left <= min((each.seconds for each in self.ranked()), default=0):
                break
            if (changes := self._next_changes()) is None:
                say("Every setting near the best has been tried.")
                break
            rivals = [each.progress for each in self.ranked()] if prune else []
            began = time.monotonic()
            stopping = TrialStopping(self.score, rivals, deadline=began + seconds_left)
            try:
                runs, outcome = train(changes, stopping), "finished"
            except TrialStoppedError as reason:
                runs, outcome = [], str(reason)
            except DivergedError:
                runs, outcome = [], "diverged"
            score, seconds = self.mean(runs) if runs else None, time.monotonic() - began
            self.trials.append(
                Trial(
                    changes=changes,
                    outcome=outcome,
                    score=score,
                    seconds=seconds,
                    progress=stopping.progress,
                    runs=runs,
                )
            )
            self.save()
            result = self.describe(self.trials[-1])
            say(f"trial {len(self.trials)}, {seconds:.0f} s: {result}  {as_flags(changes) or 'no changes'}")

    def mean(self, runs: list[dict[str, Any]]) -> float:
        return statistics.fmean(each["validation"][self.score.name] for each in runs)

    def describe(self, trial: Trial) -> str:
        if trial.score is None:
            return trial.outcome
        return f"validation {self.score.title} {self.score.text(trial.score)}"

    def save(self) -> None:
        folder.update_manifest(self.out, self.task, trials=[dataclasses.asdict(each) for each in self.trials])

    def _next_changes(self) -> dict[str, Any] | None:
        """Returns untried changes near the best trial's, or None if there seem to be none."""
        if not self.trials:
            return {}
        draw, leader = random.Random(f"{self.seed} {len(self.trials)}"), (self.ranked() or self.trials)[0]
        tried = [self.start | each.changes for each in self.trials if each.outcome != "out of time"]
        for _ in range(MOST_DRAWS):
            values = self.start | leader.changes
            for name in draw.sample(list(self.space), min(draw.randint(1, MOST_CHANGES), len(self.space))):
                values[name] = draw.choice(_neighbours(values[name], self.space[name]))
            if values not in tried:
                return {name: value for name, value in values.items() if value != self.start[name]}
        return None


def stored_trials(out: Path, task: str) -> list[Trial]:
    try:
        return [Trial(**each) for each in folder.read_manifest(out, task).get("trials", [])]
    except TypeError:
        raise InputError(f"{out / folder.MANIFEST} is damaged. Name a new folder with --out.") from None


def run_record(trainer: Trainer, run: Run, value: float | None = None) -> dict[str, Any]:
    """Returns what a search stores of a run. Its score is `value`, or else the best epoch's first watched score."""
    score = trainer.experiment.watch[0]
    if value is None:
        value = run.history[run.best_epoch - 1][score.on_validation]
    return run.as_dict() | {"validation": {score.name: value}, "implementation": report.implementation(trainer.model)}


def _neighbours(value: Any, steps: Sequence[Any]) -> list[Any]:
    """Returns the next number on either side of a number, or all the other words beside a word."""
    if isinstance(value, str):
        return [each for each in steps if each != value]
    below, above = [each for each in steps if each < value], [each for each in steps if each > value]
    return below[-1:] + above[:1]
