"""Drawing pairs that are not links."""

import numpy as np

TRIES = 30


def codes_of(pairs: np.ndarray, num_nodes: int, directed: bool = False) -> np.ndarray:
    """A number for each pair, which (v, u) shares with (u, v) unless `directed`."""
    u, v = pairs.astype(np.int64).T
    return u * num_nodes + v if directed else np.minimum(u, v) * num_nodes + np.maximum(u, v)


class NonLinks:
    """Pairs of two nodes that none of `links` joins, in either direction."""

    def __init__(self, links: np.ndarray, num_nodes: int, node_types: np.ndarray | None) -> None:
        self._codes = np.append(np.sort(codes_of(links, num_nodes)), num_nodes**2)
        self._types = np.zeros(num_nodes, np.intp) if node_types is None else node_types
        self._by_type, self._sizes = np.argsort(self._types, kind="stable"), np.bincount(self._types)

    def like(self, links: np.ndarray, random: np.random.Generator, keeping: float = 0.0) -> np.ndarray:
        """A pair for each link, whose ends have that link's types. A share `keeping` of them keep one of its ends.

        There are fewer only where nearly all such pairs are links.
        """
        found, firsts = [], np.cumsum(self._sizes) - self._sizes
        for _ in range(TRIES):
            types = self._types[links]
            pairs = self._by_type[firsts[types] + (random.random(links.shape) * self._sizes[types]).astype(np.intp)]
            kept = (random.random((len(links), 1)) < keeping) & (random.integers(2, size=(len(links), 1)) == [0, 1])
            pairs = np.where(kept, links, pairs)
            codes = codes_of(pairs, len(self._types))
            is_free = (self._codes[np.searchsorted(self._codes, codes)] != codes) & (pairs[:, 0] != pairs[:, 1])
            found.append(pairs[is_free])
            if not len(links := links[~is_free]):
                break
        return np.concatenate(found).astype(np.int32)
