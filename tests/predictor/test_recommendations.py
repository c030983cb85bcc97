"""Links from one type of node to another: the split, EASE, and each source's list."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gat
from gat.errors import InputError
from gat.pairs.tastes import SPANS, Tastes
from tests.predictor.tables import TINY, job_of, prepared, viewings

VIEWINGS, LAST = viewings(), {"links": True, "bipartite": True, "last": 2}


@given(st.integers(0, 999), st.sampled_from([(5, 9), (12, 6)]))
def test_ease_is_the_closed_form(seed, shape):
    random, (users, films) = np.random.default_rng(seed), shape
    x, times = 1.0 * (random.random(shape) < 0.5), random.integers(5, size=shape)
    inverse = np.linalg.inv(x.T @ x + 3 * np.eye(films))
    weights, ages = (
        np.eye(films) - inverse / inverse.diagonal(),
        (x[:, None] * (times[:, None] > times[..., None])).sum(2),
    )
    tastes = Tastes(np.argwhere(x) + np.array([0, users]), times[x > 0], np.arange(users + films))
    found = tastes.scores(tastes.ease(3), np.argwhere(np.ones(shape)) + np.array([0, users]))
    for own, span in zip(found.T, SPANS, strict=True):
        expected, ours = (x * np.exp(-ages / span)) @ weights, np.sinh(2 * own).reshape(shape)
        scales = np.abs(expected).sum(axis=1) / (np.abs(ours).sum(axis=1) + 1e-12)
        np.testing.assert_allclose(ours * scales[:, None], expected, atol=1e-4)


def test_each_sources_last_rows_are_held_out_and_those_of_one_time_stay_together():
    times = {"ada": [1, 2, 3, 4, 5], "bob": [1, 2, 9, 9, 9], "cy": [7, 8], "di": [3, 3, 3]}
    rows = [(user, f"film {turn}", time) for user, own in times.items() for turn, time in enumerate(own)]
    found = job_of(edges=pd.DataFrame(rows, columns=["user", "film", "time"]), **LAST)
    of_rows = found.deal(0)[0][found.twins][np.argsort(found.links)]
    assert of_rows.tolist() == [0, 1, 1, 2, 2, *[0, 0, 2, 2, 2], *[0, 0], *[0, 0, 0]]


def test_a_source_sees_nothing_of_its_own_from_its_cut_on():
    clicks = viewings(seed=1).assign(time=VIEWINGS["time"])
    split = prepared(edges=[VIEWINGS, clicks], **LAST)
    inputs = split.inputs(split.resolved(split.job.settings))
    learning = split.for_validation(inputs).batches
    folds = [(maker, each.pairs[each.rows >= 0]) for maker, each in learning.one_epoch(np.random.default_rng(0))]
    folds += [
        (batches.visible_inputs(), split.pairs[split.is_link & (split.parts == part)])
        for part, batches in ((1, learning), (2, inputs.batches))
    ]
    for maker, asked in folds:
        seen, pairs = maker.source.edges[maker.view.rows], split.encoded.pairs[: len(VIEWINGS)]
        for source in np.unique(asked[:, 0]):
            earlier = np.isin(pairs[pairs[:, 0] == source, 1], asked[asked[:, 0] == source, 1]).argmax()
            assert 0 < np.count_nonzero(seen[:, 0] == source) <= 2 * earlier


@pytest.mark.parametrize(
    ("table", "keywords", "message"),
    [
        (VIEWINGS, {"bipartite": False}, "add --bipartite"),
        (VIEWINGS[["user", "film"]], {}, "Name the column of their times"),
        (VIEWINGS, {"last": 7}, "Lower --last"),
    ],
)
def test_a_last_that_cannot_be_is_refused(table, keywords, message):
    with pytest.raises(InputError, match=message):
        job_of(edges=table, **LAST | keywords).deal(0)


@pytest.mark.slow
def test_the_recall_is_that_of_the_lists_which_the_earlier_rows_give():
    found = gat.Predictor(**LAST, **TINY).fit(VIEWINGS)
    assert list(found.baselines) == ["boosted trees", "EASE", "popularity"]
    assert found.scores["recall_at_10"] > 0.6 > 0.3 > found.baselines["popularity"]["recall_at_10"]
    is_last = VIEWINGS.groupby("user").cumcount(ascending=False) < 2
    lists = found.predict(VIEWINGS[~is_last].sample(frac=1, random_state=0), top=10)
    assert lists.groupby("source_type").size().to_dict() == {"user": 600}
    hits = lists.merge(VIEWINGS.assign(is_last=is_last), left_on=["source", "target"], right_on=["user", "film"])
    assert hits["is_last"].all()
    assert len(hits) / is_last.sum() == pytest.approx(found.scores["recall_at_10"])
    why = found.explain(VIEWINGS, pair=(0, 50))
    assert "(the source's other targets)" in str(why)
    assert why.embeddings_figure()
