"""The folders of runs and searches that earlier releases wrote, read as today's. Nothing here changes a file."""

import contextlib
import datetime
import json
import sqlite3
from pathlib import Path
from typing import Any

from gat.errors import InputError

OPTUNA_STUDY = "trials.db"
CITATION_TASKS = ("cora", "citeseer", "pubmed")

# By task: the flags that came later, each with the value that says what a run did before it existed.
LATER_FLAGS: dict[str, dict[str, Any]] = {
    **{task: {"averaging": 0.0, "initialize_by_head": False, "center": False} for task in CITATION_TASKS},
    **{f"search {task}": {"center": False} for task in CITATION_TASKS},
    **{task: {"embeddings_by_relation": False} for task in ("aifb", "mutag", "rdf")},
    "train": {"from_format_2": True, "duration_ticks": True, "ensemble": False, "text_encoder": None},
    "hgb": {"balance_relations": False},
    "search hgb": {"balance_relations": False},
    "ppi": {"edge_dropout": 0.0, "project_residual": False, "initialize_by_head": False},
    "qm9": {"optimizer": "adam", "linear_fit": False, "move_coordinates": True, "radial_bases": 0},
    "ciga": {"ties": "latest", "train_size": None, "track_spurious": False, "environments": 2, "uneven_trees": False},
}


def with_later_flags(task: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Returns a run's settings, completed with the flags that did not exist when it was stored."""
    settings = LATER_FLAGS.get(task, {}) | stored
    if task == "ciga":  # these are None for the methods and datasets that do not use them
        if settings.get("method") != "cigav2":
            settings["track_spurious"] = None
        if settings.get("method") not in ("irm", "vrex", "ib-irm"):
            settings["environments"] = None
        if settings.get("dataset") not in ("spmotif-struc", "spmotif-mixed"):
            settings["uneven_trees"] = None
    return settings


def manifest_of_optuna_study(path: Path) -> dict[str, Any]:
    """Returns what `run.json` would hold for a search of a citation graph that Optuna stored."""
    try:
        with contextlib.closing(sqlite3.connect(path)) as database:
            rows = database.execute("SELECT key, value_json FROM study_user_attributes")
            study = {key: json.loads(value) for key, value in rows}
            finished = database.execute(
                "SELECT number, value, datetime_start, datetime_complete, value_json FROM trials "
                "JOIN trial_values USING (trial_id) JOIN trial_user_attributes USING (trial_id) "
                "WHERE state = 'COMPLETE' AND key = 'settings' ORDER BY number"
            ).fetchall()
        if not study:  # it was stopped before it stored anything
            return {}
        dataset, epochs = study["identity"]["dataset"], study["identity"]["epochs"]
        trials = [_trial(study, *row) for row in finished]
    except (sqlite3.Error, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged or is not ours. Name a new folder with --out.") from None
    settings = study.get("settings", {}) | {"dataset": dataset, "epochs": epochs, "patience": epochs}
    settings = with_later_flags(f"search {dataset}", settings)
    return {"format": 1, "task": f"search {dataset}", "settings": settings, "fixed": ["epochs"], "trials": trials}


def _trial(study: dict[str, Any], number: int, score: float, start: str, end: str, settings: str) -> dict[str, Any]:
    final_runs: list[dict[str, Any]] = []
    while (key := f"final {number}, seed {len(final_runs)}") in study:
        final_runs.append(study[key])
    duration = datetime.datetime.fromisoformat(end) - datetime.datetime.fromisoformat(start)
    return {
        "changes": json.loads(settings),
        "outcome": "finished",
        "score": score,
        "seconds": duration.total_seconds(),
        "final_runs": final_runs,
    }
