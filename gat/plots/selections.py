"""The edges that a model chose, against those that it should have."""

import math
from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gat.data.graph import Graph, to_host
from gat.errors import InputError
from gat.plots.colours import plain

MAX_PANELS, MAX_NODES = 36, 2000
STYLES: dict[str, dict[str, Any]] = {  # from the lowest layer up
    "true motif": {"color": "#ffd27f", "linewidth": 8},
    "not chosen": {"color": "0.75", "linewidth": 0.8},
    "chosen": {"color": "C0", "linewidth": 2.2},
}


def subgraphs(panels: Mapping[str, tuple[Any, ...]], seed: int = 0) -> Figure:
    """Draws a panel for each title and its `(graph, chosen)` or `(graph, chosen, motif)`: a boolean for each edge.

    `chosen` is that of `CIGA.subgraph`. It draws up to 36 graphs of up to 2,000 nodes.
    """
    if not 0 < len(panels) <= MAX_PANELS:
        raise InputError(f"`panels` must hold from 1 to {MAX_PANELS} graphs; got {len(panels)}.")
    columns = math.ceil(len(panels) ** 0.5)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(3.2 * columns, 5), 3 * rows + 0.5), layout="constrained")
    for number, (title, (graph, *marks)) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=plain(title, 36), aspect="equal", adjustable="datalim")
        _draw(axes, graph, [to_host(each).astype(bool) for each in marks], seed)
    names = ["chosen", "not chosen"]
    if any(len(each) > 2 for each in panels.values()):
        names.append("true motif")
    figure.legend(
        [Line2D([], [], **STYLES[name]) for name in names], names, loc="outside lower center", ncols=3, frameon=False
    )
    return figure


def _draw(axes: Axes, graph: Graph, marks: list[np.ndarray], seed: int) -> None:
    if not isinstance(graph, Graph) or len(marks) not in (1, 2) or any(m.shape != (graph.num_edges,) for m in marks):
        raise InputError("Give each panel a `Graph`, then `chosen` and perhaps `motif`, with a boolean for each edge.")
    if graph.num_nodes > MAX_NODES:
        raise InputError(f"A panel draws up to {MAX_NODES:,} nodes, not {graph.num_nodes:,}. Choose a smaller graph.")
    edges, network = to_host(graph.edges), nx.empty_graph(graph.num_nodes)
    network.add_edges_from(edges.tolist())
    tidy = 1 < len(network) <= 150 and nx.is_connected(network)  # the better layout is slow, and needs every distance
    positions = nx.kamada_kawai_layout(network) if tidy else nx.spring_layout(network, seed=seed)
    points = np.array([positions[node] for node in network]).reshape(-1, 2)
    layers = {"true motif": marks[1:], "not chosen": [~marks[0]], "chosen": marks[:1]}
    for name, shown in layers.items():
        for each in shown:
            axes.add_collection(LineCollection(list(points[edges[each]]), capstyle="round", **STYLES[name]))
    axes.scatter(points[:, 0], points[:, 1], s=7, color="0.25", linewidths=0, zorder=3)
    axes.set_axis_off()
