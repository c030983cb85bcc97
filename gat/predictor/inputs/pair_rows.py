"""Pairs of nodes, as a network and its rival read them."""

import abc
import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import scipy.sparse

from gat import explain
from gat.batching.events import Step
from gat.data.graph_data import GraphData
from gat.plots.attention import Trace
from gat.predictor.inputs.base import Inputs, Shares, by_source, with_absences, with_shuffled
from gat.predictor.inputs.blanks import with_blanks
from gat.predictor.inputs.nodes import RELATION, node_columns
from gat.predictor.rivals.rival import View
from gat.tables.encoded import Encoded
from gat.tables.encoder import as_dense

PATHS, DEGREES, LABELS = "(paths between the ends)", "(degrees)", "(labels of other edges)"
MEETINGS = "(other rows of the pair)"
VIEW = View("pairs", ())
MAX_END_COLUMNS = 64  # with more, the rival reads none of the ends' own columns

Arrays = dict[str, np.ndarray]  # with a row for each pair, by the name of their field


class Sources(NamedTuple):
    """What each feature of a pair model's inputs comes from."""

    features: list[str]
    node_statistics: list[str]
    edge_features: list[str]
    pair_features: list[str]


class PairInputs(Inputs):
    """Where edges have labels, a row is an edge's number, or −1 for none. Otherwise it starts with a pair of nodes.

    The rival reads the features that the network's head does, any relation, and both ends' own columns.
    """

    def __init__(self, encoded: Encoded, batches_of: Callable[[Encoded], Any]) -> None:
        self._encoded, self._batches_of, self.batches = encoded, batches_of, batches_of(encoded)
        self._has_labels = self.batches.source.data.edge_labels is not None
        self._shuffle: Callable[[Arrays], Arrays] | None = None

    @abc.abstractmethod
    def embeddings(self, network: keras.Model) -> np.ndarray:
        """Returns each node's vector, from all that a prediction may see."""

    @abc.abstractmethod
    def alone(self, row: Any) -> Step:
        """Returns the network's inputs for this one prediction."""

    @abc.abstractmethod
    def seen(self, network: keras.Model, row: Any, is_whole: bool) -> tuple[GraphData, Trace]:
        """Returns the graph that this prediction sees, with its attention. It may hold only the edges into the ends."""

    @abc.abstractmethod
    def hidden_from(self, edge: int) -> np.ndarray:
        """Marks the edges whose labels are hidden when this one is predicted."""

    @abc.abstractmethod
    def _on(self, encoded: Encoded) -> Self:
        """Returns these inputs with other features of the nodes."""

    @abc.abstractmethod
    def _name_sources(self) -> Sources: ...

    @abc.abstractmethod
    def _blank_pair(self) -> np.ndarray:
        """Returns the features of a pair of which nothing is known."""

    def sources(self, view: View) -> list[str]:
        return [*self._sources.pair_features, *[RELATION] * self._relation_width, *self._end_sources * 2]

    @property
    def all_sources(self) -> list[str]:
        """Each that `shuffled` takes, once."""
        of_pairs = [*[RELATION] * self._relation_width, *self._sources.pair_features]
        return list(dict.fromkeys([*of_pairs, *node_columns(self._encoded.plan)]))

    def profiles(self, rows: np.ndarray) -> Any:
        """An edge is described by its own columns and those of its ends."""
        source, plan, blocks = self.batches.source, self._encoded.plan, []
        if source.data.edge_features is not None:
            blocks.append(with_absences(source.data.edge_features[rows], plan.of_edges))
        if self._encoded.x.shape[1]:
            blocks += [with_absences(source.features[end], plan.of_nodes) for end in source.edges[rows].T]
        if any(map(scipy.sparse.issparse, blocks)):
            return scipy.sparse.hstack([scipy.sparse.csr_array(each) for each in blocks], "csr")
        return np.hstack([np.zeros((len(rows), 0), np.float32), *blocks])

    def shuffled(self, source: str, rows: np.ndarray, random: np.random.Generator) -> Self:
        """A column of the nodes is dealt out among them. Any other source is dealt out among the pairs."""
        encoded, of_pairs = self._encoded, self._sources.pair_features
        if source not in (*of_pairs, RELATION):
            order = np.lexsort([random.random(encoded.x.shape[0]), encoded.linked.node_types])
            x = with_shuffled(encoded.x, node_columns(encoded.plan), source, order)
            return self._on(dataclasses.replace(encoded, x=x))
        twin, seed = copy.copy(self), random.integers(2**31)

        def shuffle(arrays: Arrays) -> Arrays:
            order = np.random.default_rng(seed).permutation(len(arrays["pair_features"]))
            if source == RELATION:
                return arrays | {"pair_relations": arrays["pair_relations"][order]}
            return arrays | {"pair_features": with_shuffled(arrays["pair_features"], of_pairs, source, order)}

        twin._shuffle = shuffle
        return twin

    def traced(self, network: keras.Model, row: Any, weights: np.ndarray) -> tuple[Shares, float]:
        step = self.alone(row)
        batch, blanks = with_blanks(step.inputs, self._encoded.plan)
        blanks |= {"node_statistics": 0, "pair_features": self._blank_pair()}
        blanks |= {} if self._encoded.x.shape[1] else {"features": 1}
        found = explain.attribute(network, batch, 0, weights, baseline=blanks)
        fields = [name for name in Sources._fields if name in found.fields]
        sources = [source for name in fields for source in getattr(self._sources, name)]
        columns = by_source(sources, np.hstack([found.fields[name].sum(axis=0) for name in fields]))
        of_rows = (found.nodes + found.fields["node_statistics"].sum(axis=1))[: len(step.nodes)]
        nodes = np.bincount(step.nodes, of_rows, self.batches.source.num_nodes)
        return Shares(columns, nodes + self.spread(VIEW, row, found.fields["pair_features"][0])), found.baseline_value

    def _table(self, pairs: np.ndarray, arrays: Arrays) -> np.ndarray:
        blocks = [arrays["pair_features"]]
        if "pair_relations" in arrays:
            numbers, width = arrays["pair_relations"][:, None], self._relation_width
            blocks.append(numbers == np.arange(width) if width > 1 else numbers)
        if self._end_sources:
            first, second = (as_dense(self.batches.source.features[end]) for end in pairs.T)
            if not self.batches.source.ordered:
                first, second = np.minimum(first, second), np.maximum(first, second)
            blocks += [first, second]
        return np.hstack(blocks, dtype=np.float32)

    @property
    def _relation_width(self) -> int:
        """The rival gets a few relations one-hot, and many as their numbers. A link to predict has none."""
        count = len(self._encoded.plan.relation_names or ()) if self._has_labels else 0
        return count if count <= MAX_END_COLUMNS else 1

    @property
    def _end_sources(self) -> list[str]:
        sources = node_columns(self._encoded.plan)
        return sources if len(sources) <= MAX_END_COLUMNS else []

    @property
    def _node_sources(self) -> list[str]:
        return node_columns(self._encoded.plan) or [DEGREES]  # a graph without features has a column of ones

    @functools.cached_property
    def _sources(self) -> Sources:
        return self._name_sources()


def filled(names: list[str], name: str, array: Any) -> list[str]:
    """Returns the names of an array's first columns, followed by this `name` for each of the others."""
    return [*names, *[name] * (array.shape[1] - len(names))]
