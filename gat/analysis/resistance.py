"""Effective resistance, and what follows from it.

Up to `MAX_EXACT` nodes all is exact. Beyond, random projections (Spielman and Srivastava, 2008) give estimates
without bias, whose relative standard deviation is at most `error`. That takes 2 / error² sparse solves.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gat.analysis.circuit import Circuit
from gat.data.graph import Graph, check_edge_range, host_edges
from gat.errors import InputError

MAX_EXACT, MAX_ALL_PAIRS = 4000, 10_000  # nodes
COLUMNS = 16  # right-hand sides that are solved together


class Bottlenecks(NamedTuple):
    """Each undirected edge once, with the worst bottleneck first.

    Attributes:
        edges: (E, 2) pairs of nodes.
        shares: (E,) shares of the total resistance within components. They sum to 1.
        total: That total, over unordered pairs of nodes.
        error: The relative standard deviation of each of these figures, or 0 if they are exact.
    """

    edges: np.ndarray
    shares: np.ndarray
    total: float
    error: float


def effective_resistance(
    graph: Graph, pairs: Any = None, *, edge_weights: Any = None, error: float = 0.1, seed: int = 0
) -> np.ndarray:
    """The resistance between nodes, with each edge as a resistor. It is infinite between components.

    Direction and self-loops are ignored, so an edge and its reverse are one resistor. Repeated edges are in parallel.

    Args:
        graph: From `Graph.from_edges`.
        pairs: (P, 2) nodes, which gives (P,). Without them the result is N × N, for up to 10,000 nodes.
        edge_weights: (E,) conductances.
        error: Over 4,000 nodes, more than 2 / error² pairs are estimated, with this relative standard deviation.
            Fewer pairs are solved for exactly, and 0 asks for that always.
        seed: The seed of the estimate's random draws.

    Examples:
        >>> effective_resistance(Graph.from_edges([[0, 1], [1, 2]], num_nodes=4), [[0, 2], [0, 3]]).round(6).tolist()
        [2.0, inf]
    """
    return _resistances(Circuit(graph, edge_weights), pairs, error, seed)


def commute_time(
    graph: Graph, pairs: Any = None, *, edge_weights: Any = None, error: float = 0.1, seed: int = 0
) -> np.ndarray:
    """The expected steps of a random walk from one node to the other and back: 2|E| times the resistance.

    |E| counts the edges of their component, by weight. The arguments are those of `effective_resistance`.

    Examples:
        >>> commute_time(Graph.from_edges([[0, 1], [1, 2]], num_nodes=3), [[0, 2]]).round(6).tolist()
        [8.0]
    """
    circuit = Circuit(graph, edge_weights)
    resistances = _resistances(circuit, pairs, error, seed)
    volumes = np.bincount(circuit.components, circuit.degrees)[circuit.components]
    volumes[volumes == 0] = 1  # a lone node is still infinitely far from the others
    return resistances * (volumes if pairs is None else volumes[host_edges(pairs)[:, 0]])


def total_resistance(graph: Graph, *, edge_weights: Any = None, error: float = 0.1, seed: int = 0) -> float:
    """The sum over unordered pairs, as in NetworkX; Di Giovanni et al. (2023) count each pair twice.

    It is infinite if the graph is disconnected. Over 4,000 nodes it is an estimate, to within `error`.

    Examples:
        >>> round(float(total_resistance(Graph.from_edges([[0, 1], [1, 2]], num_nodes=3))), 6)
        4.0
    """
    circuit = Circuit(graph, edge_weights)
    return math.inf if len(circuit.sizes) > 1 else float(_edge_powers(circuit, error, seed).sum())


def bottlenecks(graph: Graph, *, edge_weights: Any = None, error: float = 0.1, seed: int = 0) -> Bottlenecks:
    """The edges by their share of the total resistance, which is the power they take of a current between every pair.

    An edge's own resistance is no guide, since it is 1 for every leaf. The share weighs what lies on both sides:
    a bridge between a and b nodes takes a · b.

    Examples:
        >>> found: Bottlenecks = bottlenecks(Graph.from_edges([[0, 1], [1, 2], [2, 3]], num_nodes=4))
        >>> found.shares.round(6).tolist()
        [0.4, 0.3, 0.3]
    """
    circuit = Circuit(graph, edge_weights)
    powers = _edge_powers(circuit, error, seed)
    order, total = np.argsort(-powers.astype(np.float32), kind="stable"), float(powers.sum())
    return Bottlenecks(circuit.edges[order], powers[order] / total, total, error if circuit.size > MAX_EXACT else 0.0)


def _resistances(circuit: Circuit, pairs: Any, error: float, seed: int) -> np.ndarray:
    draws = _count_draws(error)
    if pairs is None:
        if circuit.size > MAX_ALL_PAIRS:
            raise InputError(
                f"All pairs are given for up to {MAX_ALL_PAIRS:,} nodes, not {circuit.size:,}. Name some `pairs`."
            )
        first, second = np.ogrid[: circuit.size, : circuit.size]
    else:
        pairs = host_edges(pairs)
        check_edge_range(pairs, circuit.size, circuit.size)
        first, second = pairs.T
    joined = circuit.components[first] == circuit.components[second]

    if pairs is None or circuit.size <= MAX_EXACT:
        inverse = circuit.pseudo_inverse
        own = inverse.diagonal()
        values = own[first] + own[second] - inverse[first, second] - inverse[second, first]
    elif joined.sum() <= draws:
        values = np.zeros(len(pairs))
        for rows in _chunks(np.flatnonzero(joined)):
            currents = _incidence(pairs[rows], np.ones(len(rows)), circuit.size).toarray()
            values[rows] = (currents * circuit.potentials(currents)).sum(axis=0)
    else:
        random = np.random.default_rng(seed)
        sources = _incidence(circuit.edges, circuit.conductances**0.5, circuit.size)
        currents = (
            sources @ random.standard_normal((sources.shape[1], len(each))) for each in _chunks(np.arange(draws))
        )
        values = sum(_squared_drops(circuit.potentials(each), pairs) for each in currents) / draws
    return np.where(joined, np.where(first == second, 0, values), np.inf)


def _edge_powers(circuit: Circuit, error: float, seed: int) -> np.ndarray:
    """Returns each edge's part of the total resistance: its component's size · conductance · ‖L⁺(e_u − e_v)‖²."""
    draws, random = _count_draws(error), np.random.default_rng(seed)
    if circuit.size <= MAX_EXACT:
        potentials, draws = (circuit.pseudo_inverse[:, each] for each in _chunks(np.arange(circuit.size))), 1
    elif error:
        currents = (random.standard_normal((circuit.size, len(each))) for each in _chunks(np.arange(draws)))
        potentials = (circuit.potentials(circuit.centred(each)) for each in currents)
    else:
        raise InputError(f"Over {MAX_EXACT:,} nodes this is an estimate, so `error` must be above 0.")
    drops = sum(_squared_drops(each, circuit.edges) for each in potentials) / draws
    return circuit.sizes[circuit.components[circuit.edges[:, 0]]] * circuit.conductances * drops


def _count_draws(error: float) -> float:
    """Returns how many random draws give this relative error, which is √(2 / draws), or infinity for none."""
    if not (error == 0 or 0.001 <= error <= 1):
        raise InputError(f"`error` must be from 0.001 to 1, or 0 for exact values; got {error!r}.")
    return math.ceil(round(2 / error**2, 6)) if error else math.inf


def _chunks(numbers: np.ndarray) -> Iterator[np.ndarray]:
    return (numbers[start : start + COLUMNS] for start in range(0, len(numbers), COLUMNS))


def _incidence(pairs: np.ndarray, strengths: np.ndarray, size: int) -> scipy.sparse.csr_array:
    """Returns (N, P) currents, each of which enters at a pair's first node and leaves at its second."""
    entries = np.outer(strengths, [1, -1]).ravel(), (pairs.ravel(), np.repeat(np.arange(len(pairs)), 2))
    return scipy.sparse.csr_array(entries, (size, len(pairs)))


def _squared_drops(potentials: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    potentials = np.ascontiguousarray(potentials)
    drops = potentials[pairs[:, 0]] - potentials[pairs[:, 1]]
    return np.einsum("pk,pk->p", drops, drops)
