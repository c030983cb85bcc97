"""The recorded calls that lead to a function's result, in a form that holds no tensor and can be run again."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import keras
import numpy as np

from gat.data.graph import Tensor
from gat.system.keras_recording import Call, Recorded

Shape = tuple[int | None, ...]


class NotCompilableError(Exception):
    """Its message is a clause that says what stood in the way."""


class Value(NamedTuple):
    """An input of the program or the result of a step. The size None stands for the edges."""

    number: int
    shape: Shape
    dtype: str


class Step(NamedTuple):
    name: str
    operation: Any
    arguments: tuple[Any, ...]  # values, and plain numbers or indices
    result: Value


class Program(NamedTuple):
    steps: list[Step]
    result: Value

    def run(self, inputs: dict[Value, Tensor]) -> Tensor:
        """Applies the same `keras.ops` as the function did, with the constants that it had then."""
        values = dict(inputs)
        for step in self.steps:
            arguments = [values[each] if isinstance(each, Value) else each for each in step.arguments]
            if step.name == "Reshape":
                values[step.result] = keras.ops.reshape(arguments[0], [size or -1 for size in step.result.shape])
            else:
                values[step.result] = step.operation.call(*arguments)
        return values[self.result]


def value_of(tensor: Recorded) -> Value:
    return Value(tensor.number, tensor.shape, tensor.dtype)


def leading_to(result: Recorded, calls: Sequence[Call]) -> list[Call]:
    """Returns the calls that the result depends on."""
    needed, found = {result.number}, []
    for call in reversed(calls):
        if any(each.number in needed for each in call.outputs):
            found.append(call)
            needed.update(each.number for each in call.recorded_inputs)
    return found[::-1]


def program_of(calls: Sequence[Call], result: Recorded) -> tuple[Program, dict[Value, Any]]:
    """Returns the program, and the tensors that the function took from outside itself, which become further inputs."""
    outside: dict[Value, Any] = {}

    def plain(argument: Any) -> Any:
        if isinstance(argument, Recorded):
            return value_of(argument)
        if isinstance(argument, np.generic | Real) or not hasattr(argument, "shape"):
            return argument.item() if isinstance(argument, np.generic) else argument
        value = Value(-1 - len(outside), tuple(argument.shape), keras.backend.standardize_dtype(argument.dtype))
        outside[value] = argument
        return value

    steps = []
    for call in calls:
        if call.name is None:
            kind = "the layer" if isinstance(call.operation, keras.Layer) else "the operation"
            raise NotCompilableError(f"the function calls {kind} `{type(call.operation).__name__}`")
        if call.keywords or len(call.outputs) != 1:
            raise unknown_operation(call.name)
        steps.append(Step(call.name, call.operation, tuple(map(plain, call.arguments)), value_of(call.outputs[0])))
    return Program(steps, value_of(result)), outside


def unknown_operation(name: str, how: str = "") -> NotCompilableError:
    return NotCompilableError(f"the function uses `{name}`{how}, which has no kernel")
