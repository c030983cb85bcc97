"""Checking, picking and appending the rows of a graph's arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from gat.data.graph import to_host
from gat.errors import InputError

_GROUPS = "masks", "node_data", "edge_masks", "edge_data"  # arrays by name, as in a dictionary or a data frame


def checked_rows(name: str, array: Any, count: int, row: str) -> Any:
    """Returns a field's arrays on the host, each with `count` rows. Rows of pandas are taken by position."""
    if array is None:
        return None
    if isinstance(array, Mapping) or (name in _GROUPS and hasattr(array, "items")):
        return {key: _array(key, each, count, row) for key, each in array.items()}
    return _array(name, array, count, row)


def _array(name: str, array: Any, count: int, row: str) -> Any:
    if array is None or isinstance(array, Mapping):
        return checked_rows("", array, count, row)
    array = array if scipy.sparse.issparse(array) else to_host(array)
    if array.shape[:1] != (count,):
        raise InputError(f"`{name}` must have a row for each of the {count} {row}s; got shape {array.shape}.")
    return array


def rows_at(field: Any, rows: Any) -> Any:
    """Returns these rows of a checked field."""
    if field is None or isinstance(field, dict):
        return field and {name: rows_at(each, rows) for name, each in field.items()}
    return (field.tocsr() if scipy.sparse.issparse(field) else field)[rows]


def blank(array: Any, count: int, value: Any = 0) -> Any:
    """Returns the array with `count` more rows of `value`. Text gets "" instead, and objects None."""
    if array is None:
        return None
    if scipy.sparse.issparse(array):
        return scipy.sparse.vstack([array, type(array)((count, array.shape[1]), dtype=array.dtype)], "csr")
    value = None if array.dtype == object else "" if array.dtype.kind in "SU" else value
    return np.concatenate([array, np.full((count, *array.shape[1:]), value, array.dtype)])


def unlabelled(labels: Any, count: int) -> Any:
    """Returns the labels with `count` more rows that say "no label"."""
    if labels is None or isinstance(labels, dict):
        return labels and {name: unlabelled(each, count) for name, each in labels.items()}
    return blank(able_to_hold_nan(labels), count, np.nan) if count else labels


def able_to_hold_nan(labels: np.ndarray) -> np.ndarray:
    """Returns whole numbers as floats of the same value, and other labels as they are.

    Whole numbers may be classes or amounts. Only NaN means "no label" for both, since −1 is an amount like any other.
    """
    if labels.dtype.kind not in "biu":
        return labels
    wide = labels.astype(np.float64)
    return wide if wide.size and abs(wide).max() > 2**24 else wide.astype(np.float32)
