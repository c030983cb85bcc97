"""What a source's known targets say of a further one, going by what all the sources chose."""

import functools

import numpy as np
import scipy.linalg
import scipy.sparse

from gat.kernels.cpu import native
from gat.pairs.ages import later_rows

MAX_TARGETS = 4096  # the most popular. Their matrices are dense, and any other target gets zeros
SPANS = np.inf, 30, 10, 3  # a known target's weight falls to 1 / e once its source has so many later ones
NEAR, NEAR_SPANS, LATEST = 20, slice(2, 4), 40  # targets within NEAR rows of a source follow one another
PRIOR = 10  # a target's followers are counted as if it had so many more sources


class Tastes:
    """EASE (Steck 2019) predicts each target from a source's others, with B = I − P / diag(P) and P = (XᵀX + λI)⁻¹.

    With times it is also read with later targets weighing more, and beside it stands how often a target came soon after
    or before the source's latest ones.

    Args:
        links: (L, 2) distinct pairs of a source and a target.
        times: Each link's time, or None.
        keys: A number for each node, which settles ties so that the nodes' own numbers do not.
    """

    def __init__(self, links: np.ndarray, times: np.ndarray | None, keys: np.ndarray) -> None:
        degrees, self._is_dated = np.bincount(links[:, 1], minlength=len(keys)), times is not None
        popular = np.lexsort((keys, -degrees))[: min(MAX_TARGETS, np.count_nonzero(degrees))]
        self._numbers, self._degrees = np.full(len(keys), -1, np.int32), degrees[popular]
        self._numbers[popular] = np.arange(len(popular))
        self.popularity = degrees

        # Each source's links lie together, from the latest.
        ages = np.zeros(len(links), int) if times is None else later_rows(links[:, 0], times)
        order = np.lexsort((keys[links[:, 1]], ages, links[:, 0]))
        ages, (sources, targets) = ages[order], links[order].T
        kept = self._numbers[targets] >= 0
        self._sources, self._known, self._ages = sources[kept], self._numbers[targets[kept]], ages[kept]
        self._starts = np.searchsorted(self._sources, np.arange(len(keys) + 1))
        spans = np.array(SPANS if self._is_dated else SPANS[:1])
        self._weights = np.exp(-np.minimum(self._ages / spans[:, None], 30)).astype(np.float32)

    def ease(self, penalty: float) -> np.ndarray:
        """Returns Bᵀ, scaled to entries of about ±1. It solves the smaller of two equivalent systems."""
        rows, count = np.unique(self._sources, return_inverse=True)[1], len(self._degrees)
        x = scipy.sparse.csr_array(
            (np.ones(len(rows), np.float32), (rows, self._known)), (rows.max(initial=0) + 1, count)
        )
        if x.shape[0] < count:  # Woodbury: λP = I − Xᵀ(XXᵀ + λI)⁻¹X
            factor = np.linalg.cholesky((x @ x.T).toarray() + penalty * np.eye(x.shape[0]))
            half = scipy.linalg.solve_triangular(factor.astype(np.float32), x.toarray(), lower=True)
            matrix = half.T @ half
            matrix /= 1 - matrix.diagonal()[:, None]
        else:
            matrix = scipy.linalg.inv((x.T @ x).toarray() + np.float32(penalty) * np.eye(count, dtype=np.float32))
            matrix /= -matrix.diagonal()[:, None]
        np.fill_diagonal(matrix, 0)
        return np.ascontiguousarray(matrix / (np.linalg.norm(matrix) / max(count, 1) + 1e-12), np.float32)

    def scores(self, ease: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Returns EASE's score under each span. A source's scores are scaled alike, so their order is EASE's own."""
        return np.arcsinh(self._sums(ease, self._weights, pairs, None) / self._norms[pairs[:, 0]]) / 2

    def pair_features(self, ease: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Returns the `scores`, and then any columns on the order of the targets."""
        columns = [self.scores(ease, pairs)]
        for matrix in self._followers if self._is_dated else ():
            columns.append(np.log1p(30 * self._sums(matrix, self._weights[NEAR_SPANS], pairs, LATEST)) / 2)
        return np.hstack(columns)

    @functools.cached_property
    def _norms(self) -> np.ndarray:
        squares = [np.bincount(self._sources, each**2, len(self._numbers)) for each in self._weights]
        return np.sqrt(np.transpose(squares) + 0.1).astype(np.float32)

    @functools.cached_property
    def _followers(self) -> list[np.ndarray]:
        """For each target and known one: the share of the latter's sources that chose it soon after, and before."""
        count = len(self._degrees)
        counts = np.zeros((count, count), np.float32)
        for gap in range(1, NEAR + 1):
            later = np.flatnonzero(
                (self._sources[:-gap] == self._sources[gap:]) & (self._ages[:-gap] < self._ages[gap:])
            )
            np.add.at(counts.ravel(), self._known[later] * count + self._known[later + gap], np.float32(1))
        sizes = (self._degrees + PRIOR).astype(np.float32)
        return [counts / sizes, np.ascontiguousarray(counts.T) / sizes]

    def _sums(self, matrix: np.ndarray, weights: np.ndarray, pairs: np.ndarray, latest: int | None) -> np.ndarray:
        targets, sums = self._numbers[pairs[:, 1]], np.zeros((len(pairs), len(weights)), np.float32)
        rows = np.flatnonzero(targets >= 0)
        rows = rows[np.argsort(targets[rows])]  # so that a row of the matrix is read while it is in the cache
        starts, ends = self._starts[pairs[rows, 0]], self._starts[pairs[rows, 0] + 1]
        native.call(
            "tastes.weighted_sums",
            starts=starts.astype(np.uint32),
            ends=(ends if latest is None else np.minimum(ends, starts + latest)).astype(np.uint32),
            known=self._known.view(np.uint32),
            weights=weights,
            matrix=matrix,
            targets=targets[rows].view(np.uint32),
            found=(found := sums[rows]),
        )
        sums[rows] = found
        return sums
