"""The search behind the citation graphs' `best` recipes. It never scores a test node."""

import dataclasses
import random
import shlex
import sqlite3
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from gat.datasets.locations import weights_folder
from gat.errors import InputError, check_amount, import_extra
from gat.system.files import write_json
from gat.tasks import citation, citation_best
from gat.training import folder
from gat.training.options import flag
from gat.training.report import say
from gat.training.stopping import DivergedError, EarlyStopping

Score = Callable[[dict[str, Any], int], float]  # of some settings and a seed

FORMAT = 1
# With 500 validation nodes, the best of many trials is partly luck. So the leaders run again with more seeds.
FINALISTS, FINAL_SEEDS, FINAL_SHARE = 4, 3, 0.2


def run(parse: Callable[..., Any]) -> None:
    parse(main)


def main(
    dataset: Annotated[Literal["cora", "citeseer", "pubmed"], tyro.conf.Positional],
    minutes: float = 45,
    epochs: int | None = None,
    seed: int = 0,
    out: Path | None = None,
    data: Path | None = None,
    backend: Literal["jax", "tensorflow", "torch"] | None = None,
) -> None:
    """
    Args:
        dataset: The citation graph.
        minutes: About how long to search in all. The same command continues a search that was interrupted.
        epochs: In a trial. By default the recipe's.
        seed: The sampler's.
        out: The folder for the trials and the result. By default weights/search-DATASET.
        data: The folder of the dataset's files.
        backend: Keras's backend. By default KERAS_BACKEND, or else JAX.
    """
    optuna = import_extra("optuna", "search", "`gat search`")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    epochs = citation_best.RECIPES[dataset].epochs if epochs is None else epochs
    start = citation_best.Settings(epochs=epochs, patience=epochs, seed=seed, data=data)
    check_amount("--minutes", minutes)
    out = out or weights_folder() / f"search-{dataset}"

    def score(chosen: dict[str, Any], seed: int) -> float:
        return validation_accuracy(dataset, dataclasses.replace(start, **chosen), seed)

    with folder.locked(out):
        study = _open_study(optuna, out, {"format": FORMAT, "dataset": dataset, "epochs": epochs}, seed)
        trials = _explore(study, score, 60 * minutes * (1 - FINAL_SHARE))
        accuracy, chosen = max(_final(study, trials, score), key=lambda finalist: finalist[0])
        flags = " ".join(f"{flag(name)} {value}" for name, value in chosen.items())
        command = f"gat {dataset} --recipe best --epochs {epochs} --patience {epochs} {flags}"
        command += f" --data {shlex.quote(str(data))}" if data else ""
        record = {"format": FORMAT, "trials": len(trials), "validation_accuracy": accuracy, "settings": chosen}
        write_json(out / "best.json", record | {"command": command})
    say(f"The best of {len(trials)} trials scores {100 * accuracy:.2f} on validation. To train it:\n{command}")
    say(f"The trials and the result are in {out}")


def _open_study(optuna: Any, out: Path, identity: dict[str, Any], seed: int) -> Any:
    from sqlalchemy.exc import DatabaseError

    path = out / "trials.db"
    try:
        storage = optuna.storages.RDBStorage("sqlite://", {"creator": lambda: sqlite3.connect(path)})
        study = optuna.create_study(storage=storage, study_name="search", direction="maximize", load_if_exists=True)
    except DatabaseError:
        raise InputError(f"{path} is damaged or is not ours. Name a new folder with --out.") from None
    if study.user_attrs.get("identity", identity) != identity:
        raise InputError(f"{out} holds another search: {study.user_attrs['identity']}. Name a new folder with --out.")
    study.set_user_attr("identity", identity)
    # A search that continues must not draw its first trials again.
    study.sampler = optuna.samplers.TPESampler(seed=seed + len(study.trials))
    return study


def _explore(study: Any, score: Score, seconds: float) -> list[Any]:
    """Adds trials until they have taken `seconds` together, and returns the finished ones, best first."""
    while True:
        done = sorted((trial for trial in study.trials if trial.value is not None), key=lambda trial: -trial.value)
        spent = sum(trial.duration.total_seconds() for trial in done)
        if done and spent >= seconds:
            return done
        trial = study.ask()
        trial.set_user_attr("settings", chosen := suggest(trial, study.user_attrs["identity"]["dataset"]))
        # A seed for each trial: with one for all, the search tunes to that seed's luck, which is two points on Cora.
        accuracy = study.tell(trial, score(chosen, FINAL_SEEDS + trial.number)).value
        best = 100 * study.best_value
        say(f"trial {len(done) + 1}, from minute {spent / 60:.0f}: {100 * accuracy:.2f} on validation; best {best:.2f}")


def _final(study: Any, trials: list[Any], score: Score) -> Iterator[tuple[float, dict[str, Any]]]:
    """Each leading trial's mean over seeds that did not choose it, and its settings."""
    for place, trial in enumerate(trials[:FINALISTS], 1):
        key, chosen = f"final {trial.number}", trial.user_attrs["settings"]
        if key not in study.user_attrs:
            study.set_user_attr(key, statistics.fmean(score(chosen, seed) for seed in range(FINAL_SEEDS)))
        say(f"finalist {place}: {100 * study.user_attrs[key]:.2f} on validation, over {FINAL_SEEDS} more seeds")
        yield study.user_attrs[key], chosen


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


def validation_accuracy(dataset: str, settings: citation_best.Settings, seed: int) -> float:
    """The mean over a run's last quarter, which is steadier than its best epoch."""
    experiment = citation.prepare(dataset, settings)
    random.seed(seed)
    model = experiment.new_model()
    experiment.compile(model)
    log = EarlyStopping(experiment.watch, settings.epochs)
    try:
        model.fit(
            experiment.train, validation_data=experiment.validation, epochs=settings.epochs, callbacks=[log], verbose=0
        )
    except DivergedError:
        return 0.0
    return statistics.fmean(epoch["val_accuracy"] for epoch in log.history[-settings.epochs // 4 :])
