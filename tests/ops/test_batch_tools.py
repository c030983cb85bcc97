"""Dense arrays of graphs, and graphs of nearby points, both outside a compiled step and inside one."""

import hypothesis
import keras
import numpy as np
import pytest
from hypothesis import strategies as st
from keras import ops

import gat
from gat import Graph, GraphData, layers
from gat.batching.padding import Shape, padded_union
from gat.errors import InputError
from gat.ops import batches, from_dense, nearest_neighbours, neighbours, radius_neighbours, to_dense, to_nodes
from tests.helpers import assert_close, host, normal, random_edges, randomize, unindexed, value_and_gradients

pytestmark = pytest.mark.backend


@pytest.fixture(params=["values seen", "compiled"])
def is_compiled(request, monkeypatch):
    """Makes the tools act as in a compiled step, where they cannot see values."""
    if request.param == "compiled":
        for module in (batches, neighbours):
            monkeypatch.setattr(module, "can_see", lambda *_: False)
    return request.param == "compiled"


def batch_of(sizes):
    return padded_union([Graph.from_edges([], size) for size in sizes], Shape(sum(sizes) + 7, 9, len(sizes) + 2))


BATCH, X = batch_of([2, 0, 3]), normal(12, 2)


def test_each_node_gets_its_graphs_row():
    assert host(to_nodes(np.float32([5, 6, 7, 0, 0]), BATCH)).tolist() == [5, 5, 7, 7, 7] + [5] * 7
    assert host(to_nodes([4.0], unindexed(np.int32([[0, 1]]), 3))).tolist() == [4, 4, 4]


@pytest.mark.parametrize("max_nodes", [None, 3, 20])
def test_to_dense_and_back(is_compiled, max_nodes):
    dense, mask = to_dense(X, BATCH, max_nodes)
    expected = np.zeros((5, max_nodes or (12 if is_compiled else 3), 2))
    expected[0, :2], expected[2, :3] = X[:2], X[2:5]
    assert_close(dense, expected)
    np.testing.assert_array_equal(host(mask), expected[..., 0] != 0)
    assert_close(from_dense(dense, BATCH), X[[0, 1, 2, 3, 4] + [0] * 7])


def test_a_graph_that_does_not_fit_is_never_cut_short(is_compiled):
    if is_compiled:
        assert np.isnan(host(to_dense(X, BATCH, 2)[0])).all()
        assert np.isnan(host(from_dense(np.ones((5, 2), np.float32), BATCH))).all()
    else:
        with pytest.raises(InputError, match="A graph has 3 nodes, but there is room for 2"):
            to_dense(X, BATCH, 2)


def by_brute_force(points, sizes, most, radius):
    edges, first = [], 0
    for size in sizes:
        for i in range(first, first + size):
            near = sorted((np.sum((points[j] - points[i]) ** 2), j) for j in range(first, first + size) if j != i)
            edges += [[j, i] for square, j in near[:most] if square <= radius**2]
        first += size
    return edges


def assert_is_indexed_rightly(graph, edges):
    expected = Graph.from_edges(edges, graph.num_nodes)
    np.testing.assert_array_equal(host(graph.edges)[host(graph.real_edges) == 1], expected.edges)
    for name in ("incoming", "outgoing"):
        np.testing.assert_array_equal(host(getattr(graph, name))[: len(edges)], getattr(expected, name))
        np.testing.assert_array_equal(host(getattr(graph, f"{name}_starts")), getattr(expected, f"{name}_starts"))


@hypothesis.settings(max_examples=8, suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture])
@hypothesis.given(st.lists(st.sampled_from([9, 70, 1, 0, 3]), min_size=1, max_size=3), st.integers(1, 4), st.booleans())
def test_neighbours_against_brute_force_with_ties_and_copies(is_compiled, sizes, most, has_radius):
    batch = batch_of(sizes)
    points = np.random.default_rng(most).integers(5, size=(batch.num_nodes, 2)).astype(np.float32)
    if is_compiled and keras.backend.backend() == "torch":  # whose `top_k` breaks ties as it likes
        points = normal(batch.num_nodes, 2)
    graph = (
        radius_neighbours(points, 1, batch, max_neighbours=most)
        if has_radius
        else nearest_neighbours(points, most, batch)
    )
    assert_is_indexed_rightly(graph, by_brute_force(points, sizes, most, 1 if has_radius else np.inf))
    np.testing.assert_array_equal(host(graph.graph_ids), batch.graph_ids)
    padding = host(graph.edges)[host(graph.real_edges) == 0]
    assert set(padding[:, 0]) == set(padding[:, 1]) == set(range(sum(sizes), batch.num_nodes))


def test_a_radius_needs_a_limit_only_in_a_compiled_step(is_compiled):
    if is_compiled:
        with pytest.raises(InputError, match="Give `max_neighbours`"):
            radius_neighbours(X, 1.0)
    else:
        assert_is_indexed_rightly(radius_neighbours(X, 1.0), by_brute_force(X, [12], None, 1.0))


def test_many_copies_of_one_point_take_no_quadratic_memory():
    assert nearest_neighbours(np.zeros((100_000, 3)), 2).edges[-2:].tolist() == [[0, 99_999], [1, 99_999]]


