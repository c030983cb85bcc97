"""`FixedGraph` and `Sequential` inside plain Keras models."""

import keras
import numpy as np
import pytest
from keras import ops

from gat import Graph, layers
from gat.errors import InputError
from tests.helpers import assert_close, host, normal, random_edges

pytestmark = pytest.mark.backend

GRAPH, X = Graph.from_edges(random_edges(6, 15), 6, self_loops=True), normal(10, 6, 3)
COUNT = GRAPH.num_edges


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def test_edge_weights_that_two_layers_share_learn_and_stay_shared(tmp_path):
    weights = keras.Variable(np.ones(COUNT, np.float32))
    weights.constraint = keras.constraints.NonNeg()
    steps = [layers.FixedGraph(layers.GCN(3), GRAPH, {"edge_weights": weights}) for _ in range(2)]
    model = keras.Sequential([keras.Input((6, 3)), *steps])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    model.fit(X, X, batch_size=4, epochs=2, verbose=0)
    assert np.abs(host(weights) - 1).max() > 0.05

    loaded = reloaded(model, tmp_path)
    assert_close(loaded(X), model(X))
    assert len(loaded.trainable_variables) == len(model.trainable_variables) == 5
    first, second = (each.learned["edge_weights"].values for each in loaded.layers)
    assert first is second and isinstance(first.constraint, keras.constraints.NonNeg)
    loaded.fit(X, X, batch_size=4, verbose=0)
    assert np.abs(host(first) - host(weights)).max() > 0.01


def test_later_layers_know_the_number_of_nodes_in_batches_of_any_size():
    model = keras.Sequential([keras.Input((6, 3)), layers.FixedGraph(layers.GCN(2), GRAPH), keras.layers.Conv1D(1, 6)])
    model.compile("adam", "mse")
    model.fit(X, X[:, :1, :1], batch_size=4, verbose=0)
    assert_close(model.predict(X, batch_size=3, verbose=0), model(X))


def test_pooling_keeps_each_signal_apart():
    layer = layers.FixedGraph([layers.GCN(4), layers.MaxPooling(), keras.layers.Dense(2)], GRAPH)
    y = layer(X)
    assert tuple(y.shape) == (10, 1, 2)
    assert_close(y[:3], layer(X[:3]))


@pytest.mark.parametrize("is_distributed", [True, False])
def test_windows_of_signals_in_a_functional_model(tmp_path, is_distributed):
    fixed, windows = layers.FixedGraph(layers.MultiHeadGraphAttention(2, 2), GRAPH), keras.Input((5, 6, 3))
    model = keras.Model(windows, (keras.layers.TimeDistributed(fixed) if is_distributed else fixed)(windows))
    assert model.output_shape == (None, 5, 6, 4)
    x = normal(3, 5, 6, 3)
    model.compile("adam", "mse")
    model.fit(x, normal(3, 5, 6, 4), batch_size=2, verbose=0)
    assert_close(reloaded(model, tmp_path).predict(x, verbose=0)[1, 2], fixed.layer((x[1, 2], GRAPH)))


def test_arguments_of_the_call_and_attention_scores_pass_through(tmp_path):
    signals, gates, features = keras.Input((6, 3)), keras.Input((COUNT,)), keras.Input((COUNT, 2))
    fixed = layers.FixedGraph(layers.MultiHeadGraphAttention(2, 2), GRAPH)
    outputs = fixed(signals, edge_gates=gates, edge_features=features, return_attention_scores=True)
    model = keras.Model([signals, gates, features], outputs)
    assert [y.shape for y in model.outputs] == [(None, 6, 4), (None, COUNT, 2)]
    inputs = [X, np.random.default_rng(0).random((10, COUNT), np.float32), normal(10, COUNT, 2)]
    expected = fixed.layer(
        (X[4], GRAPH), edge_gates=inputs[1][4], edge_features=inputs[2][4], return_attention_scores=True
    )
    for actual, wanted in zip(reloaded(model, tmp_path).predict(inputs, verbose=0), expected, strict=True):
        assert_close(actual[4], wanted)


def test_keras_own_sequential_of_graph_layers_trains_with_dropout(tmp_path):
    inner = keras.Sequential([layers.GCN(4), keras.layers.Dropout(0.5), layers.GraphSAGE(1)])
    model = keras.Sequential([keras.Input((6, 3)), layers.FixedGraph(inner, GRAPH)])
    assert not np.allclose(host(model(X, training=True)), host(model(X)))
    model.compile("adam", "mse")
    model.fit(X, X[..., :1], verbose=0)
    assert_close(reloaded(model, tmp_path)(X), model(X))


