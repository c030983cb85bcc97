"""`gat search`: tuning a task's recipe with `gat.runs.search`, and printing the command that trains the winner."""

import itertools
import os
import statistics
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, get_args

import keras
import tyro

from gat.errors import InputError
from gat.formats.run_folders import OPTUNA_STUDY
from gat.ops import choice
from gat.recipes import citation, citation_best, deep, heterophilous, hgb
from gat.runs import folder, report
from gat.runs.command_line import CommandLine
from gat.runs.options import Runs
from gat.runs.outputs import check_folder, write_all
from gat.runs.report import Run, say
from gat.runs.scores import ACCURACY, summarise
from gat.runs.search import Search, Trial, TrialStopping, run_record, stored_trials
from gat.runs.settings import (
    Adjustable,
    Amount,
    Count,
    Mark,
    Unsaved,
    as_flags,
    changed,
    flag,
    from_json,
    group,
    to_json,
)
from gat.runs.stopping import DivergedError
from gat.runs.trainer import Trainer
from gat.system.files import write_json

T = TypeVar("T")
Name = Literal["cora", "citeseer", "pubmed", "heterophilous", "hgb"]
Records = list[dict[str, Any]]  # of runs

DEEP_TASKS: dict[str, Any] = {"heterophilous": heterophilous, "hgb": hgb}
FORMAT, BEST = 1, "best.json"
MAY_CHANGE = ("trials", "minutes", "data", "source")  # when a search continues
# A citation graph has 500 validation nodes, so the best of many trials is partly luck. The leaders run again with
# other seeds, for which a share of the time is set aside.
FINALISTS, FINAL_SEEDS, FINAL_SHARE = 4, 3, 0.2


@group
class Settings(Generic[T]):
    dataset: tyro.conf.Positional[Name | None] = None
    """What to search on. With it, --help also lists the flags of its recipe."""
    trials: Adjustable[Count | None] = None
    """The most trials in all. By default as many as there is time for."""
    minutes: Adjustable[Amount] = 45
    """About how long to search in all, though the first trial always ends. The same command continues a search."""
    resume: Unsaved[bool] = False
    """Continue the search in --out, or the latest under weights/, with its settings."""
    recipe: T
    """The first trial. A flag that is given is the same in every trial."""
    run: Runs = Runs()
    """The runs are each trial's, or on a citation graph each finalist's."""


@group
class NoRecipe:
    data: str | None = None
    """The dataset's name, file or folder."""


def run(command: CommandLine) -> None:
    name, settings, fixed = _parse(command)
    task, recipe = f"search {name}", settings.recipe
    out = settings.run.out or _usual_folder(name, recipe.data)
    check_folder(task, settings, out, BEST, OPTUNA_STUDY)
    choice.choose_early(recipe.training.implementation)
    keras.config.set_dtype_policy(recipe.training.precision)
    if name in DEEP_TASKS:
        whole_space, score = DEEP_TASKS[name].SPACE, DEEP_TASKS[name].prepare(recipe, settings.run.seeds).watch[0]
    else:
        whole_space, score = citation_best.SPACES[name], ACCURACY
    start = to_json(recipe)
    space = {each: steps for each, steps in whole_space.items() if each not in fixed and start[each] is not None}

    with folder.locked(out):
        _check_is_the_same_search(out, name, settings, fixed)
        folder.write_manifest(out, task, to_json(settings, without=Mark.UNSAVED), fixed=sorted(fixed))
        search = Search(out, task, start, space, score, settings.run.seed)
        winner, runs = (_search_deep if name in DEEP_TASKS else _search_citation)(search, settings)
        _report(search, settings, winner, runs, fixed)
    say(f"The trials and the result are in {out}")


def _search_deep(search: Search, settings: Any) -> tuple[Trial, Records]:
    """Returns the best trial and its runs. All trials have the same seeds and splits, so poor ones can be pruned."""

    def train(changes: dict[str, Any], stopping: TrialStopping) -> Records:
        recipe, label = changed(settings.recipe, **changes), f"trial {len(search.trials) + 1}"
        trainer = Trainer(DEEP_TASKS[settings.dataset].prepare(recipe, settings.run.seeds), recipe.training)
        runs = [trainer.run(seed, label=label, callbacks=[stopping], scored=False) for seed in settings.run.seeds]
        return [run_record(trainer, each) for each in runs]

    search.explore(train, settings.minutes, settings.trials, prune=True)
    winner = _finished(search)[0]
    return winner, winner.runs


