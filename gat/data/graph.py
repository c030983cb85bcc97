"""A directed graph as a tuple of arrays, checked once on the host."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gat.errors import InputError, check_count

# A NumPy array or a tensor of the active Keras backend.
Tensor = Any

LEAST_SPARE_NODES = 2  # in each padding graph, so that it has a spread and edges of some length. The last has the rest
MAX_SIZE = 2**31 - 2  # nodes or edges: indices are int32


class Graph(NamedTuple):
    """Edges, and the indices that let a kernel walk each node's neighbours.

    Make one with `Graph.from_edges`. Read it through `edges` and the properties; the other fields are private.

    In a batch, a `Graph` holds several graphs and may end with padding. The padding is further graphs, with nodes and
    edges of their own, so sums, maxima and softmaxes over edges or over `graph_ids` need no mask.

    Examples:
        >>> graph = Graph.from_edges([[0, 1], [1, 1]], num_nodes=2, self_loops=True)
        >>> graph.edges.tolist()
        [[0, 1], [1, 1], [0, 0]]
    """

    # A NamedTuple of arrays, each with its varying axis first, is what passes through `fit` on every backend.
    # The indices leave the padding out, so a kernel never walks it.
    edges: Tensor  # (E, 2): sender, receiver, in the caller's order
    incoming: Tensor  # (E, 2): sender, edge number; grouped by receiver. None in a graph without indices
    incoming_starts: Tensor  # (receivers + 1,)
    outgoing: Tensor  # (E, 2): receiver, edge number; grouped by sender
    outgoing_starts: Tensor  # (senders + 1,)
    graph_starts: Tensor  # (graphs + 1,): the first node of each graph, then the number of real nodes
    padding_graphs: Tensor  # (1,): how many of the graphs are padding

    @classmethod
    def from_edges(
        cls, edges: Any, num_nodes: int, self_loops: bool = False, *, num_receivers: int | None = None
    ) -> Graph:
        """Checks and indexes an edge list.

        Args:
            edges: (E, 2) integers, a (sender, receiver) pair in each row, in any order. A repeated
                edge counts each time. An undirected graph lists both directions.
            num_nodes: The number of nodes; in a bipartite graph, of senders.
            self_loops: Append the loops that are missing, after the caller's edges.
            num_receivers: The number of receivers, which makes the graph bipartite.
        """
        check_count("num_nodes", num_nodes, least=0)
        if num_receivers is None:
            num_receivers = num_nodes
        elif self_loops:
            raise InputError("A bipartite graph has no self-loops: drop `self_loops` or `num_receivers`.")
        check_count("num_receivers", num_receivers, least=0)

        edges = host_edges(edges)
        if max(num_nodes, num_receivers, len(edges) + self_loops * num_nodes) > MAX_SIZE:
            raise InputError(f"A graph holds at most {MAX_SIZE:,} nodes and as many edges; split it.")
        check_edge_range(edges, num_nodes, num_receivers)
        edges = np.array(edges, dtype=np.int32, order="C")
        if self_loops:
            edges = np.concatenate([edges, missing_loops(edges, num_nodes)])
        incoming, outgoing = _group(edges, 1, num_receivers), _group(edges, 0, num_nodes)
        return cls(edges, *incoming, *outgoing, np.array([0, num_receivers], np.int32), np.zeros(1, np.int32))

    @property
    def senders(self) -> Tensor:
        """The node at the start of each edge."""
        return self.edges[:, 0]

    @property
    def receivers(self) -> Tensor:
        """The node at the end of each edge."""
        return self.edges[:, 1]

    @property
    def num_nodes(self) -> int:
        """The number of nodes, padding included. In a bipartite graph it is the number of senders."""
        return count_rows(self.outgoing_starts) - 1

    @property
    def num_receivers(self) -> int:
        """The same as `num_nodes`, unless the graph is bipartite."""
        return count_rows(self.incoming_starts) - 1

    @property
    def num_edges(self) -> int:
        """The number of edges, padding included."""
        return count_rows(self.edges)

    @property
    def num_graphs(self) -> int:
        """The number of graphs in a batch, padding included. A model that pools gives this many rows."""
        return count_rows(self.graph_starts) - 1 if is_indexed(self) else 1

    @property
    def graph_ids(self) -> Tensor:
        """(N,) integers: the graph that each node belongs to, in rising order."""
        library = _library(self.edges)
        if not is_indexed(self):
            return library.zeros((self.num_receivers,), "int32")
        nodes, ends = library.arange(self.num_receivers, dtype="int32"), self.graph_starts[1:]
        if library is np:
            ids = np.searchsorted(ends, nodes, side="right").astype(np.int32)
        else:  # XLA searches with a loop, which is slower
            graphs_ending = library.segment_sum(library.ones_like(ends), ends, self.num_receivers + 1)
            ids = library.cumsum(graphs_ending, dtype="int32")[:-1]
        padding_ids = self.num_graphs - self.padding_graphs[0] + (nodes - ends[-1]) // LEAST_SPARE_NODES
        return library.where(self.real_nodes, ids, library.minimum(padding_ids, self.num_graphs - 1))

    @property
    def real_nodes(self) -> Tensor:
        """(N,) booleans, which are false for padding."""
        return self._first(self.graph_starts[-1] if is_indexed(self) else self.num_receivers, self.num_receivers)

    @property
    def real_edges(self) -> Tensor:
        """(E,) booleans, which are false for padding."""
        return self._first(self.incoming_starts[-1] if is_indexed(self) else self.num_edges, self.num_edges)

    @property
    def real_graphs(self) -> Tensor:
        """(graphs,) booleans, which are false for padding."""
        return self._first(self.num_graphs - self.padding_graphs[0] if is_indexed(self) else 1, self.num_graphs)

    def _first(self, count: Tensor, length: int) -> Tensor:
        """Returns `length` booleans, of which the first `count` are true."""
        return _library(self.edges).arange(length, dtype="int32") < count

    def __repr__(self) -> str:
        if not all(hasattr(field, "shape") and None not in tuple(field.shape) for field in self):
            return f"Graph{tuple(self)}"  # Keras maps graphs to shapes and specs
        return f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges})"


# The fields of a `Graph` that the fused kernels walk.
INCOMING, OUTGOING = ("incoming", "incoming_starts"), ("outgoing", "outgoing_starts")
INDICES = INCOMING + OUTGOING


def kernel_indices(graph: Graph) -> dict[str, Tensor]:
    """Returns the arrays that the fused kernels walk, under the names that they use."""
    return {name: getattr(graph, name) for name in INDICES}


def without_indices(edges: Tensor, num_senders: Tensor, num_receivers: Tensor) -> Graph:
    """Wraps edges that are a tensor, whose values may be unknown until the step runs, as one graph with no padding.

    A kernel sorts such edges itself. The two arrays of starts only carry the numbers of nodes, in their shapes.
    """
    from keras import ops

    outgoing_starts = ops.zeros((num_senders + 1,), "int32")
    incoming_starts = outgoing_starts if num_receivers is num_senders else ops.zeros((num_receivers + 1,), "int32")
    return Graph(ops.cast(edges, "int32"), None, incoming_starts, None, outgoing_starts, None, None)


def is_indexed(graph: Graph) -> bool:
    return graph.incoming is not None


def count_rows(array: Tensor) -> int:
    """Returns the length of the first axis. It is a tensor where TensorFlow has left that length open."""
    return _library(array).shape(array)[0] if array.shape[0] is None else array.shape[0]


def _library(array: Tensor) -> Any:
    """Returns NumPy for an array on the host, and else `keras.ops`. The readers of datasets never import Keras."""
    if isinstance(array, np.ndarray):
        return np
    from keras import ops

    return ops


def real_sizes(graph: Graph) -> tuple[int, int]:
    """Returns the numbers of nodes and of edges that are not padding."""
    return int(graph.graph_starts[-1]), int(graph.incoming_starts[-1])


def with_edges(graph: Graph, edges: Any) -> Graph:
    """Returns a graph or a batch with the same nodes and graphs, but these edges."""
    bounds = {"graph_starts": to_host(graph.graph_starts), "padding_graphs": to_host(graph.padding_graphs)}
    return Graph.from_edges(edges, graph.num_nodes)._replace(**bounds)


def to_host(array: Any) -> np.ndarray:
    """Returns a list, or any backend's tensor on any device, as a NumPy array."""
    return np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)


