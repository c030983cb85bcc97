"""Attention over each node's edges, forward and backward, with no per-edge vectors in memory.

`ops.attention.Terms` has the equations. The score is additive where there is a `vector`, and else a dot product.

Every kernel handles the nodes `first` to `last` and writes only their rows and their edges' rows, so threads need no
locks and the result does not depend on their number. An argument that is None is compiled out; `values` of None means
`keys`. With `gates`, `alpha` is kept without them: see `kernels.gates`. The
 arguments named `per_…` are tiles of zeros: see `simd`.

A head too wide for the registers is cut into strips, and its rows arrive as (nodes, heads · strips, width of a
strip). `key_strips` and `value_strips` have a head for each strip. A sum along the width takes the strips in its
inner loop, and a sum over edges takes them in its outer one.

The edge features come as `edge_features` for an additive score, and as `edge_rows` for `edge_queries` and `edge_sums`.
Those are (edges, strips, width of a strip), and a node's rows for them are (nodes, strips · heads, width of a strip).
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
import numpy as np

from gat.kernels import gates as gating
from gat.kernels.cpu.jit import helper
from gat.kernels.cpu.simd import (
    add_where_stored,
    count_heads,
    exp,
    for_each_head,
    head_sums,
    load,
    maximum,
    minimum,
    pair,
    prefetch_row,
    store,
    store_signs,
    sum_of_heads,
    total,
    where_positive,
)
from gat.kernels.cpu.walking import BLOCK, EDGE, NODE, ONE, add_to, drop, fetch_ahead, later, weigh

MOST_EXCESS, LEAST_MASS = np.float32(gating.MOST_EXCESS), np.float32(gating.LEAST_MASS)


@helper
def _fetch_notes(notes, pairs, slot, part):
    """Prefetches a later edge's notes, but only during the first head or strip of a row."""
    if part == 0:
        prefetch_row(notes, later(pairs, slot)[EDGE])


@helper
def _strips(head, count):
    return range(head * count_heads(count), (head + 1) * count_heads(count))


@helper
def _is_first(strip, head, count):
    return count_heads(count) == 1 or strip == head * count_heads(count)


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
def _edge_row(edge_rows, edge, strip, per_edge):
    return for_each_head(load(edge_rows, edge, strip, sum_of_heads(per_edge)), per_edge)


@helper
def _add_edge_product(scores, node_rows, edge_rows, node, edge, head, heads, per_edge):
    """Adds each head's dot product of a node's row with an edge's features."""
    if node_rows is not None:
        products = per_edge
        for strip in range(edge_rows.shape[1]):
            row = _edge_row(edge_rows, edge, strip, per_edge)
            products += load(node_rows, node, strip * heads + head, per_edge) * row
        scores += head_sums(products)
    return scores


@helper
def _add_scaled_row(tile, factors, node_rows, node, place):
    if node_rows is not None:
        tile += factors * load(node_rows, node, place, tile)
    return tile


