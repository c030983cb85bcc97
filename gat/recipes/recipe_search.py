"""`gat search TASK`: a local search that starts from a recipe. It never scores a test node.

A task that can be searched has `Recipe`, `RECIPES`, `prepare(recipe, seeds)`, and `SPACE`: the values to step through
for each flag. Trials take minutes, so there are few, and each changes only some flags of the best so far.
"""

import dataclasses
import importlib
import math
import random
import shlex
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import keras

from gat.cli.commands import COMMANDS
from gat.errors import InputError
from gat.recipes import deep
from gat.runs import folder, report
from gat.runs.command_line import CommandLine
from gat.runs.options import Runs
from gat.runs.outputs import check_outputs, write_all
from gat.runs.report import say
from gat.runs.scores import Score, summarise
from gat.runs.settings import Adjustable, Amount, Count, Mark, Unsaved, changed, flag, from_json, group, to_json
from gat.runs.stopping import DivergedError
from gat.runs.trainer import Trainer
from gat.system.files import check_not_an_input, write_json
from gat.system.folders import weights_folder

T = TypeVar("T")
Trial = dict[str, Any]
Space = Mapping[str, Sequence[Any]]

TASKS = ("heterophilous", "hgb")
FORMAT, BEST = 1, "best.json"
STORED = {"changes", "outcome", "score", "progress", "seconds", "runs"}  # of a trial; only a finished one has runs
MOST_CHANGES, DRAWS = 3, 1000
# A trial is pruned if, at one of these shares of its epochs, it trails more than half of the finished trials.
MILESTONES, LEAST_RIVALS = (0.35, 0.5, 0.7), 3


@group
class Settings(Generic[T]):
    trials: Adjustable[Count | None] = None
    """The most trials in all. By default as many as there is time for."""
    minutes: Adjustable[Amount] = 45
    """The most time in all, though the first trial always ends. The same command continues a search."""
    resume: Unsaved[bool] = False
    """Continue the search in --out, or the latest under weights/, with its settings."""
    recipe: T
    """The first trial. A flag that is given is the same in every trial."""
    run: Runs = Runs()
    """Every trial has these runs, with the same seeds and splits."""


def run(command: CommandLine, name: str) -> None:
    task = importlib.import_module(f"gat.{COMMANDS[name].module}")
    settings, fixed = _parse(command, name, task.RECIPES)
    out, json = settings.run.out or _usual_folder(name, settings.recipe.data), settings.run.json
    folder.check_writable(out)
    check_outputs(json)
    check_not_an_input(json, out, out / folder.MANIFEST, out / BEST, Path(settings.recipe.data))
    start = to_json(settings.recipe)
    space = {each: steps for each, steps in task.SPACE.items() if each not in fixed and start[each] is not None}
    score = task.prepare(settings.recipe, settings.run.seeds).watch[0]

    with folder.locked(out):
        trials = _claim(out, command.task, settings, fixed)
        while seconds := _time_for_another(trials, settings):
            if (changes := next_changes(trials, start, space, settings.run.seed)) is None:
                say("Every setting near the best has been tried.")
                break
            trials.append(try_out(task, settings, changes, trials, seconds))
            folder.write_manifest(out, command.task, to_json(settings, without=Mark.UNSAVED), trials=trials)
            outcome = score.text(trials[-1]["score"]) if trials[-1]["runs"] else trials[-1]["outcome"]
            say(f"trial {len(trials)}, {trials[-1]['seconds']:.0f} s: {outcome}  {as_flags(changes) or 'the recipe'}")
        if (winner := _best(trials)) is None:
            raise InputError("No trial has finished. Give more --trials or --minutes, or a lower --learning-rate.")

        chosen = {each: value for each, value in start.items() if each in {"data", *fixed, *space}} | winner["changes"]
        line = f"gat {name} {as_flags(chosen)}"
        result = f"{score.title} {score.text(winner['score'])}"
        say(f"The best of {len(trials)} trials scores {result} on validation. To train it:\n{line}")
        best = {"format": FORMAT, "trials": len(trials), f"validation_{score.name}": winner["score"]}
        best |= {"settings": chosen, "command": line}
        runs = winner["runs"]
        results = {"implementation": runs[0]["implementation"], "runs": runs, "best": best}
        results |= summarise([each["validation"] for each in runs])
        write_all(
            lambda: write_json(out / BEST, best), lambda: report.write_record(json, "search", settings, **results)
        )
    say(f"The trials and the result are in {out}")


def next_changes(trials: list[Trial], start: dict[str, Any], space: Space, seed: int) -> dict[str, Any] | None:
    """How an untried setting near the best so far differs from the recipe, which itself comes first."""
    if not trials:
        return {}
    draw, leader = random.Random(f"{seed} {len(trials)}"), _best(trials) or trials[0]
    tried = [each["changes"] for each in trials if each["outcome"] != "out of time"]
    for _ in range(DRAWS):
        values = start | leader["changes"]
        for name in draw.sample(list(space), min(draw.randint(1, MOST_CHANGES), len(space))):
            values[name] = draw.choice(_neighbours(values[name], space[name]))
        if (changes := {name: value for name, value in values.items() if value != start[name]}) not in tried:
            return changes
    return None


def _neighbours(value: Any, steps: Sequence[Any]) -> list[Any]:
    """The next number on either side, or any other word."""
    if isinstance(value, str):
        return [each for each in steps if each != value]
    return [each for each in steps if each < value][-1:] + [each for each in steps if each > value][:1]


