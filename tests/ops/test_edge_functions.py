"""What `map_edges`, `reduce_edges` and `edge_softmax` mean, against loops in NumPy, and what they refuse."""

import keras
import numpy as np
import pytest
from keras import ops

import gat
from gat import Graph
from gat.batching.padding import Shape, padded_union
from gat.errors import InputError
from gat.ops import edge_softmax, map_edges, reduce_edges
from gat.ops.tracing import tracer
from tests.helpers import BACKEND, assert_close, host, normal, random_edges, unindexed, value_and_gradients

pytestmark = pytest.mark.backend

EDGES = random_edges(7, 30, 5)
BIPARTITE = Graph.from_edges(EDGES, 7, num_receivers=5)
GRAPH, X = Graph.from_edges(EDGES, 7), normal(7, 4)
FACTOR = 1.0
REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min, "std": np.std}


def message(sender, receiver, edge, shared):
    return ops.tanh(sender[0] - receiver * shared["scale"]) * sender[1][:, None] + edge @ shared["matrix"]


@pytest.mark.parametrize("reduce", [None, *REDUCTIONS])
@pytest.mark.parametrize("is_indexed", [True, False])
def test_against_a_loop_on_a_bipartite_graph(implementation, reduce, is_indexed):
    x, gain, z, f, matrix = normal(7, 4), normal(7), normal(5, 4), normal(30, 2), normal(2, 4)
    graph = BIPARTITE if is_indexed else unindexed(EDGES, 7, 5)
    arguments = message, graph, (x, gain), z, f, {"scale": 0.5, "matrix": matrix}
    rows = np.array([np.tanh(x[j] - z[i] / 2) * gain[j] + f[e] @ matrix for e, (j, i) in enumerate(EDGES)])
    if reduce is None:
        assert_close(map_edges(*arguments, implementation=implementation), rows)
    else:
        expected = [REDUCTIONS[reduce](rows[EDGES[:, 1] == node], axis=0) for node in range(4)] + [np.zeros(4)]
        assert_close(reduce_edges(*arguments, reduce, implementation=implementation), np.array(expected))


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([100, 101, 50], [0.268941, 0.731059, 1]),
        ([3, 10, -200], [0.000911, 0.999089, 1]),
        ([-np.inf, 2, -np.inf], [0, 1, 0]),
    ],
)
def test_the_softmax_is_over_each_receiver(implementation, scores, expected):
    def loss(tensors):
        alpha = edge_softmax(
            tensors["scores"], Graph.from_edges([[1, 0], [2, 0], [1, 2]], 3), implementation=implementation
        )
        return alpha[0], [alpha]

    (alpha,), gradients = value_and_gradients(loss, {"scores": np.float32(scores)})
    assert_close(alpha, expected)
    slope = expected[0] * expected[1]
    assert_close(gradients["scores"], [slope, -slope, 0], scale=1)


def test_a_users_gatv2_equals_the_layer(implementation):
    layer = gat.layers.MultiHeadGraphAttention(3, 2, attention="gatv2", share_weights=True, use_bias=False)
    expected, expected_alpha = layer((X, GRAPH), return_attention_scores=True)
    kernel, vector = layer.weights
    z, how = ops.reshape(ops.matmul(X, kernel), (7, 2, 3)), {"implementation": implementation}

    def score(sender, receiver, shared):
        return ops.sum(shared * ops.leaky_relu(sender + receiver, 0.2), axis=-1)

    alpha = edge_softmax(map_edges(score, GRAPH, z, z, shared=vector, **how), GRAPH, **how)
    y = reduce_edges(lambda sender, edge: edge[..., None] * sender, GRAPH, senders=z, edges=alpha, **how)
    assert_close(alpha, expected_alpha)
    assert_close(ops.reshape(y, (7, 6)), expected)


