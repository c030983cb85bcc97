"""The tasks' figures."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from gat.errors import InputError
from gat.system.files import atomic
from gat.training.report import TITLES, Run


def check_format(path: Path) -> None:
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path.name} is no kind of image that can be written. End the name with .png, .svg or .pdf.")


def save(figure: Figure, path: Path) -> None:
    with atomic(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the font draws a box, which says as much
        figure.savefig(scratch, dpi=130)


def learning_curves(title: str, runs: list[Run], score: str | None = None) -> Figure:
    """The loss and the main score by epoch, a pair of lines for each run."""
    score = score or next(iter(runs[0].scores["test"]))
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("loss", score), strict=True):
        for run in runs:
            epochs = np.arange(1, len(run.history) + 1)
            for key, colour in ((name, "C0"), (f"val_{name}", "C1")):
                values = [epoch[key] for epoch in run.history]
                axes.plot(epochs, values, colour, linewidth=1, alpha=len(runs) ** -0.5, marker="." * (len(epochs) < 20))
            axes.axvline(run.best_epoch, color="grey", linestyle=":", alpha=len(runs) ** -0.5)
        axes.set(xlabel="epoch", ylabel=TITLES.get(name, name.replace("_", " ")).removesuffix(" (%)"))
        for handle in axes.legend(["training", "validation", "weights kept"]).get_lines():
            handle.set_alpha(1)
    figure.suptitle(title)
    return figure


def predicted_against_true(title: str, parts: dict[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """A panel for each named pair of true and predicted values."""
    figure = Figure(figsize=(4 * len(parts) + 0.5, 4.9), layout="constrained")
    for axes, (name, (true, predicted)) in zip(
        figure.subplots(1, len(parts), squeeze=False)[0], parts.items(), strict=True
    ):
        limits = 0, 1.05 * max(true.max(), predicted.max())
        axes.plot(limits, limits, color="grey", linewidth=1)
        axes.scatter(true, predicted, s=8, alpha=0.4, linewidths=0, rasterized=True)
        axes.set(title=name, xlabel="true", ylabel="predicted", xlim=limits, ylim=limits, aspect="equal")
    figure.suptitle(title)
    return figure


def attention_table(title: str, attention: np.ndarray) -> Figure:
    """A (queries, keys) matrix of attention, whose rows sum to 1."""
    figure = Figure(figsize=(5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(attention, cmap="Blues", vmin=0), label="attention")
    axes.set(xlabel="key", ylabel="query")
    axes.locator_params(integer=True)
    figure.suptitle(title)
    return figure
