"""Attention over each node's edges on a GPU. `ops.attention.Terms` has the equations.

A program takes a group of heads and one task: a node, or a piece of a hub (see `hubs`). It walks those edges a block
at a time. It is the only writer of their rows and of the task's, so there are no atomics and results repeat exactly.

An argument that is None is compiled out. `values` of None means `keys`. With no `queries` there is no score and no
softmax, which leaves the weighted sum in `forward`, and its weights' gradient in `backward_to_receivers`.
The score is additive where there is a `vector`, and else a dot product.

An additive score takes the edge features with their `edge_kernel`, or already multiplied by it, as `edge_terms`.
`edge_queries` and `edge_sums` meet an edge's features as one row, of D numbers.

With `gates`, the forward pass keeps `alpha` without them: see `kernels.gates`. The backward passes get that as
`ungated`, and its product with the gates as `alpha`.
"""

# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: N803
import triton
import triton.language as tl

from gat.kernels.gpu.hubs import LOWEST, WARP, find_padding, find_task, inverse_of, share_of, sum_of_pieces
from gat.kernels.gpu.tiles import clear, load, next_edges, store, this_program
from gat.kernels.gpu.walking import drop, edge_rows, hidden_of, leak, weigh


@triton.jit
def forward(
    pairs, starts, queries, keys, values, vector, edge_terms, edge_features, edge_kernel, edge_queries, score_bias,
    weights, head_weights, gates, dropout_key, alpha, out, edge_sums,
    piece_out, piece_edge_sums, piece_top, piece_total,
    num_nodes, num_others, num_edges, num_pieces, piece_size, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, U: tl.constexpr, D: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, U_LANES: tl.constexpr, D_LANES: tl.constexpr,
):  # fmt: skip
    task, heads = this_program(H, HEADS)
    node, start, stop, is_whole, is_piece, _, _ = find_task(starts, task, num_nodes, num_edges, num_pieces, piece_size)
    if vector is not None:
        a = load(vector, 0, True, heads, H, K, K_LANES)
    if edge_queries is not None:
        edge_query = load(edge_queries, node, is_whole | is_piece, heads, H, D, D_LANES)
    if edge_sums is not None:
        summed = tl.zeros((EDGES, HEADS, D_LANES), tl.float32)
    if queries is not None:
        query = load(queries, node, is_whole | is_piece, heads, H, K, K_LANES)
        # An online softmax for each of the block's rows, so that the loop sums nothing across rows.
        highest = tl.full((EDGES, HEADS, 1), LOWEST, tl.float32)
        mass = tl.zeros((EDGES, HEADS, 1), tl.float32)

    received = tl.zeros((EDGES, HEADS, U_LANES), tl.float32)
    for first in range(start, stop, EDGES):
        senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, EDGES)
        message = load(keys if values is None else values, senders, live, heads, H, U, U_LANES)
        if edge_queries is not None or edge_sums is not None:
            features = edge_rows(edge_features, edges, live, D, D_LANES)
        if queries is None:
            shares = tl.full((EDGES, HEADS, 1), 1.0, tl.float32)
        else:
            key = message if values is None else load(keys, senders, live, heads, H, K, K_LANES)
            if vector is None:
                scores = tl.sum(query * key, 2, keep_dims=True)
            else:
                hidden = hidden_of(
                    query, key, edge_terms, edge_features, edge_kernel, edges, live, heads, H, K, D, K_LANES
                )
                scores = tl.sum(a * leak(hidden, hidden, slope), 2, keep_dims=True)
            if edge_queries is not None:
                scores += tl.sum(edge_query * features, 2, keep_dims=True)
            if score_bias is not None:
                scores += load(score_bias, edges, live, heads, H, 1, 1)
            store(alpha, edges, live, heads, H, 1, 1, scores)

            is_open = live
            if gates is not None:
                gate = tl.load(gates + edges, mask=live, other=0.0)
                is_open = gate > 0
            raised = tl.where(is_open, tl.maximum(highest, scores), highest)
            decay, shares = tl.exp(highest - raised), tl.exp(tl.where(is_open, scores - raised, float("-inf")))
            if gates is not None:
                shares *= gate
            highest, mass, received = raised, mass * decay + shares, received * decay
        shares = drop(shares, dropout_key, threshold, gain, edges * H + heads)
        shares = weigh(shares, weights, head_weights, edges, live, heads, H)
        received += shares * message
        if edge_sums is not None:
            summed = summed * decay + shares * features

    if queries is None:
        result = tl.sum(received, 0, keep_dims=True)
    else:
        top = tl.max(highest, 0, keep_dims=True)
        decay = tl.exp(highest - top)
        total = tl.sum(mass * decay, 0, keep_dims=True)
        scale = inverse_of(total)
        result = tl.sum(received * decay, 0, keep_dims=True) * scale
        store(piece_top, task, is_piece, heads, H, 1, 1, top)
        store(piece_total, task, is_piece, heads, H, 1, 1, total)
    store(out, node, is_whole, heads, H, U, U_LANES, result)
    store(piece_out, task, is_piece, heads, H, U, U_LANES, result)
    if edge_sums is not None:
        edge_sum = tl.sum(summed * decay, 0, keep_dims=True) * scale
        store(edge_sums, node, is_whole, heads, H, D, D_LANES, edge_sum)
        store(piece_edge_sums, task, is_piece, heads, H, D, D_LANES, edge_sum)

    if queries is not None:
        tl.debug_barrier()  # other threads of this program wrote the scores
        for first in range(start, stop, 8 * EDGES):
            _senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, 8 * EDGES)
            scores = load(alpha, edges, live, heads, H, 1, 1)
            tl.debug_barrier()  # several threads may read a score that one of them overwrites
            store(alpha, edges, live & is_whole, heads, H, 1, 1, share_of(scores, top, scale))
        padding_start, padding_stop = find_padding(starts, task, num_nodes, num_edges, piece_size)
        clear(alpha, padding_start, padding_stop, heads, H, 1, 1, WARP)


