"""How alike two nodes' features are, and those of their neighbourhoods."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse

from gat.errors import InputError

WIDTHS = 128, 512  # wide features are reduced to an eighth of their width, within these bounds
POWER_STEPS = 3
PAIRS_AT_ONCE = 1 << 12


@dataclasses.dataclass(frozen=True, eq=False)
class SimilarityBasis:
    """What `Similarity` learns from some nodes. Once it is fixed, no node's features move another's likeness."""

    word_weights: np.ndarray | None  # (F,): the inverse document frequencies, or None if the features were dense
    mean: np.ndarray  # (F,): of the unit rows
    directions: np.ndarray | None  # (F, width): the main directions, or None if the features are narrow

    @classmethod
    def fit(cls, features: Any) -> Self:
        """Learns from (N, F) features. Sparse ones are taken for words, and weighted by TF-IDF."""
        if not features.shape[0]:
            raise InputError("The likeness of features must be fitted on at least one node.")
        word_weights = None
        if scipy.sparse.issparse(features):
            uses = np.bincount(scipy.sparse.csr_array(features).indices, minlength=features.shape[1])
            word_weights = np.log((1 + features.shape[0]) / (1 + uses)) + 1
        rows = _weighted_unit_rows(features, word_weights)
        mean = np.asarray(rows.mean(axis=0), np.float32)
        return cls(word_weights, mean, _leading_directions(rows, mean))

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the arrays to store. There are `word_weights` only if the features were sparse."""
        return {name: array for name, array in vars(self).items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Restores a basis from its `arrays`."""
        word_weights, mean, directions = (arrays.get(name) for name in ("word_weights", "mean", "directions"))
        if (
            mean is None
            or mean.ndim != 1
            or (word_weights is not None and word_weights.shape != mean.shape)
            or (directions is not None and directions.shape[:-1] != mean.shape)
        ):
            raise InputError("These arrays are not those of a `SimilarityBasis`. Pass all that `arrays()` returned.")
        return cls(word_weights, mean, directions)

    def unit_rows(self, features: Any) -> Any:
        """Returns the features with a length of 1. They are sparse if those that were fitted were, and else dense."""
        if features.shape[1] != len(self.mean):
            raise InputError(
                f"The `similarity_basis` was fitted on {len(self.mean)} features, but the nodes have "
                f"{features.shape[1]}. Encode them as in training."
            )
        return _weighted_unit_rows(features, self.word_weights)

    def reduced(self, rows: Any) -> np.ndarray:
        """Returns these unit rows centred, and projected on the main directions if they are wide."""
        if self.directions is None:
            return _dense(rows) - self.mean
        return rows @ self.directions - self.mean @ self.directions


class Similarity:
    """Compares nodes by the cosine of their features. Without a `basis`, it fits one on all these nodes."""

    def __init__(self, features: Any, basis: SimilarityBasis | None = None) -> None:
        self.basis = basis or SimilarityBasis.fit(features)
        self.exact = self.basis.unit_rows(features)
        self.reduced = _unit_rows(self.basis.reduced(self.exact))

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


def _dense(rows: Any) -> np.ndarray:
    return np.asarray(rows.toarray() if scipy.sparse.issparse(rows) else rows, np.float32)


def _weighted_unit_rows(features: Any, word_weights: np.ndarray | None) -> Any:
    if word_weights is None:
        return _unit_rows(_dense(features))
    words = scipy.sparse.csr_array(features, dtype=np.float32, copy=True)
    words.data *= word_weights[words.indices]
    words.data /= np.repeat(_lengths(words.multiply(words).sum(axis=1)), np.diff(words.indptr))
    return words


def _leading_directions(rows: Any, mean: np.ndarray) -> np.ndarray | None:
    """Returns the main directions of the centred rows, by subspace iteration, or None if the rows are narrow."""
    width = int(np.clip(rows.shape[1] // 8, *WIDTHS))
    if rows.shape[1] <= width:
        return None
    directions = np.random.default_rng(0).standard_normal((rows.shape[1], width), np.float32)
    for _ in range(POWER_STEPS):
        directions = np.linalg.qr(rows.T @ (rows @ directions - mean @ directions))[0]
    return directions
