"""Sharing a hub among many programs, with no degree known on the host.

The edges lie grouped by node, and a cut falls every `piece_size` of them. A hub is a node with more edges than that.
Each cut inside a hub starts a piece, which runs to the next cut, and the hub's first piece also takes the edges
before its cut. So a graph has at most `num_pieces` pieces, one for each cut, whatever its degrees.

A pass has a task for each cut, then one for each node. A cut outside a hub has nothing to walk, and nor has a hub's own
task. A piece writes its result to a row of its own, and `join_pieces` adds those rows in a fixed order.
"""

# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: N803
import triton
import triton.language as tl

from gat.kernels import gates
from gat.kernels.gpu.tiles import highest, larger, load, next_edges, next_rows, store, this_program

LOWEST = tl.constexpr(-3e38)  # not −inf, which would turn an empty block into NaN
WARP = tl.constexpr(32)
MOST_EXCESS, LEAST_MASS = tl.constexpr(gates.MOST_EXCESS), tl.constexpr(gates.LEAST_MASS)


@triton.jit
def _owner(starts, slot, num_nodes):
    """Returns the last node whose edges start at or before this slot. Each thread of the warp makes a probe."""
    node, candidates = num_nodes * 0, num_nodes
    while candidates > 1:
        stride = (candidates - 1) // WARP + 1
        steps = tl.arange(0, WARP) * stride
        probes = tl.load(starts + node + steps, mask=steps < candidates, other=slot + 1)
        skipped = tl.max(tl.where(probes <= slot, steps, 0), 0)
        node += skipped
        candidates = tl.minimum(stride, candidates - skipped)
    return node


