"""The compiled losses and metrics, taken over the rows that count.

A row of weight 0 is hidden: it is masked, unlabelled or padding. Keras would still divide by it, would let its label
spoil a loss, and would show it to every metric that is not a weighted one.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from gat.errors import InputError
from gat.graph import Graph, Tensor
from gat.losses import MeanAbsoluteScaledError
from gat.metrics import MeanAbsoluteScaledError as ScaledErrorMetric
from gat.ops.pooling import weights_by_graph
from gat.system import keras_hooks

# Keras's losses of class numbers, for which a negative label can only mean that there is none.
BINARY = keras.losses.binary_crossentropy, keras.losses.binary_focal_crossentropy
OF_CLASSES = keras.losses.sparse_categorical_crossentropy, *BINARY
OF_EXCLUSIVE_CLASSES = keras.losses.categorical_crossentropy, keras.losses.categorical_focal_crossentropy


@dataclasses.dataclass(frozen=True)
class Output:
    """One output of a model, in a batch."""

    labels: Tensor
    predictions: Tensor
    weights: Tensor  # (rows,), or with the labels' own shape
    loss: Any  # as compiled
    graph: Graph | Tensor

    @property
    def count(self) -> Tensor:
        return ops.sum(ops.cast(self.weights != 0, "float32"))

    def covered(self) -> "Output":
        """With a row that counts copied over each hidden one, whose own values could make any loss NaN."""
        if self.labels.shape[0] == 0:
            return self
        counted = self.weights != 0
        first = ops.argmax(ops.cast(ops.reshape(counted, (-1,)), "int32"))

        def cover(array: Tensor) -> Tensor:
            row_shape = array.shape[len(counted.shape) :]
            copy = ops.stop_gradient(ops.take(ops.reshape(array, (-1, *row_shape)), first, axis=0))
            copy = ops.where(ops.any(counted), copy, ops.zeros_like(copy))
            return ops.where(counted[(..., *[None] * len(row_shape))], array, copy)

        return dataclasses.replace(self, labels=cover(self.labels), predictions=cover(self.predictions))

    def loss_weights(self) -> Tensor:
        """Weights under which Keras's reduction is one over the rows that count."""
        weights = self.weights
        if getattr(self.loss, "reduction", "mean") in ("mean", "sum_over_batch_size"):
            weights = weights * (ops.cast(ops.size(weights), "float32") / ops.maximum(self.count, 1.0))
        if isinstance(self.loss, MeanAbsoluteScaledError):
            return self.by_graph(weights)
        if isinstance(self.loss, keras.Loss) and type(self.loss).__call__ is not keras.Loss.__call__:
            return weights
        # Or a loss with a value for each column would take the rows' weights for the columns'.
        return weights[(..., *[None] * (len(self.predictions.shape) - len(weights.shape)))]

    def by_graph(self, weights: Tensor) -> Tensor:
        if len(weights.shape) > 1:
            raise InputError("The scaled error takes a weight for each row, and not one for each label.")
        return weights_by_graph(weights, self.graph)


