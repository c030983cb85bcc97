"""Many signals on one graph, as a batch of copies of that graph which are never made."""

import math
from typing import Any, NamedTuple

from keras import ops

from gat.data.graph import Graph, Tensor, count_rows, is_indexed


class _Parts(NamedTuple):
    base: Graph
    signals: Tensor  # (copies, 0): it carries their number in its shape, where every backend's tracing keeps it


class RepeatedGraph(_Parts, Graph):  # type: ignore[misc]
    """Copies of a graph or of a batch, one after another, each with its own padding.

    The kernels walk the `base` once for each copy. The arrays of a `Graph` are worked out only if something reads them.
    """

    __slots__ = ()
    incoming = incoming_starts = outgoing = outgoing_starts = graph_starts = padding_graphs = None  # type: ignore[assignment]

    @property
    def copies(self) -> int:
        return count_rows(self.signals)

    @property
    def edges(self) -> Tensor:  # type: ignore[override]
        return ops.stack([self.senders, self.receivers], axis=1)

    @property
    def senders(self) -> Tensor:
        return self._ends(self.base.senders, self.base.num_nodes)

    @property
    def receivers(self) -> Tensor:
        return self._ends(self.base.receivers, self.base.num_receivers)

    @property
    def num_nodes(self) -> int:
        return self.copies * self.base.num_nodes

    @property
    def num_receivers(self) -> int:
        return self.copies * self.base.num_receivers

    @property
    def num_edges(self) -> int:
        return self.copies * self.base.num_edges

    @property
    def num_graphs(self) -> int:
        return self.copies * self.base.num_graphs

    @property
    def graph_ids(self) -> Tensor:
        return self.shifted(self.base.graph_ids, self.base.num_graphs)

    @property
    def real_nodes(self) -> Tensor:
        return self.tiled(self.base.real_nodes)

    @property
    def real_edges(self) -> Tensor:
        return self.tiled(self.base.real_edges)

    @property
    def real_graphs(self) -> Tensor:
        return self.tiled(self.base.real_graphs)

    def tiled(self, rows: Tensor) -> Tensor:
        """Repeats an array of the base for each copy."""
        return flattened(rows, (self.copies,), len(rows.shape))

    def shifted(self, numbers: Tensor, step: Any) -> Tensor:
        """Repeats numbers of the base for each copy, higher by `step` each time."""
        return ops.reshape(ops.arange(self.copies, dtype="int32")[:, None] * step + numbers, (-1,))

    def _ends(self, nodes: Tensor, count: Any) -> Tensor:
        """An end that does not exist becomes −1, so that it does not point into another copy."""
        return ops.where(self.tiled((nodes >= 0) & (nodes < count)), self.shifted(nodes, count), -1)


def repeated(graph: Graph, copies: Any) -> RepeatedGraph:
    if isinstance(graph, RepeatedGraph):
        return repeated(graph.base, copies * graph.copies)
    return RepeatedGraph(graph, ops.zeros((copies, 0), "int32"))


def base_of(graph: Graph) -> Graph:
    return graph.base if isinstance(graph, RepeatedGraph) else graph


def is_checked(graph: Graph) -> bool:
    """Whether the edges were checked on the host. Only such a graph has indices, or can have padding."""
    return is_indexed(base_of(graph))


def flattened(array: Tensor, leading: tuple[Any, ...], rank: int) -> Tensor:
    """Joins the leading axes with the rows. The array's last `rank` axes are its own, and the others broadcast."""
    own = tuple(ops.shape(array))[-rank:]
    if tuple(array.shape[:-rank]) != leading or not all(isinstance(size, int) for size in leading):
        array = ops.broadcast_to(array, (*leading, *own))
    return ops.reshape(array, (math.prod(leading) * own[0], *own[1:]))


def unflattened(array: Tensor, leading: tuple[Any, ...]) -> Tensor:
    """Undoes `flattened`, for rows of any level."""
    (rows, *others), copies = ops.shape(array), math.prod(leading)
    return ops.reshape(array, (*leading, rows // (max(copies, 1) if isinstance(copies, int) else copies), *others))


def known_sizes(graph: Graph) -> tuple[Any, Any, Any]:
    """Returns the numbers of senders, receivers and edges from the shapes alone, or None for an open one."""
    if isinstance(graph, RepeatedGraph):
        copies = graph.signals.shape[0]
        senders, receivers, edges = (
            None if size is None or copies is None else size * copies for size in known_sizes(graph.base)
        )
        return senders, receivers, edges
    senders, receivers = (starts.shape[0] for starts in (graph.outgoing_starts, graph.incoming_starts))
    return None if senders is None else senders - 1, None if receivers is None else receivers - 1, graph.edges.shape[0]