def test_what_would_be_lost_is_refused():
    with pytest.raises(InputError, match="None of these layers takes `edge_features`"):
        layers.Sequential([layers.GCN(2)])((X[0], GRAPH), edge_features=normal(COUNT, 2))
    with pytest.raises(InputError, match="a call cannot give it too"):
        layers.FixedGraph(layers.GCN(2), GRAPH, {"edge_weights": np.ones(COUNT)})(X, edge_weights=ops.ones(COUNT))
    with pytest.raises(InputError, match=r"shape \(…, 6, features\)"):
        layers.FixedGraph(layers.GCN(2), GRAPH)(X[:, :5])


def test_gates_outside_their_range_are_refused():
    for gates in (-np.ones(COUNT), keras.Variable(np.full(COUNT, 2, np.float32))):
        with pytest.raises(InputError, match="must lie from 0 to 1"):
            layers.FixedGraph(layers.GCN(2), GRAPH, {"edge_gates": gates})
    with pytest.raises(InputError, match="must lie from 0 to 1"):
        layers.FixedGraph(layers.GCN(2), GRAPH)(X, edge_gates=-np.ones(COUNT))


def test_learned_gates_stay_from_0_to_1_also_after_loading(tmp_path):
    gates = keras.Variable(np.full(COUNT, 0.5, np.float32))
    fixed = layers.FixedGraph(layers.NeighbourSum(), GRAPH, {"edge_gates": gates})
    model = reloaded(keras.Sequential([keras.Input((6, 3)), fixed]), tmp_path)
    model.compile(keras.optimizers.Adam(2.0), "mse")
    model.fit(X, 5 * X, verbose=0)
    assert gates.constraint is not None
    assert set(host(model.weights[0])) == {0, 1}


def test_a_frozen_layer_freezes_its_parts_and_thaws_after_loading(tmp_path):
    weights = keras.Variable(np.ones(COUNT, np.float32))
    steps = [layers.GIN(4), layers.ResidualBlock(4, 1, feed_forward="mlp"), keras.layers.Dense(2)]
    fixed = layers.FixedGraph(steps, GRAPH, {"edge_weights": weights}, trainable=False)
    model = keras.Sequential([keras.Input((6, 3)), fixed])
    assert not model.trainable_weights
    steps[-1].trainable = True
    loaded = reloaded(model, tmp_path)
    assert len(loaded.trainable_weights) == 2
    loaded.layers[0].trainable = True
    assert len(loaded.trainable_weights) == len(model.weights)

    network = layers.Sequential([layers.GCN(2), keras.layers.Dense(2)], trainable=False)
    network((X[0], GRAPH))
    assert [each.trainable for each in network.weights] == [False] * 4
    network.trainable = True
    assert all(getattr(each.value, "trainable", True) for each in network.weights)  # TensorFlow has a flag of its own


def test_plain_layers_get_the_axes_of_the_signals(tmp_path):
    plain = [
        keras.layers.Softmax(axis=-2),
        keras.layers.BatchNormalization(),
        keras.layers.LayerNormalization([-2, -1]),
    ]
    fixed = layers.FixedGraph([first := layers.GCN(4), *plain, last := layers.GCN(2)], GRAPH)
    model, x = keras.Sequential([keras.Input((5, 6, 3)), fixed]), normal(3, 5, 6, 3)
    assert model.output_shape == (None, 5, 6, 2)
    model.compile("adam", "mse")
    model.fit(x, x[..., :2], batch_size=2, verbose=0)
    expected = last((plain[2](plain[1](plain[0](first((x, GRAPH))))), GRAPH))
    assert_close(reloaded(model, tmp_path).predict(x, verbose=0), expected, 1e-4)


def test_a_list_of_layers_gives_no_attention_scores():
    with pytest.raises(InputError, match="Ask an attention layer that stands alone"):
        layers.FixedGraph([layers.MultiHeadGraphAttention(2)], GRAPH)(X, return_attention_scores=True)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_layer_that_was_made_frozen_learns_once_it_is_thawed(tmp_path, is_loaded):
    weights = keras.Variable(np.ones(COUNT, np.float32))
    fixed = layers.FixedGraph([layers.GCN(2), keras.layers.Dense(3)], GRAPH, {"edge_weights": weights}, trainable=False)
    model = keras.Sequential([keras.Input((6, 3)), fixed])
    model = reloaded(model, tmp_path) if is_loaded else model
    model.layers[0].trainable = True
    before = model.get_weights()
    model.compile("adam", "mse")
    model.fit(X, X, verbose=0)
    assert all((old != new).any() for old, new in zip(before, model.get_weights(), strict=True))
