"""Printing a walk as a Triton kernel, with the conventions of `attention`: tasks, hubs' pieces, and no atomics.

A tile has a dimension for a block of edges and one for each axis of the expression, so each term is one line. Where an
axis is never reduced and every output has it, several programs share a task and each takes a stretch of that axis.
"""

import functools
import hashlib
import linecache
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import triton
import triton.language as tl

from gat.kernels.expressions.terms import REDUCTIONS, Array, Axes, Axis, Term, size_of
from gat.kernels.expressions.walks import Output, Walk, inputs_of, terms_of
from gat.kernels.gpu import hubs, sizes, tiles

SIZES = ("num_nodes", "num_others", "num_edges", "num_pieces", "piece_size", "num_tasks", "num_programs")
FORMULAS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "greater": "tl.where({0} > {1}, 1.0, 0.0)",
    "greater_equal": "tl.where({0} >= {1}, 1.0, 0.0)",
    "equal": "tl.where({0} == {1}, 1.0, 0.0)",
    "where": "tl.where({0} == 0, {2}, {1})",
    "exp": "tl.exp({0})",
    "decay": "tl.exp(-tl.abs({0}))",
    "log": "tl.log({0})",
    "sqrt": "tl.sqrt({0})",
    "abs": "tl.abs({0})",
    "with_slopes": "{0}",
}
LOWEST = 'float("-inf")'


class Kernel(NamedTuple):
    function: Any
    groups: int  # programs that share a task


@functools.cache
def kernel_of(walk: Walk) -> Kernel:
    printer = _Printer(walk)
    source = "".join(f"{line}\n" for line in printer.lines())
    name = f"<walk {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name  # where Triton reads it
    namespace = {"__name__": __name__, "tl": tl, "find_task": hubs.find_task, "find_padding": hubs.find_padding}
    namespace |= {each: getattr(tiles, each) for each in ("highest", "larger", "next_edges", "next_rows")}
    exec(compile(source, name, "exec"), namespace)
    return Kernel(triton.jit(namespace["walk"]), printer.groups)


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


