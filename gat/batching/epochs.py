"""What batches of graphs and batches of sampled nodes share: an order for each epoch, and shapes that grow."""

import copy
import math
from collections.abc import Iterator
from typing import Any, Self

import keras
import numpy as np

from gat.errors import check_count


class Batches(keras.utils.PyDataset):
    """A subclass has `count` examples, and pads each batch to a rung of a ladder of shapes."""

    def __init__(self, count: int, batch_size: int, shuffle: bool, seed: int) -> None:
        super().__init__()
        check_count("batch_size", batch_size)
        self._count, self.batch_size, self.shuffle, self.seed = count, batch_size, shuffle, seed
        self.set_epoch(0)

    def __len__(self) -> int:
        return math.ceil(self._count / self.batch_size)

    def set_epoch(self, epoch: int) -> None:
        """Takes that epoch's order. A `GraphModel` calls this; under any other model, each pass moves on by one."""
        order = np.random.default_rng([self.seed, epoch]).permutation if self.shuffle else np.arange
        self._epoch, self._groups = epoch, self._grouped(order(self._count))

    def on_epoch_end(self) -> None:
        self.set_epoch(self._epoch + 1)

    def in_order(self) -> Iterator[tuple[Any, np.ndarray]] | list[tuple[Any, np.ndarray]]:
        """Each unshuffled batch's inputs, with the numbers of rows in the output that are not padding."""
        raise NotImplementedError

    def _grouped(self, order: np.ndarray) -> list[np.ndarray]:
        return np.split(order, range(self.batch_size, len(order), self.batch_size))

    def _padded(self, index: int, least: int = 0) -> tuple[int, tuple[Any, ...]]:
        """The lowest rung from `least` that holds a batch, and that batch on the host."""
        raise NotImplementedError

    def _divided(self, parts: int) -> Self:
        """The same examples in the same order, with each batch in so many consecutive parts."""
        divided = copy.copy(self)
        divided.batch_size //= parts
        divided.set_epoch(self._epoch)
        return divided
