"""Bad input to the graph and the layer gets an error that names its cause."""

import keras
import numpy as np
import pytest

from gat import Graph
from gat.layers import MultiHeadGraphAttention
from tests.helpers import normal

pytestmark = pytest.mark.backend

X, EDGES = normal(3, 4), np.array([[0, 1], [1, 2], [2, 0]])


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (EDGES.T, r"shape \(E, 2\).*Transpose"),
        (EDGES.astype("float32"), "must be integers"),
        (EDGES.ravel(), r"shape \(E, 2\)"),
        (np.array([[0, 1], [-1, 2]]), r"Edge 1 \(-1 → 2\) has a sender"),
        (np.array([[0, 3]]), r"Edge 0 \(0 → 3\) has a receiver"),
    ],
)
def test_bad_edges(implementation, edges, message):
    for given in (edges, edges.tolist(), keras.ops.convert_to_tensor(edges)):
        with pytest.raises(ValueError, match=message):
            Graph.from_edges(given, 3)
        with pytest.raises(ValueError, match=message):
            MultiHeadGraphAttention(2, implementation=implementation)((X, given))


def test_an_index_too_large_for_int32_does_not_wrap():
    with pytest.raises(ValueError, match="4294967297"):
        MultiHeadGraphAttention(2)((X, np.array([[0, 2**32 + 1]])))


def test_symbolic_float_edges():
    with pytest.raises(ValueError, match="must be integers"):
        MultiHeadGraphAttention(2)((keras.Input((4,)), keras.Input((2,))))


def test_stateless_calls_are_checked_too():
    layer = MultiHeadGraphAttention(2)
    layer((X, EDGES))
    with pytest.raises(ValueError, match="Transpose"):
        layer.stateless_call([each.value for each in layer.weights], [], (X, EDGES.T))


@pytest.mark.parametrize(
    ("inputs", "extras", "message"),
    [
        (X, {}, "as one pair"),
        ((X[0], EDGES), {}, r"\(nodes, features\)"),
        ((X[:, :2], EDGES), {}, "built for `x` of width 4"),
        ((X, Graph.from_edges(EDGES, 4)), {}, "4 nodes but their features have 3 rows"),
        ((X, EDGES), {"edge_features": normal(3, 2)}, "built for no `edge_features`"),
        ((X, EDGES), {"positions": normal(3, 2)}, "built for no `positions`"),
        ((X, Graph.from_edges(EDGES, 3, self_loops=True)), {"edge_weights": np.ones(3)}, "added loops count too"),
    ],
)
def test_inputs_that_do_not_fit_the_layer(inputs, extras, message):
    layer = MultiHeadGraphAttention(2)
    layer((X, EDGES))
    with pytest.raises(ValueError, match=message):
        layer(inputs, **extras)


@pytest.mark.parametrize(
    "option",
    [{"merge_type": "mean"}, {"attention": "v2"}, {"num_heads": 0}, {"input_dropout": 1}, {"implementation": "fast"}],
)
def test_bad_options(option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}` must be"):
        MultiHeadGraphAttention(2, **option)


def test_a_graph_past_the_limit_is_refused_before_anything_is_allocated():
    with pytest.raises(ValueError, match="at most"):
        Graph.from_edges([], 2**31)