class Objective:
    """What a model was compiled with. It is no Keras object, so a model does not track what it holds."""

    def __init__(self, loss: Any, metrics: Any, weighted_metrics: Any, output_names: list[str] | None) -> None:
        if isinstance(metrics, str) or isinstance(weighted_metrics, str):
            raise InputError('Give `metrics` as a list, such as ["accuracy"].')
        self.loss, self.output_names = loss, output_names
        self.given = {"metrics": metrics, "weighted_metrics": weighted_metrics}
        self.metrics = _both(_masked(metrics, weighted=False), _masked(weighted_metrics, weighted=True))
        self._gives_rows: dict[int, bool] = {}
        self.running_losses: dict[str, keras.Metric] = {}  # of each output, where there are several
        self.is_checked = self.padding_is_checked = False  # by `safeguards`
        self.steps: dict[type, Any] = {}  # the loop's compiled steps, which hold this objective

    def outputs(self, x: Any, y: Any, y_pred: Any, sample_weight: Any) -> list[Output | None]:
        """In the order of `self.each(y_pred, y_pred)`. None stands for an output without labels."""
        graph = next((each for each in _items(x) if isinstance(each, Graph)), None)
        columns = (self.each(given, y_pred) for given in (y, y_pred, sample_weight, self.loss))
        return [None if each[0] is None else self._output(graph, *each) for each in zip(*columns, strict=True)]

    def running_loss(self, name: str) -> keras.Metric:
        if name not in self.running_losses:
            self.running_losses[name] = keras.metrics.Mean(name)
        return self.running_losses[name]

    @property
    def takes_classes(self) -> bool:
        return any(_function(each) in OF_CLASSES for each in keras.tree.flatten(self.loss))

    def is_binary(self, output: str | int | None) -> bool:
        loss = self.loss
        if isinstance(loss, Mapping):
            loss = loss.get(output)
        elif isinstance(loss, list | tuple):
            loss = loss[output if isinstance(output, int) else 0]
        return _function(loss) in BINARY

    def shown(self, outputs: list[Output | None], y_pred: Any) -> tuple[Any, Any]:
        """Their labels and their predictions, each in the structure of the model's outputs."""
        predictions = [each.predictions if each else own for each, own in zip(outputs, _items(y_pred), strict=True)]
        return like_outputs([each and each.labels for each in outputs], y_pred), like_outputs(predictions, y_pred)

    def each(self, given: Any, y_pred: Any) -> list[Any]:
        """An item for each output, from a dictionary by name, a list in order, or one for all."""
        count = len(_items(y_pred))
        if isinstance(given, Mapping):
            names = list(y_pred) if isinstance(y_pred, Mapping) else self.output_names or []
            if not given.keys() <= set(names):
                raise InputError(
                    f"The model's outputs are named {names}, but it was given {list(given)}. "
                    "Return a dictionary from `call`, and use its keys for the labels, losses and weights."
                )
            return [given.get(name) for name in names]
        if isinstance(given, list | tuple) and len(given) != count and count > 1:
            raise InputError(f"The model has {count} outputs, but was given {len(given)} labels, losses or weights.")
        if isinstance(given, list | tuple) and isinstance(y_pred, Mapping):  # Keras takes those in sorted order
            return [given[sorted(y_pred).index(name)] for name in y_pred]
        return list(given[:count]) if isinstance(given, list | tuple) else [given] * count

    def _output(self, graph: Any, labels: Tensor, predictions: Tensor, weights: Tensor, loss: Any) -> Output:
        labels = ops.convert_to_tensor(labels)
        if None not in (labels.shape[0], predictions.shape[0]) and labels.shape[0] != predictions.shape[0]:
            raise InputError(
                f"The model gives {predictions.shape[0]} rows for {labels.shape[0]} labels. A label for each graph "
                'needs a pooling layer, and `graph_labels` or `GraphBatches(..., level="graph")`.'
            )
        ones = ops.ones(ops.shape(labels)[:1], "float32")
        weights = ones if weights is None else ops.cast(weights, "float32")
        if tuple(weights.shape[1:]) == (1,):
            weights = weights[:, 0]
        if len(weights.shape) > 1 and len(weights.shape) == len(predictions.shape):
            if _function(loss) in OF_EXCLUSIVE_CLASSES:
                raise InputError("A row's classes share one loss, so they take one weight. Mask whole rows.")
            labels, predictions = labels[..., None], predictions[..., None]  # or the loss would average the columns
        if tuple(labels.shape[len(weights.shape) :]) in ((), (1,)) and self._hides_negatives(loss, labels, predictions):
            classes = ops.cast(labels if len(labels.shape) == len(weights.shape) else labels[..., 0], "float32")
            weights = ops.where(classes < 0, 0.0, weights)
            is_sparse = isinstance(loss, keras.losses.SparseCategoricalCrossentropy)
            if is_sparse and (ignored := loss.get_config().get("ignore_class")) is not None:
                weights = ops.where(classes == ignored, 0.0, weights)
        return Output(labels, predictions, weights, loss, graph)

    def _hides_negatives(self, loss: Any, labels: Tensor, predictions: Tensor) -> bool:
        if _function(loss) in OF_CLASSES:
            return True
        whole = "int" in keras.backend.standardize_dtype(labels.dtype)
        if not (whole and len(predictions.shape) == 2 and predictions.shape[1] > 1) or isinstance(loss, str | None):
            return False
        if type(loss).__module__.startswith("gat."):
            return not isinstance(loss, MeanAbsoluteScaledError)
        if id(loss) not in self._gives_rows:  # a loss that gives one number must deal with −1 itself
            self._gives_rows[id(loss)] = _gives_rows(loss, labels, predictions)
        return self._gives_rows[id(loss)]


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
        if weights is not None and not self.weighted:
            weights = ops.cast(ops.not_equal(weights, 0), "float32")
        if output and isinstance(self.inner, ScaledErrorMetric):
            weights = output.by_graph(weights)
        self.inner.update_state(y_true, y_pred, sample_weight=weights)

    def result(self) -> Any:
        return self.inner.result()

    def reset_state(self) -> None:
        self.inner.reset_state()


