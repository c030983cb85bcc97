"""Which pairs to score in search of each node's likeliest new links, a block of nodes at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse

from gat.pairs.negatives import LinkIndex
from gat.pairs.paths import MAX_ENTRIES, Paths, slices_by_work

MAX_ALL_PAIRS = 2_000_000  # up to so many, every pair is scored
PAIRS_AT_ONCE = 1 << 18
LEAST_LISTED = 30  # candidates that each rule proposes for a node
MAX_COMPARED = 100_000  # with more possible partners than this, none is proposed by its features


class Candidates:
    """Proposes new links that join the same types of node as `links` do. `paths` holds all the graph's edges.

    `directions` has a unit vector for each node, and nodes with similar features have similar ones.
    """

    def __init__(
        self, links: np.ndarray, paths: Paths, types: np.ndarray, directed: bool, directions: np.ndarray | None
    ) -> None:
        self._paths, self._types, self._directions = paths, types, directions
        self._known = LinkIndex(links, len(types), np.arange(len(links)), directed)
        self._allowed = np.zeros((types.max() + 1,) * 2, bool)
        self._allowed[*types[links].T] = True
        if not directed:
            self._allowed |= self._allowed.T
        sizes = np.bincount(types)
        self._num_partners = (self._allowed @ sizes)[types]
        self.sources = np.flatnonzero(self._num_partners)

    def are_all(self, top: int) -> bool:
        """Returns whether there are so few possible pairs that all of them are scored."""
        return self._num_partners.sum() <= MAX_ALL_PAIRS or self._num_partners.max() <= 4 * max(top, LEAST_LISTED)

    def best(self, top: int, score: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Returns each source's `top` pairs, the highest first, and their scores."""
        found = []
        for pairs in self._blocks(top):
            scores = score(pairs)
            kept = _top_of_each(pairs[:, 0], scores, top)
            found.append((pairs[kept], scores[kept]))
        pairs, scores = map(np.concatenate, zip(*found, strict=True))
        return pairs, scores

    def _blocks(self, top: int) -> Iterator[np.ndarray]:
        """Yields blocks of distinct pairs to score. All of a source's pairs are in one block."""
        count, are_all = max(2 * top, LEAST_LISTED), self.are_all(top)
        for kind in np.unique(self._types[self.sources]):
            sources = np.flatnonzero(self._types == kind)
            partners = np.flatnonzero(self._allowed[kind][self._types])
            partners = partners[np.argsort(-self._paths.degrees[partners], kind="stable")]
            # The best connected are always tried, and enough of them to fill the list past the node's own links.
            popular = np.minimum(len(partners) if are_all else top + 1 + self._paths.degrees[sources], len(partners))
            popular = np.broadcast_to(popular, len(sources))
            listed = popular if are_all else popular + 3 * count  # three more rules each propose `count`
            for block in slices_by_work(listed, PAIRS_AT_ONCE):
                nodes, sizes = sources[block], popular[block]
                lists = [np.stack([nodes.repeat(sizes), partners[_ranks_in_groups(sizes)]], axis=1)]
                if not are_all:
                    lists += [*self._by_paths(nodes, count), *self._by_features(nodes, partners, count)]
                pairs = np.concatenate(lists)
                pairs = pairs[self._is_new(pairs)]
                yield np.stack(np.divmod(np.unique(pairs @ [len(self._types), 1]), len(self._types)), axis=1)

    def _is_new(self, pairs: np.ndarray) -> np.ndarray:
        return self._allowed[*self._types[pairs].T] & (pairs[:, 0] != pairs[:, 1]) & (self._known.rows_of(pairs) < 0)

    def _by_paths(self, nodes: np.ndarray, count: int) -> Iterator[np.ndarray]:
        """Yields the pairs that the most paths of two steps join, and then those of three steps, by way of them."""
        damped, reach = self._paths.damped, np.minimum(self._paths.second_degrees[nodes], len(self._types))
        for block in slices_by_work(
            reach + np.minimum(count * self._paths.degrees.max(), len(self._types)) / 8, MAX_ENTRIES
        ):
            walks = damped[nodes[block]]
            for _ in range(2):
                entries = (walks @ damped).tocoo()
                pairs = np.stack([nodes[block][entries.row], entries.col], axis=1)
                new = np.flatnonzero(self._is_new(pairs))
                yield pairs[new[_top_of_each(entries.row[new], entries.data[new], count)]]
                kept = _top_of_each(entries.row, entries.data, count)
                walks = scipy.sparse.csr_array(
                    (entries.data[kept], (entries.row[kept], entries.col[kept])), walks.shape
                )

    def _by_features(self, nodes: np.ndarray, partners: np.ndarray, count: int) -> Iterator[np.ndarray]:
        if self._directions is None or len(partners) > MAX_COMPARED:
            return
        theirs = self._directions[partners].T
        for block in slices_by_work(np.full(len(nodes), len(partners)), MAX_ENTRIES):
            nearest = np.argpartition(-(self._directions[nodes[block]] @ theirs), min(count, len(partners) - 1), axis=1)
            yield np.stack(np.broadcast_arrays(nodes[block, None], partners[nearest[:, :count]]), axis=2).reshape(-1, 2)


def _top_of_each(owners: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Returns the indices of each owner's `count` highest scores, by owner and then from the highest."""
    order = np.lexsort((-scores, owners))
    return order[_ranks_in_groups(np.unique(owners, return_counts=True)[1]) < count]


def _ranks_in_groups(sizes: np.ndarray) -> np.ndarray:
    """Returns 0, 1, … for each of some consecutive groups of these sizes."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
