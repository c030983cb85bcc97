"""Links from one type of node to another, for learning which targets to recommend to each source."""

import functools
from typing import Any, cast

import numpy as np

from gat.batching.links import LinkBatches
from gat.batching.pairs import Examples
from gat.batching.views import InputMaker, View
from gat.data.graph_data import GraphData
from gat.pairs.folds import LastRowsSplitter
from gat.pairs.negatives import LinkIndex, NonLinks
from gat.pairs.tastes import Tastes

KEEP_SOURCE = 0.75  # the share of the negatives that are drawn for a link's own source


class InputMakerWithTastes(InputMaker):
    def __init__(self, view: View, tastes: Tastes, penalty: float) -> None:
        super().__init__(view)
        self.tastes, self._penalty = tastes, penalty

    @functools.cached_property
    def ease(self) -> np.ndarray:
        return self.tastes.ease(self._penalty)


class RecommendationBatches(LinkBatches):
    """`LinkBatches` whose pairs also have the features of `Tastes`, from the links that their fold sees.

    Args:
        keys, penalty: As for `Tastes`.
        by_source: Compare the `times` only within each source, whose latest links are the ones to predict. The edges
            must then be in the order of their times.
    """

    def __init__(
        self, data: GraphData, keys: np.ndarray, penalty: float, by_source: bool, times: Any, **options: Any
    ) -> None:
        self._keys, self.penalty = keys, penalty
        super().__init__(data, directed=True, times=None if by_source else times, **options)
        self._times: Any = None if times is None else times[self._links.rows]
        if by_source:
            edges, is_context = self.source.edges, self._links.is_context
            self._splitter = LastRowsSplitter(
                **vars(self._splitter), edges=edges, own_times=times[self._links.rows], is_context=is_context
            )

    @property
    def visible_tastes(self) -> Tastes:
        """Those of all the links that are not held out."""
        return cast(InputMakerWithTastes, self.visible_inputs()).tastes

    @functools.cached_property
    def known_links(self) -> LinkIndex:
        """The links that are not held out, without any context."""
        rows = np.flatnonzero(~self._links.is_held_out & ~self._links.is_context)
        return LinkIndex(self.source.edges, self.source.num_nodes, rows, directed=True)

    def _maker_of(self, view: View) -> InputMakerWithTastes:
        rows = view.rows[~self._links.is_context[view.rows]]
        tastes = Tastes(self.source.edges[rows], None if self._times is None else self._times[rows], self._keys)
        return InputMakerWithTastes(view, tastes, self.penalty)

    def _view_features(self, maker: Any, examples: Examples) -> np.ndarray:
        if examples.view_features is not None:
            return examples.view_features
        return np.hstack(
            [maker.view.pair_features(examples.pairs), maker.tastes.pair_features(maker.ease, examples.pairs)]
        )

    def _wrong_pairs(self, non_links: NonLinks, links: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return non_links.like(np.tile(links, (self._per_link, 1)), random, KEEP_SOURCE, kept_end=0)
