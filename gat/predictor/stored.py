"""A trained model's folder: what it holds, reading it into memory, and writing it again."""

import contextlib
import dataclasses
import io
import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import pyarrow as pa

import gat.models  # noqa: F401, which registers the saved classes
from gat.errors import InputError
from gat.formats.predictor_folders import upgraded
from gat.predictor.settings import JOBS
from gat.runs import folder
from gat.system.files import atomic
from gat.tables.reading import Reading
from gat.tables.writing import read_written

TASK = "train"
MODEL, LOCAL_MODEL, SIMILARITY = "model.keras", "model-this-graph.keras", "similarity.npz"
SERVED, REPORT = "served.npz", "report.html"
# Only these hold the user's own rows, so the rest of a folder can be shared.
PRIVATE = "private"
SPLIT, HELD_OUT, PREDICTIONS = f"{PRIVATE}/split.csv", f"{PRIVATE}/held-out.csv", f"{PRIVATE}/predictions.csv"
KNOWN_EDGES, NOTES = f"{PRIVATE}/known-edges.npz", f"{PRIVATE}/notes.json"
TRAINING_ROWS = f"{PRIVATE}/training-rows.npz"
FILES = MODEL, LOCAL_MODEL, SIMILARITY, SERVED, REPORT, SPLIT, HELD_OUT, PREDICTIONS, KNOWN_EDGES, NOTES, TRAINING_ROWS
DAMAGE = OSError, EOFError, LookupError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error


@dataclasses.dataclass(frozen=True)
class Stored:
    """A finished folder's manifest and files. Once they are read, the folder is no longer needed."""

    place: Path  # where they were read from, for messages
    manifest: dict[str, Any]
    files: dict[str, bytes]
    _models: dict[str, keras.Model] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, place: Path) -> Self:
        manifest = folder.read_manifest(place, TASK, cure="Name a folder that `gat train` wrote.")
        if not manifest:
            raise InputError(f"There is no {place / folder.MANIFEST}. Name the --out folder of a finished `gat train`.")
        if "checksum" in manifest and "predictor" not in manifest:
            raise InputError(f"{place} is not finished. Continue it with: gat train --resume --out {place}")
        with _naming_damage(place / folder.MANIFEST):
            record, locations = upgraded(manifest["predictor"], FILES)
            if record["job"] not in JOBS:
                raise KeyError(record["job"])
            locations |= {name: name for name in networks_of(record)}
        files = {name: (place / own).read_bytes() for name, own in locations.items() if (place / own).is_file()}
        return cls(place, manifest | {"predictor": record}, files)

    def write(self, place: Path, overwrite: bool) -> None:
        """Every file is written aside before any replaces an older one, and the manifest comes last."""
        folder.check_writable(place)
        if folder.has_seeds(place):
            raise InputError(f"{place} holds the checkpoints of a run, which would no longer fit. Name a new folder.")
        if overwrite:
            folder.read_manifest(place, TASK, cure="Name another folder.")
        elif taken := [name for name in (folder.MANIFEST, *FILES, *self.files) if (place / name).exists()]:
            raise InputError(f"{place} already holds a {taken[0]}. Name a new folder, or pass `overwrite=True`.")
        kept: dict[str, Any] = {
            name: self.manifest[name] for name in ("task", "settings", "predictor", "search") if name in self.manifest
        }
        manifest: dict[str, Any] = {"format": folder.LATER_FORMATS[TASK], **kept}
        write_files(place, {folder.MANIFEST: (json.dumps(manifest, indent=2) + "\n").encode(), **self.files})

    @property
    def record(self) -> dict[str, Any]:
        """What the job stored. Take it apart within `reading_record`."""
        return self.manifest["predictor"]

    @property
    def job(self) -> str:
        return self.record["job"]

    @property
    def reading(self) -> Reading:
        """The training's flags for reading tables."""
        with self.reading_record():
            return Reading(**self.record["reading"] | {"missing": tuple(self.record["reading"]["missing"])})

    @property
    def notes(self) -> list[str]:
        with _naming_damage(self.place / NOTES):
            return [str(each) for each in json.loads(self.files.get(NOTES, "[]"))]

    def reading_record(self) -> contextlib.AbstractContextManager[None]:
        return _naming_damage(self.place / folder.MANIFEST)

    def model(self, name: str = MODEL, width: int | None = None) -> keras.Model:
        """Returns a model, which must take features of this `width`."""
        with _naming_damage(self.place / name, "is missing, damaged or from another run"):
            if name not in self._models:
                with tempfile.TemporaryDirectory() as scratch:  # Keras loads only from a path
                    Path(scratch, name).write_bytes(self.files[name])
                    self._models[name] = keras.saving.load_model(Path(scratch, name))
            if width is not None and self._models[name].get_build_config()["rows"][0]["shape"] != [width]:
                raise ValueError(width)
        return self._models[name]

    @contextlib.contextmanager
    def arrays(self, name: str) -> Iterator[Mapping[str, np.ndarray]]:
        """Yields an archive's arrays. If the block finds that they do not fit, the file is called damaged."""
        with _naming_damage(self.place / name, "is missing or damaged"):
            with np.load(io.BytesIO(self.files[name])) as archive:
                arrays = dict(archive)
            yield arrays

    def table(self, name: str) -> pa.Table | None:
        if name not in self.files:
            return None
        with _naming_damage(self.place / name):
            types = {column: pa.type_for_alias(each) for column, each in self.record["types"].get(name, {}).items()}
            return read_written(self.files[name], types)


def write_files(place: Path, files: Mapping[str, bytes]) -> None:
    """Writes these files, the first one last, and removes those of an earlier model that are not among them."""
    with contextlib.ExitStack() as stack:
        for name, contents in files.items():
            stack.enter_context(atomic(place / name)).write_bytes(contents)
    for name in set(FILES) - files.keys():
        (place / name).unlink(missing_ok=True)


def further_model(name: str, number: int) -> str:
    """Returns the file of an ensemble's network of this number, from 0, if the first is in `name`."""
    return name.replace(".keras", f"-{number + 1}.keras") if number else name


def networks_of(record: Mapping[str, Any]) -> list[str]:
    return [further_model(name, n) for name, each in record["served"].items() for n in range(each["networks"])]


def archived(arrays: Mapping[str, Any]) -> bytes:
    np.savez_compressed(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


@contextlib.contextmanager
def _naming_damage(path: Path, fault: str = "is damaged") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except DAMAGE:
        raise InputError(f"{path} {fault}. Restore it, or train again.") from None
