"""Which columns the served model needs, over all the test rows."""

from collections.abc import Callable, Sequence

import numpy as np

from gat.predictor.inputs.base import Inputs
from gat.predictor.objective import Prediction
from gat.predictor.serving.served import Served
from gat.runs.progress import Progress

MAX_SOURCES, MAX_ROWS = 24, 5000


def by_shuffling(
    served: Served,
    inputs: Inputs,
    rows: np.ndarray,
    sources: Sequence[str],
    score: Callable[[Prediction], float | None],
) -> dict[str, float]:
    """Returns how far a score of these rows falls when each source is shuffled, the most first (Breiman 2001)."""
    if (whole := score(served.predict(inputs, rows))) is None:
        return {}
    falls = {}
    with Progress("ranking columns", len(sources)) as progress:
        for source in sources:
            shuffled = inputs.shuffled(source, rows, np.random.default_rng(0))
            falls[source] = whole - (score(served.predict(shuffled, rows)) or 0)
            progress.advance(1)
    return dict(sorted(falls.items(), key=lambda each: -each[1]))
