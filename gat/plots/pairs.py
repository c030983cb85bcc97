"""Two nodes, the neighbours that they share, and the others that each attends to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from gat.plots import colours
from gat.plots.attention import entering, is_nearly_uniform, mean_attention

MAX_IN_COLUMN = 12
END_COLOURS, SHARED_COLOUR = ("tab:blue", "tab:orange"), "tab:green"


def pair_neighbourhood(graph: Any, attention: Any, pair: Sequence[int], names: Sequence[Any]) -> Figure:
    """Draws a pair and its neighbours in five columns. A line's width is its attention, unless that is about even."""
    edges, weights = mean_attention(graph, attention)
    rows = [entering(edges, weights, end) for end in pair]
    shares = [np.bincount(edges[each, 0], weights[each], len(names)) for each in rows]
    near = [np.setdiff1d(edges[each, 0], pair) for each in rows]
    common = np.intersect1d(near[0], near[1])
    groups = {-2: np.setdiff1d(near[0], common), 0: common, 2: np.setdiff1d(near[1], common)}
    positions = {pair[0]: (-1.0, 0.0), pair[1]: (1.0, 0.0)}

    figure = Figure(figsize=(11, 6.5), layout="constrained")
    axes = figure.subplots()
    for (x, nodes), colour in zip(groups.items(), (END_COLOURS[0], SHARED_COLOUR, END_COLOURS[1]), strict=True):
        shown = nodes[np.argsort(-(shares[0] + shares[1])[nodes], kind="stable")][:MAX_IN_COLUMN]
        count = f"{len(shown)} of {len(nodes):,}" if len(shown) < len(nodes) else str(len(nodes))
        axes.text(x, 6.7, f"{count} {'other' if x else 'shared'}", ha="center", weight="bold")
        for turn, node in enumerate(shown):
            positions[node] = x, (len(shown) - 1) / 2 - turn
            _label(axes, positions[node], colours.plain(names[node], 18), colour, 9)
    for end, own, share, colour in zip(pair, rows, shares, END_COLOURS, strict=True):
        is_even = len(own) > 0 and is_nearly_uniform(weights[own])
        senders = [node for node in positions if share[node] > 0 and node != end]
        for node in senders:
            width = 1 if is_even else 0.4 + 4 * share[node] / share[senders].max()
            bend = f"arc3,rad={0.3 if node in pair else 0}"  # around the shared neighbours' middle
            style: dict[str, Any] = {"color": colour, "alpha": 0.6, "linewidth": width, "zorder": 1}
            axes.add_patch(
                FancyArrowPatch(positions[node], positions[end], arrowstyle="-", connectionstyle=bend, **style)
            )
        text = colours.plain(names[end], 14)
        if is_even:
            text += "\n(nearly uniform)"
        _label(axes, positions[end], text, colour, 11)
    axes.set(xlim=(-2.5, 2.5), ylim=(-6.2, 7.2))
    axes.set_axis_off()
    figure.suptitle(f"Attention of {colours.plain(names[pair[0]], 30)} and of {colours.plain(names[pair[1]], 30)}")
    return figure


def _label(axes: Any, position: tuple[float, float], text: str, colour: str, size: int) -> None:
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour, "linewidth": size / 6}
    axes.text(*position, text, fontsize=size, ha="center", va="center", bbox=box, zorder=2)
