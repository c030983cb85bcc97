"""Choosing the served model, and saying how sure it is and how far it leads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from gat.predictor import objective
from gat.predictor.results import Results
from gat.predictor.serving import choosing, conformal, lead, reasons
from gat.predictor.serving.novelty import Novelty
from gat.tables.targets import Target

AMOUNT, TWO, FOUR = Target("y"), Target("y", ["no", "yes"]), Target("y", list("abcd"))


def test_a_blend_follows_the_validation_rows():
    first, second, third = np.random.default_rng(0).normal(size=(3, 2000, 1))

    def weights(**members):
        return choosing.blend(members, lambda each: choosing.squared_errors(each, np.zeros((2000, 1)), [AMOUNT]))

    assert weights(good=first, poor=first + 3) == {"good": 1, "poor": 0}
    assert weights(poor=first + 3, good=first, worse=first + 4 + third) == {"poor": 0, "good": 1, "worse": 0}
    assert weights(one=first, other=2 * second)["one"] == pytest.approx(0.8, abs=0.03)  # by the inverse variances


@given(st.integers(0, 10**6))
def test_a_threshold_has_the_best_macro_f1(seed):
    random = np.random.default_rng(seed)
    true = 1.0 * (np.arange(30) < 8)
    chances = (0.2 * true + 0.6 * random.random(30)).round(1)
    (found,) = choosing.thresholds(np.column_stack([1 - chances, chances]), true[:, None], [TWO])
    best = max(f1_score(true, chances > cut, average="macro") for cut in np.unique(chances)[:-1])
    assert f1_score(true, chances > found, average="macro") == pytest.approx(best)


@pytest.mark.parametrize("target", [AMOUNT, FOUR])
@pytest.mark.parametrize(("count", "coverage", "expected"), [(19, 0.9, 0.9), (12, 0.8, 11 / 13)])
def test_the_ranges_of_a_badly_calibrated_model_hold_the_label_at_their_rate(target, count, coverage, expected):
    random, held = np.random.default_rng(0), []
    for _ in range(500):
        estimates = (
            random.dirichlet([0.3] * 4, count + 20) if target.classes else random.exponential(size=(count + 20, 1))
        )
        prediction, labels = objective.decided(estimates, [target]), 1.0 * random.integers(4, size=(count + 20, 1))
        (errors,) = conformal.errors(prediction.at(np.arange(count)), labels[:count], [target])
        limit, later, true = (
            conformal.limit(errors, coverage),
            prediction.at(np.arange(count, count + 20)),
            labels[count:, 0],
        )
        if target.classes:
            held.append(conformal.sets(later, 0, limit)[np.arange(20), true.astype(int)])
        else:
            held.append(np.abs(later.values[:, 0] - true) <= limit)
    assert np.mean(held) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.95, 0.99])
def test_too_few_errors_give_no_limit(coverage):
    count = conformal.rows_needed(coverage)
    assert (conformal.limit(np.ones(count), coverage), conformal.limit(np.ones(count - 1), coverage)) == (1, np.inf)


def test_the_margin_of_a_mean_is_its_usual_one_and_copies_do_not_narrow_it():
    def margin(differences, groups):
        return lead.margins(lambda each, kept: each[kept].mean(), differences, {"zero": 0 * differences}, groups)

    draws = np.random.default_rng(0).normal(size=(100, 400))
    found = [margin(each, np.arange(400))["zero"] for each in draws]
    assert np.mean(np.square(found)) ** 0.5 == pytest.approx(2.093 / 400**0.5, rel=0.05)
    assert margin(draws[0].repeat(9), np.arange(400).repeat(9))["zero"] == pytest.approx(found[0])
    assert margin(draws[0, :19], np.arange(19)) == {}


@pytest.mark.parametrize(
    ("theirs", "margins", "words"),
    [
        (1.5, {"trees": 0.2}, "trees, scores 1.500, so the model leads by 0.500 ± 0.200. That is beyond the noise."),
        (1.1, {"trees": 0.2}, "leads by 0.100 ± 0.200. That is within the noise."),
        (0.5, {"trees": 0.2}, "so it wins by 0.500 ± 0.200. That is beyond the noise."),
        (1.5, {}, "leads by 0.500. The test rows are too few"),
    ],
)
def test_the_verdict_gives_the_lead_over_the_best_baseline(theirs, margins, words):
    baselines = {"guess": {"rmse": 9.0}, "trees": {"rmse": theirs}}
    assert words in Results(runs=[{"test": {"rmse": 1.0}, "margins": margins}], baselines=baselines).verdict()[0]


def test_about_one_usual_row_in_a_hundred_is_flagged_and_every_far_one():
    trained, later = np.random.default_rng(0).normal(size=(2, 2000, 5)).astype(np.float32)
    novelty = Novelty.from_arrays({name: np.asarray(each) for name, each in Novelty.of(trained).arrays().items()})
    assert 0.003 < novelty(later).mean() < 0.02
    assert (novelty(trained).any(), novelty(later + 8).all()) == (False, True)


@pytest.mark.parametrize("most", [512, 3])
def test_shapley_values_share_an_interaction_evenly(most, monkeypatch):
    monkeypatch.setattr(reasons, "MAX_PLAYERS", most)
    found = reasons.shapley_values(
        lambda x: x[:, 0] * x[:, 1] + x[:, 3:].sum(axis=1) + 7, np.array([4.0, 3, 0, 2, 1]), np.zeros((1, 5))
    )
    np.testing.assert_allclose(found, [6, 6, 0, 2, 1])


def test_the_threshold_that_is_told_is_the_saved_models_and_its_precision_the_mean():
    runs = [{"uncertainty: y": {"threshold": each, "precision": each}} for each in (0.5, 0.1)]
    assert Results(runs=runs).uncertainty == {"y": {"threshold": 0.5, "precision": 0.3}}


def test_a_few_rows_leave_close_members_near_equal_weights():
    shared, first, second = np.random.default_rng(1).normal(size=(3, 20, 1))
    weights = choosing.blend({"one": shared + first / 3, "other": shared + second / 3}, lambda each: each[:, 0] ** 2)
    assert weights["one"] == pytest.approx(0.5, abs=0.06)
