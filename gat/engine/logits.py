"""Keeping losses and metrics from taking logits for probabilities, as Keras's do unless they are told."""

from collections.abc import Callable
from typing import Any

import keras
from keras import losses, ops

from gat.data.graph import Tensor
from gat.engine import kinds

CROSS_ENTROPIES = {
    losses.binary_crossentropy: losses.BinaryCrossentropy,
    losses.binary_focal_crossentropy: losses.BinaryFocalCrossentropy,
    losses.categorical_crossentropy: losses.CategoricalCrossentropy,
    losses.categorical_focal_crossentropy: losses.CategoricalFocalCrossentropy,
    losses.sparse_categorical_crossentropy: losses.SparseCategoricalCrossentropy,
}
ONLY_OF_PROBABILITIES = losses.kl_divergence, losses.dice, losses.tversky


def matched(loss: Any, gives_logits: bool | None) -> Any:
    """Gives one of Keras's cross-entropies the `from_logits` that suits the model. Any other loss stays as it is."""
    if gives_logits is None or loss in kinds.BY_SHAPE or not _is_cross_entropy(loss):
        return loss
    if _takes_logits(loss) == gives_logits:
        return loss
    config = loss.get_config() if isinstance(loss, keras.Loss) else {}
    return CROSS_ENTROPIES[kinds.function_of(loss)].from_config(config | {"from_logits": gives_logits})


def takes_probabilities(loss: Any) -> bool:
    if _is_cross_entropy(loss):
        return not _takes_logits(loss)
    return not kinds.is_users(loss) and kinds.function_of(loss) in ONLY_OF_PROBABILITIES


def for_metric(metric: keras.Metric, loss: Any, predictions: Tensor) -> Tensor:
    """Returns probabilities if the loss says that these are logits and the metric expects probabilities."""
    if not (_is_cross_entropy(loss) and _takes_logits(loss)) or kinds.is_users(metric):
        return predictions
    is_binary = kinds.function_of(loss) in kinds.BINARY
    squash: Callable[[Tensor], Tensor] = ops.sigmoid if is_binary else ops.softmax
    if kinds.function_of(metric) is kinds.accuracy:  # the likeliest of several classes is the same either way
        return squash(predictions) if is_binary else predictions
    return squash(predictions) if _expects_probabilities(metric) else predictions


def _expects_probabilities(metric: keras.Metric) -> bool:
    """Whether a metric takes probabilities. It does not if it says `from_logits`, or has a threshold such as 0."""
    if type(metric) is keras.metrics.MeanMetricWrapper:
        inner = kinds.unwrapped(metric)
        return inner is keras.metrics.binary_accuracy or takes_probabilities(inner)
    config = metric.get_config()
    if "from_logits" in config:
        return not config["from_logits"]
    if config.get("top_k") is not None:
        return config["thresholds"] is not None
    if "thresholds" in config or config.get("threshold") is not None:
        thresholds = keras.tree.flatten(config.get("thresholds", config.get("threshold")))
        return all(each is None or 0 < each < 1 for each in thresholds)
    return "num_thresholds" in config or isinstance(metric, keras.metrics.KLDivergence)


def _is_cross_entropy(loss: Any) -> bool:
    return not kinds.is_users(loss) and any(kinds.function_of(loss) is each for each in CROSS_ENTROPIES)


def _takes_logits(loss: Any) -> bool:
    return isinstance(loss, keras.Loss) and loss.get_config()["from_logits"]
