"""One graph's nodes, as a network and its rivals read them."""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np
import scipy.sparse

from gat import explain
from gat.batching.large import LargeInputs
from gat.batching.neighbours import ALL, Sample
from gat.batching.padding import round_up
from gat.data.batch import Batch
from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.encodings import structure
from gat.pairs.paths import slices_by_work
from gat.predictor.inputs.base import Inputs, Shares, averaging, by_source, shared_out, with_absences, with_shuffled
from gat.predictor.inputs.blanks import with_blanks
from gat.predictor.inputs.nodes import POSITIONS, NodeGraph, Structure
from gat.predictor.rivals.rival import View
from gat.tables.encoder import as_dense, with_columns

MAX_EDGES_AT_ONCE = 5_000_000
LEAST_NODES, LEAST_EDGES = 256, 2048  # that surroundings are padded to. Each larger size costs one compilation
FEW_NODES, FEW_OF_ALL = 16, 0.1  # up to either, nodes are predicted from their surroundings
CELLS_AT_ONCE = 20_000_000  # of the neighbours' rows

# The rivals' tables. Each has a block of its columns for each of these ways of looking at them.
COLUMNS, AGGREGATES, SMOOTHED = "columns", "aggregates", "smoothed"
BLOCKS = {
    COLUMNS: ["own"],
    AGGREGATES: ["own", "mean", "two steps", "max", "min"],
    SMOOTHED: ["own, faintly", "smoothed"],
}
FAINT = 0.3  # so that a linear model's penalty makes it lean on the smoothed features first


