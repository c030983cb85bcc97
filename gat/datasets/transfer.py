"""Graph transfer (Di Giovanni et al., 2023): a node must output the class that is written r hops away."""

import itertools
from typing import NamedTuple

import numpy as np

from gat.datasets.edges import undirected
from gat.errors import check_choice, check_count

TOPOLOGIES = ("clique-path", "ring", "crossed-ring")


class TransferSet(NamedTuple):
    """All the distinct examples of the task: one graph, with features for each class.

    Attributes:
        features: (classes, N, classes) features: zeros at the source, the class one-hot at the target, and else ones.
        edges: (E, 2) edges, in both directions, without repeats or loops.
        source: The node that must output the class.
        target: The node that holds the class.
    """

    features: np.ndarray
    edges: np.ndarray
    source: int
    target: int


def least_distance(topology: str) -> int:
    return 3 if topology == "clique-path" else 2


def graph_transfer(topology: str, distance: int, num_classes: int = 5) -> TransferSet:
    """The "ring", "crossed-ring" or "clique-path" whose source and target are `distance` hops apart.

    Examples:
        >>> graph_transfer("ring", 3).features.shape
        (5, 6, 5)
    """
    check_choice("topology", topology, TOPOLOGIES)
    check_count("distance", distance, least_distance(topology))
    check_count("num_classes", num_classes, 2)
    r = int(distance)
    if topology == "clique-path":
        size, target = 2 * r - 2, 2 * r - 3
        pairs = [*itertools.combinations(range(r - 1), 2), *itertools.pairwise(range(r - 2, size))]
    else:
        size, target = 2 * r, r
        pairs = [(node, (node + 1) % size) for node in range(size)]
    if topology == "crossed-ring":
        pairs += [(i, size - 1 - i) for i in range(1, r - 1)] + [(i, size + 1 - i) for i in range(2, r)]

    features = np.ones((num_classes, size, num_classes), np.float32)
    features[:, 0], features[:, target] = 0, np.eye(num_classes)
    return TransferSet(features, undirected(np.array(pairs), size), 0, target)
