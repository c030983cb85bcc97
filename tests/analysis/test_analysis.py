"""Resistances against NetworkX, the topological factor against closed forms, and sensitivity against its bound."""

import math

import keras
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gat import Graph, analysis, interop, layers
from gat.analysis import circuit, resistance
from gat.datasets import graph_transfer
from gat.errors import InputError
from tests.helpers import host, normal


def ours(graph):
    return interop.from_networkx(graph).graph


@given(st.integers(4, 14), st.integers(0, 99))
def test_resistances_equal_networkxs(size, seed):
    graph = nx.connected_watts_strogatz_graph(size, 3, 0.5, seed=seed)
    for number, (a, b) in enumerate(graph.edges):
        graph.edges[a, b]["weight"] = 1 + (number * seed) % 4
    data, conductance = interop.from_networkx(graph), {"weight": "weight", "invert_weight": False}
    expected = nx.resistance_distance(graph, **conductance)
    actual = analysis.effective_resistance(
        data.with_self_loops().graph, edge_weights=data.with_self_loops().edge_weights
    )
    np.testing.assert_allclose(actual, [[expected[a][b] for b in graph] for a in graph], atol=1e-9)
    total = analysis.total_resistance(data.graph, edge_weights=data.edge_weights)
    assert total == pytest.approx(nx.effective_graph_resistance(graph, **conductance))


def test_components_are_infinitely_far_apart():
    graph, far = Graph.from_edges([[0, 1], [2, 3], [3, 2], [3, 4]], 6), math.inf
    pairs = [[0, 1], [2, 4], [0, 2], [5, 5], [5, 0]]
    assert analysis.effective_resistance(graph, pairs) == pytest.approx([1, 2, far, 0, far])
    assert analysis.commute_time(graph, pairs) == pytest.approx([2, 8, far, 0, far])
    assert analysis.commute_time(graph)[tuple(np.transpose(pairs))] == pytest.approx([2, 8, far, 0, far])
    assert analysis.total_resistance(graph) == far
    assert analysis.bottlenecks(graph).shares == pytest.approx([0.4, 0.4, 0.2])
    assert analysis.effective_resistance(Graph.from_edges([], 0)).shape == (0, 0)
    with pytest.raises(InputError, match="does not exist"):
        analysis.effective_resistance(graph, [[0, 6]])


def test_a_bridge_takes_the_product_of_its_sides():
    graph = nx.barbell_graph(6, 0)
    graph.add_edge(0, 12)  # a leaf, whose own resistance is as high as the bridge's
    found = analysis.bottlenecks(ours(graph))
    assert found.edges[:2].tolist() == [[5, 6], [0, 12]]
    assert found.shares[:2] * found.total == pytest.approx([7 * 6, 12])


@pytest.mark.parametrize("kind", ["small world", "mesh"])
def test_estimates_have_their_stated_error(kind, monkeypatch):
    """The first is solved by conjugate gradients, and the second by a factorisation."""
    parts = [nx.grid_2d_graph(5, 120)] if kind == "mesh" else [nx.barabasi_albert_graph(500, 3, 0), nx.path_graph(9)]
    graph = ours(nx.disjoint_union_all(parts))
    pairs = np.random.default_rng(0).integers(graph.num_nodes, size=(600, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    exact, loads = analysis.effective_resistance(graph, pairs), analysis.bottlenecks(graph)
    monkeypatch.setattr(resistance, "MAX_EXACT", 10)
    monkeypatch.setattr(circuit, "TRIAL_STEPS", 3 if kind == "mesh" else 60)
    np.testing.assert_allclose(analysis.effective_resistance(graph, pairs[:40]), exact[:40], rtol=1e-6)
    np.testing.assert_allclose(analysis.effective_resistance(graph, pairs[:210], error=0), exact[:210], rtol=1e-6)

    estimates, joined = (
        np.array([analysis.effective_resistance(graph, pairs, error=0.2, seed=s) for s in range(12)]),
        exact < math.inf,
    )
    ratios = estimates[:, joined] / exact[joined]
    assert (ratios.mean(), ratios.std()) == pytest.approx((1, 0.2), abs=0.04)
    assert np.isinf(estimates[:, ~joined]).all()
    estimated = analysis.bottlenecks(graph)
    assert (estimated.total, estimated.error) == pytest.approx((loads.total, 0.1), rel=0.25)


CLOSED_FORMS = {  # the factor without self-loops and with them, and the resistance
    "ring": lambda r: (2.0 ** (1 - r), 2 * 3.0**-r, r / 2),
    "crossed-ring": lambda r: (8 / 9 * 2.0 ** (1 - r), 0.4 ** (r - 3) / 12, (r + 2) / 4),
    "clique-path": lambda r: (
        2.0 ** (2 - r) / ((r - 1) * (r - 2) ** 0.5),
        3.0 ** (2 - r) / (r * (2 * r - 2) ** 0.5),
        r - 1 + 2 / (r - 1),
    ),
}


@pytest.mark.parametrize("topology", CLOSED_FORMS)
def test_the_transfer_graphs_have_their_closed_forms(topology):
    for r in range(3, 16):
        task = graph_transfer(topology, r)
        x, edges, source, target = task.features, task.edges, task.source, task.target
        plain, looped = (Graph.from_edges(edges, x.shape[1], loops) for loops in (False, True))
        factors = [analysis.topological_factor(graph, r, [[target, source]])[0] for graph in (plain, looped)]
        assert [*factors, *analysis.effective_resistance(plain, [[source, target]])] == pytest.approx(
            CLOSED_FORMS[topology](r)
        )
        assert analysis.topological_factor(looped, r - 1)[target, source] == 0
        assert (x[:, source].any(), x[:, target].tolist()) == (False, np.eye(5).tolist())


def test_the_factor_follows_direction_and_its_coefficients():
    graph = Graph.from_edges([[0, 1], [1, 2], [2, 0]], 3)
    expected = np.linalg.matrix_power(0.5 * np.eye(3) + 2 * np.roll(np.eye(3), 1, axis=1), 2)
    np.testing.assert_allclose(analysis.topological_factor(graph, 2, residual=0.5, aggregation=2), expected)


@pytest.mark.backend
@pytest.mark.parametrize("activation", [None, "relu"])
def test_sensitivity_is_the_jacobians_norm_and_stays_under_the_bound(activation):
    task = graph_transfer("crossed-ring", 4)
    edges, source = task.edges, task.source
    graph, depth, width = Graph.from_edges(edges, 8, self_loops=True), 3, 6
    inputs = hidden, links = keras.Input((width,)), keras.Input((2,), dtype="int32")
    for _ in range(depth):
        hidden = layers.GCN(width, activation=activation)((hidden, links))
    model, pairs = keras.Model(inputs, hidden), [[sender, source] for sender in range(8)]
    kernels = [host(layer.kernel) for layer in model.layers[2:]]

    measured = analysis.sensitivity(model, (normal(8, width), graph.edges), pairs)
    factors = analysis.topological_factor(graph, depth, pairs)
    assert (measured <= (np.abs(kernels).max() * width) ** depth * factors).all()
    assert (measured > 0).tolist() == [node != 4 for node in range(8)]  # which is four hops away
    if activation is None:
        np.testing.assert_allclose(
            measured, factors * np.abs(np.linalg.multi_dot(kernels)).sum(axis=1).max(), rtol=1e-4
        )
