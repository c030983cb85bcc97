"""`gat explain`: what a model attends to for one node, pair of nodes, molecule or graph."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rich.console
import rich.table
from matplotlib.figure import Figure

from gat import plots
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.plots.attention import Trace, entering, is_nearly_uniform, mean_attention
from gat.predictor import applying, objective
from gat.predictor.job import module_of
from gat.runs import figures
from gat.runs.command_line import CommandLine
from gat.runs.outputs import check_outputs
from gat.runs.report import printable, say
from gat.runs.settings import Count, flag
from gat.tables.linked import Linked
from gat.tables.targets import Target
from gat.tables.texts import listed, quoted

UNSAFE = r"[^\w-]"  # in a file's name
SUBJECTS = {"node": {"nodes"}, "pair": {"links", "edge_labels"}, "row": {"molecules"}, "graph": {"graphs"}}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(applying.Flags):
    node: str | None = None
    """The node's id. Where several types of node have it, write TYPE:ID."""
    pair: tuple[str, str] | None = None
    """For a model of links or of edge labels: the ids of the two ends."""
    row: Count | None = None
    """For a model of molecules: the molecule's number in its table, from 1."""
    graph: str | None = None
    """For a model of whole graphs: the graph's id."""
    top: Count = 10
    """How many edges to list."""
    layer: Count | None = None
    """The layer whose attention to show, from 1. By default the mean of all."""
    plot: Path | None = None
    """The image file to draw in. By default explain-ID.png in the model's folder."""
    entropy: Path | None = None
    """Also draw each head's entropy, in this image file."""
    embeddings: Path | None = None
    """Also draw all nodes' embeddings, in this image file."""

    @property
    def picture(self) -> Path:
        subject = tidied("-".join(self.pair) if self.pair else str(self.node or self.row or self.graph))
        name = re.sub(UNSAFE, lambda match: f"_{ord(match[0]):02X}", subject)[:60]
        return self.plot or self.folder / f"explain-{name}.png"


def run(command: CommandLine) -> None:
    flags, saved = applying.parse_flags(command, Flags, SUBJECTS)
    if not getattr(flags, subject := next(name for name, jobs in SUBJECTS.items() if saved["job"] in jobs)):
        raise InputError(f"Say what to explain, with {flag(subject)}.")
    check_outputs(None, flags.picture, flags.entropy, flags.embeddings)
    module_of(saved["job"]).explain(flags, saved)


def tidied(text: str) -> str:
    """As the tables' cells are."""
    return unicodedata.normalize("NFC", text.strip())


def find_node(linked: Linked, text: str, likeliest_type: int | None = None) -> int:
    """By TYPE:ID, or by an id that the likeliest type has, or that only one has."""
    if (text := tidied(text)) in linked.names:
        return linked.names.index(text)
    found = [row for row, each in enumerate(linked.ids) if each == text]
    found = [row for row in found if linked.node_types[row] == likeliest_type] or found
    if not found:
        raise InputError(f"No node has the id {quoted(text)}. The ids are {listed(linked.names, 3)}.")
    if found[1:]:
        raise InputError(f"Several nodes have that id. Name one of {listed([linked.names[row] for row in found])}.")
    return found[0]


def chosen_attention(flags: Flags, trace: Trace) -> Any:
    if flags.layer is not None and not 1 <= flags.layer <= len(trace.attention):
        raise InputError(f"--layer must be from 1 to {len(trace.attention)}; got {flags.layer}.")
    return trace.attention[flags.layer - 1] if flags.layer else trace.attention


def say_prediction(name: str, prediction: objective.Prediction, row: int, targets: Sequence[Target]) -> None:
    for target, value, chances in zip(targets, prediction.values[row], prediction.probabilities, strict=True):
        sure = f" (confidence {chances[row].max():.2f})" if target.classes else ""
        say(printable(f"{name}: {target.column} is predicted as {objective.as_text(value, target)}{sure}."))


def list_edges(
    flags: Flags, data: GraphData, attention: Any, node: int, names: Sequence[str], **columns: Callable[[int], str]
) -> None:
    """Prints the strongest edges into a node, or says that none stands out. `columns` describe a sender."""
    edges, weights = mean_attention(data.graph, attention)
    if not len(rows := entering(edges, weights, node)):
        return say(printable(f"No edge enters {names[node]}, so the model has only that node's own features."))
    if is_nearly_uniform(weights[rows]):
        say(
            printable(f"Attention is nearly uniform over the {len(rows):,} edges into {names[node]}: none stands out.")
            + " That is the mean of all layers, and --layer shows one."
            * (isinstance(attention, list) and len(attention) > 1)
        )
        rows = np.sort(rows)
    relations = [] if data.relation_names is None else [list(map(str, data.relation_names))]
    table = rich.table.Table("edge from", "attention", *map(printable, columns), *["relation"] * len(relations))
    for edge in rows[: flags.top]:
        sender = int(edges[edge, 0])
        cells = [names[sender] + " (itself)" * (sender == node), f"{weights[edge]:.3f}"]
        cells += [describe(sender) for describe in columns.values()] + [
            each[data.relations[edge]] for each in relations
        ]
        table.add_row(*map(printable, cells))
    return rich.console.Console(markup=False, emoji=False).print(table)


def save_pictures(
    flags: Flags, picture: Figure, data: GraphData, trace: Trace, labels: Any = None, title: str = ""
) -> None:
    """The main one, and those of --entropy and --embeddings. `labels` colour the nodes."""
    figures.save(picture, flags.picture)
    if flags.entropy:
        figures.save(plots.attention_entropy(data.graph, trace.attention), flags.entropy)
    if flags.embeddings:
        figures.save(plots.embeddings(trace.embeddings[-1], labels, label_name=title), flags.embeddings)
    say(f"Drawn in {', '.join(str(path) for path in (flags.picture, flags.entropy, flags.embeddings) if path)}")
