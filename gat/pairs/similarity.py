"""How alike two nodes' features are, and those of their neighbourhoods."""

from typing import Any

import numpy as np
import scipy.sparse

WIDTHS = 128, 512  # wide features are reduced to an eighth of their width, within these bounds
POWER_STEPS = 3
PAIRS_AT_ONCE = 1 << 12


class Similarity:
    """Compares nodes by the cosine of their features. Sparse ones are taken for words, and weighted by TF-IDF."""

    def __init__(self, features: Any) -> None:
        if scipy.sparse.issparse(features):
            words = scipy.sparse.csr_array(features, dtype=np.float32, copy=True)
            uses = np.bincount(words.indices, minlength=words.shape[1])
            words.data *= np.log((1 + words.shape[0]) / (1 + uses[words.indices])) + 1
            words.data /= np.repeat(_lengths(words.multiply(words).sum(axis=1)), np.diff(words.indptr))
            self.exact = words
        else:
            self.exact = _unit_rows(np.asarray(features, np.float32))
        self.reduced = _unit_rows(_leading_directions(self.exact))

    def around(self, adjacency: scipy.sparse.csr_array) -> list[np.ndarray]:
        """Returns three unit vectors for each node: its own, and that after one and three rounds of smoothing."""
        scales = (np.diff(adjacency.indptr) + 1).astype(np.float32) ** -0.5
        step = (adjacency + scipy.sparse.eye_array(len(scales), dtype=np.float32)).tocsr()
        step.data *= scales[step.indices] * np.repeat(scales, np.diff(step.indptr))
        near = step @ self.reduced
        return [self.reduced, _unit_rows(near), _unit_rows(step @ (step @ near))]

    def pair_features(self, pairs: np.ndarray, around: list[np.ndarray]) -> np.ndarray:
        """Returns scaled cosines of each pair's features, and of their rows in each array of `around`."""
        found = np.zeros((len(pairs), 1 + len(around)), np.float32)
        for start in range(0, len(pairs), PAIRS_AT_ONCE):
            chunk = slice(start, start + PAIRS_AT_ONCE)
            u, v = pairs[chunk].T
            found[chunk, 0] = (self.exact[u] * self.exact[v]).sum(axis=1)
            for column, rows in enumerate(around, 1):
                found[chunk, column] = np.einsum("pf,pf->p", rows[u], rows[v])
        found[:, 0] = np.sign(found[:, 0]) * np.sqrt(np.abs(found[:, 0]))  # texts share few words
        return 3 * found


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / _lengths(np.einsum("nf,nf->n", rows, rows))[:, None]


def _lengths(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(squares, 1e-12))


def _leading_directions(rows: Any) -> np.ndarray:
    """Returns the centred rows. Wide ones are projected on their main directions, found by subspace iteration."""
    mean = np.asarray(rows.mean(axis=0), np.float32)
    width = int(np.clip(rows.shape[1] // 8, *WIDTHS))
    if rows.shape[1] <= width:
        return (rows.toarray() if scipy.sparse.issparse(rows) else rows) - mean
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], width), np.float32)
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(rows.T @ (rows @ basis - mean @ basis))[0]
    return rows @ basis - mean @ basis
