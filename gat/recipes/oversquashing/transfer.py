"""Fitting a network of r layers to graph transfer over r hops.

A set has five distinct graphs. So a batch of 128 is those five, each weighed by how often it was drawn: the loss and
the batch statistics are the same, for a twenty-fifth of the work.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from gat.batching.device import on_device
from gat.data.batch import Batch
from gat.data.graph import Graph, Tensor
from gat.datasets.transfer import TOPOLOGIES, graph_transfer, least_distance
from gat.engine import loop
from gat.layers.normalization import WeightedNorm
from gat.models import GraphModel
from gat.recipes.oversquashing.common import WITH_LOOPS, Model, new_layer
from gat.runs.trainer import ReusedModel

CLASSES, TRAINING_GRAPHS, BATCH_SIZE = 5, 5000, 128
LEARNING_RATE, LEAST_RATE, PATIENCE, WEIGHT_DECAY = 1e-3, 1e-5, 10, 5e-4
PENALTY = keras.regularizers.L2(WEIGHT_DECAY / 2)


class TransferNetwork(GraphModel):
    """Takes the five graphs, with how often each node was drawn as `counts`, and gives the sources' logits."""

    input_fields = ("counts",)

    def __init__(self, model: Model, width: int, depth: int) -> None:
        super().__init__()
        penalties = {"kernel_regularizer": PENALTY, "bias_regularizer": PENALTY}
        self.steps = [new_layer(model, units, **penalties) for units in [*[width] * (depth - 1), CLASSES]]
        self.norms = [WeightedNorm(PENALTY) for _ in range(depth - 1)]

    def build(self, _: Any = None) -> None:
        features = CLASSES
        for step, norm in zip(self.steps, [*self.norms, None], strict=True):
            step.build(((None, features), (None, 2)))
            features = step.output_dim
            if norm:
                norm.build((None, features))

    def call(self, batch: Any, training: bool | None = None) -> Tensor:
        x = batch.features
        for step, norm in zip(self.steps, self.norms, strict=False):
            x = ops.relu(norm(step((x, batch.graph)), batch.counts, training=training))
        return self.steps[-1]((x, batch.graph))[:CLASSES]


class Fitter(ReusedModel):
    """One compiled network, which serves every topology and seed at its size."""

    def __init__(self, model: Model, width: int, distance: int) -> None:
        def compile_network(network: keras.Model) -> None:
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            network.compile(keras.optimizers.Adam(LEARNING_RATE, epsilon=1e-8), loss)

        self.batches = _batches(distance, model in WITH_LOOPS)
        super().__init__(lambda: TransferNetwork(model, width, distance), compile_network, self.batches["ring"][0])
        self.train = loop.train_steps(self.model, self.batches["ring"], _drawn)

    def fit(self, topology: str, seed: int, epochs: int) -> tuple[float, int]:
        """Returns the final accuracy on all five graphs, of which none can be held out, and the epochs taken."""
        self.restart(seed)
        batch, shuffler = self.batches[topology], np.random.default_rng(seed)
        rate, best, waited = LEARNING_RATE, -1.0, 0
        for epoch in range(1, epochs + 1):  # noqa: B007
            order = shuffler.permutation(TRAINING_GRAPHS) % CLASSES
            draws = np.split(order, range(BATCH_SIZE, TRAINING_GRAPHS, BATCH_SIZE))
            self.train(batch, np.array([np.bincount(each, minlength=CLASSES) for each in draws], np.float32))
            accuracy = float(np.mean(self.model.predict_on_batch(batch[0]).argmax(axis=1) == np.arange(CLASSES)))
            if accuracy == 1:
                break
            best, waited = max(best, accuracy), 0 if accuracy > best else waited + 1
            if waited == PATIENCE:
                rate, waited = max(rate / 2, LEAST_RATE), 0
                self.model.optimizer.learning_rate = rate
        return accuracy, epoch


def _batches(distance: int, self_loops: bool) -> dict[str, Any]:
    """Returns each topology's batch, padded to one shape. Node v of graph c is row 5v + c, so sources come first."""
    sets = {name: graph_transfer(name, distance) for name in TOPOLOGIES if distance >= least_distance(name)}
    size = 2 * distance
    links = {
        name: Graph.from_edges(each.edges, each.features.shape[1], self_loops).edges for name, each in sets.items()
    }
    batches = {}
    for name, each in sets.items():
        x = np.zeros((size * CLASSES + 1, CLASSES), np.float32)  # the last row takes the padded edges
        x[: each.features[..., 0].size] = each.features.swapaxes(0, 1).reshape(-1, CLASSES)
        edges = np.full((max(map(len, links.values())) * CLASSES, 2), len(x) - 1, np.int32)
        edges[: len(links[name]) * CLASSES] = (links[name][:, None] * CLASSES + np.arange(CLASSES)[:, None]).reshape(
            -1, 2
        )
        real = (np.arange(len(x)) < each.features[..., 0].size).astype(np.float32)
        batches[name] = on_device((Batch(x, edges, counts=real), np.arange(CLASSES), np.ones(CLASSES, np.float32)))
    return batches


def _drawn(batch: Any, counts: Tensor) -> Any:
    """Returns the batch with each graph weighed by how often it was drawn."""
    inputs, labels, _ = batch
    by_node = ops.take(counts, ops.arange(inputs.features.shape[0], dtype="int32") % CLASSES) * inputs.counts
    return inputs._replace(counts=by_node), labels, counts