class _Printer:
    def __init__(self, walk: Walk) -> None:
        self.walk, self.terms = walk, terms_of(walk)
        self.names = {term: f"t{number}" for number, term in enumerate(self.terms)}
        parts: list[Term | Array] = [*self.terms, *(output.array for output in walk.outputs)]
        self.axes = sorted({axis for each in parts for axis in each.axes})
        self.lanes = {axis: sizes.lanes(axis.size) for axis in self.axes}

        def widest_row() -> int:
            return max(math.prod(self.lanes[axis] for axis in each.axes) for each in parts)

        self.shared_axis, self.groups = self._axis_to_share(), 1
        if axis := self.shared_axis:
            least = min(self.lanes[axis], sizes.WARP) if axis == self.axes[-1] else 1  # so that reads stay contiguous
            self.lanes[axis] = max(least, self.lanes[axis] // max(1, widest_row() // sizes.ROW_SIZE))
            self.groups = -(-axis.size // self.lanes[axis])
        self.block = sizes.tile(1, widest_row()).edges

    def _axis_to_share(self) -> Axis | None:
        reduced = {term.detail for term in self.terms if term.operation in REDUCTIONS}
        in_all = [axis for axis in self.axes if all(axis in output.array.axes for output in self.walk.outputs)]
        return next((axis for axis in in_all if axis not in reduced), None)

    def _outputs(self, place: str) -> list[Output]:
        return [output for output in self.walk.outputs if output.array.place == place]

    def _shape(self, rows: int, axes: Axes = ()) -> tuple[int, ...]:
        return rows, *(self.lanes[axis] if axis in axes else 1 for axis in self.axes)

    def _place(self, array: Array, row: str, is_live: str, name: str = "") -> tuple[str, str]:
        """Returns the pointers to a tile of an array, and the mask of those that exist."""
        offsets = [f"axis{axis.number} * {size_of(array.axes[at + 1 :])}" for at, axis in enumerate(array.axes)]
        start = f"{name or array.name} + tl.cast({row}, tl.int64) * {size_of(array.axes)}"
        inside = [f"(axis{axis.number} < {axis.size})" for axis in array.axes]
        # The comparison is for Triton's interpreter, which spreads a scalar as integers.
        return (
            f"{start} + ({' + '.join(['zero', *offsets])})",
            f"({' & '.join(['(zero == 0)', is_live, *inside])}) != 0",
        )

    def _store(self, array: Array, row: str, is_live: str, value: str, name: str = "") -> str:
        pointers, mask = self._place(array, row, is_live, name)
        return f"tl.store({pointers}, {value}, mask={mask})"

    def _reads(self, place: str, row: str, is_live: str) -> Iterator[str]:
        for term in self.terms:
            if term.operation == "read" and term.detail.place == place:
                pointers, mask = self._place(term.detail, row, is_live)
                yield f"{self.names[term]} = tl.load({pointers}, mask={mask}, other=0.0)"

    def _start_sums(self, place: str) -> Iterator[str]:
        for output in self._outputs(place):
            shape, start = self._shape(self.block, output.array.axes), LOWEST if output.is_maximum else "0.0"
            yield f"all_{output.array.name} = tl.full({shape}, {start}, tl.float32)"

    def lines(self) -> Iterator[str]:
        arrays = [each.name for each in (*inputs_of(self.walk), *(output.array for output in self.walk.outputs))]
        pieces = [f"piece_{output.array.name}" for output in self._outputs(self.walk.by)]
        yield f"def walk({', '.join(['pairs', 'starts', *arrays, *pieces, *SIZES])}, EXACT: tl.constexpr):"
        yield from _indented(self._program())

    def _program(self) -> Iterator[str]:
        yield f"row, group = tl.program_id(0) // {self.groups}, tl.program_id(0) % {self.groups}"
        yield f"zero = tl.zeros({self._shape(1)}, tl.int32)"
        for axis in self.axes:
            first = f"group * {self.lanes[axis]} + " if axis == self.shared_axis else ""
            yield f"axis{axis.number} = {first}tl.reshape(tl.arange(0, {self.lanes[axis]}), {self._shape(1, (axis,))})"
        yield from self._reads("shared", "0", "True")
        yield from self._start_sums("shared")
        yield "for task in range(row, num_tasks, num_programs):"
        yield from _indented(self._task())
        for output in self._outputs("shared"):
            yield self._store(output.array, "row", "True", f"tl.sum(all_{output.array.name}, 0, keep_dims=True)")

    def _task(self) -> Iterator[str]:
        found = "node, start, stop, is_whole, is_piece, _first, _end"
        yield f"{found} = find_task(starts, task, num_nodes, num_edges, num_pieces, piece_size)"
        yield from self._reads(self.walk.by, "node", "(is_whole | is_piece)")
        yield from self._start_sums(self.walk.by)
        yield f"for first in range(start, stop, {self.block}):"
        yield from _indented(self._block_of_edges())

        for output in self._outputs(self.walk.by):
            name = output.array.name
            if output.is_maximum:
                yield f"final_{name} = tl.where(stop > start, highest(all_{name}, 0), 0.0)"
            else:
                yield f"final_{name} = tl.sum(all_{name}, 0, keep_dims=True)"
            yield self._store(output.array, "node", "is_whole", f"final_{name}")
            yield self._store(output.array, "task", "is_piece", f"final_{name}", f"piece_{name}")
        if self._outputs("edge"):
            yield "padding_start, padding_stop = find_padding(starts, task, num_nodes, num_edges, piece_size)"
            yield f"for first_padded in range(padding_start, padding_stop, {self.block}):"
            yield f"    padded, _is_padded = next_rows(first_padded, padding_stop, {self.block})"
            yield f"    padded = tl.reshape(padded, {self._shape(self.block)})"
            for output in self._outputs("edge"):
                yield "    " + self._store(output.array, "padded", "(padded < padding_stop)", "0.0")

    def _block_of_edges(self) -> Iterator[str]:
        yield f"others, edges, live = next_edges(pairs, first, stop, num_others, num_edges, {self.block})"
        for name in ("others", "edges", "live"):
            yield f"{name} = tl.reshape({name}, {self._shape(self.block)})"
        yield from self._reads("sender" if self.walk.by == "receiver" else "receiver", "others", "live")
        yield from self._reads("edge", "edges", "live")
        for term in self.terms:
            if term.operation != "read":
                yield f"{self.names[term]} = {self._formula(term)}"
        for output in self.walk.outputs:
            sums, value = f"all_{output.array.name}", self.names[output.term]
            if output.array.place == "edge":
                yield self._store(output.array, "edges", "live", value)
            elif output.is_maximum:
                yield f"{sums} = larger({sums}, tl.where(live, {value}, {LOWEST}))"
            else:
                yield f"{sums} += tl.where(live, {value}, 0.0)"

    def _formula(self, term: Term) -> str:
        operands = [self.names[each] for each in term.needed]
        if term.operation == "constant":
            return f'tl.full({self._shape(1)}, float("{term.detail!r}"), tl.float32)'
        if term.operation not in REDUCTIONS:
            return FORMULAS[term.operation].format(*operands)
        inside, dimension = f"axis{term.detail.number} < {term.detail.size}", 1 + self.axes.index(term.detail)
        if term.operation == "sum":
            return f"tl.sum(tl.where({inside}, {operands[0]}, 0.0), {dimension}, keep_dims=True)"
        return f"highest(tl.where({inside}, {operands[0]}, {LOWEST}), {dimension})"
