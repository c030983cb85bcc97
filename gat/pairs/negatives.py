"""Drawing pairs that are not links."""

import numpy as np

TRIES = 30
LEAST_FOR_SCORING = 100
ALL_LINKED = "Nearly every pair of nodes is linked, so there are no missing links to tell apart."


def codes_of(pairs: np.ndarray, num_nodes: int, directed: bool = False) -> np.ndarray:
    """Returns a number for each pair, which (v, u) shares with (u, v) unless `directed`."""
    u, v = pairs.astype(np.int64).T
    return u * num_nodes + v if directed else np.minimum(u, v) * num_nodes + np.maximum(u, v)


class LinkIndex:
    """Finds pairs among some rows of the edges."""

    def __init__(self, edges: np.ndarray, num_nodes: int, rows: np.ndarray, directed: bool = False) -> None:
        codes, self._num_nodes, self._directed = codes_of(edges[rows], num_nodes, directed), num_nodes, directed
        order = np.argsort(codes)
        self._codes, self._rows = np.append(codes[order], num_nodes**2), np.append(rows[order], -1)

    def rows_of(self, pairs: np.ndarray) -> np.ndarray:
        """Returns a row of the edges that joins each pair, or −1 if none does."""
        codes = codes_of(pairs, self._num_nodes, self._directed)
        found = np.searchsorted(self._codes, codes)
        return np.where(self._codes[found] == codes, self._rows[found], -1)


class NonLinks:
    """Draws pairs of distinct nodes that none of `links` joins, in either direction."""

    def __init__(self, links: np.ndarray, num_nodes: int, node_types: np.ndarray | None) -> None:
        self._links = LinkIndex(links, num_nodes, np.arange(len(links)))
        self._types = np.zeros(num_nodes, np.intp) if node_types is None else node_types
        self._by_type, self._sizes = np.argsort(self._types, kind="stable"), np.bincount(self._types)

    def like(self, links: np.ndarray, random: np.random.Generator, keeping: float = 0.0) -> np.ndarray:
        """Returns a pair for each link, with ends of its types. A share `keeping` of the pairs keep one of its ends.

        There are fewer only where nearly all such pairs are links.
        """
        found, firsts = [], np.cumsum(self._sizes) - self._sizes
        for _ in range(TRIES):
            types = self._types[links]
            pairs = self._by_type[firsts[types] + (random.random(links.shape) * self._sizes[types]).astype(np.intp)]
            kept = (random.random((len(links), 1)) < keeping) & (random.integers(2, size=(len(links), 1)) == [0, 1])
            pairs = np.where(kept, links, pairs)
            is_free = (self._links.rows_of(pairs) < 0) & (pairs[:, 0] != pairs[:, 1])
            found.append(pairs[is_free])
            if not len(links := links[~is_free]):
                break
        return np.concatenate(found).astype(np.int32)

    def for_scoring(self, links: np.ndarray, random: np.random.Generator, directed: bool) -> np.ndarray:
        """Returns distinct pairs of these links' types: as many as the links and at least 100, if so many exist."""
        wanted = max(len(links), LEAST_FOR_SCORING)
        pairs = self.like(links[random.integers(len(links), size=2 * wanted)], random)
        firsts = np.unique(codes_of(pairs, len(self._types), directed), return_index=True)[1]
        return pairs[np.sort(firsts)[:wanted]]
