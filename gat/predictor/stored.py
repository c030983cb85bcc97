"""What `gat train` leaves in its folder, and opening it again."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

import gat.models  # noqa: F401, which registers the saved classes
from gat.errors import InputError
from gat.predictor.settings import JOBS
from gat.runs import folder
from gat.tables.reading import Reading

TASK = "train"
LOCAL_MODEL = "model-this-graph.keras"
PREDICTIONS, SPLIT, HELD_OUT = "predictions.csv", "split.csv", "held-out.csv"


def open_predictor(place: Path) -> tuple[dict[str, Any], Reading]:
    """What the job stored, in today's format, and the training's flags for reading tables."""
    manifest = folder.read_manifest(place, TASK, cure="Name a folder that `gat train` wrote.")
    if not manifest:
        raise InputError(f"There is no {place / folder.MANIFEST}. Name the --out folder of a finished `gat train`.")
    if "checksum" in manifest and "predictor" not in manifest:
        raise InputError(f"{place} is not finished. Continue it with: gat train --resume --out {place}")
    with reading_manifest(place):
        saved = manifest["predictor"] if "job" in manifest["predictor"] else _from_format_1(manifest["predictor"])
        if saved["job"] not in JOBS:
            raise KeyError(saved["job"])
        return saved, Reading(**saved["reading"] | {"missing": tuple(saved["reading"]["missing"])})


@contextlib.contextmanager
def reading_manifest(place: Path) -> Iterator[None]:
    """For the code that takes a predictor's fields apart."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{place / folder.MANIFEST} is damaged. Restore it, or train again.") from None


def load_model(path: Path, width: int) -> keras.Model:
    """`width` is that of the features which it must take."""
    try:
        model = keras.saving.load_model(path)
        fits = model.get_build_config()["rows"][0]["shape"] == [width]
    except (zipfile.BadZipFile, OSError, KeyError, TypeError, ValueError):
        fits = False
    if not fits:
        raise InputError(f"{path} is missing, damaged or from another run. Restore it, or train again.")
    return model


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """That format had labels of nodes, one table of each kind, and a `TableNetwork`."""
    read, notation = saved["as_read"], saved.get("notation", [{}] * len(saved["features"]))
    layout = {"directed": saved["directed"], "types": ["nodes"], "id_columns": [read["id_column"]]}
    layout |= {"end_columns": [[read["sender_column"], read["receiver_column"]]], "end_types": [[0, 0]]}
    features = [each | more for each, more in zip(saved["features"], notation, strict=True)]
    plan: dict[str, Any] = {
        "layout": layout,
        "node_features": [features],
        "edge_features": [[]],
        "kind_names": saved.get("relations"),
    }
    kept = {name: saved[name] for name in ("reading", "targets", "structure", "test")}
    return kept | {"job": "nodes", "plan": plan, "labelled_type": 0, "time": None}
