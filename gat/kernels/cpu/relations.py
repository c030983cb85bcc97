"""out[e] = x[node of e] · matrices[relation of e], and its two gradients, with no copy of either for an edge.

The edges arrive as a bipartite graph from nodes to relations: `incoming` groups them by relation, and `outgoing`
by node. Matrices are stacked as (relations · rows, strips, width of a strip), and `tile` is one strip of zeros.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
from gat.kernels.cpu.jit import helper
from gat.kernels.cpu.simd import load, pair, store

BLOCK = 64  # edges whose rows stay in the first cache while each row of a gradient is summed


@helper
def _times_matrix(total, rows, row, matrices, relation, strip):
    size = rows.shape[1]
    for column in range(size):
        total += rows[row, column] * load(matrices, relation * size + column, strip, total)
    return total


def edge_products(first, last, incoming, incoming_starts, rows, matrices, tile, out):
    for relation in range(first, last):
        for strip in range(out.shape[1]):
            for slot in range(incoming_starts[relation], incoming_starts[relation + 1]):
                node, edge = pair(incoming, slot)
                store(out, edge, strip, _times_matrix(tile, rows, node, matrices, relation, strip))


def node_gradients(first, last, outgoing, outgoing_starts, rows, matrices, tile, out):
    """Fills `out` with the gradient of x. `rows` are the edges' gradients, and the matrices are transposed."""
    for node in range(first, last):
        for strip in range(out.shape[1]):
            total = tile
            for slot in range(outgoing_starts[node], outgoing_starts[node + 1]):
                relation, edge = pair(outgoing, slot)
                total += _times_matrix(tile, rows, edge, matrices, relation, strip)
            store(out, node, strip, total)


def matrix_gradients(first, last, incoming, incoming_starts, rows, d_out, tile, out):
    """Adds the gradient of the matrices to `out`."""
    size = rows.shape[1]
    for relation in range(first, last):
        stop = incoming_starts[relation + 1]
        for block in range(incoming_starts[relation], stop, BLOCK):
            for strip in range(out.shape[1]):
                for column in range(size):
                    total = tile
                    for slot in range(block, min(block + BLOCK, stop)):
                        node, edge = pair(incoming, slot)
                        total += rows[node, column] * load(d_out, edge, strip, tile)
                    row = relation * size + column
                    store(out, row, strip, load(out, row, strip, tile) + total)
