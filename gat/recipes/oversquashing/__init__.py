"""`gat oversquashing`: the three studies of Di Giovanni et al. (2023)."""

from typing import Annotated

import tyro

from gat.recipes.oversquashing import propagation, reach
from gat.runs.command_line import CommandLine


def run(command: CommandLine) -> None:
    flags = command.parse(
        Annotated[reach.Width, tyro.conf.subcommand("width")]
        | Annotated[reach.Depth, tyro.conf.subcommand("depth")]
        | Annotated[propagation.Topology, tyro.conf.subcommand("topology")]
    )
    (propagation if isinstance(flags, propagation.Topology) else reach).study(flags)
