"""The flags of `gat train`."""

import dataclasses
import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import tyro

from gat.errors import InputError
from gat.tables.joining import Reading
from gat.tables.targets import SHARES
from gat.tasks.flags import Sampling, Size
from gat.training.options import Devices, Implementation, Runs, Saving
from gat.training.settings import Adjustable, Amount, Count, PerProcess, Rate, Unsaved, changed, group, values

# Both `--label a b` and `--label a --label b`.
Names = Annotated[list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="COLUMN [COLUMN ...]")]


@group
class Fitting:
    """Training each network."""

    epochs: Adjustable[Count | None] = None
    """The most epochs for each model. By default 400, or down to 20 where --fanout makes many steps of each."""
    patience: Adjustable[Count | None] = None
    """Stop after this many epochs with no lower validation loss. By default 40, or likewise down to 3."""
    dropout: Rate | None = None
    """After each layer. By default 0.5 for sparse features such as words, and else 0.2."""
    input_dropout: Rate | None = None
    """On the features and on attention. By default 0.5 for such features, and else 0."""
    learning_rate: Amount = 0.01
    """Adam's."""
    weight_decay: Amount | None = None
    """λ in the penalty λ/2 · Σw². By default 0.005 for such features, and else 0.0001."""
    implementation: Unsaved[Implementation] = "auto"


@group
class TrainSaving(Saving):
    """Checkpoints, logs and the learning curves."""

    evaluate: tyro.conf.Suppress[Unsaved[bool]] = False  # `gat predict` is what applies a finished run


@group
class Settings:
    edges: PerProcess[Adjustable[Path]]
    """The edge table: CSV, TSV or space-separated, perhaps gzipped, or Parquet."""
    nodes: PerProcess[Adjustable[Path]]
    """The node table, with a row for each node."""
    label: Names = dataclasses.field(default_factory=list)
    """The columns to predict; at least one. Rows where they are empty are the ones to predict."""
    features: Names = dataclasses.field(default_factory=list)
    """The columns to learn from, or `none`. By default all that hold numbers or categories."""
    ignore: Names = dataclasses.field(default_factory=list)
    """Columns not to learn from."""
    label_kind: Literal["auto", "classes", "numbers"] = "auto"
    """`auto` reads text, and whole numbers with few values, as classes."""
    directed: bool = False
    """Messages go only from an edge's first node to its second."""
    structure: bool = False
    """Add structural features even though there are others."""
    reading: Reading = Reading()
    size: Size = Size(layers=2, heads=4, units=16)
    fitting: Fitting = Fitting()
    sampling: Sampling = Sampling()
    run: Runs = Runs()
    """Each seed has a split of its own. The first run's model is the one for `gat predict`."""
    saving: TrainSaving = TrainSaving()
    devices: Devices = Devices()

    def check(self) -> None:
        if not any(self.label):
            raise InputError("Name the column to predict with --label.")
        self.sampling.check_against(self.size, self.devices)

    def resolved(self, x: Any, num_labelled: int) -> Self:
        """With values that suit the data for the settings that are None.

        Many weak features, as in a bag of words, overfit fast. A few strong ones cannot spare any to dropout.
        """
        words = not isinstance(x, np.ndarray) and x.nnz >= 10 * x.shape[0]
        usual = {"dropout": (0.2, 0.5), "input_dropout": (0.0, 0.5), "weight_decay": (1e-4, 5e-3)}
        steps = math.ceil(SHARES["train"] * num_labelled / self.sampling.seeds_per_step) if self.sampling.fanout else 1
        defaults = {name: pair[words] for name, pair in usual.items()}
        defaults |= {"epochs": max(400 // steps, 20), "patience": max(40 // steps, 3)}
        return changed(self, **{name: each for name, each in defaults.items() if values(self)[name] is None})
