"""A graph as one step of a pair model sees it, and that step's inputs."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.batching.device import on_device
from gat.batching.large import GROWTH, MARGIN, LargeInputs
from gat.batching.neighbours import NeighbourLists, checked_fanout
from gat.batching.padding import Shape, pad, padded_sparse, padded_union, repeated
from gat.data.batch import Batch
from gat.data.graph import LEAST_SPARE_NODES, Graph, to_host
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.layers.inputs import as_features
from gat.pairs.ages import activity, ages_of
from gat.pairs.paths import Paths
from gat.pairs.similarity import Similarity, SimilarityBasis


class PairSource:
    """What all views of some data share."""

    def __init__(
        self,
        data: GraphData,
        ordered: bool,
        fanout: Sequence[int] | None,
        times: np.ndarray | None,
        similarity_basis: SimilarityBasis | None,
        compares_features: bool = True,
    ) -> None:
        self.times = times
        self.data, self.ordered, self.fanout = data, ordered, None if fanout is None else checked_fanout(fanout)
        self.edges, self.num_nodes = to_host(data.graph.edges), data.graph.num_nodes
        if data.edge_gates is not None or (data.features is not None and data.features.ndim > 2):
            raise InputError("Batches of pairs take no `edge_gates`, and only (N, F) features. Drop or flatten those.")
        has_features = data.features is not None and data.features.shape[1] > 0
        self.features: Any = data.features if has_features else np.ones((self.num_nodes, 1), np.float32)
        self.similarity = Similarity(data.features, similarity_basis) if has_features and compares_features else None

    @functools.cached_property
    def features_on_device(self) -> Any:
        """The features with the rows of the padded nodes."""
        rows = self.num_nodes + LEAST_SPARE_NODES
        if scipy.sparse.issparse(self.features):
            return on_device(padded_sparse(self.features, rows, self.features.nnz))
        return on_device(repeated(to_host(as_features("features", self.features)), rows))


class View:
    """Some rows of the edges, each with a reverse copy. All that it computes comes from those rows alone."""

    def __init__(self, source: PairSource, rows: np.ndarray, max_rows: int) -> None:
        self.source, self.rows = source, rows
        self.shape = Shape(source.num_nodes + LEAST_SPARE_NODES, 2 * max_rows + LEAST_SPARE_NODES, 2)
        edges = source.edges[rows]
        self.paths, self.messages = Paths(edges, source.num_nodes), np.concatenate([edges, edges[:, ::-1]])
        self.node_features = self.paths.node_features(source.ordered)
        self.ages = None if source.times is None else ages_of(source.times[rows])
        if self.ages is not None:
            self.node_features = np.hstack([self.node_features, activity(edges, self.ages, source.num_nodes)])

    @functools.cached_property
    def around(self) -> list[np.ndarray]:
        return self.source.similarity.around(self.paths.adjacency) if self.source.similarity else []

    @functools.cached_property
    def graph(self) -> Graph:
        """The messages' graph, padded to the size of every other view."""
        return on_device(padded_union([Graph.from_edges(self.messages, self.source.num_nodes)], self.shape))

    @functools.cached_property
    def lists(self) -> NeighbourLists:
        """The messages that each node receives."""
        return NeighbourLists.from_edges(self.messages, self.source.num_nodes)

    def pair_features(self, pairs: np.ndarray) -> np.ndarray:
        columns = [self.paths.pair_features(pairs, self.source.ordered)]
        if self.source.similarity:
            columns.append(self.source.similarity.pair_features(pairs, self.around))
        return np.hstack(columns)

    def edge_arrays(self, further: np.ndarray | None) -> dict[str, np.ndarray]:
        """Returns the arrays with a row for each message. `further` columns join the edge features."""
        data, both = self.source.data, np.tile(self.rows, 2)
        columns = [] if data.edge_features is None else [dense_rows(data.edge_features, both)]
        if self.source.ordered:
            columns.append(np.repeat(np.array([[1], [-1]], np.float32), len(self.rows), axis=0))
        columns += [] if further is None else [further]
        arrays = {"edge_features": np.hstack(columns)} if columns else {}
        if data.edge_weights is not None:
            arrays["edge_weights"] = data.edge_weights[both].astype(np.float32)
        return arrays | ({} if data.relations is None else {"relations": data.relations[both].astype(np.int32)})


class InputMaker:
    """Makes the model's inputs for any pairs, from a view and the features that its known labels add."""

    def __init__(self, view: View, of_nodes: np.ndarray | None = None, of_edges: np.ndarray | None = None) -> None:
        self.view, self.source, self.of_edges = view, view.source, view.edge_arrays(of_edges)
        statistics = view.node_features if of_nodes is None else np.hstack([view.node_features, of_nodes])
        self.of_nodes = {"node_statistics": statistics}
        for name, dtype in (("node_types", np.int32), ("positions", np.float32)):
            if (array := getattr(self.source.data, name)) is not None:
                self.of_nodes[name] = array.astype(dtype, copy=False)

    @functools.cached_property
    def whole(self) -> Batch:
        of_edges = {name: repeated(array, self.view.shape.edge) for name, array in self.of_edges.items()}
        of_nodes = {name: repeated(array, self.view.shape.node) for name, array in self.of_nodes.items()}
        return Batch(self.source.features_on_device, self.view.graph, **of_edges, **of_nodes)

    @functools.cached_property
    def large(self) -> LargeInputs:
        return LargeInputs(Batch(self.source.features, self.view.lists, **self.of_edges, **self.of_nodes))

    def with_ends(self, pairs: np.ndarray, of_pairs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Returns the pairs' arrays, with the statistics of both ends added to their features."""
        first, second = (self.of_nodes["node_statistics"].take(end, axis=0) for end in pairs.T)
        if not self.source.ordered:
            first, second = np.minimum(first, second), np.maximum(first, second)
        return of_pairs | {"pair_features": np.hstack([of_pairs["pair_features"], first, second])}

    def inputs(
        self, pairs: np.ndarray, of_pairs: dict[str, np.ndarray], size: int, usual: list[int], key: int
    ) -> Batch:
        """Returns a batch of `size` pairs. `usual` holds the size of the first sample, and `key` draws this one."""
        of_pairs = self.with_ends(pairs, of_pairs)
        if self.source.fanout is None:
            graph = self.whole
        else:
            seeds, ends_among_seeds = np.unique(pairs, return_inverse=True)
            graph, pairs = self._sampled(seeds, self.source.fanout, usual, key), ends_among_seeds.reshape(-1, 2)
        of_pairs |= {"pair_sources": pairs[:, 0].astype(np.int32), "pair_targets": pairs[:, 1].astype(np.int32)}
        fields = graph._asdict() | {name: pad(array, size) for name, array in of_pairs.items()}  # type: ignore[attr-defined]
        return Batch(**fields)

    def _sampled(self, seeds: np.ndarray, fanout: Sequence[int], usual: list[int], key: int) -> Batch:
        sample = self.large.lists.sample(seeds, fanout, key)
        needed = np.maximum(self.large.size(sample), 1)
        usual[:] = usual or needed.tolist()
        whole = [self.view.shape.node, self.view.shape.edge, max(getattr(self.large.x, "nnz", 0), 1)]
        size = np.array(usual) * MARGIN
        while (size < needed).any():
            size *= GROWTH
        return self.large.cut(sample, np.minimum(np.ceil(size), whole).astype(int))


def dense_rows(array: Any, rows: np.ndarray) -> np.ndarray:
    picked = array[rows]
    return (picked.toarray() if hasattr(picked, "toarray") else picked).astype(np.float32, copy=False)
