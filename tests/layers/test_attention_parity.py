"""Outputs and all gradients: fused and portable against the dense reference, and against each other."""

import keras
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from gat import Graph
from gat.batching.padding import Shape, padded_union, repeated
from gat.layers import MultiHeadGraphAttention
from tests import reference
from tests.helpers import (
    assert_close,
    assert_same_results,
    differentiate,
    host,
    normal,
    probe,
    random_edges,
    randomize,
)

pytestmark = pytest.mark.backend
each_attention = pytest.mark.parametrize("attention", ["gat", "gatv2", "dot"])

NODES, RECEIVERS, EDGES, FEATURES = 7, 5, 24, 6
EXTRAS = {
    "edge_features": normal(EDGES, 2),
    "edge_weights": normal(EDGES),
    "positions": normal(NODES, 3),
    "receiver_features": normal(RECEIVERS, 4),
}
CASES = {
    "plain": ({}, []),
    "shared": ({"share_weights": True, "residual": True}, []),
    "averaged": ({"merge_type": "avg", "residual": True, "use_bias": False, "negative_slope": 0.05}, []),
    "weights, positions and relations": ({"num_relations": 4, "separate_self": True}, ["edge_weights", "positions"]),
    "edge features": ({"edge_messages": False}, ["edge_features", "edge_weights"]),
    "edge messages": ({"edge_messages": True}, ["edge_features", "edge_weights"]),
    "bipartite": ({"residual": True, "gated_residual": True}, ["receiver_features"]),
}
RELATIONS = np.arange(EDGES, dtype=np.int32) % 3  # the fourth has no edge


def built(implementation, inputs, units=3, heads=2, scale=0.5, **options):
    layer = MultiHeadGraphAttention(units, heads, implementation=implementation, seed=1, **options)
    shapes = {f"{name}_shape": array.shape for name, array in inputs.items()}
    layer.build((shapes.pop("x_shape"), (None, 2)), **{k: v for k, v in shapes.items() if "weights" not in k})
    randomize(layer, scale)
    return layer


def fused_and_portable(graph, inputs, training=None, **options):
    layers = [built(each, inputs, **options) for each in ("fused", "portable")]
    return [differentiate(layer, graph, inputs, training=training) for layer in layers]


@each_attention
@pytest.mark.parametrize("case", CASES)
def test_against_the_dense_reference(implementation, attention, case):
    options, extras = CASES[case]
    inputs = {"x": normal(NODES, FEATURES)} | {name: EXTRAS[name] for name in extras}
    receivers = RECEIVERS if case == "bipartite" else None
    edges = random_edges(NODES, EDGES, receivers)
    layer = built(implementation, inputs, attention=attention, **options)

    arrays = {name: host(value) for name, value in ({v.name: v for v in layer.weights} | inputs).items()}
    settings = {"heads": 2, "merge": layer.merge_type, "slope": layer.negative_slope, "residual": layer.residual}
    typed = {"relations": RELATIONS} if layer.num_relations else {}
    settings |= typed | {"edge_messages": case == "edge messages"}
    expected = (
        reference.attend(arrays, edges, **settings),
        reference.gradients(lambda each: probe(*reference.attend(each, edges, **settings)), arrays),
    )
    for graph in (edges, Graph.from_edges(edges, NODES, num_receivers=receivers)):
        assert_same_results(differentiate(layer, graph, inputs, **typed), expected)


@each_attention
@pytest.mark.parametrize(("heads", "units"), [(1, 1), (8, 8), (1, 7), (19, 5), (6, 121), (4, 256)])
@pytest.mark.slow
def test_any_number_of_heads_of_any_width(attention, heads, units):
    graph = Graph.from_edges(random_edges(40, 900), 40)
    options = {"heads": heads, "units": units, "attention": attention, "share_weights": heads % 2 == 0}
    assert_same_results(*fused_and_portable(graph, {"x": normal(40, 4)}, scale=0.2, **options))


