"""Leading axes and `edge_gates` on every graph layer: against a loop over the signals, and against removed edges."""

import functools

import keras
import numpy as np
import pytest
from keras import ops

import gat
from gat import Graph, layers
from gat.batching.padding import Shape, padded_union
from gat.errors import InputError
from gat.kernels import bridges
from gat.layers.self_loop_attention import SelfLoopAttention
from tests import reference
from tests.helpers import assert_close, host, normal, random_edges, randomize, value_and_gradients

pytestmark = pytest.mark.backend

NODES, EDGES = 7, random_edges(7, 24)
GRAPH = Graph.from_edges(EDGES, NODES)
FURTHER = {
    "edge_features": normal(24, 2),
    "edge_weights": 1 + normal(24) ** 2,
    "relations": np.arange(24, dtype=np.int32) % 2,
    "positions": normal(NODES, 2),
    "coordinates": normal(NODES, 3),
}
GATES = np.where(EDGES[:, 1] == 2, 0, np.float32([1, 0, 1] * 8)).astype(np.float32)  # node 2 loses all its edges
attention = functools.partial(layers.MultiHeadGraphAttention, 3, 2)
relational = functools.partial(layers.RelationalGraphAttention, 3, 2, 2)

# How each is made, and the further arrays that it is given.
WITH_MESSAGES = {
    "gat": (attention, "edge_features edge_weights"),
    "gatv2": (functools.partial(attention, attention="gatv2", num_relations=2), "relations positions"),
    "dot": (functools.partial(attention, attention="dot"), "edge_features"),
    "self-loops": (functools.partial(SelfLoopAttention, 3, 2), "edge_features"),
    "block": (functools.partial(layers.ResidualBlock, 4, 2, feed_forward="mlp", global_attention=True), ""),
    "relational": (functools.partial(relational, cardinality="f-scaled"), "relations"),
    "across": (functools.partial(relational, softmax="across", cardinality="additive"), "relations edge_weights"),
    "gcn": (functools.partial(layers.GCN, 3), "edge_weights"),
    "gin": (functools.partial(layers.GIN, 3), ""),
    "sage": (functools.partial(layers.GraphSAGE, 3), "edge_weights"),
    "sum": (layers.NeighbourSum, ""),
    "messages": (functools.partial(layers.MessagePassing, 3), "coordinates edge_features"),
    "lspe": (functools.partial(layers.LSPE, 3), "positions"),
    "egnn": (lambda implementation: layers.EGNN(3), "coordinates"),
    "agnn": (layers.AGNN, "edge_weights"),
    "gated": (functools.partial(layers.ResGatedGraphConv, 3), ""),
    "gine": (functools.partial(layers.GINE, 3), "edge_features"),
    "crystal": (functools.partial(layers.CGConv, 3, reduce="mean"), "edge_weights"),
    "pna": (functools.partial(layers.PNA, 3, mean_log_degree=1.0), ""),
    "sequential": (
        lambda **how: layers.Sequential([attention(**how), keras.layers.Dense(3), layers.GCN(2, **how)]),
        "edge_features",
    ),
}
LAYERS = WITH_MESSAGES | {
    "pooling": (lambda implementation: layers.AttentionPooling(), ""),
    "edge head": (lambda implementation: layers.EdgeHead(2), "edge_features"),
    "graph head": (lambda implementation: layers.GraphHead(2, pooling="max"), ""),
    "normalisation": (lambda implementation: layers.GraphBatchNormalization(), ""),
    "global": (functools.partial(layers.GlobalAttention, 4, 2), ""),
}


def made(name, implementation):
    new, names = LAYERS[name]
    layer, further = new(implementation=implementation), {each: FURTHER[each] for each in names.split()}
    layer((normal(NODES, 4), GRAPH), **further)
    randomize(layer)
    return layer, further


def with_gradients(layer, function, **arrays):
    """Returns the outputs of `function(layer, tensors)`, then its gradients by the arrays and by the weights."""
    weights = {f"weight {at}": np.float32(host(each)) for at, each in enumerate(layer.trainable_variables)}

    def loss(tensors):
        with keras.StatelessScope(
            [(each, tensors[name]) for each, name in zip(layer.trainable_variables, weights, strict=True)]
        ):
            outputs = keras.tree.flatten(function(layer, tensors))
        return sum(ops.sum(ops.multiply(y, normal(*y.shape))) for y in outputs), outputs

    outputs, gradients = value_and_gradients(loss, weights | arrays)
    return dict(enumerate(outputs)) | gradients


def assert_all_close(actual, expected):
    scale = max(np.abs(each).max() for each in expected.values()) / 100
    for name, array in expected.items():
        assert_close(actual[name], array, 2e-4, name, scale)


