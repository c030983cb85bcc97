"""Differentiating an expression in reverse."""

from collections.abc import Collection, Iterable, Iterator

from gat.kernels.expressions.terms import COMPARISONS, WITH_SLOPES, Array, Term, in_order, total, where


def gradients(upstream: Iterable[tuple[Term, Term]], wanted: Collection[Array]) -> dict[Array, Term]:
    """Returns one edge's share of each wanted array's gradient. An array that has no effect is left out.

    `upstream` pairs each result with its gradient. A gradient repeats along any axis of its term that it lacks.
    """
    found: dict[Term, Term] = {}

    def add(term: Term, gradient: Term) -> None:
        found[term] = found[term] + gradient if term in found else gradient

    for result, gradient in upstream:
        add(result, gradient)
    terms = in_order(found, _differentiable_operands)
    varying: set[Term] = set()
    for term in terms:
        if (term.operation == "read" and term.detail in wanted) or varying.intersection(_differentiable_operands(term)):
            varying.add(term)

    for term in reversed(terms):
        if term in varying and term.operation != "read":
            for operand, share in _shares(term, found[term]):
                if operand in varying:
                    add(operand, total(share, set(term.axes) - set(operand.axes)))
    return {term.detail: found[term] for term in terms if term in varying and term.operation == "read"}


def _differentiable_operands(term: Term) -> tuple[Term, ...]:
    if term.operation == WITH_SLOPES:
        return term.operands[1::2]
    if term.operation == "where":
        return term.operands[1:]
    return () if term.operation in COMPARISONS else term.operands


def _shares(term: Term, gradient: Term) -> Iterator[tuple[Term, Term]]:
    """Yields each operand with its share of the term's gradient, before any sum over the axes that it lacks."""
    match term.operation, term.operands:
        case "add", (a, b):
            yield from ((a, gradient), (b, gradient))
        case "subtract", (a, b):
            yield from ((a, gradient), (b, -gradient))
        case "multiply", (a, b):
            yield from ((a, gradient * b), (b, gradient * a))
        case "divide", (a, b):
            yield from ((a, gradient / b), (b, -(gradient / b) * term))
        case "where", (condition, a, b):
            yield from ((a, where(condition, gradient, 0)), (b, where(condition, 0, gradient)))
        case "exp", (x,):
            yield x, gradient * term
        case "log", (x,):
            yield x, gradient / x
        case "sqrt", (x,):
            yield x, gradient * (0.5 / term)
        case "sum", (x,):
            yield x, gradient
        case "with_slopes", (_, *pairs):
            yield from ((x, gradient * slope) for x, slope in zip(pairs[::2], pairs[1::2], strict=True))
        case _:
            raise NotImplementedError(f"{term.operation} is differentiated only through `with_slopes`.")
