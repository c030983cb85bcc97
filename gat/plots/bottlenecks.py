"""The picture of `gat diagnose`."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
import scipy.sparse
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from gat.plots.colours import plain

MAX_DRAWN = 400  # nodes


def draw_bottlenecks(
    adjacency: scipy.sparse.csr_array,
    worst: np.ndarray,
    shares: np.ndarray,
    even: float,
    names: Sequence[str],
    seed: int,
) -> Figure:
    """Draws the graph, or in a large one the surroundings of the worst edges, beside a chart of their shares."""
    whole = adjacency.shape[0] <= MAX_DRAWN
    shown = np.arange(adjacency.shape[0]) if whole else _surroundings(adjacency, np.unique(worst))
    entries = adjacency[shown][:, shown].tocoo()
    edges = np.stack([entries.row, entries.col], axis=1)[entries.row < entries.col]
    points = _layout(nx.Graph(edges.tolist()), len(shown), seed)

    figure = Figure(figsize=(12, max(6, 0.22 * len(worst))), layout="constrained")
    picture, bars = figure.subplots(1, 2, width_ratios=(2, 1))
    picture.add_collection(LineCollection(list(points[edges]), colors="0.75", linewidths=0.6, zorder=1))
    picture.scatter(points[:, 0], points[:, 1], s=12, color="C0", zorder=2)
    marked = points[np.searchsorted(shown, worst)]
    picture.add_collection(LineCollection(list(marked), colors="C3", linewidths=1 + 4 * shares / shares[0], zorder=3))
    for number, middle in enumerate(marked.mean(axis=1), 1):
        badge = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": "C3"}
        picture.text(*middle, str(number), size=7, ha="center", va="center", bbox=badge, zorder=4)
    picture.set(title="The graph" if whole else f"The {len(shown)} nodes nearest to the worst edges", aspect="equal")
    picture.set_axis_off()

    labels = [f"{number}. {plain(names[a], 14)} – {plain(names[b], 14)}" for number, (a, b) in enumerate(worst, 1)]
    bars.barh(labels, 100 * shares, color="C3")
    bars.axvline(100 * even, color="0.2", linestyle=":", label="an even share")
    bars.set(title="The worst bottlenecks", xlabel="share of all resistance, %")
    bars.invert_yaxis()
    bars.legend(loc="lower right")
    return figure


def _surroundings(adjacency: scipy.sparse.csr_array, ends: np.ndarray) -> np.ndarray:
    """Returns the ends and an equal number of nodes around each, found without passing through another end."""
    shown = set(ends.tolist())
    for end in ends:
        found, room = [end], MAX_DRAWN // len(ends)
        for node in found:
            near = adjacency.indices[adjacency.indptr[node] : adjacency.indptr[node + 1]][:MAX_DRAWN].tolist()
            found += [each for each in near if each not in shown][: room - len(found)]
            shown.update(found)
    return np.array(sorted(shown))


def _layout(graph: nx.Graph, size: int, seed: int) -> np.ndarray:
    """Returns each node's position. Components are laid out one by one, and set in rows from the largest down."""
    graph.add_nodes_from(range(size))
    points, width = np.zeros((size, 2)), 2.6 * size**0.5
    x = y = height = 0.0
    for members in sorted(map(sorted, nx.connected_components(graph)), key=len, reverse=True):
        part = graph.subgraph(members)
        positions = (
            nx.kamada_kawai_layout(part, pos=nx.spring_layout(part, seed=seed))
            if len(members) > 1
            else {members[0]: (0, 0)}
        )
        local = np.array([positions[node] for node in members]) * len(members) ** 0.5
        local -= local.min(axis=0)
        if x and x + local[:, 0].max() > width:
            x, y, height = 0.0, y + height + 1.5, 0.0
        points[members] = local * (1, -1) + (x, -y)
        x, height = x + local[:, 0].max() + 1.5, max(height, local[:, 1].max())
    return points
