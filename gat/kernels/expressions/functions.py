"""Activations and other functions, written with the few operations that a device computes.

Each states its own derivative, which is cheaper and more exact than that of its approximation.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from gat.kernels.expressions.terms import Axis, Operand, Term, as_term, equal, total, where, with_slopes

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Formula 7.1.26 of Abramowitz and Stegun, whose error is below 1.5e-7.
ERF_RATE, ERF_COEFFICIENTS = 0.3275911, (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
# log(1 + x) / x from 0 to 1, interpolated at Chebyshev's points. Its error is below 3e-7.
LOG1P_COEFFICIENTS = Chebyshev.interpolate(lambda x: np.log1p(x) / x, 7, (0, 1)).convert(kind=Polynomial).coef.round(9)


def exp(x: Term) -> Term:
    return Term("exp", x)


def log(x: Term) -> Term:
    return Term("log", x)


def sqrt(x: Term) -> Term:
    return Term("sqrt", x)


def _magnitude(x: Term) -> Term:
    return Term("abs", x)


def _polynomial(x: Term, coefficients: Sequence[float] | np.ndarray) -> Term:
    """Evaluates the polynomial with these coefficients, from the constant upwards."""
    value = as_term(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + float(coefficient)
    return value


def _step(a: Term, b: Operand, at_tie: float, below: float = 0) -> Term:
    """Returns 1 where a > b, `below` where a < b, and `at_tie` where they are equal."""
    if at_tie == 1:
        return where(a >= b, 1, below)
    return where(a > b, 1, below if at_tie == below else where(a < b, below, at_tie))


def maximum(a: Term, b: Operand, tie: float) -> Term:
    """Returns the larger, or NaN if either is. Where they are equal, `a` gets the share `tie` of the gradient."""
    b, share = as_term(b), _step(a, b, tie)
    return with_slopes(where(equal(b, b), where(a < b, b, a), b), (a, share), (b, 1 - share))


def minimum(a: Term, b: Operand, tie: float) -> Term:
    b = as_term(b)
    share = _step(b, a, tie)
    return with_slopes(where(equal(b, b), where(a > b, b, a), b), (a, share), (b, 1 - share))


def clip(x: Term, low: float, high: float, at_bounds: float) -> Term:
    return minimum(maximum(x, low, at_bounds), high, at_bounds)


def absolute(x: Term, at_zero: float) -> Term:
    return with_slopes(_magnitude(x), (x, _step(x, 0, at_zero, below=-1)))


def sign(x: Term) -> Term:
    return with_slopes(where(x > 0, 1, where(x < 0, -1, x)))


def relu(x: Term) -> Term:
    return maximum(x, 0, tie=0)


def leaky_relu(x: Term, slope: float, at_zero: float) -> Term:
    factor = _step(x, 0, at_zero, below=slope)
    return with_slopes(x * factor, (x, factor))


def whole_power(x: Term, exponent: int) -> Term:
    if exponent < 0:
        return 1 / whole_power(x, -exponent)
    if exponent <= 1:
        return x if exponent else as_term(1)
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def power(x: Term, exponent: float) -> Term:
    if exponent.is_integer():
        return whole_power(x, int(exponent))
    if exponent == 0.5:
        return sqrt(x)
    return with_slopes(exp(log(x) * exponent), (x, exp(log(x) * (exponent - 1)) * exponent))


def square(x: Term) -> Term:
    return with_slopes(x * x, (x, x * 2))


def expm1(x: Term) -> Term:
    near_zero = x * _polynomial(x, [1 / math.factorial(degree) for degree in range(1, 8)])
    return with_slopes(where(_magnitude(x) < 0.3, near_zero, exp(x) - 1), (x, exp(x)))


def log1p(x: Term) -> Term:
    ratio = x / (x + 2)  # log(1 + x) is 2·artanh of this
    near_zero = ratio * _polynomial(ratio * ratio, [2 / degree for degree in range(1, 15, 2)])
    return with_slopes(where(_magnitude(x) < 0.5, near_zero, log(x + 1)), (x, 1 / (x + 1)))


def sigmoid(x: Term) -> Term:
    small = Term("decay", x)
    larger_side = 1 / (small + 1)
    return with_slopes(where(x > 0, 1, small) * larger_side, (x, small * larger_side * larger_side))


def softplus(x: Term) -> Term:
    small = Term("decay", x)
    return with_slopes(relu(x) + small * _polynomial(small, LOG1P_COEFFICIENTS), (x, sigmoid(x)))


def softsign(x: Term) -> Term:
    scale = 1 / (_magnitude(x) + 1)
    return with_slopes(x * scale, (x, scale * scale))


def tanh(x: Term) -> Term:
    decay = expm1(_magnitude(x) * -2)
    y = where(x > 0, -decay, decay) / (decay + 2)
    return with_slopes(y, (x, 1 - y * y))


def elu(x: Term, alpha: float, is_linear_at_zero: bool = False) -> Term:
    is_linear = x >= 0 if is_linear_at_zero else x > 0
    return with_slopes(where(is_linear, x, expm1(x) * alpha), (x, where(is_linear, 1, exp(x) * alpha)))


def selu(x: Term, is_linear_at_zero: bool) -> Term:
    return elu(x, SELU_ALPHA, is_linear_at_zero) * SELU_SCALE


def erf(x: Term) -> Term:
    bell, t = exp(-(x * x)), 1 / (_magnitude(x) * ERF_RATE + 1)
    far = 1 - t * _polynomial(t, ERF_COEFFICIENTS) * bell
    series = [(-1) ** n * 2 / math.sqrt(math.pi) / (math.factorial(n) * (2 * n + 1)) for n in range(5)]
    value = where(_magnitude(x) < 0.4, x * _polynomial(x * x, series), where(x > 0, far, -far))
    return with_slopes(value, (x, bell * (2 / math.sqrt(math.pi))))


def gelu(x: Term, approximate: bool) -> Term:
    if approximate:  # (1 + tanh(z)) / 2 is sigmoid(2z)
        return x * sigmoid(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi))
    return x * (erf(x * math.sqrt(0.5)) * 0.5 + 0.5)


def mean(x: Term, axes: Sequence[Axis]) -> Term:
    return total(x, axes) / math.prod(axis.size for axis in axes)


def variance(x: Term, axes: Sequence[Axis]) -> Term:
    return mean(square(x - mean(x, axes)), axes)


def length(x: Term, axes: Sequence[Axis]) -> Term:
    """Returns the Euclidean norm, whose gradient at zero is zero."""
    squares = total(square(x), axes)
    return with_slopes(sqrt(squares), (squares, where(squares > 0, 0.5 / sqrt(squares), 0)))


def highest(x: Term, axes: Iterable[Axis]) -> Term:
    """Returns the maximum along these axes. Entries that tie for it share its gradient equally."""
    present, top = [axis for axis in axes if axis in x.axes], x
    for axis in sorted(present, reverse=True):
        top = Term("max", top, detail=axis)
    is_top = equal(x, top)
    return with_slopes(top, (x, is_top / total(is_top, present)))


def softmax(x: Term, axes: Sequence[Axis]) -> Term:
    shares = exp(x - with_slopes(highest(x, axes)))
    return shares / total(shares, axes)
