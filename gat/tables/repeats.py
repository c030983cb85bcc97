"""Listed edges as a graph's: both ways if undirected, each once, and sorted by receiver and sender."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gat.data.graph import MAX_SIZE, Graph, check_edge_range
from gat.kernels.cpu import native
from gat.kernels.cpu.processor import CORES

MANY_PAIRS = 2**20  # from which a kernel is worth its first compilation


def without_repeats(pairs: np.ndarray, directed: bool) -> np.ndarray:
    """Returns the (E, 2) edges that the pairs stand for."""
    return _sorted_once(_codes(pairs, directed))


def first_listings(pairs: np.ndarray, directed: bool, kinds: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns the same edges, more slowly, and the first pair that lists each, in its own direction if any does.

    Edges of different `kinds` are no repeats.
    """
    if not len(pairs):
        return pairs, np.zeros(0, int)
    codes = _codes(pairs, directed)
    if kinds is None:
        order = np.argsort(codes)
        firsts = _firsts(codes[order])
    else:
        kinds = np.resize(kinds, len(codes))
        order = np.lexsort([kinds, codes])
        firsts = _firsts(codes[order]) | _firsts(kinds[order])
    chosen = np.minimum.reduceat(order, np.flatnonzero(firsts))
    return codes[chosen].view("<i4").reshape(-1, 2), chosen % len(pairs)


def merged_graph(pairs: np.ndarray, num_nodes: int, directed: bool) -> Graph:
    """Returns the graph of `without_repeats`. A large undirected one is made from a sort of one direction alone."""
    if directed or len(pairs) < MANY_PAIRS or max(2 * len(pairs), num_nodes) > MAX_SIZE:
        return Graph.from_edges(without_repeats(pairs, directed), num_nodes)
    check_edge_range(pairs, num_nodes, num_nodes)  # the kernels check no index
    links = _sorted_once(_lower_end_first(pairs).view("<i8").ravel())
    starts = np.zeros(num_nodes + 1, np.int32)
    native.call("mirroring.count", links=links, degrees=starts[1:])
    np.cumsum(starts, out=starts)
    edges, incoming, outgoing = (np.empty((starts[-1], 2), np.int32) for _ in range(3))
    native.call("mirroring.fill_outgoing", links=links, cursors=starts[:-1].copy(), outgoing=outgoing)

    def fill_rest(part: int) -> None:
        nodes = {"first": num_nodes * part // CORES, "last": num_nodes * (part + 1) // CORES}
        native.call("mirroring.fill_rest", **nodes, starts=starts, outgoing=outgoing, edges=edges, incoming=incoming)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(fill_rest, range(CORES)))
    one_graph, no_padding = np.array([0, num_nodes], np.int32), np.zeros(1, np.int32)
    return Graph(edges, incoming, starts, outgoing, starts.copy(), one_graph, no_padding)


def count_distinct(pairs: np.ndarray, directed: bool, kinds: np.ndarray | None = None) -> int:
    """Returns the number of different edges, with an undirected one counted once."""
    if not directed:
        pairs = _lower_end_first(pairs)
    if kinds is None:
        return len(without_repeats(pairs, directed=True))
    return len(first_listings(pairs, True, kinds)[0])


def _lower_end_first(pairs: np.ndarray) -> np.ndarray:
    ordered = np.empty(pairs.shape, "<i4")
    np.minimum(pairs[:, 0], pairs[:, 1], out=ordered[:, 0])
    np.maximum(pairs[:, 0], pairs[:, 1], out=ordered[:, 1])
    return ordered


def _codes(pairs: np.ndarray, directed: bool) -> np.ndarray:
    """Returns a number for each edge that the pairs stand for, which sorts by receiver and then sender."""
    both = np.empty((1 if directed else 2, len(pairs), 2), "<i4")
    both[0] = pairs
    both[1:, :, 0], both[1:, :, 1] = pairs[:, 1], pairs[:, 0]
    return both.view("<i8").ravel()


def _sorted_once(codes: np.ndarray) -> np.ndarray:
    """Sorts the codes in place, and returns the edge of each different one."""
    codes.sort()
    return codes[_firsts(codes)].view("<i4").reshape(-1, 2)


def _firsts(codes: np.ndarray) -> np.ndarray:
    """Returns a mask of the first of each run of equal codes."""
    return np.append(True, codes[1:] != codes[:-1])[: len(codes)]
