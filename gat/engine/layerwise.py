"""Exact outputs on a large graph: each layer is finished, a group of nodes at a time, before the next begins."""

import copy
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from gat.batching.large import LargeInputs
from gat.batching.neighbours import ALL, NeighbourLists
from gat.data.graph import Tensor
from gat.errors import InputError
from gat.layers import GCN
from gat.system import keras_hooks

Stage = Callable[[tuple[Any, ...]], Tensor]


def predict(
    model: Any, inputs: LargeInputs, nodes: np.ndarray, max_edges: int, scratch: str | Path | None
) -> np.ndarray:
    stages: Sequence[Stage] = model.stages()
    if any(isinstance(layer, GCN) and layer.normalize for layer in keras_hooks.all_layers(model)):
        raise InputError(
            "A part of the graph hides its senders' degrees from `GCN`. Give it `normalize=False` and the "
            "normalised `edge_weights`, or predict on `SampledBatches` with one more hop than it has layers."
        )
    lineage = type(model).__mro__
    if "stages" not in vars(next(kind for kind in lineage if {"call", "stages"} & vars(kind).keys())):
        raise InputError(f"{lineage[0].__name__} has its own `call`, but not its own `stages`. Define those to match.")
    if scratch is not None:
        Path(scratch).mkdir(parents=True, exist_ok=True)
    wanted = [np.unique(nodes)]  # the nodes that each stage must give rows for
    for _ in stages[1:]:
        wanted.insert(0, _upstream(inputs.lists, wanted[0], max_edges))

    inputs = copy.copy(inputs)
    for stage, receivers in zip(stages, wanted, strict=True):
        runner, outputs = _Runner(model, stage), None
        for group in _groups(inputs.lists, receivers, max_edges):
            sample = inputs.lists._sample(group, [ALL])
            rows = runner.predict_on_batch(inputs.cut(sample, inputs.padded_size_near(max_edges, sample)))
            if outputs is None:
                outputs = _blank((inputs.lists.num_nodes, *rows.shape[1:]), rows.dtype, scratch)
            outputs[group] = rows[: len(group)]
        inputs.x = outputs
    every = len(nodes) == inputs.lists.num_nodes and np.array_equal(nodes, wanted[-1])
    return inputs.x if every else inputs.x[nodes]


class _Runner(keras.Model):
    """Wraps one stage in a model, so that Keras compiles it. It holds the whole model, to own the weights."""

    def __init__(self, model: keras.Model, stage: Stage) -> None:
        super().__init__(name="stage", autocast=False, dtype=model.dtype_policy)
        self.model, self.stage, self.built = model, lambda inputs: stage(inputs), True

    def call(self, inputs: Any) -> Tensor:
        return keras.ops.cast(self.stage(inputs), self.variable_dtype)


def _groups(lists: NeighbourLists, receivers: np.ndarray, max_edges: int) -> list[np.ndarray]:
    """Runs of receivers with about `max_edges` edges. A node's edges are never split."""
    costs = np.maximum(lists._degrees(receivers), 1)
    return np.split(receivers, np.flatnonzero(np.diff((np.cumsum(costs) - costs) // max_edges)) + 1)


def _upstream(lists: NeighbourLists, receivers: np.ndarray, max_edges: int) -> np.ndarray:
    if len(receivers) == lists.num_nodes:
        return receivers
    reached = np.zeros(lists.num_nodes, bool)
    for group in _groups(lists, receivers, max_edges):
        reached[lists._sample(group, [ALL]).nodes] = True
    return np.flatnonzero(reached)


def _blank(shape: tuple[int, ...], dtype: Any, scratch: str | Path | None) -> np.ndarray:
    if scratch is None:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile(dir=scratch) as file:  # the space is freed when the array is
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