@pytest.mark.parametrize(
    "new_layer",
    [
        lambda **how: layers.MultiHeadGraphAttention(2, 2, attention="gatv2", **how),
        lambda **how: layers.GCN(2, **how),
        lambda **how: layers.GraphSAGE(2, **how),
        lambda **how: layers.MessagePassing(2, **how),
        lambda **how: layers.AGNN(**how),
        lambda **how: layers.PNA(2, mean_log_degree=1, **how),
    ],
)
def test_layers_pass_over_the_spare_edges_of_a_lone_graph(monkeypatch, implementation, new_layer):
    points = np.float32([*X[:11], [9, 9]])
    exact = radius_neighbours(points, 1.0, max_neighbours=3)
    monkeypatch.setattr(neighbours, "can_see", lambda *_: False)
    spare = radius_neighbours(points, 1.0, max_neighbours=3)
    assert spare.num_edges == 36 > exact.num_edges
    layer = new_layer(implementation=implementation)
    layer((points, exact))
    randomize(layer)

    def results(graph):
        def loss(tensors):
            y = layer((tensors["x"], keras.tree.map_structure(ops.convert_to_tensor, graph)))
            return ops.sum(ops.square(y)), [y]

        (y,), gradients = value_and_gradients(loss, {"x": points})
        return np.concatenate([y, gradients["x"]], axis=1)

    assert_close(results(spare), results(exact), 1e-4)


class ByInverseLength(layers.GraphLayer):
    def __init__(self, implementation):
        super().__init__()
        self.embed, self.weigh, self.how = (
            keras.layers.Dense(2),
            keras.layers.Dense(1),
            {"implementation": implementation},
        )

    def call(self, inputs):
        x = self.embed(inputs[0])
        near = radius_neighbours(x, 1.0, inputs[1], max_neighbours=4)
        lengths = gat.ops.map_edges(
            lambda sender, receiver: ops.sqrt(ops.sum((sender - receiver) ** 2, 1)), near, x, x, **self.how
        )
        return gat.ops.reduce_edges(lambda sender, edge: sender * edge, near, x, edges=self.weigh(1 / lengths[:, None]))


def test_spare_edges_bring_no_nan_and_nan_points_are_not_hidden(implementation):
    inputs, data = (keras.Input((2,)), keras.Input((2,), dtype="int32")), GraphData(Graph.from_edges([], 12), X, X)
    model = gat.models.GraphModel(inputs, (layer := ByInverseLength(implementation))(inputs))
    model.compile("adam", "mse")
    model.fit(data, epochs=2, verbose=0)
    assert all(np.isfinite(each).all() for each in model.get_weights())
    with pytest.raises(InputError, match="would depend on the sample"):
        model.predict(gat.batching.SampledBatches(data, fanout=[2]), verbose=0)

    layer.embed.bias.assign([np.nan, 0])
    if keras.backend.backend() != "torch":  # which sees the values, and refuses them
        assert np.isnan(model.predict_on_batch(data)).all()


class WithEveryTool(layers.GraphLayer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.embed, self.attend = keras.layers.Dense(4), keras.layers.MultiHeadAttention(2, 2)
        self.pool = layers.MaxPooling()

    def call(self, inputs):
        x, graph = self.embed(inputs[0]), inputs[1]
        near = nearest_neighbours(x, 3, graph)
        x = gat.ops.reduce_edges(lambda sender, receiver: ops.tanh(sender - receiver), near, x, x, reduce="max")
        dense, mask = to_dense(x, graph, max_nodes=9)
        x = from_dense(self.attend(dense, dense, attention_mask=mask[:, None]), graph)
        return x - to_nodes(self.pool((x, graph)), graph)


def test_a_model_with_every_tool_trains_and_keeps_its_graphs_apart():
    graphs = [
        GraphData(Graph.from_edges(random_edges(size, 6), size), normal(size, 3), labels=normal(size, 4))
        for size in (5, 9, 2, 7, 3)
    ]
    inputs = keras.Input((3,)), keras.Input((2,), dtype="int32")
    model = gat.models.GraphModel(inputs, WithEveryTool()(inputs))
    model.compile(keras.optimizers.Adam(0.01), "mse")
    losses = model.fit(graphs, batch_size=3, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    for together, data in zip(model.predict(graphs, verbose=0), graphs, strict=True):
        assert_close(together, model((data.features, data.graph)), 1e-4, scale=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: to_nodes(X[:3], BATCH), "a row for each of the 5 graphs"),
        (lambda: to_dense(X[:5], BATCH), "a row for each of the 12 nodes"),
        (lambda: nearest_neighbours(X, 0), "`k` must be a whole number"),
        (lambda: nearest_neighbours(X[:, 0], 1), r"shape \(nodes, coordinates\)"),
        (lambda: nearest_neighbours(X[:5], 1, BATCH), "a row for each of the 12 nodes"),
        (lambda: nearest_neighbours(X * np.inf, 1), "must be finite"),
        (lambda: radius_neighbours(X, -1), "`radius` must be above 0"),
    ],
)
def test_wrong_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
