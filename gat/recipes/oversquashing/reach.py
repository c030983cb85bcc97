"""The studies of width and of depth: how far a class can be carried."""

import functools
import itertools
import operator
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from rich.table import Table

from gat.datasets.transfer import least_distance
from gat.errors import InputError
from gat.recipes.oversquashing.common import MODELS, Model, Plot, checked_folder, conclude
from gat.recipes.oversquashing.transfer import CLASSES, Fitter
from gat.runs.options import Runs
from gat.runs.settings import Count, Range, Several, group
from gat.runs.sweep import Row, over_seeds, sweep

KEYS = "model", "width", "topology", "distance"
TITLES = {"clique-path": "CliquePath", "ring": "Ring", "crossed-ring": "CrossedRing"}
PAPER_DISTANCES, PAPER_WIDTHS = tuple(range(2, 16)), (1, 2, 4, 8, 16, 32, 64)

Distance = Annotated[int, Range(at_least=2, at_most=64)]
Units = Annotated[int, Range(at_least=1, at_most=1024)]


@group
class Transfer:
    """The graphs to carry a class across."""

    grid: Literal["coarse", "paper"] = "coarse"
    """The default distances and widths. The paper's, with its --runs 3, takes many hours."""
    distances: Several[Distance] | None = None
    """The hops from the source to the target, which are also the numbers of layers. The paper's are 2 to 15."""
    topologies: Several[Literal["clique-path", "ring", "crossed-ring"]] = ("clique-path", "ring", "crossed-ring")
    """The shapes of graph to compare."""
    epochs: Count = 100
    """The most epochs in a run, each of 5,000 graphs."""


@group
class Width:
    """Train one model over the distance, at several widths."""

    task: ClassVar[str] = "oversquashing-width"
    widths: Several[Units] | None = None
    """The widths of the hidden layers. The paper's are 1, 2, 4, … 64."""
    model: Model = "gcn"
    """The kind of layer."""
    transfer: Transfer = Transfer()
    plot: Plot = None
    run: Runs = Runs()

    def curves(self) -> dict[tuple[Model, int], str]:
        widths = self.widths or (PAPER_WIDTHS if self.transfer.grid == "paper" else (4, 16, 64))
        return {(self.model, width): f"width {width}" for width in widths}


@group
class Depth:
    """Train each of the four models over the distance."""

    task: ClassVar[str] = "oversquashing-depth"
    models: Several[Model] = ("gcn", "gat", "sage", "gin")
    """The kinds of layer to compare."""
    units: Units = 64
    """The width of the hidden layers."""
    transfer: Transfer = Transfer()
    plot: Plot = None
    run: Runs = Runs()

    def curves(self) -> dict[tuple[Model, int], str]:
        return {(model, self.units): MODELS[model] for model in self.models}


def study(flags: Width | Depth) -> None:
    out, curves, transfer = checked_folder(flags), flags.curves(), flags.transfer
    distances = sorted(set(transfer.distances or (PAPER_DISTANCES if transfer.grid == "paper" else (3, 6, 9, 12))))
    jobs: list[Row] = [
        {"model": model, "width": width, "distance": distance, "topology": topology, "seed": seed}
        for (model, width), distance, topology, seed in itertools.product(
            curves, distances, transfer.topologies, flags.run.seeds
        )
        if distance >= least_distance(topology)
    ]
    if not jobs:
        raise InputError("CliquePath starts at distance 3. Give larger --distances.")
    fitter = functools.lru_cache(maxsize=1)(Fitter)

    def work(model: Model, width: int, distance: int, topology: str, seed: int) -> tuple[list[Row], str]:
        accuracy, epochs = fitter(model, width, distance).fit(topology, seed, transfer.epochs)
        return [{"accuracy": accuracy, "epochs": epochs}], f"accuracy {accuracy:.1f} after {epochs} epochs"

    rows = sweep(out, flags.task, {"epochs": transfer.epochs}, jobs, ("accuracy", "epochs"), work)
    summary = [
        row | {"mean": row["mean"]["accuracy"], "std": row["std"]["accuracy"]}
        for row in sorted(over_seeds(rows, KEYS, ["accuracy"]), key=operator.itemgetter(*KEYS))
    ]
    topologies = list(dict.fromkeys(job["topology"] for job in jobs))
    table = Table(
        "", *(TITLES[each] for each in topologies), title="The farthest distance up to which all runs are right"
    )
    for key, label in curves.items():
        table.add_row(label, *(str(reach(_curve(summary, key, each)) or "none") for each in topologies))
    conclude(flags, out, table, summary, draw(summary, curves, topologies, flags))


def reach(curve: list[Row]) -> int:
    """Returns the farthest distance up to which all runs are right, or 0."""
    return max((row["distance"] for row in itertools.takewhile(lambda row: row["mean"] == 1, curve)), default=0)


def _curve(summary: list[Row], key: tuple[Model, int], topology: str) -> list[Row]:
    return [row for row in summary if (row["model"], row["width"], row["topology"]) == (*key, topology)]


def draw(summary: list[Row], curves: dict[tuple[Model, int], str], topologies: list[str], flags: Any) -> Figure:
    """Draws accuracy by distance, with a panel for each topology (width) or for each model (depth)."""
    by_width = isinstance(flags, Width)
    panels, lines = (topologies, list(curves)) if by_width else (list(curves), topologies)
    colours = colormaps["viridis"](np.linspace(0.85, 0, len(lines))) if by_width else ["C3", "C0", "C2"]
    names: dict[Any, str] = {**TITLES, **curves}
    figure = Figure(figsize=(1.8 + 3.1 * len(panels), 3.5), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True):
        for line, colour, marker in zip(lines, colours, itertools.cycle("os^Dv"), strict=False):
            curve = _curve(summary, *((line, panel) if by_width else (panel, line)))  # type: ignore[arg-type]
            x, mean, std = (np.array([row[name] for row in curve]) for name in ("distance", "mean", "std"))
            axes.plot(x, mean, color=colour, marker=marker, fillstyle="none", label=names[line])
            axes.fill_between(x, mean - std, np.minimum(mean + std, 1), color=colour, alpha=0.12, linewidth=0)
        axes.axhline(1 / CLASSES, color="grey", linestyle=":", label="chance")
        axes.set(title=names[panel], xlabel="distance, and layers", ylim=(0, 1.05))
        axes.set_xticks(sorted({row["distance"] for row in summary}))
    figure.axes[0].set_ylabel("accuracy")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    what = MODELS[flags.model] if by_width else f"width {flags.units}"
    seeds = f"mean ± deviation of {flags.run.runs} seeds" if flags.run.runs > 1 else "one seed"
    figure.suptitle(f"Graph transfer, {what}: {seeds}")
    return figure
