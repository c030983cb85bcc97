"""Links and labelled edges, as a network and its rival read them."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import scipy.sparse

from gat import explain
from gat.batching import LinkBatches
from gat.batching.pairs import Examples
from gat.batching.views import InputMaker
from gat.models.pair_scoring import PairScorer
from gat.pairs.folds import Fold
from gat.predictor.inputs.base import Inputs, Shares, by_source, shared_out, with_absences, with_shuffled
from gat.predictor.inputs.blanks import with_blanks
from gat.predictor.inputs.nodes import RELATION, edge_columns, node_columns
from gat.predictor.rivals.rival import View, sampled
from gat.tables.encoded import Encoded
from gat.tables.encoder import as_dense
from gat.tables.features import usual_row, width_of

PATHS, LIKENESS, DEGREES = "(paths between the ends)", "(likeness of the ends)", "(degrees)"
MEETINGS, LABELS, DIRECTION = "(other rows of the pair)", "(labels of other edges)", "(direction of the edges)"
VIEW = View("pairs", ())
MAX_END_COLUMNS = 64  # with more, the rival reads only how alike the two ends are


class Sources(NamedTuple):
    """What each feature of a pair model's inputs comes from."""

    features: list[str]
    node_statistics: list[str]
    edge_features: list[str]
    pair_features: list[str]


