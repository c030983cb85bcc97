"""The groups of flags that say how to train, whatever the task."""

import re
from pathlib import Path
from typing import Annotated, Literal

import tyro

from gat.errors import InputError
from gat.runs.settings import Adjustable, Amount, Count, PerProcess, Unsaved, Whole, group

Backend = Annotated[
    Literal["jax", "tensorflow", "torch"] | None,
    tyro.conf.arg(help="Keras's backend. By default KERAS_BACKEND, or else JAX."),
]
Implementation = Annotated[
    Literal["auto", "fused", "portable"],
    tyro.conf.arg(help="Fused kernels or portable Keras operations. `auto` is fused wherever the kernels can run."),
]
OutputPath = PerProcess[Unsaved[Path | None]]


@group
class Runs:
    """What every command that trains takes."""

    runs: Adjustable[Count] = 1
    """How many times to train, with consecutive seeds."""
    seed: Whole = 0
    """The first run's seed."""
    backend: PerProcess[Unsaved[Backend]] = None
    out: OutputPath = None
    """The folder for models, logs and results. A command that always saves has a default under weights/."""
    json: OutputPath = None
    """Write the settings and scores to this file."""

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.runs)


@group
class Training:
    """How long to train, and how to compute."""

    epochs: Adjustable[Count]
    """The most epochs in a run."""
    patience: Adjustable[Count]
    """Stop after this many epochs with no better validation score."""
    implementation: Unsaved[Implementation] = "auto"
    precision: Adjustable[Literal["float32", "mixed_bfloat16"]] = "float32"
    """Keras's dtype policy."""


@group
class Saving:
    """Checkpoints, logs and the figure."""

    resume: Unsaved[bool] = False
    """Continue the run in --out, or the latest under weights/, with its settings."""
    evaluate: Unsaved[bool] = False
    """Score the saved models of that run, without training."""
    checkpoint_seconds: Adjustable[Amount] = 10.0
    """The least time between checkpoints, which are written at the ends of epochs."""
    tensorboard: Unsaved[bool] = False
    """Log for TensorBoard as well as to CSV."""
    plot: OutputPath = None
    """Write the task's figure, or else the learning curves, to this image file."""

    def check(self) -> None:
        if self.resume and self.evaluate:
            raise InputError("Give either --resume or --evaluate.")


@group
class Devices:
    """Training on several devices."""

    distribute: PerProcess[Unsaved[bool]] = False
    """Share each batch among all of this machine's devices. It needs JAX."""
    coordinator: PerProcess[Unsaved[str | None]] = None
    """HOST:PORT, where process 0 listens, to share each batch among the devices of several processes."""
    processes: Unsaved[Count] = 1
    """The number of processes. Start each with the same flags, but for --process-id."""
    process_id: PerProcess[Unsaved[Whole]] = 0
    """This process's number, from 0. Only process 0 writes files and prints results."""

    @property
    def distributed(self) -> bool:
        return self.distribute or self.processes > 1

    def check(self) -> None:
        if (self.processes > 1) != (self.coordinator is not None):
            raise InputError("Give --coordinator HOST:PORT and --processes, 2 or more, together.")
        if self.process_id >= self.processes:
            raise InputError(f"--process-id counts from 0, and must be less than --processes, {self.processes}.")
        port = re.fullmatch(r"[^\s,/]+:([0-9]{1,5})", self.coordinator or "")
        if self.coordinator is not None and not (port and 0 < int(port[1]) < 2**16):
            raise InputError(f"--coordinator must be HOST:PORT, such as node1:7700; got {self.coordinator!r}.")

    def refuse_for_saved_run(self) -> None:
        if self.distributed:
            raise InputError("A saved run is applied on one device. Drop --distribute, --coordinator and --processes.")
