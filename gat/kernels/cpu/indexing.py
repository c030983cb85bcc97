"""Grouping raw edges by node, and checking indices before a kernel trusts them."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def group(edges: np.ndarray, end: int, pairs: np.ndarray, starts: np.ndarray) -> None:
    """A stable counting sort of valid edges by one end, into `Graph`'s layout."""
    for node in range(len(starts)):
        starts[node] = 0
    for edge in range(len(edges)):
        starts[edges[edge, end]] += 1
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    for edge in range(len(edges) - 1, -1, -1):
        node = edges[edge, end]
        starts[node] -= 1
        pairs[starts[node], 0] = edges[edge, 1 - end]
        pairs[starts[node], 1] = edge


@numba.njit(cache=True, nogil=True)
def is_sound(pairs: np.ndarray, starts: np.ndarray, others: int) -> bool:
    """Whether walking these groups stays within `others` nodes and `len(pairs)` edges."""
    if starts[0] != 0 or not 0 <= starts[-1] <= len(pairs):
        return False
    sound: bool | np.bool_ = True
    for node in range(len(starts) - 1):
        sound &= starts[node] <= starts[node + 1]
    flat, nodes, edges = pairs.reshape(-1), np.uint32(others), np.uint32(len(pairs))
    for slot in range(starts[-1]):
        sound &= (np.uint32(flat[2 * slot]) < nodes) & (np.uint32(flat[2 * slot + 1]) < edges)
    return bool(sound)


@numba.njit(cache=True, nogil=True)
def first_of_relation(pairs: np.ndarray, starts: np.ndarray, count: int, firsts: np.ndarray) -> None:
    """For each edge, the first that has its relation and its node. `pairs` are (relation, edge), grouped by node."""
    last_node, first_edge = np.full(count, -1, np.int32), np.zeros(count, np.int32)
    for node in range(len(starts) - 1):
        for slot in range(starts[node], starts[node + 1]):
            relation, edge = pairs[slot, 0], pairs[slot, 1]
            if last_node[relation] != node:
                last_node[relation], first_edge[relation] = node, edge
            firsts[edge] = first_edge[relation]
