"""Noticing, before a model trains, a loss, metric or layer that would let hidden rows through."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from gat.batching.inputs import Inputs
from gat.errors import InputError
from gat.fitting import kinds
from gat.fitting.masked_metrics import MaskedMetric
from gat.fitting.objective import Objective
from gat.fitting.output import Output
from gat.graph import to_host
from gat.layers import RelationalGraphAttention
from gat.sparse import SparseFeatures
from gat.system import keras_hooks

BATCHES_TRIED = 4  # in search of one with padding


def check_objective(model: Any, first_batch: Callable[[], tuple[Any, ...]], by_label: bool = False) -> None:
    """Gives the hidden rows of a batch two sets of values, and refuses a loss or metric that tells them apart."""
    objective: Objective = model._objective
    if (check := "labels" if by_label else "rows") not in objective.checks_passed and _is_as_compiled(model):
        metrics = [each for each in keras.tree.flatten(objective.metrics) if each and not _is_trusted(each.inner)]
        if metrics or not all(map(_is_trusted, keras.tree.flatten(objective.loss))):
            _try_objective(model, first_batch(), metrics)
    objective.checks_passed.add(check)


def _try_objective(model: Any, batch: tuple[Any, ...], metrics: list[MaskedMetric]) -> None:
    objective, random = model._objective, np.random.default_rng(0)
    symbolic = keras.tree.map_structure(lambda array: keras.KerasTensor(array.shape, array.dtype), batch[0])
    specs = keras_hooks.call_unrecorded(model, symbolic)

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
                f"The loss {_name(output.loss)} does not treat the columns alike and apart, but some labels are masked "
                "or missing one by one. Mask whole rows, and weigh columns by a `sample_weight` of the labels' shape."
            )
        versions = _versions(output, other.predictions)
        if not _is_trusted(output.loss) and _differs(_loss_value, output.loss, versions):
            raise InputError(
                f"The loss {_name(output.loss)} mixes the rows, so masked nodes and padding would reach it. Make it "
                "return a value for each row, as `ops.mean((y - p) ** 2, axis=-1)` does, or subclass `keras.Loss` "
                "and use `sample_weight` in its `__call__`."
            )
        for metric in keras.tree.flatten(own):
            if any(metric is each for each in metrics) and _differs(_metric_value, metric, versions):
                raise InputError(
                    f"The metric {metric.name!r} would count masked nodes and padding. Make its function return a "
                    "value for each row, or make its `update_state` use `sample_weight`."
                )


def warn_if_padding_counts(model: Any, feed: Any) -> None:
    """Gives a batch's padding other values, and sees whether a user's model notices."""
    if _is_ours(model) or "padding" in model._objective.checks_passed:
        return
    model._objective.checks_passed.add("padding")
    for layer in keras_hooks.all_layers(model):
        if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
            return warnings.warn(
                f"The BatchNormalization layer {layer.name!r} counts the batches' padding in its mean and variance. "
                "Use `gat.layers.GraphBatchNormalization`, which does not.",
                stacklevel=2,
            )
    for index in sorted({*range(min(len(feed), BATCHES_TRIED)), len(feed) - 1}) if _is_as_compiled(model) else ():
        x, y, weights = keras.utils.unpack_x_y_sample_weight(feed[index])
        if (other := _with_other_padding(x)) is not None:
            if _tells_apart(functools.partial(_counted_results, model, y, weights), x, other):
                warnings.warn(
                    "The batches' padding changes this model's outputs or penalties, so something in it looks across "
                    "all rows or edges. Use the pooling layers of `gat.layers` and `GraphBatchNormalization`, which "
                    "leave the padding out, and no `activity_regularizer`.",
                    stacklevel=2,
                )
            return


def _tells_apart(results: Callable[[Any, bool], list[np.ndarray]], x: Any, other: Any) -> bool:
    """In training, or else outside it where training does not repeat, as with Keras's dropout on PyTorch."""

    def agree(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
        return all(np.allclose(a, b, 0, 1e-3 * np.abs(a).max(initial=0)) for a, b in zip(first, second, strict=True))

    for training in (True, False):
        if agree(first := results(x, training), results(x, training)):
            return not agree(first, results(other, training))
    return False


def _with_other_padding(x: Any) -> Any:
    """None if the batch has no padded node."""
    inputs = Inputs.read(x)
    features, graph = inputs.arrays["features"], inputs.arrays["graph"]
    nodes, edges = (int(to_host(starts)[-1]) for starts in (graph.graph_starts, graph.incoming_starts))
    if isinstance(features, SparseFeatures) or nodes == len(features):
        return None
    features, pairs = to_host(features).copy(), to_host(graph.edges).copy()
    features[nodes:] = features[:nodes].max(axis=0, initial=0) + (features.dtype.kind == "f")
    pairs[edges:] = max(nodes - 1, 0)
    return inputs.changed({"features": features, "graph": graph._replace(edges=pairs)}).given_form()


def _counted_results(model: Any, y: Any, weights: Any, x: Any, training: bool) -> list[np.ndarray]:
    """The rows of a pass that count, and its penalties. It changes no variable."""
    if not model.built:
        model.build_for(x)
    values = ([each.value for each in group] for group in (model.trainable_variables, model.non_trainable_variables))
    y_pred, _, penalties = model.stateless_call(*values, x, training=training, return_losses=True)
    outputs = filter(None, model._objective.outputs(x, y, y_pred, weights))
    rows = [ops.convert_to_numpy(ops.cast(each.predictions, "float32"))[to_host(each.weights) != 0] for each in outputs]
    return [*rows, *(ops.convert_to_numpy(ops.cast(each, "float32")) for each in penalties)]


def _is_ours(model: keras.Model) -> bool:
    return type(model).__module__.startswith("gat.") and not isinstance(model, keras_hooks.Functional)


def explain_nan(model: Any, results: Any, *inputs: Iterable[Any]) -> None:
    """Compiled code cannot raise, and gives NaN for a relation or a node's number that is out of range.

    Our own models check those first. For others, an eager call on each batch lets the layer name the fault.
    """
    if _is_ours(model):
        return
    if any(np.isnan(each).any() for each in keras.tree.flatten(results)) and any(
        isinstance(layer, RelationalGraphAttention) for layer in keras_hooks.all_layers(model)
    ):
        for each in itertools.chain(*inputs):
            model(each)


def _is_as_compiled(model: keras.Model) -> bool:
    """A model that computes its own loss or metrics may show them other things than its outputs."""
    return model.compiled and not any(map(kinds.is_users, (type(model).compute_loss, type(model).compute_metrics)))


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
    """The output twice, and once with other values in its hidden rows. The last row is hidden if no other is."""
    weights = ops.convert_to_numpy(output.weights).copy()
    weights[-1] *= not weights.all()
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


def _name(loss: Any) -> str:
    return repr(loss if isinstance(loss, str) else getattr(loss, "name", None) or getattr(loss, "__name__", loss))
