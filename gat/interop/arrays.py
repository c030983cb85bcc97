"""Other libraries' values as NumPy arrays, and back."""

from typing import Any

import numpy as np
import scipy.sparse

from gat.data.graph import to_host
from gat.errors import InputError

Arrays = dict[Any, Any]  # attributes by name. NetworkX allows any name that can be hashed


def as_numpy(array: Any) -> Any:
    """Returns a copy on the host, which later changes to the source do not reach."""
    if hasattr(array, "layout"):  # PyTorch
        array = array.detach().cpu()
        array = array.float() if "bfloat16" in str(array.dtype) else array
        if "sparse" in str(array.layout):
            entries = array.to_sparse_coo().coalesce()
            return scipy.sparse.csr_array((to_host(entries.values()), to_host(entries.indices())), array.shape)
    if isinstance(array, list | tuple):
        return stacked(array)
    return array.copy() if scipy.sparse.issparse(array) else np.array(to_host(array))


def for_torch(array: np.ndarray, for_a_model: bool) -> np.ndarray:
    """Returns a copy with the int64 that PyTorch's losses expect, and if it is `for_a_model` with float32."""
    narrowed = np.float32 if for_a_model and array.dtype == np.float64 else None
    return np.array(array, np.int64 if array.dtype == np.int32 else narrowed)


def stacked(values: Any) -> np.ndarray:
    """Stacks numbers of one shape into an array, with NaN for None. Any other values give an array of objects."""
    try:
        present = np.array(
            [to_host(value) if hasattr(value, "shape") else value for value in values if value is not None]
        )
    except ValueError:
        present = np.array([], object)
    if not is_numeric(present) or (len(values) and not len(present)):
        return np.fromiter(values, object, len(values))
    if len(present) == len(values):
        return present
    if present.dtype.kind in "iu" and np.abs(present).max() > 2**53:  # which a float would round
        return np.fromiter(values, object, len(values))
    filled = np.full((len(values), *present.shape[1:]), np.nan)
    filled[[value is not None for value in values]] = present
    return filled


def is_numeric(array: Any) -> bool:
    return array.dtype.kind in "biuf"


def dense(array: Any) -> Any:
    return array.toarray() if scipy.sparse.issparse(array) else array


def as_mask(name: str, array: Any) -> np.ndarray:
    if not is_numeric(array):
        raise InputError(f"{name!r} must hold True and False, or 1 and 0. Convert it, or give it another name.")
    return np.nan_to_num(dense(array)).astype(bool)
