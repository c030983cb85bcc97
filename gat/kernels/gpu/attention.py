"""Attention over each node's edges on a GPU. `cpu.attention` has the equations and the same three passes.

A program takes a group of heads and one task: a node, or a piece of a hub (see `hubs`). It walks those edges a block
at a time. It is the only writer of their rows and of the task's, so there are no atomics and results repeat exactly.

An argument that is None is compiled out. `values` of None means `keys`. With no `queries` there is no score and no
softmax, which leaves the weighted sum in `forward`, and its weights' gradient in `backward_to_receivers`.
Edge features come either with their kernel, or already multiplied by it, as `edge_terms`.
"""

# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: N803
import triton
import triton.language as tl

from gat.kernels import hashing
from gat.kernels.gpu.hubs import LOWEST, WARP, find_padding, find_task, sum_of_pieces
from gat.kernels.gpu.tiles import clear, load, next_edges, store, this_program

STEP, FIRST, SECOND = tl.constexpr(hashing.STEP), tl.constexpr(hashing.FIRST), tl.constexpr(hashing.SECOND)


@triton.jit
def _drop(shares, dropout_key, threshold, gain, elements):
    if dropout_key is not None:
        key = tl.load(dropout_key)
        x = elements * STEP + key
        x = ((x ^ ((x >> 16) & 0xFFFF)) * FIRST) ^ key
        x = (x ^ ((x >> 15) & 0x1FFFF)) * SECOND
        shares = tl.where(((x >> 8) & 0xFFFFFF) >= threshold, shares * gain, 0.0)
    return shares


@triton.jit
def _weigh(shares, weights, head_weights, edges, live, heads, H: tl.constexpr):
    if weights is not None:
        shares *= tl.load(weights + edges, mask=live, other=0.0)
    if head_weights is not None:
        shares *= load(head_weights, edges, live, heads, H, 1, 1)
    return shares


@triton.jit
def _hidden(
    query, key, edge_terms, edge_features, edge_kernel, edges, live, heads,
    H: tl.constexpr, K: tl.constexpr, D: tl.constexpr, K_LANES: tl.constexpr,
):  # fmt: skip
    hidden = query + key
    if edge_terms is not None:
        hidden += load(edge_terms, edges, live, heads, H, K, K_LANES)
    if edge_features is not None:
        for feature in range(D):
            column = tl.load(edge_features + edges.to(tl.int64) * D + feature, mask=live, other=0.0)
            hidden += column * load(edge_kernel, feature, True, heads, H, K, K_LANES)
    return hidden


@triton.jit
def _leak(x, hidden, slope):
    """x times LeakyReLU's derivative at `hidden`."""
    return tl.where(hidden > 0, x, slope * x)


@triton.jit
def forward(
    pairs, starts, queries, keys, values, vector, edge_terms, edge_features, edge_kernel, score_bias,
    weights, head_weights, dropout_key, alpha, out, piece_out, piece_top, piece_total,
    num_nodes, num_others, num_edges, num_pieces, piece_size, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, U: tl.constexpr, D: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, U_LANES: tl.constexpr,
):  # fmt: skip
    task, _, heads = this_program(H, HEADS)
    node, start, stop, is_whole, is_piece, _, _ = find_task(starts, task, num_nodes, num_edges, num_pieces, piece_size)
    if queries is not None:
        a = load(vector, 0, True, heads, H, K, K_LANES)
        query = load(queries, node, is_whole | is_piece, heads, H, K, K_LANES)
        # An online softmax for each of the block's rows, so that the loop sums nothing across rows.
        highest = tl.full((EDGES, HEADS, 1), LOWEST, tl.float32)
        mass = tl.zeros((EDGES, HEADS, 1), tl.float32)

    received = tl.zeros((EDGES, HEADS, U_LANES), tl.float32)
    for first in range(start, stop, EDGES):
        senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, EDGES)
        message = load(keys if values is None else values, senders, live, heads, H, U, U_LANES)
        if queries is None:
            shares = tl.full((EDGES, HEADS, 1), 1.0, tl.float32)
        else:
            key = message if values is None else load(keys, senders, live, heads, H, K, K_LANES)
            hidden = _hidden(query, key, edge_terms, edge_features, edge_kernel, edges, live, heads, H, K, D, K_LANES)
            scores = tl.sum(a * _leak(hidden, hidden, slope), 2, keep_dims=True)
            if score_bias is not None:
                scores += load(score_bias, edges, live, heads, H, 1, 1)
            store(alpha, edges, live, heads, H, 1, 1, scores)

            raised = tl.where(live, tl.maximum(highest, scores), highest)
            decay, shares = tl.exp(highest - raised), tl.exp(tl.where(live, scores - raised, float("-inf")))
            highest, mass, received = raised, mass * decay + shares, received * decay
        shares = _drop(shares, dropout_key, threshold, gain, edges * H + heads)
        received += _weigh(shares, weights, head_weights, edges, live, heads, H) * message

    if queries is None:
        result = tl.sum(received, 0, keep_dims=True)
    else:
        top = tl.max(highest, 0, keep_dims=True)
        decay = tl.exp(highest - top)
        total = tl.sum(mass * decay, 0, keep_dims=True)
        scale = 1 / tl.where(total == 0, 1.0, total)
        result = tl.sum(received * decay, 0, keep_dims=True) * scale
        store(piece_top, task, is_piece, heads, H, 1, 1, top)
        store(piece_total, task, is_piece, heads, H, 1, 1, total)
    store(out, node, is_whole, heads, H, U, U_LANES, result)
    store(piece_out, task, is_piece, heads, H, U, U_LANES, result)

    if queries is not None:
        tl.debug_barrier()  # other threads of this program wrote the scores
        for first in range(start, stop, 8 * EDGES):
            _senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, 8 * EDGES)
            scores = load(alpha, edges, live, heads, H, 1, 1)
            tl.debug_barrier()  # several threads may read a score that one of them overwrites
            store(alpha, edges, live, heads, H, 1, 1, tl.exp(tl.minimum(scores - top, 0.0)) * scale)
        padding_start, padding_stop = find_padding(starts, task, num_nodes, num_edges, piece_size)
        clear(alpha, padding_start, padding_stop, heads, H, 1, 1, WARP)


