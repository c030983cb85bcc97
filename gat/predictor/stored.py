"""What `gat train` leaves in its folder, and opening it again."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

import gat.models  # noqa: F401, which registers the saved classes
from gat.errors import InputError
from gat.formats.run_folders import predictor_of_format_1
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
        saved = manifest["predictor"]
        if "job" not in saved:
            saved = predictor_of_format_1(saved)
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
