"""Graph transfer (Di Giovanni et al., 2023): a node must output the class that is written r hops away."""

import itertools

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets.edges import undirected
from gat.errors import check_choice, check_count

TOPOLOGIES = ("clique-path", "ring", "crossed-ring")


class _Examples(list[GraphData]):
    """A list of graphs that differ only in their features and labels, with what they share as attributes."""

    def __init__(self, graphs: list[GraphData]) -> None:
        super().__init__(graphs)
        self.edges, self.features = graphs[0].graph.edges, np.stack([each.features for each in graphs])
        self.source, self.target = graphs[0].graph_data["source"], graphs[0].graph_data["target"]


def least_distance(topology: str) -> int:
    return 3 if topology == "clique-path" else 2


def graph_transfer(topology: str, distance: int, num_classes: int = 5) -> _Examples:
    """Returns the "ring", "crossed-ring" or "clique-path" whose source and target are `distance` hops apart.

    Returns:
        A list with a `GraphData` for each class. Its `features` are zeros at the source, the class one-hot at the
        target, and else ones. Only the source has a label, and `graph_data` holds the "source" and the "target".
        The list also has the `edges`, `source` and `target` of its graphs, and their `features` as one array.

    Examples:
        >>> example = graph_transfer("ring", 2)[3]
        >>> example.labels.tolist(), example.graph_data
        ([3, -1, -1, -1], {'source': 0, 'target': 2})
    """
    check_choice("topology", topology, TOPOLOGIES)
    check_count("distance", distance, least_distance(topology))
    check_count("num_classes", num_classes, 2)
    r = int(distance)
    if topology == "clique-path":
        size, target = 2 * r - 2, 2 * r - 3
        pairs = [*itertools.combinations(range(r - 1), 2), *itertools.pairwise(range(r - 2, size))]
    else:
        size, target = 2 * r, r
        pairs = [(node, (node + 1) % size) for node in range(size)]
    if topology == "crossed-ring":
        pairs += [(i, size - 1 - i) for i in range(1, r - 1)] + [(i, size + 1 - i) for i in range(2, r)]

    graph, examples = Graph.from_edges(undirected(np.array(pairs), size), size), []
    for label, one_hot in enumerate(np.eye(num_classes)):
        features, labels = np.ones((size, num_classes), np.float32), np.full(size, -1, np.int32)
        features[0], features[target], labels[0] = 0, one_hot, label
        examples.append(GraphData(graph, features, labels, graph_data={"source": 0, "target": target}))
    return _Examples(examples)