@pytest.mark.parametrize(
    ("reduce", "expected"), [("max", [0.5, 0.5, 0, 0]), ("min", [0, 0, 1, 0]), ("std", [0, 0, 0, 0])]
)
def test_ties_share_a_gradient_and_equal_rows_have_none(implementation, reduce, expected):
    graph = Graph.from_edges([[0, 3], [1, 3], [2, 3]], 4)

    def loss(tensors):
        y = reduce_edges(lambda sender: sender, graph, tensors["x"], reduce=reduce, implementation=implementation)
        return ops.sum(y), [y]

    (y,), gradients = value_and_gradients(loss, {"x": np.float32([0.1, 0.1, 0.1 if reduce == "std" else -1, 9])})
    assert (y[3] == 0) == (reduce == "std")
    np.testing.assert_array_equal(gradients["x"], expected)


def test_a_small_spread_beside_a_large_mean(implementation):
    x, graph = np.float32([4096, 4096.5, 4097, 0]), Graph.from_edges([[0, 3], [1, 3], [2, 3]], 4)
    y = reduce_edges(lambda sender: sender, graph, x, reduce="std", implementation=implementation)
    assert_close(y, [0, 0, 0, (1 / 6) ** 0.5])


@pytest.mark.parametrize("nodes", [3, 0])
def test_a_graph_without_edges(implementation, nodes):
    graph, how = Graph.from_edges([], nodes), {"implementation": implementation}
    scores = map_edges(lambda sender: sender * 2, graph, X[:nodes], **how)
    assert tuple(edge_softmax(scores, graph, **how).shape) == (0, 4)
    for reduce in REDUCTIONS:
        assert_close(
            reduce_edges(lambda sender: sender + 1, graph, X[:nodes], reduce=reduce, **how), np.zeros((nodes, 4))
        )


def test_padding_changes_nothing_even_where_a_layer_divides_by_a_sum_or_a_length(implementation):
    ring = np.int32([[1, 0], [2, 1], [0, 2], [2, 0]])
    graph, how = Graph.from_edges(ring, 3), {"implementation": implementation}

    def results(graph, x):
        def loss(tensors):
            rows = ops.multiply(x, tensors["scale"])
            lengths = map_edges(lambda sender, receiver: ops.norm(sender - receiver, axis=1), graph, rows, rows, **how)
            nearness = tensors["scale"] / lengths + edge_softmax(lengths, graph, **how)
            sums = reduce_edges(lambda sender, edge: sender * edge[:, None], graph, rows, edges=nearness, **how)
            y = tensors["scale"] * sums / reduce_edges(lambda edge: edge[:, None], graph, edges=nearness, **how)
            return ops.sum(y[:3]), [y[:3]]

        (y,), gradients = value_and_gradients(loss, {"scale": np.float32(2)})
        return np.append(y, gradients["scale"])

    assert_close(results(padded_union([graph], Shape(7, 11, 2)), X), results(graph, X[:3]))


def test_an_edge_out_of_range_in_a_compiled_step_gives_nan():
    graph = unindexed(np.int32([[0, 1], [7, 1]]), 7)
    for reduce in REDUCTIONS:
        assert np.isnan(
            host(reduce_edges(lambda sender: sender, graph, X, reduce=reduce, implementation="portable"))
        ).all()


