"""Leading axes. A layer's `call` sees (..., N, F) signals as the rows of a batch, with a copy of the graph for each."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.data.repeated import flattened, repeated, unflattened
from gat.errors import InputError
from gat.system import keras_hooks

# The arguments that have a row for each node or edge, and how many axes each has without any leading ones.
RANKS = {"edge_features": 2, "edge_weights": 1, "edge_gates": 1, "relations": 1}
RANKS |= {"positions": 2, "coordinates": 2, "receiver_features": 2, "node_types": 1, "graph_features": 2}


def has_signals(x: Any) -> bool:
    return len(x.shape) > 2


def check_leading_axes(name: str, array: Tensor, x: Tensor) -> None:
    """Refuses an argument that is neither shared by all the signals nor given for each."""
    own, leading = tuple(array.shape[: -RANKS[name]]), tuple(x.shape[:-2])
    fits = len(own) == len(leading) and all(
        size in (1, wanted) or not (isinstance(size, int) and isinstance(wanted, int))
        for size, wanted in zip(own, leading, strict=False)
    )
    if own and not fits:
        cure = f"Give it the leading axes of x, {leading}, or none." if leading else "Give it one row for each."
        raise InputError(f"`{name}` has too many or the wrong axes: {tuple(array.shape)}. {cure}")


def for_each_signal(call: Callable[..., Any], x: Tensor, graph: Graph, arguments: dict[str, Any]) -> Any:
    """Returns `call(x, graph, arguments)` on all the signals at once, with their axes before those of each output."""
    leading = tuple(ops.shape(x))[:-2]
    flat = {
        name: flattened(each, leading, RANKS[name]) if name in RANKS and each is not None else each
        for name, each in arguments.items()
    }
    outputs = call(flattened(x, leading, 2), repeated(graph, math.prod(leading)), flat)
    return keras.tree.map_structure(lambda y: unflattened(y, leading) if len(getattr(y, "shape", ())) else y, outputs)


def spec_for_each_signal(spec_of: Callable[..., Any], x: Any, graph: Any, arguments: dict[str, Any]) -> Any:
    """The same for symbolic outputs, which are those of one signal with the leading axes in front."""

    def one_signal(array: Any, rank: int) -> keras.KerasTensor:
        return keras.KerasTensor(array.shape[-rank:], array.dtype)

    def with_leading_axes(y: Any) -> Any:
        return keras.KerasTensor((*x.shape[:-2], *y.shape), y.dtype) if len(getattr(y, "shape", ())) else y

    single = {
        name: one_signal(each, RANKS[name]) if name in RANKS and each is not None else each
        for name, each in arguments.items()
    }
    return keras.tree.map_structure(with_leading_axes, spec_of(one_signal(x, 2), graph, single))


def traced_spec(function: Callable[..., Any], *arrays: Any) -> Any:
    """Returns a function's symbolic outputs. It tries two sizes for the open axes, and leaves open what differs."""

    def traced(size: int) -> Any:
        def sized(array: Any) -> keras.KerasTensor:
            shape = [each if isinstance(each, int) else size for each in array.shape]
            return keras.KerasTensor(shape, keras.backend.standardize_dtype(array.dtype))

        return keras_hooks.traced_output(function, *keras.tree.map_structure(sized, arrays))

    def common(first: Any, second: Any) -> keras.KerasTensor:
        sizes = zip(first.shape, second.shape, strict=True)
        return keras.KerasTensor([one if one == other else None for one, other in sizes], first.dtype)

    if all(isinstance(size, int) for each in keras.tree.flatten(arrays) for size in each.shape):
        return traced(2)
    return keras.tree.map_structure(common, traced(2), traced(3))


def nodes_last(rows: Tensor) -> Tensor:
    """Moves the axes of a batch's (N, …, F) features to (…, N, F)."""
    return ops.moveaxis(rows, 0, len(rows.shape) - 2)


def nodes_first(outputs: Any, num_leading: int) -> Any:
    """Undoes `nodes_last` on each output."""
    return keras.tree.map_structure(lambda y: ops.moveaxis(y, num_leading, 0), outputs)
