"""Attention over each node's edges, forward and backward, with no per-edge vectors in memory.

For the edge e = j → i and each head:

    hidden  = queries[i] + keys[j] + edge_features[e] · edge_kernel
    score   = vector · LeakyReLU(hidden) + score_bias[e]
    alpha   = the softmax of the scores over i's edges
    out[i]  = Σ alpha · dropout · weights[e] · values[j]

That is GATv2, and with `hidden` one lane wide it is GAT. Every kernel handles the nodes `first` to
`last` and writes only their rows and their edges' rows, so threads need no locks and the result does
not depend on their number. An argument that is None is compiled out; `values` of None means `keys`.
`per_head`, `per_key` and `per_value` are tiles of zeros: see `simd`.

A head too wide for the registers is cut into strips, and its rows arrive as (nodes, heads · strips, width of a
strip). `key_strips` and `value_strips` have a head for each strip. A sum along the width takes the strips in its
inner loop, and a sum over edges takes them in its outer one.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
import numpy as np

from gat.kernels.cpu.compiler import helper
from gat.kernels.cpu.simd import (
    add_where_stored,
    count_heads,
    exp,
    head_sums,
    kept,
    load,
    maximum,
    minimum,
    pair,
    prefetch,
    prefetch_row,
    store,
    store_signs,
    total,
    where_positive,
)

# Sums run in blocks of edges, so that a hub's last messages are not lost to rounding.
BLOCK = 512
AHEAD = 12  # edges between a prefetch and its use
ONE = np.float32(1)
NODE, EDGE = 0, 1  # the columns of `pairs`


@helper
def _later(pairs, slot):
    return pair(pairs, min(slot + AHEAD, len(pairs) - 1))


@helper
def _fetch_ahead(array, pairs, slot, end, head, like):
    """Prefetches the row of a later edge, or of its node."""
    prefetch(array, _later(pairs, slot)[end], head, like)


@helper
def _fetch_notes(notes, pairs, slot, part):
    """Prefetches a later edge's notes, while the first part of a row is at work."""
    if part == 0:
        prefetch_row(notes, _later(pairs, slot)[EDGE])


@helper
def _strips(head, count):
    return range(head * count_heads(count), (head + 1) * count_heads(count))


@helper
def _is_first(strip, head, count):
    return count_heads(count) == 1 or strip == head * count_heads(count)


@helper
def _add_to(array, row, strip, tile):
    store(array, row, strip, load(array, row, strip, tile) + tile)


@helper
def _either(values, keys):
    if values is None:
        return keys
    return values


@helper
def _add_edge_term(hidden, edge_features, edge_kernel, edge, head):
    if edge_features is not None:
        for feature in range(edge_features.shape[1]):
            hidden += edge_features[edge, feature] * load(edge_kernel, feature, head, hidden)
    return hidden


@helper
def _drop(tile, dropout_key, threshold, gain, element):
    if dropout_key is not None:
        tile *= gain * kept(dropout_key[0], element, threshold, tile)
    return tile


@helper
def _weigh(tile, weights, edge):
    if weights is not None:
        tile *= weights[edge]
    return tile


