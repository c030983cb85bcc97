"""How highly the true links rank."""

from typing import Any

import numpy as np

from gat.data.graph import to_host
from gat.errors import InputError

LISTED = 10


def link_ranking(positives: Any, negatives: Any) -> dict[str, float]:
    """`mrr`, the mean of 1 / rank, and `hits_at_10`, the share of ranks up to 10.

    A link's rank is 1, plus the negatives that score higher, plus half of those that tie.

    Args:
        positives: (P,) scores of true links.
        negatives: (Q,) scores, against all of which each link is ranked; or (P, Q), with a row for each link.

    Examples:
        >>> link_ranking([3, 1], [2, 1, 0])
        {'mrr': 0.7, 'hits_at_10': 1.0}
    """
    positives, negatives = to_host(positives).astype(np.float64), to_host(negatives).astype(np.float64)
    fits = positives.ndim == 1 and negatives.ndim > 0 and negatives.shape[:-1] in ((), positives.shape)
    if not (fits and positives.size and negatives.size):
        raise InputError(
            f"The scores must have shapes (P,), and (Q,) or (P, Q), and not be empty; got {positives.shape} and "
            f"{negatives.shape}."
        )
    if np.isnan(positives).any() or np.isnan(negatives).any():
        raise InputError("A score is NaN, and has no rank. Train again with a lower learning rate.")
    return rank_scores(ranks_among(positives, negatives))


def rank_scores(ranks: np.ndarray) -> dict[str, float]:
    return {"mrr": float(np.mean(1 / ranks)), "hits_at_10": float(np.mean(ranks <= LISTED))}


def list_scores(ranks: np.ndarray, sources: np.ndarray) -> tuple[float, float]:
    """Returns the mean recall and NDCG of the sources' lists of ten, given the ranks of their true targets."""
    _, owners, sizes = np.unique(sources, return_inverse=True, return_counts=True)
    is_listed, best = ranks <= LISTED, np.cumsum(1 / np.log2(2 + np.arange(LISTED)))[np.minimum(sizes, LISTED) - 1]
    recall, ndcg = np.bincount(owners, is_listed) / sizes, np.bincount(owners, is_listed / np.log2(1 + ranks)) / best
    return float(recall.mean()), float(ndcg.mean())


def ranks_among(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Returns each link's rank, as `link_ranking` defines it, and checks nothing.

    The negatives are one list for all the links, or have a last axis with each link's own, where NaN stands for none.
    """
    if negatives.ndim == 1:
        ordered = np.sort(negatives)
        higher, not_lower = (len(ordered) - np.searchsorted(ordered, positives, side) for side in ("right", "left"))
    else:
        higher, not_lower = (
            compare(negatives, positives[..., None]).sum(axis=-1) for compare in (np.greater, np.greater_equal)
        )
    return 1 + (higher + not_lower) / 2
