"""Reductions with a gate on each edge, written with their ungated forms.

The functions here read only constants and their arguments, so that they are traced once.
"""

import math
from collections.abc import Callable
from typing import Any

from keras import ops

from gat.data.graph import Tensor
from gat.ops.edge_arguments import Arguments, by_row, cast
from gat.ops.edges import as_divisor
from gat.ops.sums import summing_dtype

# `reduce(function, arguments, kind)` gives a row for each receiver, without gates.
Reduce = Callable[[Callable[..., Tensor], Arguments, str], Tensor]


def reduced(reduce: Reduce, message: Callable[..., Tensor], arguments: Arguments, gates: Tensor, kind: str) -> Tensor:
    """A gate weighs its edge in a sum, a mean or a deviation. A maximum or a minimum leaves out only closed edges."""
    gates, names = cast(gates, summing_dtype(gates.dtype)), tuple(arguments.given)
    sign = -1.0 if kind == "min" else 1.0

    def rows_and_gate(rows: dict[str, Any]) -> tuple[Tensor, Tensor]:
        own = {name: rows[name][0] if name in ("edge", "receiver") else rows[name] for name in names}
        result, gate = message(**own), rows["edge"][1]
        for _ in range(len(result.shape) - 1):
            gate = gate[..., None]
        return result, gate

    def gate(**rows: Any) -> Tensor:
        return rows["edge"][1]

    def weighted(**rows: Any) -> Tensor:
        result, gate = rows_and_gate(rows)
        return gate * result

    def if_open(**rows: Any) -> Tensor:
        result, gate = rows_and_gate(rows)
        return ops.where(gate > 0, sign * result, -math.inf)

    def deviation(**rows: Any) -> Tensor:
        result, gate = rows_and_gate(rows)
        return gate * (result - rows["receiver"][1])

    def square(**rows: Any) -> Tensor:
        result, gate = rows_and_gate(rows)
        return gate * ops.square(result - rows["receiver"][1])

    with_gates = arguments.beside(edge=gates, receiver=None)
    if kind == "sum":
        return reduce(weighted, with_gates, "sum")
    mass = reduce(gate, with_gates, "sum")
    if kind in ("max", "min"):
        top = reduce(if_open, with_gates, "max")
        return ops.where(by_row(mass, top) > 0, sign * top, 0.0)
    total = reduce(weighted, with_gates, "sum")
    share = by_row(ops.where(mass == 0, 0.0, 1 / as_divisor(mass)), total)
    if kind == "mean":
        return total * share
    centred = arguments.beside(edge=gates, receiver=ops.stop_gradient(total * share))
    return deviation_of(reduce(deviation, centred, "sum") * share, reduce(square, centred, "sum") * share)


def deviation_of(mean: Tensor, mean_square: Tensor) -> Tensor:
    """Returns the standard deviation, from moments about any centre near the mean.

    Equal rows all deviate alike from a rounded mean, and so get exactly zero.
    """
    drift = ops.square(mean)
    variance = mean_square - drift
    is_flat = variance <= drift * 1e-3
    return ops.where(is_flat, 0.0, ops.sqrt(ops.where(is_flat, 1.0, variance)))
