"""Attention over each node's edges on a GPU. `cpu.attention` has the equations and the same three passes.

A program takes one node and a group of heads, and walks the node's edges a block at a time. It is the
only writer of that node's rows and of those edges' rows, so there are no atomics and results repeat
exactly. Tiles are (edges, heads, width), padded to powers of two and masked, and hold float32 whatever
the precision in memory. An argument that is None is compiled out; `values` of None means `keys`.
"""

# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: N803
import triton
import triton.language as tl

from gat.kernels import hashing

STEP, FIRST, SECOND = tl.constexpr(hashing.STEP), tl.constexpr(hashing.FIRST), tl.constexpr(hashing.SECOND)
LOWEST = tl.constexpr(-3e38)  # not −inf, which would turn an empty block into NaN


@triton.jit
def _span(starts, node, num_edges):
    return tl.maximum(tl.load(starts + node), 0), tl.minimum(tl.load(starts + node + 1), num_edges)


@triton.jit
def _block(pairs, first, stop, num_others, num_edges, EDGES: tl.constexpr):
    """The other ends and the numbers of the next edges, and which of those exist."""
    slots = (first + tl.arange(0, EDGES)).to(tl.int64)[:, None, None]
    others = tl.load(pairs + 2 * slots, mask=slots < stop, other=-1)
    edges = tl.load(pairs + 2 * slots + 1, mask=slots < stop, other=-1)
    return others, edges, (others >= 0) & (others < num_others) & (edges >= 0) & (edges < num_edges)


@triton.jit
def _place(rows, live, heads, H: tl.constexpr, WIDTH: tl.constexpr, LANES: tl.constexpr):
    lanes = tl.arange(0, LANES)[None, None, :]
    return rows.to(tl.int64) * (H * WIDTH) + (heads * WIDTH + lanes), live & (heads < H) & (lanes < WIDTH)


@triton.jit
def _load(array, rows, live, heads, H: tl.constexpr, WIDTH: tl.constexpr, LANES: tl.constexpr):
    offsets, mask = _place(rows, live, heads, H, WIDTH, LANES)
    return tl.load(array + offsets, mask=mask, other=0.0).to(tl.float32)


@triton.jit
def _store(array, rows, live, heads, H: tl.constexpr, WIDTH: tl.constexpr, LANES: tl.constexpr, tile):
    offsets, mask = _place(rows, live, heads, H, WIDTH, LANES)
    tl.store(array + offsets, tile.to(array.dtype.element_ty), mask=mask)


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
def _weigh(shares, weights, edges, live):
    if weights is not None:
        shares *= tl.load(weights + edges, mask=live, other=0.0)
    return shares


@triton.jit
def _program(H: tl.constexpr, HEADS: tl.constexpr):
    """This program's row, and its heads. Neighbouring programs share a row, and so its indices."""
    groups: tl.constexpr = (H + HEADS - 1) // HEADS
    program = tl.program_id(0)
    return program // groups, (program % groups) * HEADS + tl.arange(0, HEADS)[None, :, None]


@triton.jit
def forward(
    incoming, incoming_starts, queries, keys, values, vector, score_bias, weights, dropout_key, alpha, out,
    num_senders, num_edges, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, U: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, U_LANES: tl.constexpr,
):  # fmt: skip
    node, heads = _program(H, HEADS)
    always = heads >= 0
    start, stop = _span(incoming_starts, node, num_edges)
    a = _load(vector, node * 0, always, heads, H, K, K_LANES)
    query = _load(queries, node, always, heads, H, K, K_LANES)

    # An online softmax for each of the block's rows, so that the loop sums nothing across rows.
    highest = tl.full((EDGES, HEADS, 1), LOWEST, tl.float32)
    mass = tl.zeros((EDGES, HEADS, 1), tl.float32)
    received = tl.zeros((EDGES, HEADS, U_LANES), tl.float32)
    for first in range(start, stop, EDGES):
        senders, edges, live = _block(incoming, first, stop, num_senders, num_edges, EDGES)
        key = _load(keys, senders, live, heads, H, K, K_LANES)
        message = key if values is None else _load(values, senders, live, heads, H, U, U_LANES)
        hidden = query + key
        scores = tl.sum(a * tl.where(hidden > 0, hidden, slope * hidden), 2, keep_dims=True)
        if score_bias is not None:
            scores += _load(score_bias, edges, live, heads, H, 1, 1)
        _store(alpha, edges, live, heads, H, 1, 1, scores)

        raised = tl.where(live, tl.maximum(highest, scores), highest)
        decay, shares = tl.exp(highest - raised), tl.exp(tl.where(live, scores - raised, float("-inf")))
        highest, mass = raised, mass * decay + shares
        shares = _weigh(_drop(shares, dropout_key, threshold, gain, edges * H + heads), weights, edges, live)
        received = received * decay + shares * message

    top = tl.max(highest, 0, keep_dims=True)
    decay = tl.exp(highest - top)
    total = tl.sum(mass * decay, 0, keep_dims=True)
    scale = 1 / tl.where(total == 0, 1.0, total)
    _store(out, node, always, heads, H, U, U_LANES, tl.sum(received * decay, 0, keep_dims=True) * scale)

    tl.debug_barrier()  # other threads of this program wrote the scores
    for first in range(start, stop, 8 * EDGES):
        _, edges, live = _block(incoming, first, stop, num_senders, num_edges, 8 * EDGES)
        scores = _load(alpha, edges, live, heads, H, 1, 1)
        tl.debug_barrier()  # several threads may read a score that one of them overwrites
        _store(alpha, edges, live, heads, H, 1, 1, tl.exp(tl.minimum(scores - top, 0.0)) * scale)


