"""Listed edges as a graph's: both ways if undirected, each once, and sorted by receiver and sender."""

import numpy as np


def without_repeats(pairs: np.ndarray, directed: bool) -> np.ndarray:
    codes = _codes(pairs, directed)
    codes.sort()
    return codes[_firsts(codes)].view("<i4").reshape(-1, 2)


def first_listings(pairs: np.ndarray, directed: bool, kinds: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The same edges, more slowly, and the first pair that lists each, in its own direction if any does.

    Edges of different `kinds` are no repeats.
    """
    if not len(pairs):
        return pairs, np.zeros(0, int)
    codes = _codes(pairs, directed)
    if kinds is None:
        order = np.argsort(codes)
        firsts = _firsts(codes[order])
    else:
        kinds = np.resize(kinds, len(codes))
        order = np.lexsort([kinds, codes])
        firsts = _firsts(codes[order]) | _firsts(kinds[order])
    chosen = np.minimum.reduceat(order, np.flatnonzero(firsts))
    return codes[chosen].view("<i4").reshape(-1, 2), chosen % len(pairs)


def _codes(pairs: np.ndarray, directed: bool) -> np.ndarray:
    """A number for each edge that the pairs stand for, which sorts by receiver and then sender."""
    both = np.empty((1 if directed else 2, len(pairs), 2), "<i4")
    both[0] = pairs
    both[1:, :, 0], both[1:, :, 1] = pairs[:, 1], pairs[:, 0]
    return both.view("<i8").ravel()


def _firsts(codes: np.ndarray) -> np.ndarray:
    """True for the first of each run of equal codes."""
    return np.append(True, codes[1:] != codes[:-1])[: len(codes)]
