"""Checking and flattening what a user gives to `map_edges` and `reduce_edges`."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from gat.data.gated import check_gates, clipped_gates
from gat.data.graph import Graph, Tensor, is_indexed
from gat.data.repeated import base_of, flattened, known_sizes, repeated
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_count
from gat.kernels import bridges
from gat.kernels.expressions.terms import Place

SETTING = bool | str | None  # what a function gets as it is, and not as a tensor
KEYWORDS: dict[Place, str] = {"sender": "senders", "receiver": "receivers", "edge": "edges", "shared": "shared"}


class Arguments(NamedTuple):
    """The tensors of a call. Floats are widened to float32, unless one of them is float64."""

    given: dict[Place, Any]  # each a tensor, or a tuple or dictionary of them
    leaves: list[tuple[Place, Tensor]]
    result_dtype: str  # that of the first tensor of floats, as it was given
    num_edges: int | None

    def beside(self, **more: Any) -> "Arguments":
        """Returns these arguments with each of the named ones as a pair: what it was, and one more tensor or None."""
        given: dict[Any, Any] = self.by_name([tensor for _, tensor in self.leaves])
        given |= {place: (given.get(place), tensor) for place, tensor in more.items()}
        return self._replace(given=given, leaves=_leaves_by_place(given))

    def by_name(self, leaves: Sequence[Any]) -> dict[str, Any]:
        """Returns the function's keyword arguments, with these in place of the tensors."""
        remaining = iter(leaves)
        return {place: _mapped(lambda _: next(remaining), nest) for place, nest in self.given.items()}


def with_leading_axes(count: int, graph: Graph, **nests: Any) -> tuple[tuple[Any, ...], Graph, dict[str, Any]]:
    """Returns the sizes of the first `count` axes, a copy of the graph for each signal, and the arrays as its rows."""
    check_count("leading_axes", count, least=0)
    check_gates(nests.get("gates"))  # while they are still on the host
    if count == 0:
        return (), graph, nests
    nests = {name: _mapped(as_tensor, nest) for name, nest in nests.items()}
    tensors = list(_leaves(nests))
    if not tensors or any(len(each.shape) <= count for each in tensors):
        raise InputError(
            f"With `leading_axes={count}`, each array needs that many axes before its rows, if only of size 1."
        )
    leading = []
    for axis in range(count):
        sizes = [each.shape[axis] for each in tensors]
        if len({size for size in sizes if isinstance(size, int)} - {1}) > 1:
            raise InputError(f"The arrays differ along leading axis {axis}, with the sizes {sizes}.")
        leading.append(ops.shape(next((each for each in tensors if each.shape[axis] != 1), tensors[0]))[axis])
    flat = _mapped(lambda each: flattened(each, tuple(leading), len(each.shape) - count), nests)
    return tuple(leading), repeated(graph, math.prod(leading)), flat


def checked_gates(gates: Any, graph: Graph) -> Tensor:
    gates = clipped_gates(as_tensor(gates))
    check_rows("edge_gates", gates, graph.num_edges, "edge")
    if len(gates.shape) != 1:
        raise InputError(f"`edge_gates` must have one number for each edge; got shape {tuple(gates.shape)}.")
    return gates


def checked_arguments(function: Callable[..., Any], graph: Graph, **nests: Any) -> Arguments:
    given = {place: _mapped(as_tensor, nests[name]) for place, name in KEYWORDS.items() if nests[name] is not None}
    _check_signature(function, list(given))
    leaves = _leaves_by_place(given)
    counts = {"sender": graph.num_nodes, "receiver": graph.num_receivers, "edge": graph.num_edges}
    for place, tensor in leaves:
        if place in counts:
            check_rows(KEYWORDS[place], tensor, counts[place], place)
    if all(place == "shared" for place, _ in leaves):
        raise InputError("Give the function some rows to read: `senders`, `receivers` or `edges`.")

    floats = [dtype_of(tensor) for _, tensor in leaves if "float" in dtype_of(tensor)]
    exact = "float64" if "float64" in floats else "float32"
    leaves = [(place, cast(each, exact) if "float" in dtype_of(each) else each) for place, each in leaves]
    return Arguments(given, leaves, floats[0] if floats else "float32", count_edges(graph))


def count_edges(graph: Graph) -> int | None:
    """Returns the number of edges if it is known before the step runs."""
    count = known_sizes(graph)[2]
    return count if isinstance(count, int) else None


def checked_graph(graph: Any) -> Graph:
    """Returns the graph with its arrays as the backend's tensors."""
    if not isinstance(graph, Graph):
        raise InputError(
            f"`graph` must be a `gat.Graph`; got a {type(graph).__name__}. Make one with `Graph.from_edges`, or call "
            "this in a layer that derives from `gat.layers.GraphLayer`."
        )
    if type(graph) is not Graph:  # the others are made of tensors
        return graph
    return Graph(*(ops.convert_to_tensor(each) if isinstance(each, np.ndarray) else each for each in graph))


