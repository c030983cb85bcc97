"""What happens next, from tables: events, and labels of dated edges."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gat
from gat.errors import InputError
from gat.tables.reading import Reading
from gat.tables.times import read_time
from tests.predictor.tables import TINY, days, job_of, payments, prepared

PAYMENTS = payments()
EVENTS, DATED = PAYMENTS.drop(columns="fraud"), PAYMENTS.assign(time=days(600))


@pytest.fixture(scope="module")
def of_events():
    return gat.Predictor(events=True, **TINY).fit(EVENTS)


@pytest.mark.slow
def test_next_targets_are_learned_and_scored_beside_the_rivals(of_events):
    scores, baselines, ranks = of_events.scores, of_events.baselines, of_events.held_out["rank"].dropna()
    assert list(baselines) == ["boosted trees", "recency", "popularity"]
    assert scores["mrr"] > 0.5 > 0.25 > baselines["popularity"]["mrr"]
    assert scores["mrr"] == pytest.approx((1 / ranks).mean())
    assert scores["repeated_mrr"] > scores["mrr"] > scores["new_mrr"]
    assert of_events.scores_without_attention.keys() == of_events.network_scores.keys() == scores.keys()
    assert len(of_events.stretches) == 4
    assert of_events.split["split"].value_counts(normalize=True).round(2).tolist() == [0.7, 0.15, 0.15]


@pytest.mark.slow
def test_the_test_is_what_prediction_would_have_said(of_events):
    loaded, rows = of_events.on(EVENTS), EVENTS[-8:]
    for row, (_, tested) in zip(rows.itertuples(), of_events.held_out[-8:].iterrows(), strict=True):
        listed = loaded.predict(top=99, ids=[row.source], at=row.time)
        others = rows[(rows["source"] == row.source) & (rows["time"] == row.time) & (rows["target"] != row.target)]
        listed = listed[~listed["target"].isin(others["target"])].reset_index()
        (own,) = listed[listed["target"] == row.target].itertuples()
        assert (own.Index + 1, own.score) == pytest.approx((tested["rank"], tested["score"]), rel=1e-4)


@pytest.mark.slow
@settings(max_examples=4)
@given(st.integers(0, 999), st.integers(1100, 1599))
def test_neither_later_events_nor_the_order_of_the_rows_move_a_prediction(of_events, seed, time):
    past, later = EVENTS[EVENTS["time"] < time], payments(people=50, seed=seed).drop(columns="fraud")
    mixed = pd.concat([past, later[later["time"] >= time], later[:9].assign(time=time)]).sample(
        frac=1, random_state=seed
    )
    one, other = (
        each.sort_values(["source", "target"], ignore_index=True)
        for each in (of_events.predict(past, top=99), of_events.predict(mixed, top=99, at=time))
    )
    pd.testing.assert_frame_equal(one, other, rtol=1e-4)


@pytest.mark.slow
def test_a_loaded_graph_grows_explains_and_refuses(of_events, monkeypatch):
    loaded, pairs = of_events.on(EVENTS[:500]).add(edges=EVENTS[500:]), [(3, 4), (3, 3), (3, 20)]
    scores = loaded.predict(pairs=pairs)["score"]
    np.testing.assert_allclose(scores, of_events.predict(EVENTS, pairs=pairs)["score"], rtol=1e-5)
    assert scores[0] > scores[2]
    assert np.isnan(scores[1])
    assert len(loaded.embed()) == 30
    dated = loaded.predict(pairs=pd.DataFrame({"source": 3, "target": 4, "time": [1200, 1400]}))["score"].tolist()
    assert dated == pytest.approx([loaded.predict(pairs=[(3, 4)], at=at)["score"][0] for at in (1200, 1400)], rel=1e-5)

    why = loaded.explain(pair=(3, 4), at=1400)
    assert why.columns["column"][0] in ("(other rows of the pair)", "(paths between the ends)")
    past = EVENTS[EVENTS["time"] < 1400]
    partners = pd.concat([past[past["source"] == 3]["target"], past[past["target"] == 3]["source"]])
    assert set(why.edges[why.edges["target"] == 3]["source"]) <= set(partners)
    assert why.edges.groupby("target")["attention"].sum().tolist() == pytest.approx([1, 1])
    assert why.figure()
    assert why.entropy_figure()

    for at, message in (("2024-01-01", "must be a number"), (1000, "No event is earlier")):
        with pytest.raises(InputError, match=message):
            loaded.predict(top=1, at=at)
    exact = loaded.predict(top=1)
    for name, value in {"MAX_ALL_TARGETS": 0, "SHORT_LIST": 1}.items():
        monkeypatch.setattr(f"gat.predictor.loaded.events.{name}", value)
    pd.testing.assert_frame_equal(loaded.predict(top=1), exact, rtol=1e-4)
    assert "too many pairs" in loaded.notes[0]


@pytest.mark.slow
def test_shuffled_targets_score_at_chance():
    table = payments(4000)[["source", "target", "time"]]
    table["target"] = np.random.default_rng(0).permutation(table["target"])
    found = gat.Predictor(events=True, **TINY).fit(table)
    chance = np.mean(1 / np.arange(1, 31))
    for scores in (found.scores, found.network_scores, *found.baselines.values()):
        assert scores["mrr"] == pytest.approx(chance, abs=0.03)


@pytest.mark.slow
def test_dated_labels_are_replayed_with_their_delay():
    found = gat.Predictor(edge_label="fraud", label_delay=datetime.timedelta(days=10), **TINY).fit(DATED)
    assert found.scores["roc_auc"] > 0.8
    assert list(found.stretches) == [f"from {day}" for day in days(600)[480::30]]
    assert found.split["split"].isna().to_numpy().nonzero()[0].tolist() == list(range(470, 480))

    def chances(table):
        return found.predict(table, probabilities=True, history=False).iloc[:, 4].to_numpy()

    before, flipped = chances(DATED), DATED.assign(fraud=DATED["fraud"] ^ (DATED.index == 500))
    np.testing.assert_allclose(before[480:], found.held_out.filter(like="probability_").iloc[-120:, 0], atol=1e-5)
    assert np.flatnonzero(np.abs(chances(flipped) - before) > 1e-7)[0] == 511
    again = found.predict(DATED, pairs=DATED.drop(columns="fraud")[-50:], probabilities=True)
    np.testing.assert_allclose(again.iloc[:, 4], before[-50:], atol=1e-5)


@pytest.mark.parametrize(
    ("table", "keywords", "message"),
    [
        (EVENTS.drop(columns="time"), {"events": True}, "Name the column of those with --time"),
        (EVENTS.assign(time=EVENTS["time"].mask(EVENTS.index == 7)), {"events": True}, r"row 7 has no time.*it\.$"),
        (EVENTS.assign(time=5), {"events": True, "time": "time"}, r"Give finer times\.$"),
        (DATED, {"edge_label": "fraud", "label_delay": 7}, "must be like 30s"),
        (DATED, {"edge_label": "fraud", "label_delay": "2m"}, "must be like 30s"),
        (DATED, {"edge_label": "fraud", "label_delay": "100 weeks"}, "a shorter --label-delay"),
        (PAYMENTS, {"edge_label": "fraud", "label_delay": "7d"}, "a number in their unit"),
        (PAYMENTS, {"edge_label": "fraud", "label_delay": -1}, "from 0"),
        (PAYMENTS, {"edge_label": "fraud", "label_delay": 1, "split": "random"}, "split by time"),
    ],
)
def test_what_cannot_be_replayed_is_refused(table, keywords, message):
    with pytest.raises(InputError, match=message):
        job_of(edges=table, **keywords).deal(0)


@pytest.mark.parametrize("keywords", [{"split": "random"}, {"folds": 3}, {"links": True}, {"label_delay": 1}])
def test_flags_that_do_not_go_with_events(keywords):
    with pytest.raises(InputError, match="does not go with `events=True`"):
        gat.Predictor(events=True, **keywords).fit(EVENTS)


@pytest.mark.parametrize(("zone", "other"), [("Asia/Tokyo", None), (None, "UTC")])
def test_times_with_and_without_a_zone_are_not_compared(zone, other):
    times = pd.date_range("2024-01-01", periods=600, freq="h", tz=zone)
    clock = job_of(edges=EVENTS.assign(time=times), events=True).splitter.clock
    assert read_time(times[-1], "--at", clock, Reading()) == read_time(clock.text(clock.last), "--at", clock, Reading())
    with pytest.raises(InputError, match="zone"):
        read_time(pd.Timestamp("2024-01-05", tz=other), "--at", clock, Reading())
    with pytest.raises(InputError, match="cannot be compared"):
        job_of(edges=[EVENTS.assign(time=times), EVENTS.assign(time=times.tz_localize(other))], events=True)


def test_a_dated_node_is_no_target_before_its_time():
    nodes = pd.DataFrame({"id": range(32), "size": np.arange(32.0) ** 2, "time": [900] * 31 + [1300]})
    batches = prepared(edges=EVENTS, nodes=nodes, events=True).batches
    asked = [[0, node, batches.log.moments_at(time)] for node in (30, 31) for time in (1300, 1310)]
    assert batches.to_rank.are_possible(np.array(asked)).tolist() == [True, True, False, True]


def test_links_that_mostly_repeat_point_to_events():
    assert any("give --events" in note for note in prepared(edges=EVENTS, links=True).notes)
    assert not any(
        "--events" in note for note in prepared(edges=EVENTS.drop_duplicates(["source", "target"]), links=True).notes
    )