@each_attention
@pytest.mark.parametrize("rates", [{"attention_dropout": 0.4}, {"attention_dropout": 0.3, "value_dropout": 0.5}])
def test_one_seed_drops_the_same_edges_in_both_implementations_and_both_passes(attention, rates):
    inputs = {"x": normal(NODES, FEATURES), "edge_weights": EXTRAS["edge_weights"], "positions": EXTRAS["positions"]}
    edges, options = random_edges(NODES, EDGES), {"attention": attention, "share_weights": True, **rates}
    fused, portable = fused_and_portable(edges, inputs, training=True, **options)
    assert_same_results(fused, portable)
    undropped, _ = differentiate(built("fused", inputs, **options), edges, inputs)
    assert not np.allclose(fused[0][0], undropped[0], atol=0.01)
    assert_close(fused[0][1], undropped[1], label="attention is returned before dropout")


@each_attention
@pytest.mark.slow
def test_a_head_in_strips_takes_every_option_across_threads(attention, monkeypatch):
    monkeypatch.setattr("gat.kernels.cpu.plans.MIN_SHARED_WORK", 1024)
    monkeypatch.setattr("gat.kernels.cpu.plans.MIN_CHUNK_WORK", 1024)
    inputs = {"x": normal(NODES, FEATURES)} | {name: EXTRAS[name] for name in EXTRAS if name != "receiver_features"}
    options = {"attention": attention, "units": 128, "attention_dropout": 0.3, "negative_slope": 1.5, "scale": 0.1}
    options["edge_messages"] = True
    assert_same_results(*fused_and_portable(random_edges(NODES, EDGES), inputs, training=True, **options))


@pytest.mark.parametrize(("heads", "units", "width"), [(8, 16, 37), (3, 5, 16), (4, 16, 1), (2, 3, 0)])
@pytest.mark.slow
def test_any_number_of_edge_features_enters_the_messages(heads, units, width):
    inputs = {"x": normal(40, 4), "edge_features": normal(1500, width)}
    edges = random_edges(40, 1500)
    edges[:600, 1] = 0  # more than a block of the kernels' sums
    options = {"heads": heads, "units": units, "attention": "dot", "attention_dropout": 0.3, "scale": 0.2}
    assert_same_results(*fused_and_portable(Graph.from_edges(edges, 40), inputs, training=True, **options))


@pytest.mark.parametrize("dtype", [bool, "int32"])
def test_edge_weights_and_features_need_not_be_floats(implementation, dtype):
    inputs = normal(NODES, FEATURES), random_edges(NODES, EDGES)
    extras = {name: EXTRAS[name] > 0 for name in ("edge_features", "edge_weights")}
    layer = built(implementation, {"x": inputs[0]} | extras)
    given, floats = ({name: each.astype(kind) for name, each in extras.items()} for kind in (dtype, "float32"))
    assert_close(layer(inputs, **given), layer(inputs, **floats))


@each_attention
def test_a_hub_of_100_000_edges_in_and_out(attention):
    spokes = np.stack([np.arange(1, 100_001), np.zeros(100_000, int)], axis=1)
    graph = Graph.from_edges(np.concatenate([spokes, spokes[:, ::-1]]), 100_001)
    assert_same_results(*fused_and_portable(graph, {"x": normal(100_001, 2)}, attention=attention), tolerance=1e-3)


@each_attention
def test_padded_edges_carry_nothing(implementation, attention):
    x, edges = normal(NODES, FEATURES), random_edges(NODES, EDGES)
    padded = padded_union([Graph.from_edges(edges, NODES)], Shape(NODES + 2, 2 * EDGES, 2))
    per_edge = {"edge_weights": normal(2 * EDGES), "edge_features": normal(2 * EDGES, 2)}
    inputs = {"x": repeated(x, NODES + 2), "positions": repeated(EXTRAS["positions"], NODES + 2)} | per_edge
    layer = built(implementation, inputs, attention=attention, edge_messages=True)

    (y, alpha), gradients = differentiate(layer, padded, inputs)
    real = {name: array[:EDGES] for name, array in per_edge.items()}
    assert_close(y[:NODES], layer((x, edges), **real, positions=EXTRAS["positions"]))
    assert not alpha[EDGES:].any()
    assert not any(gradients[name][EDGES:].any() for name in per_edge)
    assert_same_results(*fused_and_portable(padded, inputs, attention=attention, edge_messages=True))


