"""A rival of the network: one kind of model for each label, on one table of a job's rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from gat.predictor import objective
from gat.predictor.rivals import kernel, linear, trees
from gat.predictor.rivals.base import Estimator, Lesson, Recipe
from gat.tables.targets import Target

KINDS: dict[str, type[Estimator]] = {"trees": trees.Trees, "linear": linear.Linear, "kernel": kernel.KernelRidge}
BLANKS = 8
MAX_CELLS = 40_000_000  # of a table to learn from. Of a larger one, a random share of the rows is taken


class View(NamedTuple):
    """Which of a job's tables a rival reads, and which of the encoded columns that table is made from."""

    name: str
    slots: tuple[int, ...]


class Contender(NamedTuple):
    """A rival that is yet to be fitted."""

    recipe: Recipe
    view: View
    num_counts: int = 0  # so many first columns count fragments, and are explained against none


class Rows(NamedTuple):
    x: Any
    labels: np.ndarray  # (rows, targets), NaN for none
    weights: np.ndarray | None = None  # how many rows each one stands for


@dataclasses.dataclass(frozen=True)
class Rival:
    view: View
    blanks: np.ndarray  # (BLANKS, columns): made-up rows of its table, which a prediction is explained against
    estimators: list[Estimator]  # for each target

    @classmethod
    def fit(
        cls,
        contender: Contender,
        train: Rows,
        validation: Rows,
        targets: Sequence[Target],
        seed: int,
        like: Self | None,
    ) -> Self:
        """With a rival that it is to be `like`, that one's settings are taken instead of choosing any."""
        estimators, width = list[Estimator](), train.x.shape[1]
        for number, target in enumerate(targets):
            labels, held_out = train.labels[:, number], validation.labels[:, number]
            known = np.flatnonzero(np.isfinite(labels))
            if len(np.unique(labels[known])) < 2 or not width:
                usual = objective.usual(labels[:, None], [target])
                estimators.append(linear.constant(objective.as_estimates(usual, [target])[0], width))
                continue
            usable = np.flatnonzero(np.isin(held_out, labels[known]) if target.classes else np.isfinite(held_out))
            rows = train.x[known], labels[known], validation.x[usable], held_out[usable]
            setting = (float(like.estimators[number].setting) or None) if like else None
            lesson = Lesson(*rows, len(target.classes or ()), seed, setting)
            if train.weights is not None and validation.weights is not None:
                lesson = lesson._replace(weights=(train.weights[known], validation.weights[usable]))
            estimators.append(contender.recipe(lesson))
        return cls(contender.view, _blanks(train.x, contender.num_counts), estimators)

    def __call__(self, x: Any) -> np.ndarray:
        """Returns each target's probabilities or amount, side by side."""
        if all(isinstance(each, kernel.KernelRidge) for each in self.estimators):
            features = kernel.random_features(x)
            return np.hstack([each.of_features(features) for each in self.estimators])  # type: ignore[attr-defined]
        return np.hstack([each(x) for each in self.estimators])

    def stored(self, key: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Returns its plain values, and its arrays under names that start with `key`."""
        kinds = {kind: name for name, kind in KINDS.items()}
        record = {"key": key, "view": self.view.name}
        arrays = {f"{key}.slots": np.array(self.view.slots, np.int32), f"{key}.blanks": self.blanks}
        for number, estimator in enumerate(self.estimators):
            arrays |= {f"{key}.{number}.{name}": np.asarray(value) for name, value in vars(estimator).items()}
        return record | {"kinds": [kinds[type(each)] for each in self.estimators]}, arrays

    @classmethod
    def restored(cls, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `stored`."""
        key, estimators = record["key"], []
        blanks = arrays[f"{key}.blanks"]
        for number, kind in enumerate(KINDS[name] for name in record["kinds"]):
            estimators.append(kind(*(arrays[f"{key}.{number}.{each.name}"] for each in dataclasses.fields(kind))))
            estimators[-1].check(blanks.shape[1])
        return cls(View(record["view"], tuple(arrays[f"{key}.slots"].tolist())), blanks, estimators)


def _blanks(x: Any, num_counts: int) -> np.ndarray:
    """Returns rows in which each column goes through its quantiles, in an order of its own. Words and counts stay 0.

    A single row would lie on one side of a tree's split, and that side's rows would seem to owe the column nothing.
    """
    blanks = np.zeros((BLANKS, x.shape[1]), np.float32)
    if not scipy.sparse.issparse(x) and len(x):
        sample, shares = x[sampled(np.arange(len(x)), 2000), num_counts:], (np.arange(BLANKS) + 0.5) / BLANKS
        blanks[:, num_counts:] = np.random.default_rng(0).permuted(np.quantile(sample, shares, axis=0), axis=0)
    return blanks


def strengths(x: Any, labels: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
    """Returns each column's highest squared correlation with an amount or a class, plus 1 if it holds amounts.

    An amount may matter without any correlation, as a latitude does to an altitude, so those come first.
    """
    x, best = scipy.sparse.csr_array(x, dtype=np.float64), np.zeros(x.shape[1])
    for values, target in zip(labels.T, targets, strict=True):
        if len(known := np.flatnonzero(np.isfinite(values))):
            own = values[known, None]
            goals = 1.0 * (own == np.unique(own)) if target.classes else own
            goals = (goals - goals.mean(axis=0)) / np.maximum(goals.std(axis=0), 1e-12)
            variances = x[known].power(2).mean(axis=0) - x[known].mean(axis=0) ** 2
            squares = np.square(x[known].T @ goals / len(known)).max(axis=1) / np.maximum(variances, 1e-9)
            best = np.maximum(best, squares.clip(0, 0.999))
    return best + (2 * np.bincount(x.indices[x.data != 1], minlength=x.shape[1]) > x.shape[0])


def strongest(scores: np.ndarray, further: int, most: int) -> tuple[int, ...]:
    """Returns the columns of amounts and the best `further` others by their `strengths`, but no more than `most`."""
    count = min(np.count_nonzero(scores >= 1) + further, most)
    return tuple(np.sort(np.argsort(-scores, kind="stable")[:count]).tolist())


def sampled(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """Returns at most so many of the rows, in their order."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
