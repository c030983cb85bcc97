"""Reading pickles without running their code."""

import collections
import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core import multiarray


class Fields:
    """Stands in for a pickled SciPy matrix or PyG graph: it takes the attributes and has no behaviour."""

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


def _tensor(storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> np.ndarray:
    """Rebuilds a tensor as a view of its storage. NumPy refuses a view that reaches outside it."""
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


def _scalar(dtype: np.dtype, content: bytes) -> Any:
    """Rebuilds a NumPy number or text. NumPy's own function would also take an object, and could unpickle it."""
    if not (isinstance(dtype, np.dtype) and dtype.kind in "biufSU" and isinstance(content, bytes)):
        raise pickle.UnpicklingError("a NumPy scalar is not a number or text")
    return multiarray.scalar(np.dtype(dtype.str), content)  # a fresh dtype, since a pickle can set one's flags


def _bytes(text: str = "", encoding: str = "latin1") -> bytes:
    """Rebuilds bytes, which PyTorch's protocol of pickle writes as a call that encodes text."""
    if not isinstance(text, str) or encoding != "latin1":
        raise pickle.UnpicklingError("bytes are not written as Latin-1 text")
    return text.encode("latin1")


_STORAGES = {"Bool": "?", "Byte": "u1", "Int": "<i4", "Long": "<i8", "Half": "<f2", "Float": "<f4", "Double": "<f8"}
_PYG_CLASSES = [("data", "Data"), ("data", "DataEdgeAttr"), ("data", "DataTensorAttr"), ("storage", "GlobalStorage")]
_ALLOWED_FROM_TORCH: dict[tuple[str, str], Any] = {
    ("__builtin__", "dict"): dict,
    ("__builtin__", "bytes"): _bytes,
    ("_codecs", "encode"): _bytes,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy._core.multiarray", "scalar"): _scalar,
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): _tensor,
    **{("torch", f"{kind}Storage"): dtype for kind, dtype in _STORAGES.items()},
    **{(f"torch_geometric.data.{module}", name): Fields for module, name in _PYG_CLASSES},
}


class _Unpickler(pickle.Unpickler):
    allowed = _ALLOWED

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in self.allowed:
            raise pickle.UnpicklingError(f"{module}.{name} is not an array or a plain container")
        return self.allowed[module, name]


def loads(content: bytes) -> Any:
    """Unpickles arrays and plain containers, and refuses all else. Python 2's arrays need Latin-1."""
    return _Unpickler(io.BytesIO(content), encoding="latin1").load()


def load_torch(path: Path) -> Any:
    """Returns what `torch.save` wrote, with arrays for its tensors and `Fields` for PyG's graphs.

    PyTorch's own allow-list belongs to the process, so what it admits would depend on what else was imported.
    """
    with zipfile.ZipFile(path) as archive:
        folder = "".join(archive.namelist()[:1]).split("/")[0]

        class Unpickler(_Unpickler):
            allowed = _ALLOWED | _ALLOWED_FROM_TORCH

            def persistent_load(self, identity: Any) -> np.ndarray:
                _, dtype, key, *_ = identity
                return np.frombuffer(archive.read(f"{folder}/data/{key}"), dtype)

        return Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl"))).load()
