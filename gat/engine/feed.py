"""A dataset's batches, as one model takes them."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from gat.batching import WholeGraph
from gat.batching.epochs import Batches, GraphDataset
from gat.data.graph import to_host
from gat.errors import InputError


class Feed(keras.utils.PyDataset):
    """It gives each batch the model's own form and checks, and any class weights."""

    def __init__(self, model: Any, dataset: GraphDataset, class_weight: Any = None) -> None:
        super().__init__(dataset.workers, dataset.use_multiprocessing, dataset.max_queue_size)
        self.dataset, self.prepare, self.class_weight = dataset, model._prepared, class_weight
        if (whole := dataset._whole_inputs()) is not None:
            model._check_large(whole)
        self.divided: Any = None  # the dataset with its batches shared among devices
        self._only_batch = self.adapted(dataset[0]) if type(dataset) is WholeGraph else None

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self._only_batch if index == 0 and self._only_batch else self.adapted(self.dataset[index])

    @property
    def is_one_graph(self) -> bool:
        return self._only_batch is not None

    def inputs(self) -> Iterator[Any]:
        return (self[index][0] for index in range(len(self)))

    def on_epoch_begin(self) -> None:
        if type(self.dataset).on_epoch_begin is not WholeGraph.on_epoch_begin:  # which warns other models
            self.dataset.on_epoch_begin()

    def on_epoch_end(self) -> None:
        self.dataset.on_epoch_end()

    def set_epoch(self, epoch: int) -> None:
        if isinstance(self.dataset, Batches):
            self.dataset.set_epoch(epoch)

    def adapted(self, batch: tuple[Any, ...]) -> tuple[Any, ...]:
        inputs, *targets = batch
        if self.class_weight:
            targets[1] = class_weighted(targets[0], targets[1], self.class_weight)
        return (self.prepare(inputs), *targets)


def class_weighted(labels: Any, weights: Any, class_weight: Mapping[Any, Any]) -> Any:
    """With several outputs, `class_weight` has a dictionary for each output that needs one."""
    if isinstance(labels, Mapping):
        if not class_weight.keys() <= labels.keys():
            raise InputError(
                f"With several outputs, give `class_weight` a dictionary for each, by name: {list(labels)}."
            )
        return weights | {key: class_weighted(labels[key], weights[key], each) for key, each in class_weight.items()}
    if isinstance(labels, tuple):
        raise InputError("With several outputs, `class_weight` needs the labels as a dictionary.")
    labels, weights = to_host(labels), to_host(weights)
    if weights.ndim > 1:
        raise InputError("With a mask for each label, give the weights as `sample_weight`, in the labels' own shape.")
    classes = labels.argmax(axis=-1) if labels.ndim > 1 and labels.shape[-1] > 1 else labels
    classes, factors = classes.reshape(weights.shape), np.ones_like(weights)
    for number, weight in class_weight.items():
        factors[classes == int(number)] = max(weight, 1e-30)  # at 0, the metrics would not see the class
    return weights * factors
