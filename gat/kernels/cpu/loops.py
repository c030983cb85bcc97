"""Loops over a term's axes, whose body takes one tile: a strip of the last axis, or several narrow rows together."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from gat.kernels.cpu import vectors
from gat.kernels.cpu.tiling import TILE_SIZE
from gat.kernels.cpu.vectors import FLOAT, INT, REGISTER
from gat.kernels.expressions.terms import Axes, Axis

WORD = ir.IntType(64)


class Tile(NamedTuple):
    """The part of some axes that a loop's body has in hand. Only the last two of them can have a length above 1."""

    builder: Any
    axes: Axes
    starts: dict[Axis, Any]
    lengths: dict[Axis, int]

    def shape(self, axes: Axes) -> tuple[int, int]:
        """Returns the rows and columns of this tile in an array with these of its axes."""
        rows, columns = (self.lengths[axis] if axis in axes else 1 for axis in (None, None, *self.axes)[-2:])
        return rows, columns

    @property
    def lanes(self) -> int:
        rows, columns = self.shape(self.axes)
        return vectors.whole_registers(rows * columns)

    def load(self, row: Any, axes: Axes) -> Any:
        """Reads this tile of a row that has these axes, and repeats it along the others."""
        (rows, columns), (all_rows, all_columns) = self.shape(axes), self.shape(self.axes)
        vector = vectors.constant(0.0, vectors.whole_registers(rows * columns))
        for lanes, pointer, mask in self._pieces(row, axes):
            zeros = vectors.constant(0.0, len(lanes))
            name = f"llvm.masked.load.v{len(lanes)}f32.p0"
            piece = vectors.call(self.builder, name, zeros.type, pointer, INT(4), mask, zeros)
            vector = piece if piece.type == vector.type else vectors.place(self.builder, vector, lanes, piece)
        if (rows, columns) == (all_rows, all_columns):
            return vector
        places = (divmod(lane, all_columns) for lane in range(self.lanes))
        return vectors.pick(self.builder, vector, [at % rows * columns + column % columns for at, column in places])

    def store(self, row: Any, axes: Axes, vector: Any) -> None:
        for lanes, pointer, mask in self._pieces(row, axes):
            piece, name = vectors.pick(self.builder, vector, lanes), f"llvm.masked.store.v{len(lanes)}f32.p0"
            vectors.call(self.builder, name, ir.VoidType(), piece, pointer, INT(4), mask)

    def prefetch(self, row: Any, axes: Axes) -> None:
        rows, columns = self.shape(axes)
        for lane in range(0, rows * columns, REGISTER):
            vectors.prefetch_line(self.builder, self.builder.gep(self._address(row, axes), [WORD(lane)]))

    def reduce(self, vector: Any, axis: Axis, combine: Callable[[Any, Any], Any], is_sum: bool) -> Any:
        """Combines the lanes of this tile along one axis."""
        rows, columns = self.shape(self.axes)
        if axis == self.axes[-1]:
            return vectors.fold_heads(self.builder, vector, rows, columns, combine, is_sum)
        if self.lengths[axis] == 1:
            return vector
        transposed = [row * columns + column for column in range(columns) for row in range(rows)]
        vector = vectors.pick(self.builder, vector, transposed + [0] * (self.lanes - len(transposed)))
        return vectors.fold_heads(self.builder, vector, columns, rows, combine, is_sum)

    def _address(self, row: Any, axes: Axes) -> Any:
        offset = WORD(0)
        for axis in axes:
            offset = self.builder.add(self.builder.mul(offset, WORD(axis.size)), self.starts[axis])
        return self.builder.gep(row, [offset])

    def _pieces(self, row: Any, axes: Axes) -> Iterator[tuple[list[int], Any, Any]]:
        """Yields the lanes, the pointer and the mask of the tile's whole registers in memory, then of its remainder."""
        rows, columns = self.shape(axes)
        size, count = rows * columns, vectors.whole_registers(rows * columns)
        whole = size if size == count else size // REGISTER * REGISTER
        for first, last in ((0, whole), (whole, count)):
            if lanes := list(range(first, last)):
                start = self.builder.gep(self._address(row, axes), [WORD(first)])
                mask = ir.Constant(ir.VectorType(ir.IntType(1), len(lanes)), [int(lane < size) for lane in lanes])
                yield lanes, self.builder.bitcast(start, ir.VectorType(FLOAT, len(lanes)).as_pointer()), mask


def parts(axes: Axes, axis: Axis) -> list[tuple[int, int, int]]:
    """Returns the start, stop and step of each loop along an axis: one, or two if the last strip is shorter."""
    step = 1
    if axis == axes[-1]:
        step = min(axis.size, TILE_SIZE)
    elif axis == axes[-2]:
        fitting = range(1, max(TILE_SIZE // axes[-1].size, 1) + 1)
        step = max(count for count in fitting if axis.size % count == 0)
    end = axis.size // step * step
    return [(0, end, step)] + ([(end, axis.size, axis.size - end)] if end < axis.size else [])


@contextlib.contextmanager
def along(tile: Tile, axis: Axis, part: tuple[int, int, int]) -> Iterator[Tile]:
    """Emits a loop over one part of an axis around the code that is emitted within it."""
    with cgutils.for_range_slice(tile.builder, *map(WORD, part)) as (start, _):
        yield tile._replace(starts=tile.starts | {axis: start}, lengths=tile.lengths | {axis: part[2]})


def tiles(tile: Tile, axes: Sequence[Axis]) -> Iterator[Tile]:
    """Emits a nest of loops over these axes, and yields at each place where its body is due."""
    if not axes:
        yield tile
        return
    for part in parts(tile.axes, axes[0]):
        with along(tile, axes[0], part) as inner:
            yield from tiles(inner, axes[1:])
