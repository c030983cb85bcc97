"""LLVM instructions on vectors of float32, which the hand-written and the generated kernels share."""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

FLOAT, INT = ir.FloatType(), ir.IntType(32)
REGISTER = 16  # floats in the widest vector register, and in a cache line
LEAST_NORMAL = 2.0**-126


def whole_registers(size: int) -> int:
    """Rounds a length up to fill registers. LLVM takes other vectors apart lane by lane, which is far slower."""
    return 1 << (size - 1).bit_length() if size < REGISTER else -(-size // REGISTER) * REGISTER


def constant(value: float, size: int, kind: ir.Type = FLOAT) -> ir.Constant:
    return ir.Constant(ir.VectorType(kind, size), [value] * size)


def pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    """Returns the given lanes of a vector. The lane just past its end reads as zero."""
    indices = ir.Constant(ir.VectorType(INT, len(lanes)), lanes)
    return builder.shuffle_vector(vector, ir.Constant(vector.type, None), indices)


def place(builder: Any, vector: Any, lanes: list[int], piece: Any) -> Any:
    """Returns the vector with `piece` written into these consecutive lanes."""
    size = vector.type.count
    placed = pick(builder, piece, [lane - lanes[0] if lane in lanes else len(lanes) for lane in range(size)])
    sources = [lane + size * (lane in lanes) for lane in range(size)]
    return builder.shuffle_vector(vector, placed, ir.Constant(ir.VectorType(INT, size), sources))


def call(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def prefetch_line(builder: Any, address: Any) -> None:
    address = builder.bitcast(address, cgutils.voidptr_t)  # so that one function may prefetch arrays of several types
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT(0), INT(3), INT(1))


def fold_heads(
    builder: Any, vector: Any, heads: int, width: int, combine: Callable[[Any, Any], Any], is_sum: bool = True
) -> Any:
    """Reduces (heads, width) to (heads, 1), by folding every head in half until one lane is left.

    A lane without a partner meets zero in a sum, and else itself.
    """
    while width > 1:
        half, zero = 1 << (width - 1).bit_length() - 1, vector.type.count
        low, high = [], []
        for head in range(heads):
            for lane in range(half):
                low.append(head * width + lane)
                high.append(low[-1] + half if half + lane < width else zero if is_sum else low[-1])
        spare = [zero] * (whole_registers(len(low)) - len(low))
        vector, width = combine(pick(builder, vector, low + spare), pick(builder, vector, high + spare)), half
    return vector


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


def exp(builder: Any, x: Any, floor: float) -> Any:
    """Returns e^x for x up to 88, and 0 below `floor`. It is 2^n · e^r, with |r| ≤ ln 2 / 2 and a series for e^r."""
    size = x.type.count
    rounder = constant(1.5 * 2**23 + 127, size)  # adding it leaves the exponent of 2^n in the low bits
    shifted = _multiply_add(builder, x, constant(1 / math.log(2), size), rounder)
    n = builder.fsub(shifted, rounder)
    ln2_head = 355 / 512  # so few bits that n times it is exact
    r = _multiply_add(builder, n, constant(-ln2_head, size), x)
    r = _multiply_add(builder, n, constant(ln2_head - math.log(2), size), r)
    series = constant(1 / math.factorial(7), size)
    for degree in reversed(range(7)):
        series = _multiply_add(builder, series, r, constant(1 / math.factorial(degree), size))
    exponent = builder.bitcast(shifted, ir.VectorType(INT, size))
    power = builder.bitcast(builder.shl(exponent, constant(23, size, INT)), x.type)
    negligible = builder.fcmp_ordered("<", x, constant(floor, size))
    return builder.select(negligible, constant(0.0, size), builder.fmul(series, power))


def any_exp(builder: Any, x: Any) -> Any:
    """Returns e^x for any x. A result below float32's least normal number is 0, and one above 2.2e38 is infinite."""
    size = x.type.count
    overflows = builder.fcmp_ordered(">", x, constant(88.3, size))
    return builder.select(overflows, constant(math.inf, size), exp(builder, x, math.log(LEAST_NORMAL)))


def log(builder: Any, x: Any) -> Any:
    """Returns ln x, as n · ln 2 + ln m, with m from √½ to √2 and the series of 2·artanh((m − 1) / (m + 1)) for ln m."""
    size, integers = x.type.count, ir.VectorType(INT, x.type.count)
    is_denormal = builder.fcmp_ordered("<", x, constant(LEAST_NORMAL, size))
    bits = builder.bitcast(builder.select(is_denormal, builder.fmul(x, constant(2.0**23, size)), x), integers)
    root_half = 0x3F3504F3  # the bits of √½
    n = builder.ashr(builder.sub(bits, constant(root_half, size, INT)), constant(23, size, INT))
    m = builder.bitcast(builder.sub(bits, builder.shl(n, constant(23, size, INT))), x.type)
    n = builder.fsub(builder.sitofp(n, x.type), builder.select(is_denormal, constant(23.0, size), constant(0.0, size)))

    ratio = builder.fdiv(builder.fsub(m, constant(1.0, size)), builder.fadd(m, constant(1.0, size)))
    square, series = builder.fmul(ratio, ratio), constant(2 / 9, size)
    for degree in (7, 5, 3, 1):
        series = _multiply_add(builder, series, square, constant(2 / degree, size))
    y = _multiply_add(builder, n, constant(math.log(2), size), builder.fmul(ratio, series))
    for comparison, bound, value in (("==", 0.0, -math.inf), ("==", math.inf, math.inf)):
        y = builder.select(builder.fcmp_ordered(comparison, x, constant(bound, size)), constant(value, size), y)
    return builder.select(builder.fcmp_unordered("<", x, constant(0.0, size)), constant(math.nan, size), y)