@triton.jit
def _add_to_edge_kernel(
    d_hidden, edge_features, d_edge_kernel, edges, live, row, heads,
    H: tl.constexpr, K: tl.constexpr, D: tl.constexpr, K_LANES: tl.constexpr,
):  # fmt: skip
    """Adds to this program's row of `d_edge_kernel`, in memory, because D tiles would not fit in the registers."""
    for feature in range(D):
        column = tl.load(edge_features + edges.to(tl.int64) * D + feature, mask=live, other=0.0)
        so_far = load(d_edge_kernel, row * D + feature, True, heads, H, K, K_LANES)
        so_far += tl.sum(column * d_hidden, 0, keep_dims=True)
        tl.debug_barrier()
        store(d_edge_kernel, row * D + feature, True, heads, H, K, K_LANES, so_far)


@triton.jit
def backward_to_receivers(
    pairs, starts, queries, keys, values, vector, edge_terms, edge_features, edge_kernel, weights, dropout_key, alpha,
    d_out, d_edge_sums, d_alpha, d_scores, d_queries, d_vector, d_edge_terms, d_edge_kernel, d_edge_queries, d_weights,
    ungated, d_gates, piece_mean, piece_d_queries, piece_d_edge_queries,
    num_nodes, num_others, num_edges, num_pieces, piece_size, num_tasks, num_programs, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, U: tl.constexpr, D: tl.constexpr, FINISH_HUBS: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, U_LANES: tl.constexpr, D_LANES: tl.constexpr,
):  # fmt: skip
    """Each program takes every `num_programs`-th task, and has a row of `d_vector` and `d_edge_kernel` to itself.

    A node's edges are walked twice, and the second walk needs a mean from the first. A hub's mean comes from all of
    its pieces, so they make their second walk in another launch, with `FINISH_HUBS`.
    """
    row, heads = this_program(H, HEADS)
    if vector is not None:
        a = load(vector, 0, True, heads, H, K, K_LANES)
        d_a = load(d_vector, row, FINISH_HUBS, heads, H, K, K_LANES)
    if edge_kernel is not None and not FINISH_HUBS:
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
            if d_edge_sums is not None:
                d_edge_sum = load(d_edge_sums, node, is_whole | is_piece, heads, H, D, D_LANES)
            expected = tl.zeros((EDGES, HEADS, 1), tl.float32)
            for first in range(start, stop, EDGES):
                senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, EDGES)
                message = load(keys if values is None else values, senders, live, heads, H, U, U_LANES)
                d_shares = tl.sum(upstream * message, 2, keep_dims=True)
                if d_edge_sums is not None:
                    features = edge_rows(edge_features, edges, live, D, D_LANES)
                    d_shares += tl.sum(d_edge_sum * features, 2, keep_dims=True)
                d_shares = drop(d_shares, dropout_key, threshold, gain, edges * H + heads)
                if queries is None:
                    store(d_weights, edges, live, heads, H, 1, 1, d_shares)
                else:
                    shares = load(alpha, edges, live, heads, H, 1, 1)
                    if d_weights is not None:
                        store(d_weights, edges, live, heads, H, 1, 1, shares * d_shares)
                    d_shares = weigh(d_shares, weights, None, edges, live, heads, H)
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
            clear(d_gates, padding_start, padding_stop, heads, H, 1, 1, WARP)
            clear(d_edge_terms, padding_start, padding_stop, heads, H, K, K_LANES, EDGES)

        if queries is not None:
            tl.debug_barrier()  # other threads of this program wrote `d_scores`
            d_query = tl.zeros((EDGES, HEADS, K_LANES), tl.float32)
            if vector is not None:
                query = load(queries, node, is_whole | is_piece, heads, H, K, K_LANES)
                d_task_a = tl.zeros((EDGES, HEADS, K_LANES), tl.float32)
            if d_edge_queries is not None:
                d_edge_query = tl.zeros((EDGES, HEADS, D_LANES), tl.float32)
            for first in range(start, stop, EDGES):
                senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, EDGES)
                key = load(keys, senders, live, heads, H, K, K_LANES)
                shares = load(alpha, edges, live, heads, H, 1, 1)
                surplus = load(d_scores, edges, live, heads, H, 1, 1) - mean
                d_score = shares * surplus
                if d_gates is not None:
                    store(d_gates, edges, live, heads, H, 1, 1, load(ungated, edges, live, heads, H, 1, 1) * surplus)
                if vector is None:
                    d_query += d_score * key
                else:
                    hidden = hidden_of(
                        query, key, edge_terms, edge_features, edge_kernel, edges, live, heads, H, K, D, K_LANES
                    )
                    d_hidden = leak(d_score, hidden, slope)  # this still lacks its factor of `a`
                    d_query += d_hidden
                    d_task_a += d_hidden * hidden
                if d_edge_queries is not None:
                    d_edge_query += d_score * edge_rows(edge_features, edges, live, D, D_LANES)
                tl.debug_barrier()  # which also ends the last block's writes to `d_edge_kernel`
                store(d_scores, edges, live, heads, H, 1, 1, d_score)
                if edge_terms is not None:
                    store(d_edge_terms, edges, live, heads, H, K, K_LANES, a * d_hidden)
                if edge_kernel is not None:
                    _add_to_edge_kernel(
                        a * d_hidden, edge_features, d_edge_kernel, edges, live, row, heads, H, K, D, K_LANES
                    )

            to_queries = tl.sum(d_query, 0, keep_dims=True)
            if vector is not None:
                to_queries *= a
                d_a += tl.sum(d_task_a, 0, keep_dims=True)
            if FINISH_HUBS:
                store(piece_d_queries, task, is_piece, heads, H, K, K_LANES, to_queries)
            else:
                store(d_queries, node, is_whole, heads, H, K, K_LANES, to_queries)
            if d_edge_queries is not None:
                to_edge_queries = tl.sum(d_edge_query, 0, keep_dims=True)
                if FINISH_HUBS:
                    store(piece_d_edge_queries, task, is_piece, heads, H, D, D_LANES, to_edge_queries)
                else:
                    store(d_edge_queries, node, is_whole, heads, H, D, D_LANES, to_edge_queries)

    if vector is not None:
        store(d_vector, row, True, heads, H, K, K_LANES, d_a)