def _search_citation(search: Search, settings: Any) -> tuple[Trial, Records]:
    """Returns the finalist with the best mean over seeds that did not choose it, and those runs."""
    final_seeds = settings.run.runs

    def train(changes: dict[str, Any], stopping: TrialStopping) -> Records:
        # A seed for each trial: with one for all, the search tunes to that seed's luck, which is two points on Cora.
        return [citation_run(settings, changes, final_seeds + len(search.trials), stopping)]

    search.explore(train, settings.minutes * (1 - FINAL_SHARE), settings.trials)
    finalists = _finished(search)[:FINALISTS]
    for rank, trial in enumerate(finalists, 1):
        for seed in range(len(trial.final_runs), final_seeds):
            trial.final_runs.append(citation_run(settings, trial.changes, seed))
            search.save()
        accuracy = ACCURACY.text(search.mean(trial.final_runs[:final_seeds]))
        say(f"finalist {rank}: {accuracy} on validation, over {final_seeds} more seeds")
    winner = max(finalists, key=lambda trial: search.mean(trial.final_runs[:final_seeds]))
    return winner, winner.final_runs[:final_seeds]


def citation_run(settings: Any, changes: dict[str, Any], seed: int, *callbacks: Any) -> dict[str, Any]:
    """Returns one run's record. Its score is the mean over its last quarter, which is steadier than its best epoch."""
    recipe = changed(settings.recipe, **changes)
    trainer = Trainer(citation.prepare(settings.dataset, recipe), recipe.training)
    try:
        run = trainer.run(seed, callbacks=callbacks, scored=False)
    except DivergedError:  # it counts against a finalist, as the worst score
        return run_record(trainer, Run(seed, {}), 0.0)
    last_quarter = run.history[-len(run.history) // 4 :]
    return run_record(trainer, run, statistics.fmean(epoch[ACCURACY.on_validation] for epoch in last_quarter))


def _report(search: Search, settings: Any, winner: Trial, runs: Records, fixed: set[str]) -> None:
    """Prints the command that trains the winner, and writes `best.json` and the --json."""
    named, score, mean = {"data", *fixed, *search.space}, search.score, search.mean(runs)
    if settings.dataset in DEEP_TASKS:  # a search may have begun under other defaults than today's
        recipes = DEEP_TASKS[settings.dataset].RECIPES
        usual = to_json(recipes[deep.recipe_name(settings.recipe.data, recipes)])
        named |= {name for name, value in search.start.items() if value != usual[name]}
    chosen = {name: value for name, value in search.start.items() if name in named} | winner.changes
    if chosen["data"] is None:
        del chosen["data"]
    task = settings.dataset if settings.dataset in DEEP_TASKS else f"{settings.dataset} --recipe best"
    line, count = f"gat {task} {as_flags(chosen)}", len(search.trials)
    say(f"The best of {count} trials scores {score.title} {score.text(mean)} on validation. To train it:\n{line}")

    best = {"format": FORMAT, "trials": count, f"validation_{score.name}": mean, "settings": chosen, "command": line}
    results = {"implementation": runs[0]["implementation"], "runs": runs, "best": best}
    results |= summarise([each["validation"] for each in runs])
    write_all(
        lambda: write_json(search.out / BEST, best),
        lambda: report.write_record(settings.run.json, "search", settings, **results),
    )


def _finished(search: Search) -> list[Trial]:
    if not search.ranked():
        raise InputError("No trial has finished. Give more --trials or --minutes, or a lower --learning-rate.")
    return search.ranked()


def _parse(command: CommandLine) -> tuple[str, Any, set[str]]:
    """Returns what to search on, the settings, and the recipe's flags that were given, now or to a resumed search."""
    name, words = None, command.arguments
    for index, (before, word) in enumerate(itertools.pairwise(["", *words])):
        if word in get_args(Name) and before not in ("--data", "--out", "--json"):
            name, words = word, words[:index] + words[index + 1 :]
            break
    out, manifest = _search_to_resume(command, name) if "resume" in command.given else (None, {})
    name = name or manifest.get("task", "").removeprefix("search ")
    if name not in get_args(Name):
        command.parse(Settings[NoRecipe], Settings(recipe=NoRecipe()))  # which answers --help
        raise InputError(f"Name what to search on: {', '.join(get_args(Name))}.")

    default: Settings[Any]
    if name in DEEP_TASKS:
        recipes = DEEP_TASKS[name].RECIPES
        default = Settings(recipe=recipes[deep.recipe_name(command.given.get("data"), recipes)])
    else:
        default = Settings(recipe=citation_best.RECIPES[name], run=Runs(runs=FINAL_SEEDS))
    default = from_json(default, _defaults_at_its_start(command, name, to_json(default.recipe)))
    fixed = {each for each in to_json(default.recipe) if command.given.keys() & {each, f"no_{each}"}}
    fixed |= set(manifest.get("fixed", ()))
    default = changed(from_json(default, manifest.get("settings", {})), dataset=name, out=out)
    kind: Any = Settings[type(default.recipe)]  # type: ignore[misc]
    settings = CommandLine("search", [name, *words]).parse(kind, default)
    if name in DEEP_TASKS:
        return name, deep.located(settings, recipes), fixed
    if "patience" not in fixed:  # a trial is scored on its last epochs, so it runs to its end
        settings = changed(settings, patience=settings.recipe.training.epochs)
    return name, settings, fixed | {"epochs", "patience"}


def _defaults_at_its_start(command: CommandLine, name: str, recipe: dict[str, Any]) -> dict[str, Any]:
    """Returns the recipe's flags that any search in this command's folder left to the defaults of its day."""
    out = command.given.get("out") or _usual_folder(name, command.given.get("data") or "")
    # Unlike `Path.is_dir`, this does not raise for an impossible path, which gets its own message later.
    manifest = folder.read_manifest(Path(out), None) if os.path.isdir(out) else {}  # noqa: PTH112
    if manifest.get("task") != f"search {name}":
        return {}
    chosen = {"data", *manifest.get("fixed", ())}
    return {flag: value for flag, value in manifest["settings"].items() if flag in recipe.keys() - chosen}


def _usual_folder(name: str, data: Any) -> Path:
    suffix = f"-{deep.dataset_name(data)}" if name in DEEP_TASKS else ""
    return folder.weights_folder() / f"search-{name}{suffix}"


def _search_to_resume(command: CommandLine, name: str | None) -> tuple[Path | None, dict[str, Any]]:
    """Returns the folder in --out, or else the latest that suits the command, and its manifest."""
    if command.given.get("out"):
        folders = [Path(command.given["out"])]
    elif name and command.given.get("data"):
        folders = [_usual_folder(name, command.given["data"])]
    else:
        folders = list(folder.weights_folder().glob(f"search-{name or ''}*"))
    stores = [each / file for each in folders for file in (folder.MANIFEST, OPTUNA_STUDY) if (each / file).is_file()]
    if not stores:
        say("There is no search to resume, so a new one starts.")
        return None, {}
    out = max(stores, key=lambda path: path.stat().st_mtime).parent
    return out, folder.read_manifest(out, name and f"search {name}")


def _check_is_the_same_search(out: Path, name: str, settings: Any, fixed: set[str]) -> None:
    task = f"search {name}"
    if not (trials := stored_trials(out, task)):
        if (out / BEST).exists():
            raise InputError(f"{out} holds another search. Name a new folder with --out.")
        return
    stored = folder.read_manifest(out, task)["settings"]
    folder.check_same_settings(out, stored, {n: value for n, value in to_json(settings).items() if n not in MAY_CHANGE})
    if name in DEEP_TASKS:
        deep.check_same_dataset(out, stored, settings.recipe.data)
    if varied := fixed & {each for trial in trials for each in trial.changes}:
        raise InputError(f"The search in {out} varies {flag(min(varied))}. Drop that flag, or name another --out.")
