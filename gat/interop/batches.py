"""The graphs within a batch: which nodes and edges are whose, and which are padding."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from gat.data.graph import Graph, real_sizes, to_host, with_edges
from gat.data.graph_data import PER_EDGE, PER_NODE, GraphData, rows_at
from gat.errors import InputError


class Owners(NamedTuple):
    """Which graph of a batch each node belongs to."""

    of_nodes: np.ndarray  # (N,): each node's graph
    count: int  # type: ignore[assignment]  # of graphs, some of which may be empty

    @classmethod
    def from_sizes(cls, sizes: Any) -> "Owners":
        return cls(np.repeat(np.arange(len(sizes)), to_host(sizes)), len(sizes))

    @classmethod
    def of(cls, graph: Graph) -> "Owners":
        return cls.from_sizes(np.diff(graph.graph_starts))

    def node_counts(self) -> np.ndarray:
        return np.bincount(self.of_nodes, minlength=self.count)

    def row_counts(self, edges: np.ndarray) -> dict[str, np.ndarray]:
        """Returns for each level its number of rows in each graph."""
        of_edges = np.bincount(self.of_nodes[edges[:, 1]], minlength=self.count)
        return {"node": self.node_counts(), "edge": of_edges, "graph": np.ones(self.count, int)}


def as_batch(data: GraphData, owners: Owners) -> GraphData:
    """Returns the data with its graphs' bounds. Named nodes are moved if a graph's do not lie together."""
    if len(owners.of_nodes) != data.graph.num_nodes:
        raise InputError(
            f"The batch's graphs have {len(owners.of_nodes)} nodes in all, but it has {data.graph.num_nodes}. "
            "Edit the graphs first, and then batch them."
        )
    starts = np.cumsum([0, *owners.node_counts()]).astype(np.int32)
    graph = data.graph._replace(graph_starts=starts)
    if (np.diff(owners.of_nodes) >= 0).all():
        return dataclasses.replace(data, graph=graph)
    if data.node_names is None:
        raise InputError("The nodes of this batch are not in the order of their graphs. Sort them by `batch`.")
    order = np.argsort(owners.of_nodes, kind="stable")
    return _picked(data, with_edges(graph, np.argsort(order)[graph.edges]), order, slice(None))


def without_padding(data: GraphData) -> GraphData:
    graph = Graph(*map(to_host, data.graph))
    nodes, edges = real_sizes(graph)
    if (nodes, edges) == (graph.num_nodes, graph.num_edges):
        return dataclasses.replace(data, graph=graph)
    count = int(graph.real_graphs.sum())
    real = Graph.from_edges(graph.edges[:edges], nodes)._replace(graph_starts=graph.graph_starts[: count + 1])
    graphs = slice(count) if count > 1 else 0  # the arrays of a lone graph have no axis for graphs
    of_graphs = {name: rows_at(getattr(data, name), graphs) for name in ("graph_features", "graph_labels")}
    return _picked(data, real, slice(nodes), slice(edges), **of_graphs)


def graph_by_graph(data: GraphData) -> GraphData:
    """Returns the data with each graph's edges together, as in DGL's and PyG's batches."""
    if data.graph.num_graphs == 1:
        return data
    senders, receivers = Owners.of(data.graph).of_nodes[data.graph.edges].T
    if (crossing := senders != receivers).any():
        raise InputError(f"Edge {crossing.argmax()} joins two graphs of the batch. Remove it.")
    order = np.argsort(receivers, kind="stable")
    graph = with_edges(data.graph, data.graph.edges[order])
    return _picked(data, graph, slice(None), order)


def _picked(data: GraphData, graph: Graph, nodes: Any, edges: Any, **fields: Any) -> GraphData:
    fields |= {name: rows_at(getattr(data, name), nodes) for name in PER_NODE}
    fields |= {name: rows_at(getattr(data, name), edges) for name in PER_EDGE}
    names = None if data.node_names is None else np.fromiter(data.node_names, object)[nodes]
    return dataclasses.replace(data, graph=graph, node_names=names, **fields)
