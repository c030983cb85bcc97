"""Checking a layer's inputs on the host, before Keras or a compiler can cast, wrap or clamp them."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
import scipy.sparse

from gat.data.gated import check_gates, clipped_gates
from gat.data.graph import Graph, Tensor, check_edge_layout, check_edge_range, host_edges, to_host
from gat.data.repeated import known_sizes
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


def row_of(array: Any, rank: int | None = None) -> Row:
    """`rank` is how many of the array's last axes are its own, if it may have leading ones."""
    if isinstance(array, Graph):
        return Row((2,), "int32")
    dtype = "float32" if isinstance(array, SparseFeatures) else keras.backend.standardize_dtype(array.dtype)
    return Row(tuple(array.shape)[-(rank or 0) :][1:], "float32" if "float" in dtype else dtype)


def checked_graph(graph: Any, x: Any, receiver_features: Any = None, node_axis: int = 0) -> Graph | Tensor:
    """Returns a `Graph` or plain edges, checked against the features as far as shapes and values are known."""
    exporting.check_format()
    num_senders: Any = x.shape[node_axis]
    num_receivers = num_senders if receiver_features is None else receiver_features.shape[node_axis]

    if isinstance(graph, Graph):
        for count, rows in zip(known_sizes(graph), (num_senders, num_receivers), strict=False):
            if _known(count, rows) and count != rows:
                cure = "Give one row per node, and `receiver_features` for a bipartite graph."
                if len(x.shape) > 2 and node_axis:
                    cure = f"A layer takes (…, nodes, features); got {tuple(x.shape)}. Move the nodes' axis."
                raise InputError(f"The graph has {count} nodes but their features have {rows} rows. {cure}")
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
        graph = exporting.checked_edges(num_senders, x.shape[-1], graph)
        check_edge_layout(tuple(graph.shape), keras.backend.standardize_dtype(graph.dtype))
    return graph


def as_features(name: str, x: Any, may_be_sparse: bool = True) -> Tensor | SparseFeatures:
    """Returns features of two or more axes. Sparse ones become `SparseFeatures` if they `may_be_sparse`."""
    if scipy.sparse.issparse(x):
        x = SparseFeatures.from_matrix(x)
    if isinstance(x, SparseFeatures):
        return x if may_be_sparse else _densified(name, x)
    x = as_array(x)
    if len(x.shape) == 1 and "int" in keras.backend.standardize_dtype(x.dtype):  # nodes' numbers
        return x[:, None]
    if len(x.shape) < 2:
        raise InputError(f"`{name}` must have shape (nodes, features); got {tuple(x.shape)}.")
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
    check_rows("relations", given["relations"], 1, count_edges(graph), "edge", may_lead=True)


def as_gates(gates: Any) -> Tensor:
    """Returns gates as floats from 0 to 1. Others are refused if they come from the host, and clipped in a tensor."""
    gates = as_array(gates)
    if isinstance(gates, keras.KerasTensor):  # its values pass through here when the model runs
        return gates if "float" in gates.dtype else keras.ops.cast(gates, "float32")
    if keras.ops.is_tensor(gates) or isinstance(gates, keras.Variable):
        return clipped_gates(gates)
    check_gates(gates := np.asarray(gates))
    return gates if gates.dtype.kind == "f" else gates.astype(np.float32)


def joined_gates(first: Any, second: Any) -> Tensor | None:
    """Returns the product of two arrays of gates, each through `as_gates`. Either or both may be None."""
    given = [as_gates(each) for each in (first, second) if each is not None]
    if len(given) < 2:
        return given[0] if given else None
    shapes = [tuple(each.shape) for each in given]
    counts = [shape[-1] if shape else 0 for shape in shapes]
    if _known(*counts) and counts[0] != counts[1]:
        raise InputError(
            f"The `edge_gates` of the data and of the call must each have a row per edge; got {shapes[0]} and "
            f"{shapes[1]}."
        )
    return keras.ops.multiply(*given)


def count_nodes(x: Tensor | SparseFeatures, axis: int = 0) -> Tensor:
    if isinstance(x, SparseFeatures):
        return x.pattern.num_receivers
    return keras.ops.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]


def count_edges(graph: Graph | Tensor) -> int | None:
    """Returns the number of edges as far as it is known before the step runs."""
    return known_sizes(graph)[2] if isinstance(graph, Graph) else graph.shape[0]


def count_graphs(graph: Graph | Tensor) -> int | None:
    """Returns the number of graphs as far as it is known before the step runs. Symbolic edges may be any batch's."""
    return graph.num_graphs if isinstance(graph, Graph) and _known(graph.num_graphs) else None


def as_tensors(nest: Any) -> Any:
    """Converts every NumPy array, since Keras refuses a NumPy graph beside features that are tensors."""
    return keras.tree.map_structure(lambda x: keras.ops.convert_to_tensor(x) if isinstance(x, np.ndarray) else x, nest)


def check_rows(name: str, array: Tensor, rank: int, rows: int | None, row: str, may_lead: bool = False) -> None:
    """Checks an array's last `rank` axes. It may have others before those only if it `may_lead`."""
    shape = tuple(array.shape)[-rank:] if may_lead else tuple(array.shape)
    if len(shape) != rank or (_known(shape[0], rows) and shape[0] != rows):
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
