"""A graph for each row of a table, in batches, as a network and its rivals read it."""

import copy
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np
import scipy.sparse

from gat import explain
from gat.batching import GraphBatches
from gat.data.graph_data import GraphData
from gat.predictor.inputs.base import Inputs, Shares, by_source, shared_out, with_absences, with_shuffled
from gat.predictor.inputs.blanks import with_blanks
from gat.predictor.rivals.rival import View
from gat.tables.encoded import Plan
from gat.tables.encoder import as_dense
from gat.tables.features import Feature

Graphs = Sequence[GraphData | None]  # one for each row of a table; None where the row gives none

MAX_BATCH, NODES_IN_A_BATCH = 64, 16_384
ROWS_AT_ONCE = 1024  # of a rival's table


def batch_size(graphs: Graphs) -> int:
    """Returns the most graphs in a batch: a power of two, which devices can share."""
    usual = np.mean([each.graph.num_nodes + each.graph.num_edges / 16 for each in graphs if each])
    return min(MAX_BATCH, 2 ** int(math.log2(max(NODES_IN_A_BATCH / usual, 1))))


def outputs(model: Any, graphs: Graphs) -> np.ndarray:
    """Returns a row for each graph, or NaN for None. A model that gives a row for each node gives their mean."""
    table = np.full((len(graphs), model.output_dim), np.nan, np.float32)
    if rows := [row for row, each in enumerate(graphs) if each]:
        present, size = [each for each in graphs if each], batch_size(graphs)
        # A short list is padded to one of a few shapes, so that a service does not compile for each request.
        batches = (
            GraphBatches(present, size, max_shapes=1) if len(rows) > size else GraphBatches(present, size).rounded()
        )
        found = model.predict(batches)
        table[rows] = [each.mean(axis=0) for each in found] if model.output_level == "node" else found
    return table


class GraphInputs(Inputs):
    """A rival's table has the sums, means and maxima of the nodes' and the edges' features, and a graph's own."""

    typical: Any = 0  # the `graph_features` of a blank graph
    plan: Plan | None = None  # of the nodes' and edges' columns. A molecule has none, and its blank atoms are zeros

    def __init__(self, graphs: Graphs, field_sources: dict[str, list[str]], own: Sequence[Feature]) -> None:
        """`own` are the features in the table of graphs."""
        self.graphs, self.field_sources, self._own = list(graphs), field_sources, own

    def outputs(self, network: keras.Model, rows: np.ndarray) -> np.ndarray:
        return outputs(network, [self.graphs[row] for row in rows])

    def tables(self, view: View, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        usable = np.flatnonzero([self.graphs[row] is not None for row in rows])
        for start in range(0, len(usable), ROWS_AT_ONCE):
            positions = usable[start : start + ROWS_AT_ONCE]
            yield positions, self.all_columns(rows[positions]).take(view.slots, axis=1)

    def all_columns(self, rows: np.ndarray) -> np.ndarray:
        """Returns the table that a rival's `slots` choose from."""
        found = []
        for data in (self._graph(row) for row in rows):
            of_rows = [as_dense(each) for each in (data.features, data.edge_features) if each is not None]
            totals = [(x.sum(axis=0), x.sum(axis=0) / max(len(x), 1), x.max(axis=0, initial=0)) for x in of_rows]
            found.append(np.hstack([*(each for own in totals for each in own), data.graph_features]))
        return np.array(found, np.float32).reshape(len(rows), len(self.all_sources))

    @property
    def all_sources(self) -> list[str]:
        sources = self.field_sources
        return [*sources["features"] * 3, *sources["edge_features"] * 3, *sources["graph_features"]]

    def sources(self, view: View) -> list[str]:
        sources = self.all_sources
        return [sources[slot] for slot in view.slots]

    def profiles(self, rows: np.ndarray) -> Any:
        found = []
        for data in map(self._graph, rows):
            means = [x.sum(axis=0) / max(x.shape[0], 1) for x in (data.features, data.edge_features) if x is not None]
            found.append(np.hstack([data.graph_features, *means]))
        return with_absences(np.array(found, np.float32), self._own) if found else np.zeros((0, 0))

    def shuffled(self, source: str, rows: np.ndarray, random: np.random.Generator) -> Self:
        twin, graphs = copy.copy(self), [self._graph(row) for row in rows]
        twin.graphs = list(self.graphs)
        for field in (name for name, sources in self.field_sources.items() if source in sources):
            arrays = [getattr(each, field) for each in graphs]
            stack = scipy.sparse.vstack if scipy.sparse.issparse(arrays[0]) else np.vstack
            joined = stack(arrays)
            joined = with_shuffled(joined, self.field_sources[field], source, random.permutation(joined.shape[0]))
            ends = np.cumsum([each.shape[0] if each.ndim > 1 else 1 for each in arrays]).tolist()
            for row, start, end in zip(rows, [0, *ends[:-1]], ends, strict=True):
                own = joined[start] if field == "graph_features" else joined[start:end]
                twin.graphs[row] = dataclasses.replace(twin._graph(row), **{field: own})
        return twin

    def traced(self, network: keras.Model, row: Any, weights: np.ndarray) -> tuple[Shares, float]:
        data = self._graph(row)
        ((batch, _),) = GraphBatches([data], 1).rounded().to_predict()  # in one of a few shapes, each compiled once
        batch, blanks = with_blanks(batch, self.plan) if self.plan else (batch, {})
        found = explain.attribute(network, batch, 0, weights, baseline=blanks | {"graph_features": self.typical})
        fields = [name for name in self.field_sources if name in found.fields]
        sources = [source for name in fields for source in self.field_sources[name]]
        columns = by_source(sources, np.hstack([found.fields[name].sum(axis=0) for name in fields]))
        nodes = found.nodes[: data.graph.num_nodes] + self._of_graph_features(row, found.fields["graph_features"][0])
        return Shares(columns, nodes), found.baseline_value

    def spread(self, view: View, row: Any, contributions: np.ndarray) -> np.ndarray:
        """Only what the nodes' own features add goes to nodes."""
        x = as_dense(self._graph(row).features)
        return self._shared_out(np.hstack([x, x, x * (x == x.max(axis=0))]), view, contributions)

    def _shared_out(self, parts: Any, view: View, contributions: np.ndarray) -> np.ndarray:
        """`parts` are those of the first of `all_columns`."""
        every = np.zeros(len(self.all_sources))
        every[list(view.slots)] = contributions
        return shared_out(parts, every[: parts.shape[1]])

    def _of_graph_features(self, row: int, contributions: np.ndarray) -> Any:
        """Returns the nodes' part of what the graph's own features add."""
        return 0

    def _graph(self, row: int) -> GraphData:
        data = self.graphs[row]
        assert data is not None
        return data
