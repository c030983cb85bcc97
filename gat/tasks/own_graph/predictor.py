"""What `gat train` leaves in its folder: the models, and all that turns tables into their inputs."""

import dataclasses
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import scipy.sparse

import gat.models  # noqa: F401, which registers the saved classes
from gat.encodings import structure
from gat.errors import InputError
from gat.tables.features import Feature
from gat.tables.joining import Reading
from gat.tables.targets import Target
from gat.training import folder

TASK = "train"
MODEL, LOCAL_MODEL, PREDICTIONS = "model.keras", "model-this-graph.keras", "predictions.csv"
SAME_GRAPH = 0.5  # the share of the training graph's edges that another must have


@dataclasses.dataclass(frozen=True)
class Structure:
    """How the degree and triangle features are standardised, and the graph that any positional ones belong to."""

    centre: list[float]
    scale: list[float]
    edge_sample: list[int] | None = None  # None unless there is a model that takes positional features


@dataclasses.dataclass(frozen=True)
class Predictor:
    reading: Reading  # as the flags gave it
    as_read: Reading  # with the columns that were then taken
    directed: bool
    features: list[Feature]
    targets: list[Target]
    structure: Structure | None
    test: dict[str, dict[str, float]]  # each model file's scores, by name
    relations: list[str] | None = None  # self-loops have the number after the last

    def as_dict(self) -> dict[str, Any]:
        saved = dataclasses.asdict(self)
        # These are kept apart, since release 0.1 opens the folder only if a feature has no field that it lacks.
        saved["notation"] = [{key: each.pop(key) for key in ("decimal", "dates")} for each in saved["features"]]
        return saved

    @classmethod
    def open(cls, place: Path) -> "Predictor":
        manifest = place / folder.MANIFEST
        if folder.saved_settings(place, TASK, cure="Name a folder that `gat train` wrote.") is None:
            raise InputError(f"There is no {manifest}. Name the --out folder of a finished `gat train`.")
        try:
            saved = json.loads(manifest.read_bytes())["predictor"]
            readings = [
                Reading(**saved[key] | {"missing": tuple(saved[key]["missing"])}) for key in ("reading", "as_read")
            ]
            notation = saved.get("notation", [{}] * len(saved["features"]))
            return cls(
                readings[0],
                readings[1],
                saved["directed"],
                [Feature(**each, **more) for each, more in zip(saved["features"], notation, strict=True)],
                [Target(**each) for each in saved["targets"]],
                saved["structure"] and Structure(**saved["structure"]),
                saved["test"],
                saved.get("relations"),
            )
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{manifest} is damaged. Restore it, or train again.") from None

    def choose_model(self, edges: np.ndarray, ids: Sequence[str]) -> str:
        sample = self.structure and self.structure.edge_sample
        return LOCAL_MODEL if sample and structure.overlap(sample, edges, ids) >= SAME_GRAPH else MODEL


def with_structure(x: Any, counts: np.ndarray, scaling: Structure, positions: np.ndarray | None = None) -> Any:
    standard = np.clip((counts - scaling.centre) / scaling.scale, -10, 10)
    added = np.hstack([standard, *([] if positions is None else [positions])], dtype=np.float32)
    return scipy.sparse.hstack([x, added], "csr") if scipy.sparse.issparse(x) else np.hstack([x, added])


def load_model(path: Path, width: int) -> keras.Model:
    try:
        model = keras.saving.load_model(path)
        fits = model.get_build_config()["rows"][0]["shape"] == [width]
    except (zipfile.BadZipFile, OSError, KeyError, TypeError, ValueError):
        fits = False
    if not fits:
        raise InputError(f"{path} is missing, damaged or from another run. Restore it, or train again.")
    return model
