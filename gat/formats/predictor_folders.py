"""The folders that `gat train` wrote in earlier releases, read as today's. Nothing here changes a file."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

import numpy as np

MODELS = "model.keras", "model-this-graph.keras"
FORMER_FILES = *MODELS, "split.csv", "held-out.csv", "predictions.csv", "known-edges.npz"


def upgraded(record: dict[str, Any], files: Iterable[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns a manifest's `predictor` entry in today's form, and where each of today's `files` lies in its folder."""
    if "results" in record:
        return record, {name: name for name in files}
    record = _of_format_2(record if "job" in record else _of_format_1(record))
    return record, {name: former(name) for name in files if former(name) in FORMER_FILES}


def former(name: str) -> str:
    """Returns where a file lay before the user's own rows had a subfolder."""
    return PurePosixPath(name).name


def pasts_of_format_2(times: np.ndarray) -> np.ndarray:
    """Returns how many earlier edges a model of dated edge labels saw for each: it cut them all into 16 stretches."""
    stretch = 1 + len(times) // 16
    return np.searchsorted(np.sort(times), times) // stretch * stretch


def _of_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew only one table of labelled nodes."""
    read, notation = record["as_read"], record.get("notation", [{}] * len(record["features"]))
    layout = {
        "directed": record["directed"],
        "types": ["nodes"],
        "id_columns": [read["id_column"]],
        "end_columns": [[read["sender_column"], read["receiver_column"]]],
        "end_types": [[0, 0]],
    }
    features = [each | more for each, more in zip(record["features"], notation, strict=True)]
    plan: dict[str, Any] = {"layout": layout, "node_features": [features], "edge_features": [[]]}
    plan["kind_names"] = record.get("relations")
    kept = {name: record[name] for name in ("reading", "targets", "structure", "test")}
    return kept | {"job": "nodes", "plan": plan, "labelled_type": 0, "time": None}


def _of_format_2(record: dict[str, Any]) -> dict[str, Any]:
    """Format 2 kept no scores but a model of nodes' own, and fitted the likeness of features anew on each graph."""
    record = (
        record | {"types": {}} | dict.fromkeys(("similarity", "keeps_tables_apart", "fixed_folds", "stereo"), False)
    )
    record |= {"replay": None, "tastes": None}
    record["reading"] = record["reading"] | {"duration_ticks": True}
    scores = record.get("test", {})
    best = scores.get("model-this-graph.keras") or scores.get("model.keras")
    record["results"] = {"runs": [{"test": best}] if best else []}
    alone = {"networks": 1, "rivals": {}, "weights": {"the network": 1.0}, "thresholds": [], "coverage": None}
    record |= {"served": dict.fromkeys(MODELS, alone), "typical": 0, "environments": [], "measures": None}
    if "features" in record:
        record["features"] = _with_blank_shares(record["features"])
    if plan := record.get("plan"):
        features = {name: [*map(_with_blank_shares, plan[name])] for name in ("node_features", "edge_features")}
        record["plan"] = plan | features | {"timeline": _timeline(record), "sparse": None}
    record.pop("time", None)
    return record


def _with_blank_shares(features: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """All that is known is whether a column had empty cells."""
    had_blanks = [each["marks_blanks"] or "" in (each["categories"] or ()) for each in features]
    return [each | {"blank_share": 0.5 if had else 0.0} for each, had in zip(features, had_blanks, strict=True)]


def _timeline(record: dict[str, Any]) -> dict[str, Any] | None:
    """Every table with a column of the name of --time was dated by it, and the one that was split had to be."""
    if not (time := record.get("time")):
        return None
    layout, is_of_nodes = record["plan"]["layout"], record["job"] == "nodes"

    def dated(is_required: bool) -> dict[str, Any]:
        return {"column": time, "clock": None, "required": is_required}

    nodes = [dated(kind == record["labelled_type"]) if is_of_nodes else None for kind in range(len(layout["types"]))]
    return {"nodes": nodes, "edges": [dated(n == 0 and not is_of_nodes) for n in range(len(layout["end_columns"]))]}
