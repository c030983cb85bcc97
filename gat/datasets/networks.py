"""Unlabelled networks: generated ones of several families, and the real ones that ship with NetworkX."""

import math
from collections.abc import Callable
from typing import NamedTuple

import networkx as nx
import numpy as np

from gat.datasets.edges import undirected


class Network(NamedTuple):
    edges: np.ndarray  # (E, 2): both directions, no repeats, no loops
    num_nodes: int


def _communities(nodes: int, degree: int, random: np.random.Generator) -> nx.Graph:
    groups = int(random.integers(2, 6))
    size = nodes // groups
    return nx.planted_partition_graph(groups, size, min(0.9 * degree / size, 1), 0.15 * degree / nodes, seed=random)


# Each takes a number of nodes, a rough mean degree and a generator.
FAMILIES: tuple[Callable[[int, int, np.random.Generator], nx.Graph], ...] = (
    lambda n, degree, random: nx.gnm_random_graph(n, n * degree // 2, seed=random),
    lambda n, degree, random: nx.barabasi_albert_graph(n, degree // 2, seed=random),
    lambda n, degree, random: nx.powerlaw_cluster_graph(n, degree // 2, random.uniform(0.3, 0.9), seed=random),
    lambda n, degree, random: nx.watts_strogatz_graph(n, degree + 1, random.uniform(0.1, 0.4), seed=random),
    lambda n, degree, random: nx.random_geometric_graph(n, math.sqrt((degree + 4) / (math.pi * n)), seed=random),
    _communities,
)


def generate(count: int, least_nodes: int, most_nodes: int, seed: int) -> list[Network]:
    """Returns graphs of each family in turn, with sizes spread evenly on a log scale."""
    networks = []
    for number in range(count):
        random = np.random.default_rng([seed, number])
        nodes = round(math.exp(random.uniform(math.log(least_nodes), math.log(most_nodes))))
        degree = int(random.integers(3, min(10, nodes // 3) + 1))
        networks.append(_network(FAMILIES[number % len(FAMILIES)](nodes, degree, random)))
    return networks


def real() -> list[Network]:
    """Returns Zachary's karate club, the Southern women, the Florentine families, and Les Misérables."""
    makers = nx.karate_club_graph, nx.davis_southern_women_graph, nx.florentine_families_graph, nx.les_miserables_graph
    return [_network(make()) for make in makers]


def _network(graph: nx.Graph) -> Network:
    return Network(undirected(np.array(nx.convert_node_labels_to_integers(graph).edges), len(graph)), len(graph))
