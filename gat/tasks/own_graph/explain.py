"""`gat explain`: the edges that a model attends to around one node."""

import dataclasses
import re
import unicodedata
from pathlib import Path
from typing import Annotated

import numpy as np
import rich.console
import rich.table
import tyro

from gat import plots
from gat.errors import InputError
from gat.plots.attention import entering, mean_attention
from gat.tables.texts import listed, quoted
from gat.tasks.own_graph import applying, objective
from gat.training import figures
from gat.training.command_line import CommandLine
from gat.training.outputs import check_outputs
from gat.training.report import printable, say
from gat.training.settings import Count

UNSAFE = r"[^\w-]"  # in a file's name


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(applying.Flags):
    node: str
    """The node's id."""
    top: Count = 10
    """How many edges to list."""
    layer: Count | None = None
    """The layer whose attention to show, from 1. By default the mean of all."""
    plot: Annotated[Path | None, tyro.conf.arg(aliases=["--out"])] = None
    """The image file to draw the neighbourhood in. By default explain-ID.png in the model's folder."""
    entropy: Path | None = None
    """Also draw each head's entropy, in this image file."""
    embeddings: Path | None = None
    """Also draw all nodes' embeddings, in this image file."""


def run(command: CommandLine) -> None:
    flags, predictor = applying.parse_flags(command, Flags)
    node = unicodedata.normalize("NFC", flags.node.strip())
    picture = (
        flags.plot or flags.folder / f"explain-{re.sub(UNSAFE, lambda match: f'_{ord(match[0]):02X}', node)[:60]}.png"
    )
    check_outputs(None, picture, flags.entropy, flags.embeddings)
    model, data, ids = applying.apply(flags, predictor)
    graph, relations = data.graph, [] if data.relations is None else [data.relations]
    if node not in ids:
        raise InputError(f"No node has the id {quoted(node)}. The ids are {listed(ids, 3)}.")

    trace = plots.trace(model, data)
    if flags.layer is not None and not 1 <= flags.layer <= len(trace.attention):
        raise InputError(f"--layer must be from 1 to {len(trace.attention)}; got {flags.layer}.")
    attention = trace.attention[flags.layer - 1] if flags.layer else trace.attention
    prediction, row = objective.decode(model.predict_on_batch(data), predictor.targets), ids.index(node)
    for target, value, confidence in zip(predictor.targets, *(each[row] for each in prediction), strict=True):
        sure = f" (confidence {confidence:.2f})" if target.classes else ""
        say(printable(f"{node}: {target.column} is predicted as {objective.as_text(value, target)}{sure}."))

    target, values = predictor.targets[0], prediction.values[:, 0]
    title = f"predicted {target.column}"
    table = rich.table.Table("edge from", "attention", printable(title), *["relation"] * len(relations))
    edges, weights = mean_attention(graph, attention)
    for edge in entering(edges, weights, row)[: flags.top]:
        sender = edges[edge, 0]
        cells = [
            ids[sender] + " (itself)" * int(sender == row),
            f"{weights[edge]:.3f}",
            objective.as_text(values[sender], target),
        ]
        table.add_row(*map(printable, cells + [[*(predictor.relations or ()), ""][each[edge]] for each in relations]))
    rich.console.Console(markup=False, emoji=False).print(table)

    labels = np.array(target.classes)[values.astype(int)] if target.classes else values
    figures.save(plots.neighbourhood(graph, attention, node, names=ids, labels=labels, label_name=title), picture)
    if flags.entropy:
        figures.save(plots.attention_entropy(graph, trace.attention), flags.entropy)
    if flags.embeddings:
        figures.save(plots.embeddings(trace.embeddings[-1], labels, label_name=title), flags.embeddings)
    say(f"Drawn in {', '.join(str(path) for path in (picture, flags.entropy, flags.embeddings) if path)}")
