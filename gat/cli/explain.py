"""`gat explain`: the reasons for one prediction, or the columns that mattered over all the test rows."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated

import tyro

from gat.cli import applying
from gat.predictor.loaded.base import SUBJECTS
from gat.predictor.predictor import Predictor
from gat.predictor.settings import tables_in
from gat.predictor.stored import PRIVATE
from gat.runs import figures
from gat.runs.command_line import CommandLine
from gat.runs.outputs import check_outputs
from gat.runs.report import say
from gat.runs.settings import Count, group
from gat.system.files import check_writable

UNSAFE = r"[^\w-]"  # in a file's name


@group
class Flags(applying.Flags):
    node: str | None = None
    """The node's id. Where several types of node have it, write TYPE:ID."""
    pair: tuple[str, str] | None = None
    """For a model of links, events or edge labels: the ids of the two ends."""
    at: Annotated[str | None, tyro.conf.arg(metavar="TIME")] = None
    """For a model of events: see only those before this time. By default all are seen."""
    row: Count | None = None
    """For a model of molecules: the molecule's number in its table, from 1."""
    graph: str | None = None
    """For a model of whole graphs: the graph's id."""
    top: Count = 10
    """How many columns, nodes and edges to list."""
    layer: Count | None = None
    """The layer whose attention to show, from 1. By default the mean of all."""
    label: str | None = None
    """Of several labels, the one to give reasons for. By default the first."""
    reasons: Path | None = None
    """The image file to draw the reasons in. By default private/reasons-ID.png in the model's folder."""
    plot: Path | None = None
    """The image file to draw the attention in. By default private/explain-ID.png in the model's folder."""
    entropy: Path | None = None
    """Also draw each head's entropy, in this image file."""
    embeddings: Path | None = None
    """Also draw all nodes' embeddings, in this image file."""

    def usual_picture(self, kind: str) -> Path:
        subject = "-".join(self.pair) if self.pair else str(self.node or self.row or self.graph)
        name = re.sub(UNSAFE, lambda match: f"_{ord(match[0]):02X}", unicodedata.normalize("NFC", subject.strip()))
        return self.folder / PRIVATE / f"{kind}-{name[:60]}.png"


def run(command: CommandLine) -> None:
    flags = applying.parse_flags(command, Flags)
    subjects = {name: getattr(flags, name) for name in SUBJECTS}
    named = [flags.reasons, flags.plot, flags.entropy, flags.embeddings]
    if not any([*subjects.values(), *named, *tables_in(flags.tables)]):
        say(Predictor.load(flags.folder).ranking())
        return
    applying.check_nothing_is_lost(flags, named)
    check_outputs(None, *named)
    reasons, attention = flags.reasons or flags.usual_picture("reasons"), flags.plot or flags.usual_picture("explain")
    check_writable(reasons)
    check_writable(attention)

    loaded = applying.load_tables(command, flags)
    found = loaded.explain(**subjects, top=flags.top, layer=flags.layer, label=flags.label, at=flags.at)
    say(str(found))
    drawn = {
        reasons if flags.reasons or len(found.prediction) else None: found.reasons_figure,
        attention: found.figure,
        flags.entropy: found.entropy_figure,
        flags.embeddings: found.embeddings_figure,
    }
    for path in filter(None, drawn):
        figures.save(drawn[path](), path)
    say(f"Drawn in {', '.join(str(path) for path in drawn if path)}")
