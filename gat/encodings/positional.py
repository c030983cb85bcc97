"""Laplacian eigenvectors, return probabilities and walk counts."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from gat.data.graph import Graph
from gat.errors import check_count
from gat.linalg import spectrum
from gat.linalg.adjacency import adjacency_matrix

MAX_WALK_ENTRIES = 1 << 22  # held at once by `random_walk`, give or take one node's


def laplacian(graph: Graph, k: int, edge_weights: Any = None) -> np.ndarray:
    """Returns orthonormal eigenvectors of I − D^(−1/2) A D^(−1/2), for its k smallest eigenvalues above zero.

    Direction is ignored. The null vector of every component is dropped, and a graph with too few
    eigenvectors gets columns of zeros. The same graph gives the same result, signs included.

    Examples:
        >>> path = Graph.from_edges([[0, 1], [1, 2]], num_nodes=3)
        >>> abs(laplacian(path, 3)).round(2)
        array([[0.71, 0.5 , 0.  ],
               [0.  , 0.71, 0.  ],
               [0.71, 0.5 , 0.  ]], dtype=float32)
    """
    check_count("k", k)
    adjacency = adjacency_matrix(graph, edge_weights)
    adjacency = adjacency + adjacency.T
    _, components = csgraph.connected_components(adjacency, directed=False)
    order = np.argsort(components, kind="stable")
    adjacency, sizes = adjacency[order][:, order], np.bincount(components)

    found = []  # (eigenvalue, nodes, vector)
    for end, size in zip(np.cumsum(sizes)[sizes > 1], sizes[sizes > 1], strict=True):
        part = slice(end - size, end)
        values, vectors = spectrum.lowest_modes(adjacency[part, part], min(k, size - 1))
        found += [(value, order[part], vector) for value, vector in zip(values, vectors.T, strict=True)]

    encoding = np.zeros((graph.num_nodes, k), np.float32)
    for column, (_, nodes, vector) in enumerate(sorted(found, key=lambda mode: round(mode[0], 14))[:k]):
        leading = vector[np.argmax(np.abs(vector) > np.abs(vector).max() / 2)]
        encoding[nodes, column] = vector * np.sign(leading)
    return encoding


def random_walk(graph: Graph, k: int, edge_weights: Any = None) -> np.ndarray:
    """Returns the chance that a walk from each node is back there after 1, 2, … k steps along the edges.

    It is exact, in bounded memory. The time grows with the number of nodes within k/2 steps of each.

    Examples:
        >>> triangle = Graph.from_edges([[0, 1], [1, 0], [1, 2], [2, 1], [0, 2], [2, 0]], num_nodes=3)
        >>> random_walk(triangle, 4)[0].tolist()
        [0.0, 0.5, 0.25, 0.375]
    """
    check_count("k", k)
    adjacency = adjacency_matrix(graph, edge_weights)
    leaving = adjacency.sum(axis=1)
    step = (scipy.sparse.diags_array(1 / np.where(leaving > 0, leaving, 1)) @ adjacency).tocsr()
    moves = step, step.T.tocsr()
    fan_outs = [np.diff(move.indptr) for move in moves]

    # A walk out from each node meets a walk back to it, and the two take turns to grow by a step.
    encoding = np.zeros((graph.num_nodes, k), np.float32)
    start = scipy.sparse.eye_array(graph.num_nodes, format="csr")
    pending = [(0, 0, [start, start])]
    while pending:
        first, done, walks = pending.pop()
        side, rows = done % 2, walks[0].shape[0]
        if rows > 1 and min(fan_outs[side][walks[side].indices].sum(), rows * graph.num_nodes) > MAX_WALK_ENTRIES:
            half = rows // 2
            pending += [(first, done, [w[:half] for w in walks]), (first + half, done, [w[half:] for w in walks])]
            continue
        walks[side] = walks[side] @ moves[side]
        encoding[first : first + rows, done] = walks[0].multiply(walks[1]).sum(axis=1)
        if done + 1 < k:
            pending.append((first, done + 1, walks))
    return encoding


def walk_counts(graph: Graph, k: int) -> np.ndarray:
    """Returns log(1 + the number of walks of 1, 2, … k steps that end at each node). The first is the in-degree.

    Attention takes a weighted mean, which cannot count neighbours; these features do it for it.

    Examples:
        >>> star = Graph.from_edges([[1, 0], [2, 0], [3, 0]], num_nodes=4)
        >>> np.expm1(walk_counts(star, 1)[:, 0]).round().tolist()
        [3.0, 0.0, 0.0, 0.0]
    """
    check_count("k", k)
    adjacency = adjacency_matrix(graph, None).tocoo()
    encoding = np.zeros((graph.num_nodes, k), np.float32)
    logs = np.zeros(graph.num_nodes)  # of the counts, which soon overflow
    for length in range(k):
        arriving = logs[adjacency.row] + np.log(adjacency.data)
        logs = np.full(graph.num_nodes, -np.inf)
        np.logaddexp.at(logs, adjacency.col, arriving)
        encoding[:, length] = np.logaddexp(0, logs)
    return encoding
