"""Reading and writing tiles, which are (rows, heads, width) and padded to powers of two.

A tile holds float32 whatever the precision in memory. What lies outside its mask reads as zero.
"""

# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: N803
import triton
import triton.language as tl


@triton.jit
def this_program(H: tl.constexpr, HEADS: tl.constexpr):
    """Returns this program's row and its group of heads. Neighbouring programs share a row, and so its indices."""
    groups: tl.constexpr = (H + HEADS - 1) // HEADS
    group = tl.program_id(0) % groups
    return tl.program_id(0) // groups, group * HEADS + tl.arange(0, HEADS)[None, :, None]


@triton.jit
def next_rows(first, stop, ROWS: tl.constexpr):
    """Returns consecutive row numbers, and which of them come before `stop`."""
    rows = first + tl.arange(0, ROWS).to(tl.int64)[:, None, None]
    return rows, rows < stop


@triton.jit
def next_edges(pairs, first, stop, num_others, num_edges, EDGES: tl.constexpr):
    """Returns the other ends and the numbers of the next edges, and which of those exist."""
    slots, inside = next_rows(first, stop, EDGES)
    others = tl.load(pairs + 2 * slots, mask=inside, other=-1)
    edges = tl.load(pairs + 2 * slots + 1, mask=inside, other=-1)
    return others, edges, (others >= 0) & (others < num_others) & (edges >= 0) & (edges < num_edges)


@triton.jit
def _place(rows, live, heads, H: tl.constexpr, WIDTH: tl.constexpr, LANES: tl.constexpr):
    lanes = tl.arange(0, LANES)[None, None, :]
    mask = (heads < H) & (lanes < WIDTH) & live
    # The comparison is for Triton's interpreter, which spreads a scalar `live` as integers.
    return tl.cast(rows, tl.int64) * (H * WIDTH) + (heads * WIDTH + lanes), mask != 0


@triton.jit
def load(array, rows, live, heads, H: tl.constexpr, WIDTH: tl.constexpr, LANES: tl.constexpr):
    offsets, mask = _place(rows, live, heads, H, WIDTH, LANES)
    return tl.load(array + offsets, mask=mask, other=0.0).to(tl.float32)


@triton.jit
def store(array, rows, live, heads, H: tl.constexpr, WIDTH: tl.constexpr, LANES: tl.constexpr, tile):
    offsets, mask = _place(rows, live, heads, H, WIDTH, LANES)
    tl.store(array + offsets, tile.to(array.dtype.element_ty), mask=mask)


@triton.jit
def clear(array, start, stop, heads, H: tl.constexpr, WIDTH: tl.constexpr, LANES: tl.constexpr, ROWS: tl.constexpr):
    """Writes zeros to these rows of the array, unless it is None."""
    if array is not None:
        for first in range(start, stop, ROWS):
            rows, live = next_rows(first, stop, ROWS)
            store(array, rows, live, heads, H, WIDTH, LANES, tl.zeros((1, 1, 1), tl.float32))


@triton.jit
def larger(a, b):
    """Returns the larger in each place, or NaN if either is."""
    return tl.where((b > a) | (b != b), b, a)


@triton.jit
def highest(tile, DIMENSION: tl.constexpr):
    """Returns the maximum along a dimension, or NaN if there is one. Triton's own maximum passes over NaN."""
    faults = tl.sum(tl.where(tile != tile, tile, 0.0), DIMENSION, keep_dims=True)
    return tl.max(tile, DIMENSION, keep_dims=True) + faults
