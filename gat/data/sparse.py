"""Sparse node features in a form that every backend can carry."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gat.data.graph import Graph, Tensor, to_host
from gat.errors import InputError


class SparseFeatures(NamedTuple):
    """An (N, F) matrix of which only the stored values are dropped out and projected.

    Make one with `SparseFeatures.from_matrix`, and pass it wherever a layer takes `x`. The fields
    are private and may change.

    Examples:
        >>> SparseFeatures.from_matrix(np.eye(3)).shape
        (3, 3)
    """

    values: Tensor  # (stored,)
    pattern: Graph  # an edge from column to row for each stored value
    width: Tensor  # (1, F) zeros: TensorFlow forgets the length of first axes, but not of second ones

    @classmethod
    def from_matrix(cls, matrix: Any) -> SparseFeatures:
        """Converts a SciPy sparse matrix or a dense array."""
        if np.ndim(matrix) != 2:
            raise InputError(f"Features must have shape (nodes, features); got {np.shape(matrix)}.")
        rows = scipy.sparse.csr_array(matrix, dtype=np.float32, copy=True)
        rows.sum_duplicates()
        entries = rows.tocoo()
        num_rows, num_columns = entries.shape
        pairs = np.stack([entries.col, entries.row], axis=1)
        pattern = Graph.from_edges(pairs, num_columns, num_receivers=num_rows)
        return cls(entries.data, pattern, np.zeros((1, num_columns), np.int32))

    def to_dense(self) -> Tensor:
        """Returns the (N, F) matrix with its zeros, as a NumPy array on the host and else as a tensor."""
        if isinstance(self.values, np.ndarray):
            return self.to_scipy().toarray()
        from keras import ops

        shape = self.pattern.num_receivers, self.width.shape[1]
        return ops.scatter(ops.flip(self.pattern.edges, axis=1), self.values, shape)

    def to_scipy(self) -> Any:
        """Returns the matrix in SciPy's CSR form."""
        columns, rows = to_host(self.pattern.edges).T
        return scipy.sparse.csr_array((to_host(self.values), (rows, columns)), self.shape)

    @property
    def shape(self) -> tuple[int | None, int]:
        rows = self.pattern.incoming_starts.shape[0]
        return None if rows is None else rows - 1, self.width.shape[1]
