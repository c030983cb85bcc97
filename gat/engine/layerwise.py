"""Exact outputs on a large graph: each layer is finished, a group of nodes at a time, before the next begins."""

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from gat.batching.large import LargeInputs, node_numbers
from gat.batching.neighbours import ALL, NeighbourLists
from gat.data.batch import Batch, further_fields
from gat.data.graph import Tensor
from gat.data.graph_data import GraphData
from gat.data.schema import type_names_of
from gat.engine import entry
from gat.engine.interface import Model, Stage
from gat.errors import InputError, check_count
from gat.layers import GCN
from gat.layers.inputs import as_features
from gat.system import keras_hooks


def predict(model: Model, source: Any, nodes: Any, max_edges: int, scratch: str | Path | None) -> np.ndarray:
    check_count("max_edges", max_edges)
    stages = _checked_stages(model)
    inputs = LargeInputs(source if isinstance(source, GraphData) else entry.named(model, source), model.input_fields)
    whole = entry.as_learned(model, inputs.whole(), type_names_of(source))
    model.check_inputs(whole)
    inputs.further, count = further_fields(whole), inputs.lists.num_nodes
    nodes = np.arange(count) if nodes is None else node_numbers("nodes", nodes, count)
    if not len(nodes):
        raise InputError("There are no nodes to predict: `nodes` must pick at least one.")
    if scratch is not None:
        Path(scratch).mkdir(parents=True, exist_ok=True)

    wanted = [np.unique(nodes)]  # the nodes that each stage must give rows for
    for _ in stages[1:]:
        wanted.insert(0, _upstream(inputs.lists, wanted[0], max_edges))
    for stage, receivers in zip(stages, wanted, strict=True):
        runner, outputs = _Runner(model, stage), None
        for group in _groups(inputs.lists, receivers, max_edges):
            sample = inputs.lists.sample(group, [ALL])
            batch = inputs.cut(sample, inputs.padded_size_near(max_edges, sample))
            rows = runner.predict_on_batch(
                batch._replace(features=as_features("x", batch.features, model.takes_sparse))
            )
            if outputs is None:
                outputs = _blank((count, *rows.shape[1:]), rows.dtype, scratch)
            outputs[group] = rows[: len(group)]
        inputs.x = outputs
    every = len(nodes) == count and np.array_equal(nodes, wanted[-1])
    return inputs.x if every else inputs.x[nodes]


def _checked_stages(model: Model) -> list[Stage]:
    if not model.built:
        raise InputError("The model has no weights yet. Train it, or load a trained one.")
    if model.needs_whole_graphs:
        raise InputError(
            "This model reads all of a graph's nodes at once, as global attention does, so "
            " it cannot go layer by layer. Use `predict`."
        )
    stages = list(model.stages())
    if any(isinstance(layer, GCN) and layer.normalize for layer in keras_hooks.all_layers(model)):
        raise InputError(
            "A part of the graph hides its senders' degrees from `GCN`. Give it `normalize=False` and the "
            "normalised `edge_weights`, or predict on `SampledBatches` with one more hop than it has layers."
        )
    lineage = type(model).__mro__
    if "stages" not in vars(next(kind for kind in lineage if {"call", "stages"} & vars(kind).keys())):
        raise InputError(f"{lineage[0].__name__} has its own `call`, but not its own `stages`. Define those to match.")
    return stages


class _Runner(keras.Model):
    """Wraps one stage in a model, so that Keras compiles it. It holds the whole model, to own the weights."""

    def __init__(self, model: keras.Model, stage: Stage) -> None:
        super().__init__(name="stage", autocast=False, dtype=model.dtype_policy)
        self.model, self.stage, self.built = model, lambda inputs: stage(inputs), True

    def call(self, inputs: Batch) -> Tensor:
        return keras.ops.cast(self.stage(inputs), self.variable_dtype)


def _groups(lists: NeighbourLists, receivers: np.ndarray, max_edges: int) -> list[np.ndarray]:
    """Cuts the receivers into runs with about `max_edges` edges. A node's edges are never split."""
    costs = np.maximum(lists.degrees(receivers), 1)
    return np.split(receivers, np.flatnonzero(np.diff((np.cumsum(costs) - costs) // max_edges)) + 1)


def _upstream(lists: NeighbourLists, receivers: np.ndarray, max_edges: int) -> np.ndarray:
    if len(receivers) == lists.num_nodes:
        return receivers
    reached = np.zeros(lists.num_nodes, bool)
    for group in _groups(lists, receivers, max_edges):
        reached[lists.sample(group, [ALL]).nodes] = True
    return np.flatnonzero(reached)


def _blank(shape: tuple[int, ...], dtype: Any, scratch: str | Path | None) -> np.ndarray:
    if scratch is None:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile(dir=scratch) as file:  # the space is freed when the array is
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