class NodeInputs(Inputs):
    """A rival's `slots` choose among a node's columns, its local counts, and the mean features of its edges."""

    def __init__(self, graph: NodeGraph, scaling: Structure | None, placed: bool = False) -> None:
        """If it is `placed`, the network also reads each node's position. Only a model of format 1 has no `scaling`."""
        encoded, self._graph, self._scaling = graph.encoded, graph.data, scaling
        self.by_layer = graph.data.graph.num_edges > MAX_EDGES_AT_ONCE
        self._plan = encoded.plan
        self._types, self._own_width = encoded.linked.node_types, encoded.x.shape[1]
        self._x = scaling.added_to(encoded.x, graph.counts) if scaling else encoded.x
        self._node_sources, self._edge_sources = graph.node_sources[: self._x.shape[1]], graph.edge_sources
        self._of_edges = graph.of_edges if scaling else graph.data.edge_features
        self._positions = np.zeros((len(self._types), 0))
        if placed:
            self._positions = structure.positions(graph.data.graph.edges, encoded.linked.names)
        self._lists: LargeInputs | None = None
        self._chosen: dict[View, Any] = {}

    @functools.cached_property
    def data(self) -> GraphData:
        """What the network takes."""
        further = np.hstack([self._scaling.in_steps(self._x), self._positions]) if self._scaling else self._positions
        features = with_columns(self._x, further) if further.shape[1] else self._x
        return dataclasses.replace(self._graph, features=features, edge_features=self._of_edges)

    def outputs(self, network: keras.Model, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros((0, network.output_dim), np.float32)
        if len(rows) > max(FEW_NODES, FEW_OF_ALL * len(self._types)):
            return self.on_whole_graph(network)[rows]
        seeds, positions = np.unique(rows, return_inverse=True)
        sample = self.surroundings(network, seeds)
        if len(sample.edges) > MAX_EDGES_AT_ONCE:
            return network.predict_by_layer(self.data, rows)
        return network.predict_on_batch(self._padded(network, sample))[positions]

    def on_whole_graph(self, network: keras.Model) -> np.ndarray:
        return network.predict_by_layer(self.data) if self.by_layer else network.predict(self.data)

    def surroundings(self, network: keras.Model, seeds: np.ndarray, further_hops: int = 0) -> Sample:
        """Returns the part of the graph that can reach these nodes."""
        return self._large(network).lists.sample(seeds, [ALL] * (len(network.stages()) + further_hops))

    def part(self, sample: Sample) -> GraphData:
        data = self.data
        rows = {"features": sample.nodes, "node_types": sample.nodes}
        rows |= {"edge_features": sample.edge_numbers, "relations": sample.edge_numbers}
        arrays = {name: getattr(data, name)[own] for name, own in rows.items() if getattr(data, name) is not None}
        return dataclasses.replace(data, graph=Graph.from_edges(sample.edges, len(sample.nodes)), **arrays)

    def tables(self, view: View, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        x, means = self._columns_of(view), self._means
        width = x.nnz / x.shape[0] if scipy.sparse.issparse(x) else x.shape[1]
        work = (1 + means.indptr[rows + 1] - means.indptr[rows]) * max(width, 1)
        for piece in slices_by_work(work, CELLS_AT_ONCE) if len(rows) else ():
            blocks = self._blocks(x, rows[piece], BLOCKS[view.name])
            table = scipy.sparse.hstack(blocks, "csr") if scipy.sparse.issparse(x) else np.hstack(blocks)
            yield np.arange(len(rows))[piece], table

    def sources(self, view: View) -> list[str]:
        sources = self.all_sources
        return [sources[slot] for slot in view.slots] * len(BLOCKS[view.name])

    @property
    def all_sources(self) -> list[str]:
        return [*self._node_sources, *self._edge_sources]

    def own_and_neighbours(self, rows: np.ndarray) -> tuple[Any, Any]:
        """Returns all that a rival's `slots` choose among, for these nodes and as the mean of their neighbours."""
        return self._all_columns[rows], _product(self._means[rows], self._all_columns)

    def profiles(self, rows: np.ndarray) -> Any:
        return with_absences(self._x[rows][:, : self._own_width or None], self._plan.of_nodes)

    def shuffled(self, source: str, rows: np.ndarray, random: np.random.Generator) -> Self:
        """A column is dealt out among all the nodes of its type, since the neighbours' values count too."""
        twin, order = copy.copy(self), np.lexsort([random.random(len(self._types)), self._types])
        for name in ("data", "_all_columns"):
            vars(twin).pop(name, None)
        twin._lists, twin._chosen = None, {}
        twin._x = with_shuffled(self._x, self._node_sources, source, order)
        twin._positions = self._positions[order] if source == POSITIONS else self._positions
        if source in self._edge_sources:
            order = random.permutation(self._graph.graph.num_edges)
            twin._of_edges = with_shuffled(self._of_edges, self._edge_sources, source, order)
        return twin

    def traced(self, network: keras.Model, row: Any, weights: np.ndarray) -> tuple[Shares, float]:
        sample = self.surroundings(network, np.array([row]))
        batch, blanks = with_blanks(self._padded(network, sample), self._plan)
        found = explain.attribute(network, batch, 0, weights, baseline=blanks)
        steps = self._scaling.steps if self._scaling else []
        sources = [*self._node_sources, *(self._node_sources[int(slot)] for slot, *edges in steps for _ in edges[1:])]
        columns = by_source([*sources, *[POSITIONS] * self._positions.shape[1]], found.columns)
        if "edge_features" in found.fields:
            columns |= by_source(self._edge_sources, found.fields["edge_features"])
        nodes = np.zeros(len(self._types))
        nodes[sample.nodes] = found.nodes[: len(sample.nodes)]
        return Shares(columns, nodes), found.baseline_value

    def spread(self, view: View, row: Any, contributions: np.ndarray) -> np.ndarray:
        own = scipy.sparse.csr_array(([1.0], ([0], [row])), (1, len(self._types)))
        near = self._means[[row]]
        far = near @ self._means
        nodes = np.unique(np.concatenate([each.indices for each in (own, near, far)]))
        x, shares = scipy.sparse.csr_array(self._columns_of(view)[nodes]), np.zeros(len(self._types))
        weights = {"own": own, "own, faintly": own, "mean": near, "two steps": far, "smoothed": own + near + far}
        for block, part in zip(BLOCKS[view.name], contributions.reshape(-1, len(view.slots)), strict=True):
            if block in weights:
                reach = weights[block][:, nodes].toarray()[0]
                parts = scipy.sparse.diags_array(reach) @ x
                # What comes of a category that none of them has is shared by them all.
                shares[nodes] += reach / max(reach.sum(), 1) * part[parts.sum(axis=0) == 0].sum()
            else:
                extremes = self._blocks(self._columns_of(view), np.array([row]), [block])[0]
                parts = (x.toarray() == extremes) * np.isin(nodes, near.indices)[:, None] * 1.0
            shares[nodes] += shared_out(parts, part)
        return shares

    def _large(self, network: keras.Model) -> LargeInputs:
        self._lists = self._lists or LargeInputs(self.data, network.input_fields)
        return self._lists

    def _padded(self, network: keras.Model, sample: Sample) -> Batch:
        large, least = self._large(network), (LEAST_NODES, LEAST_EDGES, LEAST_EDGES)
        size = [round_up(int(count), each, 4 * each) for count, each in zip(large.size(sample), least, strict=True)]
        return large.cut(sample, np.minimum(size, large.largest_size()))

    @functools.cached_property
    def _means(self) -> scipy.sparse.csr_array:
        """(N, N), whose product with a column is its mean over each node's senders, less the node itself."""
        edges, count = np.asarray(self._graph.graph.edges), len(self._types)
        senders, receivers = edges[edges[:, 0] != edges[:, 1]].T
        return averaging(receivers, senders, (count, count))

    @functools.cached_property
    def _all_columns(self) -> Any:
        if self._of_edges is None:
            return self._x
        receivers, count = np.asarray(self._graph.graph.edges)[:, 1], len(self._types)
        over_edges = averaging(receivers, np.arange(len(receivers)), (count, len(receivers)))
        return with_columns(self._x, over_edges @ self._of_edges)

    def _columns_of(self, view: View) -> Any:
        """Returns the chosen columns of all nodes. They stay sparse only for smoothing, which takes thousands."""
        if view not in self._chosen:
            x = self._all_columns[:, list(view.slots)]
            self._chosen[view] = x if view.name == SMOOTHED else np.ascontiguousarray(as_dense(x))
        return self._chosen[view]

    def _blocks(self, x: Any, rows: np.ndarray, names: Sequence[str]) -> list[Any]:
        """Means are taken in full precision, so that the order of the edges moves no value across a tree's split."""
        blocks, near = {"own": x[rows]}, self._means[rows]
        if names != ["own"]:
            among, senders = _without_empty_columns(near)
            blocks["own, faintly"] = FAINT * blocks["own"]
            blocks["mean"] = among @ x[senders]
            blocks["two steps"] = among @ _product(self._means[senders], x)
            blocks["smoothed"] = (blocks["own"] + blocks["mean"] + blocks["two steps"]) / 3
        if "max" in names or "min" in names:
            heard, has_any = x[near.indices], np.diff(near.indptr) > 0
            for name, extreme in (("max", np.maximum), ("min", np.minimum)):
                blocks[name] = np.zeros_like(blocks["own"])
                blocks[name][has_any] = extreme.reduceat(heard, near.indptr[:-1][has_any])
        return [blocks[name].astype(np.float32) for name in names]


def _product(weights: scipy.sparse.csr_array, x: Any) -> Any:
    """Returns `weights @ x`, at a cost that does not grow with the rows of x that it leaves unread."""
    narrow, read = _without_empty_columns(weights)
    return narrow @ x[read]


def _without_empty_columns(weights: scipy.sparse.csr_array) -> tuple[scipy.sparse.csr_array, np.ndarray]:
    """Returns the narrower matrix, and the numbers that its columns had."""
    kept, places = np.unique(weights.indices, return_inverse=True)
    return scipy.sparse.csr_array((weights.data, places, weights.indptr), (weights.shape[0], len(kept))), kept
