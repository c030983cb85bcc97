"""A network of two dense layers on each edge, summed at its receiver, as in `ops.message_networks.Terms`.

The edges go through in blocks that stay in the cache, in the order of `incoming`. So do the rows of `edge_features`
and of `mapped`, which is the second layer's output before its activation. Widths are whole multiples of `tile`.
`hidden`, `second`, `slopes` and `upstream` are scratch arrays for one block, and `tanh` is None for SiLU.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
import numpy as np

from gat.kernels.cpu.jit import helper, routine
from gat.kernels.cpu.simd import count_heads, exp, load, minimum, pair, store, total, where_positive
from gat.kernels.cpu.walking import ONE, add_to, weigh

TWO = np.float32(2)


@routine
def _add_product(left, right, tile, out):
    """out += left · right. Eight rows at a time share each load of `right`, and their sums stay in registers."""
    rows, inner = left.shape
    for at in range(0, out.shape[1], count_heads(tile)):
        for row in range(0, rows - 7, 8):
            a = b = c = d = e = f = g = h = tile
            for step in range(inner):
                line = load(right, step, at, tile)
                a += left[row, step] * line
                b += left[row + 1, step] * line
                c += left[row + 2, step] * line
                d += left[row + 3, step] * line
                e += left[row + 4, step] * line
                f += left[row + 5, step] * line
                g += left[row + 6, step] * line
                h += left[row + 7, step] * line
            add_to(out, row, at, a)
            add_to(out, row + 1, at, b)
            add_to(out, row + 2, at, c)
            add_to(out, row + 3, at, d)
            add_to(out, row + 4, at, e)
            add_to(out, row + 5, at, f)
            add_to(out, row + 6, at, g)
            add_to(out, row + 7, at, h)
        for row in range(rows // 8 * 8, rows):
            a = tile
            for step in range(inner):
                a += left[row, step] * load(right, step, at, tile)
            add_to(out, row, at, a)


@helper
def _sigmoid(x):
    small = exp(minimum(x, x * -ONE))
    return where_positive(x, ONE, small) / (small + ONE)


@helper
def _squashed(x, tanh):
    """Returns the activation of x, and its derivative."""
    if tanh is not None:
        y = _sigmoid(x * TWO) * TWO - ONE
        return y, ONE - y * y
    share = _sigmoid(x)
    y = x * share
    return y, share + y * (ONE - share)


@helper
def _receiver(starts, node, slot):
    """Returns the receiver of the edge in `slot`, searching on from `node`, which received an earlier slot's."""
    while starts[node + 1] <= slot:
        node += 1
    return node


@helper
def _first_layer(node, begin, end, incoming, starts, senders, receivers, edge_features, edge_kernel, tile, out):
    """Fills `out` with the first layer's output for the slots `begin` to `end`, before its activation."""
    for slot in range(begin, end):
        node = _receiver(starts, node, slot)
        sender, _ = pair(incoming, slot)
        for at in range(0, out.shape[1], count_heads(tile)):
            ends = load(senders, sender, at, tile)
            if receivers is not None:
                ends += load(receivers, node, at, tile)
            store(out, slot - begin, at, ends)
    if edge_features is not None:
        _add_product(edge_features[begin:end], edge_kernel, tile, out)


@helper
def _dot(left, left_row, right, right_row, tile):
    products = tile
    for at in range(0, left.shape[1], count_heads(tile)):
        products += load(left, left_row, at, tile) * load(right, right_row, at, tile)
    return total(products)


@helper
def _gate(messages, row, gate_kernel, gate_bias, tile):
    """Returns a tile with one message's gate in every lane, or with ones if there is no gate."""
    if gate_kernel is not None:
        return _sigmoid(tile + (_dot(messages, row, gate_kernel, 0, tile) + gate_bias[0]))
    return tile + ONE


