"""The fused operations behind `gat.ops`, each as a few generated walks. `operations` has the hand-written ones.

They take `sender_rows` and `receiver_rows` beside raw edges: arrays with a row for each node, whose values do not
matter. Arithmetic between the walks uses the tensors' own operators, which leave a tensor on its device.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection
from typing import Literal

from keras import ops

from gat.kernels.expressions import functions
from gat.kernels.expressions.terms import (
    REDUCTIONS,
    Array,
    Axis,
    Term,
    all_axes,
    as_term,
    equal,
    in_order,
    read,
    total,
    where,
)
from gat.kernels.expressions.walks import Output, Walk, backward_walks, gradient_of, inputs_of
from gat.kernels.gpu import sizes
from gat.kernels.launch import Blank, Tensors, count_copies, only
from gat.kernels.operations import add_fault, missing_indices, passes_on

# What becomes of the edges' rows. "moments" gives the sums of their `deviations` from their mean, and of the `squares`
# of those. The mean counts as a constant, since a variance does not depend on where it is measured from.
Reduction = Literal["none", "sum", "max", "moments"]

TINY = 1e-30  # added to a count, it changes only a zero


def _run(device: str, walk: Walk, tensors: Tensors) -> Tensors:
    """Returns the walk's outputs. `tensors` holds its inputs and the graph's indices."""
    rows = {
        "sender": count_copies(tensors) * (ops.shape(tensors["outgoing_starts"])[0] - 1),
        "receiver": count_copies(tensors) * (ops.shape(tensors["incoming_starts"])[0] - 1),
        "edge": count_copies(tensors) * ops.shape(tensors["incoming"])[0],
        "shared": 1,
    }
    direction = "incoming" if walk.by == "receiver" else "outgoing"
    given = {"pairs": tensors[direction], "starts": tensors[f"{direction}_starts"]} | only(tensors, "signals")
    given |= {array.name: tensors[array.name] for array in inputs_of(walk)}
    blanks = {each.array.name: Blank((rows[each.array.place], *each.array.shape)) for each in walk.outputs}
    return passes_on(device).generated(walk, given, blanks)


def _indices(device: str, inputs: Tensors) -> tuple[Tensors, Tensors | None]:
    return missing_indices(device, inputs, inputs.get("sender_rows"), inputs.get("receiver_rows"))


@dataclasses.dataclass(frozen=True)
class EdgeFunction:
    """A function of each edge's rows, with its results kept by edge or reduced at the receivers."""

    term: Term
    inputs: tuple[Array, ...]
    result: Array  # as a row for each edge
    reduction: Reduction
    twin: Callable[[Tensors], Tensors] = dataclasses.field(compare=False)  # equal expressions have equal twins

    @property
    def devices(self) -> tuple[str, ...]:
        return ("cpu",) if _gpu_obstacle(self) else ("cpu", "cuda")

    def gpu_obstacle(self) -> str | None:
        """Returns why there is no kernel for this on a GPU, or None."""
        return _gpu_obstacle(self)

    def portable(self, inputs: Tensors) -> Tensors:
        return self.twin(inputs)

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        kept, fault = _indices(device, inputs)
        first, *others = _forward_walks(self)
        outputs = _run(device, first, inputs | kept)
        if self.reduction == "max":
            kept = kept | {"top": outputs["out"]}
        if self.reduction == "moments":
            kept = kept | {"centre": outputs["out"] / (outputs["count"] + TINY)}
            outputs = _run(device, others[0], inputs | kept)
        return add_fault(outputs, fault), kept

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        tensors = saved | {f"d_{name}": gradient for name, gradient in output_gradients.items()}
        if self.reduction == "max":  # the edges that tie for a maximum share its gradient equally
            ties = _run(device, _forward_walks(self)[1], saved)["ties"]
            tensors["d_out"] = tensors["d_out"] / (ties + TINY)
        found: Tensors = {}
        for walk in _backward_walks(self, tuple(wanted)):
            found |= _run(device, walk, tensors)
        return {name: found[f"d_{name}"] if f"d_{name}" in found else ops.zeros_like(saved[name]) for name in wanted}

    def at_receivers(self, name: str) -> Array:
        """Returns an array with a row like the function's result for each receiver."""
        return self.result._replace(name=name, place="receiver")

    @property
    def is_exact(self) -> bool:
        """Whether one walk's rows are compared with another's, and so must be computed alike to the last bit."""
        return self.reduction in ("max", "moments")


