"""The linear baseline of whole graphs."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special

from gat.predictor import linear
from gat.tables.targets import Target

pytestmark = [pytest.mark.floors, pytest.mark.filterwarnings("error")]

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(120, 30)), RANDOM.normal(size=120)
TRAIN = np.arange(120) < 60
MASKS = {"train": TRAIN, "validation": ~TRAIN}


def predicted(values, target):
    return linear.predict(scipy.sparse.csr_array(X), values[:, None].astype(float), [target], MASKS)


def test_ridge_takes_the_penalty_that_validates_best():
    y, centred = 50 + X[:, 0] + NOISE, X - X[TRAIN].mean(axis=0)

    def closed_form(penalty):
        weights = np.linalg.solve(centred[TRAIN].T @ centred[TRAIN] + penalty * np.eye(30), centred[TRAIN].T @ y[TRAIN])
        return centred @ weights + y[TRAIN].mean()

    path = [closed_form(penalty) for penalty in linear.PENALTIES]
    best = np.argmin([np.square(each - y)[~TRAIN].sum() for each in path])
    assert 0 < best < len(path) - 1
    np.testing.assert_allclose(predicted(y, Target("y", None, 50.0, 2.0)).values[:, 0], path[best], atol=2e-3)


@pytest.mark.parametrize("width", [2, 3])
def test_logistic_regression_minimises_the_penalised_cross_entropy_of_a_softmax(width, monkeypatch):
    monkeypatch.setattr(linear, "PENALTIES", [4.0])
    classes = X[:, :width].argmax(axis=1)
    (chances,) = predicted(classes, Target("y", list("abc"[:width]))).probabilities
    weights = X[TRAIN].T @ (np.eye(width)[classes] - chances)[TRAIN] / 4.0  # where the gradient is zero
    biases = (np.log(chances) - X @ weights).mean(axis=0)
    np.testing.assert_allclose(chances, scipy.special.softmax(X @ weights + biases, axis=1), atol=2e-3)


def test_classes_that_no_training_row_has():
    target, classes = Target("y", list("abc")), 2 * (X[:, 0] > 0)
    classes[-3:] = 1
    prediction = predicted(classes, target)
    assert not prediction.probabilities[0][:, 1].any()
    assert (prediction.values[~TRAIN, 0] == classes[~TRAIN]).mean() > 0.7
    assert (predicted(np.where(TRAIN, 2, classes), target).values == 2).all()
