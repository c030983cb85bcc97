"""Checking a layer's inputs on the host, before Keras or a compiler can cast, wrap or clamp them."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
import scipy.sparse

from gat.data.graph import Graph, Tensor, check_edge_layout, check_edge_range, count_rows, host_edges, to_host
from gat.data.sparse import SparseFeatures
from gat.errors import InputError
from gat.kernels import bridges
from gat.ops import exporting
from gat.system import keras_hooks

SYMBOLIC_ROWS = 8  # of a stand-in for an input whose size is not on record
MAX_DENSE_ENTRIES = 2**30  # of sparse features that are made dense unasked


class Row(NamedTuple):
    """What one row of an input looks like. It says nothing of a graph's size."""

    shape: tuple[int, ...]
    dtype: str


def row_of(array: Any) -> Row:
    if isinstance(array, Graph):
        return Row((2,), "int32")
    dtype = "float32" if isinstance(array, SparseFeatures) else keras.backend.standardize_dtype(array.dtype)
    return Row(tuple(array.shape[1:]), "float32" if "float" in dtype else dtype)


def checked_graph(graph: Any, x: Any, receiver_features: Any = None) -> Graph | Tensor:
    """Returns a `Graph` or plain edges, checked against the features as far as shapes and values are known."""
    exporting.check_format()
    num_senders: Any = x.shape[0]
    num_receivers = num_senders if receiver_features is None else receiver_features.shape[0]

    if isinstance(graph, Graph):
        for starts, rows in ((graph.outgoing_starts, num_senders), (graph.incoming_starts, num_receivers)):
            if _known(starts.shape[0], rows) and starts.shape[0] - 1 != rows:
                raise InputError(
                    f"The graph has {starts.shape[0] - 1} nodes but their features have {rows} rows. "
                    "Give one row per node, and `receiver_features` for a bipartite graph."
                )
    elif hasattr(graph, "num_edges") and not hasattr(graph, "shape"):
        raise InputError(
            f"A layer takes a `gat.Graph` or edges; got a {type(graph).__name__}. `NeighbourLists` are for "
            "`SampledBatches` and `predict_by_layer`, and `gat.interop` converts other libraries' graphs."
        )
    elif _has_values(graph):
        edges = host_edges(graph)
        if _known(num_senders, num_receivers):
            check_edge_range(edges, num_senders, num_receivers)
        if not (keras.ops.is_tensor(graph) and len(edges)):
            graph = edges.astype(np.int32)
    else:
        graph = exporting.checked_edges(x, graph)
        check_edge_layout(tuple(graph.shape), keras.backend.standardize_dtype(graph.dtype))
    return graph


def as_features(name: str, x: Any, may_be_sparse: bool = True) -> Tensor | SparseFeatures:
    """Returns features as a matrix. Sparse ones become `SparseFeatures`, or dense unless they `may_be_sparse`."""
    if scipy.sparse.issparse(x):
        x = SparseFeatures.from_matrix(x)
    if isinstance(x, SparseFeatures):
        return x if may_be_sparse else _densified(name, x)
    x = as_array(x)
    if len(x.shape) == 1 and "int" in keras.backend.standardize_dtype(x.dtype):  # nodes' numbers
        return x[:, None]
    if len(x.shape) != 2:
        cure = " For many signals on one graph, wrap the layer in `gat.layers.FixedGraph`." if len(x.shape) == 3 else ""
        raise InputError(f"`{name}` must have shape (nodes, features); got {tuple(x.shape)}.{cure}")
    return x


def _densified(name: str, x: SparseFeatures) -> Tensor:
    if _known(*x.shape) and math.prod(x.shape) > MAX_DENSE_ENTRIES:  # type: ignore[arg-type]
        raise InputError(
            f"The sparse `{name}` of shape {x.shape} are too many to make dense. Give them to an attention layer or "
            "a convolution first, in a model that sets `takes_sparse = True`."
        )
    return x.to_dense()


def check_precision(layer: Any, x: Any) -> None:
    """Refuses float64 wherever part of the work would be done in float32. A saved model may still be built."""
    if layer.compute_dtype != "float64" or isinstance(x, keras.KerasTensor) or keras_hooks.in_symbolic_scope():
        return
    if keras.backend.backend() != "tensorflow":
        cause = "Keras rounds it to float32 on this backend. Use KERAS_BACKEND=tensorflow"
    elif not layer.supports_float64:
        cause = "it computes in float32. Use another"
    elif isinstance(x, SparseFeatures):
        cause = "sparse features are kept in float32. Make them dense"
    elif isinstance(layer, keras.Model) and keras.config.floatx() != "float64":
        cause = 'its batches are made in float32. Call `keras.config.set_floatx("float64")`'
    else:
        return
    raise InputError(f"{type(layer).__name__} cannot compute in float64, as {cause}, or use float32.")


