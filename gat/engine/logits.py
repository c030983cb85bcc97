"""Keeping losses and metrics from taking logits for probabilities, as Keras's do unless they are told."""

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
    if gives_logits is None or loss in kinds.BY_SHAPE or kinds.is_users(loss) or not _is_cross_entropy(loss):
        return loss
    if takes_logits(loss) == gives_logits:
        return loss
    config = loss.get_config() if isinstance(loss, keras.Loss) else {}
    return CROSS_ENTROPIES[kinds.function_of(loss)].from_config(config | {"from_logits": gives_logits})


def takes_probabilities(loss: Any) -> bool:
    if _is_cross_entropy(loss):
        return not takes_logits(loss)
    return not kinds.is_users(loss) and kinds.function_of(loss) in ONLY_OF_PROBABILITIES


def takes_logits(loss: Any) -> bool:
    return _is_cross_entropy(loss) and isinstance(loss, keras.Loss) and loss.get_config().get("from_logits", False)


def says_nothing_of_logits(loss: Any) -> bool:
    """Whether this loss leaves it open what the outputs are. One of amounts takes them on the labels' own scale."""
    return not _is_cross_entropy(loss) and (kinds.is_users(loss) or kinds.function_of(loss) not in kinds.BY_COLUMN)


def for_metric(metric: keras.Metric, loss: Any, predictions: Tensor) -> Tensor:
    """Returns probabilities if the loss says that these are logits and the metric expects probabilities."""
    if not (takes_logits(loss) and expects_probabilities(metric, predictions.shape[-1])):
        return predictions
    return ops.sigmoid(predictions) if kinds.function_of(loss) in kinds.BINARY else ops.softmax(predictions)


def expects_probabilities(metric: keras.Metric, columns: int) -> bool:
    """Whether a metric takes probabilities. It does not if it says `from_logits`, or has a threshold such as 0."""
    if kinds.is_users(metric):
        return False
    if kinds.unwrapped(metric) is kinds.accuracy:  # the likeliest of several classes is the same either way
        return columns == 1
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
    """Whether this is one of Keras's cross-entropies, or of a class derived from one."""
    return isinstance(loss, tuple(CROSS_ENTROPIES.values())) or (
        not kinds.is_users(loss) and any(kinds.function_of(loss) is each for each in CROSS_ENTROPIES)
    )
