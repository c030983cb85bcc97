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
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
import numpy as np

from gat.kernels.cpu.runtime import helper, kernel
from gat.kernels.cpu.simd import (
    count_heads,
    count_lanes,
    exp,
    head_sums,
    kept,
    load,
    maximum,
    pair,
    prefetch,
    store,
    total,
    where_positive,
)

# Sums run in blocks of edges, so that a hub's last messages are not lost to rounding.
BLOCK = 512
NODE, EDGE = 0, 1  # the columns of `pairs`


@helper
def _fetch_ahead(array, pairs, slot, end, head, like):
    """Prefetches the row of a later edge, or of its node. The less work an edge is, the further ahead."""
    ahead = min(16, max(4, 1024 // count_lanes(like)))
    prefetch(array, pair(pairs, min(slot + ahead, len(pairs) - 1))[end], head, like)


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


@kernel
def forward(
    first, last, incoming, incoming_starts, queries, keys, values, vector, edge_features, edge_kernel,
    score_bias, weights, dropout_key, threshold, gain, slope, per_head, per_key, per_value, alpha, out,
):  # fmt: skip
    heads = keys.shape[1]
    messages = _either(values, keys)
    for head in range(0, heads, count_heads(per_head)):
        a = load(vector, 0, head, per_key)
        for node in range(first, last):
            start, stop = incoming_starts[node], incoming_starts[node + 1]
            query = load(queries, node, head, per_key)

            highest = per_head - np.inf
            for slot in range(start, stop):
                sender, edge = pair(incoming, slot)
                _fetch_ahead(keys, incoming, slot, NODE, head, per_key)
                _fetch_ahead(alpha, incoming, slot, EDGE, head, per_head)
                hidden = query + load(keys, sender, head, per_key)
                hidden = _add_edge_term(hidden, edge_features, edge_kernel, edge, head)
                score = head_sums(a * where_positive(hidden, hidden, slope * hidden))
                if score_bias is not None:
                    score += load(score_bias, edge, head, per_head)
                store(alpha, edge, head, score)
                highest = maximum(score, highest)

            mass, received = per_head, per_value
            for block in range(start, stop, BLOCK):
                block_mass, block_received = per_head, per_value
                for slot in range(block, min(block + BLOCK, stop)):
                    sender, edge = pair(incoming, slot)
                    if values is not None:
                        _fetch_ahead(values, incoming, slot, NODE, head, per_value)
                    share = exp(load(alpha, edge, head, per_head) - highest)
                    store(alpha, edge, head, share)
                    block_mass += share
                    share = _weigh(_drop(share, dropout_key, threshold, gain, edge * heads + head), weights, edge)
                    block_received += share * load(messages, sender, head, per_value)
                mass += block_mass
                received += block_received

            scale = 1 / maximum(1 + per_head, mass)  # the mass is at least 1 unless there is no edge
            store(out, node, head, received * scale)
            for slot in range(start, stop):
                edge = pair(incoming, slot)[EDGE]
                store(alpha, edge, head, load(alpha, edge, head, per_head) * scale)


@kernel
def backward_to_receivers(
    first, last, incoming, incoming_starts, queries, keys, values, vector, edge_features, edge_kernel,
    weights, dropout_key, threshold, gain, slope, per_head, per_key, per_value, alpha, d_out, d_alpha,
    d_scores, d_queries, d_vector, d_edge_features, d_edge_kernel, d_weights,
):  # fmt: skip
    """Fills `d_scores` and `d_queries`, and adds to the other gradients."""
    heads = keys.shape[1]
    messages = _either(values, keys)
    for head in range(0, heads, count_heads(per_head)):
        a = load(vector, 0, head, per_key)
        for node in range(first, last):
            start, stop = incoming_starts[node], incoming_starts[node + 1]
            upstream = load(d_out, node, head, per_value)

            expected = per_head  # the mean gradient of alpha, which the softmax subtracts
            for slot in range(start, stop):
                sender, edge = pair(incoming, slot)
                _fetch_ahead(messages, incoming, slot, NODE, head, per_value)
                _fetch_ahead(alpha, incoming, slot, EDGE, head, per_head)
                _fetch_ahead(d_scores, incoming, slot, EDGE, head, per_head)
                share = load(alpha, edge, head, per_head)
                d_share = head_sums(upstream * load(messages, sender, head, per_value))
                d_share = _drop(d_share, dropout_key, threshold, gain, edge * heads + head)
                if weights is not None:
                    d_weights[edge] += total(share * d_share)
                    d_share *= weights[edge]
                if d_alpha is not None:
                    d_share += load(d_alpha, edge, head, per_head)
                store(d_scores, edge, head, d_share)
                expected += share * d_share

            query = load(queries, node, head, per_key)
            d_query, d_a = per_key, per_key
            for slot in range(start, stop):
                sender, edge = pair(incoming, slot)
                if values is not None:
                    _fetch_ahead(keys, incoming, slot, NODE, head, per_key)
                d_score = load(alpha, edge, head, per_head) * (load(d_scores, edge, head, per_head) - expected)
                store(d_scores, edge, head, d_score)
                hidden = query + load(keys, sender, head, per_key)
                hidden = _add_edge_term(hidden, edge_features, edge_kernel, edge, head)
                d_hidden = where_positive(hidden, d_score, slope * d_score)  # but for a factor of `a`
                d_query += d_hidden
                d_a += d_hidden * hidden
                if edge_features is not None:
                    d_hidden *= a
                    for feature in range(edge_features.shape[1]):
                        row = load(edge_kernel, feature, head, per_key)
                        d_edge_features[edge, feature] += total(head_sums(d_hidden * row))
                        d_row = load(d_edge_kernel, feature, head, per_key)
                        store(d_edge_kernel, feature, head, d_row + edge_features[edge, feature] * d_hidden)
            store(d_queries, node, head, a * d_query)
            store(d_vector, 0, head, load(d_vector, 0, head, per_key) + d_a)


@kernel
def backward_to_senders(
    first, last, outgoing, outgoing_starts, queries, keys, vector, edge_features, edge_kernel, weights,
    dropout_key, threshold, gain, slope, per_head, per_key, per_value, alpha, d_out, d_scores, d_keys, d_values,
):  # fmt: skip
    heads = keys.shape[1]
    for head in range(0, heads, count_heads(per_head)):
        a = load(vector, 0, head, per_key)
        for node in range(first, last):
            start, stop = outgoing_starts[node], outgoing_starts[node + 1]

            # Two loops, so that the tiles of each fit the registers.
            key, d_key = load(keys, node, head, per_key), per_key
            for slot in range(start, stop):
                receiver, edge = pair(outgoing, slot)
                _fetch_ahead(queries, outgoing, slot, NODE, head, per_key)
                _fetch_ahead(d_scores, outgoing, slot, EDGE, head, per_head)
                hidden = load(queries, receiver, head, per_key) + key
                hidden = _add_edge_term(hidden, edge_features, edge_kernel, edge, head)
                d_score = load(d_scores, edge, head, per_head)
                d_key += where_positive(hidden, d_score, slope * d_score)

            d_value = per_value
            for slot in range(start, stop):
                receiver, edge = pair(outgoing, slot)
                _fetch_ahead(d_out, outgoing, slot, NODE, head, per_value)
                _fetch_ahead(alpha, outgoing, slot, EDGE, head, per_head)
                share = _drop(load(alpha, edge, head, per_head), dropout_key, threshold, gain, edge * heads + head)
                d_value += _weigh(share, weights, edge) * load(d_out, receiver, head, per_value)

            if d_values is None:
                store(d_keys, node, head, a * d_key + d_value)
            else:
                store(d_keys, node, head, a * d_key)
                store(d_values, node, head, d_value)


@kernel
def weighted_sum(first, last, pairs, starts, values, weights, dropout_key, threshold, gain, per_head, per_value, out):
    """out[i] = Σ dropout · weights[e] · values[j]. Over the reversed edges it is its own gradient."""
    heads = values.shape[1]
    for head in range(0, heads, count_heads(per_head)):
        for node in range(first, last):
            received = per_value
            for slot in range(starts[node], starts[node + 1]):
                other, edge = pair(pairs, slot)
                share = _drop(per_head + weights[edge], dropout_key, threshold, gain, edge * heads + head)
                received += share * load(values, other, head, per_value)
            store(out, node, head, received)


@kernel
def weight_gradients(
    first, last, pairs, starts, values, dropout_key, threshold, gain, per_head, per_value, d_out, d_weights
):
    """Adds the gradient of `weighted_sum` to `d_weights`."""
    heads = values.shape[1]
    for head in range(0, heads, count_heads(per_head)):
        for node in range(first, last):
            upstream = load(d_out, node, head, per_value)
            for slot in range(starts[node], starts[node + 1]):
                other, edge = pair(pairs, slot)
                products = head_sums(upstream * load(values, other, head, per_value))
                d_weights[edge] += total(_drop(products, dropout_key, threshold, gain, edge * heads + head))
