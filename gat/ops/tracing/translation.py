"""The term that each of Keras's operations computes."""

import functools
import math
import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import keras
import numpy as np

from gat.kernels.expressions import functions as f
from gat.kernels.expressions.terms import Axis, Term, as_term, equal, total, where, with_slopes
from gat.ops.tracing.axes import CONTRACTING, REDUCING, RESHAPING, Dimensions, chosen_positions
from gat.ops.tracing.program import NotCompilableError, Program, Step, Value, unknown_operation


class Kinks(NamedTuple):
    """The derivatives that a backend gives where a function has a corner. A kernel must give the same ones."""

    first_of_equals: float  # of `maximum` and `minimum`, by their first argument
    absolute: float
    clip: float
    hard_tanh: float
    leaks_at_zero: bool
    selu_is_linear_at_zero: bool = False


KINKS = {
    "jax": Kinks(first_of_equals=0.5, absolute=1, clip=0.5, hard_tanh=1, leaks_at_zero=False),
    "tensorflow": Kinks(
        first_of_equals=1, absolute=0, clip=1, hard_tanh=1, leaks_at_zero=True, selu_is_linear_at_zero=True
    ),
    "torch": Kinks(first_of_equals=0.5, absolute=0, clip=1, hard_tanh=0, leaks_at_zero=True),
}


def _kinks() -> Kinks:
    return KINKS.get(keras.backend.backend(), KINKS["jax"])


def _leaky_relu(x: Term, slope: Any) -> Term:
    slope = _number(slope)
    return f.leaky_relu(x, slope, at_zero=slope if _kinks().leaks_at_zero else 1)


def _hard_sigmoid(x: Term) -> Term:
    return f.clip(x + 3, 0, 6, at_bounds=0) / 6


def _truth(x: Term) -> Term:
    return where(x, 1, 0)


def _divide_no_nan(a: Term, b: Term) -> Term:
    return where(b, a / where(b, b, 1), 0)


# These have no settings.
PLAIN: dict[str, Callable[..., Term]] = {
    "Add": operator.add,
    "Subtract": operator.sub,
    "Multiply": operator.mul,
    "Divide": operator.truediv,
    "TrueDivide": operator.truediv,
    "DivideNoNan": _divide_no_nan,
    "Negative": operator.neg,
    "Reciprocal": lambda x: 1 / x,
    "Square": f.square,
    "Sqrt": f.sqrt,
    "Rsqrt": lambda x: 1 / f.sqrt(x),
    "Exp": f.exp,
    "Expm1": f.expm1,
    "Log": f.log,
    "Log1p": f.log1p,
    "Erf": f.erf,
    "Sign": f.sign,
    "Absolute": lambda x: f.absolute(x, _kinks().absolute),
    "Maximum": lambda a, b: f.maximum(a, b, _kinks().first_of_equals),
    "Minimum": lambda a, b: f.minimum(a, b, _kinks().first_of_equals),
    "Relu": f.relu,
    "Relu6": lambda x: f.clip(x, 0, 6, at_bounds=0),
    "Selu": lambda x: f.selu(x, _kinks().selu_is_linear_at_zero),
    "Sigmoid": f.sigmoid,
    "Silu": lambda x: x * f.sigmoid(x),
    "Softplus": f.softplus,
    "Softsign": f.softsign,
    "LogSigmoid": lambda x: -f.softplus(-x),
    "Tanh": f.tanh,
    "HardSigmoid": _hard_sigmoid,
    "HardSilu": lambda x: x * _hard_sigmoid(x),
    "HardTanh": lambda x: f.clip(x, -1, 1, _kinks().hard_tanh),
}
# These may give booleans too.
LOGICAL: dict[str, Callable[..., Term]] = {
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Equal": equal,
    "NotEqual": lambda a, b: 1 - equal(a, b),
    "LogicalAnd": lambda a, b: where(a, _truth(b), 0),
    "LogicalOr": lambda a, b: where(a, 1, _truth(b)),
    "LogicalNot": lambda x: where(x, 0, 1),
    "Where": where,
    "StopGradient": with_slopes,
    "OnesLike": lambda _: as_term(1),
    "ZerosLike": lambda _: as_term(0),
}
REDUCTIONS: dict[str, Callable[[Term, list[Axis]], Term]] = {
    "Sum": total,
    "Mean": f.mean,
    "Var": f.variance,
    "Max": f.highest,
    "Min": lambda x, axes: -f.highest(-x, axes),
    "Softmax": f.softmax,
}
WITH_SETTINGS = ("Cast", "Clip", "ConvertToTensor", "Elu", "Gelu", "LeakyRelu", "Norm", "Normalize", "Power", "ReLU")
KNOWN = {*PLAIN, *LOGICAL, *REDUCTIONS, *WITH_SETTINGS, *RESHAPING, *CONTRACTING}