def try_out(task: Any, settings: Settings, changes: dict[str, Any], earlier: list[Trial], seconds: float) -> Trial:
    began, recipe = time.monotonic(), changed(settings.recipe, **changes)
    keras.config.set_dtype_policy(recipe.training.precision)
    experiment = task.prepare(recipe, settings.run.seeds)
    trainer, score = Trainer(experiment, recipe.training), experiment.watch[0]
    rivals = [each["progress"] for each in earlier if each["runs"]]
    referee = Referee(score, recipe.training.epochs, rivals, deadline=began + seconds)
    runs: list[dict[str, Any]] = []
    outcome = "finished"
    try:
        for seed in settings.run.seeds:
            result = trainer.run(seed, label=f"trial {len(earlier) + 1}", callbacks=[referee], scored=False)
            result.scores = {"validation": {score: result.history[result.best_epoch - 1][score.on_validation]}}
            runs.append(result.as_dict() | {"implementation": report.implementation(trainer.model)})
    except (Stopped, DivergedError) as reason:
        runs, outcome = [], str(reason) if isinstance(reason, Stopped) else "diverged"
    mean = statistics.fmean(each["validation"][score.name] for each in runs) if runs else None
    trial = {"changes": changes, "outcome": outcome, "score": mean, "progress": referee.progress}
    return trial | {"seconds": time.monotonic() - began, "runs": runs}


class Stopped(Exception):  # noqa: N818
    """A trial ends early, for this reason."""


@dataclasses.dataclass(eq=False)
class Referee(keras.callbacks.Callback):
    """Stops a trial when the time is up, or when its first run trails those of the finished trials."""

    score: Score
    epochs: int
    rivals: list[list[float]]  # the `progress` of each
    deadline: float  # on the monotonic clock

    def __post_init__(self) -> None:
        super().__init__()
        self.best = 0.0
        self.progress: list[float] = []  # the first run's best score so far, at each milestone

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if time.monotonic() > self.deadline:
            raise Stopped("out of time")
        self.best, reached = max(self.best, float(logs.get(self.score.on_validation, 0))), len(self.progress)
        if reached < len(MILESTONES) and epoch + 1 >= MILESTONES[reached] * self.epochs:
            self.progress.append(self.best)
            scores = [each[reached] for each in self.rivals]
            if len(scores) >= LEAST_RIVALS and self.best < statistics.median_low(scores):
                raise Stopped("pruned")

    def on_train_end(self, logs: Any = None) -> None:
        self.progress += [self.best] * (len(MILESTONES) - len(self.progress))


def as_flags(values: Mapping[str, Any]) -> str:
    words = []
    for name, value in values.items():
        words += [flag(name if value else f"no_{name}")] if isinstance(value, bool) else [flag(name), str(value)]
    return shlex.join(words)


def _best(trials: list[Trial]) -> Trial | None:
    return max((each for each in trials if each["runs"]), key=lambda each: each["score"], default=None)


def _time_for_another(trials: list[Trial], settings: Settings) -> float:
    """The seconds that are left, or 0 if a further trial would hardly end in them."""
    if not trials:
        return math.inf
    left = 60 * settings.minutes - sum(each["seconds"] for each in trials)
    needed = min((each["seconds"] for each in trials if each["runs"]), default=0)
    return left if left > needed and len(trials) < (settings.trials or math.inf) else 0


def _usual_folder(name: str, data: str) -> Path:
    return weights_folder() / f"search-{name}-{deep.dataset_name(data)}"


def _parse(command: CommandLine, name: str, recipes: Mapping[str, Any]) -> tuple[Any, set[str]]:
    """The settings, and the flags of the recipe that the user has given, now or to the search that is resumed."""
    data = command.given.get("data")
    default = Settings(recipe=recipes[deep.recipe_name(data, recipes)])
    fixed = {each for each in to_json(default.recipe) if command.given.keys() & {each, f"no_{each}"}}
    if "resume" in command.given:
        usual = [_usual_folder(name, data)] if data else weights_folder().glob(f"search-{name}-*")
        folders = [Path(command.given["out"])] if command.given.get("out") else usual
        if manifests := [each / folder.MANIFEST for each in folders if (each / folder.MANIFEST).is_file()]:
            out = max(manifests, key=lambda path: path.stat().st_mtime).parent
            manifest = folder.read_manifest(out, command.task)
            default = changed(from_json(default, manifest["settings"]), out=out)
            fixed |= set(manifest.get("fixed", ()))
        else:
            say("There is no search to resume, so a new one starts.")
    kind: Any = Settings[type(default.recipe)]  # type: ignore[misc]
    return deep.located(command.parse(kind, default), recipes), fixed


def _claim(out: Path, title: str, settings: Settings, fixed: set[str]) -> list[Trial]:
    """Checks that the folder is this search's, records the settings, and returns the trials so far."""
    manifest, saved = folder.read_manifest(out, title), to_json(settings, without=Mark.UNSAVED)
    if not manifest and ((out / "trials.db").exists() or (out / BEST).exists()):
        raise InputError(f"{out} holds another search. Name a new folder with --out.")
    trials = manifest.get("trials", [])
    if not isinstance(trials, list) or not all(isinstance(each, dict) and each.keys() >= STORED for each in trials):
        raise InputError(f"{out / folder.MANIFEST} is damaged. Name a new folder with --out.")
    if trials:
        cure = "Continue it with --resume alone, or name a new folder with --out."
        for name, value in manifest["settings"].items():
            if name not in ("trials", "minutes") and saved.get(name, value) != value:
                raise InputError(f"{out} holds another search, from {as_flags({name: value})}. {cure}")
        if varied := fixed & {name for each in trials for name in each["changes"]}:
            raise InputError(f"{out} holds another search, which varies {flag(min(varied))}. {cure}")
    folder.write_manifest(out, title, saved, fixed=sorted(fixed))
    return trials
