"""The graph and the features from which a node's label is predicted, the same in training and later."""

import dataclasses
from typing import Any

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData, rows_at
from gat.encodings import structure, walk_counts
from gat.tables.encoded import Encoded, with_columns
from gat.tables.splits import read_times

MAX_RELATIONS_AS_FEATURES = 32
FAR_DEVIATIONS = 2


@dataclasses.dataclass(frozen=True)
class Structure:
    """How the degree and triangle features are standardised, and the graph that any positional ones belong to."""

    centre: list[float]
    scale: list[float]
    edge_sample: list[int] | None = None  # None unless there is a model that takes positional features
    # Counts over several steps hardly vary within a community. Magnified, they tell one graph's communities apart by
    # chance, and a model that leans on them in place of the real features fails on the next graph.
    magnify: bool = True

    @classmethod
    def of(cls, counts: np.ndarray, magnify: bool = True) -> "Structure":
        counts = counts.astype(np.float64)
        return cls(counts.mean(axis=0).tolist(), np.maximum(counts.std(axis=0), 0.01).tolist(), magnify=magnify)

    def warnings(self, counts: np.ndarray) -> list[str]:
        """On a later graph whose counts lie far from the training's."""
        shifts = (counts.mean(axis=0) - self.centre) / self.scale
        if abs(shift := shifts[: structure.WALK_STEPS].mean()) < FAR_DEVIATIONS:
            return []
        return [
            f"Warning: these nodes have far {'more' if shift > 0 else 'fewer'} neighbours than those of the training."
        ]

    def added_to(self, x: Any, counts: np.ndarray, positions: np.ndarray | None = None) -> Any:
        scale = self.scale if self.magnify else np.maximum(self.scale, 1)
        standard = np.clip((counts - self.centre) / scale, -10, 10)
        return with_columns(x, standard if positions is None else np.hstack([standard, positions]))


def message_graph(encoded: Encoded, labelled_type: int, time: str | None) -> GraphData:
    """With a column of `time`, a node hears only of nodes and edges that are no later than itself.

    That holds at every hop, so nothing later reaches it by way of other nodes. Those of a table without the column
    count as earlier than all others.
    """
    data, linked = encoded.graph(), encoded.linked
    if time is None:
        return data

    def times(rows: Any, count: int, required: bool = False) -> np.ndarray:
        if rows and (required or rows.table.has(time)):
            return read_times(rows, rows.table.column(time, "--time"))
        return np.full(count, -np.inf)

    of_nodes = np.concatenate([times(n.rows, len(n.ids), i == labelled_type) for i, n in enumerate(linked.nodes)])
    of_rows = np.concatenate([times(each.rows, len(each.pairs)) for each in linked.edges])
    edges, rows = data.graph.edges, data.edge_data["row"]
    kept = np.flatnonzero(np.maximum(of_nodes[edges[:, 0]], of_rows[rows]) <= of_nodes[edges[:, 1]])
    arrays = {name: rows_at(getattr(data, name), kept) for name in ("edge_features", "relations", "edge_data")}
    return dataclasses.replace(data, graph=Graph.from_edges(edges[kept], data.graph.num_nodes), **arrays)


def local_counts(data: GraphData, directed: bool, time: str | None) -> np.ndarray:
    """By time, only the walks into a node are counted: its triangles and outgoing edges would tell of the future."""
    if time is None:
        return structure.local_counts(data.graph.edges, data.graph.num_nodes, directed)
    return np.diff(walk_counts(data.graph, structure.WALK_STEPS), prepend=0)


def for_network(data: GraphData, x: Any) -> GraphData:
    """A few relations become edge features too, so that they change what an edge carries."""
    data = dataclasses.replace(data, features=x)
    if data.relation_names is None or len(data.relation_names) > MAX_RELATIONS_AS_FEATURES:
        return data
    kinds = np.eye(len(data.relation_names), dtype=np.float32)[data.relations]
    return dataclasses.replace(
        data, edge_features=kinds if data.edge_features is None else np.hstack([data.edge_features, kinds])
    )
