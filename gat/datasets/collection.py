"""Graphs with a label each, and splitting them by size."""

from collections.abc import Iterable, Sequence

import numpy as np

from gat.data.graph_data import GraphData
from gat.errors import InputError


class GraphCollection(list[GraphData]):
    """A list of graphs, each with its own `graph_labels`. A model's `fit` takes it as it is.

    Attributes:
        classes: What the source calls each class. It is empty where the labels are amounts.
    """

    def __init__(self, graphs: Iterable[GraphData] = (), classes: Iterable[int] = ()) -> None:
        super().__init__(graphs)
        self.classes = list(classes)

    @property
    def labels(self) -> np.ndarray | None:
        """The graphs' labels as one array, or None if some graph has none."""
        labels = [each.graph_labels for each in self]
        return None if any(label is None for label in labels) else np.array(labels)

    def only(self, rows: Iterable[int]) -> "GraphCollection":
        """Returns the graphs at these positions."""
        return GraphCollection([self[row] for row in rows], self.classes)

    def to_data(self) -> list[GraphData]:
        """Returns the graphs as a plain list."""
        return list(self)


def size_shift(graphs: Sequence[GraphData], seed: int = 0) -> dict[str, GraphCollection]:
    """Splits into small graphs to "train" on and large ones to "test" on (Bevilacqua et al., 2021).

    The test graphs have at least the 90th percentile's number of nodes, and the others at most the median's.
    A random tenth of those is for "validation", with its share of each class.

    Examples:
        >>> import gat
        >>> parts = size_shift(gat.datasets.spmotif("struc", bias=0.9, per_class=20)["train"])
        >>> sizes = {name: [each.graph.num_nodes for each in graphs] for name, graphs in parts.items()}
        >>> isinstance(parts["test"], GraphCollection), max(sizes["train"]) < min(sizes["test"])
        (True, True)
    """
    collection = graphs if isinstance(graphs, GraphCollection) else GraphCollection(graphs)
    sizes, labels = np.array([each.graph.num_nodes for each in collection]), collection.labels
    median, high = np.percentile(sizes, [50, 90]) if len(sizes) else (0, 0)
    small = np.random.default_rng(seed).permutation(np.flatnonzero(sizes <= median))
    if len(small) < 10 or median == high:
        raise InputError("A shift in size needs 20 graphs or more, of which a tenth are larger than the median.")
    if labels is not None and labels.ndim == 1:
        small = small[np.argsort(labels[small], kind="stable")]
    held_out = small[9::10]
    parts = {"train": np.setdiff1d(small, held_out), "validation": np.sort(held_out)}
    return {name: collection.only(rows) for name, rows in (parts | {"test": np.flatnonzero(sizes >= high)}).items()}
