"""Links and labelled edges, which are predicted from a few views of the whole graph."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import keras
import numpy as np

from gat import plots
from gat.batching.events import Step
from gat.batching.pairs import Examples
from gat.batching.recommendations import RecommendationBatches
from gat.batching.views import InputMaker
from gat.data.graph import to_host
from gat.data.graph_data import GraphData
from gat.models.pair_scoring import PairScorer
from gat.pairs.folds import Fold
from gat.plots.attention import Trace
from gat.predictor.inputs.base import shared_out
from gat.predictor.inputs.nodes import edge_columns
from gat.predictor.inputs.pair_rows import DEGREES, LABELS, MEETINGS, PATHS, Arrays, PairInputs, Sources, filled
from gat.predictor.rivals.rival import View, sampled
from gat.tables.encoded import Encoded
from gat.tables.features import usual_row, width_of

LIKENESS, DIRECTION = "(likeness of the ends)", "(direction of the edges)"
TASTES = "(the source's other targets)"


class ViewInputs(PairInputs):
    def __init__(
        self,
        encoded: Encoded,
        batches_of: Callable[[Encoded], Any],
        fixed_folds: bool = False,
        is_sampled: bool = False,
    ) -> None:
        """Only a model of an earlier format `is_sampled` when it predicts."""
        super().__init__(encoded, batches_of)
        self._fixed_folds, self._is_sampled, self._scorers = fixed_folds, is_sampled, dict[int, PairScorer]()

    def outputs(self, network: keras.Model, rows: np.ndarray) -> np.ndarray:
        if not self._has_labels and self._is_sampled:
            return network.predict(self.batches.of_pairs(rows))
        if not self._has_labels:
            return self.scorer(network).of_pairs(rows, self._fixed_folds)
        outputs = np.full((len(rows), network.output_dim), np.nan, np.float32)
        edges, positions = np.unique(rows[rows >= 0], return_inverse=True)
        if self._is_sampled:
            outputs[rows >= 0] = network.predict(self.batches.of_rows(edges))[positions]
        else:
            outputs[rows >= 0] = self.scorer(network).of_rows(edges)[positions]
        return outputs

    def tables(self, view: View, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        if not self._has_labels:
            for examples, table in self._tables(self.batches.folds_of(rows, self._fixed_folds)):
                yield examples.rows, table
            return
        order = np.argsort(rows, kind="stable")
        ordered = rows[order]
        for examples, table in self._tables(self.batches.folds_of(np.unique(rows[rows >= 0]))):
            first, last = (np.searchsorted(ordered, examples.rows, side) for side in ("left", "right"))
            repeats = np.repeat(np.arange(len(first)), last - first)  # an edge may be asked for several times
            places = first[repeats] + np.arange(len(repeats)) - np.searchsorted(repeats, repeats)
            yield order[places], table[repeats]

    def to_learn(self, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rival's table for an epoch's pairs, each with its own fold hidden, and their `Examples.rows`.

        It takes at most so many from each fold.
        """
        tables, rows = [], []
        for maker, examples in self.batches.one_epoch(np.random.default_rng([seed, 1])):
            examples = examples.at(sampled(np.arange(len(examples.rows)), most, seed))
            tables.append(self._table(examples.pairs, self.batches.head_arrays(maker, examples)))
            rows.append(examples.rows)
        return np.vstack(tables), np.concatenate(rows)

    def embeddings(self, network: keras.Model) -> np.ndarray:
        return self.scorer(network).embeddings()

    def alone(self, row: Any) -> Step:
        rows = np.array([row])
        batches = self.batches.of_rows(rows) if self._has_labels else self.batches.of_pairs(rows, self._fixed_folds)
        ((inputs, _),) = batches.to_predict()
        return Step(inputs, np.arange(self.batches.source.num_nodes))

    def seen(self, network: keras.Model, row: Any, is_whole: bool) -> tuple[GraphData, Trace]:
        inputs, names = self.alone(row).inputs, self.batches.source.data.relation_names
        graph = keras.tree.map_structure(to_host, inputs.graph)
        trace = plots.trace(network, inputs)
        trace = trace._replace(embeddings=[each[: self.batches.source.num_nodes] for each in trace.embeddings])
        return GraphData(graph, relations=inputs.relations, relation_names=names), trace

    def hidden_from(self, edge: int) -> np.ndarray:
        return self.batches.hidden_from(edge)

    def spread(self, view: View, row: Any, contributions: np.ndarray) -> np.ndarray:
        """The common neighbours share what the paths add, and each end has what its own features add."""
        ((fold, examples),) = (each for each in self._folds_of(row) if len(each[1].pairs))
        adjacency, ends = self.batches.input_maker(fold).view.paths.adjacency, examples.pairs[0]
        common = np.intersect1d(*(adjacency[[end]].indices for end in ends))
        sources = np.array(self.sources(view)[: len(contributions)])
        parts = np.zeros((2 + len(common), len(sources)))
        parts[2:, sources == PATHS] = 1
        of_pairs = len(self._sources.pair_features)
        for last, width in (
            (of_pairs, len(self._sources.node_statistics)),
            (len(self.sources(view)), len(self._end_sources)),
        ):
            for end in range(2):
                own = slice(last - (2 - end) * width, last - (1 - end) * width)
                parts[end if self.batches.source.ordered else slice(0, 2), own] = 1
        return np.bincount([*ends, *common], shared_out(parts, contributions), self.batches.source.num_nodes)

    def scorer(self, network: keras.Model) -> PairScorer:
        """Returns the network's scorer. The first one also keeps the views that the rival's features come from."""
        if id(network) not in self._scorers:
            self._scorers[id(network)] = _Scorer(network, self.batches)
        scorer: Any = self._scorers[id(network)]
        scorer.shuffle = self._shuffle
        return scorer

    def _tables(self, folds: list[tuple[Fold, Examples]]) -> Iterator[tuple[Examples, np.ndarray]]:
        for fold, examples in (each for each in folds if len(each[1].pairs)):
            maker = self._maker(fold)
            for chunk in examples.chunks(maker):
                arrays = self.batches.head_arrays(maker, chunk)
                yield chunk, self._table(chunk.pairs, self._shuffle(arrays) if self._shuffle else arrays)

    def _maker(self, fold: Fold) -> InputMaker:
        """Takes a view that a network's scorer keeps, where there is one."""
        for scorer in self._scorers.values():
            return scorer.input_maker(fold)
        return self.batches.input_maker(fold)

    def _on(self, encoded: Encoded) -> Self:
        return type(self)(encoded, self._batches_of, self._fixed_folds)

    def _blank_pair(self) -> np.ndarray:
        """An edge's own columns come before the ends'."""
        blank, own = np.zeros(len(self._sources.pair_features)), usual_row(self._encoded.plan.edge_features[0])
        if self._has_labels:
            first = len(blank) - 2 * len(self._sources.node_statistics) - width_of(self._encoded.plan.of_edges)
            blank[first : first + len(own)] = own
        return blank

    def _folds_of(self, row: Any) -> list[tuple[Fold, Examples]]:
        rows = np.array([row])
        return self.batches.folds_of(rows) if self._has_labels else self.batches.folds_of(rows, self._fixed_folds)

    def _name_sources(self) -> Sources:
        """Tells the widths from one pair's features, whose blocks come in a fixed order."""
        source, maker = self.batches.source, self.batches.visible_inputs()
        pairs, view, of_rows = source.edges[:1], maker.view, edge_columns(self._encoded.plan)
        statistics = filled(filled([], DEGREES, view.node_features), LABELS, maker.of_nodes["node_statistics"])
        of_edges = [*of_rows, *[DIRECTION] * source.ordered]
        if "edge_features" in maker.of_edges:
            of_edges = filled(of_edges, LABELS, maker.of_edges["edge_features"])
        of_pairs = filled([], PATHS, view.paths.pair_features(pairs, source.ordered))
        of_pairs = filled(of_pairs, LIKENESS, view.pair_features(pairs))
        features = self.batches.pair_arrays(maker, Examples(pairs, np.zeros(1, np.intp)))["pair_features"]
        if self._has_labels:
            of_pairs = [*filled(of_pairs, MEETINGS, features[:, len(of_rows) :]), *of_rows]
        elif isinstance(self.batches, RecommendationBatches):
            of_pairs = filled(of_pairs, TASTES, features)
        return Sources(self._node_sources, statistics, of_edges, [*of_pairs, *statistics * 2])


class _Scorer(PairScorer):
    shuffle: Callable[[Arrays], Arrays] | None = None

    def head_arrays(self, maker: InputMaker, examples: Examples) -> Arrays:
        arrays = super().head_arrays(maker, examples)
        return self.shuffle(arrays) if self.shuffle else arrays
