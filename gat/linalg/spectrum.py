"""The low end of a connected graph's normalised Laplacian spectrum."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse import csgraph, linalg

MAX_DENSE_NODES = 600
MAX_FACTOR_WORK = 1e11  # nodes × bandwidth², an upper bound that a 500 × 500 grid just meets


def lowest_modes(adjacency: scipy.sparse.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the k smallest eigenvalues after the zero, and their eigenvectors as columns."""
    size = adjacency.shape[0]
    roots = np.sqrt(adjacency.sum(axis=1))
    if size <= max(MAX_DENSE_NODES, 4 * k):
        values, vectors = scipy.linalg.eigh(np.eye(size) - adjacency.toarray() / np.outer(roots, roots), driver="evd")
        return values[1 : k + 1], vectors[:, 1 : k + 1].copy()

    scale = scipy.sparse.diags_array(1 / roots)
    laplacian = (scipy.sparse.eye_array(size) - scale @ adjacency @ scale).tocsr()
    flip = _flipped(laplacian)
    null = (roots / np.linalg.norm(roots))[:, None]
    random = np.random.default_rng(0)

    # Lanczos can miss copies of a repeated eigenvalue, so search the rest until it holds nothing lower.
    vectors = _top_vectors(flip, null, k, random)
    while True:
        vectors = np.hstack([vectors, _top_vectors(flip, np.hstack([null, vectors]), 1, random)])
        values = np.einsum("nk,nk->k", vectors, laplacian @ vectors)
        lowest = np.argsort(values, kind="stable")[:k]
        if values[-1] >= values[:-1].max() * (1 - 1e-7):
            return values[lowest], vectors[:, lowest]
        vectors = vectors[:, lowest]


def factorises_cheaply(laplacian: scipy.sparse.csr_array, most_work: float) -> bool:
    size, entries = laplacian.shape[0], laplacian.tocoo()
    place = np.argsort(csgraph.reverse_cuthill_mckee(laplacian, symmetric_mode=True))
    bandwidth = float(np.abs(place[entries.row] - place[entries.col]).max())
    tree_like = laplacian.nnz < 3.2 * size
    return tree_like or (bandwidth < size / 20 and size * bandwidth**2 < most_work)


def factorised(matrix: scipy.sparse.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a solver for a sparse positive definite matrix."""
    return linalg.splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve


def _flipped(laplacian: scipy.sparse.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a positive operator whose largest eigenvalues are the Laplacian's smallest.

    Chains and meshes have crowded low eigenvalues but factorise cheaply, so they are inverted.
    Small-world graphs are the other way about.
    """
    if factorises_cheaply(laplacian, MAX_FACTOR_WORK):
        return factorised(laplacian + 1e-10 * scipy.sparse.eye_array(laplacian.shape[0]))
    return lambda vector: 3 * vector - laplacian @ vector


def _top_vectors(
    apply: Callable[[np.ndarray], np.ndarray], known: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Returns the leading eigenvectors of `apply` among those orthogonal to the columns of `known`."""
    size = len(known)

    def deflate(vector: np.ndarray) -> np.ndarray:
        return vector - known @ (known.T @ vector)

    operator = linalg.LinearOperator((size, size), lambda vector: deflate(apply(deflate(vector))), dtype=np.float64)
    start = deflate(random.standard_normal(size))
    return linalg.eigsh(operator, count, which="LA", v0=start, ncv=max(3 * count, 40), tol=1e-9, rng=random)[1]
