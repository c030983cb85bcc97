"""What the rivals share: the rows that one learns from, and a fitted model of one label."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

UNSEEN = -30.0  # the logit of a class that no training row has


class Lesson(NamedTuple):
    """One label on some rows of a table, which may be sparse."""

    x: Any
    labels: np.ndarray  # class numbers or amounts, with none missing
    validation_x: Any
    validation_labels: np.ndarray
    classes: int  # 0 for an amount
    seed: int
    setting: float | None  # what an earlier fit chose, or None to choose on the validation rows
    weights: tuple[np.ndarray, np.ndarray] | None = None  # how many rows each one stands for, here and in validation


@dataclasses.dataclass(frozen=True)
class Estimator(abc.ABC):
    """Its fields are all arrays or numbers."""

    setting: Any  # the one number that was tuned, such as the rounds of boosting

    @abc.abstractmethod
    def __call__(self, x: Any) -> np.ndarray:
        """Returns (rows, classes) probabilities, or (rows, 1) amounts."""

    def check(self, width: int) -> None:
        """Raises a ValueError unless these arrays, which came from a file, fit a table of this width."""
        self(np.zeros((1, width), np.float32))


Recipe = Callable[[Lesson], Estimator]
