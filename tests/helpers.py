"""What several test files need, on any backend."""

import os
import subprocess
import sys

import keras
import numpy as np

from gat import Graph, GraphData
from gat.batching import GraphBatches
from gat.data.graph import without_indices
from gat.layers import MultiHeadGraphAttention

BACKEND = keras.backend.backend()


def host(tensor):
    return np.asarray(keras.ops.convert_to_numpy(tensor), np.float64)


def assert_close(actual, expected, tolerance=2e-5, label="", scale=0.0):
    """To within `tolerance` of the largest expected value, or of `scale` where that is larger.

    Give `scale` where the values are differences of larger ones, and so carry those ones' rounding.
    """
    actual, expected = host(actual), host(expected)
    assert actual.shape == expected.shape, label
    assert np.isfinite(actual).all(), label
    bound = tolerance * max(np.abs(expected).max(initial=0), scale)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=label)


def random_edges(senders, count, receivers=None, seed=0):
    """Unsorted, with repeats and loops. Nothing enters the last receiver."""
    highest = [senders, (receivers or senders) - 1]
    return np.random.default_rng(seed).integers(highest, size=(count, 2)).astype(np.int32)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def graph_data(x, edges, **fields):
    return GraphData(Graph.from_edges(edges, len(x)), x, **fields)


def with_graph_starts(edges, num_nodes, starts):
    """A batch without padding, whose graphs start at these nodes."""
    return Graph.from_edges(edges, num_nodes)._replace(graph_starts=np.int32(starts))


def unindexed(edges, senders, receivers=None):
    """The `Graph` that a layer makes of plain edges."""
    return without_indices(keras.ops.convert_to_tensor(edges), senders, receivers or senders)


def padded_batches(graphs, batch_size=1, **options):
    """Batches of one shape, which are sure to have padding."""
    batches = GraphBatches(graphs, batch_size, max_shapes=1, **options)
    assert batches.is_padded
    return batches


def randomize(layer, scale=0.5):
    """Biases too, whose zeros would hide a fault."""
    for number, variable in enumerate(layer.trainable_variables):
        variable.assign(scale * normal(*variable.shape, seed=100 + number))


def scalar_layer(implementation, sender=0.0, receiver=0.0, **options):
    """One head of width 1 and weight 1. With the default vectors it takes a plain mean."""
    layer = MultiHeadGraphAttention(1, 1, use_bias=False, implementation=implementation, **options)
    layer.build(((None, 1), (None, 2)))
    for variable, value in zip(layer.weights, (1.0, sender, receiver), strict=True):
        variable.assign([[value]])
    return layer


def column(*values):
    return np.array(values, np.float32)[:, None]


def value_and_gradients(function, arrays):
    """`function(tensors)` gives a scalar and a list of further results. Returns those, and the gradients by name."""
    tensors = {name: keras.ops.convert_to_tensor(np.array(array)) for name, array in arrays.items()}
    if BACKEND == "jax":
        import jax

        gradients, results = jax.jit(jax.grad(function, has_aux=True))(tensors)
    elif BACKEND == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(tensors)
            loss, results = function(tensors)
        gradients = tape.gradient(loss, tensors, unconnected_gradients="zero")
        gradients = {name: tf.convert_to_tensor(gradient) for name, gradient in gradients.items()}
    else:
        import torch

        loss, results = function({name: tensor.requires_grad_() for name, tensor in tensors.items()})
        gradients = torch.autograd.grad(loss, list(tensors.values()), materialize_grads=True)
        gradients = dict(zip(tensors, gradients, strict=True))
    return [host(result) for result in results], {name: host(gradient) for name, gradient in gradients.items()}


def probe(y, alpha):
    """A scalar that depends on every output in its own way."""
    return (y * normal(*y.shape, seed=1)).sum() + (alpha * normal(*alpha.shape, seed=2)).sum()


def differentiate(layer, graph, inputs, features=None, **options):
    """The layer's output and attention, and the gradients of `probe` for its weights and `inputs`."""
    weights = {variable.name: host(variable).astype(np.float32) for variable in layer.trainable_variables}

    def function(tensors):
        results, _ = layer.stateless_call(
            [tensors[name] for name in weights],
            [variable.value for variable in layer.non_trainable_variables],
            (tensors.get("x", features), graph),
            return_attention_scores=True,
            **{name: tensors[name] for name in inputs if name != "x"},
            **options,
        )
        results = [keras.ops.cast(result, "float32") for result in results]
        parts = [keras.ops.multiply(each, normal(*each.shape, seed=seed)) for seed, each in enumerate(results, 1)]
        return sum(map(keras.ops.sum, parts)), results

    return value_and_gradients(function, weights | inputs)


def assert_same_results(actual, expected, tolerance=2e-5):
    for name, result, wanted in zip(("y", "alpha"), actual[0], expected[0], strict=True):
        assert_close(result, wanted, tolerance, name)
    assert actual[1].keys() == expected[1].keys()
    # A gradient can cancel to zero, as that of a term which all of a node's scores share does.
    scale = max(np.abs(each).max(initial=0) for each in expected[1].values()) / 20
    for name, wanted in expected[1].items():
        assert_close(actual[1][name], wanted, tolerance, f"the gradient of {name}", scale)


def python(*arguments, cwd=None, **environment):
    """Runs a new interpreter. A variable set to None is removed."""
    environment = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace", timeout=600
    )