def host_edges(edges: Any) -> np.ndarray:
    """Returns the edges as an (E, 2) NumPy array of integers, and refuses any other shape or type."""
    try:
        edges = to_host(edges)
    except ValueError:
        raise InputError("Each edge must be a (sender, receiver) pair; got rows of several lengths.") from None
    if edges.shape in ((0,), (0, 2)):
        return np.zeros((0, 2), np.int32)
    check_edge_layout(edges.shape, edges.dtype.name)
    return edges


def check_edge_layout(shape: tuple[int | None, ...], dtype: str) -> None:
    if len(shape) != 2 or shape[1] not in (2, None):
        cure = "Transpose them." if len(shape) == 2 and shape[0] == 2 else "Give one pair in each row."
        raise InputError(f"Edges must have shape (E, 2), sender then receiver; got {tuple(shape)}. {cure}")
    if not dtype.startswith(("int", "uint")):
        raise InputError(f"Edges must be integers; got {dtype}. Number the nodes from 0 and use int32.")


def check_edge_range(edges: np.ndarray, num_senders: int, num_receivers: int) -> None:
    senders, receivers = edges.T
    if len(edges) == 0 or (edges.min() >= 0 and senders.max() < num_senders and receivers.max() < num_receivers):
        return
    bad_sender = (senders < 0) | (senders >= num_senders)
    row = int(np.argmax(bad_sender | (receivers < 0) | (receivers >= num_receivers)))
    end, count = ("sender", num_senders) if bad_sender[row] else ("receiver", num_receivers)
    raise InputError(
        f"Edge {row} ({senders[row]} → {receivers[row]}) has a {end} that does not exist. "
        f"With {count} nodes, an index must be at least 0 and less than {count}."
    )


def missing_loops(edges: np.ndarray, num_nodes: int) -> np.ndarray:
    missing = np.ones(num_nodes, bool)
    missing[edges[edges[:, 0] == edges[:, 1], 0]] = False
    nodes = np.flatnonzero(missing).astype(np.int32)
    return np.stack([nodes, nodes], axis=1)


def _group(edges: np.ndarray, end: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns (other end, edge number) pairs that are grouped by one end, and where each group starts."""
    pairs, nodes = np.empty_like(edges), edges[:, end]
    if (nodes[1:] >= nodes[:-1]).all():  # as the readers leave the receivers
        pairs[:, 0], pairs[:, 1] = edges[:, 1 - end], np.arange(len(edges), dtype=np.int32)
    else:
        # Sorting each node and edge number as one 64-bit key is several times faster than a stable `argsort`.
        keys = np.empty((len(edges), 2), "<i4")
        keys[:, 0], keys[:, 1] = np.arange(len(edges), dtype=np.int32), nodes
        keys.view("<i8").ravel().sort()
        order, nodes = keys.T
        pairs[:, 0], pairs[:, 1] = edges[:, 1 - end][order], order
    starts = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(nodes, minlength=count), out=starts[1:])
    return pairs, starts
