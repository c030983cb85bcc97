"""What every batcher offers a model: a view of the data under a mask, batches to predict on, and their assembly."""

import copy
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import keras
import numpy as np

from gat.batching.targets import Output, Targets
from gat.data.batch import Batch, Levels
from gat.data.schema import Schema
from gat.errors import InputError, check_count
from gat.system import keras_hooks

Part = tuple[np.ndarray, Any]  # one output on one batch, and what `to_predict` gave with that batch


class Batcher(keras.utils.PyDataset):
    """Batches of `(inputs, labels, weights)`, whose weights are 0 outside one of the data's masks.

    If the caller names no mask, a `GraphModel` takes "train" to fit and "test" to evaluate. Each of those is a view:
    a copy that shares the data. Whatever depends on the view is a cached property, which the copy works out afresh.
    """

    levels: Levels  # of the batches' fields
    label_levels: Sequence[str] = ()  # the kinds of label that the data has; the first is the default
    seed = 0
    shuffle: bool | None = False  # None leaves it to `fit`

    def __init__(self, mask: str | None) -> None:
        super().__init__()
        self.named_mask, self.epoch = mask, 0

    @functools.cached_property
    def targets(self) -> Targets:
        return self._read_labels(None)

    @functools.cached_property
    def mask(self) -> str | None:
        return self.targets.mask_named(self.named_mask) or ("train" if self.targets.has_mask("train") else None)

    @functools.cached_property
    def weights(self) -> dict[Output, np.ndarray]:
        return self.targets.weights(self.mask)

    def labels(self, level: str | None) -> Targets:
        """Returns the labels that have a row for each node, edge or graph, or with None the default ones."""
        return self.targets if level in (None, *self.label_levels[:1]) else self._read_labels(level)

    def view(self, targets: Targets, mask: str | None, shuffle: bool = False) -> Self:
        """Returns the same data with these labels, under this mask."""
        if targets is self.targets and mask == self.mask and shuffle == bool(self.shuffle):
            return self
        return self._changed(targets=targets, mask=mask, shuffle=shuffle)

    def with_fields(self, fields: Sequence[str] | None) -> Self:
        """Returns the same data with whichever of these fields it has in its batches."""
        return self

    def to_predict(self) -> Iterable[tuple[Batch, Any]]:
        """Yields each unshuffled batch's inputs, with what `assembled` needs to know of that batch."""
        raise NotImplementedError

    def assembled(self, parts: list[Part]) -> Any:
        """Returns one output's rows in the data's own order, without the padding."""
        raise NotImplementedError

    @property
    def schema(self) -> Schema:
        raise NotImplementedError

    @property
    def is_padded(self) -> bool:
        return True

    @property
    def takes_samples(self) -> bool:
        """Whether a batch holds only some of a graph's nodes."""
        return False

    @property
    def hides_rows(self) -> bool:
        """Whether any batch has a row of weight 0, which is masked, unlabelled or padding."""
        return self.is_padded or not all(weights.all() for weights in self.weights.values())

    def example(self) -> Any:
        """Returns one batch's inputs, for a model to make its weights from."""
        return next(iter(self.to_predict()))[0]

    def whole_inputs(self) -> Batch | None:
        """Returns the inputs for a model to check, if no single batch shows them in full."""
        return None

    def set_epoch(self, epoch: int) -> None:
        """Takes that epoch's order. A `GraphModel` calls this, and `on_epoch_end` moves on by one."""
        self.epoch = epoch

    def on_epoch_end(self) -> None:
        self.set_epoch(self.epoch + 1)

    def on_epoch_begin(self) -> None:
        """Refuses a plain Keras model that would score the wrong rows."""
        model, method = keras_hooks.calling_plain_model()
        cure = "Make the model a `gat.models.GraphModel`"
        if model is not None and self.is_padded:
            raise InputError(f"A plain `keras.Model` would count the padding of these batches. {cure}.")
        if model is None or method == "predict":
            return
        if self.named_mask is None and self.targets.has_mask():
            raise InputError(f'A plain `keras.Model` does not choose among masks. {cure}, or pass `mask="test"` or so.')
        if self.hides_rows and model.get_compile_config().get("metrics"):
            raise InputError(
                f"In a plain `keras.Model`, `metrics` count every node, masked or not. {cure}, "
                "or compile it with `weighted_metrics` in their place."
            )

    def _read_labels(self, level: str | None) -> Targets:
        raise NotImplementedError

    def _counted_rows(self) -> np.ndarray:
        """Marks the rows where any output has a label that counts. The outputs must all have the same rows."""
        return np.any([each.reshape(len(each), -1).any(axis=1) for each in self.weights.values()], axis=0)

    def _changed(self, **attributes: Any) -> Self:
        """Returns a copy with these attributes. It keeps its labels and mask, and forgets all else that was cached."""
        other = copy.copy(self)
        for name in vars(self).keys() - {"targets", "mask"}:
            if isinstance(getattr(type(self), name, None), functools.cached_property):
                delattr(other, name)
        other.__dict__.update(attributes)
        return other


class ShuffledBatcher(Batcher):
    """A batcher of `_count` examples, which it groups in an order that follows its seed and the epoch."""

    def __init__(self, mask: str | None, batch_size: int, shuffle: bool | None, seed: int) -> None:
        check_count("batch_size", batch_size)
        check_count("seed", seed, least=0)
        super().__init__(mask)
        self.batch_size, self.shuffle, self.seed = batch_size, shuffle, seed

    def __len__(self) -> int:
        return math.ceil(self._count / self.batch_size)

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self.__dict__.pop("_groups", None)

    def padded(self, index: int, least_size: int = 0) -> tuple[int, tuple[Any, ...]]:
        """Returns the number of the smallest padded size, from `least_size` up, that fits a batch; and that batch."""
        raise NotImplementedError

    def divided(self, parts: int) -> Self:
        """Returns the same examples in the same order, with each batch cut into so many consecutive parts."""
        raise NotImplementedError

    @property
    def _count(self) -> int:
        raise NotImplementedError

    @functools.cached_property
    def _groups(self) -> list[np.ndarray]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation if self.shuffle else np.arange
        return self._grouped(order(self._count))

    def _grouped(self, order: np.ndarray) -> list[np.ndarray]:
        return np.split(order, range(self.batch_size, len(order), self.batch_size))
