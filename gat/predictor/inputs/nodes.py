"""The graph and the features from which a node's label is predicted."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gat.data.graph_data import GraphData
from gat.encodings import structure, walk_counts
from gat.tables.encoded import Encoded, Plan
from gat.tables.encoder import as_dense, with_columns
from gat.tables.features import Feature, columns_of

MAX_RELATIONS_AS_FEATURES = 32
FAR_DEVIATIONS = 2
MAX_STEPS, MAX_STEPS_OF_A_COLUMN, LEAST_STEPS, ROWS_TO_A_STEP = 128, 32, 3, 50
COUNTS, POSITIONS, RELATION = "(degrees and triangles)", "(position in the graph)", "(relation)"


@dataclasses.dataclass(frozen=True)
class Structure:
    """How the degree and triangle features are standardised, and the graph that any positional ones belong to."""

    centre: list[float]
    scale: list[float]
    edge_sample: list[int] | None = None  # None unless there is a model that takes positional features
    # Counts over several steps hardly vary within a community. Magnified, they tell one graph's communities apart by
    # chance, and a model that leans on them in place of the real features fails on the next graph.
    magnify: bool = True
    # Columns of amounts that the network also gets in steps, each as its slot and then the steps' edges.
    steps: list[list[float]] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, counts: np.ndarray, magnify: bool = True) -> Self:
        counts = counts.astype(np.float64)
        return cls(counts.mean(axis=0).tolist(), np.maximum(counts.std(axis=0), 0.01).tolist(), magnify=magnify)

    def notes(self, counts: np.ndarray) -> list[str]:
        """Returns a note if a later graph's counts lie far from the training's."""
        shifts = (counts.mean(axis=0) - self.centre) / self.scale
        if abs(shift := shifts[: structure.WALK_STEPS].mean()) < FAR_DEVIATIONS:
            return []
        return [f"These nodes have far {'more' if shift > 0 else 'fewer'} neighbours than those of the training."]

    def standardised(self, counts: np.ndarray) -> np.ndarray:
        scale = self.scale if self.magnify else np.maximum(self.scale, 1)
        return np.clip((counts - self.centre) / scale, -10, 10).astype(np.float32)

    def added_to(self, x: Any, counts: np.ndarray) -> Any:
        return with_columns(x, self.standardised(counts))

    def with_steps(self, x: Any, features: Sequence[Feature]) -> Self:
        """Returns a copy whose steps lie at the quantiles of these training rows."""
        starts = np.cumsum([0, *(len(each.names) for each in features)])[:-1].tolist()
        slots = [start for start, each in zip(starts, features, strict=True) if each.quartiles and not each.dates]
        slots = [
            slot
            for slot, count in zip(slots, (x[:, slots] != 0).sum(axis=0), strict=True)
            if count >= ROWS_TO_A_STEP * LEAST_STEPS
        ]
        most, steps = min(MAX_STEPS // max(len(slots), 1), MAX_STEPS_OF_A_COLUMN), []
        for slot in slots if most >= LEAST_STEPS else ():
            values = as_dense(x[:, [slot]])[:, 0].astype(np.float64)
            values = values[values != 0]  # which is also what other types of node, and empty cells, have
            edges = np.unique(np.quantile(values, np.linspace(0, 1, min(most, len(values) // ROWS_TO_A_STEP) + 1)))
            if len(edges) > LEAST_STEPS:
                steps.append([slot, *edges.tolist()])
        return dataclasses.replace(self, steps=steps)

    def in_steps(self, x: Any) -> np.ndarray:
        """Returns features that each rise by 1 across one step, and are 0 at 0 (Gorishniy et al. 2022).

        A linear map of them can follow any threshold in the column.
        """
        found = [np.zeros((x.shape[0], 0))]
        for slot, *edges in self.steps:
            values, starts, widths = as_dense(x[:, [int(slot)]]), np.array(edges[:-1]), np.diff(edges)
            found.append(((values - starts) / widths).clip(0, 1) - (-starts / widths).clip(0, 1))
        return np.hstack(found, dtype=np.float32)


class NodeGraph:
    """Encoded tables as one graph, with the features that come from that graph itself."""

    def __init__(self, encoded: Encoded) -> None:
        self.encoded, self.data = encoded, encoded.graph()

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """By time, only the walks into a node count: its triangles and outgoing edges would tell of the future."""
        graph, plan = self.data.graph, self.encoded.plan
        if plan.timeline:
            return np.diff(walk_counts(graph, structure.WALK_STEPS), prepend=0)
        return structure.local_counts(graph.edges, graph.num_nodes, plan.layout.directed)

    def inputs(self, scaling: Structure) -> GraphData:
        """Returns what a network of whole graphs takes."""
        features = scaling.added_to(self.encoded.x, self.counts)
        return dataclasses.replace(self.data, features=features, edge_features=self.of_edges)

    @property
    def node_sources(self) -> list[str]:
        """The column that each of the features of `inputs` comes from."""
        return [*node_columns(self.encoded.plan), *[COUNTS] * self.counts.shape[1]]

    @property
    def edge_sources(self) -> list[str]:
        """The same for the features of the edges."""
        relations = self.data.relation_names or ()
        kinds = [RELATION] * len(relations) if len(relations) <= MAX_RELATIONS_AS_FEATURES else []
        return [*edge_columns(self.encoded.plan), *kinds]

    @property
    def of_edges(self) -> np.ndarray | None:
        """The edges' features. A few relations are among them, so that they change what an edge carries."""
        data = self.data
        if data.relation_names is None or len(data.relation_names) > MAX_RELATIONS_AS_FEATURES:
            return data.edge_features
        kinds = np.eye(len(data.relation_names), dtype=np.float32)[data.relations]
        return kinds if data.edge_features is None else np.hstack([data.edge_features, kinds])


def node_columns(plan: Plan) -> list[str]:
    """Returns the source of each encoded feature of the nodes. With several types of node, it names the type."""
    endings = [f" (of {name})" for name in plan.layout.types] if plan.node_features[1:] else [""]
    return [name + ending for own, ending in zip(plan.node_features, endings, strict=True) for name in columns_of(own)]


def edge_columns(plan: Plan) -> list[str]:
    """Returns the same for the edges, in words that no column of the nodes has."""
    endings = [" (of the edges)", *(f" (of edge table {number + 1})" for number in range(1, len(plan.edge_features)))]
    return [name + ending for own, ending in zip(plan.edge_features, endings, strict=True) for name in columns_of(own)]
