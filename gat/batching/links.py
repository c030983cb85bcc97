"""A graph's links and some pairs that are not links, for learning which links are missing."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from gat.batching.pairs import HELD_OUT, Examples, PairBatches, checked_data, checked_pairs, checked_times, parts_of
from gat.batching.targets import Column
from gat.batching.views import InputMaker, PairSource, View
from gat.data.batch import Batch
from gat.data.graph import Graph, to_host
from gat.data.graph_data import PER_EDGE, GraphData
from gat.data.rows import rows_at
from gat.errors import InputError, check_choice, check_count
from gat.pairs.folds import Fold, FoldSplitter
from gat.pairs.negatives import ALL_LINKED, LinkIndex, NonLinks, codes_of


class LinkBatches(PairBatches):
    """Batches that teach a `PairGAT` to find links. A link has the label 1, and any other pair the label 0.

    The data's `edge_masks` say which links are for "train", "validation" and "test". Without masks all are for
    training. A held-out link carries no message, and counts in no feature. Each epoch deals the training links into
    folds, and a fold's own links are hidden likewise while it is learned.

    Messages go both ways along each link. A link that is listed twice or both ways is one link, with the features of
    its first row, and is held out if any of its rows is. Loops are left out.

    Args:
        data: A `GraphData`. Negatives have the `node_types` of the links that they stand beside.
        directed: Tell the link u → v from v → u. They are still hidden together.
        times: A number or date for each edge. A step then sees only links that are earlier than all of its own. A
            pair counts at its first time, and the held-out links must be the latest.
        negatives: By mask, the (Q, 2) pairs to score the held-out links against. By default they are drawn at random,
            as many as the links and at least 100.
        negatives_per_link: How many negatives are drawn for each training link.
        keep_end: The share of those that keep one end of their link, which teaches the model to rank one node's links.
        num_folds: Folds in an epoch. With more, each step sees more of the graph, and an epoch takes longer.
        num_draws: Draw folds and negatives for so many epochs, and then repeat those. Without sampling they are kept
            in memory, which spares computing their features again. By default each epoch draws anew.
        fanout: As for `SampledBatches`. By default each step takes the whole graph.
        batch_size: The most pairs in a step. By default 1,024 with sampling, and else 65,536.
        seed: The seed of the random draws.
        mask: As for `WholeGraph`.

    Examples:
        >>> from gat import Graph, GraphData
        >>> ring = Graph.from_edges([[node, (node + 1) % 12] for node in range(12)], 12)
        >>> len(LinkBatches(GraphData(ring), num_folds=3))
        3
    """

    def __init__(
        self,
        data: GraphData,
        *,
        directed: bool = False,
        times: Any = None,
        negatives: Mapping[str, Any] | None = None,
        negatives_per_link: int = 2,
        keep_end: float = 0.5,
        num_folds: int = 5,
        num_draws: int | None = None,
        fanout: Sequence[int] | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        mask: str | None = None,
    ) -> None:
        check_count("negatives_per_link", negatives_per_link)
        if not 0 <= keep_end <= 1:
            raise InputError(f"`keep_end` must be from 0 to 1; got {keep_end!r}.")
        data, self._keep_end = checked_data(data), keep_end
        times, count = checked_times(times, data.graph.num_edges), data.graph.num_nodes
        rows, twins, parts = distinct_links(to_host(data.graph.edges), count, parts_of(data), directed, times)
        if not (parts <= 0).any():
            raise InputError("No link is left to learn from: all are loops, or are held out.")
        if times is not None:
            times = times[rows]
            if (parts > 0).any() and times[parts > 0].min() < times[parts <= 0].max():
                raise InputError("With `times`, no held-out link may be earlier than a link that is not held out.")
        masks = {name: parts == number for number, name in enumerate(("train", *HELD_OUT)) if name in data.edge_masks}
        fields = {name: rows_at(getattr(data, name), rows) for name in PER_EDGE}
        data = dataclasses.replace(data, graph=Graph.from_edges(to_host(data.graph.edges)[rows], count), **fields)

        source = PairSource(data, directed, fanout, times)
        splitter = FoldSplitter(twins, parts <= 0, parts > 0, times, num_folds)
        self.visible = LinkIndex(source.edges, count, np.flatnonzero(parts <= 0))
        self._masks, self._per_link, self._whole_makers = masks, negatives_per_link, list[InputMaker]()
        column = Column("pair", np.ones((len(rows), 1), "f"), None, masks)
        super().__init__(source, splitter, column, mask, batch_size, num_draws, seed)
        for name in negatives or {}:
            check_choice("negatives", name, [each for each in HELD_OUT if each in masks])
        self._negatives = {name: checked_pairs(pairs, count) for name, pairs in (negatives or {}).items()}
        for number, name in enumerate(HELD_OUT, 1):
            if name not in self._negatives and len(own := source.edges[parts == number]):
                non_links = NonLinks(source.edges, count, data.node_types)
                self._negatives[name] = non_links.for_scoring(own, np.random.default_rng([seed, number]), directed)
                if not len(self._negatives[name]):
                    raise InputError(ALL_LINKED)

    def held_out(self, mask: str = "test") -> tuple[np.ndarray, np.ndarray]:
        """Returns the links of "validation" or "test", and the pairs that they are scored against."""
        if mask not in self._negatives:
            raise InputError(f"No link is held out for {mask!r}. Give the data `edge_masks` that hold some out.")
        return self.source.edges[self._masks[mask]], self._negatives[mask]

    def of_pairs(self, pairs: Any) -> Self:
        """Prepares these (P, 2) pairs for `predict`, which sees the links that are not held out.

        Pairs that are among those links are hidden while they are scored, a fold at a time.
        """
        source, splitter = self.source, self._splitter
        pairs = checked_pairs(pairs, source.num_nodes)
        rows = self.visible.rows_of(pairs)
        known = np.flatnonzero(rows >= 0)
        count = math.ceil(len(np.unique(rows[known])) * splitter.num_folds / splitter.is_input.sum())
        fold_of = np.random.default_rng(0).integers(count or 1, size=len(splitter.twins))[splitter.twins[rows[known]]]
        groups = [known[fold_of == number] for number in range(count)]
        asked = [(Fold(rows[:0]), np.flatnonzero(rows < 0)), *((Fold(rows[each], rows[each]), each) for each in groups)]
        return self._unlabelled(_asked=[(fold, Examples(pairs[each], each)) for fold, each in asked])

    def to_predict(self) -> Iterator[tuple[Batch, Any]]:
        if self._asked is None:
            raise InputError("Say which pairs to score, as in `model.predict(links.of_pairs([[0, 1]]))`.")
        return super().to_predict()

    def _input_maker(self, fold: Fold) -> InputMaker:
        sees_all = not self._learns and fold.hides is None
        if sees_all and self._whole_makers:
            return self._whole_makers[0]
        hidden = self._splitter.hidden(fold)
        maker = InputMaker(View(self.source, np.flatnonzero(~hidden), int(self._splitter.is_input.sum())))
        if sees_all:
            self._whole_makers.append(maker)  # in place, so that the copies for other masks share it
        return maker

    def visible_view(self) -> View:
        """Returns the view of all the links that are not held out."""
        return self._unlabelled()._input_maker(Fold(self._rows[:0])).view

    def _scoring_folds(self) -> list[Fold]:
        return [Fold(self._rows)]

    def _count_examples(self, fold: Fold) -> int:
        others = self._per_link * len(fold.rows) if self._learns else len(self._negatives.get(self.mask or "", ()))
        return len(fold.rows) + others

    def _examples(self, fold: Fold, random: np.random.Generator) -> Examples:
        source, links = self.source, self.source.edges[fold.rows]
        if self._learns:  # which must not know where the held-out or later links are, even to avoid them
            known = np.concatenate([source.edges[~self._splitter.hidden(fold)], links])
            non_links = NonLinks(known, source.num_nodes, source.data.node_types)
            negatives = non_links.like(np.tile(links, (self._per_link, 1)), random, self._keep_end)
        else:
            negatives = self._negatives[self.mask or ""]
        return Examples(np.concatenate([links, negatives]), np.concatenate([fold.rows, np.full(len(negatives), -1)]))

    def _labels(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (rows[:, None] >= 0).astype(np.float32), np.ones(len(rows), np.float32)


def distinct_links(
    edges: np.ndarray, num_nodes: int, parts: np.ndarray, directed: bool, times: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a row for each link, a number that u → v shares with v → u, and its part as `parts_of` numbers it."""
    rows = np.flatnonzero(edges[:, 0] != edges[:, 1])
    rows = rows if times is None else rows[np.argsort(times[rows], kind="stable")]
    _, firsts, twins = np.unique(codes_of(edges[rows], num_nodes), return_index=True, return_inverse=True)
    if times is not None:
        is_first = times[rows] == times[rows[firsts]][twins]
        rows, twins = rows[is_first], twins[is_first]
    shared_parts = np.full(len(firsts), -1)
    np.maximum.at(shared_parts, twins, parts[rows])
    kept = np.sort(np.unique(codes_of(edges[rows], num_nodes, directed), return_index=True)[1])
    return rows[kept], twins[kept], shared_parts[twins[kept]]
