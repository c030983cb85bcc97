"""The simple rules that a pair model has to beat."""

import numpy as np

from gat.pairs.paths import Paths
from gat.pairs.similarity import Similarity


def link_scores(paths: Paths, pairs: np.ndarray, similarity: Similarity | None) -> dict[str, np.ndarray]:
    """By the rule's name, a score for each pair."""
    counts = paths.counts(pairs)
    alike = {"like features": similarity.pair_features(pairs, [])[:, 0]} if similarity else {}
    return {
        "common neighbours": counts.common,
        "resource allocation": counts.resource_allocation,
        "paths of three steps": counts.three_steps,
        "product of the degrees": paths.degrees[pairs].prod(axis=1, dtype=np.float64),
    } | alike
