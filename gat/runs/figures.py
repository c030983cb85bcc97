"""Saving figures, and the learning curves."""

import warnings
from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from gat.errors import InputError
from gat.runs.report import Run
from gat.runs.scores import LOSS, Score
from gat.system.files import atomic


def check_format(path: Path) -> None:
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path.name} is no kind of image that can be written. End the name with .png, .svg or .pdf.")


def save(figure: Figure, path: Path) -> None:
    with atomic(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the font draws a box, which says as much
        figure.savefig(scratch, dpi=130)


def learning_curves(title: str, runs: list[Run], score: Score | None = None) -> Figure:
    """Draws the loss and the main score by epoch, with a training and a validation line for each run."""
    score = score or next(iter(runs[0].scores["test"]))
    figure, opacity = Figure(figsize=(10, 4), layout="constrained"), len(runs) ** -0.5
    for axes, shown in zip(figure.subplots(1, 2), (LOSS, score), strict=True):
        for run in runs:
            for key, colour in ((shown.name, "C0"), (shown.on_validation, "C1")):
                epochs = [number for number, scores in enumerate(run.history, 1) if key in scores]
                values = [run.history[number - 1][key] for number in epochs]
                axes.plot(epochs, values, colour, linewidth=1, alpha=opacity, marker="." if len(epochs) < 20 else "")
            axes.axvline(run.best_epoch, color="grey", linestyle=":", alpha=opacity)
        axes.set(xlabel="epoch", ylabel=shown.title)
        for handle in axes.legend(["training", "validation", "weights kept"]).get_lines():
            handle.set_alpha(1)
    figure.suptitle(title)
    return figure
