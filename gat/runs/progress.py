"""Watching a run: a progress bar, and TensorBoard's log."""

import contextlib
import contextvars
import dataclasses
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import rich.progress
from rich.console import Console

from gat.errors import import_extra
from gat.runs.scores import Score

PLAIN_LINE_SECONDS = 30
BAR_SECONDS = 1  # shorter work shows no bar


@dataclasses.dataclass
class _Work:
    """All the steps of one call, which is long even if each of them is short."""

    is_shown: bool = True
    began: float = dataclasses.field(default_factory=time.monotonic)
    last_line: float = dataclasses.field(default_factory=time.monotonic)


_work: contextvars.ContextVar[_Work | None] = contextvars.ContextVar("work", default=None)


@contextlib.contextmanager
def shown(is_on: bool) -> Iterator[None]:
    """Shows the progress of the work in the block, or hides it."""
    token = _work.set(_Work(is_on))
    try:
        yield
    finally:
        _work.reset(token)


class Progress:
    """A bar on a terminal, and now and then a line in a notebook or where the output goes to a file."""

    def __init__(self, label: str, total: int, description: str = "") -> None:
        self._label, self._total, self._done, self._work = label, total, 0, _work.get() or _Work()
        self._bar = rich.progress.Progress(
            label,
            rich.progress.BarColumn(bar_width=16),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            "{task.description}",
            # A notebook's kernel asks for colours, which would pass for a terminal.
            console=Console(stderr=True, force_jupyter=False, force_terminal=None if sys.stderr.isatty() else False),
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task(description, total=total)

    def __enter__(self) -> Self:
        self.update(0)
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def advance(self, count: int) -> None:
        self.update(self._done + count)

    def update(self, done: int, description: str | None = None) -> None:
        self._done, now = done, time.monotonic()
        self._bar.update(self._task, completed=done, description=description)
        if not self._work.is_shown:
            return
        if self._bar.console.is_terminal:
            if now > self._work.began + BAR_SECONDS or _work.get() is None:
                self._bar.start()
        elif done and now > self._work.last_line + PLAIN_LINE_SECONDS:
            self._bar.console.out(f"{self._label}  {done}/{self._total}  {description or ''}".rstrip())
            self._work.last_line = now


class ProgressBar(keras.callbacks.Callback):
    """Shows the epochs of one run, within the block of its `bar`."""

    def __init__(self, label: str, epochs: int, watch: Sequence[Score]) -> None:
        super().__init__()
        self.bar, self.shown = Progress(label, epochs, "compiling"), ["loss", *(each.on_validation for each in watch)]
        self._latest: dict[str, float] = {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._latest |= logs  # some epochs are not validated
        scores = "  ".join(f"{name} {self._latest[name]:.4f}" for name in self.shown if name in self._latest)
        self.bar.update(epoch + 1, scores)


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
