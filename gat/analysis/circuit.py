"""A graph as a network of resistors, and the potentials that currents set up in it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse import csgraph

from gat.data.graph import Graph
from gat.errors import InputError
from gat.linalg import spectrum
from gat.linalg.adjacency import adjacency_matrix

TOLERANCE = 1e-6  # of the residual, in the preconditioner's norm
TRIAL_STEPS, MAX_STEPS = 60, 5000
MAX_FACTOR_WORK = 2e12


class Circuit:
    """A graph as resistors. An edge and its reverse are one, whose conductance is its weight. Loops are ignored."""

    def __init__(self, graph: Graph, edge_weights: Any) -> None:
        adjacency = adjacency_matrix(graph, edge_weights)
        once = scipy.sparse.triu(adjacency.maximum(adjacency.T), 1, "csr")
        links = once.tocoo()
        self.size, self.edges, self.conductances = graph.num_nodes, np.stack([links.row, links.col], axis=1), links.data
        self.adjacency = (once + once.T).tocsr()
        self.degrees = self.adjacency.sum(axis=1)
        self.components = csgraph.connected_components(self.adjacency, directed=False)[1]
        self.sizes = np.bincount(self.components)

        # Tying one node of each component to earth makes the Laplacian invertible, and carries no current.
        order = np.lexsort([-self.degrees, self.components])
        hubs, diagonal = order[np.cumsum(self.sizes) - self.sizes], self.degrees.copy()
        diagonal[hubs] += np.where(diagonal[hubs] > 0, diagonal[hubs], 1)
        self._matrix = (scipy.sparse.diags_array(diagonal) - self.adjacency).tocsr()

    def centred(self, columns: np.ndarray) -> np.ndarray:
        """Returns the (N, k) columns with each component's mean subtracted."""
        entries = 1 / self.sizes[self.components], (self.components, np.arange(self.size))
        return columns - (scipy.sparse.csr_array(entries, (len(self.sizes), self.size)) @ columns)[self.components]

    @functools.cached_property
    def pseudo_inverse(self) -> np.ndarray:
        inverse = scipy.linalg.inv(self._matrix.toarray(), overwrite_a=True) if self.size else np.zeros((0, 0))
        return self.centred(self.centred(inverse).T)

    def potentials(self, currents: np.ndarray) -> np.ndarray:
        """Returns the potentials of (N, k) currents that sum to zero in each component, up to a constant in each."""
        return self._solver(currents)

    @functools.cached_property
    def _solver(self) -> Callable[[np.ndarray], np.ndarray]:
        """Chooses conjugate gradients for a well-connected graph, and a factorisation for a mesh or a tree."""
        resistors = self.adjacency.copy()
        resistors.data = 1 / resistors.data
        tree = csgraph.minimum_spanning_tree(resistors)
        tree.data = 1 / tree.data
        # With a spanning tree in the preconditioner, which has no fill, long chains cost no steps.
        precondition = spectrum.factorised(scipy.sparse.diags_array(self._matrix.diagonal()) - tree - tree.T)
        trial = self.centred(np.random.default_rng(0).standard_normal((self.size, 1)))
        slow = _conjugate_gradients(self._matrix, precondition, trial, TRIAL_STEPS) is None
        if slow and spectrum.factorises_cheaply(self._matrix, MAX_FACTOR_WORK):
            return spectrum.factorised(self._matrix)

        def solve(currents: np.ndarray) -> np.ndarray:
            if (solution := _conjugate_gradients(self._matrix, precondition, currents, MAX_STEPS)) is None:
                raise InputError(f"The resistances did not settle in {MAX_STEPS:,} steps. Narrow the range of weights.")
            return solution

        return solve


def _conjugate_gradients(
    matrix: scipy.sparse.csr_array, precondition: Callable[[np.ndarray], np.ndarray], columns: np.ndarray, steps: int
) -> np.ndarray | None:
    """Solves all columns at once, where SciPy would read the matrix for each. Returns None if `steps` is too few."""

    def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("nk,nk->k", a, b) + 1e-300

    solution, residual = np.zeros_like(columns), columns.copy()
    direction = np.ascontiguousarray(precondition(residual))
    size = start = dots(residual, direction)
    for _ in range(steps):
        if (size <= TOLERANCE**2 * start + 1e-290).all():
            return solution
        product = matrix @ direction
        length = size / dots(direction, product)
        solution += length * direction
        residual -= length * product
        smoothed = np.ascontiguousarray(precondition(residual))
        size, before = dots(residual, smoothed), size
        direction = smoothed + size / before * direction
    return None
