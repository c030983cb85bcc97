"""A directed graph as a tuple of arrays, checked once on the host."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gat.errors import InputError, check_count

# A NumPy array or a tensor of the active Keras backend.
Tensor = Any

MAX_SIZE = 2**31 - 2  # nodes or edges: indices are int32


class Graph(NamedTuple):
    """Edges, and the indices that let a kernel walk each node's neighbours.

    Make one with `Graph.from_edges`. Read it through `edges`, `senders`, `receivers`, `num_nodes`
    and `num_edges`; the other fields are private and may change.

    Examples:
        >>> graph = Graph.from_edges([[0, 1], [1, 1]], num_nodes=2, self_loops=True)
        >>> graph.edges.tolist()
        [[0, 1], [1, 1], [0, 0]]
    """

    # A NamedTuple of arrays, each with its varying axis first, is what passes through `fit` on
    # every backend. Rows from `incoming_starts[-1]` onwards are padding.
    edges: Tensor  # (E, 2): sender, receiver, in the caller's order
    incoming: Tensor  # (E, 2): sender, edge number; grouped by receiver
    incoming_starts: Tensor  # (receivers + 1,)
    outgoing: Tensor  # (E, 2): receiver, edge number; grouped by sender
    outgoing_starts: Tensor  # (senders + 1,)
    graph_starts: Tensor  # (graphs + 1,): the first node of each graph in a batch, then of the padding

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
        graph_starts = np.array([0, num_receivers], np.int32)
        return cls(edges, *_group(edges, 1, num_receivers), *_group(edges, 0, num_nodes), graph_starts)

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
        """The number of nodes, or in a bipartite graph the number of senders."""
        return self.outgoing_starts.shape[0] - 1

    @property
    def num_receivers(self) -> int:
        """The same as `num_nodes`, unless the graph is bipartite."""
        return self.incoming_starts.shape[0] - 1

    @property
    def num_edges(self) -> int:
        return self.edges.shape[0]

    def __repr__(self) -> str:
        if not all(hasattr(field, "shape") and None not in tuple(field.shape) for field in self):
            return f"Graph{tuple(self)}"  # Keras maps graphs to shapes and specs
        return f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges})"


# The fields of a `Graph` that the fused kernels walk.
INCOMING, OUTGOING = ("incoming", "incoming_starts"), ("outgoing", "outgoing_starts")
INDICES = INCOMING + OUTGOING


def kernel_indices(graph: Graph) -> dict[str, Tensor]:
    """The arrays that the fused kernels walk, under the names they use."""
    return {name: getattr(graph, name) for name in INDICES}


def num_graphs(graph: Graph) -> int:
    """The number of graphs in a batch; 1 for a lone graph."""
    return graph.graph_starts.shape[0] - 1


def real_sizes(graph: Graph) -> tuple[int, int]:
    """The numbers of nodes and of edges that are not padding."""
    return int(graph.graph_starts[-1]), int(graph.incoming_starts[-1])


def with_graph_starts(edges: Any, num_nodes: int, graph_starts: Any) -> Graph:
    """`Graph.from_edges`, for a batch whose graphs start at these nodes."""
    return Graph.from_edges(edges, num_nodes)._replace(graph_starts=to_host(graph_starts).astype(np.int32))


def to_host(array: Any) -> np.ndarray:
    """A NumPy view or copy of a list, or of any backend's tensor on any device."""
    return np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)


def host_edges(edges: Any) -> np.ndarray:
    """An (E, 2) integer NumPy array, or an error."""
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
    """(other end, edge number) pairs grouped by one end, and where each group starts."""
    keys = edges[:, end].astype(np.int64) << 32
    keys |= np.arange(len(edges), dtype=np.int32)
    keys.sort()  # several times faster than a stable `argsort`
    order = keys.astype(np.int32)
    starts = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(edges[:, end], minlength=count), out=starts[1:])
    return np.stack([edges[order, 1 - end], order], axis=1), starts
