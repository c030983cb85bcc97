"""From what a user passes to `fit` or `evaluate`, to the batches that one model takes."""

import copy
import random
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from gat.batch import Batch
from gat.batching import GraphBatches, WholeGraph
from gat.batching.epochs import Batches, GraphDataset
from gat.batching.inputs import as_data
from gat.batching.targets import LABEL_FIELDS, Targets
from gat.errors import InputError
from gat.graph import Graph, to_host
from gat.graph_data import GraphData

GRAPHS_PER_BATCH = 32  # Keras's own default


class Feed(keras.utils.PyDataset):
    """A dataset's batches in the form that a model takes, with that model's checks and any class weights."""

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

    def set_epoch(self, epoch: int) -> None:
        if isinstance(self.dataset, Batches):
            self.dataset.set_epoch(epoch)

    def adapted(self, batch: tuple[Any, ...]) -> tuple[Any, ...]:
        inputs, *targets = batch
        if self.class_weight:
            targets[1] = class_weighted(targets[0], targets[1], self.class_weight)
        return (self.prepare(inputs), *targets)


def is_graphs(x: Any) -> bool:
    """Whether Keras would slice it, or not know it. All else, such as a user's own dataset, is left to Keras."""
    return isinstance(x, GraphDataset | GraphData | Mapping | tuple | list)


def dataset_of(
    model: Any,
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    mask: str | None = None,
    batch_size: int | None = None,
    shuffle: bool = False,
    labelled: bool = True,
) -> GraphDataset:
    """One graph stays whole, and a list of graphs is batched. Unless `labelled`, the labels are left out."""
    x = as_data(x)
    if isinstance(x, GraphDataset):
        if y is not None or sample_weight is not None:
            raise InputError(f"Give the labels and weights to the {type(x).__name__}, and not beside it.")
        return x if mask is None else _fixed(x, mask)
    options = {"mask": mask, "fields": model.input_fields}
    if is_many_graphs(x):
        x = x if labelled else [_unlabelled(as_data(each)) for each in x]
        size, level = batch_size or GRAPHS_PER_BATCH, model._label_level or "node"
        size = min(size, len(x)) if isinstance(size, int) else size
        seed = random.randrange(2**31) if shuffle else 0  # which `keras.utils.set_random_seed` fixes
        return GraphBatches(x, y, size, shuffle, sample_weights=sample_weight, seed=seed, level=level, **options)
    if isinstance(x, GraphData) and labelled:
        return WholeGraph(x, y, sample_weight, level=model._label_level, hops=model._exact_hops, **options)
    return WholeGraph(model._prepared(x), y, sample_weight, level=model._label_level, mask=mask)


def is_many_graphs(x: Any) -> bool:
    if not isinstance(x, list | tuple) or isinstance(x, Batch | Graph):
        return False
    if x and all(isinstance(as_data(each), GraphData | Batch | Mapping) for each in x):
        return True
    if isinstance(x, list) and all(isinstance(each, tuple) for each in x):
        raise InputError(
            "This looks like a list of graphs. Make each a `GraphData`, or wrap the list in `GraphBatches`."
        )
    return False


def for_use(model: Any, dataset: GraphDataset, mask: str, required: bool = False) -> GraphDataset:
    """With this mask, unless the caller named another. Without such a mask every label counts, if that is allowed."""
    if not dataset._targets.columns:
        return dataset  # for a model whose losses are all its own
    level = next(iter(dataset._targets.columns.values())).level
    if model._label_level not in (None, level) and type(model).__module__.startswith("gat."):
        raise InputError(
            f"The model gives a row for each {model._label_level}, but the labels have one for each {level}. Make "
            f'one such as `GAT(..., head="{level}")`, or batch the right labels with `level="{model._label_level}"`.'
        )
    dataset = _without_negative_flags(model, dataset)
    if dataset._mask_is_open:
        has_it = dataset._targets.has_mask(mask) or (required and dataset._targets.has_mask())
        dataset = dataset._with_mask(mask if has_it else None)
    if dataset._mask and not any(weights.any() for weights in dataset._weights.values()):
        raise InputError(
            f"No label counts: none is in the mask {dataset._mask!r} with a `sample_weight` above 0. "
            "Name another mask with `mask=`."
        )
    return dataset


def own_validation(dataset: GraphDataset) -> GraphDataset | None:
    """The same data under its "validation" mask, if that has a label."""
    targets = dataset._targets
    if dataset._mask == "validation" or not targets.has_mask("validation"):
        return None
    if not any(weights.any() for weights in targets.weights("validation").values()):
        return None
    validation = _fixed(dataset, "validation")
    return validation._unshuffled() if isinstance(validation, Batches) else validation


def has_zeros(sample_weight: Any) -> bool:
    parts = sample_weight.values() if isinstance(sample_weight, Mapping) else keras.tree.flatten(sample_weight)
    return not all(to_host(each).all() for each in parts if each is not None)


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
    classes = labels.argmax(axis=-1) if labels.ndim > weights.ndim and labels.shape[-1] > 1 else labels
    classes, factors = classes.reshape(weights.shape), np.ones_like(weights)
    for number, weight in class_weight.items():
        factors[classes == int(number)] = weight
    return weights * factors


def _without_negative_flags(model: Any, dataset: GraphDataset) -> GraphDataset:
    """Among several yes-or-no columns, −1 is one missing label, so the labels need a weight each."""
    columns = dataset._targets.columns
    unknown = {
        key: column._replace(labels=np.where(column.labels < 0, np.nan, column.labels).astype(np.float32))
        for key, column in columns.items()
        if model._objective.is_binary(key) and column.labels.ndim == 2 and (column.labels < 0).any()
    }
    if unknown:
        dataset = copy.copy(dataset)
        dataset._targets = Targets(columns | unknown)
        dataset._use_mask(dataset._mask)
    return dataset


def _unlabelled(data: Any) -> Any:
    if not isinstance(data, GraphData):
        return data
    data = copy.copy(data)  # `dataclasses.replace` would check every array again
    vars(data).update(dict.fromkeys(LABEL_FIELDS.values()))
    return data


def _fixed(dataset: GraphDataset, mask: str) -> GraphDataset:
    dataset = copy.copy(dataset._with_mask(mask))
    dataset._mask_is_open = False
    return dataset
