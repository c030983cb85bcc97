"""Saving a run as it goes, so that it survives being killed at any moment."""

import csv
import json
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from gat.errors import InputError
from gat.runs.stopping import EarlyStopping
from gat.system.files import WriteError, atomic, check_format

FORMAT = 1
MODEL, LOG, LATEST, PREVIOUS = "model.keras", "log.csv", "checkpoint.npz", "checkpoint-previous.npz"


def state_of(model: keras.Model) -> list[keras.Variable]:
    """Returns all that training changes: weights, dropout's generators, and the optimizer with its step count."""
    return [*model.variables, *model.optimizer.variables]


def open_model(folder: Path, into: keras.Model | None = None) -> keras.Model:
    """Returns the best model in one seed's folder. If `into` is given, that model takes on its weights."""
    if not (path := folder / MODEL).is_file():
        raise InputError(f"There is no {path} yet. Train it with --resume.")
    try:
        model = keras.saving.load_model(path)
        if into:
            into.set_weights(model.get_weights())
    except (zipfile.BadZipFile, OSError, KeyError, ValueError):
        raise InputError(f"{path} is damaged, or was trained on other data. --resume writes it again.") from None
    return model


class Checkpoint(keras.callbacks.Callback):
    """Writes the training state, the best model and the log into one seed's folder."""

    def __init__(self, folder: Path, stopping: EarlyStopping, seconds: float, spare: keras.Model) -> None:
        """`spare` is a built copy of the model, through which the best weights are saved."""
        super().__init__()
        self.folder, self.stopping, self.seconds, self.spare = folder, stopping, seconds, spare
        self._due, self._saved_best, self._saved_epochs = 0.0, 0, 0
        self._warned = False

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if time.monotonic() >= self._due:
            try:
                self._save(self.model)
            except WriteError as failure:
                if not self._warned:
                    print(f"warning: {failure} Training goes on.", file=sys.stderr)
                self._warned = True
            self._due = time.monotonic() + self.seconds

    def finish(self, model: keras.Model) -> WriteError | None:
        """Saves the last epoch. A failure is returned, for the caller to raise once it has printed the scores."""
        try:
            self._save(model)
        except WriteError as failure:
            return failure
        (self.folder / PREVIOUS).unlink(missing_ok=True)
        return None

    def _save(self, model: keras.Model) -> None:
        history = self.stopping.history
        if len(history) != self._saved_epochs or not (self.folder / LATEST).exists():
            arrays: dict[str, Any] = {
                f"state_{i}": keras.ops.convert_to_numpy(v) for i, v in enumerate(state_of(model))
            }
            arrays |= {f"best_{i}": weight for i, weight in enumerate(self.stopping.best_weights)}
            with atomic(self.folder / LATEST) as scratch:
                np.savez(scratch, format=FORMAT, history=json.dumps(history).encode(), **arrays)
                if (self.folder / LATEST).exists():
                    (self.folder / LATEST).replace(self.folder / PREVIOUS)
            self._saved_epochs = len(history)

        if self.stopping.best_epoch != self._saved_best:
            self.spare.set_weights(self.stopping.best_weights)
            with atomic(self.folder / MODEL) as scratch:
                self.spare.save(scratch)
            self._saved_best = self.stopping.best_epoch

        with atomic(self.folder / LOG) as scratch, scratch.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, ["epoch", *history[0]])
            writer.writeheader()
            writer.writerows({"epoch": number} | scores for number, scores in enumerate(history, 1))

    def restore(self, model: keras.Model) -> str | None:
        """Loads the newest sound checkpoint into the model and the stopping rule. Returns a note for the user."""
        paths = [self.folder / name for name in (LATEST, PREVIOUS) if (self.folder / name).exists()]
        for path in paths:
            try:
                history, state, best = _read(path, model)
            except (zipfile.BadZipFile, EOFError, KeyError, NotImplementedError, OSError):
                continue
            for variable, value in zip(state_of(model), state, strict=True):
                variable.assign(value.astype(variable.dtype))
            for scores in history:
                self.stopping.record(scores)
            self.stopping.best_weights, self._saved_epochs = best, len(history)
            if path == paths[0]:
                return f"Resuming {self.folder} after epoch {len(history)}."
            path.replace(paths[0])  # or the next save would rotate the damaged file over this one
            return f"{paths[0]} was damaged. Resuming from the checkpoint before it, after epoch {len(history)}."
        if paths or (self.folder / MODEL).exists():
            raise InputError(
                f"{self.folder} has no sound checkpoint to resume from. Any {MODEL} in it is untouched. "
                "Start a new run in another folder, with --out."
            )
        return None


def _read(path: Path, model: keras.Model) -> tuple[list[dict[str, float]], list[np.ndarray], list[np.ndarray]]:
    """Returns a checkpoint's history, the values for `state_of(model)`, and the best weights."""
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise zipfile.BadZipFile(path)
    with np.load(path, allow_pickle=False) as arrays:
        check_format(path, int(arrays["format"]), FORMAT)
        state, best = (
            [arrays[f"{kind}_{i}"] for i in range(sum(name.startswith(kind) for name in arrays))]
            for kind in ("state", "best")
        )
        if [value.shape for value in state] != [tuple(variable.shape) for variable in state_of(model)]:
            raise InputError(f"{path} does not fit this model. Resume with the data that the run was started on.")
        return json.loads(arrays["history"].item()), state, best