def forward(
    first, last, incoming, incoming_starts, queries, keys, values, vector, edge_features, edge_kernel, score_bias,
    weights, dropout_key, threshold, gain, slope, per_head, per_key, per_value, key_strips, value_strips, alpha, out,
):  # fmt: skip
    heads = alpha.shape[1]
    messages = _either(values, keys)
    for node in range(first, last):
        for head in range(0, heads, count_heads(per_head)):
            start, stop = incoming_starts[node], incoming_starts[node + 1]

            highest = per_head - np.inf
            for slot in range(start, stop):
                sender, edge = pair(incoming, slot)
                _fetch_ahead(alpha, incoming, slot, EDGE, head, per_head)
                products = per_key
                for strip in _strips(head, key_strips):
                    _fetch_ahead(keys, incoming, slot, NODE, strip, per_key)
                    hidden = load(queries, node, strip, per_key) + load(keys, sender, strip, per_key)
                    hidden = _add_edge_term(hidden, edge_features, edge_kernel, edge, strip)
                    activated = maximum(hidden, per_key) + slope * minimum(per_key, hidden)  # cheaper than a selection
                    products += load(vector, 0, strip, per_key) * activated
                score = head_sums(products)
                if score_bias is not None:
                    score += load(score_bias, edge, head, per_head)
                store(alpha, edge, head, score)
                highest = maximum(score, highest)

            mass = per_head
            for block in range(start, stop, BLOCK):
                block_mass = per_head
                for slot in range(block, min(block + BLOCK, stop)):
                    _, edge = pair(incoming, slot)
                    share = exp(load(alpha, edge, head, per_head) - highest)
                    store(alpha, edge, head, share)
                    block_mass += share
                mass += block_mass
            scale = 1 / maximum(1 + per_head, mass)  # the mass is at least 1 unless there is no edge

            for strip in _strips(head, value_strips):
                received = per_value
                for block in range(start, stop, BLOCK):
                    block_received = per_value
                    for slot in range(block, min(block + BLOCK, stop)):
                        sender, edge = pair(incoming, slot)
                        if values is not None:
                            _fetch_ahead(values, incoming, slot, NODE, strip, per_value)
                        share = load(alpha, edge, head, per_head)
                        if _is_first(strip, head, value_strips):
                            share *= scale
                            store(alpha, edge, head, share)
                        share = _weigh(_drop(share, dropout_key, threshold, gain, edge * heads + head), weights, edge)
                        block_received += share * load(messages, sender, strip, per_value)
                    received += block_received
                store(out, node, strip, received)


