"""One matrix of features, in which each type has columns of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError

DENSE_BYTES, SPARSE_BYTES = 4, 28  # on the device: for each entry, and for each value that `SparseFeatures` stores


def block_diagonal(blocks: Sequence[Any]) -> Any:
    """Lays each type's (n, width) features along the diagonal. Returns None if all widths are 0."""
    shape = sum(block.shape[0] for block in blocks), sum(block.shape[1] for block in blocks)
    if not shape[1]:
        return None
    stored = sum(each.count_nonzero() if scipy.sparse.issparse(each) else np.count_nonzero(each) for each in blocks)
    if _is_smaller_sparse(shape, int(stored)):
        parts = [scipy.sparse.coo_array(block.astype(np.float32, copy=False)) for block in blocks]
        return in_smaller_form(scipy.sparse.block_diag(parts))
    matrix, row, column = np.zeros(shape, np.float32), 0, 0
    for block in blocks:
        height, width = block.shape
        matrix[row : row + height, column : column + width] = block.toarray() if scipy.sparse.issparse(block) else block
        row, column = row + height, column + width
    return matrix


def with_one_hot_columns(features: Any, nodes: np.ndarray, num_nodes: int) -> Any:
    ones = np.ones(len(nodes), np.float32)
    columns = scipy.sparse.coo_array((ones, (nodes, np.arange(len(nodes)))), (num_nodes, len(nodes)))
    if features is None:
        return in_smaller_form(columns)
    if features.ndim != 2 or features.dtype.kind not in "biuf":
        raise InputError(f"To take more columns, `features` must be a matrix of numbers; got shape {features.shape}.")
    return in_smaller_form(scipy.sparse.hstack([scipy.sparse.coo_array(features.astype(np.float32)), columns]))


def in_smaller_form(matrix: Any) -> Any:
    matrix = scipy.sparse.csr_array(matrix, dtype=np.float32)
    matrix.eliminate_zeros()
    return matrix if _is_smaller_sparse(matrix.shape, matrix.nnz) else matrix.toarray()


def _is_smaller_sparse(shape: tuple[int, int], stored: int) -> bool:
    starts = 4 * sum(shape) + 4 * shape[1]  # of each row and column, and the row that tells the width
    return SPARSE_BYTES * stored + starts < DENSE_BYTES * shape[0] * shape[1]
