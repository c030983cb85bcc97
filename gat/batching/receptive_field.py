"""The part of a graph that can affect some nodes' outputs."""

import numpy as np


def upstream(edges: np.ndarray, targets: np.ndarray, hops: int) -> tuple[np.ndarray, np.ndarray]:
    """Marks the nodes within `hops` steps upstream of a boolean mask, and the edges that carry their messages.

    A network of `hops` attention layers gives the targets the same outputs, and so the same
    gradients, on this subgraph as on the whole.
    """
    reached = np.array(targets, bool)
    used = np.zeros(len(edges), bool)
    for _ in range(hops):
        used = reached[edges[:, 1]]
        reached[edges[used, 0]] = True
    return reached, used


def receptive_field(edges: np.ndarray, targets: np.ndarray, hops: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the numbers of the nodes that `upstream` marks, and its edges renumbered among them."""
    reached, used = upstream(edges, targets, hops)
    return np.flatnonzero(reached), (np.cumsum(reached) - 1)[edges[used]]
