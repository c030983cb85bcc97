"""The simple rules that a pair model has to beat."""

import numpy as np

from gat.pairs.paths import Paths


def link_scores(paths: Paths, pairs: np.ndarray) -> dict[str, np.ndarray]:
    """By the rule's name, a score for each pair."""
    counts = paths.counts(pairs)
    return {
        "common neighbours": counts.common,
        "resource allocation": counts.resource_allocation,
        "paths of three steps": counts.three_steps,
        "product of the degrees": paths.degrees[pairs].prod(axis=1, dtype=np.float64),
    }
