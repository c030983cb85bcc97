"""Between a batch's nodes and its graphs: a graph's row for each node, and dense arrays with an axis of graphs."""

import contextvars
from collections.abc import Callable
from typing import Any

from keras import ops

from gat.data.gated import split_gates
from gat.data.graph import Graph, Tensor, is_indexed, to_host
from gat.data.repeated import RepeatedGraph, base_of
from gat.errors import InputError, check_count
from gat.kernels import bridges
from gat.ops.edge_arguments import as_tensor, check_rows, checked_graph, dtype_of
from gat.ops.edges import poison

_readings = contextvars.ContextVar[list[bool] | None]("readings", default=None)


def reads_whole_graphs(run: Callable[[], Any]) -> bool:
    """Returns whether `run` uses a tool by which a node's output depends on all the nodes of its graph."""
    readings: list[bool] = []
    token = _readings.set(readings)
    try:
        run()
    finally:
        _readings.reset(token)
    return bool(readings)


def note_whole_graph() -> None:
    if (readings := _readings.get()) is not None:
        readings.append(True)


def to_nodes(rows: Tensor, graph: Graph) -> Tensor:
    """Gives each node its graph's row. It is the way back from a pooling layer.

    Args:
        rows: A row for each graph of the batch, padding included, or one row for a lone graph.
        graph: A `Graph`. In a bipartite one, the nodes are the receivers, here and in `to_dense` and `from_dense`.

    Returns:
        A row for each node. A padded node gets the first node's.

    Examples:
        >>> ops.convert_to_numpy(to_nodes([7.0], Graph.from_edges([[0, 1]], 2))).tolist()
        [7.0, 7.0]
    """
    note_whole_graph()
    graph, rows = checked_graph(graph), as_tensor(rows)
    check_rows("rows", rows, graph.num_graphs, "graph")
    ids = graph.graph_ids  # a pooled row of padding is zero, and a node that divided by it would spread NaN
    return ops.take(rows, ops.where(graph.real_nodes, ids, ids[:1]), axis=0)


@bridges.outside_torch_compile
def to_dense(x: Tensor, graph: Graph, max_nodes: int | None = None) -> tuple[Tensor, Tensor]:
    """Lays each graph's nodes along an axis of their own, for layers that take sequences.

    Args:
        x: A row for each node.
        graph: A `Graph`.
        max_nodes: The length of that axis. By default it is the size of the largest graph. A compiled step cannot see
            that size and takes the whole batch's, so give this to save time there. A larger graph is refused, or in
            a compiled step makes the result NaN.

    Returns:
        A (graphs, max_nodes, …) array, and (graphs, max_nodes) booleans that are true where it holds a real node.
        It is zero elsewhere.

    Examples:
        >>> dense, mask = to_dense([[1.0], [2.0]], Graph.from_edges([[0, 1]], 2), max_nodes=3)
        >>> ops.convert_to_numpy(dense).tolist(), ops.convert_to_numpy(mask).tolist()
        ([[[1.0], [2.0], [0.0]]], [[True, True, False]])
    """
    note_whole_graph()
    graph, x = checked_graph(graph), as_tensor(x)
    check_rows("x", x, graph.num_receivers, "node")
    firsts, sizes = graph_extents(graph)
    length, fits = _room(graph, max_nodes)
    if fits is not True and "float" not in dtype_of(x):
        raise InputError("In a compiled step, `max_nodes` needs floats, whose NaN can show a graph that does not fit.")
    positions = ops.arange(length, dtype="int32")
    nodes, mask = firsts[:, None] + positions, positions < sizes[:, None]
    with_zeros = ops.pad(x, [(0, 1)] + [(0, 0)] * (len(x.shape) - 1))
    return poison(ops.take(with_zeros, ops.where(mask, nodes, graph.num_receivers), axis=0), fits), mask


def from_dense(dense: Tensor, graph: Graph) -> Tensor:
    """Undoes `to_dense`: returns a row for each node. A padded node gets the first node's.

    Examples:
        >>> ops.convert_to_numpy(from_dense([[1.0, 2.0, 0.0]], Graph.from_edges([[0, 1]], 2))).tolist()
        [1.0, 2.0]
    """
    graph, dense = checked_graph(graph), as_tensor(dense)
    check_rows("dense", dense, graph.num_graphs, "graph")
    if len(dense.shape) < 2:
        raise InputError(f"`dense` must have shape (graphs, nodes, …); got {tuple(dense.shape)}.")
    length = ops.shape(dense)[1]
    fits = _room(graph, length)[1] if isinstance(length, int) and length else True
    ids = graph.graph_ids
    positions = ops.arange(graph.num_receivers, dtype="int32") - ops.take(graph_extents(graph)[0], ids)
    slots = ids * length + ops.minimum(positions, length - 1)
    flat = ops.reshape(dense, (graph.num_graphs * length, *dense.shape[2:]))
    rows = ops.take(flat, ops.where(graph.real_nodes, slots, slots[:1]), axis=0)
    return poison(rows, fits) if "float" in dtype_of(rows) else rows


def graph_extents(graph: Graph) -> tuple[Tensor, Tensor]:
    """Returns each graph's first node and its number of nodes. A padding graph has none in this."""
    graph = split_gates(graph)[0]
    if isinstance(graph, RepeatedGraph):
        firsts, sizes = graph_extents(graph.base)
        return graph.shifted(firsts, graph.base.num_receivers), graph.tiled(sizes)
    starts = graph.graph_starts if is_indexed(graph) else ops.arange(2, dtype="int32") * graph.num_receivers
    return starts[:-1], starts[1:] - starts[:-1]


def _room(graph: Graph, max_nodes: int | None) -> tuple[Any, Any]:
    """Returns how many nodes to allow for each graph, and whether all fit: True, or in a compiled step a tensor."""
    if max_nodes is not None:
        check_count("max_nodes", max_nodes)
    base = base_of(split_gates(graph)[0])
    sizes = graph_extents(base)[1]
    if not can_see(sizes):
        if max_nodes is None or (isinstance(base.num_receivers, int) and max_nodes >= base.num_receivers):
            return max_nodes or base.num_receivers, True
        return max_nodes, ops.max(sizes) <= max_nodes
    largest = int(to_host(sizes).max(initial=0))
    if largest > (max_nodes or largest):
        raise InputError(f"A graph has {largest} nodes, but there is room for {max_nodes}. Raise `max_nodes`.")
    return max_nodes or largest, True


def can_see(*tensors: Tensor) -> bool:
    """Whether these tensors' values can be read now, and what is made of them will not be stored in an export."""
    return not bridges.active().is_exporting() and all(map(bridges.active().is_concrete, tensors))
