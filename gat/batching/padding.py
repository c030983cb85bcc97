"""Joining graphs into a batch, and padding it to a fixed shape.

The padding is one or more further graphs. Its edges join its nodes in a ring, and its rows repeat real ones. So it
touches nothing real, and a layer that is finite on the real graphs is finite on it too, even one that takes a maximum
over a node's edges or divides by a length. That matters because a NaN would reach the gradients through a weight of 0.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gat.data.batch import Batch, Levels
from gat.data.graph import LEAST_SPARE_NODES, Graph, to_host
from gat.data.sparse import SparseFeatures

SPARE_SHARE = 64  # a padded node for so many real ones, so that none of them becomes a hub


class Shape(NamedTuple):
    """A batch's numbers of rows at each level."""

    node: int
    edge: int
    graph: int


def room_needed(size: Sequence[int], graphs: int) -> tuple[int, int]:
    """Returns what padding a batch of this size to so many graphs takes: its nodes, and its edges less its nodes.

    The second is counted so because every padded node needs a padded edge.
    """
    nodes, edges, count = size
    return nodes + max(LEAST_SPARE_NODES * (graphs - count), nodes // SPARE_SHARE), edges - nodes


def shape_with_room(nodes: int, surplus_edges: int, graphs: int) -> Shape:
    """Returns a shape with at least this room, whose three numbers differ, so that an output's rows tell its level."""
    nodes += nodes == graphs
    edges = nodes + surplus_edges
    while edges in (nodes, graphs):
        edges += 1
    return Shape(int(nodes), int(edges), graphs)


def least_padding(needs: np.ndarray, count: int, graphs: int) -> list[Shape]:
    """Returns up to `count` growing shapes that have the room for all `needs`, with about the fewest padded nodes."""
    ceilings = np.maximum.accumulate(needs[np.argsort(needs[:, 0], kind="stable")], axis=0)
    last = len(needs) - 1

    def rows(cuts: list[int]) -> int:
        return sum((end - start) * ceilings[end, 0] for start, end in itertools.pairwise([-1, *sorted(cuts)]))

    cuts, candidates = [last], np.unique(np.linspace(0, last, 64).astype(int)).tolist()
    for _ in range(min(count, len(needs)) - 1):
        cuts.append(min(candidates, key=lambda cut: rows([*cuts, cut])))
    return sorted({shape_with_room(nodes, surplus, graphs) for nodes, surplus in ceilings[cuts]})


def rounded_shape(size: Sequence[int]) -> Shape:
    """Returns one of a few shapes that serve batches of any size, for a model that predicts on one after another."""
    graphs = 2 if size[2] == 1 else round_up(size[2] + 1, 64, 64)
    nodes, surplus_edges = room_needed(size, graphs)
    nodes = round_up(nodes, 256, 1024)
    return shape_with_room(nodes, round_up(nodes + surplus_edges, 4096, 65536) - nodes, graphs)


def round_up(count: int, least: int, cheap: int) -> int:
    """Rounds up in steps that grow from `least`. The dearer the rows are beside a compilation, the finer the steps."""
    size = least
    while size < count:
        size = size * 4 if size < cheap else size * 2 if size < 64 * cheap else size + size // 4
    return size


def joined(parts: Sequence[Batch], levels: Levels, shape: Shape) -> Batch:
    """Joins the inputs of some graphs into one batch of this shape. Sparse arrays become dense."""
    arrays: dict[str, Any] = {"graph": padded_union([part.graph for part in parts], shape)}
    for name, level in levels.items():
        own = [getattr(part, name) for part in parts]
        stacked = np.concatenate([each if isinstance(each, np.ndarray) else each.toarray() for each in own])
        arrays[name] = repeated(stacked, getattr(shape, level))
    return Batch(**{name: arrays[name] for name in parts[0]._fields})


def padded_union(graphs: Sequence[Graph], shape: Shape) -> Graph:
    """Shifts and joins the graphs' indices, which spares each batch a sort."""
    sizes = np.array([(len(graph.incoming_starts) - 1, len(graph.edges)) for graph in graphs], np.int32)
    ends = np.cumsum(sizes, axis=0, dtype=np.int32)
    firsts, (num_nodes, num_edges) = ends - sizes, ends[-1]  # each graph's first node and first edge, and the totals
    by_edge, by_node = np.repeat(firsts, sizes[:, 1], axis=0), np.repeat(firsts[:, 1], sizes[:, 0])
    steps = np.arange(shape.edge - num_edges, dtype=np.int32)[:, None] + np.array([1, 0], np.int32)
    ring = num_nodes + steps % (shape.node - num_nodes)
    fields = {"edges": np.concatenate([np.concatenate([graph.edges for graph in graphs]) + by_edge[:, :1], ring])}
    for name in ("incoming", "outgoing"):
        fields[name] = pad(np.concatenate([getattr(graph, name) for graph in graphs]) + by_edge, shape.edge)
        starts = np.concatenate([getattr(graph, f"{name}_starts")[:-1] for graph in graphs]) + by_node
        fields[f"{name}_starts"] = pad(starts, shape.node + 1, num_edges)
    graph_starts = pad(firsts[:, 0], shape.graph + 1, num_nodes)
    return Graph(**fields, graph_starts=graph_starts, padding_graphs=np.array([shape.graph - len(graphs)], np.int32))


def padded_sparse(matrix: Any, rows: int, stored: int) -> SparseFeatures:
    """Converts a SciPy matrix, with empty rows and stored zeros added until it has so many of each."""
    entries = scipy.sparse.csr_array(matrix, dtype=np.float32, copy=True)
    entries.sum_duplicates()
    entries, width = entries.tocoo(), matrix.shape[1]
    pattern = Graph.from_edges(pad(np.stack([entries.col, entries.row], axis=1), stored), width, num_receivers=rows)
    return SparseFeatures(pad(entries.data, stored), pattern, np.zeros((1, width), np.int32))


def split_by_edges(rows: np.ndarray, batch: Graph) -> list[np.ndarray]:
    """Splits rows for the edges of a batch into an array for each of its real graphs."""
    parts = np.split(rows, to_host(batch.incoming_starts)[to_host(batch.graph_starts)])[1:-1]
    return parts[: len(parts) - int(batch.padding_graphs[0])]


def repeated(array: np.ndarray, rows: int) -> np.ndarray:
    """Pads an array by repeating its own rows."""
    if not len(array):
        return pad(array, rows)
    return np.concatenate([array, array.take(np.arange(rows - len(array)), axis=0, mode="wrap")])


def pad(array: np.ndarray, rows: int, value: int = 0) -> np.ndarray:
    padded = np.full((rows, *array.shape[1:]), value, array.dtype)  # `np.pad` costs ten times as much a call
    padded[: len(array)] = array
    return padded