def as_tensor(array: Any) -> Tensor:
    if isinstance(array, keras.KerasTensor):
        raise InputError("`gat.ops` takes no symbolic tensors. Call it in a layer that derives from `GraphLayer`.")
    if isinstance(array, SparseFeatures):
        raise InputError("`gat.ops` takes no sparse features. Use their `to_dense()`.")
    if not (ops.is_tensor(array) or isinstance(array, keras.Variable)):
        numbers = np.asarray(array)
        if numbers.dtype.kind not in "biufV":  # the last is bfloat16
            raise InputError(f"Expected a tensor of numbers, or a tuple or dictionary of them; got {array!r:.60}.")
        is_inexact = numbers.dtype == np.float64 or isinstance(array, int)
        array = numbers.astype(keras.config.floatx()) if is_inexact else numbers
    return ops.convert_to_tensor(array, sparse=False)


def dtype_of(tensor: Tensor) -> str:
    return keras.backend.standardize_dtype(tensor.dtype)


def cast(tensor: Tensor, dtype: str) -> Tensor:
    return tensor if dtype_of(tensor) == dtype else ops.cast(tensor, dtype)


def check_rows(name: str, tensor: Tensor, count: Any, row: str) -> None:
    rows = tensor.shape[0] if len(tensor.shape) else 0
    if not len(tensor.shape) or (isinstance(rows, int) and isinstance(count, int) and rows != count):
        hint = " For signals on one graph, give `leading_axes`." if count in tuple(tensor.shape)[1:-1] else ""
        raise InputError(
            f"`{name}` must have a row for each of the {count} {row}s; got shape {tuple(tensor.shape)}.{hint}"
        )


def check_result(result: Any, num_edges: int | None) -> None:
    """Refuses what a function returned, symbolic or real, unless it is one tensor with a row for each edge."""
    if not hasattr(result, "shape"):
        raise InputError(f"The function must return one tensor, with a row for each edge; got {type(result).__name__}.")
    shape = tuple(result.shape)
    is_symbolic = isinstance(result, keras.KerasTensor)
    is_wrong = not shape or (isinstance(shape[0], int) and num_edges not in (shape[0], None))
    if is_wrong or (is_symbolic and shape[0] is not None and None in shape):
        shown = str(shape).replace("None", "edges")
        raise InputError(f"The function must return a row for each edge, along axis 0; got shape {shown}.")


def may_have_padding(graph: Graph) -> bool:
    """Whether the graph is a batch. The padding is further graphs, so a lone graph has no padded node."""
    base = base_of(graph)
    return is_indexed(base) and base.graph_starts.shape[0] != 2


def may_have_padded_edges(graph: Graph) -> bool:
    """Whether the graph is a batch, or may be one of neighbours that a compiled step has found."""
    base = base_of(graph)
    return may_have_padding(graph) or (is_indexed(base) and not bridges.active().is_concrete(base.edges))


def by_row(flags: Tensor, like: Tensor) -> Tensor:
    """Gives a number for each row as many axes as `like`, so that the two broadcast."""
    return ops.reshape(flags, (ops.shape(flags)[0], *[1] * (len(like.shape) - 1)))


def _check_signature(function: Callable[..., Any], names: list[Place]) -> None:
    if not callable(function):
        raise InputError(f"The first argument must be a function; got a {type(function).__name__}.")
    try:
        inspect.signature(function).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"The function must take exactly what was given, by name: {', '.join(f'`{name}`' for name in names)}. "
            f"Python says: {error}."
        ) from None


def _is_nest(value: Any) -> bool:
    """A list of numbers is an array, and a list of tensors is like a tuple."""
    if isinstance(value, list):
        return any(getattr(each, "shape", ()) != () or ops.is_tensor(each) for each in value)
    return isinstance(value, tuple | Mapping) and not isinstance(value, SparseFeatures)


def _mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    if not _is_nest(nest):
        return nest if isinstance(nest, SETTING) else function(nest)
    if isinstance(nest, Mapping):
        return {name: _mapped(function, each) for name, each in nest.items()}
    parts = [_mapped(function, each) for each in nest]
    return type(nest)(*parts) if hasattr(nest, "_fields") else tuple(parts)


def _leaves_by_place(given: dict[Place, Any]) -> list[tuple[Place, Tensor]]:
    return [(place, each) for place, nest in given.items() for each in _leaves(nest)]


def _leaves(nest: Any) -> Iterator[Tensor]:
    if _is_nest(nest):
        for each in nest.values() if isinstance(nest, Mapping) else nest:
            yield from _leaves(each)
    elif not isinstance(nest, SETTING):
        yield nest
