"""One output of a model in one batch, with the weights that say which of its rows count."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.errors import InputError
from gat.losses import MeanAbsoluteScaledError
from gat.ops.pooling import weights_by_graph


@dataclasses.dataclass(frozen=True)
class Output:
    labels: Tensor
    predictions: Tensor
    weights: Tensor  # (rows,), or with the labels' own shape
    loss: Any  # as compiled
    graph: Graph | None

    @property
    def count(self) -> Tensor:
        return ops.sum(ops.cast(self.weights != 0, "float32"))

    @property
    def is_by_label(self) -> bool:
        return len(self.weights.shape) == len(self.predictions.shape) > 1

    def by_column(self) -> "Output":
        """Makes each label a row of one, where each has its own weight. A loss would else average the columns."""
        if not self.is_by_label:
            return self
        return dataclasses.replace(self, labels=self.labels[..., None], predictions=self.predictions[..., None])

    def cleared(self) -> "Output":
        """Puts zeros for the hidden labels. That is enough for Keras's own losses and metrics, and costs less."""
        counted = (self.weights != 0)[(..., *[None] * (len(self.labels.shape) - len(self.weights.shape)))]
        return dataclasses.replace(self, labels=ops.where(counted, self.labels, ops.zeros_like(self.labels)))

    def covered(self) -> "Output":
        """Copies a row that counts over each hidden one, whose own values could make any loss NaN."""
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
        """Returns weights under which Keras's reduction is one over the rows that count."""
        weights = self.weights
        if getattr(self.loss, "reduction", "mean") in ("mean", "sum_over_batch_size"):
            weights = weights * (ops.cast(ops.size(weights), "float32") / ops.maximum(self.count, 1.0))
        if type(self.loss) is MeanAbsoluteScaledError:
            return self.by_graph(weights)
        if isinstance(self.loss, keras.Loss) and type(self.loss).__call__ is not keras.Loss.__call__:
            return weights
        # Or a loss with a value for each column would take the rows' weights for the columns'.
        return weights[(..., *[None] * (len(self.predictions.shape) - len(weights.shape)))]

    def by_graph(self, weights: Tensor) -> Tensor:
        if len(weights.shape) > 1:
            raise InputError("The scaled error takes a weight for each row, and not one for each label.")
        return weights_by_graph(weights, self.graph)


def items_of(nest: Any) -> list[Any]:
    if isinstance(nest, Mapping):
        return list(nest.values())
    return list(nest) if isinstance(nest, list | tuple) else [nest]