def called(layer, x, graph, **arguments):
    x, graph, arguments = layers.inputs.as_tensors((x, graph, arguments))
    return layer((x, graph), **arguments)


@pytest.mark.parametrize("name", LAYERS)
def test_signals_equal_a_loop_over_them(implementation, name):
    layer, further = made(name, implementation)
    gates = np.float32([GATES, 0.5 + 0 * GATES])[:, None]  # they differ along the first axis alone

    def together(layer, tensors):
        return called(layer, tensors["x"], GRAPH, **further, edge_gates=gates)

    def one_by_one(layer, tensors):
        rows = [called(layer, tensors["x"][at, 0], GRAPH, **further, edge_gates=gates[at, 0]) for at in range(2)]
        return keras.tree.map_structure(lambda *each: ops.stack(each)[:, None], *rows)

    x = normal(2, 1, NODES, 4)
    assert_all_close(with_gradients(layer, together, x=x), with_gradients(layer, one_by_one, x=x))
    symbolic = {name: keras.Input(batch_shape=each.shape, dtype=each.dtype.name) for name, each in further.items()}
    outputs = layer((keras.Input((5, NODES, 4)), keras.Input(batch_shape=(24, 2), dtype="int32")), **symbolic)
    assert all(len(y.shape) == 4 and y.shape[:2] == (None, 5) for y in keras.tree.flatten(outputs))


@pytest.mark.parametrize("name", ["gatv2", "block", "gcn", "messages", "agnn", "pna", "graph head"])
@pytest.mark.parametrize("kind", ["padded", "plain edges"])
def test_signals_on_other_kinds_of_graph(name, kind):
    layer, further = made(name, "fused")
    x, graph = normal(3, NODES, 4), EDGES
    if kind == "padded":
        graph, x = padded_union([GRAPH], Shape(10, 30, 2)), np.concatenate([x, x[:, :3]], axis=1)
    padded = {
        name: np.resize(each, ((30 if len(each) == 24 else 10), *each.shape[1:])) for name, each in further.items()
    }
    y = host(layer((x, graph), **padded if kind == "padded" else further))
    for at in range(3):
        expected = layer((x[at, :NODES], GRAPH), **further)
        assert_close(y[at, : len(expected)], expected, 1e-4)


