"""Colouring nodes by a label, and putting users' text into a figure."""

import collections
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from gat.data.graph import to_host
from gat.errors import InputError

PALETTE = [colour for index, colour in enumerate(matplotlib.colormaps["tab10"](range(10))) if index != 7]
GREY = "0.8"


def plain(text: Any, most: int = 24) -> str:
    """Returns the text cut to `most` characters, on one line, and escaped so that it is not read as maths."""
    text = "".join(each if each.isprintable() else " " for each in str(text))
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def checked_labels(labels: Any, num_nodes: int) -> np.ndarray:
    labels = to_host(labels)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1 or len(labels) < num_nodes:
        raise InputError(
            f"`labels` must hold a class or a number for each of the {num_nodes} nodes; got {labels.shape}."
        )
    return labels


def scatter(
    axes: Axes,
    points: np.ndarray,
    labels: np.ndarray | None,
    sizes: Any,
    title: str = "",
    all_labels: Any = None,
    **style: Any,
) -> None:
    """Draws points coloured by label. Floats get a colour bar, and otherwise the commonest classes get a legend.

    `all_labels` are the whole graph's. Where they fit the palette, a class has one colour in every picture.
    """
    if labels is None:
        axes.scatter(points[:, 0], points[:, 1], s=sizes, color="C0", **style)
        return
    if labels.dtype.kind == "f":
        shades = matplotlib.colormaps["viridis"].with_extremes(bad=GREY)
        dots = axes.scatter(points[:, 0], points[:, 1], s=sizes, c=labels, cmap=shades, plotnonfinite=True, **style)
        axes.figure.colorbar(dots, ax=axes, shrink=0.6, label=plain(title, 40))
        return
    counts = collections.Counter(label for label in labels.tolist() if label not in (-1, None, ""))
    classes = set(counts if all_labels is None else all_labels.tolist()) - {-1, None, ""}
    classes = classes if len(classes) <= len(PALETTE) else {label for label, _ in counts.most_common(len(PALETTE))}
    chosen = {
        label: colour for label, colour in zip(sorted(classes, key=str), PALETTE, strict=False) if label in counts
    }
    axes.scatter(
        points[:, 0],
        points[:, 1],
        s=sizes,
        c=[matplotlib.colors.to_rgba(chosen.get(each, GREY)) for each in labels],
        **style,
    )
    keys = list(chosen.items())
    if sum(counts[label] for label in chosen) < len(labels):
        keys.append(("other or none", GREY))
    handles = [matplotlib.lines.Line2D([], [], marker="o", linestyle="", color=colour) for _, colour in keys]
    texts = [f" {plain(label)}" for label, _ in keys]  # Matplotlib hides a label that starts with an underscore
    axes.legend(handles, texts, title=plain(title, 30), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
