"""What the datasets of graphs share: a choice among the data's masks, and an order for each epoch."""

import copy
import math
from collections.abc import Iterable
from typing import Any, Self

import keras
import numpy as np

from gat.batching.inputs import Inputs
from gat.batching.targets import Column, Targets
from gat.errors import check_count


class GraphDataset(keras.utils.PyDataset):
    """Batches of `(inputs, labels, weights)`, whose weights are 0 outside one of the data's masks.

    If the caller names no mask, each use of the dataset takes its own: "train" to fit, and "test" to evaluate.
    """

    def __init__(self, targets: Targets, mask: str | None) -> None:
        super().__init__()
        self._targets, self._mask_is_open = targets, mask is None
        self._use_mask(mask or ("train" if targets.has_mask("train") else None))

    def _use_mask(self, mask: str | None) -> None:
        self._mask, self._weights = mask, self._targets.weights(mask)

    def _with_mask(self, mask: str | None) -> Self:
        return self if mask == self._mask else self._with_targets(self._targets.columns, mask)

    def _counted_rows(self) -> np.ndarray:
        """Where any output has a label that counts. The outputs must all have the same rows."""
        return np.any([each.reshape(len(each), -1).any(axis=1) for each in self._weights.values()], axis=0)

    def _hides_rows(self) -> bool:
        """Whether any batch has a row of weight 0, masked or padding."""
        return self._is_padded() or not all(weights.all() for weights in self._weights.values())

    def _is_padded(self) -> bool:
        return False

    def _for_prediction(self) -> Any:
        raise NotImplementedError

    def _with_targets(self, columns: dict[Any, Column], mask: str | None) -> Self:
        other = copy.copy(self)
        other._targets = Targets(columns)
        other._use_mask(mask)
        return other

    def _inputs_by_graph(self) -> list[Inputs]:
        """Each graph as it was given, before any batch is made of it."""
        raise NotImplementedError

    def _whole_inputs(self) -> Any:
        """Inputs that no single batch shows in full, for a model to check; else None."""


class Batches(GraphDataset):
    """A subclass has `_count` examples, and pads each batch to one of a list of growing sizes."""

    _count: int

    def __init__(self, targets: Targets, mask: str | None, batch_size: int, shuffle: bool, seed: int) -> None:
        check_count("batch_size", batch_size)
        self.batch_size, self.shuffle, self.seed = batch_size, shuffle, seed
        super().__init__(targets, mask)
        self.set_epoch(0)

    def __len__(self) -> int:
        return math.ceil(self._count / self.batch_size)

    def set_epoch(self, epoch: int) -> None:
        """Takes that epoch's order. A `GraphModel` calls this; under any other model, each pass moves on by one."""
        order = np.random.default_rng([self.seed, epoch]).permutation if self.shuffle else np.arange
        self._epoch, self._groups = epoch, self._grouped(order(self._count))

    def on_epoch_end(self) -> None:
        self.set_epoch(self._epoch + 1)

    def in_order(self) -> Iterable[tuple[Any, np.ndarray]]:
        """Each unshuffled batch's inputs, with the numbers of rows in the output that are not padding."""
        raise NotImplementedError

    def _grouped(self, order: np.ndarray) -> list[np.ndarray]:
        return np.split(order, range(self.batch_size, len(order), self.batch_size))

    def _padded(self, index: int, least_size: int = 0) -> tuple[int, tuple[Any, ...]]:
        """The number of the smallest padded size, from `least_size` up, that fits a batch; and the padded batch."""
        raise NotImplementedError

    def _unshuffled(self) -> Self:
        batches = copy.copy(self)
        batches.shuffle = False
        return batches._divided(1)

    def _divided(self, parts: int) -> Self:
        """The same examples in the same order, with each batch in so many consecutive parts."""
        divided = copy.copy(self)
        divided.batch_size //= parts
        divided.set_epoch(self._epoch)
        return divided