@triton.jit
def backward_to_senders(
    pairs, starts, queries, keys, vector, edge_terms, edge_features, edge_kernel, weights, dropout_key, alpha,
    d_out, d_scores, d_keys, d_values, piece_d_keys, piece_d_values,
    num_nodes, num_others, num_edges, num_pieces, piece_size, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, U: tl.constexpr, D: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, U_LANES: tl.constexpr,
):  # fmt: skip
    task, heads = this_program(H, HEADS)
    node, start, stop, is_whole, is_piece, _, _ = find_task(starts, task, num_nodes, num_edges, num_pieces, piece_size)
    if vector is not None:
        key = load(keys, node, is_whole | is_piece, heads, H, K, K_LANES)

    d_key = tl.zeros((EDGES, HEADS, K_LANES), tl.float32)
    d_value = tl.zeros((EDGES, HEADS, U_LANES), tl.float32)
    for first in range(start, stop, EDGES):
        receivers, edges, live = next_edges(pairs, first, stop, num_others, num_edges, EDGES)
        query = load(queries, receivers, live, heads, H, K, K_LANES)
        upstream = load(d_out, receivers, live, heads, H, U, U_LANES)
        d_score = load(d_scores, edges, live, heads, H, 1, 1)
        shares = drop(load(alpha, edges, live, heads, H, 1, 1), dropout_key, threshold, gain, edges * H + heads)
        if vector is None:
            d_key += d_score * query
        else:
            hidden = hidden_of(query, key, edge_terms, edge_features, edge_kernel, edges, live, heads, H, K, D, K_LANES)
            d_key += leak(d_score, hidden, slope)
        d_value += weigh(shares, weights, None, edges, live, heads, H) * upstream

    to_keys = tl.sum(d_key, 0, keep_dims=True)
    if vector is not None:
        to_keys *= load(vector, 0, True, heads, H, K, K_LANES)
    to_values = tl.sum(d_value, 0, keep_dims=True)
    if d_values is None:
        to_keys += to_values
    else:
        store(d_values, node, is_whole, heads, H, U, U_LANES, to_values)
        store(piece_d_values, task, is_piece, heads, H, U, U_LANES, to_values)
    store(d_keys, node, is_whole, heads, H, K, K_LANES, to_keys)
    store(piece_d_keys, task, is_piece, heads, H, K, K_LANES, to_keys)


