"""What `gat predict` and `gat explain` share: a finished run's folder, and the flags that name new tables."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import tyro

from gat.errors import InputError
from gat.ops import choice
from gat.predictor import stored
from gat.predictor.job import Columns
from gat.predictor.settings import JOBS, TAKEN_BY, Paths, flat
from gat.runs.command_line import CommandLine
from gat.runs.folder import MANIFEST, saved_settings
from gat.runs.options import Backend
from gat.runs.settings import flag, group
from gat.tables.encoded import Encoded, Plan
from gat.tables.linking import link
from gat.tables.reading import Reading


@group
class Flags:
    folder: Annotated[Path, tyro.conf.Positional]
    """What `gat train` wrote. The tables are read as they were then, but for any flags that you give."""
    edges: Paths = dataclasses.field(default_factory=list)
    """The edge tables."""
    nodes: Paths = dataclasses.field(default_factory=list)
    """The node tables. They need no labels, and a single one can be left out if the model uses none of its columns."""
    molecules: Path | None = None
    """The table of molecules, for a model of those."""
    smiles: str | None = None
    """Its column of SMILES, if that is named otherwise than in training."""
    graphs: Path | None = None
    """The table of graphs, for a model of whole graphs."""
    graph_id: str | None = None
    """The column that names a row's graph, if that is named otherwise than in training."""
    backend: Backend = None
    tables: Reading = Reading()

    @property
    def input_files(self) -> list[Path]:
        return [*flat(self.edges), *flat(self.nodes), *filter(None, (self.molecules, self.graphs))]


class Output(NamedTuple):
    """What a job predicts."""

    columns: Columns
    embed: Callable[[], tuple[Columns, np.ndarray]]  # what tells the embeddings apart, and those; NaN for none


def parse_flags(
    command: CommandLine, kind: type[Flags], taken_by: Mapping[str, Set[str]]
) -> tuple[Any, dict[str, Any]]:
    """The flags, and the run's predictor. `taken_by` has the jobs that each of the command's own flags suits."""
    command = CommandLine(command.task, _with_folder_first(command.arguments))
    given = command.parse(kind)
    saved, reading = stored.open_predictor(given.folder)
    trained = f"{given.folder} was trained with {flag(JOBS[saved['job']])}"
    for name, jobs in {**TAKEN_BY, **taken_by}.items():
        if name in command.given and saved["job"] not in jobs:
            raise InputError(f"{trained}, so it does not take {flag(name)}.")
    if not getattr(given, needed := "molecules" if saved["job"] == "molecules" else "edges"):
        raise InputError(f"{trained}. Name the table to apply it to with {flag(needed)}.")
    if saved_settings(given.folder, stored.TASK).get("implementation") != "portable":  # a saved "fused" means "auto"
        choice.choose_early("auto")
    return command.parse(kind, default=dataclasses.replace(given, tables=reading, edges=[], nodes=[])), saved


def _with_folder_first(words: list[str]) -> list[str]:
    """After --edges or --nodes, a run's folder would be taken for one more table."""
    for at in range(1, len(words)):
        if not words[at - 1].startswith("--") and Path(words[at], MANIFEST).is_file():
            return [words[at], *words[:at], *words[at + 1 :]]
    return words


def encode_again(flags: Flags, plan: Plan) -> Encoded:
    """The tables that the flags name, linked and encoded as in training."""
    wanted = [each.column for each in plan.node_features[0]] if len(plan.node_features) == 1 else []
    linked = link(flat(flags.edges), flat(flags.nodes), flags.tables, plan.layout.directed, False, wanted, plan.layout)
    if not linked.ids:
        raise InputError(f"{flat(flags.edges)[0]} has no edges under its header.")
    encoded = plan.encode(linked, later=True)
    note([*encoded.summary, *encoded.notes])
    return encoded


def note(lines: Iterable[str]) -> None:
    """Notes go to standard error, since the predictions may go to standard output."""
    for line in lines:
        print(line, file=sys.stderr)