def backward_to_receivers(
    first, last, incoming, incoming_starts, queries, keys, values, vector, edge_features, edge_kernel,
    weights, dropout_key, threshold, gain, slope, per_head, per_key, per_value, key_strips, value_strips,
    alpha, d_out, d_alpha, notes, d_queries, d_vector, d_edge_features, d_edge_kernel, d_weights,
):  # fmt: skip
    """Fills `notes` and `d_queries`, and adds to the other gradients.

    An edge's notes are all that its sender needs, in one place: the gradient of each head's score, then each head's
    factor of the message, then the signs of `hidden`. The signs spare the senders a second gather of whole rows.

    The vector's gradient is Σ d_hidden · hidden. Each term of `hidden` adds its share once a node, not once an edge.
    """
    heads = alpha.shape[1]
    messages = _either(values, keys)
    for node in range(first, last):
        for head in range(0, heads, count_heads(per_head)):
            start, stop = incoming_starts[node], incoming_starts[node + 1]

            expected = per_head  # the mean gradient of alpha, which the softmax subtracts
            for slot in range(start, stop):
                sender, edge = pair(incoming, slot)
                _fetch_ahead(alpha, incoming, slot, EDGE, head, per_head)
                _fetch_notes(notes, incoming, slot, head)
                products = per_value
                for strip in _strips(head, value_strips):
                    _fetch_ahead(messages, incoming, slot, NODE, strip, per_value)
                    products += load(d_out, node, strip, per_value) * load(messages, sender, strip, per_value)
                share = load(alpha, edge, head, per_head)
                factor = _drop(per_head + ONE, dropout_key, threshold, gain, edge * heads + head)
                d_share = factor * head_sums(products)
                if weights is not None:
                    d_weights[edge] += total(share * d_share)
                    d_share *= weights[edge]
                if d_alpha is not None:
                    d_share += load(d_alpha, edge, head, per_head)
                store(notes, edge, head, d_share)
                store(notes, edge, heads + head, _weigh(factor * share, weights, edge))
                expected += share * d_share

            for strip in _strips(head, key_strips):
                a, query = load(vector, 0, strip, per_key), load(queries, node, strip, per_key)
                d_query, d_a = per_key, per_key  # gradients of `hidden` lack their factor of `a` until they are stored
                for slot in range(start, stop):
                    sender, edge = pair(incoming, slot)
                    if values is not None:
                        _fetch_ahead(keys, incoming, slot, NODE, strip, per_key)
                    d_score = load(notes, edge, head, per_head)
                    if _is_first(strip, head, key_strips):
                        d_score = load(alpha, edge, head, per_head) * (d_score - expected)
                        store(notes, edge, head, d_score)
                    hidden = query + load(keys, sender, strip, per_key)
                    hidden = _add_edge_term(hidden, edge_features, edge_kernel, edge, strip)
                    store_signs(notes, edge, 2 * heads, strip // count_heads(per_key), hidden)
                    d_query += where_positive(hidden, d_score, 0)
                    if edge_features is not None:
                        d_hidden = where_positive(hidden, d_score, slope * d_score)
                        for feature in range(edge_features.shape[1]):
                            row = load(edge_kernel, feature, strip, per_key)
                            d_row = edge_features[edge, feature] * d_hidden
                            d_edge_features[edge, feature] += total(head_sums(a * d_hidden * row))
                            _add_to(d_edge_kernel, feature, strip, a * d_row)
                            d_a += d_row * row
                d_query *= ONE - slope  # LeakyReLU's linear part adds nothing: its scores' gradients sum to zero
                store(d_queries, node, strip, a * d_query)
                _add_to(d_vector, 0, strip, d_a + d_query * query)


def backward_to_senders(
    first, last, outgoing, outgoing_starts, keys, vector, slope, per_head, per_key, per_value, key_strips,
    value_strips, d_out, notes, d_keys, d_values, d_vector,
):  # fmt: skip
    """Fills `d_keys` and `d_values`, and adds the keys' share to `d_vector`."""
    heads = d_out.shape[1] // count_heads(value_strips)
    for node in range(first, last):
        for head in range(0, heads, count_heads(per_head)):
            start, stop = outgoing_starts[node], outgoing_starts[node + 1]

            for strip in _strips(head, value_strips):
                d_value = per_value
                for slot in range(start, stop):
                    receiver, edge = pair(outgoing, slot)
                    _fetch_ahead(d_out, outgoing, slot, NODE, strip, per_value)
                    _fetch_notes(notes, outgoing, slot, strip)
                    d_value += load(notes, edge, heads + head, per_head) * load(d_out, receiver, strip, per_value)
                store(_either(d_values, d_keys), node, strip, d_value)

            for strip in _strips(head, key_strips):
                d_positive, d_linear, number = per_key, per_head, strip // count_heads(per_key)
                for slot in range(start, stop):
                    _, edge = pair(outgoing, slot)
                    d_score = load(notes, edge, head, per_head)
                    d_positive = add_where_stored(notes, edge, 2 * heads, number, d_positive, d_score)
                    d_linear += d_score
                d_key = (ONE - slope) * d_positive + slope * d_linear
                _add_to(d_vector, 0, strip, d_key * load(keys, node, strip, per_key))
                d_key *= load(vector, 0, strip, per_key)
                store(d_keys, node, strip, d_key + load(d_keys, node, strip, per_key) if d_values is None else d_key)


def weighted_sum(
    first, last, pairs, starts, values, weights, head_weights, dropout_key, threshold, gain, per_head, per_value, out
):
    """out[i] = Σ dropout · weights[e] · values[j]. Over the reversed edges it is its own gradient."""
    heads = values.shape[1]
    for node in range(first, last):
        for head in range(0, heads, count_heads(per_head)):
            received = per_value
            for slot in range(starts[node], starts[node + 1]):
                other, edge = pair(pairs, slot)
                _fetch_ahead(values, pairs, slot, NODE, head, per_value)
                if weights is not None:
                    prefetch_row(weights, _later(pairs, slot)[EDGE])
                share = _weigh(per_head + ONE, weights, edge)
                if head_weights is not None:
                    share = load(head_weights, edge, head, per_head)
                share = _drop(share, dropout_key, threshold, gain, edge * heads + head)
                received += share * load(values, other, head, per_value)
            store(out, node, head, received)


def weight_gradients(
    first, last, pairs, starts, values, dropout_key, threshold, gain, per_head, per_value,
    d_out, d_weights, d_head_weights,
):  # fmt: skip
    """Adds the gradient of `weighted_sum` to `d_weights`, or fills `d_head_weights`."""
    heads = values.shape[1]
    for node in range(first, last):
        for head in range(0, heads, count_heads(per_head)):
            upstream = load(d_out, node, head, per_value)
            for slot in range(starts[node], starts[node + 1]):
                other, edge = pair(pairs, slot)
                _fetch_ahead(values, pairs, slot, NODE, head, per_value)
                products = head_sums(upstream * load(values, other, head, per_value))
                products = _drop(products, dropout_key, threshold, gain, edge * heads + head)
                if d_weights is not None:
                    d_weights[edge] += total(products)
                if d_head_weights is not None:
                    store(d_head_weights, edge, head, products)
