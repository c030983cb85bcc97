"""What stops the training of links. The loss is a poor guide to the ranking, and MRR leaps with single negatives."""

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.runs.scores import Score

LOG_RANK = Score("log_rank", "mean log rank", better="lower")
BINS, BINS_PER_UNIT = 1024, 16  # of the logits


class MeanLogRank(keras.metrics.Metric):
    """The mean of log(rank) over the links, each against all negatives. Logits in one bin count as ties."""

    def __init__(self) -> None:
        super().__init__(name=LOG_RANK.name)
        self.counts = self.add_variable((2 * BINS,), "zeros", name="counts")  # of the negatives, and of the links

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> None:
        bins = ops.cast(ops.clip(BINS / 2 - BINS_PER_UNIT * ops.nan_to_num(y_pred[:, 0]), 0, BINS - 1), "int32")
        weights = ops.ones_like(y_pred[:, 0]) if sample_weight is None else ops.reshape(sample_weight, (-1,))
        self.counts.assign_add(ops.segment_sum(weights, bins + BINS * ops.cast(y_true[:, 0], "int32"), 2 * BINS))

    def result(self) -> Tensor:
        negatives, links = ops.split(self.counts.value, 2)
        return ops.divide_no_nan(ops.sum(links * ops.log1p(ops.cumsum(negatives) - negatives / 2)), ops.sum(links))


def compile_for_links(model: keras.Model, optimizer: keras.Optimizer) -> None:
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True), metrics=[MeanLogRank()])
