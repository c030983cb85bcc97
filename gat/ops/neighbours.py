"""Graphs that join nearby points, within each graph of a batch.

Where the points' values can be read, a tree on the host finds the neighbours. A compiled step compares each node with
the others of its graph. Both measure in float32 and break ties by the nodes' numbers, so they give the same edges.
"""

import itertools
import math
from typing import Any

import numpy as np
import scipy.spatial
from keras import ops

from gat.data.gated import split_gates
from gat.data.graph import Graph, Tensor, to_host
from gat.data.repeated import RepeatedGraph
from gat.errors import InputError, check_count, check_positive
from gat.kernels import bridges
from gat.ops.batches import can_see, graph_extents, note_whole_graph
from gat.ops.edge_arguments import as_tensor, check_rows, checked_graph, may_have_padding

MARGIN = 1 + 1e-5  # the tree measures in float64, so it looks this much further
WINDOW = 64  # nodes that a compiled step compares each node with at a time


@bridges.outside_torch_compile
def nearest_neighbours(points: Tensor, k: int, graph: Graph | None = None) -> Graph:
    """Returns a graph in which each node receives from the `k` others that are nearest to it, in its own graph.

    The edges are in the order of their receivers, and then of their lengths. Of nodes that are equally far, the first
    is taken. A node of a graph with no more than `k` nodes receives from all the others.

    Args:
        points: (N, D) coordinates, or any other features. No gradient passes through the choice of neighbours.
        k: The number of neighbours.
        graph: The batch that the points belong to. The result keeps its graphs and its padding, but none of its edges.
            Without it, the points are one graph.

    Returns:
        A `Graph`. In a compiled step it has N × k edges, of which those that are not needed are padding.

    Examples:
        >>> nearest_neighbours([[0.0], [1.0], [5.0]], k=1).edges.tolist()
        [[1, 0], [0, 1], [1, 2]]
    """
    check_count("k", k)
    return _joined(points, graph, k, math.inf)


@bridges.outside_torch_compile
def radius_neighbours(
    points: Tensor,
    radius: float,
    graph: Graph | None = None,
    *,
    max_neighbours: int | None = None,
) -> Graph:
    """Returns a graph in which each node receives from the others of its graph that are at most `radius` away.

    Args:
        points, graph: See `nearest_neighbours`.
        radius: The greatest length of an edge.
        max_neighbours: A node keeps only so many of its nearest. A compiled step needs it, to fix the number of edges.

    Examples:
        >>> radius_neighbours([[0.0], [1.0], [5.0]], radius=2).edges.tolist()
        [[1, 0], [0, 1]]
    """
    check_positive("radius", radius)
    if max_neighbours is not None:
        check_count("max_neighbours", max_neighbours)
    return _joined(points, graph, max_neighbours, float(radius))


def _joined(points: Tensor, graph: Graph | None, most: int | None, radius: float) -> Graph:
    note_whole_graph()
    points = ops.stop_gradient(ops.cast(as_tensor(points), "float32"))
    if len(points.shape) != 2 or points.shape[1] == 0:
        raise InputError(f"`points` must have shape (nodes, coordinates); got {tuple(points.shape)}.")
    if graph is None:
        starts = ops.zeros((ops.shape(points)[0] + 1,), "int32")
        graph = Graph(ops.zeros((0, 2), "int32"), None, starts, None, starts, None, None)
    graph = checked_graph(split_gates(graph)[0])
    if isinstance(graph, RepeatedGraph) and may_have_padding(graph):
        raise InputError("Neighbours cannot be found for signals on a padded batch. Take one graph at a time.")
    for count in (graph.num_nodes, graph.num_receivers):
        check_rows("points", points, count, "node")
    padding_graphs = ops.zeros((1,), "int32") if graph.padding_graphs is None else graph.padding_graphs
    firsts, sizes = graph_extents(graph)
    starts = ops.concatenate([firsts, firsts[-1:] + sizes[-1:]])
    if can_see(points, starts):
        return _on_the_host(to_host(points), to_host(starts), to_host(padding_graphs), most, radius)
    if most is None:
        raise InputError("In a compiled step the number of edges must be fixed. Give `max_neighbours`.")
    senders, is_edge = _nearest(points, graph, starts, most, radius)
    return _indexed(senders, is_edge, starts, padding_graphs)


def _on_the_host(points: np.ndarray, starts: np.ndarray, padding_graphs: Any, most: int | None, radius: float) -> Graph:
    if not np.isfinite(points[: starts[-1]]).all():
        raise InputError("`points` must be finite, but some are NaN or infinite.")
    parts = [first + _pairs(points[first:end], most, radius) for first, end in itertools.pairwise(starts)]
    graph = Graph.from_edges(np.concatenate(parts), len(points))
    padded = np.arange(starts[-1], len(points), dtype=np.int32)
    ring = np.stack([np.roll(padded, -1), padded], axis=1)
    return graph._replace(
        edges=np.concatenate([graph.edges, ring]),
        incoming=np.concatenate([graph.incoming, np.zeros_like(ring)]),
        outgoing=np.concatenate([graph.outgoing, np.zeros_like(ring)]),
        graph_starts=starts,
        padding_graphs=padding_graphs,
    )


