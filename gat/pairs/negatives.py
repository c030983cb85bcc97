"""Drawing pairs that are not links."""

import numpy as np

TRIES = 30
LEAST_FOR_SCORING = 100
ALL_LINKED = "Nearly every pair of nodes is linked, so there are no missing links to tell apart."


def codes_of(pairs: np.ndarray, num_nodes: int, directed: bool = False) -> np.ndarray:
    """Returns a number for each pair, which (v, u) shares with (u, v) unless `directed`."""
    u, v = pairs.astype(np.int64).T
    return u * num_nodes + v if directed else np.minimum(u, v) * num_nodes + np.maximum(u, v)


def distinct_pairs(pairs: np.ndarray, num_nodes: int) -> np.ndarray:
    """Returns each ordered pair once, in order. To sort is many times quicker here than the hashing of `np.unique`."""
    codes = np.sort(codes_of(pairs, num_nodes, directed=True))
    return np.stack(np.divmod(codes[np.diff(codes, prepend=-1) > 0], num_nodes), axis=1)


class LinkIndex:
    """Finds pairs among some rows of the edges."""

    def __init__(self, edges: np.ndarray, num_nodes: int, rows: np.ndarray, directed: bool = False) -> None:
        codes, self._num_nodes, self._directed = codes_of(edges[rows], num_nodes, directed), num_nodes, directed
        order = np.argsort(codes)
        self._codes, self._rows = np.append(codes[order], num_nodes**2), np.append(rows[order], -1)

    def rows_of(self, pairs: np.ndarray) -> np.ndarray:
        """Returns a row of the edges that joins each pair, or −1 if none does."""
        codes = codes_of(pairs, self._num_nodes, self._directed)
        order, rows = np.argsort(codes), np.empty(len(codes), np.intp)  # to search in order spares the cache
        found = np.searchsorted(self._codes, codes[order])
        rows[order] = np.where(self._codes[found] == codes[order], self._rows[found], -1)
        return rows


class NonLinks:
    """Draws pairs of distinct nodes that none of `links` joins, in either direction."""

    def __init__(self, links: np.ndarray, num_nodes: int, node_types: np.ndarray | None) -> None:
        self._links, self._index = links, LinkIndex(links, num_nodes, np.arange(len(links)))
        self._types = np.zeros(num_nodes, np.intp) if node_types is None else node_types
        self._by_type, self._sizes = np.argsort(self._types, kind="stable"), np.bincount(self._types)

    def like(
        self, links: np.ndarray, random: np.random.Generator, keeping: float = 0.0, kept_end: int | None = None
    ) -> np.ndarray:
        """Returns a pair for each link, with ends of its types. A share `keeping` of the pairs keep one of its ends.

        That end is either one, unless `kept_end` names it. There are fewer pairs only where nearly all such are links.
        """
        found, firsts = [], np.cumsum(self._sizes) - self._sizes
        for _ in range(TRIES):
            types = self._types[links]
            pairs = self._by_type[firsts[types] + (random.random(links.shape) * self._sizes[types]).astype(np.intp)]
            keeps = random.random((len(links), 1)) < keeping
            ends = random.integers(2, size=(len(links), 1)) if kept_end is None else kept_end
            pairs = np.where(keeps & (ends == np.arange(2)), links, pairs)
            is_free = (self._index.rows_of(pairs) < 0) & (pairs[:, 0] != pairs[:, 1])
            found.append(pairs[is_free])
            if not len(links := links[~is_free]):
                break
        return np.concatenate(found).astype(np.int32)

    def for_scoring(
        self,
        links: np.ndarray,
        random: np.random.Generator,
        directed: bool,
        avoiding: np.ndarray | None = None,
        most_share: float = 1.0,
    ) -> np.ndarray:
        """Returns distinct pairs of these links' types: as many as the links and at least 100, if so many exist.

        None is among the pairs `avoiding`, either way round. They are at most `most_share` of all the pairs that could
        be drawn, so that a tiny graph has some left for another part.
        """
        if avoiding is not None:
            narrower = NonLinks(np.concatenate([self._links, avoiding]), len(self._types), self._types)
            return narrower.for_scoring(links, random, directed, most_share=most_share)
        wanted = max(len(links), LEAST_FOR_SCORING)
        pairs = self.like(links[random.integers(len(links), size=2 * wanted)], random)
        firsts = np.unique(codes_of(pairs, len(self._types), directed), return_index=True)[1]
        if most_share < 1:
            wanted = min(wanted, max(int(most_share * self._count_like(links)), 1))
        return pairs[np.sort(firsts)[:wanted]]

    def _count_like(self, links: np.ndarray) -> int:
        """Returns how many unordered pairs with these links' types of ends are not linked."""
        num_nodes, num_types = len(self._types), len(self._sizes)
        kinds = np.unique(codes_of(self._types[links], num_types))
        first, second = np.divmod(kinds, num_types)
        sizes = self._sizes
        possible = np.where(first == second, sizes[first] * (sizes[first] - 1) // 2, sizes[first] * sizes[second])
        is_alike = np.isin(codes_of(self._types[self._links], num_types), kinds)
        taken = self._links[is_alike & (self._links[:, 0] != self._links[:, 1])]
        return int(possible.sum()) - len(distinct_pairs(np.sort(taken, axis=1), num_nodes))
