"""The rivals of the network, which are kept as plain arrays, against scikit-learn and closed forms."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from sklearn.metrics.pairwise import rbf_kernel

from gat.predictor.rivals import kernel, linear, rival, trees
from gat.predictor.rivals.base import Lesson
from gat.predictor.rivals.rival import Contender, Rival, Rows, View
from gat.predictor.serving.reasons import shapley_values
from gat.tables.targets import Target

pytestmark = [pytest.mark.floors, pytest.mark.filterwarnings("error")]

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(120, 30)).astype(np.float32), RANDOM.normal(size=120)
TRAIN = np.arange(120) < 60


def lesson(classes, setting=None, x=X):
    labels = X[:, :classes].argmax(axis=1) * 1.0 if classes else 50 + X[:, 0] + NOISE
    return Lesson(x[TRAIN], labels[TRAIN], x[~TRAIN], labels[~TRAIN], classes, 0, setting)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_boosted_trees_predict_as_scikit_learns_did_at_their_best_round(classes):
    model, rounds = trees._boosting(lesson(classes))
    stages = list((model.staged_predict_proba if classes else model.staged_predict)(X))
    assert 1 < rounds < len(stages)
    np.testing.assert_allclose(trees.boosted(lesson(classes))(X), stages[rounds - 1].reshape(120, -1), atol=1e-5)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_forest_predicts_as_scikit_learns(classes, monkeypatch):
    monkeypatch.setattr(trees, "FOREST_TREES", 10)
    model = trees._forest(lesson(classes))
    expected = (model.predict_proba if classes else model.predict)(X).reshape(120, -1)
    np.testing.assert_allclose(trees.forest(lesson(classes))(X), expected, atol=1e-5)


def test_no_leaf_of_a_forest_holds_one_rows_label(monkeypatch):
    monkeypatch.setattr(trees, "FOREST_TREES", 10)
    leaves = 10 * trees.forest(lesson(0)).values.astype(float)
    assert np.mean(np.abs(leaves - lesson(0).labels).min(axis=0) < 2e-5) < 0.05


def test_the_trees_of_links_give_the_logit():
    chances = trees.boosted(lesson(2, setting=7))(X)[:, 1]
    logits = trees.boosted_logit(lesson(2, setting=7)._replace(classes=0))(X)
    np.testing.assert_allclose(logits, scipy.special.logit(chances)[:, None], atol=1e-6)


@pytest.mark.parametrize("name", ["roots", "children", "columns", "outputs"])
def test_stored_trees_that_point_outside_their_arrays_are_refused(name):
    sound = trees.boosted(lesson(3, setting=2))
    sound.check(30)
    with pytest.raises(ValueError, match="out of range"):
        dataclasses.replace(sound, **{name: getattr(sound, name) + 10**6}).check(30)


def test_ridge_takes_the_penalty_that_validates_best():
    y, centred = 50 + X[:, 0] + NOISE, X - X[TRAIN].mean(axis=0)

    def closed_form(penalty):
        weights = np.linalg.solve(centred[TRAIN].T @ centred[TRAIN] + penalty * np.eye(30), centred[TRAIN].T @ y[TRAIN])
        return centred @ weights + y[TRAIN].mean()

    path = [closed_form(penalty) for penalty in linear.PENALTIES]
    best = np.argmin([np.square(each - y)[~TRAIN].sum() for each in path])
    assert 0 < best < len(path) - 1
    np.testing.assert_allclose(
        linear.regression(lesson(0, x=scipy.sparse.csr_array(X)))(X)[:, 0], path[best], atol=2e-3
    )


@pytest.mark.parametrize("width", [2, 3])
def test_logistic_regression_minimises_the_penalised_cross_entropy_of_a_softmax(width):
    classes, chances = X[:, :width].argmax(axis=1), linear.regression(lesson(width, setting=4.0))(X)
    weights = X[TRAIN].T @ (np.eye(width)[classes] - chances)[TRAIN] / 4.0  # where the gradient is zero
    biases = (np.log(chances) - X @ weights).mean(axis=0)
    np.testing.assert_allclose(chances, scipy.special.softmax(X @ weights + biases, axis=1), atol=2e-3)


def test_random_features_give_tanimotos_likeness_plus_a_gaussian_kernel():
    counts = np.zeros((8, 2048), np.float32)
    counts[:, :40] = np.random.default_rng(0).poisson(0.8, (8, 40))
    features = kernel.random_features(np.hstack([counts, X[:8]]))
    tanimoto = np.minimum(counts[:, None], counts).sum(axis=2) / np.maximum(counts[:, None], counts).sum(axis=2)
    np.testing.assert_allclose(features @ features.T, tanimoto / 2 + rbf_kernel(X[:8], gamma=0.25 / 18), atol=0.07)


def test_the_random_features_that_saved_weights_rest_on_never_change():
    row = np.hstack([np.arange(2048) % 97 == 0, [0.5, -1]])[None] * 2.0
    assert float(kernel.random_features(row)[0] @ np.sin(np.arange(12288))) == pytest.approx(-1.1664, abs=1e-3)


@pytest.mark.parametrize("recipe", [trees.boosted, trees.forest, linear.regression])
def test_classes_that_no_training_row_has(recipe, monkeypatch):
    monkeypatch.setattr(trees, "FOREST_TREES", 30)

    def estimates(labels):
        train, validation = (Rows(X[rows], labels[rows, None]) for rows in (TRAIN, ~TRAIN))
        fitted = Rival.fit(Contender(recipe, View("all", ())), train, validation, [Target("y", list("abc"))], 0, None)
        return Rival.restored(*fitted.stored("key"))(X)

    classes = 2.0 * (X[:, 0] > 0)
    classes[-3:] = 1
    found = estimates(classes)
    assert found[:, 1].max() < 1e-9
    assert (found.argmax(axis=1) == classes)[~TRAIN].mean() > 0.7
    assert (estimates(np.where(TRAIN, 2, classes)) == [0, 0, 1]).all()


@pytest.mark.parametrize("side", [-1, 1])
def test_a_column_that_decides_alone_is_the_reason_on_either_side_of_its_mean(side):
    x = np.column_stack([np.sign(X[:, 0]), X[:, 1]])
    train = Rows(x, 1.0 * (x[:, :1] > 0))
    fitted = Rival.fit(Contender(trees.boosted, View("all", ())), train, train, [Target("y")], 0, None)
    found = shapley_values(lambda table: fitted(table)[:, 0], np.array([side, 1.0]), fitted.blanks)
    np.testing.assert_allclose(found, [side / 2, 0], atol=0.13)


def test_trees_take_all_the_amounts_and_the_most_telling_of_the_other_columns():
    words = np.random.default_rng(0).random((120, 50)) < 0.3
    scores = rival.strengths(np.hstack([words, X[:, :2]]), 1.0 * words[:, [7]], [Target("y", ["0", "1"])])
    assert rival.strongest(scores, further=1, most=10) == (7, 50, 51)
