"""A graph's links and some pairs that are not links, for learning which links are missing."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from gat.batching.link_rows import distinct_links, link_rows
from gat.batching.pairs import (
    HELD_OUT,
    Examples,
    PairBatches,
    checked_context,
    checked_data,
    checked_pairs,
    checked_times,
    parts_of,
)
from gat.batching.targets import Column
from gat.batching.views import InputMaker, PairSource, View
from gat.data.batch import Batch
from gat.data.graph import Graph, to_host
from gat.data.graph_data import PER_EDGE, GraphData
from gat.data.rows import rows_at
from gat.errors import InputError, check_choice, check_count
from gat.pairs.folds import NOTHING_HIDDEN, Fold, FoldSplitter
from gat.pairs.negatives import ALL_LINKED, LinkIndex, NonLinks
from gat.pairs.similarity import SimilarityBasis

__all__ = ["LinkBatches", "distinct_links"]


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
        context: A boolean for each edge, true for those that only carry messages and are never links to predict. Such
            an edge is hidden with a link between the same two nodes, unless it is strictly earlier. Those that are
            later than the first held-out link are hidden too.
        similarity_basis: A `SimilarityBasis`, so that added nodes do not move the likeness of the others. By default
            one is fitted on all the nodes.
        negatives: By mask, the (Q, 2) pairs to score the held-out links against. By default they are drawn at random,
            as many as the links and at least 100, and the two masks share none.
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
        context: Any = None,
        similarity_basis: SimilarityBasis | None = None,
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
        context = checked_context(context, data.graph.num_edges)
        self._links = links = link_rows(to_host(data.graph.edges), count, parts_of(data), directed, times, context)
        rows, is_visible = links.rows, ~links.is_held_out
        if not is_visible.any():
            raise InputError("No link is left to learn from: all are loops, or are held out.")
        times = None if times is None else times[rows]
        names = data.edge_masks or (["train"] if context.any() else [])
        masks = {name: links.parts == number for number, name in enumerate(("train", *HELD_OUT)) if name in names}
        fields = {name: rows_at(getattr(data, name), rows) for name in PER_EDGE}
        data = dataclasses.replace(data, graph=Graph.from_edges(to_host(data.graph.edges)[rows], count), **fields)

        source = PairSource(data, directed, fanout, times, similarity_basis)
        splitter = FoldSplitter(links.twins, is_visible, links.is_held_out, times, num_folds)
        # With times an asked pair lies in the future, so its context is earlier and need not be hidden.
        gives_away = is_visible if times is None else is_visible & ~links.is_context
        self.visible = LinkIndex(source.edges, count, np.flatnonzero(gives_away))
        self._masks, self._per_link, self._whole_makers = masks, negatives_per_link, list[InputMaker]()
        column = Column("pair", np.ones((len(rows), 1), "f"), None, masks)
        super().__init__(source, splitter, column, mask, batch_size, num_draws, seed)
        for name in negatives or {}:
            check_choice("negatives", name, [each for each in HELD_OUT if each in masks])
        self._negatives = {name: checked_pairs(pairs, count) for name, pairs in (negatives or {}).items()}
        self._draw_negatives(directed)

    def _draw_negatives(self, directed: bool) -> None:
        """Draws the negatives of each held-out part that was given none."""
        lacking = [name for name in HELD_OUT if name not in self._negatives and np.any(self._masks.get(name, False))]
        if not lacking:
            return
        non_links = self._non_links(np.arange(len(self.source.edges)))
        for name in lacking:
            random = np.random.default_rng([self.seed, 1 + HELD_OUT.index(name)])
            taken = np.concatenate(list(self._negatives.values())) if self._negatives else None
            share = 1.0 if name == lacking[-1] else 0.5
            drawn = non_links.for_scoring(self.source.edges[self._masks[name]], random, directed, taken, share)
            if not len(drawn):
                raise InputError(ALL_LINKED)
            self._negatives[name] = drawn

    def _non_links(self, known: np.ndarray) -> NonLinks:
        """Returns what draws negatives that avoid these rows."""
        if self._links.follows_context[known].any():  # or else a pair's context would prove it a link
            known = known[~self._links.is_context[known]]
        return NonLinks(self.source.edges[known], self.source.num_nodes, self.source.data.node_types)

    def held_out(self, mask: str = "test") -> tuple[np.ndarray, np.ndarray]:
        """Returns the links of "validation" or "test", and the pairs that they are scored against."""
        if mask not in self._negatives:
            raise InputError(f"No link is held out for {mask!r}. Give the data `edge_masks` that hold some out.")
        return self.source.edges[self._masks[mask]], self._negatives[mask]

    def of_pairs(self, pairs: Any, fixed_folds: bool = False) -> Self:
        """Prepares these (P, 2) pairs for `predict`, which sees the links that are not held out.

        Pairs that are among those links are hidden while they are scored, a fold at a time. A fold hides only pairs
        that were asked for. With `fixed_folds` it hides a fixed share of all the links, as in training, so that no
        pair's score depends on which others are asked for.
        """
        return self._unlabelled(_asked=self.folds_of(pairs, fixed_folds))

    def folds_of(self, pairs: Any, fixed_folds: bool = False) -> list[tuple[Fold, Examples]]:
        """Returns the folds of `of_pairs`, each with its pairs and their positions among those asked for."""
        pairs, splitter = checked_pairs(pairs, self.source.num_nodes), self._splitter
        rows = self.visible.rows_of(pairs)
        new, known = np.flatnonzero(rows < 0), np.flatnonzero(rows >= 0)
        folds = [(NOTHING_HIDDEN, new)]
        if len(known):
            needed = math.ceil(len(np.unique(rows[known])) * splitter.num_folds / splitter.is_input.sum())
            count, fold_of = splitter.num_folds, splitter.fixed_numbers
            if not fixed_folds:
                count, fold_of = needed, np.random.default_rng(0).integers(needed, size=len(fold_of))[splitter.twins]
            for number in range(count):
                own = known[fold_of[rows[known]] == number]
                hides = np.flatnonzero(fold_of == number) if fixed_folds else rows[own]
                if self.source.times is not None:
                    hides = hides[~self._links.is_context[hides]]
                folds.append((Fold(rows[own], hides), own))
        return [(fold, Examples(pairs[own], own)) for fold, own in folds]

    def to_predict(self) -> Iterator[tuple[Batch, Any]]:
        if self._asked is None:
            raise InputError("Say which pairs to score, as in `model.predict(links.of_pairs([[0, 1]]))`.")
        return super().to_predict()

    def input_maker(self, fold: Fold) -> InputMaker:
        sees_all = fold.hides is None and fold.past is None
        if sees_all and self._whole_makers:
            return self._whole_makers[0]
        hidden = self._splitter.hidden(fold)
        maker = self._maker_of(View(self.source, np.flatnonzero(~hidden), int(self._splitter.is_input.sum())))
        if sees_all:
            self._whole_makers.append(maker)  # in place, so that the copies for other masks share it
        return maker

    def visible_view(self) -> View:
        """Returns the view of all the links that are not held out."""
        return self.visible_inputs().view

    def _maker_of(self, view: View) -> InputMaker:
        return InputMaker(view)

    def _scoring_folds(self) -> list[Fold]:
        return [Fold(self._rows)]

    def _count_examples(self, fold: Fold) -> int:
        others = self._per_link * len(fold.rows) if self._learns else len(self._negatives.get(self.mask or "", ()))
        return len(fold.rows) + others

    def _examples(self, fold: Fold, random: np.random.Generator) -> Examples:
        links = self.source.edges[fold.rows]
        if self._learns:  # which must not know where the held-out or later links are, even to avoid them
            non_links = self._non_links(np.concatenate([np.flatnonzero(~self._splitter.hidden(fold)), fold.rows]))
            negatives = self._wrong_pairs(non_links, links, random)
        else:
            negatives = self._negatives[self.mask or ""]
        return Examples(np.concatenate([links, negatives]), np.concatenate([fold.rows, np.full(len(negatives), -1)]))

    def _wrong_pairs(self, non_links: NonLinks, links: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return non_links.like(np.tile(links, (self._per_link, 1)), random, self._keep_end)

    def _labels(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (rows[:, None] >= 0).astype(np.float32), np.ones(len(rows), np.float32)
