"""Which pairs to score in search of each node's likeliest new links, a block of nodes at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from gat.errors import InputError
from gat.pairs.negatives import LinkIndex, distinct_pairs
from gat.pairs.paths import Paths, ones_at, ranks_in_groups, slices_by_work

MAX_ALL_PAIRS = 2_000_000  # up to so many, every pair is scored
MAX_ALL_TARGETS = 30_000_000  # likewise, of the sources that are asked for with all their targets
PAIRS_AT_ONCE = 1 << 18, 1 << 22  # a block has two pairs for each message of the graph, within these bounds
COMPARED_AT_ONCE = 1 << 22  # pairs whose features are compared
SORTED_AT_ONCE = 1 << 12
LEAST_LISTED = 30  # candidates that each rule proposes for a node
MAX_COMPARED = 100_000  # with more possible partners than this, none is proposed by its features


class Candidates:
    """Proposes new links that join the same types of node as `links` do. `paths` holds all the graph's edges.

    `directions` has a unit vector for each node, and nodes with similar features have similar ones. Links that all go
    from one type of node to another are proposed only that way round.
    """

    def __init__(
        self, links: np.ndarray, paths: Paths, types: np.ndarray, directed: bool, directions: np.ndarray | None
    ) -> None:
        self._paths, self._types, self._directions = paths, types, directions
        self._known = LinkIndex(links, len(types), np.arange(len(links)), directed)
        self._linked = ones_at(links if directed else np.concatenate([links, links[:, ::-1]]), len(types))
        self._allowed = np.zeros((types.max() + 1,) * 2, bool)
        self._allowed[*types[links].T] = True
        self._is_one_way = self._allowed.sum() == 1 and not self._allowed.trace()
        if not (directed or self._is_one_way):
            self._allowed |= self._allowed.T
        sizes = np.bincount(types)
        self._num_partners = (self._allowed @ sizes)[types]
        self.sources = np.flatnonzero(self._num_partners)

    def are_all(self, top: int, sources: np.ndarray | None = None) -> bool:
        """Returns whether there are so few possible pairs that all of them are scored."""
        if self._is_one_way and self._num_partners[self._chosen(sources)].sum() <= MAX_ALL_TARGETS:
            return True
        return self._num_partners.sum() <= MAX_ALL_PAIRS or self._num_partners.max() <= 4 * max(top, LEAST_LISTED)

    def best(
        self,
        top: int,
        score: Callable[[np.ndarray], np.ndarray],
        sources: np.ndarray | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns each source's `top` pairs, the highest first, and their scores. Sources go by type, then by number.

        Args:
            top: How many pairs to keep for each source.
            score: Returns (P,) scores for (P, 2) pairs.
            sources: The numbers of the nodes to find links for; by default, all.
            progress: Is called with the number of sources that were just finished.
        """
        found = [(np.zeros((0, 2), np.int64), np.zeros(0, np.float32))]
        for pairs, num_sources in self._blocks(top, self._chosen(sources)):
            if len(pairs):
                scores = score(pairs)
                kept = top_of_each(pairs[:, 0], scores, top)
                found.append((pairs[kept], scores[kept]))
            if progress:
                progress(num_sources)
        pairs, scores = map(np.concatenate, zip(*found, strict=True))
        return pairs, scores

    def _chosen(self, sources: np.ndarray | None) -> np.ndarray:
        """Returns those of these nodes that can have links, in order and each once."""
        if sources is None:
            return self.sources
        nodes, count = np.asarray(sources), len(self._types)
        if nodes.ndim != 1 or (
            len(nodes) and (nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= count)
        ):
            raise InputError(f"`sources` must list the numbers of some nodes, from 0 to {count - 1}.")
        nodes = np.unique(nodes).astype(np.intp)
        return nodes[self._num_partners[nodes] > 0]

    def _blocks(self, top: int, chosen: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """Yields blocks of distinct pairs to score, each with its number of sources. No source is in two blocks."""
        count, are_all = max(2 * top, LEAST_LISTED), self.are_all(top, chosen)
        # Each block counts the paths around the hubs again, so a larger graph must not have many more blocks.
        block_size = int(np.clip(2 * self._paths.adjacency.nnz, *PAIRS_AT_ONCE))
        for kind in np.unique(self._types[chosen]):
            sources, is_partner = chosen[self._types[chosen] == kind], self._allowed[kind][self._types]
            partners = np.flatnonzero(is_partner)
            partners = partners[np.argsort(-self._paths.degrees[partners], kind="stable")]
            # The best connected are always tried, and enough of them to fill the list past the node's own links.
            popular = np.minimum(len(partners) if are_all else top + 1 + self._paths.degrees[sources], len(partners))
            popular = np.broadcast_to(popular, len(sources))
            listed = popular if are_all else popular + 3 * count  # three more rules each propose `count`
            for block in slices_by_work(listed, block_size):
                nodes, sizes = sources[block], popular[block]
                lists = [self._new(np.stack([nodes.repeat(sizes), partners[ranks_in_groups(sizes)]], axis=1))]
                if not are_all:
                    lists.append(self._paths.strongest(nodes, count, self._linked, is_partner))
                    lists += map(self._new, self._by_features(nodes, partners, count))
                yield distinct_pairs(np.concatenate(lists), len(self._types)), len(nodes)

    def _new(self, pairs: np.ndarray) -> np.ndarray:
        """Returns the pairs that are neither links nor loops."""
        return pairs[(pairs[:, 0] != pairs[:, 1]) & (self._known.rows_of(pairs) < 0)]

    def _by_features(self, nodes: np.ndarray, partners: np.ndarray, count: int) -> Iterator[np.ndarray]:
        if self._directions is None or len(partners) > MAX_COMPARED:
            return
        theirs = self._directions[partners].T
        for block in slices_by_work(np.full(len(nodes), len(partners)), COMPARED_AT_ONCE):
            nearest = np.argpartition(-(self._directions[nodes[block]] @ theirs), min(count, len(partners) - 1), axis=1)
            yield np.stack(np.broadcast_arrays(nodes[block, None], partners[nearest[:, :count]]), axis=2).reshape(-1, 2)


def top_of_each(owners: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Returns the indices of each owner's `count` highest scores, by owner and then from the highest.

    The owners must be in order. They are sorted a few at a time, which keeps the work in the cache.
    """
    sizes, found = np.unique(owners, return_counts=True)[1], []
    starts = np.concatenate([[0], np.cumsum(sizes)])
    for group in slices_by_work(sizes, SORTED_AT_ONCE):
        own = slice(starts[group.start], starts[group.stop])
        order = own.start + np.lexsort((-scores[own], owners[own]))
        found.append(order[ranks_in_groups(sizes[group]) < count])
    return np.concatenate(found)
