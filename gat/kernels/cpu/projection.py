"""out[n, h] = dropout(x[n]) · matrices[h], with a mask for each head and no copy of x for each.

x is (nodes, strips, width of a strip), padded with zeros past its `features`. `matrices` is transposed and cut
likewise, as (heads · units, strips, width of a strip). `tile` is one strip of zeros.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
from gat.kernels.cpu.jit import helper
from gat.kernels.cpu.simd import head_sums, kept, load, store, total


@helper
def _mask(x, node, head, strip, features, dropout_key, threshold, gain, tile):
    """Returns a strip's dropout factors. Elements are numbered as in the twin's (heads, nodes, features) copies."""
    return gain * kept(dropout_key[0], (head * len(x) + node) * features + strip * x.shape[2], threshold, tile)


def dropped_products(first, last, x, matrices, features, dropout_key, threshold, gain, tile, out):
    """Adds the products of the nodes `first` to `last` to `out`."""
    _, heads, units = out.shape
    for node in range(first, last):
        for head in range(heads):
            for strip in range(x.shape[1]):
                mask = _mask(x, node, head, strip, features, dropout_key, threshold, gain, tile)
                dropped = mask * load(x, node, strip, tile)
                for unit in range(units):
                    products = dropped * load(matrices, head * units + unit, strip, tile)
                    out[node, head, unit] += total(head_sums(products))


def dropped_gradients(first, last, x, matrices, features, dropout_key, threshold, gain, tile, d_out, d_x, d_matrices):
    """Fills `d_x`, and adds to `d_matrices`."""
    _, heads, units = d_out.shape
    for node in range(first, last):
        for strip in range(x.shape[1]):
            d_strip = tile
            for head in range(heads):
                mask = _mask(x, node, head, strip, features, dropout_key, threshold, gain, tile)
                dropped, d_dropped = mask * load(x, node, strip, tile), tile
                for unit in range(units):
                    row, upstream = head * units + unit, d_out[node, head, unit]
                    d_dropped += upstream * load(matrices, row, strip, tile)
                    store(d_matrices, row, strip, load(d_matrices, row, strip, tile) + upstream * dropped)
                d_strip += mask * d_dropped
            if d_x is not None:
                store(d_x, node, strip, d_strip)