@each_attention
def test_sparse_features_equal_dense_ones(implementation, attention):
    x = normal(NODES, FEATURES) * (normal(NODES, FEATURES, seed=1) > 0)
    x[2] = 0
    edges = random_edges(NODES, EDGES)
    layer = built(implementation, {"x": x}, attention=attention, residual=True)
    sparse = differentiate(layer, edges, {}, features=scipy.sparse.coo_matrix(x))
    assert_same_results(sparse, differentiate(layer, edges, {}, features=x))


@pytest.mark.parametrize(("nodes", "features"), [(NODES, FEATURES), (3000, 150)])
def test_a_mask_of_dense_features_for_each_head_agrees(nodes, features):
    inputs, options = {"x": normal(nodes, features)}, {"input_dropout": 0.5, "dropout_per_head": True, "scale": 0.1}
    assert_same_results(*fused_and_portable(random_edges(nodes, 3 * nodes), inputs, training=True, **options))


@pytest.mark.parametrize("per_head", [False, True])
def test_dropout_of_sparse_features_agrees(per_head):
    x, edges = scipy.sparse.random_array((NODES, FEATURES), density=0.5, rng=0), random_edges(NODES, EDGES)
    options = {"input_dropout": 0.5, "dropout_per_head": per_head}
    layers = [built(each, {"x": x}, **options) for each in ("fused", "portable")]
    assert_same_results(*(differentiate(layer, edges, {}, features=x, training=True) for layer in layers))


@each_attention
@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_is_close_to_full(implementation, attention, policy):
    graph, inputs = Graph.from_edges(random_edges(NODES, EDGES), NODES), {"x": normal(NODES, FEATURES)}
    # With a slope of 1, rounding cannot move a score across the kink and change its gradient.
    options = {"attention": attention, "negative_slope": 1.0 if policy == "mixed_bfloat16" else 0.2}
    mixed, full = (built(implementation, inputs, dtype=each, **options) for each in (policy, "float32"))
    assert keras.backend.standardize_dtype(mixed((inputs["x"], graph)).dtype) == policy.removeprefix("mixed_")
    assert_same_results(differentiate(mixed, graph, inputs), differentiate(full, graph, inputs), tolerance=0.05)


def test_fused_results_repeat_exactly():
    graph, inputs = Graph.from_edges(random_edges(3000, 60_000), 3000), {"x": normal(3000, 4)}
    layer = built("fused", inputs, heads=8, units=8, attention="gatv2", attention_dropout=0.5)
    first, second = (differentiate(layer, graph, inputs, training=True) for _ in range(2))
    assert_same_results(first, second, tolerance=0)


@each_attention
@given(seed=st.integers(0, 2**16), count=st.sampled_from([0, 1, EDGES]))
def test_renumbering_nodes_and_edges_permutes_the_results(attention, seed, count):
    x, edges = normal(NODES, FEATURES, seed=seed), random_edges(NODES, count, seed=seed)
    nodes, rows = (np.random.default_rng(seed).permutation(size) for size in (NODES, count))
    y, alpha = built("portable", {"x": x}, attention=attention)((x, edges), return_attention_scores=True)
    moved = (x[nodes], np.argsort(nodes)[edges[rows]])
    moved_y, moved_alpha = built("fused", {"x": x}, attention=attention)(moved, return_attention_scores=True)
    assert_close(moved_y, host(y)[nodes])
    assert_close(moved_alpha, host(alpha)[rows])