@triton.jit
def _edge_gradients(
    d_hidden, edge_features, edge_kernel, d_edge_features, d_edge_kernel, edges, live, row, group, heads,
    H: tl.constexpr, K: tl.constexpr, D: tl.constexpr, GROUPS: tl.constexpr, K_LANES: tl.constexpr,
):  # fmt: skip
    """Fills this group's part of `d_edge_features`, and adds to this program's row of `d_edge_kernel`.

    That sum is kept in memory, because D tiles would not fit in the registers.
    """
    for feature in range(D):
        places = edges.to(tl.int64) * D + feature
        products = d_hidden * load(edge_kernel, feature, True, heads, H, K, K_LANES)
        d_column = tl.sum(tl.sum(products, 2, keep_dims=True), 1, keep_dims=True)
        store(d_edge_features, places, live, group, GROUPS, 1, 1, d_column)

        column = tl.load(edge_features + places, mask=live, other=0.0)
        so_far = load(d_edge_kernel, row * D + feature, True, heads, H, K, K_LANES)
        so_far += tl.sum(column * d_hidden, 0, keep_dims=True)
        tl.debug_barrier()
        store(d_edge_kernel, row * D + feature, True, heads, H, K, K_LANES, so_far)


@triton.jit
def backward_to_receivers(
    pairs, starts, queries, keys, values, vector, edge_terms, edge_features, edge_kernel, weights, dropout_key, alpha,
    d_out, d_alpha, d_scores, d_queries, d_vector, d_edge_terms, d_edge_features, d_edge_kernel, d_weights,
    piece_mean, piece_d_queries,
    num_nodes, num_others, num_edges, num_pieces, piece_size, num_tasks, num_programs, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, U: tl.constexpr, D: tl.constexpr, GROUPS: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, U_LANES: tl.constexpr, FINISH_HUBS: tl.constexpr,
):  # fmt: skip
    """Each program takes every `num_programs`-th task, and has a row of `d_vector` and `d_edge_kernel` to itself.

    A node's edges are walked twice, and the second walk needs a mean from the first. A hub's mean comes from all of
    its pieces, so they make their second walk in another launch, with `FINISH_HUBS`.
    """
    row, group, heads = this_program(H, HEADS)
    if queries is not None:
        a = load(vector, 0, True, heads, H, K, K_LANES)
        d_a = load(d_vector, row, FINISH_HUBS, heads, H, K, K_LANES)
    if edge_features is not None and not FINISH_HUBS:
        for feature in range(D):
            store(d_edge_kernel, row * D + feature, True, heads, H, K, K_LANES, tl.zeros((1, 1, 1), tl.float32))

    for task in range(row, num_tasks, num_programs):
        node, start, stop, is_whole, is_piece, first_piece, end_piece = find_task(
            starts, task, num_nodes, num_edges, num_pieces, piece_size
        )
        if FINISH_HUBS:
            mean = sum_of_pieces(piece_mean, first_piece, end_piece, heads, H, HEADS)
        else:
            upstream = load(d_out, node, is_whole | is_piece, heads, H, U, U_LANES)
            expected = tl.zeros((EDGES, HEADS, 1), tl.float32)
            for first in range(start, stop, EDGES):
                senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, EDGES)
                message = load(keys if values is None else values, senders, live, heads, H, U, U_LANES)
                d_shares = tl.sum(upstream * message, 2, keep_dims=True)
                d_shares = _drop(d_shares, dropout_key, threshold, gain, edges * H + heads)
                if queries is None:
                    store(d_weights, edges, live, heads, H, 1, 1, d_shares)
                else:
                    shares = load(alpha, edges, live, heads, H, 1, 1)
                    if weights is not None:
                        store(d_weights, edges, live, heads, H, 1, 1, shares * d_shares)
                    d_shares = _weigh(d_shares, weights, None, edges, live, heads, H)
                    if d_alpha is not None:
                        d_shares += load(d_alpha, edges, live, heads, H, 1, 1)
                    store(d_scores, edges, live, heads, H, 1, 1, d_shares)
                    expected += shares * d_shares
            mean = tl.sum(expected, 0, keep_dims=True)
            if queries is not None:
                store(piece_mean, task, is_piece, heads, H, 1, 1, mean)
            stop = tl.where(is_piece, start, stop)

            padding_start, padding_stop = find_padding(starts, task, num_nodes, num_edges, piece_size)
            clear(d_scores, padding_start, padding_stop, heads, H, 1, 1, WARP)
            clear(d_weights, padding_start, padding_stop, heads, H, 1, 1, WARP)
            clear(d_edge_terms, padding_start, padding_stop, heads, H, K, K_LANES, EDGES)
            clear(d_edge_features, padding_start * D, padding_stop * D, group, GROUPS, 1, 1, WARP)

        if queries is not None:
            tl.debug_barrier()  # other threads of this program wrote `d_scores`
            query = load(queries, node, is_whole | is_piece, heads, H, K, K_LANES)
            d_query = tl.zeros((EDGES, HEADS, K_LANES), tl.float32)
            d_task_a = tl.zeros((EDGES, HEADS, K_LANES), tl.float32)
            for first in range(start, stop, EDGES):
                senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, EDGES)
                key = load(keys, senders, live, heads, H, K, K_LANES)
                hidden = _hidden(
                    query, key, edge_terms, edge_features, edge_kernel, edges, live, heads, H, K, D, K_LANES
                )
                shares = load(alpha, edges, live, heads, H, 1, 1)
                d_score = shares * (load(d_scores, edges, live, heads, H, 1, 1) - mean)
                d_hidden = _leak(d_score, hidden, slope)  # but for a factor of `a`
                d_query += d_hidden
                d_task_a += d_hidden * hidden
                tl.debug_barrier()  # which also ends the last block's writes to `d_edge_kernel`
                store(d_scores, edges, live, heads, H, 1, 1, d_score)
                if edge_terms is not None:
                    store(d_edge_terms, edges, live, heads, H, K, K_LANES, a * d_hidden)
                if edge_features is not None:
                    _edge_gradients(
                        a * d_hidden, edge_features, edge_kernel, d_edge_features, d_edge_kernel,
                        edges, live, row, group, heads, H, K, D, GROUPS, K_LANES,
                    )  # fmt: skip
            result = a * tl.sum(d_query, 0, keep_dims=True)
            if FINISH_HUBS:
                store(piece_d_queries, task, is_piece, heads, H, K, K_LANES, result)
            else:
                store(d_queries, node, is_whole, heads, H, K, K_LANES, result)
            d_a += tl.sum(d_task_a, 0, keep_dims=True)

    if queries is not None:
        store(d_vector, row, True, heads, H, K, K_LANES, d_a)


