"""How the work is cut up: the shape of a tile, the length of a hub's pieces, and the rows of partial sums."""

import functools
import math
from typing import NamedTuple

from gat.kernels.expressions.terms import Axes

WARP = 32  # threads
ROW_SIZE = 128  # narrow heads are taken together, up to this many floats
BLOCK_EDGES = 4  # at full rows: fewer wait on memory, and more spill out of the registers
MAX_TILE_SIZE = 1024  # floats in a block of edges
MIN_PIECE_SIZE = 64  # edges
MAX_EDGE_WIDTH = 16  # a kernel takes edge features one at a time, so more are left to a matrix product
PARTIAL_SUMS = 8192  # programs that each sum their own share of the attention vector's gradient
MAX_GENERATED_ROW = 4096  # floats that a generated kernel holds at once for an edge: 128 for each thread


class Tile(NamedTuple):
    edges: int
    heads: int
    groups: int  # of heads, each with a program of its own


@functools.cache
def tile(heads: int, width: int) -> Tile:
    together = min(lanes(heads), max(1, ROW_SIZE // lanes(width)))
    row = together * lanes(width)
    size = min(BLOCK_EDGES * max(row, ROW_SIZE), MAX_TILE_SIZE)
    return Tile(min(32, max(1, size // row)), together, -(-heads // together))


def lanes(width: int) -> int:
    """Returns the least power of two that holds this width."""
    return 1 << (width - 1).bit_length()


def padded_size(axes: Axes) -> int:
    """Returns how many floats a tile needs for a term with these axes."""
    return math.prod(lanes(axis.size) for axis in axes)


def piece_size(num_edges: int) -> int:
    """Returns the edges in a hub's piece: about √E / 2, so that neither walking nor joining pieces takes long."""
    return max(MIN_PIECE_SIZE, math.isqrt(num_edges) // 2)


def num_pieces(num_edges: int) -> int:
    return -(-num_edges // piece_size(num_edges))


def partial_sums(num_receivers: int, num_edges: int, edge_width: int) -> int:
    """Returns the rows of partial sums. There are fewer with edge features, as each holds a copy of their kernel."""
    shrinkage = max(1, min(edge_width, 8), edge_width // 2)  # the copies' size stops growing at 16 features
    return min(num_pieces(num_edges) + num_receivers, -(-PARTIAL_SUMS // shrinkage))
