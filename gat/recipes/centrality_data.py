"""The inputs, targets, scores and figure of the centrality tasks."""

import hashlib
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.sparse
import scipy.spatial
import scipy.stats
from matplotlib.figure import Figure
from scipy.sparse import csgraph

from gat import encodings
from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets.cache import cached
from gat.datasets.centrality import centrality
from gat.datasets.networks import Network
from gat.runs.scores import KENDALL_TAU, MASE, Scores

WALK_LENGTHS = 4


class Example(NamedTuple):
    network: Network
    positions: np.ndarray  # (N, k): Laplacian eigenvectors times √N
    true: np.ndarray  # (N,): the centrality
    scale: float  # the model predicts `true * scale`, which is near 1 on graphs of any size

    def as_data(self, structural: bool) -> GraphData:
        # An eigenvector's sign is arbitrary. Neither |p| nor the p_i · p_j in the scores depends on it.
        features = np.abs(self.positions)
        if structural:
            features = np.hstack([features, _structure(self.network)])
        graph, labels = Graph.from_edges(*self.network, self_loops=True), (self.true * self.scale)[:, None]
        return GraphData(graph, features.astype(np.float32), labels, positions=self.positions)


def examples(measure: str, networks: list[Network], eigenvectors: int) -> list[Example]:
    source = hashlib.sha256(b"".join(np.append(*network).tobytes() for network in networks)).hexdigest()

    def positions(network: Network) -> np.ndarray:
        return encodings.laplacian(Graph.from_edges(*network), eigenvectors) * np.float32(network.num_nodes**0.5)

    all_positions = cached("laplacian", (source, eigenvectors), lambda: [positions(each) for each in networks])
    all_true = cached(measure, source, lambda: [centrality(measure, each) for each in networks])
    return [
        Example(network, p, true, network.num_nodes if measure == "betweenness" else 3.0)
        for network, p, true in zip(networks, all_positions, all_true, strict=True)
    ]


def _structure(network: Network) -> np.ndarray:
    """Returns each node's local counts, and the few figures about the whole graph that no local view can give."""
    graph, size = Graph.from_edges(*network), network.num_nodes
    walks = encodings.walk_counts(graph, WALK_LENGTHS)
    growth = np.diff(walks, axis=1, prepend=0)  # log of the degree, of the neighbours' mean degree, …
    typical = growth.mean(axis=0)
    returns = encodings.random_walk(graph, 3)[:, 1:]  # how many neighbours are leaves, and how many are joined
    adjacency = scipy.sparse.coo_array((np.ones(graph.num_edges), network.edges.T), shape=(size, size))
    components = csgraph.connected_components(adjacency, directed=False)[1]
    share = np.bincount(components)[components] / size
    local = np.column_stack([growth - typical, 4 * np.sqrt(returns), np.log(share) / 2])
    overall = np.hstack([typical - 2, 4 * np.sqrt(returns.mean(axis=0)), np.log(size / 200)])
    return np.hstack([local, np.tile(overall, (size, 1))])


def degree_baseline(train: list[Example], test: list[Example]) -> list[np.ndarray]:
    """Predicts the median target at the nearest degrees, in the training graphs that are nearest in size.

    A graph has one vote for each of its degrees. With a vote for each node, one graph would decide alone.
    """

    def degree_and_size(example: Example) -> np.ndarray:
        edges, size = example.network
        return np.column_stack([4 * np.log1p(np.bincount(edges[:, 1], minlength=size)), np.full(size, np.log(size))])

    points, medians = [], []
    for each in train:
        distinct, groups = np.unique(degree_and_size(each), axis=0, return_inverse=True)
        points.append(distinct)
        medians.append(scipy.ndimage.median(each.true * each.scale, groups, np.arange(len(distinct))))
    tree, votes = scipy.spatial.KDTree(np.concatenate(points)), np.concatenate(medians)
    ranks = range(1, len(train) // 4 + 2)
    return [np.median(votes[tree.query(degree_and_size(each), ranks)[1]], axis=1) / each.scale for each in test]


def scores(test: list[Example], predictions: list[np.ndarray]) -> Scores:
    """Returns MASE and Kendall's τ, each a mean over graphs. τ counts as 0 where a constant leaves it undefined."""
    pairs = [(each.true, predicted) for each, predicted in zip(test, predictions, strict=True)]
    errors = [np.abs(true - guess).sum() / max(np.abs(true - true.mean()).sum(), 1e-7) for true, guess in pairs]
    taus = [scipy.stats.kendalltau(true, guess).statistic for true, guess in pairs]
    return {MASE: float(np.mean(errors)), KENDALL_TAU: float(np.mean(np.nan_to_num(taus)))}


def predicted_against_true(title: str, parts: dict[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Draws a panel for each named pair of true and predicted values."""
    figure = Figure(figsize=(4 * len(parts) + 0.5, 4.9), layout="constrained")
    for axes, (name, (true, predicted)) in zip(
        figure.subplots(1, len(parts), squeeze=False)[0], parts.items(), strict=True
    ):
        limits = 0, 1.05 * max(true.max(), predicted.max())
        axes.plot(limits, limits, color="grey", linewidth=1)
        axes.scatter(true, predicted, s=8, alpha=0.4, linewidths=0, rasterized=True)
        axes.set(title=name, xlabel="true", ylabel="predicted", xlim=limits, ylim=limits, aspect="equal")
    figure.suptitle(title)
    return figure
