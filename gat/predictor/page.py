"""`report.html`: one page on a trained model, which needs no other file and holds none of the user's rows."""

import base64
import html
import io
from collections.abc import Sequence

import numpy as np
import scipy.special
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gat.predictor.objective import Prediction
from gat.predictor.results import Results, html_table, paragraphs
from gat.predictor.serving.served import LINK
from gat.runs.report import Run
from gat.runs.scores import Score
from gat.tables.targets import Target
from gat.tables.texts import listed, quoted

MAX_BINS, ROWS_TO_A_BIN, CURVE_POINTS, MAX_LISTED, MAX_LIST = 10, 20, 200, 40, 50
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1, p, td { overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
.verdict { background: #f2f6fb; border-left: 4px solid #1f77b4; padding: 0.2rem 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.25rem 0.8rem; text-align: right; border-bottom: 1px solid #eee }
th:first-child, td:first-child { text-align: left }
.scores tr:nth-child(2) { font-weight: bold }
.bar { background: #1f77b4; height: 0.8rem }
img { width: 100% }
"""
HALVES = (
    "Half of the validation rows chose the epoch, the blend and any threshold. The other half set the intervals and "
    "sets, which hold at their rate for rows that are drawn as those were. A split by time, scaffold or group does not "
    "promise that. The test rows chose nothing."
)
MARGIN = "The lead's margin of error covers the luck of the test rows 95% of the time."
CURVES = (
    "These are from the first run. The left shows how the network learned, and the others the model on the test rows. "
    "In a plot of calibration, a good model's points lie on the dotted line."
)


def page(
    results: Results, run: Run, watch: Score, prediction: Prediction, labels: np.ndarray, targets: Sequence[Target]
) -> str:
    """Returns the page. The prediction and the labels are those of the first run's test rows."""
    title = html.escape(f"Predicting {results.title}")
    data = [f"{sum(results.counts.values()):,} {results.rows} were split.", *map(_on_label, targets)]
    data.append(
        f"The model reads {listed(results.features, MAX_LISTED)}." if results.features else "The model reads no column."
    )
    several = f" They are for the label {quoted(targets[0].column)}." if targets[1:] else ""
    is_calibrated = any("coverage" in each for each in results.uncertainty.values())
    sections = {
        "Data and split": paragraphs([" ".join(data), *results.split_line(), *([HALVES] if is_calibrated else [])]),
        "Test scores": f'<div class="scores">{html_table(*results.cells())}</div>{paragraphs([MARGIN])}',
        "Curves and calibration": paragraphs([CURVES + several]) + _picture(run, watch, prediction, labels, targets[0]),
        "The columns that mattered": _ranking(results),
    }
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{STYLE}</style></head><body><h1>{title}</h1>"
        f'<div class="verdict">{paragraphs(results.verdict())}</div>'
        f"{''.join(f'<h2>{heading}</h2>{body}' for heading, body in sections.items())}</body></html>\n"
    )


def _on_label(target: Target) -> str:
    if target == LINK:
        return "Each held-out pair is ranked against pairs that are wrong."
    if target.classes:
        return f"The label {quoted(target.column)} has the classes {listed(target.classes)}."
    return f"The label {quoted(target.column)} is an amount, of about {target.centre:.4g} ± {target.scale:.4g}."


def _ranking(results: Results) -> str:
    sentence, rows = results.ranking()
    top, cells = max([*results.importance.values(), 1e-12]), []
    for (name, text), fall in zip(rows, results.importance.values(), strict=True):
        bar = f'<div class="bar" style="width: {20 * max(fall, 0) / top:.1f}rem"></div>'
        cells.append(f"<tr><td>{html.escape(name)}</td><td>{text}</td><td>{bar}</td></tr>")
    return f"{paragraphs([sentence])}<table>{''.join(cells)}</table>"


def _picture(run: Run, watch: Score, prediction: Prediction, labels: np.ndarray, target: Target) -> str:
    """Returns the curves as an image within the page. None of the user's text is in it."""
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    learning, curve, calibration = figure.subplots(1, 3)
    for key, name in ((watch.name, "training"), (watch.on_validation, "validation")):
        if points := [(epoch, each[key]) for epoch, each in enumerate(run.history, 1) if key in each]:
            learning.plot(*zip(*points, strict=True), label=name)
    learning.axvline(run.best_epoch, color="grey", linestyle=":", label="weights kept")
    learning.set(title="Learning", xlabel="epoch", ylabel=watch.title)
    learning.legend()

    known = np.isfinite(labels[:, 0])
    true, values, chances = labels[known, 0], prediction.values[known, 0], prediction.probabilities[0][known]
    if not len(true):
        curve.set(title="No test row has this label")
    elif target == LINK and prediction.values.shape[1] > 1:  # its second column holds ranks
        _hits(curve, prediction.values[:, 1])
        if true.all():
            calibration.remove()
        else:
            _calibration(calibration, scipy.special.expit(values), true, "score", "share that are links")
    elif target == LINK:
        _precision_and_recall(curve, values, true == 1)
        _calibration(calibration, scipy.special.expit(values), true, "score", "share that are links")
    elif not target.classes:
        shares = np.linspace(0, 0.98, CURVE_POINTS)
        curve.plot(np.quantile(np.abs(values - true), shares), shares)
        curve.set(title="Errors", xlabel="size of the error", ylabel="share of the rows within it", ylim=(0, 1))
        _calibration(calibration, values, true, "mean prediction", "mean label")
    elif target.positive:
        positive = target.classes.index(target.positive)
        _precision_and_recall(curve, chances[:, positive], true == positive)
        _calibration(calibration, chances[:, positive], true == positive, "probability", "share that are positive")
    else:
        is_right = (values == true)[np.argsort(-chances.max(axis=1), kind="stable")]
        _line(curve, np.arange(1, len(true) + 1) / len(true), np.cumsum(is_right) / np.arange(1, len(true) + 1))
        curve.set(title="The surest rows first", xlabel="share of the rows", ylabel="accuracy")
        _calibration(calibration, chances.max(axis=1), values == true, "confidence", "accuracy")
    figure.savefig(stream := io.BytesIO(), format="png", dpi=130)
    source = f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
    return f'<img src="{source}" alt="The learning curve, a curve of the test rows, and the calibration">'


def _precision_and_recall(axes: Axes, scores: np.ndarray, is_positive: np.ndarray) -> None:
    from sklearn.metrics import precision_recall_curve

    if is_positive.any():
        precision, recall, _ = precision_recall_curve(is_positive, scores)
        _line(axes, recall[:-1], precision[:-1])
    axes.set(title="Precision and recall", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))


def _hits(axes: Axes, ranks: np.ndarray) -> None:
    ranks, lengths = np.sort(ranks[~np.isnan(ranks)]), np.arange(1, MAX_LIST + 1)
    axes.plot(lengths, np.searchsorted(ranks, lengths, "right") / len(ranks))
    axes.set(title="Lists of targets", xlabel="length of the list", ylabel="share of the true targets in it", ylim=0)


def _line(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    shown = np.unique(np.linspace(0, len(x) - 1, CURVE_POINTS).astype(int))
    axes.plot(x[shown], y[shown])


def _calibration(axes: Axes, predicted: np.ndarray, true: np.ndarray, said: str, seen: str) -> None:
    """Each point is the mean of a tenth of the rows, or of more where they are few."""
    bins = np.array_split(np.argsort(predicted), np.clip(len(true) // ROWS_TO_A_BIN, 1, MAX_BINS))
    means = np.array([(predicted[rows].mean(), true[rows].mean()) for rows in bins])
    axes.plot(*[[means.min(), means.max()]] * 2, color="grey", linestyle=":")
    axes.plot(*means.T, marker="o")
    axes.set(title="Calibration", xlabel=said, ylabel=seen)
