"""Reading pickles without running their code."""

import collections
import io
import pickle
from typing import Any

import numpy as np
from numpy._core import multiarray


class Fields:
    """Stands in for a pickled SciPy matrix: it takes the attributes and has no behaviour."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    _shape: tuple[int, int]


_ALLOWED: dict[tuple[str, str], Any] = {
    ("__builtin__", "list"): list,
    ("collections", "defaultdict"): collections.defaultdict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "_reconstruct"): multiarray._reconstruct,
    ("numpy._core.multiarray", "_reconstruct"): multiarray._reconstruct,
    ("scipy.sparse.csr", "csr_matrix"): Fields,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"{module}.{name} is not an array or a plain container")
        return _ALLOWED[module, name]


def loads(content: bytes) -> Any:
    """Arrays and plain containers only. Latin-1 is how Python 2 pickles of arrays are read."""
    return _Unpickler(io.BytesIO(content), encoding="latin1").load()