def forward(
    first, last, incoming, incoming_starts, senders, receivers, edge_features, edge_kernel, kernel, bias,
    gate_kernel, gate_bias, weights, tanh, tile, hidden, second, mapped, out,
):  # fmt: skip
    """Adds the messages of the nodes `first` to `last` to `out`."""
    starts, width, strip, node = incoming_starts, out.shape[1], count_heads(tile), first
    for begin in range(starts[first], starts[last], len(hidden)):
        end = min(begin + len(hidden), starts[last])
        _first_layer(node, begin, end, incoming, starts, senders, receivers, edge_features, edge_kernel, tile, hidden)
        for row in range(end - begin):
            for at in range(0, width, strip):
                store(hidden, row, at, _squashed(load(hidden, row, at, tile), tanh)[0])
                store(second, row, at, load(bias, 0, at, tile))
        _add_product(hidden[: end - begin], kernel, tile, second)

        for slot in range(begin, end):
            node = _receiver(starts, node, slot)
            for at in range(0, width, strip):
                value = load(second, slot - begin, at, tile)
                store(mapped, slot, at, value)
                store(hidden, 0, at, _squashed(value, tanh)[0])
            share = weigh(_gate(hidden, 0, gate_kernel, gate_bias, tile), weights, pair(incoming, slot)[1])
            for at in range(0, width, strip):
                add_to(out, node, at, share * load(hidden, 0, at, tile))


def backward(
    first, last, incoming, incoming_starts, senders, receivers, edge_features, edge_kernel, transposed_kernel,
    gate_kernel, gate_bias, weights, mapped, d_out, tanh, tile, hidden, slopes, upstream,
    d_first_layer, d_receivers, d_edge_kernel, d_kernel, d_bias, d_gate_kernel, d_gate_bias, d_weights,
):  # fmt: skip
    """Fills `d_first_layer`, in the edges' own order, and adds to the other gradients."""
    starts, width, strip, node = incoming_starts, d_out.shape[1], count_heads(tile), first
    for begin in range(starts[first], starts[last], len(hidden)):
        end = min(begin + len(hidden), starts[last])
        count, owner = end - begin, node

        # Back through the sum, the gate and the second activation.
        for row in range(count):
            owner, edge = _receiver(starts, owner, begin + row), pair(incoming, begin + row)[1]
            for at in range(0, width, strip):
                message, slope = _squashed(load(mapped, begin + row, at, tile), tanh)
                store(hidden, 0, at, message)
                store(upstream, row, at, slope)
            gate = _gate(hidden, 0, gate_kernel, gate_bias, tile)
            share, d_logit = weigh(gate, weights, edge), tile
            if d_weights is not None:
                d_weights[edge] = total(gate) / strip * _dot(hidden, 0, d_out, owner, tile)
            if gate_kernel is not None:
                d_logit = share * (ONE - gate) * _dot(hidden, 0, d_out, owner, tile)
                add_to(d_gate_bias, 0, 0, d_logit)
            for at in range(0, width, strip):
                d_message = share * load(d_out, owner, at, tile)
                if gate_kernel is not None:
                    d_message += d_logit * load(gate_kernel, 0, at, tile)
                    add_to(d_gate_kernel, 0, at, d_logit * load(hidden, 0, at, tile))
                d_mapped = d_message * load(upstream, row, at, tile)
                store(upstream, row, at, d_mapped)
                add_to(d_bias, 0, at, d_mapped)

        # Back through the second layer, whose inputs are computed again.
        _first_layer(node, begin, end, incoming, starts, senders, receivers, edge_features, edge_kernel, tile, hidden)
        for row in range(count):
            for at in range(0, width, strip):
                value, slope = _squashed(load(hidden, row, at, tile), tanh)
                store(hidden, row, at, value)
                store(slopes, row, at, slope)
        _add_product(hidden[:count].T, upstream, tile, d_kernel)
        for row in range(count):
            for at in range(0, width, strip):
                store(hidden, row, at, tile)
        _add_product(upstream[:count], transposed_kernel, tile, hidden)

        # Back through the first.
        for row in range(count):
            node, edge = _receiver(starts, node, begin + row), pair(incoming, begin + row)[1]
            for at in range(0, width, strip):
                gradient = load(hidden, row, at, tile) * load(slopes, row, at, tile)
                store(hidden, row, at, gradient)
                store(d_first_layer, edge, at, gradient)
                if d_receivers is not None:
                    add_to(d_receivers, node, at, gradient)
        if edge_features is not None:
            _add_product(edge_features[begin:end].T, hidden, tile, d_edge_kernel)
