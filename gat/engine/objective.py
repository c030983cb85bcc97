"""The compiled losses and metrics, taken over the rows that count.

A row of weight 0 is hidden: it is masked, unlabelled or padding. Keras would still divide by it, would let its label
spoil a loss, and would show it to every metric that is not a weighted one.
"""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.engine import kinds
from gat.engine.masked_metrics import masked
from gat.engine.output import Output, items_of
from gat.errors import InputError
from gat.losses import MeanAbsoluteScaledError
from gat.ops import scaled_error
from gat.system.built_in import is_built_in


class Objective:
    """What a model was compiled with. It is no Keras object, so a model does not track what it holds."""

    def __init__(self, loss: Any, metrics: Any, weighted_metrics: Any, output_names: list[str] | None) -> None:
        if isinstance(metrics, str) or isinstance(weighted_metrics, str):
            raise InputError('Give `metrics` as a list, such as ["accuracy"].')
        self.loss, self.output_names = loss, output_names
        self.given = {"metrics": metrics, "weighted_metrics": weighted_metrics}
        self.metrics = masked(metrics, weighted_metrics)
        inner = [each.inner for each in keras.tree.flatten(self.metrics) if each]
        self._has_users = any(map(kinds.is_users, [*keras.tree.flatten(loss), *inner]))
        self._gives_rows: dict[int, bool] = {}
        self.running_losses: dict[str, keras.Metric] = {}  # of each output, where there are several
        self.checks_passed: set[str] = set()  # by `safeguards` and `output_checks`
        self.output_specs: Any = None  # the model's symbolic outputs, once a check has needed them
        self.weight_ranks: set[tuple[int, ...]] = set()  # of the datasets so far
        self.steps: dict[type, Any] = {}  # the loop's compiled steps, which hold this objective

    def outputs(self, x: Any, y: Any, y_pred: Any, sample_weight: Any) -> list[Output | None]:
        """Returns the outputs in the order of `self.each(y_pred, y_pred)`. None stands for an output without labels."""
        graph = _graph_of(x)
        columns = (self.each(given, y_pred) for given in (y, y_pred, sample_weight, self.loss))
        found = list(zip(*columns, strict=True))
        if any(labels is None and loss is not None for labels, *_, loss in found):
            raise InputError(
                "Each loss needs labels. Give the `GraphData` its `labels`, or pass them after the inputs."
            )
        return [None if each[0] is None else self._output(graph, *each) for each in found]

    def scope(self, x: Any) -> contextlib.AbstractContextManager[None]:
        """Returns the context for calling the losses and metrics, in which a user's own can find the graph."""
        return scaled_error.within(_graph_of(x)) if self._has_users else contextlib.nullcontext()

    def harmless(self, x: Any, y: Any, y_pred: Any, sample_weight: Any) -> list[Output | None]:
        """Returns the `outputs`, with values in their hidden rows that cannot make a loss or a metric NaN."""
        outputs = self.outputs(x, y, y_pred, sample_weight)
        return [each and (each.covered() if self._has_users else each.cleared()) for each in outputs]

    def running_loss(self, name: str) -> keras.Metric:
        if name not in self.running_losses:
            self.running_losses[name] = keras.metrics.Mean(name)
        return self.running_losses[name]

    def loss_of(self, output: str | int | None) -> Any:
        if isinstance(self.loss, Mapping):
            return self.loss.get(output)
        return self.loss[output if isinstance(output, int) else 0] if isinstance(self.loss, list | tuple) else self.loss

    def shown(self, outputs: list[Output | None], y_pred: Any) -> tuple[Any, Any]:
        """Returns their labels and their predictions, each in the structure of the model's outputs."""
        predictions = [each.predictions if each else own for each, own in zip(outputs, items_of(y_pred), strict=True)]
        return like_outputs([each and each.labels for each in outputs], y_pred), like_outputs(predictions, y_pred)

    def each(self, given: Any, y_pred: Any) -> list[Any]:
        """Returns an item for each output, from a dictionary by name, a list in order, or one for all."""
        count = len(items_of(y_pred))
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
                "needs a pooling layer, and goes in `graph_labels`."
            )
        if len(predictions.shape) == 1:  # Keras's losses and metrics would take the rows for columns, and average them
            predictions, labels = predictions[:, None], labels[:, None] if len(labels.shape) == 1 else labels
        ones = ops.ones(ops.shape(labels)[:1], "float32")
        weights = ones if weights is None else ops.cast(weights, "float32")
        if tuple(weights.shape[1:]) == (1,):
            weights = weights[:, 0]
        output = Output(labels, predictions, weights, loss, graph)
        if output.is_by_label and not (
            kinds.is_users(loss) or loss is None or kinds.function_of(loss) in kinds.BY_COLUMN
        ):
            raise InputError("This loss takes a row's labels together, so they share one weight. Mask whole rows.")
        if tuple(labels.shape[len(weights.shape) :]) in ((), (1,)) and self._hides_negatives(loss, labels, predictions):
            classes = ops.cast(labels if len(labels.shape) == len(weights.shape) else labels[..., 0], "float32")
            weights = ops.where(classes < 0, 0.0, weights)
            is_sparse = isinstance(loss, keras.losses.SparseCategoricalCrossentropy)
            if is_sparse and (ignored := loss.get_config().get("ignore_class")) is not None:
                weights = ops.where(classes == ignored, 0.0, weights)
        return dataclasses.replace(output, weights=weights)

    def _hides_negatives(self, loss: Any, labels: Tensor, predictions: Tensor) -> bool:
        """Whether a negative label means that the row has none, and the loss cannot be left to deal with it."""
        if kinds.takes_classes(loss):
            return True
        whole = "int" in keras.backend.standardize_dtype(labels.dtype)
        if not (
            whole and len(labels.shape) == 1 and len(predictions.shape) == 2 and predictions.shape[1] > 1
        ) or isinstance(loss, str | None):
            return False
        if is_built_in(loss):
            return not isinstance(loss, MeanAbsoluteScaledError)
        if id(loss) not in self._gives_rows:  # a loss that gives one number must deal with −1 itself
            self._gives_rows[id(loss)] = _gives_rows(loss, labels, predictions)
        return self._gives_rows[id(loss)]


def like_outputs(values: list[Any], y_pred: Any) -> Any:
    if isinstance(y_pred, Mapping):
        return dict(zip(y_pred, values, strict=True))
    return keras.tree.pack_sequence_as(y_pred, values) if isinstance(y_pred, list | tuple) else values[0]


def _graph_of(x: Any) -> Graph | None:
    return next((each for each in items_of(x) if isinstance(each, Graph)), None)


def _gives_rows(loss: Any, labels: Tensor, predictions: Tensor) -> bool:
    if isinstance(loss, keras.Loss) and type(loss).call is keras.Loss.call:
        return False
    labels, predictions = ops.zeros_like(labels, predictions.dtype), ops.stop_gradient(predictions)
    return len(getattr(loss, "call", loss)(labels, predictions).shape) > 0
