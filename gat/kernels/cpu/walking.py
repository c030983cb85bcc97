"""The small steps that every walk over a node's edges takes."""

# mypy: disable-error-code="no-untyped-def, call-arg"
import numpy as np

from gat.kernels.cpu.jit import helper
from gat.kernels.cpu.simd import kept, load, pair, prefetch, store

# Sums run in blocks of edges, so that a hub's last messages are not lost to rounding.
BLOCK = 512
AHEAD = 12  # edges between a prefetch and its use
ONE = np.float32(1)
NODE, EDGE = 0, 1  # the columns of `pairs`


@helper
def later(pairs, slot):
    """Returns the pair that lies `AHEAD` slots further on, or the last one."""
    return pair(pairs, min(slot + AHEAD, len(pairs) - 1))


@helper
def fetch_ahead(array, pairs, slot, end, head, like):
    """Prefetches the row of a later edge, or of its node."""
    prefetch(array, later(pairs, slot)[end], head, like)


@helper
def add_to(array, row, strip, tile):
    store(array, row, strip, load(array, row, strip, tile) + tile)


@helper
def drop(tile, dropout_key, threshold, gain, element):
    if dropout_key is not None:
        tile *= gain * kept(dropout_key[0], element, threshold, tile)
    return tile


@helper
def weigh(tile, weights, edge):
    if weights is not None:
        tile *= weights[edge]
    return tile
