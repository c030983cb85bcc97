"""The rows that added self-loops get in a graph's per-edge arrays."""

from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError, check_choice

# Each one's operation and starting value, under PyG's names.
REDUCTIONS: dict[str, tuple[np.ufunc, float]] = {
    "mean": (np.add, 0),
    "sum": (np.add, 0),
    "add": (np.add, 0),
    "mul": (np.multiply, 1),
    "min": (np.minimum, np.inf),
    "max": (np.maximum, -np.inf),
}


def blank(array: Any, count: int, value: Any = 0) -> Any:
    """With `count` more rows of `value`, or of no text."""
    if array is None:
        return None
    if scipy.sparse.issparse(array):
        return scipy.sparse.vstack([array, type(array)((count, array.shape[1]), dtype=array.dtype)], "csr")
    value = None if array.dtype == object else "" if array.dtype.kind in "SU" else value
    return np.concatenate([array, np.full((count, *array.shape[1:]), value, array.dtype)])


def unlabelled(labels: Any, count: int) -> Any:
    """With `count` more rows that say "no label"."""
    if labels is None or isinstance(labels, dict):
        return labels and {name: unlabelled(each, count) for name, each in labels.items()}
    return blank(labels.astype(np.int64), count, -1) if labels.dtype.kind in "biu" else blank(labels, count, np.nan)


def loop_features(features: Any, receivers: np.ndarray, nodes: np.ndarray, fill_value: Any) -> Any:
    """The edges' features, and then those of a loop at each of `nodes`."""
    if isinstance(fill_value, int) and fill_value == 0:
        return blank(features, len(nodes))
    features = features.toarray() if scipy.sparse.issparse(features) else features
    features = features if features.dtype.kind == "f" else features.astype(np.float32)
    if isinstance(fill_value, str):
        return np.concatenate([features, _reduced(features, receivers, nodes, fill_value)])
    try:
        return blank(features, len(nodes), np.asarray(fill_value, features.dtype))
    except (TypeError, ValueError):
        raise InputError(
            f'`fill_value` must be a number, a row of shape {features.shape[1:]} or "mean"; got {fill_value!r}.'
        ) from None


def _reduced(features: np.ndarray, receivers: np.ndarray, nodes: np.ndarray, kind: str) -> np.ndarray:
    check_choice("fill_value", kind, REDUCTIONS)
    operation, start = REDUCTIONS[kind]
    degrees = np.bincount(receivers, minlength=nodes.max(initial=-1) + 1)
    totals = np.full((len(degrees), *features.shape[1:]), start, np.float64)
    operation.at(totals, receivers, features)
    totals[degrees == 0] = kind == "mul"
    return ((totals.T / np.maximum(degrees, 1)).T if kind == "mean" else totals)[nodes].astype(features.dtype)
