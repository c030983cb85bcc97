"""The loss and the predictions of any mix of class and number columns, whose outputs lie side by side."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special
from keras import ops

from gat.data.graph import Tensor
from gat.runs.scores import Score
from gat.system.built_in import built_in
from gat.tables.targets import Target

LABEL_LOSS = Score("label_loss", "label loss", better="lower")  # the loss without the penalty on the weights


class Prediction(NamedTuple):
    values: np.ndarray  # (N, targets): class numbers, or numbers in their own units
    probabilities: list[np.ndarray]  # for each target, (N, classes), or (N, 0) for a number

    @classmethod
    def of(cls, estimates: Sequence[np.ndarray], targets: Sequence[Target]) -> "Prediction":
        """From each target's (N, classes) probabilities, or its (N, 1) numbers. A row of NaN is no prediction."""
        pairs = list(zip(estimates, targets, strict=True))
        values = [each.argmax(axis=1) + 0 * each[:, 0] if target.classes else each[:, 0] for each, target in pairs]
        return cls(np.stack(values, axis=1), [each if target.classes else each[:, :0] for each, target in pairs])

    def at(self, rows: np.ndarray) -> "Prediction":
        return Prediction(self.values[rows], [each[rows] for each in self.probabilities])


def slots(targets: Sequence[Target]) -> list[np.ndarray]:
    """Returns the columns of the outputs that each target has."""
    widths = [target.width for target in targets]
    return np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])


def as_goals(labels: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
    """(N, 2 · targets): each class number or standardised number, and then 1 for each that is known."""
    scaled = (labels - [target.centre for target in targets]) / [target.scale for target in targets]
    return np.hstack([np.nan_to_num(scaled), np.isfinite(labels)]).astype(np.float32)


def loss(targets: Sequence[Target]) -> Callable[[Tensor, Tensor], Tensor]:
    """Each node's mean over the targets of cross-entropy, or for numbers of Huber's loss."""
    places, alike = slots(targets), dict[int, list[int]]()
    for index, target in enumerate(targets):
        alike.setdefault(target.width, []).append(index)

    @built_in
    def table_loss(goals: Tensor, outputs: Tensor) -> Tensor:
        total = 0.0
        for width, indices in alike.items():
            wanted, known = (ops.take(half, np.array(indices), axis=1) for half in ops.split(goals, 2, axis=1))
            given = ops.take(outputs, np.concatenate([places[index] for index in indices]), axis=1)
            if width == 1:
                errors = ops.abs(given - wanted)
                errors = ops.where(errors < 1, errors * errors, 2 * errors - 1)
            else:
                logs = ops.log_softmax(ops.reshape(given, (-1, len(indices), width)))
                errors = -ops.take_along_axis(logs, ops.cast(wanted, "int32")[:, :, None], axis=2)[:, :, 0]
            total = total + ops.sum(errors * known, axis=1)
        return total / len(targets)

    return table_loss


def by_target(table: np.ndarray, targets: Sequence[Target]) -> list[np.ndarray]:
    return [table[:, own] for own in slots(targets)]


def estimates(outputs: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
    """Returns a network's outputs as probabilities, or as amounts in their own units."""
    parts = zip(by_target(outputs.astype(np.float64), targets), targets, strict=True)
    return np.hstack(
        [scipy.special.softmax(own, axis=1) if each.classes else own * each.scale + each.centre for own, each in parts]
    )


def as_estimates(prediction: Prediction, targets: Sequence[Target]) -> np.ndarray:
    parts = zip(prediction.probabilities, prediction.values.T, targets, strict=True)
    return np.hstack([chances if target.classes else values[:, None] for chances, values, target in parts])


def decided(table: np.ndarray, targets: Sequence[Target], thresholds: Sequence[float | None] = ()) -> Prediction:
    """Returns the prediction for some estimates. A target with a threshold gets its second class above that."""
    prediction = Prediction.of(by_target(table, targets), targets)
    for number, threshold in enumerate(thresholds):
        if threshold is not None:
            chances = prediction.probabilities[number][:, 1]
            prediction.values[:, number] = np.where(np.isnan(chances), np.nan, chances > threshold)
    return prediction


def decode(outputs: np.ndarray, targets: Sequence[Target]) -> Prediction:
    return decided(estimates(outputs, targets), targets)


def usual(labels: np.ndarray, targets: Sequence[Target]) -> Prediction:
    """One row: the best guess that knows only these labels, which is the commonest class or the median."""
    estimates = []
    for values, target in zip(labels.T, targets, strict=True):
        known = values[np.isfinite(values)]
        if target.classes:
            estimates.append(np.bincount(known.astype(int), minlength=target.width)[None] / max(len(known), 1))
        else:
            estimates.append(np.full((1, 1), np.median(known) if len(known) else target.centre))
    return Prediction.of(estimates, targets)


def pooled(labels: np.ndarray, targets: Sequence[Target], gather: Callable[[np.ndarray], np.ndarray]) -> Prediction:
    """The mean of the labels that `gather` sums for each row, and of one further label that is the mean of all."""
    estimates = []
    for values, target in zip(labels.T, targets, strict=True):
        known = np.isfinite(values)[:, None]
        amounts = (
            1.0 * (values[:, None] == np.arange(target.width)) if target.classes else np.nan_to_num(values)[:, None]
        )
        estimates.append((gather(amounts) + amounts.sum(axis=0) / max(known.sum(), 1)) / (gather(1.0 * known) + 1))
    return Prediction.of(estimates, targets)
