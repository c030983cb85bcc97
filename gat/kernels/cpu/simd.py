"""A tile of heads × width float32 values that Numba keeps in vector registers.

An auto-vectoriser does well on wide heads and badly on narrow ones. A tile's shape is part of its
type, so LLVM sees one vector of known length either way, and splits it for the processor at hand.
Arithmetic broadcasts as in NumPy: (heads, width) with (heads, 1), or with a scalar.
A tile may be loaded from an array of bfloat16, and stored in one.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gat.kernels import hashing
from gat.kernels.cpu import vectors
from gat.kernels.cpu.tiling import TRANSPOSED_BLOCK, sign_columns
from gat.kernels.cpu.vectors import FLOAT, INT, REGISTER, call, constant, pick, place, prefetch_line, whole_registers

BFLOAT, SIGNS = ir.IntType(16), ir.IntType(16)
# exp is 0 below this: such a weight changes no float32 sum, and would breed slow denormals.
EXP_FLOOR = -50.0


class TileType(types.Type):
    def __init__(self, heads: int, width: int) -> None:
        self.heads, self.width, self.size = heads, width, heads * width
        self.lanes = whole_registers(self.size)  # those past `size` hold anything, and are never stored
        super().__init__(f"Tile{heads}x{width}")


@register_model(TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: TileType) -> None:
        super().__init__(manager, tile, ir.VectorType(FLOAT, tile.lanes))


def _splat(builder: Any, scalar: Any, size: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, INT(0))
    return pick(builder, single, [0] * size)


def _widest(*operands: Any) -> TileType | None:
    return max((each for each in operands if isinstance(each, TileType)), key=lambda tile: tile.width, default=None)


def _broadcast(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    tile = signature.return_type

    def widen(value: Any, kind: Any) -> Any:
        if not isinstance(kind, TileType):
            return _splat(builder, context.cast(builder, value, kind, types.float32), tile.lanes)
        return (
            value
            if kind == tile
            else pick(builder, value, [min(lane // tile.width, tile.heads - 1) for lane in range(tile.lanes)])
        )

    return [widen(value, kind) for value, kind in zip(values, signature.args, strict=True)]


def _define(functions: tuple[Any, ...], emit: Callable[[Any, Any, Any], Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_broadcast(context, builder, signature, values))

    for function in functions:
        type_callable(function)(lambda _: lambda left, right: _widest(left, right))
        for operands in ((TileType, TileType), (TileType, types.Number), (types.Number, TileType)):
            lower_builtin(function, *operands)(lower)


# "contract" allows fused multiply-adds and nothing else, so NaN and infinity keep their meaning.
_define((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define((operator.sub,), lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define((operator.mul, operator.imul), lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define((operator.truediv,), lambda builder, a, b: builder.fdiv(a, b))


def _extreme(comparison: str) -> Any:
    """Returns an intrinsic that takes each lane from the left tile where the comparison holds, else from the right."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = _broadcast(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)

    return intrinsic(lambda _, left, right: (left(left, right), emit))


maximum, minimum = _extreme(">"), _extreme("<")


@intrinsic
def where_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tested, a, b = _broadcast(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered(">", tested, ir.Constant(tested.type, None)), a, b)

    return test(test, then, otherwise), emit


@intrinsic
def head_sums(_: Any, tile: Any) -> Any:
    """Sums (heads, width) to (heads, 1), by folding every head in half until one lane is left."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        add = functools.partial(builder.fadd, flags=["contract"])
        return vectors.fold_heads(builder, values[0], tile.heads, tile.width, add)

    return TileType(tile.heads, 1)(tile), emit


@intrinsic
def sum_of_heads(_: Any, tile: Any) -> Any:
    """Sums (heads, width) to (1, width)."""
    result = TileType(1, tile.width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spare = [tile.lanes] * (result.lanes - tile.width)
        starts = range(0, tile.size, tile.width)
        heads = [pick(builder, values[0], [*range(start, start + tile.width), *spare]) for start in starts]
        return functools.reduce(builder.fadd, heads)

    return result(tile), emit


@intrinsic
def for_each_head(_: Any, row: Any, like: Any) -> Any:
    """Repeats (1, width) to (heads, width)."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return pick(builder, values[0], [lane % like.width for lane in range(like.lanes)])

    return like(row, like), emit


