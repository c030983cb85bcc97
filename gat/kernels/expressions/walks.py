"""What one generated kernel does: it goes through each node's edges, computes some terms, and stores or sums them."""

import functools
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from gat.kernels.expressions import derivatives
from gat.kernels.expressions.terms import Array, Term, in_order

End = Literal["sender", "receiver"]


class Output(NamedTuple):
    """An array and what each edge gives to it. An edge's own row is stored, and any other row is a sum over edges."""

    array: Array
    term: Term  # it repeats along any axis of the array that it lacks
    is_maximum: bool = False  # in place of a node's sum. A node without edges gets zero either way


class Walk(NamedTuple):
    by: End  # the end whose rows it writes
    outputs: tuple[Output, ...]
    is_exact: bool = False  # no product is fused with a sum, so that a term has the same bits in every walk


@functools.lru_cache(maxsize=1024)
def inputs_of(walk: Walk) -> tuple[Array, ...]:
    return tuple(term.detail for term in terms_of(walk) if term.operation == "read")


def terms_of(walk: Walk) -> list[Term]:
    return in_order(output.term for output in walk.outputs)


def gradient_of(array: Array) -> Array:
    return array._replace(name=f"d_{array.name}")


def backward_walks(upstream: Iterable[tuple[Term, Term]], wanted: Collection[Array], is_exact: bool) -> list[Walk]:
    """Returns the fewest walks that give these arrays' gradients: one by each end that has a gradient to write."""
    outputs = [Output(gradient_of(array), term) for array, term in derivatives.gradients(upstream, wanted).items()]
    places = {output.array.place for output in outputs}
    if "sender" in places and "receiver" not in places:
        return [Walk("sender", tuple(outputs), is_exact)]
    to_receivers = tuple(output for output in outputs if output.array.place != "sender")
    to_senders = tuple(output for output in outputs if output.array.place == "sender")
    walks = Walk("receiver", to_receivers, is_exact), Walk("sender", to_senders, is_exact)
    return [walk for walk in walks if walk.outputs]
