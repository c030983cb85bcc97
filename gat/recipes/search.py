"""`gat search`: the search behind the citation graphs' `best` recipes. It never scores a test node.

The slower tasks, which can afford only a few trials, go to `recipe_search`.
"""

import contextlib
import dataclasses
import itertools
import shlex
import sqlite3
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import tyro

from gat.errors import InputError, import_extra
from gat.recipes import citation, citation_best, recipe_search
from gat.recipes.flags import DataPath
from gat.runs import folder, report
from gat.runs.command_line import CommandLine
from gat.runs.options import Runs, Training
from gat.runs.outputs import check_outputs, write_all
from gat.runs.report import Run, say
from gat.runs.scores import ACCURACY, summarise
from gat.runs.settings import Amount, Count, Mark, Unsaved, changed, flag, from_json, group, to_json
from gat.runs.stopping import DivergedError
from gat.runs.trainer import Trainer
from gat.system.files import check_not_an_input, write_json
from gat.system.folders import weights_folder

Dataset = Literal["cora", "citeseer", "pubmed"]

FORMAT = 1
TRIALS, BEST = "trials.db", "best.json"
# With 500 validation nodes, the best of many trials is partly luck. So the leaders run again with more seeds.
FINALISTS, FINAL_SEEDS, FINAL_SHARE = 4, 3, 0.2


@group
class Settings:
    dataset: tyro.conf.Positional[Dataset | None] = None
    """The citation graph. `gat search heterophilous --help` and `gat search hgb --help` list other flags."""
    minutes: Amount = 45
    """About how long to search in all. The same command continues a search that was interrupted."""
    epochs: Count | None = None
    """The epochs in a trial. By default they are the recipe's."""
    data: DataPath = None
    resume: Unsaved[bool] = False
    """Continue the search in --out, or the latest under weights/, with its settings."""
    run: Runs = Runs(runs=FINAL_SEEDS)
    """Here the runs are each finalist's, with seeds from 0, and the seed is the sampler's."""


def run(command: CommandLine) -> None:
    words = command.arguments
    for index, (before, word) in enumerate(itertools.pairwise(["", *words])):
        if word in recipe_search.TASKS and before not in ("--data", "--out", "--json"):
            rest = words[:index] + words[index + 1 :]
            return recipe_search.run(CommandLine(f"search {word}", rest), word)
    settings = command.parse(Settings)
    if settings.resume:
        settings = _resumed(command, settings)
    if (dataset := settings.dataset) is None:
        raise InputError("Name what to search on: cora, citeseer, pubmed, heterophilous or hgb.")
    epochs = settings.epochs or citation_best.RECIPES[dataset].training.epochs
    out, json = settings.run.out or _usual_folder(dataset), settings.run.json
    settings = changed(settings, epochs=epochs)
    folder.check_writable(out)
    check_outputs(json)
    check_not_an_input(json, out, out / TRIALS, out / BEST)
    if (out / folder.MANIFEST).exists() and (out / BEST).exists() and not (out / TRIALS).exists():
        raise InputError(f"{out} holds another search. Name a new folder with --out.")

    with _opened(out) as study:
        _claim(study, out, settings)
        trials = _explore(study, settings)
        accuracy, winner = max(_finalists(study, trials, settings), key=lambda finalist: finalist[0])
        chosen = winner.user_attrs["settings"]
        flags = " ".join(f"{flag(name)} {value}" for name, value in chosen.items())
        line = f"gat {dataset} --recipe best --epochs {epochs} --patience {epochs} {flags}"
        line += f" --data {shlex.quote(str(settings.data))}" if settings.data else ""
        say(f"The best of {len(trials)} trials scores {ACCURACY.text(accuracy)} on validation. To train it:\n{line}")
        best = {"format": FORMAT, "trials": len(trials), "validation_accuracy": accuracy, "settings": chosen}
        best["command"] = line

        def write_record() -> None:
            if json:
                runs = _final_runs(study, winner, settings)
                results = {"runs": runs, **summarise([each["validation"] for each in runs]), "best": best}
                report.write_record(json, "search", settings, implementation=runs[0]["implementation"], **results)

        write_all(lambda: write_json(out / BEST, best), write_record)
    say(f"The trials and the result are in {out}")