@intrinsic
def total(_: Any, tile: Any) -> Any:
    """Returns the sum of a small tile's lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = FLOAT(0.0)
        for lane in range(tile.size):
            result = builder.fadd(result, builder.extract_element(values[0], INT(lane)))
        return result

    return types.float32(tile), emit


@intrinsic
def count_heads(_: Any, tile: Any) -> Any:
    return types.intp(tile), lambda context, *_: context.get_constant(types.intp, tile.heads)


@intrinsic
def exp(_: Any, tile: Any) -> Any:
    """Returns e^x for x ≤ 0."""
    return tile(tile), lambda context, builder, signature, values: vectors.exp(builder, values[0], EXP_FLOOR)


@intrinsic
def kept(_: Any, key: Any, counter: Any, threshold: Any, tile: Any) -> Any:
    """Returns 1 for each of the elements `counter`, `counter` + 1, … that dropout keeps, and 0 for the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def integers(value: int) -> Any:
            return constant(value, tile.lanes, INT)

        def fold(x: Any, shift: int) -> Any:
            return builder.xor(x, builder.lshr(x, integers(shift)))

        keys, first, least = (
            _splat(builder, context.cast(builder, value, kind, types.int32), tile.lanes)
            for value, kind in zip(values[:3], signature.args, strict=False)
        )
        steps = ir.Constant(first.type, [lane * hashing.STEP % 2**32 for lane in range(tile.lanes)])
        x = builder.add(builder.add(builder.mul(first, integers(hashing.STEP)), keys), steps)
        x = builder.xor(builder.mul(fold(x, 16), integers(hashing.FIRST)), keys)
        x = builder.mul(fold(x, 15), integers(hashing.SECOND))
        keep = builder.icmp_signed(">=", builder.lshr(x, integers(8)), least)
        return builder.select(keep, constant(1.0, tile.lanes), constant(0.0, tile.lanes))

    return tile(key, counter, threshold, tile), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Returns where `array[row, head]` starts, in a C-contiguous (rows, heads) or (rows, heads, width) array."""
    array_type, row_type, head_type, tile = signature.args
    array = context.make_array(array_type)(context, builder, values[0])
    row = context.cast(builder, values[1], row_type, types.intp)
    head = context.cast(builder, values[2], head_type, types.intp)
    index = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), head)
    return builder.gep(array.data, [builder.mul(index, index.type(tile.width))])


def _pieces(builder: Any, start: Any, tile: TileType, element: ir.Type) -> Iterator[tuple[list[int], Any, Any]]:
    """Yields the lanes, the pointer and the mask of a tile's whole registers in memory, and then of its remainder."""
    whole = tile.size if tile.size == tile.lanes else tile.size // REGISTER * REGISTER
    for first, last in ((0, whole), (whole, tile.lanes)):
        if lanes := list(range(first, last)):
            piece = ir.VectorType(element, len(lanes))
            pointer = builder.bitcast(builder.gep(start, [INT(first)]), piece.as_pointer())
            mask = ir.Constant(ir.VectorType(ir.IntType(1), len(lanes)), [int(lane < tile.size) for lane in lanes])
            yield lanes, pointer, mask


def _element(array: Any) -> tuple[ir.Type, str]:
    """Returns the type of an array's elements, and LLVM's name for it. Numba sees bfloat16 as 16-bit integers."""
    return (BFLOAT, "i16") if array.dtype == types.uint16 else (FLOAT, "f32")


def _widened(builder: Any, halves: Any) -> Any:
    """Converts bfloat16 to float32, of which it is the upper half."""
    size = halves.type.count
    bits = builder.shl(builder.zext(halves, ir.VectorType(INT, size)), constant(16, size, INT))
    return builder.bitcast(bits, ir.VectorType(FLOAT, size))


def _narrowed(builder: Any, floats: Any) -> Any:
    """Rounds to the nearest bfloat16, and a tie to the even one."""
    size = floats.type.count
    bits, sixteen = builder.bitcast(floats, ir.VectorType(INT, size)), constant(16, size, INT)
    is_odd = builder.and_(builder.lshr(bits, sixteen), constant(1, size, INT))
    rounded = builder.lshr(builder.add(builder.add(bits, is_odd), constant(0x7FFF, size, INT)), sixteen)
    is_nan = builder.fcmp_unordered("uno", floats, floats)  # rounding could carry a NaN's bits into its sign
    return builder.trunc(builder.select(is_nan, constant(0x7FC0, size, INT), rounded), ir.VectorType(BFLOAT, size))