def like_outputs(values: list[Any], y_pred: Any) -> Any:
    if isinstance(y_pred, Mapping):
        return dict(zip(y_pred, values, strict=True))
    return keras.tree.pack_sequence_as(y_pred, values) if isinstance(y_pred, list | tuple) else values[0]


def _items(nest: Any) -> list[Any]:
    if isinstance(nest, Mapping):
        return list(nest.values())
    return list(nest) if isinstance(nest, list | tuple) else [nest]


def _function(loss: Any) -> Any:
    if loss in ("crossentropy", "ce"):  # Keras picks the kind by the labels' shape
        return keras.losses.sparse_categorical_crossentropy
    return keras_hooks.wrapped_function(keras.losses.get(loss) if isinstance(loss, str) else loss)


def _gives_rows(loss: Any, labels: Tensor, predictions: Tensor) -> bool:
    if isinstance(loss, keras.Loss) and type(loss).call is keras.Loss.call:
        return False
    labels, predictions = ops.zeros_like(labels, predictions.dtype), ops.stop_gradient(predictions)
    return len(getattr(loss, "call", loss)(labels, predictions).shape) > 0


def _masked(metrics: Any, weighted: bool) -> Any:
    return metrics and keras.tree.map_structure(lambda each: each and MaskedMetric(each, weighted), metrics)


def _both(plain: Any, weighted: Any) -> Any:
    """One structure of metrics, since Keras shows the weights only to `weighted_metrics`."""
    if not (plain and weighted):
        return plain or weighted or None
    if isinstance(plain, Mapping) and isinstance(weighted, Mapping):
        return {
            name: _both(_items(plain.get(name, [])), _items(weighted.get(name, []))) for name in {**plain, **weighted}
        }
    if any(isinstance(each, list | tuple) for each in (*plain, *weighted)) and len(plain) == len(weighted):
        return [_both(_items(first or []), _items(second or [])) for first, second in zip(plain, weighted, strict=True)]
    plain, weighted = keras.tree.flatten(plain), keras.tree.flatten(weighted)
    for metric in weighted:
        metric.name = "weighted_" * any(metric.name == each.name for each in plain) + metric.name
    return plain + weighted


def _as_metric(given: Any) -> keras.Metric:
    if isinstance(given, MeanAbsoluteScaledError):  # Keras would wrap it in a mean that knows no graphs
        return ScaledErrorMetric(given.name)
    if isinstance(given, str) and given.lower() in ("accuracy", "acc"):
        keras_hooks.set_direction(metric := keras.metrics.MeanMetricWrapper(_accuracy, given), "up")
        return metric
    if isinstance(metric := keras.metrics.get(given), keras.Metric):
        return metric
    name = getattr(metric, "name", None) or getattr(metric, "__name__", None) or type(metric).__name__.lower()
    if isinstance(metric, keras.Loss) and metric.__module__.startswith("keras.") and metric.reduction != "sum":
        metric = type(metric).from_config(metric.get_config() | {"reduction": None})  # or it would give one number
    wrapper = keras.metrics.MeanMetricWrapper(_ByRow(metric), name.strip("<>"))
    keras_hooks.set_direction(wrapper, keras_hooks.direction(keras.metrics.MeanMetricWrapper(metric)))
    return wrapper


@dataclasses.dataclass(frozen=True)
class _ByRow:
    """A metric's function, whose one number for a batch stands for each row."""

    fn: Any

    def __call__(self, labels: Tensor, predictions: Tensor) -> Tensor:
        values = self.fn(labels, predictions)
        return values if len(values.shape) else ops.broadcast_to(values, ops.shape(predictions)[:1])


def _accuracy(labels: Tensor, predictions: Tensor) -> Tensor:
    """The kind that the shapes call for, as Keras chooses it."""
    if predictions.shape[-1] == 1 and len(predictions.shape) > 1:
        return keras.metrics.binary_accuracy(ops.reshape(labels, ops.shape(predictions)), predictions)
    if len(predictions.shape) == 1:
        return _accuracy(labels, predictions[:, None])
    if len(labels.shape) < len(predictions.shape) or labels.shape[-1] == 1:
        return keras.metrics.sparse_categorical_accuracy(labels, predictions)
    return keras.metrics.categorical_accuracy(labels, predictions)