@triton.jit
def find_task(starts, task, num_nodes, num_edges, num_pieces, piece_size):
    """Returns a task's node, its slots, whether they are all the node's or a hub's piece, and that hub's pieces."""
    at_cut, cut = task < num_pieces, tl.minimum(task, num_pieces - 1) * piece_size
    node = task - num_pieces
    if at_cut:
        node = _owner(starts, cut, num_nodes)
    start = tl.maximum(tl.load(starts + node), 0)
    stop = tl.minimum(tl.load(starts + node + 1, mask=node < num_nodes, other=0), num_edges)

    is_whole = (task >= num_pieces) & (stop - start <= piece_size)
    is_piece = at_cut & (stop - start > piece_size) & (start <= cut) & (cut < stop)
    first_piece = tl.where(is_piece, (start + piece_size - 1) // piece_size, 0)
    end_piece = tl.where(is_piece, (stop - 1) // piece_size + 1, 0)
    start = tl.where(is_piece & (task > first_piece), cut, start)
    stop = tl.where(is_piece, cut + tl.minimum(stop - cut, piece_size), tl.where(is_whole, stop, start))
    return node, start, stop, is_whole, is_piece, first_piece, end_piece


@triton.jit
def find_padding(starts, task, num_nodes, num_edges, piece_size):
    """Returns the padded slots between this task's cut and the next. No node visits them, so the task zeroes them."""
    cut = tl.cast(task, tl.int64) * piece_size
    return tl.maximum(tl.load(starts + num_nodes), cut), tl.minimum(cut + piece_size, num_edges)


@triton.jit
def sum_of_pieces(array, first_piece, end_piece, heads, H: tl.constexpr, HEADS: tl.constexpr):
    """Returns the sum of a hub's rows in a (pieces, H) array."""
    total = tl.zeros((WARP, HEADS, 1), tl.float32)
    for first in range(first_piece, end_piece, WARP):
        pieces, live = next_rows(first, end_piece, WARP)
        total += load(array, pieces, live, heads, H, 1, 1)
    return tl.sum(total, 0, keep_dims=True)


@triton.jit
def inverse_of(mass):
    """Returns the factor that makes a node's shares sum to 1, or 0 if it has no open edge."""
    return tl.where(mass == 0, 0.0, 1 / tl.where(mass < LEAST_MASS, LEAST_MASS, mass))


@triton.jit
def share_of(scores, top, scale):
    return tl.exp(tl.minimum(scores - top, MOST_EXCESS)) * scale


@triton.jit
def _mass(piece_top, piece_total, pieces, live, heads, top, H: tl.constexpr):
    """Returns Σ exp(score − top) over each piece's edges."""
    decay = tl.exp(tl.minimum(load(piece_top, pieces, live, heads, H, 1, 1) - top, 0.0))
    return load(piece_total, pieces, live, heads, H, 1, 1) * decay


@triton.jit
def _joint_softmax(piece_top, piece_total, first_piece, end_piece, heads, H: tl.constexpr, HEADS: tl.constexpr):
    """Returns a hub's highest score, and 1 / Σ exp(score − highest)."""
    so_far = tl.full((WARP, HEADS, 1), LOWEST, tl.float32)
    for first in range(first_piece, end_piece, WARP):
        pieces, live = next_rows(first, end_piece, WARP)
        so_far = tl.where(live, tl.maximum(so_far, load(piece_top, pieces, live, heads, H, 1, 1)), so_far)
    top = tl.max(so_far, 0, keep_dims=True)

    mass = tl.zeros((WARP, HEADS, 1), tl.float32)
    for first in range(first_piece, end_piece, WARP):
        pieces, live = next_rows(first, end_piece, WARP)
        mass += _mass(piece_top, piece_total, pieces, live, heads, top, H)
    total = tl.sum(mass, 0, keep_dims=True)
    return top, inverse_of(total)


@triton.jit
def join_pieces(
    pairs, starts, piece_rows, piece_top, piece_total, alpha, rows,
    num_nodes, num_others, num_edges, num_pieces, piece_size,
    H: tl.constexpr, U: tl.constexpr, EDGES: tl.constexpr, HEADS: tl.constexpr, U_LANES: tl.constexpr,
):  # fmt: skip
    """Fills each hub's row with the sum of its pieces' rows.

    With `piece_top`, each piece has taken a softmax of its own, and is scaled by its share of the hub's. Its part
    of `alpha` still holds the scores, and the one launch that is given it turns them into shares.
    """
    task, heads = this_program(H, HEADS)
    node, start, stop, _, is_piece, first_piece, end_piece = find_task(
        starts, task, num_nodes, num_edges, num_pieces, piece_size
    )
    if is_piece:
        if piece_top is not None:
            top, scale = _joint_softmax(piece_top, piece_total, first_piece, end_piece, heads, H, HEADS)
        if alpha is not None:
            for first in range(start, stop, WARP):
                _senders, edges, live = next_edges(pairs, first, stop, num_others, num_edges, WARP)
                scores = load(alpha, edges, live, heads, H, 1, 1)
                tl.debug_barrier()  # several threads may read a number that one of them overwrites
                store(alpha, edges, live, heads, H, 1, 1, share_of(scores, top, scale))

        if task == first_piece:
            total = tl.zeros((EDGES, HEADS, U_LANES), tl.float32)
            for first in range(first_piece, end_piece, EDGES):
                pieces, present = next_rows(first, end_piece, EDGES)
                tile = load(piece_rows, pieces, present, heads, H, U, U_LANES)
                if piece_top is not None:
                    tile *= _mass(piece_top, piece_total, pieces, present, heads, top, H) * scale
                total += tile
            store(rows, node, True, heads, H, U, U_LANES, tl.sum(total, 0, keep_dims=True))


@triton.jit
def join_maxima(
    starts, piece_rows, rows, num_nodes, num_edges, num_pieces, piece_size,
    H: tl.constexpr, U: tl.constexpr, EDGES: tl.constexpr, HEADS: tl.constexpr, U_LANES: tl.constexpr,
):  # fmt: skip
    """Fills each hub's row with the maximum of its pieces' rows."""
    task, heads = this_program(H, HEADS)
    node, _, _, _, is_piece, first_piece, end_piece = find_task(
        starts, task, num_nodes, num_edges, num_pieces, piece_size
    )
    if is_piece & (task == first_piece):
        top = tl.full((EDGES, HEADS, U_LANES), float("-inf"), tl.float32)
        for first in range(first_piece, end_piece, EDGES):
            pieces, present = next_rows(first, end_piece, EDGES)
            top = tl.where(present, larger(top, load(piece_rows, pieces, present, heads, H, U, U_LANES)), top)
        store(rows, node, True, heads, H, U, U_LANES, highest(top, 0))
