"""`gat oversquashing`: the three studies of Di Giovanni et al. (2023)."""

from collections.abc import Callable
from typing import Annotated, Any

import tyro

from gat.tasks.oversquashing import propagation, reach


def run(parse: Callable[..., Any]) -> None:
    flags = parse(
        Annotated[reach.Width, tyro.conf.subcommand("width")]
        | Annotated[reach.Depth, tyro.conf.subcommand("depth")]
        | Annotated[propagation.Topology, tyro.conf.subcommand("topology")]
    )
    (propagation if isinstance(flags, propagation.Topology) else reach).study(flags)
