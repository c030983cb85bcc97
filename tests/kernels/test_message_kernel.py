"""The fused message network against its portable form, which `test_message_passing.py` holds to the equations."""

import numpy as np
import pytest
from keras import ops

from gat import Graph
from gat.layers import MessagePassing
from gat.ops.message_networks import Terms, summed
from gat.ops.messages import Links
from tests.helpers import (
    BACKEND,
    assert_close,
    graph_data,
    normal,
    padded_batches,
    random_edges,
    randomize,
    unindexed,
    value_and_gradients,
)

pytestmark = pytest.mark.backend

EVERYTHING = (*Terms._fields, "weights")
PLAIN = ("senders", "kernel", "bias", "receivers", "distances", "distance_kernel")


def both_ways(graph, nodes, edges, width, names, activation, size=1.0):
    shapes = {"senders": (nodes, width), "receivers": (nodes, width), "kernel": (width, width), "bias": (width,)}
    shapes |= {"distances": (edges, 1), "distance_kernel": (1, width), "weights": (edges,)}
    shapes |= {"edge_features": (edges, 10), "edge_kernel": (10, width), "gate_kernel": (width, 1), "gate_bias": (1,)}
    arrays = {name: size * normal(*shapes[name], seed=seed) / 3 for seed, name in enumerate(names)}

    def results(fused):
        def function(tensors):
            terms = Terms(**{name: each for name, each in tensors.items() if name != "weights"})
            out = summed(terms, Links.of(graph, tensors.get("weights"), "float32"), activation, fused)
            return ops.sum(out * ops.convert_to_tensor(normal(nodes, width, seed=99))), [out]

        (out,), gradients = value_and_gradients(function, arrays)
        return gradients | {"out": out}

    fused, portable = results(True), results(False)
    for name, expected in portable.items():
        assert_close(fused[name], expected, 5e-5, name)
    return fused


@pytest.mark.parametrize(
    ("edges", "width", "names", "activation"),
    [
        (9001, 32, EVERYTHING, "silu"),  # several chunks, and nodes whose edges span blocks
        (150, 21, EVERYTHING, "silu"),  # padded to whole strips
        (75, 5, ("senders", "kernel"), "tanh"),
    ],
)
def test_values_and_every_gradient(edges, width, names, activation):
    both_ways(unindexed(random_edges(40, edges), 40), 40, edges, width, names, activation)


def test_padding_adds_nothing_and_has_no_gradient():
    graphs = [graph_data(normal(9, 1), random_edges(9, 90)), graph_data(normal(4, 1), random_edges(4, 6))]
    padded = padded_batches(graphs)[1][0][1]
    graph = Graph(*map(ops.convert_to_tensor, padded))
    found = both_ways(graph, padded.num_nodes, padded.num_edges, 32, EVERYTHING, "silu")
    assert found["out"][:3].all() and not found["out"][3:].any()
    assert found["weights"][:6].all() and not found["weights"][6:].any() and not found["edge_features"][6:].any()


def test_no_edges_and_huge_inputs():
    assert not both_ways(unindexed(np.zeros((0, 2), "int32"), 3), 3, 0, 32, EVERYTHING, "silu")["out"].any()
    huge = both_ways(unindexed(random_edges(5, 20), 5), 5, 20, 16, PLAIN, "silu", size=100.0)
    assert np.abs(huge["out"]).max() > 1e4


@pytest.mark.skipif(BACKEND != "jax", reason="`test_higher_derivatives.py` has each backend's way to the twin")
def test_a_loss_on_forces_has_the_portable_gradient():
    import jax

    x, edges, points = normal(6, 4), random_edges(6, 14), normal(6, 3)

    def gradient(implementation):
        layer = MessagePassing(4, implementation=implementation)
        layer.build((x.shape, edges.shape), points.shape)
        randomize(layer)
        forces = jax.grad(lambda points, x: layer((x, edges), coordinates=points).sum())
        return jax.jit(jax.grad(lambda x: ops.sum(forces(points, x) ** 2)))(x)

    assert_close(gradient("fused"), gradient("portable"), 1e-4)