def forward(
    first, last, incoming, incoming_starts, queries, keys, values, vector, edge_features, edge_kernel, edge_rows,
    edge_queries, score_bias, weights, gates, dropout_key, threshold, gain, slope, per_head, per_key, per_value,
    per_edge, key_strips, value_strips, alpha, out, edge_sums,
):  # fmt: skip
    heads = alpha.shape[1]
    messages = _either(values, keys)
    for node in range(first, last):
        for head in range(0, heads, count_heads(per_head)):
            start, stop = incoming_starts[node], incoming_starts[node + 1]

            highest = per_head - np.inf
            for slot in range(start, stop):
                sender, edge = pair(incoming, slot)
                fetch_ahead(alpha, incoming, slot, EDGE, head, per_head)
                products = per_key
                for strip in _strips(head, key_strips):
                    fetch_ahead(keys, incoming, slot, NODE, strip, per_key)
                    query, key = load(queries, node, strip, per_key), load(keys, sender, strip, per_key)
                    if vector is None:
                        products += query * key
                    else:
                        hidden = _add_edge_term(query + key, edge_features, edge_kernel, edge, strip)
                        leaky = maximum(hidden, per_key) + slope * minimum(per_key, hidden)  # cheaper than a selection
                        products += load(vector, 0, strip, per_key) * leaky
                score = head_sums(products)
                score = _add_edge_product(score, edge_queries, edge_rows, node, edge, head, heads, per_edge)
                if score_bias is not None:
                    score += load(score_bias, edge, head, per_head)
                store(alpha, edge, head, score)
                if gates is not None:
                    prefetch_row(gates, later(incoming, slot)[EDGE])
                    score = where_positive(per_head + gates[edge], score, highest)
                highest = maximum(score, highest)

            mass = per_head
            for block in range(start, stop, BLOCK):
                block_mass = per_head
                for slot in range(block, min(block + BLOCK, stop)):
                    _, edge = pair(incoming, slot)
                    excess = load(alpha, edge, head, per_head) - highest
                    share = exp(excess if gates is None else minimum(per_head + MOST_EXCESS, excess))
                    store(alpha, edge, head, share)
                    block_mass += weigh(share, gates, edge)
                mass += block_mass
            scale = 1 / maximum(1 + per_head, mass)  # the mass is at least 1 unless there is no edge
            if gates is not None:
                scale = where_positive(mass, 1 / maximum(per_head + LEAST_MASS, mass), mass)

            for strip in _strips(head, value_strips):
                received = per_value
                for block in range(start, stop, BLOCK):
                    block_received = per_value
                    for slot in range(block, min(block + BLOCK, stop)):
                        sender, edge = pair(incoming, slot)
                        if values is not None:
                            fetch_ahead(values, incoming, slot, NODE, strip, per_value)
                        share = load(alpha, edge, head, per_head)
                        if _is_first(strip, head, value_strips):
                            share *= scale
                            store(alpha, edge, head, share)
                        share = weigh(drop(share, dropout_key, threshold, gain, edge * heads + head), weights, edge)
                        block_received += weigh(share, gates, edge) * load(messages, sender, strip, per_value)
                    received += block_received
                store(out, node, strip, received)

            if edge_sums is not None:
                for strip in range(edge_rows.shape[1]):
                    summed = per_edge
                    for block in range(start, stop, BLOCK):
                        block_summed = per_edge
                        for slot in range(block, min(block + BLOCK, stop)):
                            _, edge = pair(incoming, slot)
                            share = weigh(load(alpha, edge, head, per_head), gates, edge)
                            share = weigh(drop(share, dropout_key, threshold, gain, edge * heads + head), weights, edge)
                            block_summed += share * _edge_row(edge_rows, edge, strip, per_edge)
                        summed += block_summed
                    store(edge_sums, node, strip * heads + head, summed)