def _pairs(points: np.ndarray, most: int | None, radius: float) -> np.ndarray:
    """Returns one graph's edges. The tree holds equal points once, or many copies would all be each other's ties."""
    if len(points) < 2:
        return np.zeros((0, 2), np.int32)
    spots, spot_of, copies = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    spot_of, tree = spot_of.ravel(), scipy.spatial.KDTree(spots)
    reach = np.full(len(spots), radius)
    if most is not None:
        reach = np.minimum(reach, tree.query(spots, [min(most + 1, len(spots))])[0][:, 0])
        copies_needed = np.minimum(copies, most + 1)
    else:
        copies_needed = copies
    near = tree.query_ball_point(spots, reach * MARGIN)[spot_of]

    receivers, found = np.repeat(np.arange(len(points)), [len(each) for each in near]), np.concatenate(near).astype(int)
    counts, first_copies = copies_needed[found], (np.cumsum(copies) - copies)[found]
    senders = np.argsort(spot_of, kind="stable")[np.repeat(first_copies, counts) + _positions_in_runs(counts)]
    receivers = np.repeat(receivers, counts)

    squares = np.zeros(len(senders), np.float32)
    for column in points.T:
        squares += np.square(column[senders] - column[receivers])
    order = np.lexsort((senders, squares, receivers))
    order = order[((senders != receivers) & (squares <= np.float32(radius**2)))[order]]
    if most is not None:
        order = order[_positions_in_runs(np.bincount(receivers[order])) < most]
    return np.stack([senders[order], receivers[order]], axis=1)


def _positions_in_runs(lengths: np.ndarray) -> np.ndarray:
    """Counts from 0 within each of these consecutive runs."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _nearest(points: Tensor, graph: Graph, starts: Tensor, most: int, radius: float) -> tuple[Tensor, Tensor]:
    """Returns each node's `most` nearest as an (N, most) array, and which of them are true neighbours.

    It goes through each node's graph a window at a time, and stops at the end of the largest graph.
    """
    count, ids = graph.num_receivers, graph.graph_ids
    nodes = ops.arange(count, dtype="int32")[:, None]
    firsts, ends = ops.take(starts, ids)[:, None], ops.take(starts, ids + 1)[:, None]

    def with_window(number: Tensor, best: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        candidates = firsts + number * WINDOW + ops.arange(WINDOW, dtype="int32")
        inside = ops.minimum(candidates, count - 1)

        def add_coordinate(coordinate: Tensor, squares: Tensor) -> Tensor:
            column = ops.take(points, coordinate, axis=1)
            return squares + ops.square(ops.take(column, inside) - column[:, None])

        squares = ops.fori_loop(0, points.shape[1], add_coordinate, ops.zeros_like(candidates, "float32"))
        squares = ops.where(squares < math.inf, squares, 0.0)  # a point that is NaN gets edges, which then show it
        is_near = (candidates < ends) & ops.not_equal(candidates, nodes) & (squares <= radius**2)
        nearness, chosen = ops.top_k(ops.concatenate([best[1], ops.where(is_near, -squares, -math.inf)], axis=1), most)
        senders = ops.take_along_axis(ops.concatenate([best[0], inside], axis=1), chosen, axis=1)
        return ops.reshape(senders, (count, most)), nearness

    windows = (ops.max(starts[1:] - starts[:-1]) + WINDOW - 1) // WINDOW
    nothing = ops.zeros((count, most), "int32"), ops.full((count, most), -math.inf, "float32")
    senders, nearness = ops.fori_loop(0, windows, with_window, nothing)
    return senders, nearness > -math.inf


def _indexed(senders: Tensor, is_edge: Tensor, starts: Tensor, padding_graphs: Tensor) -> Graph:
    """Returns a graph of these (N, k) senders, with the true edges first and the others turned into padding.

    The padding is a ring over the padded nodes. If there are none, its ends are −1, which segment operations drop.
    """
    count, most = ops.shape(senders)[0], senders.shape[1]
    numbers = ops.arange(count * most, dtype="int32")
    degrees = ops.sum(ops.cast(is_edge, "int32"), axis=1)
    incoming_starts = _starts_of(degrees)
    is_real = numbers < incoming_starts[-1]
    order = ops.cast(ops.argsort(ops.where(ops.reshape(is_edge, (-1,)), numbers, numbers + count * most)), "int32")
    senders, receivers = ops.take(ops.reshape(senders, (-1,)), order), order // most

    spare_nodes = count - starts[-1]
    ring = starts[-1] + (numbers[:, None] + ops.convert_to_tensor([1, 0], "int32")) % ops.maximum(spare_nodes, 1)
    edges = ops.where(is_real[:, None], ops.stack([senders, receivers], axis=1), ops.where(spare_nodes > 0, ring, -1))
    senders = ops.where(is_real, senders, count)
    by_sender = ops.cast(ops.argsort(senders), "int32")
    return Graph(
        edges,
        incoming=ops.stack([senders, numbers], axis=1),
        incoming_starts=incoming_starts,
        outgoing=ops.stack([ops.take(receivers, by_sender), by_sender], axis=1),
        outgoing_starts=_starts_of(ops.segment_sum(ops.ones_like(senders), senders, count + 1)[:-1]),
        graph_starts=starts,
        padding_graphs=padding_graphs,
    )


def _starts_of(degrees: Tensor) -> Tensor:
    return ops.pad(ops.cumsum(degrees, dtype="int32"), [(1, 0)])
