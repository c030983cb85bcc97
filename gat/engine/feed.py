"""A batcher's batches, as one model takes them."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from gat.batching import WholeGraph
from gat.batching.batcher import Batcher
from gat.batching.device import on_device
from gat.data.batch import Batch
from gat.data.graph import Graph, to_host
from gat.engine import entry, kinds
from gat.engine.interface import Model
from gat.engine.objective import Objective
from gat.errors import InputError
from gat.ops.batches import reads_whole_graphs
from gat.system import keras_hooks
from gat.system.built_in import is_built_in


class Feed(keras.utils.PyDataset):
    """It gives each batch the model's own fields and checks, and any class weights."""

    def __init__(self, model: Model, batcher: Batcher, class_weight: Any = None) -> None:
        super().__init__(batcher.workers, batcher.use_multiprocessing, batcher.max_queue_size)
        self.model, self.batcher, self.class_weight = model, batcher, class_weight
        self.type_names = batcher.schema.type_names
        check_whole_inputs(model, batcher)
        self.divided: Any = None  # the batcher with its batches shared among devices
        self._only_batch = None
        if type(batcher) is WholeGraph:
            inputs, *targets = self.adapted(batcher[0])
            self._only_batch = on_device((indexed(inputs), *targets))

    def __len__(self) -> int:
        return len(self.batcher)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self._only_batch if index == 0 and self._only_batch else self.adapted(self.batcher[index])

    @property
    def is_one_graph(self) -> bool:
        return self._only_batch is not None

    def inputs(self) -> Iterator[Batch]:
        return (self[index][0] for index in range(len(self)))

    def on_epoch_begin(self) -> None:
        self.batcher.on_epoch_begin()

    def on_epoch_end(self) -> None:
        self.batcher.on_epoch_end()

    def prepared(self, inputs: Any) -> Batch:
        return entry.prepared(self.model, inputs, self.type_names)

    def adapted(self, batch: tuple[Any, ...]) -> tuple[Any, ...]:
        inputs, *targets = batch
        if self.class_weight:
            targets[1] = class_weighted(self.model.engine.objective, targets[0], targets[1], self.class_weight)
        return (self.prepared(inputs), *targets)


def check_whole_inputs(model: Model, batcher: Batcher) -> None:
    """Lets the model check the inputs in full, where no single batch shows them so."""
    if batcher.takes_samples and _needs_whole_graphs(model, batcher):
        raise InputError(
            "This model reads all of a graph's nodes, as global attention and the tools of a batch do, so a node's "
            "output would depend on the sample that it is in. Give it whole graphs."
        )
    if (whole := batcher.whole_inputs()) is not None:
        model.check_inputs(entry.as_learned(model, whole, batcher.schema.type_names))


def _needs_whole_graphs(model: Model, batcher: Batcher) -> bool:
    if model.needs_whole_graphs or (is_built_in(model) and not isinstance(model, keras_hooks.Functional)):
        return model.needs_whole_graphs
    example = entry.prepared(model, batcher.example(), batcher.schema.type_names)
    return not model.mixes_graphs and reads_whole_graphs(lambda: keras_hooks.traced_output(model, example))


def indexed(batch: Batch) -> Batch:
    """Indexes plain edges once, so that no step has to sort them."""
    if isinstance(batch.graph, Graph):
        return batch
    return batch._replace(graph=Graph.from_edges(batch.graph, batch.features.shape[0]))


def class_weighted(objective: Objective, labels: Any, weights: Any, class_weight: Mapping[Any, Any]) -> Any:
    """Multiplies the weights by those of the classes. Several outputs need a dictionary for each that has any."""
    if isinstance(labels, tuple):
        raise InputError("With several outputs, `class_weight` needs the labels as a dictionary.")
    if not isinstance(labels, Mapping):
        return _by_class(to_host(labels), to_host(weights), class_weight, objective.loss_of(None))
    if not class_weight.keys() <= labels.keys():
        raise InputError(f"With several outputs, give `class_weight` a dictionary for each, by name: {list(labels)}.")
    return weights | {
        key: _by_class(to_host(labels[key]), to_host(weights[key]), own, objective.loss_of(key))
        for key, own in class_weight.items()
    }


def _by_class(labels: np.ndarray, weights: np.ndarray, class_weight: Mapping[Any, Any], loss: Any) -> np.ndarray:
    if labels.size == len(labels):
        classes = labels.reshape(-1)
    elif kinds.function_of(loss) in kinds.BINARY:  # each label is a yes or a no of its own
        if not set(map(int, class_weight)) <= {0, 1}:
            raise InputError(
                "Each column is a label of 0 or 1, so `class_weight` takes only those keys. "
                "To weigh the columns, give a `sample_weight` of the labels' own shape."
            )
        classes, weights = labels, weights if weights.ndim > 1 else weights[:, None]
    elif weights.ndim == 1 and labels.ndim == 2 and np.allclose(labels[weights != 0].sum(axis=1), 1, atol=1e-3):
        classes = labels.argmax(axis=1)
    else:
        raise InputError(
            "`class_weight` needs class numbers, one-hot rows, or binary cross-entropy. "
            "Give these labels a `sample_weight` of their own shape."
        )
    factors = np.ones(classes.shape, np.float32)
    for number, weight in class_weight.items():
        factors[classes == int(number)] = max(weight, 1e-30)  # at 0, the metrics would not see the class
    return weights * factors
