"""The simple rules that a pair model has to beat."""

import numpy as np

from gat.pairs.paths import Paths
from gat.pairs.similarity import Similarity


def link_scores(paths: Paths, pairs: np.ndarray, similarity: Similarity | None) -> dict[str, np.ndarray]:
    """Returns each rule's score for each pair, by the rule's name."""
    counts = paths.counts(pairs)
    scores = {
        "common neighbours": counts.common,
        "resource allocation": counts.resource_allocation,
        "paths of three steps": counts.three_steps,
        "product of the degrees": paths.degrees[pairs].prod(axis=1, dtype=np.float64),
    }
    if similarity:
        scores["like features"] = similarity.pair_features(pairs, [])[:, 0]
    return scores
