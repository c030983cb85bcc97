"""Kernels that take the nodes' rows one by one and no edges: layer normalisation, and transposing.

For normalisation, arrays are (rows, strips, width of a strip), `scale` and `shift` have one row, and `tile` is one
strip of zeros. A row stays in the cache between its sums, so each pass reads it from memory once.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
import numpy as np

from gat.kernels.cpu.jit import helper
from gat.kernels.cpu.simd import head_sums, load, store, total, transpose_block
from gat.kernels.cpu.tiling import TRANSPOSED_BLOCK
from gat.kernels.cpu.walking import ONE, add_to


@helper
def _row_mean(sums, x):
    return total(head_sums(sums)) / np.float32(x.shape[1] * x.shape[2])


@helper
def _statistics(x, row, epsilon, tile):
    """Returns a row's mean, and the inverse of its standard deviation."""
    sums = squares = tile
    for strip in range(x.shape[1]):
        sums += load(x, row, strip, tile)
    mean = _row_mean(sums, x)
    for strip in range(x.shape[1]):
        centred = load(x, row, strip, tile) - mean
        squares += centred * centred
    return mean, ONE / np.sqrt(_row_mean(squares, x) + epsilon)


def normalize(first, last, x, scale, shift, epsilon, tile, out):
    for row in range(first, last):
        mean, inverse = _statistics(x, row, epsilon, tile)
        for strip in range(x.shape[1]):
            normal = (load(x, row, strip, tile) - mean) * inverse
            store(out, row, strip, normal * load(scale, 0, strip, tile) + load(shift, 0, strip, tile))


def normalize_backward(first, last, x, scale, epsilon, tile, d_out, d_x, d_scale, d_shift):
    """Fills `d_x`, and adds to `d_scale` and `d_shift`."""
    for row in range(first, last):
        mean, inverse = _statistics(x, row, epsilon, tile)
        sums = products = tile
        for strip in range(x.shape[1]):
            normal, upstream = (load(x, row, strip, tile) - mean) * inverse, load(d_out, row, strip, tile)
            add_to(d_scale, 0, strip, upstream * normal)
            add_to(d_shift, 0, strip, upstream)
            d_normal = upstream * load(scale, 0, strip, tile)
            sums += d_normal
            products += d_normal * normal
        through_mean, through_variance = _row_mean(sums, x), _row_mean(products, x)
        for strip in range(x.shape[1]):
            normal = (load(x, row, strip, tile) - mean) * inverse
            d_normal = load(d_out, row, strip, tile) * load(scale, 0, strip, tile)
            store(d_x, row, strip, (d_normal - through_mean - normal * through_variance) * inverse)


def transpose(first, last, x, out):
    """Copies the rows `first` to `last` of a matrix into the columns of `out`, in square blocks where they fit."""
    size = TRANSPOSED_BLOCK
    last_whole_row, last_whole_column = last - (last - first) % size, x.shape[1] - x.shape[1] % size
    for row in range(first, last_whole_row, size):
        for column in range(0, last_whole_column, size):
            transpose_block(x, row, column, out)
    for row in range(first, last):
        for column in range(last_whole_column if row < last_whole_row else 0, x.shape[1]):
            out[column, row] = x[row, column]
