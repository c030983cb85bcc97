"""What each column and each node added to one prediction."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from gat.data.graph_data import GraphData
from gat.datasets import smiles
from gat.plots import whole
from gat.plots.colours import plain

RAISES, LOWERS = "#b40426", "#3b4cc0"  # the ends of the colour map "coolwarm"
MAX_NAMED_ATOMS = 80


def reasons(
    columns: Mapping[str, float],
    names: Sequence[str],
    shares: np.ndarray,
    title: str,
    unit: str,
    most: int,
    data: GraphData | None = None,
) -> Figure:
    """Draws the `most` largest contributions of columns, beside those of the nodes that have these `names`.

    If `data` is a molecule, its atoms are coloured instead. `unit` says what the contributions add to.
    """
    figure = Figure(figsize=(11, max(4.0, 1.6 + 0.28 * most)), layout="constrained")
    left, right = figure.subplots(1, 2)
    _bars(left, list(columns), np.array(list(columns.values())), most, "Columns", unit)
    if data is not None and (molecule := smiles.parse(data.graph_data.get("smiles"))) is not None:
        _atoms(right, molecule, data, names, shares, unit)
    else:
        _bars(right, names, shares, most, "Nodes", unit)
    figure.suptitle(plain(title, 110))
    return figure


def _bars(axes: Axes, names: Sequence[str], values: np.ndarray, most: int, title: str, unit: str) -> None:
    shown = np.argsort(-np.abs(values), kind="stable")[:most][::-1]
    axes.barh(range(len(shown)), values[shown], color=[RAISES if each > 0 else LOWERS for each in values[shown]])
    axes.set_yticks(range(len(shown)), [plain(names[each], 32) for each in shown])
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.set(title=title, xlabel=f"added to {plain(unit, 50)}")
    axes.locator_params("x", nbins=5)


def _atoms(axes: Axes, molecule: object, data: GraphData, names: Sequence[str], shares: np.ndarray, unit: str) -> None:
    points, top = whole.molecule_layout(molecule), np.abs(shares).max() or 1
    lines = [*points[np.asarray(data.graph.edges)], *whole.extra_bond_lines(molecule, points)]
    axes.add_collection(LineCollection(lines, colors="0.45", linewidths=1, zorder=1))
    shrink = min(1, 12 / max(np.ptp(points, axis=0).max(), 1))
    dots = axes.scatter(
        points[:, 0], points[:, 1], 520 * shrink**2, shares, cmap="coolwarm", vmin=-1.3 * top, vmax=1.3 * top, zorder=2
    )
    for point, name in zip(points, names, strict=True) if len(points) <= MAX_NAMED_ATOMS else ():
        axes.annotate(name, point, ha="center", va="center_baseline", size=max(8 * shrink, 4.5))
    axes.set(title="Atoms", aspect="equal", adjustable="datalim")
    axes.margins(0.1)
    axes.set_axis_off()
    axes.figure.colorbar(dots, shrink=0.7, label=f"added to {plain(unit, 40)}")
