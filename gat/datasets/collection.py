"""Graphs with a label each, and splitting them by size."""

import dataclasses
from typing import NamedTuple

import numpy as np

from gat.data.graph import to_host
from gat.data.graph_data import GraphData
from gat.errors import InputError


class GraphCollection(NamedTuple):
    """Many graphs, with a label for each.

    Attributes:
        graphs: A `GraphData` for each graph.
        labels: A class number for each graph, or in a regression set a row of floats.
        classes: What the source calls each class.
    """

    graphs: list[GraphData]
    labels: np.ndarray | None
    classes: list[int]

    def to_data(self) -> list[GraphData]:
        """The graphs, each with its label as `graph_labels`, which is how a model reads them."""
        if self.labels is None:
            return list(self.graphs)
        pairs = zip(self.graphs, to_host(self.labels), strict=True)
        return [dataclasses.replace(data, graph_labels=label) for data, label in pairs]

    def only(self, rows: np.ndarray) -> "GraphCollection":
        """The graphs at these positions, with their labels."""
        graphs = list(self.graphs)  # by position, also from pandas
        labels = None if self.labels is None else to_host(self.labels)[rows]
        return GraphCollection([graphs[row] for row in rows], labels, self.classes)


def size_shift(collection: GraphCollection, seed: int = 0) -> dict[str, GraphCollection]:
    """Small graphs to "train" on and large ones to "test" on (Bevilacqua et al., 2021).

    The test graphs have at least the 90th percentile's number of nodes, and the others at most the median's.
    A random tenth of those is for "validation", with its share of each class.
    """
    labels = None if collection.labels is None else to_host(collection.labels)  # by position, also from pandas
    sizes = np.array([each.graph.num_nodes for each in collection.graphs])
    median, high = np.percentile(sizes, [50, 90]) if len(sizes) else (0, 0)
    small = np.random.default_rng(seed).permutation(np.flatnonzero(sizes <= median))
    if len(small) < 10 or median == high:
        raise InputError("A shift in size needs 20 graphs or more, of which a tenth are larger than the median.")
    if labels is not None and labels.ndim == 1:
        small = small[np.argsort(labels[small], kind="stable")]
    held_out = small[9::10]
    parts = {"train": np.setdiff1d(small, held_out), "validation": np.sort(held_out)}
    return {name: collection.only(rows) for name, rows in (parts | {"test": np.flatnonzero(sizes >= high)}).items()}