@functools.lru_cache(maxsize=256)
def _forward_walks(operation: EdgeFunction) -> list[Walk]:
    """Returns the first walk, and any second one: that which counts a maximum's ties, or that which sums moments."""
    term, array = operation.term, operation.at_receivers

    def walk(*outputs: Output) -> Walk:
        return Walk("receiver", outputs, operation.is_exact)

    if operation.reduction == "none":
        return [walk(Output(operation.result, term))]
    if operation.reduction == "sum":
        return [walk(Output(array("out"), term))]
    if operation.reduction == "max":
        is_top = equal(term, read(array("top")))
        return [walk(Output(array("out"), term, is_maximum=True)), walk(Output(array("ties"), is_top))]
    count = Array("count", "receiver", (), (1,) * len(operation.result.shape))
    deviation = term - read(array("centre"))
    return [
        walk(Output(array("out"), term), Output(count, as_term(1))),
        walk(Output(array("deviations"), deviation), Output(array("squares"), deviation * deviation)),
    ]


@functools.lru_cache(maxsize=256)
def _backward_walks(operation: EdgeFunction, wanted: tuple[str, ...]) -> list[Walk]:
    term, array = operation.term, operation.at_receivers
    if operation.reduction == "none":
        upstream = read(gradient_of(operation.result))
    elif operation.reduction == "sum":
        upstream = read(array("d_out"))
    elif operation.reduction == "max":
        upstream = where(equal(term, read(array("top"))), read(array("d_out")), 0)
    else:
        upstream = read(array("d_deviations")) + (term - read(array("centre"))) * 2 * read(array("d_squares"))
    upstream = total(upstream, set(operation.result.axes) - set(term.axes))
    arrays = [each for each in operation.inputs if each.name in wanted]
    return backward_walks([(term, upstream)], arrays, operation.is_exact)


@functools.lru_cache(maxsize=256)
def _gpu_obstacle(operation: EdgeFunction) -> str | None:
    terms = in_order([operation.term])
    if operation.reduction == "max" and any(term.operation in REDUCTIONS for term in terms):
        # Triton chooses the order of a sum for each kernel, so the backward pass could not find the maximum again.
        return "on a GPU, a function under a maximum or minimum cannot itself sum along an axis"
    if max(map(sizes.padded_size, all_axes(terms, operation.result))) > sizes.MAX_GENERATED_ROW:
        return f"on a GPU, a function may hold at most {sizes.MAX_GENERATED_ROW} numbers at once for an edge"
    return None


@dataclasses.dataclass(frozen=True)
class EdgeSoftmax:
    """The softmax of (E, heads) `scores` over each receiver's edges."""

    heads: int
    twin: Callable[[Tensors], Tensors]
    devices = ("cpu", "cuda")

    def portable(self, inputs: Tensors) -> Tensors:
        return self.twin(inputs)

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        indices, fault = _indices(device, inputs)
        tensors = inputs | indices
        for walk in _softmax_walks(self.heads)[0]:
            tensors |= _run(device, walk, tensors)
        return add_fault(only(tensors, "out"), fault), indices | {"shares": tensors["out"]}

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        tensors = saved | {"d_out": output_gradients["out"]}
        for walk in _softmax_walks(self.heads)[1]:
            tensors |= _run(device, walk, tensors)
        return {"scores": tensors["d_scores"]}


@functools.cache
def _softmax_walks(heads: int) -> tuple[list[Walk], list[Walk]]:
    """Returns the walks of the forward and of the backward pass."""

    def by_edge(name: str) -> Array:
        return Array(name, "edge", (Axis(0, heads),) if heads > 1 else (), (heads,))

    def by_node(name: str) -> Array:
        return by_edge(name)._replace(place="receiver")

    scores, shares, upstream = (read(by_edge(name)) for name in ("scores", "shares", "d_out"))
    top, mass, expected = (read(by_node(name)) for name in ("top", "mass", "expected"))
    weight = functions.exp(scores - where(equal(top, -math.inf), 0, top))  # so masked edges get 0, not NaN
    forward = [
        Output(by_node("top"), scores, is_maximum=True),
        Output(by_node("mass"), weight),
        Output(by_edge("out"), weight / (mass + TINY)),
    ]
    backward = [
        Output(by_node("expected"), shares * upstream),
        Output(by_edge("d_scores"), shares * (upstream - expected)),
    ]
    return [Walk("receiver", (each,)) for each in forward], [Walk("receiver", (each,)) for each in backward]
