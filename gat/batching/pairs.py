"""What the batches of links and of labelled edges share: folds, their steps, and the steps' padding."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from gat.batching.batcher import Batcher, Part
from gat.batching.device import on_device
from gat.batching.padding import pad
from gat.batching.targets import Column, Targets
from gat.batching.views import InputMaker, PairSource
from gat.data.batch import FIELD_LEVELS, Batch
from gat.data.graph import Graph, check_edge_range, host_edges, real_sizes, to_host
from gat.data.graph_data import GraphData
from gat.data.masks import with_standard_names
from gat.data.schema import Schema, schema_of
from gat.errors import InputError, check_count
from gat.pairs.folds import NOTHING_HIDDEN, Fold, FoldSplitter

HELD_OUT = ("validation", "test")
SAMPLED_PAIRS, MAX_PAIRS = 1024, 1 << 16  # in a step, with and without sampling
PAIRS_IN_A_CHUNK = 1 << 14

PAIR_FIELDS = ("pair_sources", "pair_targets", "pair_features", "pair_relations")
LEVELS_OF_FIELDS = FIELD_LEVELS | {"node_statistics": "node"} | dict.fromkeys(PAIR_FIELDS, "pair")


class Examples(NamedTuple):
    pairs: np.ndarray  # (P, 2)
    rows: np.ndarray  # (P,): each pair's row among the edges or among the asked pairs; −1 for a negative
    view_features: np.ndarray | None = None  # what the view says of each pair, once that has been computed

    def at(self, chosen: np.ndarray) -> "Examples":
        features = None if self.view_features is None else self.view_features.take(chosen, axis=0)
        return Examples(self.pairs.take(chosen, axis=0), self.rows.take(chosen), features)

    def chunks(self, maker: InputMaker) -> Iterator["Examples"]:
        """Yields some of the pairs at a time, in the order in which this view counts their paths fastest."""
        order = maker.view.paths.cheapest_order(self.pairs)
        for start in range(0, len(order), PAIRS_IN_A_CHUNK):
            yield self.at(order[start : start + PAIRS_IN_A_CHUNK])


class PairBatches(Batcher):
    """A subclass says what a fold sees, in `input_maker`, and what is predicted from there, in `_examples`."""

    def __init__(
        self,
        source: PairSource,
        splitter: FoldSplitter,
        column: Column,
        mask: str | None,
        batch_size: int | None,
        num_draws: int | None,
        seed: int,
    ) -> None:
        check_count("num_folds", splitter.num_folds, least=2)
        check_count("seed", seed, least=0)
        if num_draws is not None:
            check_count("num_draws", num_draws)
        super().__init__(mask)
        self.source, self._splitter, self._num_draws, self.seed = source, splitter, num_draws, seed
        self.targets, self.levels = Targets({None: column}), LEVELS_OF_FIELDS
        self._kept: dict[tuple[int, ...], tuple[Any, ...]] = {}  # the batches that come again
        self._usual: list[int] = []  # the size of the first sample
        self._draw: tuple[int, ...] | None = None  # the seed and the epoch that the present folds are of
        self._open: tuple[int, InputMaker, Examples] | None = None  # the fold whose steps are being made
        self._asked: list[tuple[Fold, Examples]] | None = None  # pairs to predict that need not be edges
        self.batch_size = (SAMPLED_PAIRS if source.fanout else MAX_PAIRS) if batch_size is None else batch_size
        check_count("batch_size", self.batch_size)

    def fix_folds(self, keys: np.ndarray, directed: bool = False) -> None:
        """Makes the fold that a known edge is scored in follow from its ends' `keys`, and not from its row.

        `keys` has a large random whole number for each node, such as a hash of its id. With `directed`, u → v and
        v → u have folds of their own.
        """
        u, v = (keys.astype(np.uint64)[end] >> np.uint64(8) for end in self.source.edges.T)
        folds = ((u >> np.uint64(8) if directed else u) + v) % np.uint64(self._splitter.num_folds)
        self._splitter = dataclasses.replace(self._splitter, scoring=folds.astype(np.int64))

    def labels(self, level: str | None) -> Targets:
        return self.targets

    @property
    def takes_samples(self) -> bool:
        return self.source.fanout is not None

    def to_predict(self) -> Iterator[tuple[Batch, Any]]:
        """Yields each step's inputs, with the positions of its pairs among those to predict."""
        return ((inputs, examples.rows) for inputs, examples in map(self._step, range(len(self))))

    def example(self) -> Batch:
        return self[0][0]

    def assembled(self, parts: list[Part]) -> np.ndarray:
        outputs = np.concatenate([rows[: len(positions)] for rows, positions in parts])
        return outputs[np.argsort(np.concatenate([positions for _, positions in parts]))]

    @property
    def schema(self) -> Schema:
        return dataclasses.replace(schema_of([self.source.data]), ordered_pairs=self.source.ordered)

    def input_maker(self, fold: Fold) -> InputMaker:
        """Returns the graph as this fold sees it."""
        raise NotImplementedError

    def pair_arrays(self, maker: InputMaker, examples: Examples) -> dict[str, np.ndarray]:
        """Returns the arrays that have a row for each of these pairs, by the name of their field."""
        return {"pair_features": self._view_features(maker, examples)}

    def head_arrays(self, maker: InputMaker, examples: Examples) -> dict[str, np.ndarray]:
        """Returns all that the head reads beside the ends' vectors, as one view of the graph gives it."""
        return maker.with_ends(examples.pairs, self.pair_arrays(maker, examples))

    def _view_features(self, maker: InputMaker, examples: Examples) -> np.ndarray:
        return maker.view.pair_features(examples.pairs) if examples.view_features is None else examples.view_features

    def _unlabelled(self, **attributes: Any) -> Self:
        return self._changed(targets=Targets({}), mask=None, **attributes)

    def _examples(self, fold: Fold, random: np.random.Generator) -> Examples:
        return Examples(self.source.edges[fold.rows], fold.rows)

    def _scoring_folds(self) -> list[Fold]:
        return self._splitter.for_scoring(self._rows)

    def _count_examples(self, fold: Fold) -> int:
        """Returns the most pairs that `_examples` can give for this fold."""
        return len(fold.rows)

    def _labels(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.targets.columns[None].labels[rows], self.weights[None][rows]

    @property
    def _learns(self) -> bool:
        return bool(self.weights) and self.mask not in HELD_OUT

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        """The edges to learn, to score or to predict."""
        return np.flatnonzero(self._counted_rows()) if self.weights else np.arange(len(self.source.edges))

    def _changed(self, **attributes: Any) -> Self:
        return super()._changed(_kept={}, _usual=[], _draw=None, _open=None, **attributes)

    def _plan(self) -> list[tuple[int, int, int]]:
        """Returns this epoch's steps. Each is a fold's number, a part of that fold, and how many parts it has."""
        epoch = self.epoch % self._num_draws if self._num_draws else self.epoch
        draw = (self.seed, epoch) if self._learns else (0, 0)
        if draw != self._draw:
            if self._draw and self._draw[0] != draw[0]:
                self._kept = {}
            self._draw, self._open = draw, None
            if self._asked is not None:
                self._folds, counts = [fold for fold, _ in self._asked], [len(each.rows) for _, each in self._asked]
            else:
                random, splitter = np.random.default_rng(draw), self._splitter
                self._folds = splitter.for_training(self._rows, random) if self._learns else self._scoring_folds()
                counts = [self._count_examples(fold) for fold in self._folds]
            parts = [math.ceil(count / self.batch_size) for count in counts]
            self._size = max((math.ceil(count / n) for count, n in zip(counts, parts, strict=True) if n), default=1)
            if self._asked is not None:  # few sizes, so that many calls of `predict` compile seldom
                self._size = min(1 << (self._size - 1).bit_length(), self.batch_size)
            self._steps = [(fold, part, n) for fold, n in enumerate(parts) for part in range(n)]
        return self._steps

    def __len__(self) -> int:
        return len(self._plan())

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index = range(len(self))[index]
        if (key := (*(self._draw or ()), index)) in self._kept:
            return self._kept[key]
        inputs, examples = self._step(index)
        labelled = self._labels(examples.rows) if self.weights else ()
        batch = (inputs, *(pad(each, self._size) for each in labelled))
        if self.source.fanout is None and (self._num_draws or not self._learns):
            self._kept[key] = batch = on_device(batch)
        return batch

    def _step(self, index: int) -> tuple[Batch, Examples]:
        number, part, parts = self._plan()[index]
        entropy = [*(self._draw or ()), number]
        if self._open is None or self._open[0] != number:
            self._open = None  # so that two views are not held at once
            fold, random = self._folds[number], np.random.default_rng([*entropy, 0, 1])
            examples = self._asked[number][1] if self._asked else self._examples(fold, random)
            # A fold's pairs share the work around each hub, which would otherwise be done again at every step.
            maker = self.input_maker(fold)
            self._open = number, maker, examples._replace(view_features=self._view_features(maker, examples))
        _, maker, examples = self._open
        if index + 1 == len(self):
            self._open = None  # a large graph's view is not held between epochs
        key = int(np.random.SeedSequence([*entropy, part]).generate_state(1, np.uint64)[0])
        examples = examples.at(np.arange(part, len(examples.rows), parts))  # some links and some negatives
        return self._inputs_for(maker, examples, self._size, key), examples

    def _inputs_for(self, maker: InputMaker, examples: Examples, size: int, key: int = 0) -> Batch:
        return maker.inputs(examples.pairs, self.pair_arrays(maker, examples), size, self._usual, key)

    def one_epoch(self, random: np.random.Generator) -> Iterator[tuple[InputMaker, Examples]]:
        """Yields each fold of an epoch of training: the graph as it sees it, and its pairs."""
        for fold in self._splitter.for_training(self._rows, random):
            yield self.input_maker(fold), self._examples(fold, random)

    def visible_inputs(self) -> InputMaker:
        """Returns the graph with all that a prediction may see."""
        return self.input_maker(NOTHING_HIDDEN)

    def node_batches(self) -> Iterator[tuple[Batch, int]]:
        """Yields inputs, each with a count. The first so many nodes of one batch after another are all the nodes."""
        unlabelled, count = self._unlabelled(), self.source.num_nodes
        maker, step = self.visible_inputs(), self.batch_size if self.source.fanout else count
        for first in range(0, count, step):
            nodes = np.arange(first, min(first + step, count))
            pairs = np.stack([nodes, nodes], axis=1) if self.source.fanout else np.zeros((1, 2), np.int32)
            yield unlabelled._inputs_for(maker, Examples(pairs, np.zeros(len(pairs), int)), len(pairs)), len(nodes)


def checked_data(data: Any) -> GraphData:
    """Returns one whole graph whose `edge_masks` have the standard names, and refuses anything else."""
    if not isinstance(data, GraphData):
        raise InputError("`data` must be a `GraphData`.")
    graph: Graph = data.graph
    if graph.num_graphs > 1 or real_sizes(graph) != (graph.num_nodes, graph.num_edges):
        raise InputError("`data` must be one graph, and not a batch of several.")
    data = dataclasses.replace(data, edge_masks=with_standard_names(data.edge_masks))
    if strange := sorted(data.edge_masks.keys() - {"train", *HELD_OUT}):
        raise InputError(f'The `edge_masks` must be named "train", "validation" and "test"; got {strange[0]!r}.')
    if any(mask.ndim != 1 for mask in data.edge_masks.values()):
        raise InputError("Each of the `edge_masks` must have one value for each edge.")
    return data


def checked_pairs(pairs: Any, num_nodes: int) -> np.ndarray:
    check_edge_range(pairs := host_edges(pairs), num_nodes, num_nodes)
    return pairs.astype(np.int32)


def checked_rows(rows: Any, count: int) -> np.ndarray:
    rows = to_host(rows)
    if rows.ndim != 1 or (len(rows) and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= count)):
        raise InputError(f"`rows` must list the numbers of some edges, from 0 to {count - 1}.")
    return rows.astype(np.intp)


def checked_context(context: Any, count: int) -> np.ndarray:
    context = np.zeros(count, bool) if context is None else to_host(context)
    if context.shape != (count,) or context.dtype != bool:
        raise InputError(
            f"`context` must be {count} booleans, one for each edge; got {context.dtype} of shape {context.shape}."
        )
    return context


def checked_times(times: Any, count: int) -> Any:
    if times is None:
        return None
    times = to_host(times)
    if times.shape != (count,) or times.dtype.kind not in "iufM" or np.isnan(times).any():
        raise InputError(f"`times` must be {count} numbers or dates, one for each edge, with none missing.")
    return times


def parts_of(data: GraphData) -> np.ndarray:
    """Numbers each edge 0 for training, 1 for validation, 2 for test, or −1 for none. Its last mask counts."""
    parts = np.full(data.graph.num_edges, -1 if data.edge_masks else 0)
    for number, name in enumerate(("train", *HELD_OUT)):
        if name in data.edge_masks:
            parts[data.edge_masks[name].astype(bool)] = number
    return parts
