"""Compiled metrics, wrapped so that they see only the rows that count."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.engine import kinds, logits
from gat.engine.output import Output, items_of
from gat.errors import InputError
from gat.losses import MeanAbsoluteScaledError
from gat.metrics import MeanAbsoluteScaledError as ScaledErrorMetric
from gat.system import keras_hooks


class MaskedMetric(keras.metrics.Metric):
    """Shows a metric only the rows that count. A weighted one also sees how much each counts."""

    def __init__(self, metric: Any, weighted: bool) -> None:
        inner = _as_metric(metric)
        super().__init__(name=metric if isinstance(metric, str) else inner.name)
        self.inner, self.weighted = inner, weighted
        keras_hooks.set_direction(self, keras_hooks.direction(inner))

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Output | Tensor = None) -> None:
        output = sample_weight if isinstance(sample_weight, Output) else None
        weights = output.weights if output else sample_weight
        if output:
            y_pred = logits.for_metric(self.inner, output.loss, y_pred)
        if weights is not None and not self.weighted:
            weights = ops.cast(ops.not_equal(weights, 0), "float32")
        if output and type(self.inner) is ScaledErrorMetric:
            weights = output.by_graph(weights)
        elif output and output.is_by_label and not kinds.weighs_each_label(self.inner):
            if not (kinds.is_users(self.inner) or kinds.function_of(self.inner) in kinds.BY_COLUMN):
                raise InputError(
                    f"The metric {self.name!r} takes a row's labels together, but some are masked or missing one by "
                    'one. Use one that takes them apart, such as "binary_accuracy", "mae", `AUC` or `MicroF1`.'
                )
            if isinstance(self.inner, keras.metrics.MeanMetricWrapper):
                y_true, y_pred = y_true[..., None], y_pred[..., None]
        self.inner.update_state(y_true, y_pred, sample_weight=weights)

    def result(self) -> Any:
        return self.inner.result()

    def reset_state(self) -> None:
        self.inner.reset_state()


def masked(metrics: Any, weighted_metrics: Any) -> Any:
    """Wraps both kinds of metric as one structure, since Keras shows the weights only to `weighted_metrics`."""
    return _both(_masked(metrics, weighted=False), _masked(weighted_metrics, weighted=True))


def _masked(metrics: Any, weighted: bool) -> Any:
    return metrics and keras.tree.map_structure(lambda each: each and MaskedMetric(each, weighted), metrics)


def _both(plain: Any, weighted: Any) -> Any:
    if not (plain and weighted):
        return plain or weighted or None
    if isinstance(plain, Mapping) and isinstance(weighted, Mapping):
        return {
            name: _both(items_of(plain.get(name, [])), items_of(weighted.get(name, [])))
            for name in {**plain, **weighted}
        }
    if any(isinstance(each, list | tuple) for each in (*plain, *weighted)) and len(plain) == len(weighted):
        return [
            _both(items_of(first or []), items_of(second or [])) for first, second in zip(plain, weighted, strict=True)
        ]
    plain, weighted = keras.tree.flatten(plain), keras.tree.flatten(weighted)
    for metric in weighted:
        if any(metric.name == each.name for each in plain):
            metric.name = f"weighted_{metric.name}"
    return plain + weighted


def _as_metric(given: Any) -> keras.Metric:
    if isinstance(given, MeanAbsoluteScaledError):  # Keras would wrap it in a mean that knows no graphs
        return ScaledErrorMetric(given.name)
    if isinstance(given, str) and given.lower() in ("accuracy", "acc"):
        keras_hooks.set_direction(metric := keras.metrics.MeanMetricWrapper(kinds.accuracy, given), "up")
        return metric
    if isinstance(metric := keras.metrics.get(given), keras.Metric):
        return metric
    name = getattr(metric, "name", None) or getattr(metric, "__name__", None) or type(metric).__name__.lower()
    if isinstance(metric, keras.Loss) and kinds.is_kerass(metric) and metric.reduction != "sum":
        metric = type(metric).from_config(metric.get_config() | {"reduction": None})  # or it would give one number
    wrapper = keras.metrics.MeanMetricWrapper(kinds.ByRow(metric), name.strip("<>"))
    keras_hooks.set_direction(wrapper, keras_hooks.direction(keras.metrics.MeanMetricWrapper(metric)))
    return wrapper
