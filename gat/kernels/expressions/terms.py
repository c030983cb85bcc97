"""Terms, which are the nodes of an expression.

A term is a small array for one edge. Its axes are named by numbers, and always lie in the order of those. So two terms
broadcast by their axes' names, and no operation reshapes or transposes anything.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

Place = Literal["sender", "receiver", "edge", "shared"]

# A device computes these, and "read", "constant", "add", "subtract", "multiply", "divide", "where", "abs", "sqrt",
# "log", "exp", and "decay", which is e^−|x| and cannot overflow. A comparison gives 0 or 1.
COMPARISONS = ("greater", "greater_equal", "equal")
REDUCTIONS = ("sum", "max")
# This has the value of its first operand. The others come in pairs: a term, and the value's derivative by that term.
WITH_SLOPES = "with_slopes"


class Axis(NamedTuple):
    number: int
    size: int


Axes = tuple[Axis, ...]


def size_of(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


class Array(NamedTuple):
    """A float32 array with a row for each node or edge, or with a single row if it is shared."""

    name: str
    place: Place
    axes: Axes
    shape: tuple[int, ...]  # of a row, as the backend holds it: the axes' sizes, and any further sizes of 1


class Term:
    """An operation on other terms. Equal expressions have the same `key` in every process."""

    __slots__ = ("axes", "detail", "key", "operands", "operation")

    def __init__(self, operation: str, *operands: Operand, detail: Any = None) -> None:
        """`detail` is the `Array` that is read, the constant's value, or the `Axis` that is reduced."""
        self.operation, self.detail = operation, detail
        self.operands: tuple[Term, ...] = tuple(as_term(each) for each in operands)
        axes = {axis for each in self.needed for axis in each.axes}
        if operation in REDUCTIONS:
            axes.remove(detail)
        self.axes: Axes = detail.axes if operation == "read" else tuple(sorted(axes))
        self.key: str = hashlib.sha256(repr((operation, self.operands, detail)).encode()).hexdigest()[:32]

    @property
    def needed(self) -> tuple[Term, ...]:
        """The operands that its value depends on."""
        return self.operands[:1] if self.operation == WITH_SLOPES else self.operands

    def __repr__(self) -> str:
        return self.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.key == other.key

    def __add__(self, other: Operand) -> Term:
        return Term("add", self, other)

    def __sub__(self, other: Operand) -> Term:
        return Term("subtract", self, other)

    def __rsub__(self, other: float) -> Term:
        return Term("subtract", other, self)

    def __mul__(self, other: Operand) -> Term:
        return Term("multiply", self, other)

    def __truediv__(self, other: Operand) -> Term:
        return Term("divide", self, other)

    def __rtruediv__(self, other: float) -> Term:
        return Term("divide", other, self)

    def __neg__(self) -> Term:
        return self * -1

    def __gt__(self, other: Operand) -> Term:
        return Term("greater", self, other)

    def __ge__(self, other: Operand) -> Term:
        return Term("greater_equal", self, other)

    def __lt__(self, other: Operand) -> Term:
        return Term("greater", other, self)

    def __le__(self, other: Operand) -> Term:
        return Term("greater_equal", other, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Term | float


def as_term(value: Operand) -> Term:
    return value if isinstance(value, Term) else Term("constant", detail=float(value))


def read(array: Array) -> Term:
    return Term("read", detail=array)


def equal(a: Operand, b: Operand) -> Term:
    return Term("equal", a, b)


def where(condition: Operand, then: Operand, otherwise: Operand) -> Term:
    return Term("where", condition, then, otherwise)


def with_slopes(value: Term, *slopes: tuple[Term, Operand]) -> Term:
    """Returns `value`, with the given derivative by each of these terms in place of its own. With none it has none."""
    return Term(WITH_SLOPES, value, *(each for pair in slopes for each in pair))


def total(term: Term, axes: Iterable[Axis]) -> Term:
    """Sums along these axes. The term is taken to repeat along any of them that it lacks."""
    for axis in sorted(axes, reverse=True):
        term = Term("sum", term, detail=axis) if axis in term.axes else term * axis.size
    return term


def in_order(
    terms: Iterable[Term], operands: Callable[[Term], Iterable[Term]] = lambda term: term.needed
) -> list[Term]:
    """Returns these terms and all that they depend on, each once and after its operands."""
    done: dict[Term, None] = {}
    waiting = [(term, False) for term in reversed(list(terms))]  # a deep expression would overflow Python's own stack
    while waiting:
        term, is_ready = waiting.pop()
        if is_ready:
            done[term] = None
        elif term not in done:
            waiting.append((term, True))
            waiting.extend((each, False) for each in reversed(list(operands(term))))
    return list(done)


def all_axes(terms: Iterable[Term], *arrays: Array) -> list[Axes]:
    return [term.axes for term in terms] + [array.axes for array in arrays]
