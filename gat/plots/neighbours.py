"""A node's neighbourhood, with its edges weighted by attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gat.errors import InputError, check_count
from gat.plots import colours
from gat.plots.attention import count_nodes, entering, is_nearly_uniform, mean_attention, node_number
from gat.plots.labels import set_apart
from gat.system.wording import plural

OUTER_NODES = 45  # about as many names as fit around the outer ring
RADII = 1.0, 1.8
SIZES = 600, 260, 90  # of a node's dot, by ring


def neighbourhood(
    graph: Any,
    attention: Any,
    node: Any,
    *,
    names: Sequence[Any] | None = None,
    labels: Any = None,
    label_name: str = "",
    hops: int = 2,
    max_neighbours: int = 15,
) -> Figure:
    """Draws the node, the senders that it attends to most, and around them the strongest of theirs.

    An arrow's width is its edge's attention, on a scale for each ring. Where attention is nearly uniform, the title
    says so, and no edge is drawn as stronger than another.
    The first four arguments are those of `strongest_edges`.

    Args:
        labels: A class or a number for each node, to colour it by.
        label_name: The legend's title.
        hops: 1 or 2.
        max_neighbours: The most senders to draw around the node.
    """
    if hops not in (1, 2):
        raise InputError(f"`hops` must be 1 or 2; got {hops!r}.")
    check_count("max_neighbours", max_neighbours)
    edges, weights = mean_attention(graph, attention)
    centre = node_number(graph, node, names)

    def senders(receiver: int) -> dict[int, float]:
        """Returns each sender's attention, strongest first, with repeated edges added up."""
        totals: dict[int, float] = {}
        rows = entering(edges, weights, receiver)
        is_even = is_nearly_uniform(weights[rows])
        for row in np.sort(rows) if is_even else rows:
            share = 1 / len(rows) if is_even else weights[row]
            totals[int(edges[row, 0])] = totals.get(int(edges[row, 0]), 0) + share
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    direct = senders(centre)
    own = direct.pop(centre, None)
    near = list(direct)[:max_neighbours]
    polar = {centre: (0, 0.0)} | {each: (1, 2 * np.pi * turn / len(near)) for turn, each in enumerate(near)}
    arrows = [(each, centre, direct[each]) for each in near]
    for each in near if hops == 2 else ():
        theirs = senders(each)
        far = [other for other in theirs if other not in polar and other not in direct]
        far = far[: min(6, max(1, OUTER_NODES // len(near)))]
        step = min(2 * np.pi / len(near) / max(len(far), 1), 0.3)
        polar |= {other: (2, polar[each][1] + step * (turn - (len(far) - 1) / 2)) for turn, other in enumerate(far)}
        arrows += [(other, each, theirs[other]) for other in far]

    labels = None if labels is None else colours.checked_labels(labels, count_nodes(graph))
    is_even = is_nearly_uniform(weights[entering(edges, weights, centre)])
    figure, texts = _draw(polar, arrows, names, labels, label_name, with_numbers=not is_even)
    if len(near) == len(direct):
        shown = f"its {len(near)}"
    elif is_even:
        shown = f"{len(near)} of its {len(direct):,}"
    else:
        shown = f"the strongest {len(near)} of its {len(direct):,}"
    title = f"Attention of {colours.plain(node, 40)} on {shown} {plural('neighbour', len(direct))}"
    if is_even:
        title += " is nearly uniform"
    elif own is not None:
        title += f" (and {own:.2g} on itself)"
    figure.suptitle(title)
    set_apart(figure, texts)
    return figure


def _draw(
    polar: dict[int, tuple[int, float]],
    arrows: list[tuple[int, int, float]],
    names: Any,
    labels: Any,
    title: str,
    with_numbers: bool,
) -> tuple[Figure, list[Any]]:
    """Returns the figure and the texts that may overlap. `polar` has each node's ring and angle from the top."""
    texts: list[Any] = []
    centred: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "center"}
    figure = Figure(figsize=(9, 7.6), layout="compressed")
    axes = figure.subplots()
    points = {
        node: (0, *RADII)[ring] * np.array([np.sin(angle), np.cos(angle)]) for node, (ring, angle) in polar.items()
    }
    strongest = [max((weight for _, to, weight in arrows if polar[to][0] == ring), default=0) or 1 for ring in (0, 1)]
    for sender, receiver, weight in arrows:
        inner = polar[receiver][0] == 0
        style = {
            "arrowstyle": "-|>",
            "linewidth": 0.3 + (5 * weight / strongest[0] if inner else 2.5 * weight / strongest[1]),
            "color": "0.25" if inner else "0.7",
        }
        style |= {"shrinkA": SIZES[polar[sender][0]] ** 0.5 / 2, "shrinkB": SIZES[polar[receiver][0]] ** 0.5 / 2 + 3}
        axes.annotate("", points[receiver], points[sender], arrowprops=style, zorder=1)
        if inner and with_numbers:
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            texts.append(axes.annotate(f"{weight:.2g}", 0.62 * points[sender], (0, 0), fontsize=8, bbox=box, **centred))

    sizes = [SIZES[ring] for ring, _ in polar.values()]
    shown = None if labels is None else labels[list(polar)]
    colours.scatter(axes, np.array(list(points.values())), shown, sizes, title, labels, edgecolors="white", zorder=2)
    for node, (ring, angle) in polar.items():
        text = colours.plain(node if names is None else names[node], 16)
        if ring == 1:
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8}
            outward = (0, 14 if np.cos(angle) > 0.01 else -14)
            texts.append(axes.annotate(text, points[node], outward, fontsize=9, bbox=box, **centred))
        elif ring == 2:
            right = np.sin(angle) >= 0
            turned = {"rotation": (90 if right else 270) - np.degrees(angle), "rotation_mode": "anchor"}
            x, y = 1.05 * points[node]
            axes.text(x, y, text, fontsize=7, ha="left" if right else "right", va="center", **turned)
    reach = 2.45 if any(ring == 2 for ring, _ in polar.values()) else 1.3
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()
    return figure, texts
