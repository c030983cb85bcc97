"""Ridge and logistic regression, for the many weak columns of a text."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.special

from gat.predictor.rivals.base import UNSEEN, Estimator, Lesson

PENALTIES = 10 ** np.arange(4, -2.1, -0.5)  # λ in the summed loss plus λ/2 · Σw², strongest first
WITHOUT_VALIDATION, LEAST_SLOPE = 10.0, 0.1
MAX_STEPS = 150  # for each penalty of a logistic regression, which starts from the weights of the one before


@dataclasses.dataclass(frozen=True)
class Linear(Estimator):
    weights: np.ndarray  # (columns, outputs)
    start: np.ndarray  # (outputs,)
    gives_logits: Any

    def __call__(self, x: Any) -> np.ndarray:
        sums = x @ self.weights + self.start.astype(np.float64)
        return scipy.special.softmax(sums, axis=1) if self.gives_logits else sums


def constant(estimate: np.ndarray, width: int) -> Linear:
    """Returns the model that gives these probabilities, or this amount, for every row of a table of this width."""
    return Linear(0, np.zeros((width, len(estimate)), np.float32), estimate, False)


def regression(lesson: Lesson) -> Linear:
    """Fits with ever weaker penalties, and returns the model with the least loss on the validation rows."""
    x, labels = lesson.validation_x, lesson.validation_labels
    is_chosen = lesson.setting is None and len(labels) > 0
    penalties = PENALTIES if is_chosen else np.array([lesson.setting or WITHOUT_VALIDATION])

    def loss(model: Linear) -> float:
        if lesson.classes:
            return -np.log(model(x)[np.arange(len(labels)), labels.astype(int)] + 1e-300).sum()
        return np.square(model(x)[:, 0] - labels).sum()

    path = (_logistic if lesson.classes else _ridge)(lesson, penalties)
    best = next(path)
    least = loss(best) if is_chosen else 0
    for model in path:
        if (own := loss(model)) > 1.02 * least:  # it overfits from here on
            break
        if own < least:
            least, best = own, model
    return best


def logit_of(column: int, lesson: Lesson) -> Linear:
    """Returns the logit of the label 1 as a rising line in one column, which so ranks the rows as that column does."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression().fit(lesson.x[:, [column]], lesson.labels)
    weights = np.zeros((lesson.x.shape[1], 1), np.float32)
    weights[column] = max(model.coef_[0, 0], LEAST_SLOPE)
    return Linear(0, weights, model.intercept_, False)


def _ridge(lesson: Lesson, penalties: np.ndarray) -> Iterator[Linear]:
    from sklearn.linear_model import Ridge

    for penalty in penalties:
        model = Ridge(penalty).fit(lesson.x.astype(np.float64), lesson.labels)
        yield Linear(penalty, model.coef_[:, None], np.array([model.intercept_]), False)


def _logistic(lesson: Lesson, penalties: np.ndarray) -> Iterator[Linear]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model, seen = (
        LogisticRegression(max_iter=MAX_STEPS, tol=1e-5, warm_start=True),
        np.unique(lesson.labels).astype(int),
    )
    outputs = seen[1:] if len(seen) == 2 else seen
    for penalty in penalties:
        # Two classes share one row of weights, the difference of a softmax's two, which halves the penalty.
        model.C = (2 if len(seen) == 2 else 1) / penalty
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(lesson.x, lesson.labels)
        weights, start = np.zeros((lesson.x.shape[1], lesson.classes), np.float32), np.full(lesson.classes, UNSEEN)
        start[seen] = 0
        weights[:, outputs], start[outputs] = model.coef_.T, model.intercept_
        yield Linear(penalty, weights, start, True)