class TestWhatCannotBeCompiled:
    @pytest.mark.parametrize(
        ("function", "cause"),
        [
            (lambda sender: ops.sin(sender), "`Sin`"),
            (lambda sender: ops.cumsum(sender, axis=1), "`Cumsum`"),
            (lambda sender: sender[:, :2], "a part of a row"),
            (lambda sender: ops.concatenate([sender, sender], axis=1), "`Concatenate`"),
            (lambda sender: ops.reshape(sender, (-1, 2, 2)), "`Reshape`"),
            (lambda sender: sender[:, :, None] * sender[:, None], "with itself"),
            (lambda sender: ops.einsum("ei,ej->ei", sender, sender * 2) + sender, "with itself"),
            (lambda sender: sender * normal(30, 1), "not among `edges`"),
            (lambda sender: ops.cast(ops.cast(sender, "int32"), "float32"), "int32"),
            (lambda sender: keras.layers.ReLU()(sender), "the layer `ReLU`"),
            (lambda sender: sender * ops.shape(sender)[1] * len(sender), "fails on symbolic tensors"),
        ],
    )
    def test_it_runs_in_its_portable_form_and_fused_names_the_cause(self, function, cause):
        with pytest.raises(InputError, match=f"cannot run: .*{cause}"):
            map_edges(function, GRAPH, X, implementation="fused")
        if "len" not in function.__code__.co_names:
            assert_close(map_edges(function, GRAPH, X), function(ops.convert_to_tensor(X[GRAPH.senders])))

    def test_integers_keep_their_digits(self):
        times = np.int32(2**30 + np.arange(7))
        ages = map_edges(lambda sender, receiver: receiver - sender, GRAPH, times, times)
        np.testing.assert_array_equal(host(ages), GRAPH.receivers - GRAPH.senders)

    def test_a_layer_that_it_calls_is_left_as_it_was(self):
        layer = keras.layers.Dense(2)
        assert_close(map_edges(lambda sender: layer(sender), GRAPH, X), host(layer(X))[GRAPH.senders])
        assert layer._inbound_nodes == layer._outbound_nodes == []

    def test_dropout_is_not_taken_for_reaching_across_edges(self):
        seeds = keras.random.SeedGenerator(0)
        for _ in range(5):
            y = host(map_edges(lambda sender: keras.random.dropout(sender, 0.5, seed=seeds), GRAPH, X))
            assert 0.2 < (y == 0).mean() < 0.8


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_weight_that_is_closed_over_still_learns(side):
    def loss(tensors):
        def scaled(sender):
            return tensors["weight"] * sender if side == "left" else sender * tensors["weight"]

        y = reduce_edges(scaled, GRAPH, X, implementation="auto" if side == "left" else "fused")
        return ops.sum(y), []

    assert_close(value_and_gradients(loss, {"weight": normal(4)})[1]["weight"], X[GRAPH.senders].sum(axis=0))


def test_an_axis_that_a_product_sums_over_stays_apart_from_those_that_meet_later():
    def function(sender, receiver):
        return ops.einsum("ei,ej->ei", sender, receiver) + receiver

    x = np.float32([[1, 2], [3, 5]])
    assert_close(reduce_edges(function, Graph.from_edges([[0, 1]], 2), x, x), [[0, 0], [11, 21]])


def test_flags_and_names_in_shared_stay_as_they_are():
    def function(sender, shared):
        return ops.relu(sender) if shared["on"] is True and shared["kind"] == "relu" else sender

    for on in (True, False):
        y = map_edges(function, GRAPH, X, shared={"on": on, "kind": "relu"}, implementation="fused")
        assert_close(y, (np.maximum(X, 0) if on else X)[GRAPH.senders])


def test_an_input_is_never_changed_in_place(implementation):
    def doubled(edge):
        edge *= 2
        return edge

    rows = ops.ones((30,))
    if BACKEND == "torch":
        with pytest.raises(InputError, match="would overwrite"):
            map_edges(doubled, GRAPH, edges=rows, implementation=implementation)
    else:
        assert_close(map_edges(doubled, GRAPH, edges=rows, implementation=implementation), np.full(30, 2))
    assert_close(rows, np.ones(30))


