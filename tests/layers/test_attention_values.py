"""Hand-derived values, for the faults that graph libraries are known to have."""

import keras
import numpy as np
import pytest

from gat import Graph
from gat.layers import MultiHeadGraphAttention
from gat.ops.activation import activate
from tests.helpers import (
    assert_close,
    column,
    differentiate,
    host,
    normal,
    random_edges,
    scalar_layer,
    value_and_gradients,
)

pytestmark = pytest.mark.backend


def test_the_softmax_is_over_the_edges_that_enter_a_node(implementation):
    assert_close(scalar_layer(implementation)((column(1, 2, 4), [[0, 2], [1, 2]])), column(0, 0, 1.5))


def test_each_end_has_its_own_vector(implementation):
    layer = scalar_layer(implementation, sender=1, receiver=-3)
    y, alpha = layer((column(1, 2, 4), [[1, 0], [2, 0]]), return_attention_scores=True)
    assert_close(alpha, column(0.2315, 0.7685), 1e-4)
    assert_close(y, column(3.537, 0, 0), 1e-4)


def test_an_existing_loop_is_not_added_again(implementation):
    graph = Graph.from_edges([[0, 0], [1, 0]], 2, self_loops=True)
    assert_close(scalar_layer(implementation)((column(1, 2), graph)), column(1.5, 2))


def test_the_layer_adds_no_loop_and_no_reverse_edge(implementation):
    edges = np.array([[1, 2], [0, 1]], "int32")
    for graph in (edges, Graph.from_edges(edges, 3)):
        assert_close(scalar_layer(implementation)((column(1, 2, 4), graph)), column(0, 1, 2))
    assert edges.tolist() == [[1, 2], [0, 1]]


def test_a_repeated_edge_counts_each_time(implementation):
    assert_close(scalar_layer(implementation)((column(1, 2, 4), [[1, 0], [1, 0], [2, 0]])), column(8 / 3, 0, 0))


@pytest.mark.parametrize("attention", ["gat", "gatv2"])
@pytest.mark.parametrize("edges", [[], [[0, 1]]])
@pytest.mark.floors
def test_a_node_that_receives_nothing_gets_zero_and_finite_gradients(implementation, attention, edges):
    x = normal(3, 2)
    layer = MultiHeadGraphAttention(2, 2, attention=attention, implementation=implementation)
    layer((x, edges))
    for graph in (edges, Graph.from_edges(edges, 3)):
        (y, alpha), gradients = differentiate(layer, graph, {"x": x})
        assert not y[[0, 2]].any()
        assert_close(alpha, np.ones((len(edges), 2)))
        assert all(np.isfinite(gradient).all() for gradient in gradients.values())


def test_a_graph_with_no_nodes(implementation):
    layer = MultiHeadGraphAttention(2, 3, implementation=implementation)
    assert host(layer((np.zeros((0, 4), np.float32), []))).shape == (0, 6)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [((100, 101), (0.268941, 0.731059)), ((3, 10), (0.000911, 0.999089)), ((-5000, -4999), (0.268941, 0.731059))],
)
def test_extreme_scores_neither_overflow_nor_clip(implementation, scores, expected):
    layer = scalar_layer(implementation, sender=1, negative_slope=1)
    _, alpha = layer((column(*scores, 0), [[0, 2], [1, 2]]), return_attention_scores=True)
    assert_close(alpha, column(*expected), 1e-6)


@pytest.mark.parametrize("elsewhere", [50, 500])
def test_each_node_has_its_own_maximum(implementation, elsewhere):
    layer = scalar_layer(implementation, sender=1, negative_slope=1)
    _, alpha = layer((column(1, -1, elsewhere), [[0, 0], [1, 0], [2, 1]]), return_attention_scores=True)
    assert_close(alpha, column(0.8808, 0.1192, 1), 1e-4)


def test_many_neighbours_add_up_in_bfloat16(implementation):
    layer = scalar_layer(implementation, dtype="mixed_bfloat16")
    edges = [[sender, 0] for sender in range(1, 4097)]
    assert host(layer((np.full((4097, 1), 3.0), edges)))[0, 0] == 3


def test_mixed_precision_leaves_indices_alone(implementation):
    x = np.zeros((2050, 1))
    x[2049] = 1
    assert host(scalar_layer(implementation, dtype="mixed_float16")((x, [[2049, 0]])))[0, 0] == 1


def test_edge_weights_scale_messages_after_the_softmax(implementation):
    y = scalar_layer(implementation)((column(1, 2, 4), [[1, 0], [2, 0]]), edge_weights=[3, 0.5])
    assert_close(y, column(4, 0, 0))


@pytest.mark.parametrize("kind", ["input_dropout", "attention_dropout", "value_dropout"])
def test_dropout_has_its_rate_keeps_the_mean_and_acts_only_in_training(implementation, kind):
    inputs = np.ones((20_000, 1)), Graph.from_edges([], 20_000, self_loops=True)
    layer = scalar_layer(implementation, **{kind: 0.6})
    first, second = (host(layer(inputs, training=True)) for _ in range(2))
    assert np.unique(first.round(5)).tolist() == [0, 2.5]
    assert (first == 0).mean() == pytest.approx(0.6, abs=0.015)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.36, abs=0.015)
    assert_close(layer(inputs), inputs[0])


@pytest.mark.parametrize("per_head", [False, True])
def test_heads_share_the_input_mask_unless_told(implementation, per_head):
    options = {"input_dropout": 0.5, "dropout_per_head": per_head, "kernel_initializer": "ones"}
    layer = MultiHeadGraphAttention(1, 2, implementation=implementation, **options)
    y = host(layer((np.ones((4000, 1)), Graph.from_edges([], 4000, self_loops=True)), training=True))
    assert (y[:, 0] == y[:, 1]).mean() == pytest.approx(0.5 if per_head else 1, abs=0.03)


def test_the_same_seed_gives_the_same_result(implementation):
    def run(seed):
        keras.utils.set_random_seed(seed)
        layer = MultiHeadGraphAttention(3, input_dropout=0.3, attention_dropout=0.3, implementation=implementation)
        return host(layer((normal(9, 4), random_edges(9, 30)), training=True))

    assert_close(run(1), run(1), 1e-6)
    assert not np.allclose(run(1), run(2))


def test_elu_and_its_gradient():
    x = np.array([-200, -3, -1e-3, 0, 1e-3, 200], np.float32)

    def function(tensors):
        y = activate(keras.activations.elu, tensors["x"])
        return keras.ops.sum(y), [y]

    (y,), gradients = value_and_gradients(function, {"x": x})
    assert y == pytest.approx(np.where(x > 0, x, np.expm1(np.minimum(x, 0))), abs=1e-7)
    assert gradients["x"] == pytest.approx(np.exp(np.minimum(x, 0)), abs=1e-6)
