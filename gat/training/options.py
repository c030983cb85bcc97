"""The flags that every task takes."""

import dataclasses
import math
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from gat.errors import InputError

# These may differ when a run is resumed or evaluated, and the first group is not stored with it.
MOMENTARY = ("out", "json", "plot", "resume", "evaluate", "predict", "tensorboard", "backend", "implementation")
ADJUSTABLE = (*MOMENTARY, "data", "source", "runs", "epochs", "patience", "precision", "checkpoint_seconds")

COUNTS = (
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
class Options:
    saves_by_default: ClassVar[bool] = True

    runs: int = 1
    """How many times to train, with consecutive seeds."""
    seed: int = 0
    """The first run's seed."""
    epochs: int
    """The most epochs in a run."""
    patience: int
    """Stop after this many epochs with no better validation score."""
    backend: Literal["jax", "tensorflow", "torch"] | None = None
    """Keras's backend. By default KERAS_BACKEND, or else JAX."""
    implementation: Literal["auto", "fused", "portable"] = "auto"
    """Fused kernels or portable Keras operations. `auto` is fused on a CPU and portable on a GPU."""
    precision: Literal["float32", "mixed_bfloat16"] = "float32"
    """Keras's dtype policy."""
    data: Path | None = None
    """The dataset's file or folder. By default it is looked for in GAT_DATA and the data folder, or downloaded."""
    out: Path | None = None
    """The folder for models, checkpoints and logs. Tasks that always save make a new one under weights/."""
    json: Path | None = None
    """Write the settings and scores to this file."""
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
    return {name: str(each.expanduser().resolve()) if isinstance(each, Path) else each for name, each in flags.items()}
