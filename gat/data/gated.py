"""Gates that ride on a graph, through a model or a layer that knows nothing of them, to the graph layers inside it."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from gat.data.graph import Graph, Tensor
from gat.errors import InputError


class _Parts(NamedTuple):
    graph: Graph
    gates: Tensor


def ignoring_gates(*_: Any) -> NoReturn:
    raise InputError(
        "This layer or model reads the edges itself, and would ignore `edge_gates`. Give a layer's `call` an argument "
        "`edge_gates=None`, or list them in a model's `input_fields`. Then apply them, as `gat.ops` can."
    )


class GatedGraph(_Parts, Graph):  # type: ignore[misc]
    """It tells of its nodes as usual, and refuses to show its edges to code that would not apply the gates."""

    __slots__ = ()
    edges = senders = receivers = incoming = outgoing = property(ignoring_gates)  # type: ignore[assignment]
    incoming_starts = outgoing_starts = graph_starts = padding_graphs = property(ignoring_gates)  # type: ignore[assignment]
    num_nodes = property(lambda self: self.graph.num_nodes)
    num_receivers = property(lambda self: self.graph.num_receivers)
    num_edges = property(lambda self: self.graph.num_edges)
    num_graphs = property(lambda self: self.graph.num_graphs)
    graph_ids = property(lambda self: self.graph.graph_ids)
    real_nodes = property(lambda self: self.graph.real_nodes)
    real_edges = property(lambda self: self.graph.real_edges)
    real_graphs = property(lambda self: self.graph.real_graphs)


def gated(graph: Graph, gates: Tensor | None) -> Graph:
    return graph if gates is None else GatedGraph(graph, gates)


def split_gates(graph: Any, more: Tensor | None = None) -> tuple[Any, Tensor | None]:
    """Returns a graph without its gates, and those gates times any `more`. There may be none of either."""
    if not isinstance(graph, GatedGraph):
        return graph, more
    if more is None:
        return graph.graph, graph.gates
    from keras import ops

    return graph.graph, ops.multiply(graph.gates, more)


def check_gates(gates: Any) -> None:
    """Refuses gates that lie outside 0 to 1, if they are on the host. A tensor is left to `clipped_gates`."""
    if not isinstance(gates, np.ndarray | list):
        return
    values = np.asarray(gates)
    if values.dtype.kind not in "biufV":  # the last is bfloat16
        raise InputError(f"`edge_gates` must be numbers from 0 to 1, or booleans; got {values.dtype}.")
    if not (is_inside := (values >= 0) & (values <= 1)).all():
        wrong = float(values[~is_inside][0])
        raise InputError(f"`edge_gates` must lie from 0 to 1; got {wrong:g}. Clip them, or put them through a sigmoid.")


def clipped_gates(gates: Tensor) -> Tensor:
    """Returns a tensor of gates as floats from 0 to 1. A gate of exactly 0 or 1 keeps its whole gradient."""
    import keras
    from keras import ops

    gates = ops.convert_to_tensor(gates)
    if "float" not in (dtype := keras.backend.standardize_dtype(gates.dtype)):
        gates = ops.cast(gates, "float32")
    if dtype == "bool":
        return gates
    if keras.backend.backend() == "torch":  # there each operation costs time, and this one is enough
        return gates.clamp(0, 1)
    # JAX's `clip` would halve the gradient at both ends.
    return ops.where(gates < 0, ops.zeros_like(gates), ops.where(gates > 1, ops.ones_like(gates), gates))