@triton.jit
def backward_to_edges(
    pairs, starts, queries, keys, vector, edge_features, edge_kernel, edge_queries, weights, dropout_key, alpha,
    d_edge_sums, d_scores, d_edge_features,
    num_nodes, num_others, num_edges, num_pieces, piece_size, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, D: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, D_LANES: tl.constexpr,
):  # fmt: skip
    """Fills the edge features' gradient. It is a sum over the heads, so one program takes all of them."""
    task = tl.program_id(0)
    node, start, stop, _, _, _, _ = find_task(starts, task, num_nodes, num_edges, num_pieces, piece_size)
    for first in range(start, stop, EDGES):
        senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, EDGES)
        by_head = tl.zeros((EDGES, HEADS, D_LANES), tl.float32)
        for first_head in range(0, H, HEADS):
            heads = first_head + tl.arange(0, HEADS)[None, :, None]
            d_score = load(d_scores, edges, live, heads, H, 1, 1)
            if edge_queries is not None:
                by_head += d_score * load(edge_queries, node, True, heads, H, D, D_LANES)
            if d_edge_sums is not None:
                shares = load(alpha, edges, live, heads, H, 1, 1)
                shares = drop(shares, dropout_key, threshold, gain, edges * H + heads)
                shares = weigh(shares, weights, None, edges, live, heads, H)
                by_head += shares * load(d_edge_sums, node, True, heads, H, D, D_LANES)
            if edge_kernel is not None:
                query = load(queries, node, True, heads, H, K, K_LANES)
                key = load(keys, senders, live, heads, H, K, K_LANES)
                hidden = hidden_of(query, key, None, edge_features, edge_kernel, edges, live, heads, H, K, D, K_LANES)
                d_hidden = load(vector, 0, True, heads, H, K, K_LANES) * leak(d_score, hidden, slope)
                for feature in range(D):
                    products = d_hidden * load(edge_kernel, feature, True, heads, H, K, K_LANES)
                    is_feature = tl.arange(0, D_LANES)[None, None, :] == feature
                    by_head += tl.where(is_feature, tl.sum(products, 2, keep_dims=True), 0.0)
        store(d_edge_features, edges, live, 0, 1, D, D_LANES, tl.sum(by_head, 1, keep_dims=True))

    padding_start, padding_stop = find_padding(starts, task, num_nodes, num_edges, piece_size)
    clear(d_edge_features, padding_start, padding_stop, 0, 1, D, D_LANES, EDGES)