def test_booleans_go_in_and_come_out(implementation):
    marked, how = np.arange(7) % 2 == 0, {"implementation": implementation}
    both = map_edges(lambda sender, receiver: ops.logical_and(sender, receiver), GRAPH, marked, marked, **how)
    assert keras.backend.standardize_dtype(both.dtype) == "bool"
    np.testing.assert_array_equal(host(both), marked[EDGES].all(axis=1))
    assert_close(reduce_edges(lambda edge: edge, GRAPH, edges=both, **how), np.bincount(EDGES[:, 1], host(both), 7))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda sender: sender - ops.mean(sender, axis=0), "reaches across edges, with `Mean`"),
        (lambda sender: sender / ops.max(sender), "reaches across edges, with `Max`"),
        (lambda sender: ops.sin(sender) - ops.sum(sender, axis=-2), "reaches across edges, with `Sum`"),
        (lambda sender: ops.softmax(sender, axis=0), "reaches across edges, with `Softmax`"),
        (lambda sender: ops.softmax(sender[:, 0]), "reaches across edges, with `Softmax`"),
        (lambda sender: ops.cumsum(sender, axis=0), "reaches across edges, with `Cumsum`"),
        (lambda sender: sender - sender[0], "reaches across edges, with `GetItem`"),
        (lambda sender: sender - sender[:1], "reaches across edges, with `GetItem`"),
        (lambda sender: sender @ ops.transpose(sender), "reaches across edges, with `Matmul`"),
        (lambda sender: keras.layers.BatchNormalization()(sender), "with `BatchNormalization`"),
        (lambda sender: ops.take(sender, np.arange(30)[::-1].copy(), axis=0), "reaches across edges, with `Take`"),
        (lambda sender: sender[::-1], "reaches across edges, with `GetItem`"),
        (lambda sender: sender - host(sender).mean(0).astype("float32"), "when it is alone"),
        (lambda sender: sender * ops.sum(sender, axis=1), "lines up the edges with another axis"),
        (lambda sender: ops.transpose(sender), r"a row for each edge, along axis 0; got shape \(4, edges\)"),
        (lambda sender: ops.reshape(sender, (-1, 2)), r"a row for each edge, along axis 0; got shape \(60, 2\)"),
        (lambda sender: ops.ones((3, 2)), r"a row for each edge, along axis 0; got shape \(3, 2\)"),
        (lambda sender: (sender, sender), "must return one tensor, .* got tuple"),
        (lambda sender: None, "must return one tensor, .* got NoneType"),
        (lambda x: x, "must take exactly what was given, by name: `sender`"),
        (lambda sender, receiver: sender, "must take exactly what was given"),
    ],
)
@pytest.mark.parametrize("path", ["auto", "portable"])
def test_a_wrong_function_is_refused(function, message, path):
    for call in (map_edges, reduce_edges):
        with pytest.raises(InputError, match=message):
            call(function, GRAPH, X, implementation=path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: map_edges(lambda sender: sender, BIPARTITE, X[:5]), "`senders` must have a row for each of the 7"),
        (lambda: map_edges(lambda receiver: receiver, BIPARTITE, receivers=X), "each of the 5 receivers"),
        (lambda: map_edges(lambda edge: edge, GRAPH, edges={"f": X}), "`edges` must have a row for each of the 30"),
        (lambda: map_edges(lambda shared: shared, GRAPH, shared=X), "some rows to read"),
        (lambda: map_edges(lambda sender: sender, EDGES, X), "must be a `gat.Graph`"),
        (lambda: map_edges(lambda sender: sender, GRAPH, keras.Input((4,))), "no symbolic tensors"),
        (lambda: map_edges(lambda sender, shared: sender, GRAPH, X, shared=object()), "Expected a tensor of numbers"),
        (lambda: reduce_edges(lambda sender: sender, GRAPH, X, reduce="add"), "`reduce` must be one of"),
        (lambda: edge_softmax(X, GRAPH), "`scores` must have a row for each of the 30 edges"),
        (lambda: edge_softmax(EDGES, GRAPH), "must be floats"),
    ],
)
def test_wrong_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


class TestTracingOnce:
    factor = 1.0

    def test_a_function_of_constants_is_traced_once_for_graphs_of_any_size(self, monkeypatch):
        traces, traced = [], tracer._traced
        monkeypatch.setattr(tracer, "_traced", lambda *arguments: traces.append(1) or traced(*arguments))
        monkeypatch.setattr(tracer, "_known", {})
        for graph in (GRAPH, BIPARTITE, Graph.from_edges(EDGES[:3], 7)):
            reduce_edges(lambda sender: ops.tanh(sender) * 3, graph, X)
        assert len(traces) == 1

    def test_whatever_a_function_can_read_may_change(self, monkeypatch):
        factor, box = 1.0, {"factor": 1.0}

        def times_global(rows):
            return rows * FACTOR

        functions = [
            lambda sender: sender * factor,
            lambda sender: sender * box["factor"],
            lambda sender: sender * self.factor,
            lambda sender: times_global(sender),
            lambda sender: sender * globals()["FACTOR"],
            lambda sender: sum(sender * FACTOR for _ in range(1)),
        ]
        for factor in (2.0, 3.0):
            box["factor"] = self.factor = factor
            monkeypatch.setitem(globals(), "FACTOR", factor)
            for function in functions:
                assert_close(map_edges(function, GRAPH, X, implementation="fused"), factor * X[GRAPH.senders])
