"""What we know of Keras's losses and metrics: which take class numbers, and which keep rows or columns apart."""

from typing import Any

import keras
from keras import losses, metrics

from gat.metrics import MicroF1
from gat.system import keras_hooks

BINARY = losses.binary_crossentropy, losses.binary_focal_crossentropy
BY_COLUMN = (
    *BINARY,
    *(losses.mean_squared_error, losses.mean_absolute_error, losses.huber, losses.log_cosh, losses.poisson),
    *(losses.mean_absolute_percentage_error, losses.mean_squared_logarithmic_error, metrics.binary_accuracy),
)
# Metrics that take a weight for each label as it is, unless they pick a class.
WEIGHING_EACH_LABEL = (
    *(MicroF1, metrics.AUC, metrics.Precision, metrics.Recall, metrics.RootMeanSquaredError, metrics.R2Score),
    *(metrics.TruePositives, metrics.TrueNegatives, metrics.FalsePositives, metrics.FalseNegatives),
)
MIXING_ROWS = losses.dice, losses.tversky, losses.circle


def function_of(given: Any) -> Any:
    """The function behind a loss's or a metric's name or wrapper, or else the thing itself."""
    if given in ("crossentropy", "ce"):  # Keras picks the kind by the labels' shape
        return losses.sparse_categorical_crossentropy
    given = losses.get(given) if isinstance(given, str) else given
    inner = keras_hooks.wrapped_function(given)
    return given if inner is given else function_of(inner)


def takes_classes(loss: Any) -> bool:
    """For such a loss, a negative label can only mean that there is none."""
    return function_of(loss) in (losses.sparse_categorical_crossentropy, *BINARY)


def is_users(given: Any) -> bool:
    """Whether a user wrote this loss, metric or method, or the function that it wraps."""
    parts = () if given is None or isinstance(given, str) else (given, function_of(given))
    return not all(getattr(each, "__module__", "").startswith(("keras.", "gat.")) for each in parts)


def scores_as_compiled(model: keras.Model) -> bool:
    """A model that computes its own loss or metrics may show them other things than its outputs."""
    return model.compiled and not any(map(is_users, (type(model).compute_loss, type(model).compute_metrics)))


def keeps_rows_apart(given: Any) -> bool:
    """As far as can be known without trying it."""
    return not is_users(given) and function_of(given) not in MIXING_ROWS


def weighs_each_label(metric: keras.Metric) -> bool:
    picks_a_class = getattr(metric, "class_id", None) is not None or getattr(metric, "top_k", None) is not None
    return isinstance(metric, WEIGHING_EACH_LABEL) and not picks_a_class
