"""How much a difference between two models' test scores may owe to the choice of test rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

BLOCKS = 20
TO_MARGIN = 2.093  # Student's t with 19 degrees of freedom, for a margin that holds 95% of the time


def margins(
    score: Callable[[Any, np.ndarray], float | None], ours: Any, theirs: Mapping[str, Any], groups: np.ndarray
) -> dict[str, float]:
    """Returns the margin of error of our lead over each baseline, by the jackknife.

    `score` gives the main score of some predictions on a mask of the test rows, or None if it is undefined there. The
    rows are dealt into blocks, with each of their `groups` in one, and each block is left out in turn. There is no
    margin where the rows are too few for that.
    """
    members = np.unique(groups, return_inverse=True)[1]
    if members.max() + 1 < BLOCKS:
        return {}
    blocks = np.random.default_rng(0).permutation(members.max() + 1)[members] % BLOCKS

    def without_each_block(predictions: Any) -> np.ndarray:
        return np.array([score(predictions, blocks != block) for block in range(BLOCKS)], float)

    own = without_each_block(ours)
    deviations = {name: np.std(own - without_each_block(each)) for name, each in theirs.items()}
    return {
        name: float(TO_MARGIN * each * (BLOCKS - 1) ** 0.5) for name, each in deviations.items() if np.isfinite(each)
    }
