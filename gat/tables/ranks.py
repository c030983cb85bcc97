"""Skewed numbers, and numbers with outliers, as about normal ones in the same order."""

from collections.abc import Sequence

import numpy as np
import scipy.special

LEAST_ROWS, MOST_ROWS, MAX_KNOTS, ROWS_TO_A_KNOT = 30, 100_000, 64, 4
WELL_BEHAVED = 0.95  # the correlation of a column with its normal scores. An even spread has 0.977
LEAST_GAP, FARTHEST = 1e-290, 1e9  # between knots; in their ranges, beyond them. Past these, dividing would overflow


def knots_of(values: np.ndarray) -> list[list[float]] | None:
    """Returns some quantiles of the values and their normal scores, or None if standardising will do.

    Where most values are 0, the scores are those of the others' sizes, so that zeros stay zeros and sparse.
    """
    is_sparse = 2 * np.count_nonzero(values) < len(values)
    ordered = np.sort(values[values != 0] if is_sparse else values)
    if len(ordered) < (3 if is_sparse else LEAST_ROWS) or len(values) < LEAST_ROWS:
        return None
    sample = ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), MOST_ROWS)).round().astype(int)]
    if ordered[0] == ordered[-1] or (not is_sparse and not ((sample > sample[0]) & (sample < sample[-1])).any()):
        return None

    def share_below(numbers: np.ndarray) -> np.ndarray:
        return (np.searchsorted(ordered, numbers) + np.searchsorted(ordered, numbers, "right")) / (2 * len(ordered))

    scaled = sample / np.abs(sample).max()
    if np.corrcoef(scaled, scipy.special.ndtri(share_below(sample)))[0, 1] >= WELL_BEHAVED:
        return None
    count = min(max(len(ordered) // ROWS_TO_A_KNOT, 3), MAX_KNOTS)
    evenly = np.linspace(0, len(ordered) - 1, count).round().astype(int)
    # Many rows may share the middle values, and the tails would then have no knot.
    tails = (scipy.special.ndtr(np.linspace(-3, 3, count // 4)) * len(ordered)).astype(int)
    knots = np.unique(ordered[np.concatenate([evenly, tails])])
    if is_sparse:
        beside_zero = ordered[np.clip(np.searchsorted(ordered, 0) - np.arange(2), 0, len(ordered) - 1)]
        knots = np.unique([0, *beside_zero, *knots])
        scores = 2 * (share_below(knots) - share_below(np.zeros(1)))
        scores += np.sign(knots) / 2  # so that the smallest amount is well apart from none
    else:
        scores = scipy.special.ndtri(share_below(knots))
    return [knots.tolist(), scores.tolist()] if np.diff(knots).min() > LEAST_GAP else None


def scores_of(values: np.ndarray, knots: Sequence[Sequence[float]]) -> np.ndarray:
    """Returns each value's score, on straight lines between the knots. Beyond them it grows as a logarithm."""
    quantiles, scores = knots
    beyond, span = values - np.clip(values, quantiles[0], quantiles[-1]), quantiles[-1] - quantiles[0]
    return np.interp(values, quantiles, scores) + np.arcsinh(beyond.clip(-FARTHEST * span, FARTHEST * span) / span)
