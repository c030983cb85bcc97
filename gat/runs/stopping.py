"""Early stopping, averaging weights, and the record of a run's epochs."""

import math
import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from gat.errors import InputError
from gat.runs.scores import Score


class DivergedError(InputError):
    """A score is no longer finite."""


class EarlyStopping(keras.callbacks.Callback):
    """Stops training by the GAT paper's rule, for any number of scores.

    Patience starts again when any watched validation score equals or beats its record, and the weights are kept
    when all do. Unless `ties_count`, a record must be beaten. The first `grace` epochs do not count against patience.
    `history` and `best_weights` are the whole state, so a run resumes from those two.
    """

    def __init__(self, watch: Sequence[Score], patience: int, grace: int = 0, ties_count: bool = True) -> None:
        super().__init__()
        self.watch, self.patience, self.grace, self.ties_count = watch, patience, grace, ties_count
        self.history: list[dict[str, float]] = []
        self.best_weights: list[np.ndarray] = []
        self.best_epoch = self._last_gain = self._last_validated = 0
        self._records = np.full(len(watch), math.inf)

    @property
    def out_of_patience(self) -> bool:
        return self._last_validated - max(self._last_gain, self.grace) >= self.patience

    def record(self, scores: dict[str, float]) -> bool:
        """Adds an epoch, and returns whether it is the best so far."""
        self.history.append(scores)
        if self.watch[0].on_validation not in scores:
            return False
        self._last_validated = len(self.history)
        costs = np.array([-each.sign * scores[each.on_validation] for each in self.watch])
        gains = costs <= self._records if self.ties_count else costs < self._records
        self._records = np.minimum(costs, self._records)
        if gains.any():
            self._last_gain = len(self.history)
        if gains.all():
            self.best_epoch = len(self.history)
        return bool(gains.all())

    def keep(self, weights: list[np.ndarray]) -> None:
        self.best_weights = weights

    def on_train_begin(self, logs: Any = None) -> None:
        self._clock = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        scores = {name: float(value) for name, value in logs.items()}
        if not all(map(math.isfinite, scores.values())):
            raise DivergedError(
                f"The loss became NaN or infinite in epoch {epoch + 1}, so training stopped; nothing from that "
                "epoch was saved. Start a new run with a lower --learning-rate."
            )
        now = time.perf_counter()
        if self.record(scores | {"seconds": now - self._clock}):
            self.keep(self.model.get_weights())
        self._clock = now
        if self.out_of_patience:
            self.model.stop_training = True


class WeightAveraging(EarlyStopping):
    """From the epoch `first` on, training goes to its end, and the kept weights are the mean of those epochs'.

    On a few hundred validation nodes, the best single epoch is mostly the luckiest.
    """

    def __init__(self, watch: Sequence[Score], first: int) -> None:
        super().__init__(watch, patience=2**31)
        self.first = first

    def record(self, scores: dict[str, float]) -> bool:
        is_best = super().record(scores)
        if len(self.history) >= self.first:
            self.best_epoch = len(self.history)
        return is_best or len(self.history) >= self.first

    def keep(self, weights: list[np.ndarray]) -> None:
        if (count := len(self.history) - self.first + 1) > 1:
            pairs = zip(self.best_weights, weights, strict=True)
            weights = [mean + (each - mean) / count for mean, each in pairs]
        super().keep(weights)
