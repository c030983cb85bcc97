"""Calling a function on symbolic rows, and making an expression of what it did."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import keras

from gat.data.graph import Tensor
from gat.errors import InputError
from gat.kernels.expressions.terms import Array, Place, Term, all_axes, in_order, read, size_of
from gat.ops.edge_arguments import Arguments, as_tensor, check_result, dtype_of
from gat.ops.tracing import locality, translation
from gat.ops.tracing.axes import name_axes
from gat.ops.tracing.identity import identity_of
from gat.ops.tracing.program import NotCompilableError, Program, Shape, Value, leading_to, program_of, value_of
from gat.system.keras_recording import Recorded, Recording

MAX_INPUTS = 24  # with their gradients, they must fit a kernel's block of arguments
MAX_STEPS = 256
MOST_KNOWN = 512  # expressions that are remembered
MAX_ROW = 2**14  # numbers at once for an edge. A larger product is faster as one of matrices


class Expression(NamedTuple):
    term: Term
    result: Array
    inputs: dict[Array, Value]  # a value's number is that of its argument, or is negative if it came from outside
    program: Program


_known: dict[Hashable, Expression] = {}


def trace(function: Callable[..., Any], arguments: Arguments) -> tuple[Expression, dict[str, Tensor]]:
    """Returns the function's expression, and the tensors that it reads by their arrays' names.

    Raises:
        InputError: The function reaches across edges, or returns the wrong shape.
        NotCompilableError: It can only be run in its portable form.
    """
    kinds = [(_symbolic_shape(place, tensor), dtype_of(tensor)) for place, tensor in arguments.leaves]
    identity = identity_of(function)
    key = identity, repr(arguments.by_name(kinds)), keras.config.epsilon(), keras.config.floatx()
    if (expression := _known.get(key)) is not None:
        return expression, {array.name: arguments.leaves[value.number][1] for array, value in expression.inputs.items()}
    expression, tensors = _traced(function, arguments, kinds)
    if identity is not None and all(value.number >= 0 for value in expression.inputs.values()):
        if len(_known) >= MOST_KNOWN:
            _known.clear()
        _known[key] = expression
    return expression, tensors


def _symbolic_shape(place: Place, tensor: Tensor) -> Shape:
    return tuple(tensor.shape) if place == "shared" else (None, *tensor.shape[1:])


def _traced(
    function: Callable[..., Any], arguments: Arguments, kinds: list[tuple[Shape, str]]
) -> tuple[Expression, dict[str, Tensor]]:
    recording = Recording()
    rows = [recording.new_tensor(shape, dtype) for shape, dtype in kinds]
    try:
        result = function(**arguments.by_name(rows))
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 - the portable form calls it again, and raises any error that is real
        locality.check(recording.calls, arguments.num_edges)
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise NotCompilableError(
            f"the function fails on symbolic tensors ({type(error).__name__}: {cause}). It may use only `keras.ops`, "
            "with its weights passed in `shared`"
        ) from None
    if not isinstance(result, Recorded):
        raise NotCompilableError("the function does not compute one tensor from its arguments")

    calls = leading_to(result, recording.calls)
    locality.check(calls, arguments.num_edges)
    check_result(result, arguments.num_edges)
    if result.shape[0] is not None:
        raise NotCompilableError("the function takes an array with a row for each edge that is not among `edges`")
    program, outside = program_of(calls, result)
    given: dict[Value, tuple[Place, Tensor]] = {}
    used = {each for step in program.steps for each in step.arguments if isinstance(each, Value)} | {program.result}
    for row, leaf in zip(rows, arguments.leaves, strict=True):
        if value_of(row) in used:
            given[value_of(row)] = leaf
    given |= {value: ("shared", as_tensor(tensor)) for value, tensor in outside.items()}
    return _expression(program, given)


def _expression(program: Program, given: dict[Value, tuple[Place, Tensor]]) -> tuple[Expression, dict[str, Tensor]]:
    if len(given) > MAX_INPUTS or len(program.steps) > MAX_STEPS:
        raise NotCompilableError(f"the function has over {MAX_INPUTS} inputs or over {MAX_STEPS} operations")
    translation.check_operations(program)
    for value, (place, _) in given.items():
        if None in value.shape[place != "shared" :]:
            raise NotCompilableError("only the numbers of nodes and edges may be unknown")
        if value.dtype != "bool" and not keras.backend.is_float_dtype(value.dtype):
            raise NotCompilableError(f"the function reads a tensor of {value.dtype}, and kernels read only floats")
    dimensions = name_axes(program, given)

    def array(name: str, place: Place, value: Value) -> Array:
        shape = value.shape if place == "shared" else value.shape[1:]
        return Array(name, place, tuple(axis for axis in dimensions[value] if axis), tuple(map(int, shape)))  # type: ignore[arg-type]

    inputs, tensors = {}, {}
    for number, (value, (place, tensor)) in enumerate(given.items()):
        inputs[array(f"{place}_{number}", place, value)] = value
        tensors[f"{place}_{number}"] = tensor
    term = translation.translate(program, {value: read(each) for each, value in inputs.items()}, dimensions)
    result = array("out", "edge", program.result)
    if max(map(size_of, all_axes(in_order([term]), result))) > MAX_ROW:
        raise NotCompilableError(f"the function holds over {MAX_ROW:,} numbers at once for an edge")
    return Expression(term, result, inputs, program), tensors
