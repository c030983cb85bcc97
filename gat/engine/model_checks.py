"""Noticing what a user's own model would get wrong in silence: counted padding, and indices out of range."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from gat.batching.inputs import Inputs
from gat.data.graph import real_sizes, to_host
from gat.data.sparse import SparseFeatures
from gat.engine import kinds
from gat.layers import RelationalGraphAttention
from gat.system import keras_hooks

BATCHES_TRIED = 4  # in search of one with padding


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
    for index in (
        sorted({*range(min(len(feed), BATCHES_TRIED)), len(feed) - 1}) if kinds.scores_as_compiled(model) else ()
    ):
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
    nodes, edges = real_sizes(graph)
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
    return not kinds.is_users(type(model)) and not isinstance(model, keras_hooks.Functional)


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