def check_operations(program: Program) -> None:
    """Raises unless every step is of a kind that can be translated, on floats or booleans."""
    for step in program.steps:
        if step.name not in KNOWN:
            raise unknown_operation(step.name)
        may_be_boolean = step.name in (*LOGICAL, *RESHAPING, "Cast", "ConvertToTensor")
        if step.result.dtype != "float32" and not (may_be_boolean and step.result.dtype == "bool"):
            raise unknown_operation(step.name, f" to give {step.result.dtype}")
        operands = step.arguments[:1] if step.name == "GetItem" else step.arguments
        if not all(isinstance(each, Value | Real) for each in operands):
            raise unknown_operation(step.name, " on something that is neither a tensor nor a number")


def translate(program: Program, inputs: dict[Value, Term], dimensions: dict[Value, Dimensions]) -> Term:
    terms = dict(inputs)
    for step in program.steps:
        if step.name in RESHAPING:
            terms[step.result] = terms[step.arguments[0]]
        else:
            operands = [terms[each] if isinstance(each, Value) else as_term(_number(each)) for each in step.arguments]
            terms[step.result] = _term_of(step, operands, dimensions)
    return terms[program.result]


def _term_of(step: Step, operands: list[Term], dimensions: dict[Value, Dimensions]) -> Term:
    if step.name in PLAIN or step.name in LOGICAL:
        return (PLAIN | LOGICAL)[step.name](*operands)
    if step.name in CONTRACTING:
        present = {axis for each in step.arguments for axis in dimensions[each] if axis}
        return total(functools.reduce(operator.mul, operands), present.difference(dimensions[step.result]))

    x, settings = operands[0], step.operation
    if step.name in (*REDUCING, "Normalize", "Softmax"):
        axes = [axis for position in chosen_positions(step) if (axis := dimensions[step.arguments[0]][position])]
        if step.name in REDUCTIONS and getattr(settings, "initial", None) is None:
            return REDUCTIONS[step.name](x, axes)
        if step.name == "Norm" and (settings.ord is None or (settings.ord == 2 and len(chosen_positions(step)) == 1)):
            return f.length(x, axes)
        if step.name == "Normalize" and settings.order == 2:
            least = _number(keras.config.epsilon() if settings.epsilon is None else settings.epsilon) ** 2
            return x * (1 / f.sqrt(f.maximum(total(f.square(x), axes), least, _kinks().first_of_equals)))

    match step.name:
        case "Cast" | "ConvertToTensor":
            return _truth(x) if step.result.dtype == "bool" else x
        case "Clip":
            return f.clip(x, _number(settings.x_min), _number(settings.x_max), _kinks().clip)
        case "Elu":
            return f.elu(x, _number(settings.alpha))
        case "Gelu":
            return f.gelu(x, settings.approximate)
        case "LeakyRelu":
            return _leaky_relu(x, settings.negative_slope)
        case "ReLU" if settings.max_value is None and settings.threshold == 0:
            return _leaky_relu(x, settings.negative_slope) if settings.negative_slope else f.relu(x)
        case "Power" if operands[1].operation == "constant" and abs(operands[1].detail) <= 64:
            return f.power(x, operands[1].detail)
        case "Power" if x.operation == "constant" and x.detail > 0:
            return f.exp(operands[1] * math.log(x.detail))
    raise unknown_operation(step.name, " with these arguments")


def _number(value: Any) -> float:
    """Returns a constant as float32 holds it."""
    if not isinstance(value, Real):
        raise NotCompilableError(f"the function gives an operation a {type(value).__name__} as a setting, not a number")
    with np.errstate(over="ignore"):
        return float(np.float32(value))
