"""The loss, predictions and scores of any mix of class and number columns, whose outputs lie side by side."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special
from keras import ops

from gat.graph import Tensor
from gat.tables.targets import Target
from gat.tasks.scores import ACCURACY, MAE, MICRO_F1
from gat.training.scores import Score, Scores

MAX_SCORED_APART = 12
LABEL_LOSS = Score("label_loss", "label loss", better="lower")  # the loss without the penalty on the weights


class Prediction(NamedTuple):
    values: np.ndarray  # (N, targets): class numbers, or numbers in their own units
    confidence: np.ndarray  # the predicted class's probability; NaN for a number


def _slots(targets: Sequence[Target]) -> list[np.ndarray]:
    widths = [target.width for target in targets]
    return np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])


def as_goals(labels: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
    """(N, 2 · targets): each class number or standardised number, and then 1 for each that is known."""
    scaled = (labels - [target.centre for target in targets]) / [target.scale for target in targets]
    return np.hstack([np.nan_to_num(scaled), np.isfinite(labels)]).astype(np.float32)


def loss(targets: Sequence[Target]) -> Callable[[Tensor, Tensor], Tensor]:
    """Each node's mean over the targets of cross-entropy, or for numbers of Huber's loss."""
    slots, alike = _slots(targets), dict[int, list[int]]()
    for index, target in enumerate(targets):
        alike.setdefault(target.width, []).append(index)

    def table_loss(goals: Tensor, outputs: Tensor) -> Tensor:
        total = 0.0
        for width, indices in alike.items():
            wanted, known = (ops.take(half, np.array(indices), axis=1) for half in ops.split(goals, 2, axis=1))
            given = ops.take(outputs, np.concatenate([slots[index] for index in indices]), axis=1)
            if width == 1:
                errors = ops.abs(given - wanted)
                errors = ops.where(errors < 1, errors * errors, 2 * errors - 1)
            else:
                logs = ops.log_softmax(ops.reshape(given, (-1, len(indices), width)))
                errors = -ops.take_along_axis(logs, ops.cast(wanted, "int32")[:, :, None], axis=2)[:, :, 0]
            total = total + ops.sum(errors * known, axis=1)
        return total / len(targets)

    return table_loss


def decode(outputs: np.ndarray, targets: Sequence[Target]) -> Prediction:
    values, confidence = np.full((2, len(outputs), len(targets)), np.nan)
    for index, (target, slot) in enumerate(zip(targets, _slots(targets), strict=True)):
        part = outputs[:, slot].astype(np.float64)
        if target.classes:
            values[:, index], confidence[:, index] = part.argmax(axis=1), scipy.special.softmax(part, 1).max(axis=1)
        else:
            values[:, index] = part[:, 0] * target.scale + target.centre
    return Prediction(values, confidence)


def usual_values(labels: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
    """(targets,): the best guess that knows nothing of a node, which is the commonest class or the median."""
    known = [column[np.isfinite(column)] for column in labels.T]
    return np.array(
        [
            np.bincount(values.astype(int), minlength=1).argmax()
            if target.classes
            else np.median(values if len(values) else 0)
            for values, target in zip(known, targets, strict=True)
        ]
    )


def scores(predicted: np.ndarray, labels: np.ndarray, targets: Sequence[Target]) -> Scores:
    """Pooled over the known labels: accuracy of classes, micro-F1 of several yes-or-no columns, MAE of numbers."""
    known, classes = np.isfinite(labels), np.array([bool(target.classes) for target in targets])
    flags = known & np.array([target.is_yes_or_no for target in targets])
    results = {}
    if sum(target.is_yes_or_no for target in targets) > 1:
        hits = (predicted * labels)[flags].sum()
        results[MICRO_F1] = float(2 * hits / max((predicted + labels)[flags].sum(), 1))
    if (known & classes).any():
        results[ACCURACY] = float((predicted == labels)[known & classes].mean())
    if (known & ~classes).any():
        results[MAE] = float(np.abs(predicted - labels)[known & ~classes].mean())
    return results


def scores_apart(predicted: np.ndarray, labels: np.ndarray, targets: Sequence[Target]) -> dict[str, Scores]:
    """Each column's own score, where there are a few."""
    if not 1 < len(targets) <= MAX_SCORED_APART:
        return {}
    return {f"test: {each.column}": scores(predicted[:, [i]], labels[:, [i]], [each]) for i, each in enumerate(targets)}


def as_columns(ids: Sequence[str], prediction: Prediction, targets: Sequence[Target]) -> dict[str, Sequence[str]]:
    columns: dict[str, Sequence[str]] = {"id": ids}
    for target, values, confidence in zip(targets, prediction.values.T, prediction.confidence.T, strict=True):
        prefix = f"{target.column}_" * (len(targets) > 1)
        columns[f"{prefix}prediction"] = [as_text(value, target) for value in values]
        columns[f"{prefix}confidence"] = [f"{each:.4f}" if target.classes else "" for each in confidence]
    return columns


def as_text(value: float, target: Target) -> str:
    if target.classes:
        return target.classes[int(value)]
    return np.format_float_positional(value, max(0, 4 - int(np.floor(np.log10(target.scale)))), trim="-")
