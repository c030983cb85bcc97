"""Batches of graphs that lose other edges in each epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gat.batching.many import GraphBatches
from gat.batching.padding import Shape, joined
from gat.data.batch import Batch
from gat.data.graph import Graph
from gat.data.graph_data import GraphData


class ThinnedBatches(GraphBatches):
    """Drops a share of the links in each epoch. The graphs must have no inputs by edge.

    An edge goes with its reverse, and self-loops stay. The draw is a function of the seed, the epoch and the graph, so
    a resumed run repeats it. Padding takes the dropped edges' place, so nothing more is compiled.
    """

    _always_pads = True

    def __init__(self, graphs: Sequence[GraphData], rate: float, **options: Any) -> None:
        super().__init__(graphs, **options)
        self.rate = rate

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self.padded(index)[1]

    def _joined(self, group: np.ndarray, shape: Shape) -> Batch:
        parts = [self._inputs[number]._replace(graph=self._thinned(number)) for number in group.tolist()]
        return joined(parts, self.levels, shape)

    def _thinned(self, number: int) -> Graph:
        graph = self._inputs[number].graph
        low, high = np.sort(graph.edges, axis=1).astype(np.int64).T
        links, link_of_edge = np.unique(low * graph.num_nodes + high, return_inverse=True)
        stays = np.random.default_rng([self.seed, self.epoch, number]).random(len(links)) >= self.rate
        return Graph.from_edges(graph.edges[stays[link_of_edge] | (low == high)], graph.num_nodes)