def as_array(x: Any) -> Tensor:
    if hasattr(x, "shape"):
        return x
    numbers = np.asarray(x)
    return numbers.astype(np.int32 if numbers.ndim == 1 and numbers.dtype.kind == "i" else np.float32)


def as_indices(name: str, indices: Any, limit_name: str, limit: int) -> Tensor:
    """Returns integers that lie from 0 to below `limit`, as far as their values can be seen."""
    indices = as_array(indices)
    if 0 in tuple(indices.shape) and isinstance(indices, np.ndarray):
        return indices.astype(np.int32)
    if "int" not in (dtype := keras.backend.standardize_dtype(indices.dtype)):
        raise InputError(f"`{name}` must be integers; got {dtype}. Number them from 0 and use int32.")
    if _has_values(indices):
        values = to_host(indices).ravel()
        if (outside := (values < 0) | (values >= limit)).any():
            raise InputError(
                f"`{name}` has {values[outside.argmax()]} in row {outside.argmax()}. "
                f"With `{limit_name}={limit}`, each must be at least 0 and less than {limit}."
            )
    return indices


def check_relations(given: dict[str, Any], num_relations: int | None, graph: Graph | Tensor) -> None:
    """Checks that a call has `relations` exactly if the layer has `num_relations`, and makes them an array."""
    if num_relations is None:
        if given.get("relations") is not None:
            raise InputError("To read `relations`, the layer must know their number. Make it with `num_relations`.")
        return
    if given.get("relations") is None:
        raise InputError("Give each edge's relation: `layer((x, graph), relations=...)`.")
    given["relations"] = as_indices("relations", given["relations"], "num_relations", num_relations)
    check_rows("relations", given["relations"], 1, count_edges(graph), "edge")


def count_nodes(x: Tensor | SparseFeatures) -> Tensor:
    return x.pattern.num_receivers if isinstance(x, SparseFeatures) else count_rows(x)


def count_edges(graph: Graph | Tensor) -> int | None:
    """Returns the number of edges as far as it is known before the step runs."""
    return (graph.edges if isinstance(graph, Graph) else graph).shape[0]


def count_graphs(graph: Graph | Tensor) -> int | None:
    """Returns the number of graphs as far as it is known before the step runs. Symbolic edges may be any batch's."""
    return graph.num_graphs if isinstance(graph, Graph) and _known(graph.num_graphs) else None


def as_tensors(nest: Any) -> Any:
    """Converts every NumPy array, since Keras refuses a NumPy graph beside features that are tensors."""
    return keras.tree.map_structure(lambda x: keras.ops.convert_to_tensor(x) if isinstance(x, np.ndarray) else x, nest)


def check_rows(name: str, array: Tensor, rank: int, rows: int | None, row: str) -> None:
    if len(array.shape) != rank or (_known(array.shape[0], rows) and array.shape[0] != rows):
        expected = f"({rows or row + 's'},{' width' if rank == 2 else ''})"
        hint = " With `self_loops=True`, the added loops count too." if row == "edge" else ""
        raise InputError(f"`{name}` must have shape {expected}, a row per {row}; got {tuple(array.shape)}.{hint}")


def width(shape: Any) -> int:
    """Returns the number of features, from the shape that Keras hands to `build`."""
    size = shape.width[-1] if isinstance(shape, SparseFeatures) else shape[-1]
    if size is None:
        raise InputError("The number of features must be known; only the numbers of nodes and edges may be None.")
    return size


def dense(x: Tensor, dtype: str) -> Tensor:
    """Returns a dense tensor of `dtype`, from a backend's own sparse tensor too."""
    return keras.ops.cast(keras.ops.convert_to_tensor(x, sparse=False), dtype)


def _known(*sizes: Any) -> bool:
    return all(isinstance(size, int) for size in sizes)


def _has_values(edges: Any) -> bool:
    if isinstance(edges, keras.KerasTensor):
        return False
    if not keras.ops.is_tensor(edges):
        return True
    integers = "int" in keras.backend.standardize_dtype(edges.dtype)
    return integers and bridges.active().is_concrete(edges)
