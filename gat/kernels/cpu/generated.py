"""From a walk to object code, by way of LLVM's instructions. That takes a tenth of the time that Numba would.

The kernel has the conventions of the hand-written ones: it handles the nodes `first` to `last`, and is the only writer
of their rows and their edges' rows. It takes an edge's whole rows at once, through the `stages` in turn.
"""

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gat.kernels.cpu import loops, variants, vectors
from gat.kernels.cpu.loops import WORD, Tile
from gat.kernels.cpu.stages import Stage, stages_of
from gat.kernels.cpu.vectors import FLOAT, INT, constant
from gat.kernels.cpu.walking import BLOCK
from gat.kernels.expressions.terms import WITH_SLOPES, Array, Axes, Term, in_order, size_of
from gat.kernels.expressions.walks import Walk, inputs_of

AHEAD = 6  # edges between a prefetch and its use
INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
COMPARISONS = {"greater": ">", "greater_equal": ">=", "equal": "=="}


@global_compiler_lock
def object_code(variant: variants.Variant) -> bytes:
    """Returns object code that holds one function, `variants.ENTRY`, which runs the variant's walk."""
    context = cpu_target.target_context
    module = context.create_module("walk")
    entry = ir.Function(module, ir.FunctionType(WORD, [WORD]), variants.ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    block, position, arguments = builder.inttoptr(entry.args[0], WORD.as_pointer()), 0, {}
    for name, kind in variant.kinds:
        arguments[name] = builder.load(builder.gep(block, [WORD(position)]))
        if isinstance(kind, variants.Array):
            element = FLOAT if kind.dtype == "float32" else INT
            arguments[name] = builder.inttoptr(arguments[name], element.as_pointer())
            position += kind.rank
        position += 1

    kernel = ir.Function(module, ir.FunctionType(ir.VoidType(), [each.type for each in arguments.values()]), "walk")
    kernel.linkage = "internal"
    for parameter in kernel.args:
        if isinstance(parameter.type, ir.PointerType):
            parameter.add_attribute("noalias")  # which lets a node's sums stay in the registers
    _Kernel(variant.walk, kernel, dict(zip(arguments, kernel.args, strict=True))).emit()
    builder.call(kernel, list(arguments.values()))
    builder.ret(WORD(0))

    library = context.codegen().create_library("walk")
    library.enable_object_caching()
    library.add_ir_module(module)
    library.finalize()
    return library.serialize_using_object_code()[2][0]


class _Kernel:
    def __init__(self, walk: Walk, function: Any, arguments: dict[str, Any]) -> None:
        self.walk, self.arguments, self.stages = walk, arguments, stages_of(walk)
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.flags = [] if walk.is_exact else ["contract"]
        self.buffers = {term: self._buffer(term.axes) for stage in self.stages for term in stage.kept}
        self.filled: set[Term] = set()  # the terms whose buffers an earlier stage has written
        self.rows: dict[str, Any] = {"shared": WORD(0)}  # the number of the current row, by place
        self.later_rows: dict[str, Any] = {}  # the same for a later edge, where that row may be far from this one
        self.unfetched = set(inputs_of(walk)) | {output.array for output in walk.outputs}

    def emit(self) -> None:
        first, last = self.arguments["first"], self.arguments["last"]
        last_slot = self.builder.sub(self._index("starts", last), WORD(1))
        with cgutils.for_range_slice(self.builder, first, last, WORD(1)) as (node, _):
            self.rows[self.walk.by] = node
            self._node(self._index("starts", node), self._index("starts", self.builder.add(node, WORD(1))), last_slot)
        self.builder.ret_void()

    def _node(self, start: Any, stop: Any, last_slot: Any) -> None:
        """Emits a node's walk. A hub's sums run in blocks, so that its last messages are not lost to rounding."""
        builder = self.builder
        own = [output for output in self.walk.outputs if output.array.place == self.walk.by]
        sums = {each.array: self._buffer(each.array.axes) for each in own if not each.is_maximum}
        has_edges = builder.icmp_signed("<", start, stop)
        is_hub = builder.icmp_signed(">", builder.sub(stop, start), WORD(BLOCK))
        for array, _, is_maximum in own:
            self._fill(self._row(array), array.axes, -math.inf if is_maximum else 0.0, has_edges)
        with builder.if_then(is_hub, likely=False):
            for array, total in sums.items():
                self._fill(total, array.axes, 0.0, has_edges)

        with cgutils.for_range_slice(builder, start, stop, WORD(BLOCK)) as (block, _):
            end = self._lesser(builder.add(block, WORD(BLOCK)), stop)
            with cgutils.for_range_slice(builder, block, end, WORD(1)) as (slot, _):
                self._edge(slot, self._lesser(builder.add(slot, WORD(AHEAD)), last_slot))
            with builder.if_then(is_hub, likely=False):
                for array, total in sums.items():
                    self._move(self._row(array), total, array.axes)
        with builder.if_then(is_hub, likely=False):
            for array, total in sums.items():
                self._move(total, self._row(array), array.axes)

    def _edge(self, slot: Any, later_slot: Any) -> None:
        other_end = "sender" if self.walk.by == "receiver" else "receiver"
        self.rows[other_end], self.rows["edge"] = self._pair(slot)
        self.later_rows[other_end], self.later_rows["edge"] = self._pair(later_slot)
        for stage in self.stages:
            self._stage(stage)

    def _lesser(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    def _buffer(self, axes: Axes) -> Any:
        return self.builder.bitcast(
            cgutils.alloca_once(self.builder, ir.ArrayType(FLOAT, size_of(axes))), FLOAT.as_pointer()
        )

    def _index(self, name: str, position: Any) -> Any:
        return self.builder.zext(self.builder.load(self.builder.gep(self.arguments[name], [position])), WORD)

    def _pair(self, slot: Any) -> tuple[Any, Any]:
        position = self.builder.mul(slot, WORD(2))
        return self._index("pairs", position), self._index("pairs", self.builder.add(position, WORD(1)))

    def _row(self, array: Array, rows: dict[str, Any] | None = None) -> Any:
        number = (rows or self.rows)[array.place]
        return self.builder.gep(self.arguments[array.name], [self.builder.mul(number, WORD(size_of(array.axes)))])

    def _start(self, axes: Axes) -> Tile:
        return Tile(self.builder, axes, {}, {})

    def _fill(self, row: Any, axes: Axes, value: float, condition: Any) -> None:
        """Fills a row with the value if the condition holds, and else with zeros."""
        for tile in loops.tiles(self._start(axes), axes):
            tile.store(
                row, axes, self.builder.select(condition, constant(value, tile.lanes), constant(0.0, tile.lanes))
            )

    def _move(self, source: Any, target: Any, axes: Axes) -> None:
        """Adds one row to another, and leaves the first at zero."""
        for tile in loops.tiles(self._start(axes), axes):
            tile.store(target, axes, self._add(tile.load(target, axes), tile.load(source, axes)))
            tile.store(source, axes, constant(0.0, tile.lanes))

    def _stage(self, stage: Stage) -> None:
        """Emits a stage. The first one that goes through the whole of an array's row also prefetches a later row."""
        needed = in_order([*stage.kept, *(output.term for output in stage.outputs)], self._operands)
        arrays = [term.detail for term in needed if term.operation == "read"] + [each.array for each in stage.outputs]
        fetched = [each for each in arrays if each in self.unfetched and each.place in self.later_rows]
        self.unfetched -= set(fetched)
        for array in fetched:
            if array.axes != stage.axes:
                for tile in loops.tiles(self._start(array.axes), array.axes):
                    tile.prefetch(self._row(array, self.later_rows), array.axes)
        alongside = [array for array in fetched if array.axes == stage.axes]

        for tile in loops.tiles(self._start(stage.axes), [axis for axis in stage.axes if axis != stage.reduced]):
            if stage.reduced:
                self._reduce(tile, stage, alongside)
            else:
                self._write(tile, stage, alongside)
        self.filled.update(stage.kept)

    def _write(self, tile: Tile, stage: Stage, fetched: list[Array]) -> None:
        values = self._values(tile, [*stage.kept, *(output.term for output in stage.outputs)], fetched)
        for term in stage.kept:
            tile.store(self.buffers[term], stage.axes, values[term])
        for output in stage.outputs:
            row, value = self._row(output.array), values[output.term]
            if output.array.place != "edge":
                combine = self._larger if output.is_maximum else self._add
                value = combine(tile.load(row, stage.axes), value)
            tile.store(row, stage.axes, value)

    def _reduce(self, tile: Tile, stage: Stage, fetched: list[Array]) -> None:
        """Emits the loops along the reduced axis, which gather whole tiles, and then combines the tiles' lanes."""
        assert stage.reduced
        builder, results = self.builder, dict[Term, Any]()
        for part in loops.parts(stage.axes, stage.reduced):
            whole = tile._replace(lengths=tile.lengths | {stage.reduced: part[2]})
            partial = {}
            for term in stage.kept:
                neutral = constant(-0.0 if term.operation == "sum" else -math.inf, whole.lanes)
                partial[term] = cgutils.alloca_once_value(builder, neutral)
            with loops.along(tile, stage.reduced, part) as inner:
                values = self._values(inner, [term.operands[0] for term in stage.kept], fetched)
                for term, so_far in partial.items():
                    builder.store(self._combiner(term)(builder.load(so_far), values[term.operands[0]]), so_far)
            for term, so_far in partial.items():
                combine = self._combiner(term)
                result = whole.reduce(builder.load(so_far), stage.reduced, combine, term.operation == "sum")
                results[term] = combine(results[term], result) if term in results else result
        for term, result in results.items():
            whole.store(self.buffers[term], term.axes, result)

    def _operands(self, term: Term) -> tuple[Term, ...]:
        return () if term in self.filled else term.needed

    def _values(self, tile: Tile, terms: list[Term], fetched: list[Array]) -> dict[Term, Any]:
        """Emits the code for one tile of these terms, and returns their vectors."""
        for array in fetched:
            tile.prefetch(self._row(array, self.later_rows), array.axes)
        values: dict[Term, Any] = {}
        for term in in_order(terms, self._operands):
            if term in self.filled:
                values[term] = tile.load(self.buffers[term], term.axes)
            elif term.operation == "read":
                values[term] = tile.load(self._row(term.detail), term.axes)
            elif term.operation == "constant":
                values[term] = constant(term.detail, tile.lanes)
            else:
                values[term] = self._compute(term.operation, *(values[each] for each in term.needed))
        return values

    def _compute(self, operation: str, x: Any, *others: Any) -> Any:
        builder, lanes = self.builder, x.type.count
        if operation == WITH_SLOPES:
            return x
        if operation in INSTRUCTIONS:
            return getattr(builder, INSTRUCTIONS[operation])(x, *others, flags=self.flags)
        if operation in COMPARISONS:
            holds = builder.fcmp_ordered(COMPARISONS[operation], x, *others)
            return builder.select(holds, constant(1.0, lanes), constant(0.0, lanes))
        if operation == "where":
            return builder.select(builder.fcmp_unordered("!=", x, constant(0.0, lanes)), *others)
        if operation == "decay":
            return vectors.exp(builder, builder.fneg(self._compute("abs", x)), math.log(vectors.LEAST_NORMAL))
        if operation in ("exp", "log"):
            return vectors.any_exp(builder, x) if operation == "exp" else vectors.log(builder, x)
        name = {"sqrt": "sqrt", "abs": "fabs"}[operation]
        return vectors.call(builder, f"llvm.{name}.v{lanes}f32", x.type, x)

    def _combiner(self, reduction: Term) -> Any:
        return self._add if reduction.operation == "sum" else self._larger

    def _add(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b, flags=self.flags)

    def _larger(self, a: Any, b: Any) -> Any:
        """Returns the larger in each lane, or NaN if either is."""
        larger = self.builder.select(self.builder.fcmp_ordered(">", b, a), b, a)
        return self.builder.select(self.builder.fcmp_unordered("uno", b, b), b, larger)
