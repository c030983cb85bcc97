"""The softmax over each receiver's edges."""

import math
from typing import Any

from keras import ops

from gat.data.graph import Graph, Tensor
from gat.data.repeated import is_checked, unflattened
from gat.errors import InputError, check_choice
from gat.kernels import bridges
from gat.kernels.edge_operations import EdgeSoftmax
from gat.kernels.gates import MOST_EXCESS
from gat.kernels.gpu.sizes import MAX_GENERATED_ROW
from gat.kernels.launch import Tensors
from gat.ops import choice, kernel_inputs
from gat.ops.edge_arguments import (
    as_tensor,
    cast,
    check_rows,
    checked_gates,
    checked_graph,
    dtype_of,
    with_leading_axes,
)
from gat.ops.edge_functions import map_edges, reduce_edges
from gat.ops.edges import as_divisor, poison, safe_ends
from gat.ops.sums import summing_dtype


@bridges.outside_torch_compile
def edge_softmax(
    scores: Tensor,
    graph: Graph,
    *,
    edge_gates: Tensor | None = None,
    leading_axes: int = 0,
    implementation: str = "auto",
) -> Tensor:
    """Returns the softmax of the scores over each receiver's edges, apart for each head or other column.

    Args:
        scores: Floats with a row for each edge, such as (E,) or (E, heads). An edge whose score is −inf gets 0, even
            if all of its receiver's do.
        edge_gates: (E,), from 0 to 1. They scale each edge's share before it is normalised, so 0 removes the edge.
        graph, leading_axes, implementation: See `map_edges`.

    Returns:
        An array like `scores`, which is zero for padded edges.

    Examples:
        >>> graph = Graph.from_edges([[0, 2], [1, 2], [2, 0]], 3)
        >>> ops.convert_to_numpy(edge_softmax([5.0, 5.0, -1.0], graph)).tolist()
        [0.5, 0.5, 1.0]
    """
    check_choice("implementation", implementation, choice.IMPLEMENTATIONS)
    leading, graph, rows = with_leading_axes(leading_axes, checked_graph(graph), scores=scores, gates=edge_gates)
    scores = as_tensor(rows["scores"])
    check_rows("scores", scores, graph.num_edges, "edge")
    if "float" not in dtype_of(scores):
        raise InputError(f"`scores` must be floats; got {dtype_of(scores)}. Cast them to float32.")
    columns, dtype = math.prod(scores.shape[1:]), summing_dtype(scores.dtype)
    matrix = ops.reshape(cast(scores, dtype), (ops.shape(scores)[0], columns))
    fits = isinstance(columns, int) and 0 < columns <= MAX_GENERATED_ROW
    obstacle = None if fits else f"the kernels take from 1 to {MAX_GENERATED_ROW} scores for an edge"
    if edge_gates is not None:
        shares = _gated(matrix, checked_gates(rows["gates"], graph), graph, implementation)
    elif choice.choose(implementation, dtype=dtype, width=1, graph=graph, row=columns, obstacle=obstacle) == "fused":
        inputs = {"scores": matrix} | kernel_inputs.pack_with_sizes(graph)
        shares = bridges.active().apply(EdgeSoftmax(columns, _twin), inputs)["out"]
    else:
        shares = _portable(matrix, graph)
    shares = cast(ops.reshape(shares, ops.shape(scores)), dtype_of(scores))
    return unflattened(shares, leading) if leading else shares


def _gated(scores: Tensor, gates: Tensor, graph: Graph, implementation: str) -> Tensor:
    """Returns the softmax of (E, H) scores, by the equation in `kernels.gates`."""

    def if_open(edge: Any) -> Tensor:
        score, gate = edge
        return ops.where(gate > 0, score, -math.inf)

    def weight(receiver: Tensor, edge: Any) -> Tensor:
        score, gate = edge
        excess = score - ops.where(receiver > -math.inf, receiver, 0.0)
        return gate * ops.exp(ops.where(excess > MOST_EXCESS, MOST_EXCESS, excess))

    how: dict[str, Any] = {"implementation": implementation}
    edges = scores, cast(gates, summing_dtype(scores.dtype))[:, None]
    top = reduce_edges(if_open, graph, edges=tuple(map(ops.stop_gradient, edges)), reduce="max", **how)
    weights = map_edges(weight, graph, receivers=top, edges=edges, **how)
    mass = reduce_edges(lambda edge: edge, graph, edges=weights, **how)
    scale = ops.where(mass == 0, 0.0, 1 / as_divisor(mass))
    shares = map_edges(lambda receiver, edge: receiver * edge, graph, receivers=scale, edges=weights, **how)
    return ops.where(graph.real_edges[:, None], shares, 0.0)


def _twin(inputs: Tensors) -> Tensors:
    return {"out": _portable(inputs["scores"], kernel_inputs.unpack_with_sizes(inputs))}


def _portable(scores: Tensor, graph: Graph) -> Tensor:
    _, receivers, valid = safe_ends(graph)
    count = graph.num_receivers + 1  # the last segment takes the padding
    if is_checked(graph):
        receivers = ops.where(graph.real_edges, receivers, count - 1)
        scores = ops.where(graph.real_edges[:, None], scores, -math.inf)
    top = ops.segment_max(ops.stop_gradient(scores), receivers, count)
    weights = ops.exp(scores - ops.take(ops.where(top == -math.inf, 0.0, top), receivers, axis=0))
    mass = ops.segment_sum(weights, receivers, count)
    return poison(weights / ops.take(ops.where(mass == 0, 1.0, mass), receivers, axis=0), valid)
