"""Watching a run: a progress bar, and TensorBoard's log."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import rich.progress
from rich.console import Console

from gat.errors import import_extra
from gat.runs.scores import Score

PLAIN_LINE_SECONDS = 30


class ProgressBar(keras.callbacks.Callback):
    """A bar on a terminal, and now and then a line where the output goes to a file."""

    def __init__(self, label: str, epochs: int, watch: Sequence[Score]) -> None:
        super().__init__()
        self.label, self.epochs, self.shown = label, epochs, ["loss", *(each.on_validation for each in watch)]
        self.bar = rich.progress.Progress(
            label,
            rich.progress.BarColumn(bar_width=16),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            "{task.description}",
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
        )
        self.bar.disable = not self.bar.console.is_terminal
        self._task = self.bar.add_task("compiling", total=epochs)
        self._latest: dict[str, float] = {}
        self._last_line = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._latest |= logs  # some epochs are not validated
        scores = "  ".join(f"{name} {self._latest[name]:.4f}" for name in self.shown if name in self._latest)
        self.bar.update(self._task, completed=epoch + 1, description=scores)
        if self.bar.disable and time.monotonic() > self._last_line + PLAIN_LINE_SECONDS:
            self.bar.console.out(f"{self.label}  {epoch + 1}/{self.epochs}  {scores}")
            self._last_line = time.monotonic()


class TensorBoardLog(keras.callbacks.Callback):
    """Keras's own callback needs TensorFlow; this one needs only TensorBoard."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.writer = import_extra("tensorboard.summary", "tensorboard", "--tensorboard").Writer(str(folder))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for name, value in logs.items():
            self.writer.add_scalar(name, value, epoch + 1)
        self.writer.flush()

    def on_train_end(self, logs: Any = None) -> None:
        self.writer.close()
