"""The same models in k3-node, another graph library for Keras 3, on JAX.

Each step is one compiled function of the weights, so none of its time goes to Keras's training loop.
"""

from collections.abc import Callable
from typing import Any

import jax
import keras
import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCOO
from k3_node.layers import GATConv, GATv2Conv
from keras import ops

from benchmarks import workloads
from benchmarks.harness import Run
from gat.datasets import load_planetoid


class CitationNetwork(keras.Model):
    """Like PyG's and DGL's, it has one input mask for all heads, and no dropout on the values."""

    def __init__(self, features: int, classes: int, output_heads: int) -> None:
        super().__init__()
        self.first = GATConv(features, 8, heads=8, dropout=0.6, add_self_loops=False)
        self.second = GATConv(64, classes, heads=output_heads, concat=False, dropout=0.6, add_self_loops=False)
        self.dropout = keras.layers.Dropout(0.6)

    def call(self, x: Any, edge_index: Any, training: bool = False) -> Any:
        if isinstance(x, BCOO):
            x = BCOO((self.dropout(x.data, training=training), x.indices), shape=x.shape, indices_sorted=True)
        else:
            x = self.dropout(x, training=training)
        x = self.dropout(ops.elu(self.first(x, edge_index, training=training)), training=training)
        return self.second(x, edge_index, training=training)


def citation_epoch(device: str, dataset: str, sparse: bool) -> Run:
    data = load_planetoid(dataset).with_self_loops()
    features = (scipy.sparse.diags_array(1 / np.maximum(data.features.sum(axis=1), 1e-9)) @ data.features).toarray()
    x, edge_index = ops.convert_to_tensor(features, "float32"), ops.convert_to_tensor(data.graph.edges.T)
    network = CitationNetwork(features.shape[1], int(data.labels.max()) + 1, 8 if dataset == "pubmed" else 1)
    network(x, edge_index)
    x = BCOO.fromdense(x) if sparse else x
    train, validation = np.flatnonzero(data.masks["train"]), np.flatnonzero(data.masks["validation"])

    def cross_entropy(rows: Any, logits: Any) -> Any:
        return ops.mean(
            ops.sparse_categorical_crossentropy(ops.take(data.labels, rows), logits[rows], from_logits=True)
        )

    @jax.jit
    def validate(weights: Any, seeds: Any, x: Any, edge_index: Any) -> tuple[Any, Any]:
        logits, _ = network.stateless_call(weights, seeds, x, edge_index)
        return cross_entropy(validation, logits), ops.mean(logits[validation].argmax(1) == data.labels[validation])

    step, first_state = _training(network, cross_entropy)

    def run(count: int) -> None:
        state = first_state
        for _ in range(count):
            state = step(state, x, edge_index, train)
            jax.block_until_ready(validate(*state[:2], x, edge_index))

    return run


class PaperNetwork(keras.Model):
    def __init__(self, attention: str, features: int) -> None:
        super().__init__()
        self.convs = []
        for heads, units in workloads.PPI_LAYERS:
            kind, shared = (GATv2Conv, {"share_weights": True}) if attention == "gatv2" else (GATConv, {})
            self.convs.append(kind(features, units, heads=heads, add_self_loops=False, **shared))
            features = heads * units

    def call(self, x: Any, edge_index: Any, training: bool = False) -> Any:
        first, second, last = self.convs
        x = ops.elu(first(x, edge_index))
        x = ops.elu(second(x, edge_index) + x)
        return last(x, edge_index).reshape(len(x), *workloads.PPI_LAYERS[-1]).mean(1)


def ppi_epoch(device: str, attention: str, data: str | None, steps: int | None = None) -> Run:
    batches = jax.device_put([(x, edges.T, labels) for x, edges, labels in workloads.ppi_batches(data)[:steps]])
    network = PaperNetwork(attention, batches[0][0].shape[1])
    network(batches[0][0], batches[0][1][:, :1])  # one edge is enough to make the weights
    step, first_state = _training(network, lambda labels, logits: ops.binary_crossentropy(labels, logits, True).mean())

    def run(count: int) -> None:
        state = first_state
        for batch in batches * count:
            state = jax.block_until_ready(step(state, *batch))

    return run


def _training(network: keras.Model, loss: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Any]:
    """Returns a compiled step of Adam, and its first state: the weights, the dropout's seeds and Adam's moments."""
    optimizer = keras.optimizers.Adam(0.005)
    optimizer.build(network.trainable_variables)

    @jax.jit
    def step(state: Any, x: Any, edge_index: Any, targets: Any) -> Any:
        def objective(weights: Any, seeds: Any) -> tuple[Any, Any]:
            logits, seeds = network.stateless_call(weights, seeds, x, edge_index, training=True)
            return loss(targets, logits), seeds

        weights, seeds, moments = state
        gradients, seeds = jax.grad(objective, has_aux=True)(weights, seeds)
        weights, moments = optimizer.stateless_apply(moments, gradients, weights)
        return weights, seeds, moments

    groups = network.trainable_variables, network.non_trainable_variables, optimizer.variables
    return step, tuple([variable.value for variable in group] for group in groups)
