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


def as_graph(graph: Graph | Tensor, x: Any, receiver_features: Any = None, node_axis: int = 0) -> Graph:
    """Returns a `Graph` as it is, and plain edges as one graph with a node for each row of x."""
    if isinstance(graph := recovered(graph), Graph):
        return graph
    senders = checks.count_nodes(x, node_axis)
    receivers = senders if receiver_features is None else checks.count_nodes(receiver_features, node_axis)
    return without_indices(keras.ops.convert_to_tensor(graph), senders, receivers)


def wrap_call(cls: Any, around: Callable[..., Any], *keywords: str) -> None:
    """Makes a class's `call` run as `around(self, call, inputs, others, kwargs)`, and accept these further keywords.

    That cannot be left to `__call__`: Keras calls `call` itself when it builds a layer or infers its shapes.
    """
    call = cls.call
    if hasattr(call, "is_wrapped") or call in (keras.Layer.call, keras.Model.call):
        return
    signature = inspect.signature(call)
    _, first, *_ = signature.parameters

    @functools.wraps(call)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        inputs, *others = args or [kwargs.pop(first)]
        return around(self, call, inputs, others, kwargs)

    added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in keywords]
    parameters = [*signature.parameters.values(), *(each for each in added if each.name not in signature.parameters)]
    wrapper.__signature__ = signature.replace(parameters=sorted(parameters, key=lambda each: each.kind))  # type: ignore[attr-defined]
    wrapper.is_wrapped = True  # type: ignore[attr-defined]
    cls.call = wrapper


@functools.cache
def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)
