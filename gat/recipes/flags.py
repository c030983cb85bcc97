"""The flags, and groups of flags, that several tasks share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from gat.errors import InputError
from gat.runs.settings import Adjustable, Count, PerProcess, Range, as_flags, group

Attention = Annotated[Literal["gat", "gatv2"], tyro.conf.arg(help="How an edge is scored.")]
DataPath = Annotated[
    PerProcess[Adjustable[Path | None]],
    tyro.conf.arg(
        help="The dataset's file or folder. By default it is looked for in GAT_DATA and the data folder, or downloaded."
    ),
]
Fanout = Annotated[
    tuple[Annotated[int, Range(at_least=-1)], ...] | None,
    tyro.conf.arg(help="For each layer, the most neighbours of a node to sample, or -1 for all. None does not sample."),
]
InitializeByHead = Annotated[
    bool,
    tyro.conf.arg(help="Draw each head's weights as if it were a layer of its own, as the GAT paper's authors do."),
]
Source = Annotated[
    Adjustable[Literal["files", "dgl"]],
    tyro.conf.arg(help="Who parses the published files: our own reader, or `dgl.data`."),
]


@group
class Size:
    """The size of the network."""

    layers: Count
    """Attention layers, the last one included: how many hops a prediction looks."""
    heads: Count
    """Heads in a hidden layer."""
    units: Count
    """The width of a hidden head."""

    def as_arguments(self) -> dict[str, Any]:
        """Returns the sizes under the names that the models' constructors have for them."""
        return {"num_layers": self.layers, "num_heads": self.heads, "units_per_head": self.units}


@group
class Sampling:
    """Training on sampled neighbourhoods."""

    fanout: Fanout = None
    batch_size: Count | None = None
    """Seed nodes in a sampled step; by default 512."""

    @property
    def seeds_per_step(self) -> int:
        return self.batch_size or 512


def check_fanout(fanout: tuple[int, ...] | None, layers: int) -> None:
    if fanout is not None and (len(fanout) != layers or 0 in fanout):
        example = as_flags({"fanout": [10] * layers})
        raise InputError(f"--fanout needs a count above 0, or -1, for each of the {layers} --layers, as in {example}")
