"""The flags that commands share."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from gat.errors import InputError

# These may differ when a run is resumed or evaluated, and the first group is not stored with it.
MOMENTARY: tuple[str, ...] = (
    "out",
    "json",
    "plot",
    "resume",
    "evaluate",
    "predict",
    "tensorboard",
    "backend",
    "implementation",
)
MOMENTARY += ("distribute", "coordinator", "processes", "process_id")
ADJUSTABLE = (*MOMENTARY, "data", "source", "runs", "epochs", "patience", "precision", "checkpoint_seconds")
# These may differ among the processes of a distributed run.
PER_PROCESS = ("process_id", "coordinator", "distribute", "backend", "data", "edges", "nodes", "out", "json", "plot")

COUNTS = (
    "processes",
    "runs",
    "epochs",
    "patience",
    "batch_size",
    "units",
    "heads",
    "output_heads",
    "layers",
    "expansion",
    "train_graphs",
    "eigenvectors",
    "hops",
    "sources",
    "key_units",
    "embedding_dim",
    "per_class",
    "train_size",
    "walk_steps",
    "reference_epochs",
)
RATES = ("dropout", "attention_dropout", "input_dropout", "node_dropout", "hidden_dropout", "label_smoothing")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Backend:
    backend: Literal["jax", "tensorflow", "torch"] | None = None
    """Keras's backend. By default KERAS_BACKEND, or else JAX."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Runs(Backend):
    """What every command that trains takes."""

    runs: int = 1
    """How many times to train, with consecutive seeds."""
    seed: int = 0
    """The first run's seed."""
    json: Path | None = None
    """Write the settings and scores to this file."""

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.runs)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Runs):
    saves_by_default: ClassVar[bool] = True

    epochs: int
    """The most epochs in a run."""
    patience: int
    """Stop after this many epochs with no better validation score."""
    implementation: Literal["auto", "fused", "portable"] = "auto"
    """Fused kernels or portable Keras operations. `auto` is fused wherever the kernels can run."""
    precision: Literal["float32", "mixed_bfloat16"] = "float32"
    """Keras's dtype policy."""
    data: Path | None = None
    """The dataset's file or folder. By default it is looked for in GAT_DATA and the data folder, or downloaded."""
    out: Path | None = None
    """The folder for models, checkpoints and logs. Tasks that always save make a new one under weights/."""
    plot: Path | None = None
    """Write the task's figure to this image file."""
    resume: bool = False
    """Continue the run in --out, or the latest under weights/, with its settings."""
    evaluate: bool = False
    """Score the saved models of that run, without training."""
    tensorboard: bool = False
    """Log for TensorBoard as well as to CSV."""
    checkpoint_seconds: float = 10.0
    """The least time between checkpoints, which are written at the ends of epochs."""

    def __post_init__(self) -> None:
        check_ranges(vars(self))
        if self.resume and self.evaluate:
            raise InputError("Give either --resume or --evaluate.")
        if self.only_reads and isinstance(self, Distribution) and self.distributed:
            raise InputError("A saved run is applied on one device. Drop --distribute, --coordinator and --processes.")

    @property
    def only_reads(self) -> bool:
        """Whether a saved run is to be used, and not trained."""
        return self.evaluate

    def resolved(self) -> Self:
        """With the defaults that depend on other flags filled in."""
        return self

    def as_dict(self) -> dict[str, Any]:
        return plain_values(vars(self))


@dataclasses.dataclass(frozen=True, kw_only=True)
class DatasetOptions(Options):
    source: Literal["files", "dgl"] = "files"
    """Who parses the published files: our own reader, or `dgl.data`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Distribution:
    distribute: bool = False
    """Share each batch among all of this machine's devices. It needs JAX."""
    coordinator: str | None = None
    """HOST:PORT, where process 0 listens, to share each batch among the devices of several processes."""
    processes: int = 1
    """How many of those there are. Start each with the same flags, but for --process-id."""
    process_id: int = 0
    """Which one this is. Only process 0 writes files and prints results."""

    @property
    def distributed(self) -> bool:
        return self.distribute or self.processes > 1

    def check_distribution(self) -> None:
        if (self.processes > 1) != (self.coordinator is not None):
            raise InputError("Give --coordinator HOST:PORT and --processes, 2 or more, together.")
        if self.process_id >= self.processes:
            raise InputError(f"--process-id counts from 0, and must be less than --processes, {self.processes}.")
        port = re.fullmatch(r"[^\s,/]+:([0-9]{1,5})", self.coordinator or "")
        if self.coordinator is not None and not (port and 0 < int(port[1]) < 2**16):
            raise InputError(f"--coordinator must be HOST:PORT, such as node1:7700; got {self.coordinator!r}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sampling(Distribution):
    fanout: tuple[int, ...] | None = None
    """Train on sampled neighbourhoods: for each layer, the most neighbours of a node. -1 takes all."""
    batch_size: int | None = None
    """Seed nodes in a sampled step; by default 512."""

    @property
    def seeds_per_step(self) -> int:
        return self.batch_size or 512

    def check_sampling(self, layers: int) -> None:
        if self.fanout is None:
            if self.batch_size or self.distributed:
                raise InputError(
                    "Without --fanout the graph is one batch, on one device. Add it, as in --fanout" + " 10" * layers
                )
        elif len(self.fanout) != layers or not all(each > 0 or each == -1 for each in self.fanout):
            raise InputError(
                f"--fanout needs a count above 0, or -1, for each of the {layers} --layers, as in --fanout"
                + " 10" * layers
            )


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_ranges(flags: dict[str, Any]) -> None:
    for name, value in flags.items():
        if isinstance(value, int | float):
            least, limit = int(name in COUNTS), 1 if name in RATES else 2**31 if isinstance(value, int) else math.inf
            if not least <= value < limit:
                bounds = f"at least {least}" + (f" and less than {limit}" if not value < limit else "")
                raise InputError(f"{flag(name)} must be {bounds}; got {value}.")


def plain_values(flags: dict[str, Any]) -> dict[str, Any]:
    """For JSON."""
    return {name: _plain(each) for name, each in flags.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value.expanduser().resolve())
    return list(value) if isinstance(value, tuple) else value