def trial_run(settings: Any, chosen: dict[str, Any], seed: int) -> dict[str, Any]:
    """One run's record. Its score is the mean over its last quarter, which is steadier than its best epoch."""
    training = Training(epochs=settings.epochs, patience=settings.epochs)
    recipe = citation_best.Settings(training=training, data=settings.data, **chosen)
    experiment = dataclasses.replace(citation.prepare(settings.dataset, recipe), score=lambda model: {})
    trainer = Trainer(experiment, training)
    try:
        result = trainer.run(seed)
        accuracy = statistics.fmean(epoch[ACCURACY.on_validation] for epoch in result.history[-settings.epochs // 4 :])
    except DivergedError:
        result, accuracy = Run(seed, {}), 0.0
    result.scores = {"validation": {ACCURACY: accuracy}}
    return result.as_dict() | {"implementation": report.implementation(trainer.model)}


def suggest(trial: Any, dataset: str) -> dict[str, Any]:
    """The search space."""

    def rounded(name: str, low: float, high: float) -> float:
        return float(f"{trial.suggest_float(name, low, high, log=True):.2g}")

    def stepped(name: str, low: float, high: float) -> float:
        return round(trial.suggest_float(name, low, high, step=0.05), 2)

    return {
        "attention": trial.suggest_categorical("attention", ["gat", "gatv2"]),
        "units": trial.suggest_categorical("units", [16, 32] if dataset == "pubmed" else [32, 64, 128]),
        "hops": trial.suggest_int("hops", 3, 12),
        "hop_decay": stepped("hop_decay", 0.7, 1.1),
        "degree_power": trial.suggest_categorical("degree_power", [0.0, 0.5]),
        "input_dropout": stepped("input_dropout", 0.3, 0.8),
        "node_dropout": stepped("node_dropout", 0.1, 0.7),
        "hidden_dropout": stepped("hidden_dropout", 0.2, 0.8),
        "consistency": rounded("consistency", 0.5, 3.0),
        "temperature": stepped("temperature", 0.2, 0.7),
        "balance": stepped("balance", 0.0, 1.0),
        "label_smoothing": stepped("label_smoothing", 0.0, 0.3),
        "learning_rate": rounded("learning_rate", 0.01, 0.06),
        "weight_decay": rounded("weight_decay", 5e-4, 4e-3),
        "attention_decay": rounded("attention_decay", 1e-4, 3e-3),
    }


def _explore(study: Any, settings: Any) -> list[Any]:
    """Adds trials until they have used up their time together, and returns the finished ones, best first."""
    while True:
        done = sorted((trial for trial in study.trials if trial.value is not None), key=lambda trial: -trial.value)
        minutes = sum(trial.duration.total_seconds() for trial in done) / 60
        if done and minutes >= settings.minutes * (1 - FINAL_SHARE):
            return done
        trial = study.ask()
        trial.set_user_attr("settings", chosen := suggest(trial, settings.dataset))
        # A seed for each trial: with one for all, the search tunes to that seed's luck, which is two points on Cora.
        accuracy = trial_run(settings, chosen, settings.run.runs + trial.number)["validation"]["accuracy"]
        study.tell(trial, accuracy)
        scores = f"{ACCURACY.text(accuracy)} on validation; best {ACCURACY.text(study.best_value)}"
        say(f"trial {len(done) + 1}, from minute {minutes:.0f}: {scores}")


def _finalists(study: Any, trials: list[Any], settings: Any) -> Iterator[tuple[float, Any]]:
    """Each leading trial, after its mean over seeds that did not choose it."""
    for rank, trial in enumerate(trials[:FINALISTS], 1):
        # An older folder holds this mean, and not the runs.
        mean = study.user_attrs.get(f"final {trial.number}") if settings.run.runs == FINAL_SEEDS else None
        if mean is None:
            mean = summarise([each["validation"] for each in _final_runs(study, trial, settings)])["mean"]["accuracy"]
        say(f"finalist {rank}: {ACCURACY.text(mean)} on validation, over {settings.run.runs} more seeds")
        yield mean, trial


def _final_runs(study: Any, trial: Any, settings: Any) -> list[dict[str, Any]]:
    keys = [f"final {trial.number}, seed {seed}" for seed in range(settings.run.runs)]
    for seed, key in enumerate(keys):
        if key not in study.user_attrs:
            study.set_user_attr(key, trial_run(settings, trial.user_attrs["settings"], seed))
    return [study.user_attrs[key] for key in keys]


def _usual_folder(dataset: str) -> Path:
    return weights_folder() / f"search-{dataset}"


def _resumed(command: CommandLine, given: Settings) -> Settings:
    """The settings that a search was last given, under the command's own flags."""
    usual = [_usual_folder(name) for name in get_args(Dataset) if given.dataset in (name, None)]
    stores = [each / TRIALS for each in ([given.run.out] if given.run.out else usual) if (each / TRIALS).is_file()]
    if not stores:
        say("There is no search to resume, so a new one starts.")
        return given
    out = max(stores, key=lambda path: path.stat().st_mtime).parent
    with _opened(out) as study:
        saved = study.user_attrs.get("identity", {}) | study.user_attrs.get("settings", {})
    return command.parse(Settings, changed(from_json(Settings(), saved), out=out))


@contextlib.contextmanager
def _opened(out: Path) -> Iterator[Any]:
    """Optuna's study in a folder, which is held against other processes."""
    optuna, path = import_extra("optuna", "search", "`gat search`"), out / TRIALS
    from sqlalchemy.exc import DatabaseError, OperationalError

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with folder.locked(out):
        try:
            storage = optuna.storages.RDBStorage("sqlite://", {"creator": lambda: sqlite3.connect(path)})
            yield optuna.create_study(storage=storage, study_name="search", direction="maximize", load_if_exists=True)
        except (DatabaseError, optuna.exceptions.StorageInternalError) as error:
            cause = error if isinstance(error, DatabaseError) else error.__cause__
            if isinstance(cause, OperationalError):
                raise InputError(f"Cannot write {path}: {cause.orig}. Free some space, and run it again.") from None
            raise InputError(f"{path} is damaged or is not ours. Name a new folder with --out.") from None


def _claim(study: Any, out: Path, settings: Settings) -> None:
    """Checks that the study is this search's, records the settings, and seeds the sampler."""
    from optuna.samplers import TPESampler

    identity = {"format": FORMAT, "dataset": settings.dataset, "epochs": settings.epochs}
    if study.user_attrs.get("identity", identity) != identity:
        raise InputError(f"{out} holds another search: {study.user_attrs['identity']}. Name a new folder with --out.")
    study.set_user_attr("identity", identity)
    study.set_user_attr("settings", to_json(settings, without=Mark.UNSAVED))
    # A search that continues must not draw its first trials again.
    study.sampler = TPESampler(seed=settings.run.seed + len(study.trials))