class PairInputs(Inputs):
    """A row is a pair of nodes for links, and otherwise an edge's number, or −1 for none.

    The rival reads the features that the network's head does, any relation, and both ends' own columns.
    """

    def __init__(
        self,
        encoded: Encoded,
        batches_of: Callable[[Encoded], Any],
        fixed_folds: bool = False,
        is_sampled: bool = False,
    ) -> None:
        """Only a model of an earlier format `is_sampled` when it predicts."""
        self._is_sampled = is_sampled
        self._encoded, self._batches_of, self._fixed_folds = encoded, batches_of, fixed_folds
        self.batches, self._scorers = batches_of(encoded), dict[int, PairScorer]()
        self._is_links = isinstance(self.batches, LinkBatches)
        self._shuffle: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]] | None = None

    def scorer(self, network: keras.Model) -> PairScorer:
        """Returns the network's scorer. The first one also computes the rival's features, so make it early."""
        if id(network) not in self._scorers:
            self._scorers[id(network)] = _Scorer(network, self.batches)
        scorer: Any = self._scorers[id(network)]
        scorer.shuffle = self._shuffle
        return scorer

    def outputs(self, network: keras.Model, rows: np.ndarray) -> np.ndarray:
        if self._is_links and self._is_sampled:
            return network.predict(self.batches.of_pairs(rows))
        if self._is_links:
            return self.scorer(network).of_pairs(rows, self._fixed_folds)
        outputs = np.full((len(rows), network.output_dim), np.nan, np.float32)
        edges, positions = np.unique(rows[rows >= 0], return_inverse=True)
        found = (
            network.predict(self.batches.of_rows(edges)) if self._is_sampled else self.scorer(network).of_rows(edges)
        )
        outputs[rows >= 0] = found[positions]
        return outputs

    def tables(self, view: View, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        scorer = self.scorer(next(iter(self._scorers.values())).model)
        if self._is_links:
            for examples, arrays in scorer.features(self.batches.folds_of(rows, self._fixed_folds)):
                yield examples.rows, self._table(examples.pairs, arrays)
            return
        order = np.argsort(rows, kind="stable")
        ordered = rows[order]
        for examples, arrays in scorer.features(self.batches.folds_of(np.unique(rows[rows >= 0]))):
            first, last = (np.searchsorted(ordered, examples.rows, side) for side in ("left", "right"))
            repeats = np.repeat(np.arange(len(first)), last - first)  # an edge may be asked for several times
            places = first[repeats] + np.arange(len(repeats)) - np.searchsorted(repeats, repeats)
            yield order[places], self._table(examples.pairs, arrays)[repeats]

    def to_learn(self, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rival's table for an epoch's pairs, each with its own fold hidden, and their `Examples.rows`.

        It takes at most so many from each fold.
        """
        tables, rows = [], []
        for maker, examples in self.batches.one_epoch(np.random.default_rng([seed, 1])):
            kept = sampled(np.arange(len(examples.rows)), most, seed)
            examples = Examples(examples.pairs[kept], examples.rows[kept])
            arrays = maker.with_ends(examples.pairs, self.batches.pair_arrays(maker, examples))
            tables.append(self._table(examples.pairs, arrays))
            rows.append(examples.rows)
        return np.vstack(tables), np.concatenate(rows)

    def sources(self, view: View) -> list[str]:
        return [*self._sources.pair_features, *[RELATION] * self._relation_width, *self._end_sources * 2]

    @property
    def all_sources(self) -> list[str]:
        """Those that `shuffled` takes."""
        return [*[RELATION] * self._relation_width, *self._sources.pair_features, *node_columns(self._encoded.plan)]

    def profiles(self, rows: np.ndarray) -> Any:
        """An edge is described by its own columns and those of its ends."""
        source = self.batches.source
        blocks = (
            []
            if source.data.edge_features is None
            else [with_absences(source.data.edge_features[rows], self._encoded.plan.of_edges)]
        )
        if self._encoded.x.shape[1]:
            blocks += [with_absences(source.features[end], self._encoded.plan.of_nodes) for end in source.edges[rows].T]
        if any(map(scipy.sparse.issparse, blocks)):
            return scipy.sparse.hstack([scipy.sparse.csr_array(each) for each in blocks], "csr")
        return np.hstack([np.zeros((len(rows), 0), np.float32), *blocks])

    def shuffled(self, source: str, rows: np.ndarray, random: np.random.Generator) -> Self:
        """A column of the nodes is dealt out among them. Any other source is dealt out among the pairs."""
        encoded, of_pairs = self._encoded, self._sources.pair_features
        if source not in (*of_pairs, RELATION):
            order = np.lexsort([random.random(encoded.x.shape[0]), encoded.linked.node_types])
            x = with_shuffled(encoded.x, node_columns(encoded.plan), source, order)
            twin = type(self)(dataclasses.replace(encoded, x=x), self._batches_of, self._fixed_folds)
            twin.scorer(next(iter(self._scorers.values())).model)
            return twin
        twin, seed = copy.copy(self), random.integers(2**31)

        def shuffle(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            order = np.random.default_rng(seed).permutation(len(arrays["pair_features"]))
            if source == RELATION:
                return arrays | {"pair_relations": arrays["pair_relations"][order]}
            return arrays | {"pair_features": with_shuffled(arrays["pair_features"], of_pairs, source, order)}

        twin._shuffle = shuffle
        return twin

    def alone(self, row: Any) -> Any:
        """Returns the batches of this one prediction."""
        rows = np.array([row])
        return self.batches.of_pairs(rows, self._fixed_folds) if self._is_links else self.batches.of_rows(rows)

    def traced(self, network: keras.Model, row: Any, weights: np.ndarray) -> tuple[Shares, float]:
        ((batch, _),), count = self.alone(row).to_predict(), self.batches.source.num_nodes
        batch, blanks = with_blanks(batch, self._encoded.plan)
        blanks |= {"node_statistics": 0, "pair_features": self._blank_pair()}
        blanks |= {} if self._encoded.x.shape[1] else {"features": 1}
        found = explain.attribute(network, batch, 0, weights, baseline=blanks)
        fields = [name for name in Sources._fields if name in found.fields]
        sources = [source for name in fields for source in getattr(self._sources, name)]
        columns = by_source(sources, np.hstack([found.fields[name].sum(axis=0) for name in fields]))
        nodes = (found.nodes + found.fields["node_statistics"].sum(axis=1))[:count]
        return Shares(columns, nodes + self.spread(VIEW, row, found.fields["pair_features"][0])), found.baseline_value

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

    def _blank_pair(self) -> np.ndarray:
        """Returns the features of a pair of which nothing is known. An edge's own columns come before the ends'."""
        blank, own = np.zeros(len(self._sources.pair_features)), usual_row(self._encoded.plan.edge_features[0])
        if not self._is_links:
            first = len(blank) - 2 * len(self._sources.node_statistics) - width_of(self._encoded.plan.of_edges)
            blank[first : first + len(own)] = own
        return blank

    def _folds_of(self, row: Any) -> list[tuple[Fold, Examples]]:
        rows = np.array([row])
        return self.batches.folds_of(rows, self._fixed_folds) if self._is_links else self.batches.folds_of(rows)

    def _table(self, pairs: np.ndarray, arrays: dict[str, np.ndarray]) -> np.ndarray:
        blocks = [arrays["pair_features"]]
        if "pair_relations" in arrays:
            numbers, width = arrays["pair_relations"][:, None], self._relation_width
            blocks.append(numbers == np.arange(width) if width > 1 else numbers)
        if self._end_sources:
            first, second = (as_dense(self.batches.source.features[end]) for end in pairs.T)
            blocks += (
                [first, second]
                if self.batches.source.ordered
                else [np.minimum(first, second), np.maximum(first, second)]
            )
        return np.hstack(blocks, dtype=np.float32)

    @property
    def _relation_width(self) -> int:
        """The rival gets a few relations one-hot, and many as their numbers. A link to predict has none."""
        count = 0 if self._is_links else len(self._encoded.plan.relation_names or ())
        return count if count <= MAX_END_COLUMNS else 1

    @property
    def _end_sources(self) -> list[str]:
        sources = node_columns(self._encoded.plan)
        return sources if len(sources) <= MAX_END_COLUMNS else []

    @functools.cached_property
    def _sources(self) -> Sources:
        """Tells the widths from one pair's features, whose blocks come in a fixed order."""
        source, maker = self.batches.source, self.batches.visible_inputs()
        pairs, view, of_rows = source.edges[:1], maker.view, edge_columns(self._encoded.plan)

        def filled(names: list[str], name: str, array: Any) -> list[str]:
            return [*names, *[name] * (array.shape[1] - len(names))]

        statistics = filled(filled([], DEGREES, view.node_features), LABELS, maker.of_nodes["node_statistics"])
        of_edges = [*of_rows, *[DIRECTION] * source.ordered]
        if "edge_features" in maker.of_edges:
            of_edges = filled(of_edges, LABELS, maker.of_edges["edge_features"])
        of_pairs = filled([], PATHS, view.paths.pair_features(pairs, source.ordered))
        of_pairs = filled(of_pairs, LIKENESS, view.pair_features(pairs))
        if not self._is_links:
            features = self.batches.pair_arrays(maker, Examples(pairs, np.zeros(1, np.intp)))["pair_features"]
            of_pairs = [*filled(of_pairs, MEETINGS, features[:, len(of_rows) :]), *of_rows]
        of_nodes = node_columns(self._encoded.plan) or [DEGREES]  # a graph without features has a column of ones
        return Sources(of_nodes, statistics, of_edges, [*of_pairs, *statistics * 2])


class _Scorer(PairScorer):
    shuffle: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]] | None = None

    def head_arrays(self, maker: InputMaker, examples: Examples) -> dict[str, np.ndarray]:
        arrays = super().head_arrays(maker, examples)
        return self.shuffle(arrays) if self.shuffle else arrays