@pytest.mark.parametrize("copies", [3, 150])
def test_many_signals_with_dropout_and_padding_on_several_threads(copies):
    graph = padded_union([Graph.from_edges(random_edges(90, 40_000 // copies), 90)], Shape(93, 40_000 // copies + 5, 2))

    def results(implementation):
        layer = layers.MultiHeadGraphAttention(
            8, 2, attention="gatv2", attention_dropout=0.3, seed=0, implementation=implementation
        )
        layer.build(((None, 2), (None, 2)))
        randomize(layer)

        def function(layer, tensors):
            return called(layer, tensors["x"], graph, training=True, return_attention_scores=True)

        return with_gradients(layer, function, x=np.round(normal(copies, 93, 2) * 4) / 4)

    assert_all_close(results("fused"), results("portable"))


@pytest.mark.parametrize("name", ["gat", "gcn", "agnn"])
def test_the_kernels_get_one_copy_of_the_graph(monkeypatch, name):
    if bridges.active().device() != "cpu":
        pytest.skip("a GPU indexes the copies")
    layer, further = made(name, "fused")
    rows, run = [], bridges.active().run_on_cpu

    def noting(launch, inputs, blanks):
        rows.extend(inputs[name].shape[0] for name in inputs.keys() & {"pairs", "incoming", "outgoing", "edges"})
        return run(launch, inputs, blanks)

    monkeypatch.setattr(bridges.active(), "run_on_cpu", noting)
    with_gradients(layer, lambda layer, tensors: called(layer, tensors["x"], GRAPH, **further), x=normal(11, NODES, 4))
    assert set(rows) == {24}


@pytest.mark.parametrize("name", WITH_MESSAGES)
def test_a_closed_gate_removes_its_edge(implementation, name):
    layer, further = made(name, implementation)
    kept = {name: each[GATES > 0] if len(each) == 24 else each for name, each in further.items()}
    smaller, x = Graph.from_edges(EDGES[GATES > 0], NODES), normal(NODES, 4)
    actual = with_gradients(
        layer, lambda layer, tensors: called(layer, tensors["x"], GRAPH, **further, edge_gates=GATES), x=x
    )
    assert_all_close(
        actual, with_gradients(layer, lambda layer, tensors: called(layer, tensors["x"], smaller, **kept), x=x)
    )


@pytest.mark.parametrize("name", ["gat", "gatv2", "dot", "across", "gcn", "sage", "messages", "agnn", "crystal"])
def test_two_copies_with_gates_of_a_half_are_one_edge(name):
    layer, further = made(name, "fused")
    counts, x = 1 + np.arange(24) % 2, normal(NODES, 4)
    twice = {name: each.repeat(counts, axis=0) if len(each) == 24 else each for name, each in further.items()}
    halved = layer((x, EDGES.repeat(counts, axis=0)), **twice, edge_gates=(1 / counts).repeat(counts))
    assert_close(halved, layer((x, GRAPH), **further), 1e-4)


@pytest.mark.parametrize("route", ["layer", "ops"])
def test_gates_against_the_equation_with_their_gradient_even_at_zero(implementation, route):
    layer = layers.MultiHeadGraphAttention(
        3, 2, attention="dot", share_weights=True, use_bias=False, implementation=implementation
    )
    x = normal(NODES, 4)
    layer((x, GRAPH))
    z = (x @ host(layer.kernel)).reshape(NODES, 2, 3)
    scores = (z[EDGES[:, 0]] * z[EDGES[:, 1]]).sum(axis=2) / 3**0.5
    enters = EDGES[:, 1] == np.arange(NODES)[:, None]

    def expected(arrays):
        shares = arrays["gates"][:, None] * np.exp(scores)
        alpha = shares / (enters.T @ (enters @ shares))
        return np.einsum("ne,eh,ehu->nhu", enters, alpha, z[EDGES[:, 0]]).reshape(NODES, 6), alpha

    def function(layer, tensors):
        if route == "layer":
            return called(layer, x, GRAPH, edge_gates=tensors["gates"], return_attention_scores=True)
        alpha = gat.ops.edge_softmax(scores, GRAPH, edge_gates=tensors["gates"], implementation=implementation)
        y = gat.ops.reduce_edges(lambda sender, edge: edge[..., None] * sender, GRAPH, z, edges=alpha)
        return ops.reshape(y, (NODES, 6)), alpha

    gates = np.random.default_rng(0).random(24).astype(np.float32)
    gates[[np.flatnonzero(row)[0] for row in enters if row.sum() > 1]] = 0
    actual = with_gradients(layer, function, gates=gates)
    slopes = reference.gradients(
        lambda each: sum((y * normal(*y.shape)).sum() for y in expected(each)), {"gates": host(gates)}
    )
    assert np.abs(slopes["gates"][gates == 0]).min() > 1e-3
    assert_all_close(actual, dict(enumerate(expected({"gates": gates}))) | slopes)


def test_a_closed_edge_has_no_effect_however_high_its_score(implementation):
    layer = layers.MultiHeadGraphAttention(1, 1, use_bias=False, implementation=implementation)
    layer.build(((None, 1), (None, 2)))
    layer.set_weights([np.ones((1, 1)), np.ones((1, 1)), np.zeros((1, 1))])
    edges, gates = [[0, 3], [1, 3], [2, 3]], np.float32([0, 1, 1])
    first, second = (host(layer((np.float32([[top], [1], [2], [0]]), edges), edge_gates=gates)) for top in (1e4, -5))
    np.testing.assert_array_equal(first, second)
    assert_close(first[3], [1.731059])


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "std"])
def test_reductions_with_gates_and_leading_axes(implementation, reduce):
    x, gates = normal(2, NODES, 3), GATES * np.random.default_rng(0).random(24).astype(np.float32)
    how = {"edge_gates": gates[None], "leading_axes": 1, "implementation": implementation}
    y = gat.ops.reduce_edges(lambda sender, receiver: sender * receiver, GRAPH, x, x, reduce=reduce, **how)
    expected = np.zeros_like(x)
    for node in np.unique(EDGES[gates > 0, 1]):
        own = (EDGES[:, 1] == node) & (gates > 0)
        rows = x[:, EDGES[own, 0]] * x[:, [node]]
        mean = np.average(rows, 1, gates[own])
        spread = np.sqrt(np.average((rows - mean[:, None]) ** 2, 1, gates[own]))
        expected[:, node] = {
            "sum": mean * gates[own].sum(),
            "mean": mean,
            "max": rows.max(1),
            "min": rows.min(1),
            "std": spread,
        }[reduce]
    assert_close(y, expected)


def test_scores_with_leading_axes_even_as_many_as_the_nodes(implementation):
    x, how = normal(NODES, NODES, 3), {"leading_axes": 1, "implementation": implementation}
    scores = gat.ops.map_edges(lambda sender, receiver: ops.sum(sender * receiver, axis=1), GRAPH, x, x, **how)
    assert_close(scores, (x[:, EDGES[:, 0]] * x[:, EDGES[:, 1]]).sum(axis=2))
    assert_close(gat.ops.edge_softmax(scores, GRAPH, **how)[4], gat.ops.edge_softmax(scores[4], GRAPH))


class AroundOurs(layers.GraphLayer):
    def __init__(self):
        super().__init__()
        self.inner, self.pool = layers.GCN(2), layers.MeanPooling()

    def call(self, inputs):
        x, graph = self.inner(inputs), inputs[1]
        dense, _ = gat.ops.to_dense(x, graph)
        return gat.ops.from_dense(dense, graph) - gat.ops.to_nodes(self.pool((x, graph)), graph)


class ReadsEdges(layers.GraphLayer):
    def call(self, inputs):
        x, graph = inputs
        return ops.segment_sum(ops.take(x, graph.senders, axis=0), graph.receivers, graph.num_nodes)


class UsesOps(layers.GraphLayer):
    def call(self, inputs):
        return gat.ops.reduce_edges(lambda sender: sender, inputs[1], inputs[0])


def test_a_users_layer_takes_signals_and_hands_gates_on():
    layer, x = AroundOurs(), normal(3, NODES, 4)
    assert_close(layer((x, GRAPH), edge_gates=GATES)[1], layer((x[1], EDGES[GATES > 0])))


@pytest.mark.parametrize("kind", [ReadsEdges, UsesOps])
def test_a_users_layer_that_would_ignore_gates_is_refused(kind):
    layer, x = kind(), normal(3, NODES, 4)
    assert_close(layer((x, GRAPH))[2], layer((x[2], GRAPH)))
    with pytest.raises(InputError, match="would ignore `edge_gates`"):
        layer((x, GRAPH), edge_gates=GATES)


@pytest.mark.parametrize(
    ("x", "arguments", "message"),
    [
        (normal(NODES, 3, 4), {}, r"takes \(…, nodes, features\)"),
        (normal(3, NODES, 4), {"edge_gates": np.ones((2, 24))}, "leading axes of x"),
        (normal(NODES, 4), {"edge_gates": np.ones((2, 24))}, r"`edge_gates` must have shape \(24,\)"),
        (normal(NODES, 4), {"edge_gates": GATES - 1}, "must lie from 0 to 1; got -1"),
        (normal(NODES, 4), {"edge_gates": GATES * 2}, "must lie from 0 to 1; got 2"),
        (normal(NODES, 4), {"edge_gates": GATES * np.nan}, "must lie from 0 to 1; got nan"),
    ],
)
def test_wrong_axes_and_gates_are_refused(x, arguments, message):
    with pytest.raises(InputError, match=message):
        layers.GCN(2)((x, GRAPH), **arguments)


@pytest.mark.parametrize("name", ["gat", "gcn", "sequential"])
@pytest.mark.parametrize("shape", [(NODES, 4), (NODES, 2, 4)], ids=["rows", "signals"])
def test_the_gates_of_a_call_multiply_those_of_a_batch(name, shape):
    layer, further = made(name, "portable")
    batch, more = gat.Batch(normal(*shape), GRAPH, **further, edge_gates=GATES / 2), np.float32([0, 0.5, 1, 1] * 6)
    assert_close(layer(batch, edge_gates=more), layer(batch._replace(edge_gates=GATES / 2 * more)))
    assert_close(layer(batch, edge_gates=None, **dict.fromkeys(further)), layer(batch))
    with pytest.raises(InputError, match="must each have a row per edge"):
        layer(batch, edge_gates=more[:1])


@pytest.mark.parametrize("route", ["layer", "softmax", "sum"])
def test_a_tensor_of_gates_is_clipped_and_keeps_its_gradient_at_both_ends(route):
    layer, x = made("sum", "portable")[0], normal(NODES, 4)

    def function(layer, tensors):
        if route == "layer":
            return called(layer, x, GRAPH, edge_gates=tensors["gates"])
        if route == "softmax":
            return gat.ops.edge_softmax(normal(24), GRAPH, edge_gates=tensors["gates"], implementation="portable")
        return gat.ops.reduce_edges(lambda sender: sender, GRAPH, x, edge_gates=tensors["gates"])

    gates = np.float32([-2, 0, 0.5, 1, 3, 1] * 4)
    actual, expected = (with_gradients(layer, function, gates=each) for each in (gates, gates.clip(0, 1)))
    assert_close(actual[0], expected[0])
    slopes = expected["gates"] if route == "softmax" else (x[EDGES[:, 0]] * normal(NODES, 4)[EDGES[:, 1]]).sum(axis=1)
    assert_close(actual["gates"], slopes * (gates == gates.clip(0, 1)))


def test_gates_with_leading_axes_are_checked_by_the_functions_of_edges():
    with pytest.raises(InputError, match="must lie from 0 to 1"):
        gat.ops.edge_softmax(normal(2, 24), GRAPH, edge_gates=-GATES[None], leading_axes=1)
