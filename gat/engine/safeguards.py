"""Refusing, before a model trains, a loss or metric that would let hidden rows through."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from gat.engine import kinds
from gat.engine.interface import Model
from gat.engine.masked_metrics import MaskedMetric
from gat.engine.output import Output
from gat.errors import InputError
from gat.system import keras_hooks


def check_objective(model: Model, batch: tuple[Any, ...], by_label: bool = False) -> None:
    """Gives the hidden rows of a batch two sets of values, and refuses a loss or metric that tells them apart."""
    objective = model.engine.objective
    if (check := "labels" if by_label else "rows") not in objective.checks_passed and kinds.scores_as_compiled(model):
        metrics = [each for each in keras.tree.flatten(objective.metrics) if each and not _is_trusted(each.inner)]
        if metrics or not all(map(_is_trusted, keras.tree.flatten(objective.loss))):
            _try_objective(model, batch, metrics)
    objective.checks_passed.add(check)


def _try_objective(model: Model, batch: tuple[Any, ...], metrics: list[MaskedMetric]) -> None:
    objective, random = model.engine.objective, np.random.default_rng(0)
    specs = keras_hooks.traced_output(model, batch[0])

    def draw(spec: Any) -> Any:
        return ops.convert_to_tensor(random.uniform(0.05, 0.95, spec.shape).astype("float32"))

    first, second = (
        objective.outputs(batch[0], batch[1], keras.tree.map_structure(draw, specs), batch[2]) for _ in range(2)
    )
    own_metrics = [objective.metrics] if len(first) == 1 else objective.each(objective.metrics, specs)
    for output, other, own in zip(first, second, own_metrics, strict=True):
        if output is None or other is None or output.labels.shape[0] < 2:
            continue
        if output.is_by_label and kinds.is_users(output.loss) and _mixes_columns(output.covered()):
            raise InputError(
                f"The loss {kinds.name_of(output.loss)} does not treat the columns alike and apart, but some "
                "labels are masked or missing one by one. Mask whole rows, and weigh columns by a `sample_weight` of "
                "the labels' shape."
            )
        versions = _versions(output, other.predictions)
        if not _is_trusted(output.loss) and _differs(_loss_value, output.loss, versions):
            raise InputError(
                f"The loss {kinds.name_of(output.loss)} mixes the rows, so masked nodes and padding would reach it. "
                "Make it return a value for each row, as `ops.mean((y - p) ** 2, axis=-1)` does, or subclass "
                "`keras.Loss` and use `sample_weight` in its `__call__`."
            )
        for metric in keras.tree.flatten(own):
            if any(metric is each for each in metrics) and _differs(_metric_value, metric, versions):
                raise InputError(
                    f"The metric {metric.name!r} would count masked nodes and padding. Make its function return a "
                    "value for each row, or make its `update_state` use `sample_weight`."
                )


def _is_trusted(given: Any) -> bool:
    inner = keras_hooks.wrapped_function(keras_hooks.wrapped_function(given))
    is_summed_metric = isinstance(given, keras.Metric) and getattr(inner, "reduction", None) == "sum"
    return kinds.keeps_rows_apart(given) and not is_summed_metric


def _mixes_columns(output: Output) -> bool:
    """Whether a loss on whole rows is neither the mean nor the sum of that loss on each label alone."""
    labels, predictions = ops.cast(output.labels, "float32"), output.predictions
    loss = keras.losses.get(output.loss)
    call = loss.call if isinstance(loss, keras.Loss) else loss
    if isinstance(loss, keras.Loss) and type(loss).call is keras.Loss.call:
        return False  # it applies the weights itself
    pairs = (labels, predictions), (labels[..., None], predictions[..., None])
    whole, apart = (ops.convert_to_numpy(call(*pair)).reshape(len(labels), -1) for pair in pairs)
    return not any(np.allclose(whole.mean(axis=1), each(apart, axis=1), rtol=1e-4) for each in (np.mean, np.sum))


def _versions(output: Output, other_predictions: Any) -> list[Output]:
    """Returns the output twice, and once with other values in its hidden rows. If none is hidden, the last one is."""
    weights = ops.convert_to_numpy(output.weights).copy()
    if weights.all():
        weights[-1] = 0
    output = dataclasses.replace(output, weights=ops.convert_to_tensor(weights)).covered()
    hidden = (weights == 0)[(..., *[None] * (len(output.predictions.shape) - weights.ndim))]
    other = ops.where(hidden, ops.reshape(other_predictions, output.predictions.shape), output.predictions)
    labels, counted = ops.convert_to_numpy(output.labels).copy(), weights != 0
    labels[~counted] = np.resize(labels[counted][::-1], labels[~counted].shape)
    return [output, output, dataclasses.replace(output, predictions=other, labels=ops.convert_to_tensor(labels))]


def _differs(value: Callable[[Any, Output], Any], thing: Any, versions: list[Output]) -> bool:
    first, again, other = (
        np.concatenate([ops.convert_to_numpy(each).ravel() for each in keras.tree.flatten(value(thing, version))])
        for version in versions
    )
    repeats = np.array_equal(first, again)  # one that draws random numbers cannot be judged
    return repeats and not np.allclose(first, other, rtol=1e-6, atol=0)


def _loss_value(loss: Any, output: Output) -> Any:
    loss, output = keras.losses.get(loss), output.by_column()
    return (loss if isinstance(loss, keras.Loss) else _FunctionLoss(loss))(
        output.labels, output.predictions, output.loss_weights()
    )


def _metric_value(metric: MaskedMetric, output: Output) -> Any:
    metric.reset_state()
    metric.update_state(output.labels, output.predictions, output)
    value = metric.result()
    value = keras.tree.map_structure(lambda each: np.array(ops.convert_to_numpy(each)), value)
    metric.reset_state()
    return value


class _FunctionLoss(keras.Loss):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(name="loss")
        self.function = function

    def call(self, y_true: Any, y_pred: Any) -> Any:
        if len(y_true.shape) == 1 and tuple(y_pred.shape[1:]) == (1,):  # as Keras's own wrapper has it
            y_true = y_true[:, None]
        elif len(y_pred.shape) == 1 and tuple(y_true.shape[1:]) == (1,):
            y_pred = y_pred[:, None]
        return self.function(y_true, y_pred)
