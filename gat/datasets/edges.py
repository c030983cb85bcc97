"""Cleaning the edge lists that datasets come with."""

import numpy as np


def undirected(edges: np.ndarray, num_nodes: int) -> np.ndarray:
    """Returns both directions of every edge, once each, without loops, sorted by receiver and then sender."""
    edges = np.asarray(edges, np.int64).reshape(-1, 2)
    first, second = edges[edges[:, 0] != edges[:, 1]].T
    codes = np.unique(np.concatenate([first * num_nodes + second, second * num_nodes + first]))
    return np.stack([codes % num_nodes, codes // num_nodes], axis=1).astype(np.int32)