@triton.jit
def backward_to_receivers(
    incoming, incoming_starts, queries, keys, values, vector, weights, dropout_key, alpha, d_out, d_alpha,
    d_scores, d_queries, d_vector, d_weights,
    num_senders, num_receivers, num_edges, num_programs, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, U: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, U_LANES: tl.constexpr,
):  # fmt: skip
    """Each program takes every `num_programs`-th node, and writes their part of `d_vector`."""
    row, heads = _program(H, HEADS)
    always = heads >= 0
    a = _load(vector, row * 0, always, heads, H, K, K_LANES)
    d_a = tl.zeros((1, HEADS, K_LANES), tl.float32)
    for turn in range(0, num_receivers - row, num_programs):
        node = row + turn
        start, stop = _span(incoming_starts, node, num_edges)
        upstream = _load(d_out, node, always, heads, H, U, U_LANES)

        expected = tl.zeros((EDGES, HEADS, 1), tl.float32)
        for first in range(start, stop, EDGES):
            senders, edges, live = _block(incoming, first, stop, num_senders, num_edges, EDGES)
            message = _load(keys if values is None else values, senders, live, heads, H, U, U_LANES)
            shares = _load(alpha, edges, live, heads, H, 1, 1)
            d_shares = tl.sum(upstream * message, 2, keep_dims=True)
            d_shares = _drop(d_shares, dropout_key, threshold, gain, edges * H + heads)
            if weights is not None:
                _store(d_weights, edges, live, heads, H, 1, 1, shares * d_shares)
            d_shares = _weigh(d_shares, weights, edges, live)
            if d_alpha is not None:
                d_shares += _load(d_alpha, edges, live, heads, H, 1, 1)
            _store(d_scores, edges, live, heads, H, 1, 1, d_shares)
            expected += shares * d_shares
        mean = tl.sum(expected, 0, keep_dims=True)

        tl.debug_barrier()
        query = _load(queries, node, always, heads, H, K, K_LANES)
        d_query = tl.zeros((EDGES, HEADS, K_LANES), tl.float32)
        d_node_a = tl.zeros((EDGES, HEADS, K_LANES), tl.float32)
        for first in range(start, stop, EDGES):
            senders, edges, live = _block(incoming, first, stop, num_senders, num_edges, EDGES)
            hidden = query + _load(keys, senders, live, heads, H, K, K_LANES)
            shares = _load(alpha, edges, live, heads, H, 1, 1)
            d_score = shares * (_load(d_scores, edges, live, heads, H, 1, 1) - mean)
            d_hidden = tl.where(hidden > 0, d_score, slope * d_score)  # but for a factor of `a`
            d_query += d_hidden
            d_node_a += d_hidden * hidden
            tl.debug_barrier()
            _store(d_scores, edges, live, heads, H, 1, 1, d_score)
        _store(d_queries, node, always, heads, H, K, K_LANES, a * tl.sum(d_query, 0, keep_dims=True))
        d_a += tl.sum(d_node_a, 0, keep_dims=True)
    _store(d_vector, row, always, heads, H, K, K_LANES, d_a)


@triton.jit
def backward_to_senders(
    outgoing, outgoing_starts, queries, keys, vector, weights, dropout_key, alpha, d_out, d_scores, d_keys, d_values,
    num_receivers, num_edges, threshold, gain, slope,
    H: tl.constexpr, K: tl.constexpr, U: tl.constexpr,
    EDGES: tl.constexpr, HEADS: tl.constexpr, K_LANES: tl.constexpr, U_LANES: tl.constexpr,
):  # fmt: skip
    node, heads = _program(H, HEADS)
    always = heads >= 0
    start, stop = _span(outgoing_starts, node, num_edges)
    key = _load(keys, node, always, heads, H, K, K_LANES)

    d_key = tl.zeros((EDGES, HEADS, K_LANES), tl.float32)
    d_value = tl.zeros((EDGES, HEADS, U_LANES), tl.float32)
    for first in range(start, stop, EDGES):
        receivers, edges, live = _block(outgoing, first, stop, num_receivers, num_edges, EDGES)
        hidden = key + _load(queries, receivers, live, heads, H, K, K_LANES)
        upstream = _load(d_out, receivers, live, heads, H, U, U_LANES)
        d_score = _load(d_scores, edges, live, heads, H, 1, 1)
        shares = _load(alpha, edges, live, heads, H, 1, 1)
        d_key += tl.where(hidden > 0, d_score, slope * d_score)
        shares = _weigh(_drop(shares, dropout_key, threshold, gain, edges * H + heads), weights, edges, live)
        d_value += shares * upstream

    through_scores = _load(vector, node * 0, always, heads, H, K, K_LANES) * tl.sum(d_key, 0, keep_dims=True)
    through_messages = tl.sum(d_value, 0, keep_dims=True)
    if d_values is None:
        _store(d_keys, node, always, heads, H, K, K_LANES, through_scores + through_messages)
    else:
        _store(d_keys, node, always, heads, H, K, K_LANES, through_scores)
        _store(d_values, node, always, heads, H, U, U_LANES, through_messages)


@triton.jit
def clear_padding(incoming_starts, per_edge, num_receivers, num_edges, H: tl.constexpr, BLOCK: tl.constexpr):
    """Zeros for the padded edges, which no node visits."""
    first = tl.maximum(tl.load(incoming_starts + num_receivers), 0).to(tl.int64) * H
    elements = first + tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(per_edge + elements, 0.0, mask=elements < num_edges.to(tl.int64) * H)