@triton.jit
def backward_to_senders(
    pairs, starts, queries, keys, vector, edge_terms, edge_features, edge_kernel, weights, dropout_key, alpha,
    d_out, d_scores, d_keys, d_values, piece_d_keys, piece_d_values,
    num_nodes, num_others, num_edges, num_pieces, piece_size, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, U: tl.constexpr, D: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, U_LANES: tl.constexpr,
):  # fmt: skip
    task, _, heads = this_program(H, HEADS)
    node, start, stop, is_whole, is_piece, _, _ = find_task(starts, task, num_nodes, num_edges, num_pieces, piece_size)
    key = load(keys, node, is_whole | is_piece, heads, H, K, K_LANES)

    d_key = tl.zeros((EDGES, HEADS, K_LANES), tl.float32)
    d_value = tl.zeros((EDGES, HEADS, U_LANES), tl.float32)
    for first in range(start, stop, EDGES):
        receivers, edges, live = next_edges(pairs, first, stop, num_others, num_edges, EDGES)
        query = load(queries, receivers, live, heads, H, K, K_LANES)
        upstream = load(d_out, receivers, live, heads, H, U, U_LANES)
        d_score = load(d_scores, edges, live, heads, H, 1, 1)
        shares = _drop(load(alpha, edges, live, heads, H, 1, 1), dropout_key, threshold, gain, edges * H + heads)
        hidden = _hidden(query, key, edge_terms, edge_features, edge_kernel, edges, live, heads, H, K, D, K_LANES)
        d_key += _leak(d_score, hidden, slope)
        d_value += _weigh(shares, weights, None, edges, live, heads, H) * upstream

    to_keys = load(vector, 0, True, heads, H, K, K_LANES) * tl.sum(d_key, 0, keep_dims=True)
    to_values = tl.sum(d_value, 0, keep_dims=True)
    if d_values is None:
        to_keys += to_values
    else:
        store(d_values, node, is_whole, heads, H, U, U_LANES, to_values)
        store(piece_d_values, task, is_piece, heads, H, U, U_LANES, to_values)
    store(d_keys, node, is_whole, heads, H, K, K_LANES, to_keys)
    store(piece_d_keys, task, is_piece, heads, H, K, K_LANES, to_keys)
