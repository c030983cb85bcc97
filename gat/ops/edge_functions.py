"""A user's function of each edge's rows. Its portable form defines it: gather the rows, call it, and reduce."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops

from gat.data.graph import Graph, Tensor, to_host
from gat.data.repeated import base_of, is_checked, unflattened
from gat.errors import check_choice
from gat.kernels import bridges
from gat.kernels.edge_operations import EdgeFunction, Reduction
from gat.kernels.expressions.terms import Place, size_of
from gat.kernels.launch import Tensors
from gat.ops import choice, gated_reductions, kernel_inputs
from gat.ops.edge_arguments import (
    Arguments,
    by_row,
    cast,
    check_result,
    checked_arguments,
    checked_gates,
    checked_graph,
    count_edges,
    dtype_of,
    may_have_padded_edges,
    may_have_padding,
    with_leading_axes,
)
from gat.ops.edges import in_degrees, poison, safe_ends
from gat.ops.sums import summing_dtype
from gat.ops.tracing import locality
from gat.ops.tracing.program import NotCompilableError
from gat.ops.tracing.tracer import Expression, trace

REDUCTIONS: dict[str, Reduction] = {"sum": "sum", "mean": "sum", "max": "max", "min": "max", "std": "moments"}


@bridges.outside_torch_compile
def map_edges(
    function: Callable[..., Tensor],
    graph: Graph,
    senders: Any = None,
    receivers: Any = None,
    edges: Any = None,
    shared: Any = None,
    *,
    leading_axes: int = 0,
    implementation: str = "auto",
) -> Tensor:
    """Applies a function to each edge, and returns a row for each edge, in the order of the graph's edges.

    The function is compiled into a walk over the edges, so the rows that it reads are never copied for each edge.

    Args:
        function: Ordinary `keras.ops` on arrays whose axis 0 has a row for each edge. It gets `sender`, `receiver`,
            `edge` and `shared` by name: those that were given. It returns one tensor, and must treat each row apart.
        graph: A `Graph`, which may be a batch or bipartite.
        senders: A row for each node that can send. The function gets the row of each edge's sender. This and the next
            three may each be a tensor, or a tuple or dictionary of tensors.
        receivers: A row for each node that can receive. The function gets the row of each edge's receiver.
        edges: A row for each edge.
        shared: What all edges share, such as weights. A number becomes a tensor, and the rest stays as it is.
        leading_axes: How many axes of signals come before the rows, in every array but `shared` and in the result. An
            array that is the same for all signals has a size of 1 there. The function sees no such axes. Within a
            `GraphLayer` this is not needed, since its `call` gets the signals as rows.
        implementation: "auto" compiles the function if it can. "fused" raises an error that says why if it cannot.
            "portable" gathers the rows and calls the function.

    Returns:
        The function's rows, computed in float32 and given the precision of the first input. The rows of padded edges
        repeat a real one.

    Examples:
        >>> graph, x = Graph.from_edges([[0, 2], [1, 2]], 3), [1.0, 2.0, 4.0]
        >>> ops.convert_to_numpy(map_edges(lambda sender, receiver: receiver - sender, graph, x, x)).tolist()
        [3.0, 2.0]
    """
    nests = {"senders": senders, "receivers": receivers, "edges": edges}
    leading, graph, nests = with_leading_axes(leading_axes, checked_graph(graph), **nests)
    arguments = checked_arguments(function, graph, **nests, shared=shared)
    rows = _apply(function, graph, arguments, "none", implementation)["out"]
    if may_have_padded_edges(graph) and arguments.num_edges != 0:
        rows = ops.where(by_row(graph.real_edges, rows), rows, ops.stop_gradient(rows[:1]))
    rows = cast(rows, arguments.result_dtype) if "float" in dtype_of(rows) else rows
    return unflattened(rows, leading) if leading else rows


@bridges.outside_torch_compile
def reduce_edges(
    function: Callable[..., Tensor],
    graph: Graph,
    senders: Any = None,
    receivers: Any = None,
    edges: Any = None,
    shared: Any = None,
    reduce: str = "sum",
    *,
    edge_gates: Tensor | None = None,
    leading_axes: int = 0,
    implementation: str = "auto",
) -> Tensor:
    """Applies a function to each edge, and combines its results at each edge's receiver.

    The function is compiled into a walk over the edges, so no message is stored, in the backward pass either.

    Args:
        function, graph, senders, receivers, edges, shared, leading_axes, implementation: See `map_edges`.
        reduce: "sum", "mean", "max", "min" or "std". Edges that tie for a maximum or a minimum share its gradient
            equally. "std" is the root of the mean squared deviation, and has a gradient of zero where it is zero.
        edge_gates: (E,), from 0 to 1. A gate weighs its edge in a sum, a mean or a deviation, and 0 leaves the edge out
            of a maximum or a minimum too. Leave them out where the function reads a softmax that had them.

    Returns:
        A row for each receiver, which is zero if it has no edge. The rows of padded nodes repeat a real one.

    Examples:
        >>> graph, x = Graph.from_edges([[0, 2], [1, 2]], 3), [1.0, 2.0, 4.0]
        >>> ops.convert_to_numpy(reduce_edges(lambda sender: sender**2, graph, x, reduce="mean")).tolist()
        [0.0, 0.0, 2.5]
    """
    check_choice("reduce", reduce, REDUCTIONS)
    nests = {"senders": senders, "receivers": receivers, "edges": edges, "gates": edge_gates}
    leading, graph, nests = with_leading_axes(leading_axes, checked_graph(graph), **nests)
    gates = nests.pop("gates")
    arguments = checked_arguments(function, graph, **nests, shared=shared)

    def message(**rows: Any) -> Tensor:
        result = function(**rows)
        if not hasattr(result, "shape"):
            check_result(result, None)
        return result if "float" in dtype_of(result) else ops.cast(result, "float32")

    ungated = functools.partial(_reduced, graph, implementation)
    if gates is None:
        rows = ungated(message, arguments, reduce)
    else:
        rows = gated_reductions.reduced(ungated, message, arguments, checked_gates(gates, graph), reduce)
    if may_have_padding(graph) and arguments.num_edges != 0:
        example = ops.take(rows, base_of(graph).receivers[:1], axis=0)  # of a node that has an edge
        rows = ops.where(by_row(graph.real_nodes, rows), rows, ops.stop_gradient(example))
    rows = cast(rows, arguments.result_dtype)
    return unflattened(rows, leading) if leading else rows


def _reduced(
    graph: Graph, implementation: str, message: Callable[..., Tensor], arguments: Arguments, kind: str
) -> Tensor:
    if kind == "min":
        return 0 - _reduced(graph, implementation, lambda **rows: ops.negative(message(**rows)), arguments, "max")
    results = _apply(message, graph, arguments, REDUCTIONS[kind], implementation)
    if kind == "std":
        counts = _counts(graph, results["squares"])
        return gated_reductions.deviation_of(results["deviations"] / counts, results["squares"] / counts)
    return results["out"] / _counts(graph, results["out"]) if kind == "mean" else results["out"]


def _counts(graph: Graph, like: Tensor) -> Tensor:
    return by_row(ops.cast(ops.maximum(in_degrees(graph), 1), like.dtype), like)


def _apply(
    function: Callable[..., Tensor], graph: Graph, arguments: Arguments, reduction: Reduction, implementation: str
) -> Tensors:
    """Returns the outputs of an `EdgeFunction`, from its kernels or from its portable form."""
    check_choice("implementation", implementation, choice.IMPLEMENTATIONS)

    def call(rows: Sequence[Tensor]) -> Tensor:
        return function(**arguments.by_name(rows))

    if choice.is_exporting():
        return _portable(call, arguments.leaves, graph, reduction)
    dtype = "float64" if any(dtype_of(tensor) == "float64" for _, tensor in arguments.leaves) else "float32"
    try:
        expression, tensors = trace(function, arguments)
    except NotCompilableError as error:
        choice.choose(implementation, dtype=dtype, width=1, obstacle=str(error))
        return _portable(functools.partial(_call_and_try_alone, call, arguments), arguments.leaves, graph, reduction)

    twin = functools.partial(_twin, expression, reduction)
    operation = EdgeFunction(expression.term, tuple(expression.inputs), expression.result, reduction, twin)
    row = max(size_of(array.axes) for array in (*expression.inputs, expression.result))
    obstacle = operation.gpu_obstacle() if bridges.active().device() == "cuda" else None
    if choice.choose(implementation, dtype=dtype, width=1, graph=graph, row=row, obstacle=obstacle) == "portable":
        return _portable(call, arguments.leaves, graph, reduction)
    inputs = {}
    for array in expression.inputs:
        tensor = cast(tensors[array.name], "float32")
        inputs[array.name] = ops.expand_dims(tensor, 0) if array.place == "shared" else tensor
    results = bridges.active().apply(operation, inputs | kernel_inputs.pack_with_sizes(graph))
    is_boolean = expression.program.result.dtype == "bool"
    return {"out": ops.cast(results["out"], "bool")} if is_boolean else results


def _twin(expression: Expression, reduction: Reduction, inputs: Tensors) -> Tensors:
    """Runs the recorded program, and not the function, which may have changed by the time that this is called."""
    leaves: list[tuple[Place, Tensor]] = []
    for array, value in expression.inputs.items():
        tensor = inputs[array.name][0] if array.place == "shared" else inputs[array.name]
        leaves.append((array.place, ops.cast(tensor, "bool") if value.dtype == "bool" else tensor))

    def call(rows: Sequence[Tensor]) -> Tensor:
        return cast(expression.program.run(dict(zip(expression.inputs.values(), rows, strict=True))), "float32")

    return _portable(call, leaves, kernel_inputs.unpack_with_sizes(inputs), reduction)


def _portable(
    call: Callable[[Sequence[Tensor]], Tensor], leaves: list[tuple[Place, Tensor]], graph: Graph, reduction: Reduction
) -> Tensors:
    senders, receivers, valid = safe_ends(graph)
    ends = {"sender": senders, "receiver": receivers}
    if is_checked(graph) and count_edges(graph) != 0:  # the function need only be finite on real edges
        ends = {place: ops.where(graph.real_edges, nodes, nodes[:1]) for place, nodes in ends.items()}
    rows = call([ops.take(tensor, ends[place], axis=0) if place in ends else tensor for place, tensor in leaves])
    check_result(rows, count_edges(graph))
    if "float" not in dtype_of(rows):
        return {"out": rows}
    rows = cast(rows, summing_dtype(rows.dtype))
    if reduction == "none":
        return {"out": poison(ops.where(by_row(graph.real_edges, rows), rows, 0.0), valid)}

    count = graph.num_receivers
    segments = ops.where(graph.real_edges, receivers, count) if is_checked(graph) else receivers

    def at_receivers(reduce: Callable[..., Tensor], rows: Tensor) -> Tensor:
        return poison(reduce(rows, segments, count + 1)[:-1], valid)  # the last segment takes the padding

    if reduction == "sum":
        return {"out": at_receivers(ops.segment_sum, rows)}
    if reduction == "max":
        has_edges = by_row(in_degrees(graph) > 0, rows)
        return {"out": poison(ops.where(has_edges, at_receivers(ops.segment_max, rows), 0.0), valid)}
    centre = at_receivers(ops.segment_sum, ops.stop_gradient(rows)) / _counts(graph, rows)
    deviations = rows - ops.take(centre, receivers, axis=0)
    return {
        "deviations": at_receivers(ops.segment_sum, deviations),
        "squares": at_receivers(ops.segment_sum, ops.square(deviations)),
    }


def _call_and_try_alone(call: Callable[[Sequence[Tensor]], Tensor], arguments: Arguments, rows: Any) -> Tensor:
    """Calls a function that could not be compiled. Where values can be seen, one edge must get the same row alone."""
    result = call(rows)
    check_result(result, arguments.num_edges)
    if not (ops.is_tensor(result) and bridges.active().is_concrete(result)) or result.shape[0] < 2:
        return result
    middle = slice(result.shape[0] // 2, result.shape[0] // 2 + 1)
    own = [each if place == "shared" else each[middle] for (place, _), each in zip(arguments.leaves, rows, strict=True)]

    def on_the_host(tensor: Tensor) -> np.ndarray:
        return to_host(ops.cast(tensor, "float32"))

    try:
        alone = on_the_host(call(own))
    except Exception:  # noqa: BLE001 - it needs all the edges, perhaps for an array of its own
        return result
    together = on_the_host(result[middle])
    margin = 0.02 * np.abs(np.nan_to_num(on_the_host(result[:64]), posinf=0, neginf=0)).max(initial=0) + 1e-6
    if alone.shape == together.shape and not np.allclose(alone, together, 0, margin, equal_nan=True):
        is_repeatable = np.allclose(on_the_host(call(rows)), on_the_host(result), 0, margin, equal_nan=True)
        if is_repeatable:  # as it is not with dropout
            raise locality.across_edges("an operation that gives an edge another row when it is alone")
    return result
