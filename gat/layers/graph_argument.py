"""Making sure that `call` gets a `Graph`, also where the caller or Keras passes plain edges."""

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import keras

from gat.data.graph import Graph, Tensor, without_indices
from gat.layers import inputs as checks

_declared = contextvars.ContextVar[tuple[Tensor, Graph] | None]("declared", default=None)


@contextlib.contextmanager
def standing_for(edges: Tensor, graph: Graph) -> Iterator[None]:
    """Within this, a graph layer that is given this very tensor gets `graph`, with its padding and its graphs' bounds.

    A Functional model declares its graph as edges, and passes those from layer to layer.
    """
    token = _declared.set((edges, graph))
    try:
        yield
    finally:
        _declared.reset(token)


def recovered(graph: Any) -> Any:
    """Returns the `Graph` that these edges stand for, and anything else as it is."""
    declared = _declared.get()
    return declared[1] if declared and graph is declared[0] else graph


def as_graph(graph: Graph | Tensor, x: Any, receiver_features: Any = None) -> Graph:
    """Returns a `Graph` as it is, and plain edges as one graph with a node for each row of x."""
    if isinstance(graph := recovered(graph), Graph):
        return graph
    senders = checks.count_nodes(x)
    receivers = senders if receiver_features is None else checks.count_nodes(receiver_features)
    return without_indices(keras.ops.convert_to_tensor(graph), senders, receivers)


def convert_inputs_of_call(cls: Any, convert: Callable[[Any, Any, dict[str, Any]], Any]) -> None:
    """Makes a class's `call` get `convert(self, inputs, kwargs)` in place of its first argument.

    That cannot be left to `__call__`: Keras calls `call` itself when it builds a layer or infers its shapes.
    """
    call = cls.call
    if hasattr(call, "converts_inputs") or call in (keras.Layer.call, keras.Model.call):
        return
    _, first, *_ = inspect.signature(call).parameters

    @functools.wraps(call)
    def converting(self: Any, *args: Any, **kwargs: Any) -> Any:
        inputs, *others = args or [kwargs.pop(first)]
        return call(self, convert(self, inputs, kwargs), *others, **kwargs)

    converting.converts_inputs = True  # type: ignore[attr-defined]
    cls.call = converting
