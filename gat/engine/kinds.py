"""What we know of Keras's losses and metrics: which take class numbers, and which keep rows or columns apart."""

import dataclasses
from typing import Any

import keras
from keras import losses, metrics, ops

from gat.data.graph import Tensor
from gat.metrics import MicroF1
from gat.system import keras_hooks
from gat.system.built_in import built_in, is_built_in, overrides

KERAS_OWN = [each for module in (losses, metrics) for each in vars(module).values() if callable(each)]
BY_SHAPE = ("crossentropy", "ce")  # Keras picks the kind by the labels' shape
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


@dataclasses.dataclass(frozen=True)
class ByRow:
    """Wraps a metric's function, so that its one number for a batch stands for each row."""

    fn: Any

    def __call__(self, labels: Tensor, predictions: Tensor) -> Tensor:
        values = self.fn(labels, predictions)
        return values if len(values.shape) else ops.broadcast_to(values, ops.shape(predictions)[:1])


@built_in
def accuracy(labels: Tensor, predictions: Tensor) -> Tensor:
    """Computes the kind of accuracy that the shapes call for, as Keras chooses it."""
    if predictions.shape[-1] == 1:
        return metrics.binary_accuracy(ops.reshape(labels, ops.shape(predictions)), predictions)
    if len(labels.shape) < len(predictions.shape) or labels.shape[-1] == 1:
        return metrics.sparse_categorical_accuracy(labels, predictions)
    return metrics.categorical_accuracy(labels, predictions)


def function_of(given: Any) -> Any:
    """Returns the function behind a loss's or a metric's name or wrapper, or else the thing itself."""
    if given in BY_SHAPE:
        return losses.sparse_categorical_crossentropy
    given = losses.get(given) if isinstance(given, str) else given
    inner = keras_hooks.wrapped_function(given)
    return given if inner is given else function_of(inner)


def unwrapped(given: Any) -> Any:
    """Returns the function or the loss that a metric was made from, or else the thing itself."""
    is_wrapper = type(given) in (metrics.MeanMetricWrapper, ByRow)
    return unwrapped(keras_hooks.wrapped_function(given)) if is_wrapper else given


def name_of(loss: Any) -> str:
    return repr(loss if isinstance(loss, str) else getattr(loss, "name", None) or getattr(loss, "__name__", loss))


def takes_classes(loss: Any) -> bool:
    """Whether the loss is one for which a negative label can only mean that there is none."""
    return function_of(loss) in (losses.sparse_categorical_crossentropy, *BINARY)


def is_kerass(given: Any) -> bool:
    """Whether Keras offers this function, or this object's own class."""
    return any(each is given or each is type(given) for each in KERAS_OWN)


def is_users(given: Any) -> bool:
    """Whether a user wrote this loss or metric, or the function that it was made from."""
    given = unwrapped(given)
    return not (given is None or isinstance(given, str) or is_kerass(given) or is_built_in(given))


def scores_as_compiled(model: keras.Model) -> bool:
    """Whether the losses and metrics see the model's outputs. A model's own `compute_loss` may show them others."""
    return model.compiled and not (overrides(model, "compute_loss") or overrides(model, "compute_metrics"))


def keeps_rows_apart(given: Any) -> bool:
    """Whether this is known, without trying it, to score each row by itself."""
    return not is_users(given) and function_of(given) not in MIXING_ROWS


def weighs_each_label(metric: keras.Metric) -> bool:
    picks_a_class = getattr(metric, "class_id", None) is not None or getattr(metric, "top_k", None) is not None
    return isinstance(metric, WEIGHING_EACH_LABEL) and not picks_a_class