@intrinsic
def load(_: Any, array: Any, row: Any, head: Any, like: Any) -> Any:
    """Returns `array[row, head : head + heads]`, as a tile of the same shape as `like`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tile, (element, name) = constant(0.0, like.lanes), _element(array)
        for lanes, pointer, mask in _pieces(builder, _address(context, builder, signature, values), like, element):
            zeros, alignment = ir.Constant(ir.VectorType(element, len(lanes)), None), INT(array.dtype.bitwidth // 8)
            function = f"llvm.masked.load.v{len(lanes)}{name}.p0"
            piece = call(builder, function, zeros.type, pointer, alignment, mask, zeros)
            tile = place(builder, tile, lanes, piece if element is FLOAT else _widened(builder, piece))
        return tile

    return like(array, row, head, like), emit


@intrinsic
def store(_: Any, array: Any, row: Any, head: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element, name = _element(array)
        for lanes, pointer, mask in _pieces(builder, _address(context, builder, signature, values), tile, element):
            piece, alignment = pick(builder, values[3], lanes), INT(array.dtype.bitwidth // 8)
            piece = piece if element is FLOAT else _narrowed(builder, piece)
            call(builder, f"llvm.masked.store.v{len(lanes)}{name}.p0", ir.VoidType(), piece, pointer, alignment, mask)
        return context.get_dummy_value()

    return types.void(array, row, head, tile), emit


@intrinsic
def transpose_block(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copies the square block of a matrix that starts at `row` and `column` to its place in the transposed matrix."""
    size, line_type = TRANSPOSED_BLOCK, ir.VectorType(_element(source)[0], TRANSPOSED_BLOCK)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def lines_of(array: Any, first: Any, start: Any) -> Iterator[Any]:
            kinds = types.void(source, types.intp, types.intp, TileType(1, 1))
            for line in range(size):
                address = _address(context, builder, kinds, [array, builder.add(first, first.type(line)), start])
                yield builder.bitcast(address, line_type.as_pointer())

        lines = [builder.load(pointer, align=2) for pointer in lines_of(*values[:3])]
        interleaved = [lane + size * side for lane in range(size) for side in range(2)]
        halves = [ir.Constant(ir.VectorType(INT, size), interleaved[at : at + size]) for at in (0, size)]
        for _ in range(size.bit_length() - 1):  # so many perfect shuffles swap the bits of the row and the column
            pairs = zip(lines[: size // 2], lines[size // 2 :], strict=True)
            lines = [builder.shuffle_vector(upper, lower, half) for upper, lower in pairs for half in halves]
        for line, pointer in zip(lines, lines_of(values[3], values[2], values[1]), strict=True):
            builder.store(line, pointer, align=2)
        return context.get_dummy_value()

    return types.void(source, types.intp, types.intp, target), emit


def _sign_words(context: Any, builder: Any, signature: Any, values: Any, tile: TileType) -> Iterator[tuple[Any, Any]]:
    """Yields the lanes of each register of a tile, and the address of their 16 signs.

    `values` are an array, a row, the column where the signs start, and the tile's number among them.
    """
    column = builder.add(values[2], builder.mul(values[3], values[3].type(sign_columns(tile.size))))
    kinds = types.void(signature.args[0], types.intp, types.intp, TileType(1, 1))
    start = builder.bitcast(_address(context, builder, kinds, [*values[:2], column]), SIGNS.as_pointer())
    for first in range(0, tile.lanes, REGISTER):
        yield list(range(first, min(first + REGISTER, tile.lanes))), builder.gep(start, [INT(first // REGISTER)])


@intrinsic
def store_signs(_: Any, array: Any, row: Any, column: Any, number: Any, tile: Any) -> Any:
    """Keeps a bit for each lane, which says whether it is positive."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for lanes, pointer in _sign_words(context, builder, signature, values, tile):
            positive = builder.fcmp_ordered(">", pick(builder, values[4], lanes), constant(0.0, len(lanes)))
            builder.store(builder.zext(builder.bitcast(positive, ir.IntType(len(lanes))), SIGNS), pointer)
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp, types.intp, tile), emit


@intrinsic
def add_where_stored(_: Any, array: Any, row: Any, column: Any, number: Any, tile: Any, term: Any) -> Any:
    """Returns `tile`, with `term` added in the lanes that `store_signs` found positive."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, terms = _broadcast(context, builder, tile(tile, term), values[4:])
        for lanes, pointer in _sign_words(context, builder, signature, values, tile):
            bits = builder.trunc(builder.load(pointer), ir.IntType(len(lanes)))
            positive = builder.bitcast(bits, ir.VectorType(ir.IntType(1), len(lanes)))
            before = pick(builder, values[4], lanes)
            after = builder.select(positive, builder.fadd(before, pick(builder, terms, lanes)), before)
            result = place(builder, result, lanes, after)
        return result

    return tile(array, types.intp, types.intp, types.intp, tile, term), emit


@intrinsic
def prefetch(_: Any, array: Any, row: Any, head: Any, like: Any) -> Any:
    """Starts to bring what `load` would read into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, signature, values)
        for lane in range(0, like.size, REGISTER * 32 // array.dtype.bitwidth):
            prefetch_line(builder, builder.gep(start, [INT(lane)]))
        return context.get_dummy_value()

    return types.void(array, row, head, like), emit


@intrinsic
def prefetch_row(_: Any, array: Any, row: Any) -> Any:
    """Prefetches the first and the last cache line of a short row. The processor finds any between them by itself."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        columns = builder.extract_value(whole.shape, 1) if array.ndim == 2 else values[1].type(1)
        first = builder.mul(values[1], columns)
        for index in (first, builder.add(first, builder.sub(columns, columns.type(1))))[: array.ndim]:
            prefetch_line(builder, builder.gep(whole.data, [index]))
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


@intrinsic
def pair(_: Any, pairs: Any, slot: Any) -> Any:
    """Returns a row of an (E, 2) array, without the dozen instructions that Numba spends on negative indices."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(pairs)(context, builder, values[0]).data
        row = builder.bitcast(data, ir.ArrayType(INT, 2).as_pointer())
        ends = (builder.load(builder.gep(row, [values[1], INT(end)])) for end in range(2))
        return context.make_tuple(builder, signature.return_type, [builder.zext(end, values[1].type) for end in ends])

    return types.UniTuple(types.intp, 2)(pairs, types.intp), emit
