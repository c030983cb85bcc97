"""Telling a row that is unlike all the training rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse

from gat.tables.encoder import as_dense, in_form

MAX_ROWS, MAX_CELLS = 5000, 5_000_000  # of the training rows to keep
LEAST_ROWS = 20
USUAL_SHARE = 0.99  # of the training rows are no further than the limit from their nearest other one
LEAST_LIMIT = 1e-3  # rounding moves a row less than this


@dataclasses.dataclass(frozen=True)
class Novelty:
    points: Any  # of training rows, dense or sparse
    limit: float

    @classmethod
    def of(cls, points: Any) -> Self | None:
        """Returns None if there are too few rows, or nothing to compare them by."""
        if points.shape[0] < LEAST_ROWS or not points.shape[1]:
            return None
        stored = points.nnz if scipy.sparse.issparse(points) else points.size
        points = points[:: 1 + stored // MAX_CELLS]
        distances = _index(points).kneighbors()[0]
        return cls(points, max(float(np.quantile(distances, USUAL_SHARE, method="higher")), LEAST_LIMIT))

    def __call__(self, points: Any) -> np.ndarray:
        """Returns whether each row is further from every kept training row than those are from one another."""
        if not points.shape[0]:
            return np.zeros(0, bool)
        points = in_form(points, scipy.sparse.issparse(self.points))
        return _index(self.points).kneighbors(points)[0][:, 0] > 1.001 * self.limit

    def arrays(self) -> dict[str, Any]:
        rows = scipy.sparse.csr_array(self.points)
        found = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr, "shape": rows.shape}
        return found | {"limit": self.limit, "is_sparse": scipy.sparse.issparse(self.points)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        rows = scipy.sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), tuple(arrays["shape"]))
        rows.check_format(full_check=True)
        return cls(rows if arrays["is_sparse"] else as_dense(rows), float(arrays["limit"]))


def _index(points: Any) -> Any:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=1, algorithm="brute").fit(points)
