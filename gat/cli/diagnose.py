"""`gat diagnose`: the worst bottlenecks of a user's graph."""

import os
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tyro
from rich.console import Console
from rich.table import Table
from scipy.sparse import csgraph

from gat import analysis
from gat.errors import InputError
from gat.linalg.adjacency import adjacency_matrix
from gat.plots.bottlenecks import draw_bottlenecks
from gat.runs import figures
from gat.runs.command_line import CommandLine
from gat.runs.outputs import check_outputs
from gat.runs.report import printable, say
from gat.runs.settings import Amount, Range, Whole, group
from gat.system.files import check_not_an_input, is_same, write_json
from gat.tables.linking import link
from gat.tables.reading import Reading
from gat.tables.repeats import merged_graph

USUAL_PLOT = Path("bottlenecks.png")


@group
class EdgeReading(Reading):
    """How to read the tables, less the flags about features and relations."""

    relation: tyro.conf.Suppress[str | None] = None
    missing: tyro.conf.Suppress[tuple[str, ...]] = ()
    decimal: tyro.conf.Suppress[Any] = None
    text_encoder: tyro.conf.Suppress[str | None] = None
    date_format: tyro.conf.Suppress[str | None] = None


@group
class Flags:
    edges: Path
    """The edge table, in any form that `gat train` reads. Direction is ignored."""
    nodes: Path | None = None
    """A node table, whose nodes count even if they have no edge."""
    bipartite: tyro.conf.DisallowNone[bool | None] = None
    """The two ends of an edge are different types of node. --no-bipartite says that they are one."""
    top: Annotated[int, Range(at_least=1, at_most=100)] = 10
    """How many edges to list and draw."""
    plot: Path | None = None
    """The image file to draw them in. By default it is bottlenecks.png, if there is no such file yet."""
    json: Path | None = None
    """Write the findings to this file."""
    error: Amount = 0.1
    """Over 4,000 nodes the shares are estimates, with this relative deviation. Half of it takes four times as long."""
    seed: Whole = 0
    """The seed of those estimates, and of the drawing."""
    reading: EdgeReading = EdgeReading()


def run(command: CommandLine) -> None:
    flags = command.parse(Flags)
    plot = flags.plot or USUAL_PLOT
    _check_files(flags, plot)
    linked = link([flags.edges], [flags.nodes] if flags.nodes else [], flags.reading, bipartite=flags.bipartite)
    graph = merged_graph(linked.edges[0].pairs[linked.edges[0].known], linked.num_nodes, directed=False)
    if not (graph.senders != graph.receivers).any():
        raise InputError(f"{flags.edges} has no edge between two nodes, so it has no bottleneck.")
    say("\n".join(linked.summary(merged=True)))

    ids = linked.names
    adjacency = adjacency_matrix(graph, None)
    sizes = np.bincount(csgraph.connected_components(adjacency, directed=False)[1])
    if len(sizes) > 1:
        say(f"{len(sizes):,} components, the largest with {sizes.max():,} nodes. No message passes between them.")
    found = analysis.bottlenecks(graph, error=flags.error, seed=flags.seed)
    mean = found.total / (sizes * (sizes - 1) / 2).sum()
    worst, shares = found.edges[: flags.top], found.shares[: flags.top]
    resistances = analysis.effective_resistance(graph, worst, error=0)

    table = Table("", "between", "and", "share of all resistance", "its own resistance", title="The worst bottlenecks")
    table.caption = "At 1 an edge is a bridge."
    if found.error:
        table.caption += f" Shares are estimates, ± {found.error:.0%}."
    rows = []
    for number, ((a, b), share, resistance) in enumerate(zip(worst, shares, resistances, strict=True), 1):
        rows.append({"nodes": [ids[a], ids[b]], "share": float(share), "resistance": float(resistance)})
        table.add_row(str(number), printable(ids[a]), printable(ids[b]), f"{100 * share:.3g}%", f"{resistance:.3f}")
    Console(markup=False, emoji=False).print(table)
    say(f"Connected nodes are {mean:.3g} apart in mean resistance. An even share is {100 / len(found.edges):.2g}%.")

    if flags.json:
        record = {"task": "diagnose", "nodes": len(ids), "edges": len(found.edges), "components": len(sizes)}
        record |= {"mean_resistance": mean, "error": found.error, "bottlenecks": rows}
        write_json(flags.json, record)
    figures.save(draw_bottlenecks(adjacency, worst, shares, 1 / len(found.edges), ids, flags.seed), plot)
    say(f"Drawn in {plot}")


def _check_files(flags: Flags, plot: Path) -> None:
    """Refuses outputs that could not be written, or that would replace a file unasked."""
    for output in (flags.json, plot):
        check_not_an_input(output, flags.edges, flags.nodes)
    if flags.json and is_same(flags.json, plot):
        raise InputError(f"--json and --plot both name {plot}. Give each a file of its own.")
    if flags.plot is None and os.path.lexists(plot):
        raise InputError(f"{plot} exists, and would be lost. Name another file with --plot, or this one to replace it.")
    check_outputs(flags.json, plot)
