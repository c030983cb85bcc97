import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gat import Graph, encodings
from tests.helpers import assert_close, random_edges


def from_networkx(network):
    network = nx.convert_node_labels_to_integers(network)
    return Graph.from_edges(list(network.to_directed().edges), len(network))


def adjacency(graph):
    matrix = np.zeros((graph.num_nodes,) * 2)
    np.add.at(matrix, (graph.senders, graph.receivers), 1)
    return matrix


def assert_lowest_modes(graph, k):
    matrix = adjacency(graph) + adjacency(graph).T
    degrees = matrix.sum(axis=1)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1))
    laplacian = np.diag(degrees > 0) - matrix / np.outer(roots, roots)
    values = np.linalg.eigvalsh(laplacian)
    values = values[values > 1e-9][:k]
    encoding = encodings.laplacian(graph, k)
    vectors = encoding[:, : len(values)]
    assert_close(vectors.T @ vectors, np.eye(len(values)))
    assert_close(laplacian @ vectors, vectors * values, scale=np.abs(vectors).max(initial=0))
    assert not encoding[:, len(values) :].any()
    np.testing.assert_array_equal(encoding, encodings.laplacian(graph, k))


def test_a_path_has_too_few_eigenvectors():
    encoding = encodings.laplacian(from_networkx(nx.path_graph(3)), 3)
    assert_close(encoding, np.array([[0.7071, 0, -0.7071], [0.5, -0.7071, 0.5], [0, 0, 0]]).T, 1e-4)


@pytest.mark.parametrize(
    ("network", "k"),
    [
        (nx.Graph([(0, 1), (2, 3)]), 1),
        (nx.empty_graph(3), 2),
        (nx.grid_2d_graph(6, 6), 6),
        (nx.grid_2d_graph(40, 40), 6),
        (nx.path_graph(1500), 4),
        (nx.star_graph(1500), 4),
        (nx.disjoint_union(nx.barabasi_albert_graph(1400, 2, seed=0), nx.cycle_graph(30)), 8),
    ],
    ids=["two edges", "no edges", "grid", "large grid", "long path", "star", "two components"],
)
@pytest.mark.floors
def test_laplacian_against_a_dense_solver(network, k):
    assert_lowest_modes(from_networkx(network), k)


@given(st.integers(2, 25), st.integers(0, 60), st.integers(1, 6), st.integers(0, 999))
def test_any_small_graph_against_dense_matrices(nodes, edges, k, seed):
    graph = Graph.from_edges(random_edges(nodes, edges, seed=seed), nodes)
    assert_lowest_modes(graph, k)
    matrix, power = adjacency(graph), np.linalg.matrix_power
    step = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    assert_close(encodings.random_walk(graph, k).T, np.array([power(step, i + 1).diagonal() for i in range(k)]))
    assert_close(encodings.walk_counts(graph, k).T, np.log1p([power(matrix, i + 1).sum(axis=0) for i in range(k)]))


@pytest.mark.parametrize("weight", [0.5, 1, 3])
def test_equal_edge_weights_do_not_change_a_walk(weight):
    encoding = encodings.random_walk(from_networkx(nx.cycle_graph(3)), 4, np.full(6, weight))
    assert_close(encoding, np.tile([0, 0.5, 0.25, 0.375], (3, 1)))


def test_a_walk_on_a_hub_never_holds_a_dense_matrix(monkeypatch):
    monkeypatch.setattr(encodings.positional, "MAX_WALK_ENTRIES", 1 << 17)
    graph = from_networkx(nx.star_graph(4000))
    tracemalloc.start()
    encoding = encodings.random_walk(graph, 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_close(encoding[:2], np.array([[0, 1, 0, 1], [0, 1 / 4000, 0, 1 / 4000]]), 1e-7)
    assert peak < 4000**2


def test_walk_counts_tell_a_hub_from_its_leaves():
    assert_close(np.expm1(encodings.walk_counts(from_networkx(nx.star_graph(3)), 1)[:, 0]), np.array([3, 1, 1, 1]))


def test_bad_input():
    graph = from_networkx(nx.path_graph(3))
    for arguments, message in (((graph, 0), "`k`"), (([[0, 1]], 1), "from_edges"), ((graph, 1, [1]), "edge_weights")):
        with pytest.raises(ValueError, match=message):
            encodings.laplacian(*arguments)