def backward_to_receivers(
    first, last, incoming, incoming_starts, queries, keys, values, vector, edge_features, edge_kernel, edge_rows,
    edge_queries, weights, gates, dropout_key, threshold, gain, slope, per_head, per_key, per_value, per_edge,
    key_strips, value_strips, alpha, d_out, d_edge_sums, d_alpha, notes, d_queries, d_vector, d_edge_features,
    d_edge_kernel, d_edge_rows, d_edge_queries, d_weights, d_gates,
):  # fmt: skip
    """Fills `notes`, `d_queries` and `d_edge_queries`, and adds to the other gradients.

    An edge's notes are all that its sender needs, in one place: the gradient of each head's score, then each head's
    factor of the message, then for an additive score the signs of `hidden`, the argument of LeakyReLU. The signs spare
    the senders a second gather of whole rows.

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
                fetch_ahead(alpha, incoming, slot, EDGE, head, per_head)
                _fetch_notes(notes, incoming, slot, head)
                products = per_value
                for strip in _strips(head, value_strips):
                    fetch_ahead(messages, incoming, slot, NODE, strip, per_value)
                    products += load(d_out, node, strip, per_value) * load(messages, sender, strip, per_value)
                d_share = head_sums(products)
                d_share = _add_edge_product(d_share, d_edge_sums, edge_rows, node, edge, head, heads, per_edge)
                share = weigh(load(alpha, edge, head, per_head), gates, edge)
                factor = drop(per_head + ONE, dropout_key, threshold, gain, edge * heads + head)
                d_share *= factor
                if weights is not None:
                    d_weights[edge] += total(share * d_share)
                    d_share *= weights[edge]
                if d_alpha is not None:
                    d_share += load(d_alpha, edge, head, per_head)
                store(notes, edge, head, d_share)
                store(notes, edge, heads + head, weigh(factor * share, weights, edge))
                expected += share * d_share

            for strip in _strips(head, key_strips):
                a, query = per_key, load(queries, node, strip, per_key)
                if vector is not None:
                    a = load(vector, 0, strip, per_key)
                d_query, d_a = per_key, per_key  # gradients of `hidden` lack their factor of `a` until they are stored
                for slot in range(start, stop):
                    sender, edge = pair(incoming, slot)
                    if values is not None:
                        fetch_ahead(keys, incoming, slot, NODE, strip, per_key)
                    d_score, key = load(notes, edge, head, per_head), load(keys, sender, strip, per_key)
                    if _is_first(strip, head, key_strips):
                        d_score = load(alpha, edge, head, per_head) * (d_score - expected)
                        if d_gates is not None:
                            d_gates[edge] += total(d_score)
                        d_score = weigh(d_score, gates, edge)
                        store(notes, edge, head, d_score)
                    if vector is None:
                        d_query += d_score * key
                        continue
                    hidden = _add_edge_term(query + key, edge_features, edge_kernel, edge, strip)
                    store_signs(notes, edge, 2 * heads, strip // count_heads(per_key), hidden)
                    d_query += where_positive(hidden, d_score, 0)
                    if edge_features is not None:
                        d_hidden = where_positive(hidden, d_score, slope * d_score)
                        for feature in range(edge_features.shape[1]):
                            row = load(edge_kernel, feature, strip, per_key)
                            d_row = edge_features[edge, feature] * d_hidden
                            if d_edge_features is not None:
                                d_edge_features[edge, feature] += total(head_sums(a * d_hidden * row))
                            add_to(d_edge_kernel, feature, strip, a * d_row)
                            d_a += d_row * row
                if vector is not None:
                    d_query *= ONE - slope  # LeakyReLU's linear part adds nothing: its scores' gradients sum to zero
                    add_to(d_vector, 0, strip, d_a + d_query * query)
                    d_query *= a
                store(d_queries, node, strip, d_query)

            if edge_queries is not None:
                for strip in range(edge_rows.shape[1]):
                    d_edge_query = per_edge
                    for slot in range(start, stop):
                        _, edge = pair(incoming, slot)
                        d_edge_query += load(notes, edge, head, per_head) * _edge_row(edge_rows, edge, strip, per_edge)
                    store(d_edge_queries, node, strip * heads + head, d_edge_query)

            if d_edge_rows is not None:
                for slot in range(start, stop):
                    _, edge = pair(incoming, slot)
                    d_score, factor = load(notes, edge, head, per_head), load(notes, edge, heads + head, per_head)
                    for strip in range(d_edge_rows.shape[1]):
                        by_head = _add_scaled_row(per_edge, d_score, edge_queries, node, strip * heads + head)
                        by_head = _add_scaled_row(by_head, factor, d_edge_sums, node, strip * heads + head)
                        add_to(d_edge_rows, edge, strip, sum_of_heads(by_head))


def backward_to_senders(
    first, last, outgoing, outgoing_starts, queries, keys, vector, slope, per_head, per_key, per_value, key_strips,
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
                    fetch_ahead(d_out, outgoing, slot, NODE, strip, per_value)
                    _fetch_notes(notes, outgoing, slot, strip)
                    d_value += load(notes, edge, heads + head, per_head) * load(d_out, receiver, strip, per_value)
                store(_either(d_values, d_keys), node, strip, d_value)

            for strip in _strips(head, key_strips):
                d_key, d_linear, number = per_key, per_head, strip // count_heads(per_key)
                for slot in range(start, stop):
                    receiver, edge = pair(outgoing, slot)
                    d_score = load(notes, edge, head, per_head)
                    if vector is None:
                        fetch_ahead(queries, outgoing, slot, NODE, strip, per_key)
                        d_key += d_score * load(queries, receiver, strip, per_key)
                    else:
                        d_key = add_where_stored(notes, edge, 2 * heads, number, d_key, d_score)
                        d_linear += d_score
                if vector is not None:
                    d_key = (ONE - slope) * d_key + slope * d_linear
                    add_to(d_vector, 0, strip, d_key * load(keys, node, strip, per_key))
                    d_key *= load(vector, 0, strip, per_key)
                store(d_keys, node, strip, d_key + load(d_keys, node, strip, per_key) if d_values is None else d_key)
