"""Models of links and of edge labels on a graph that stays loaded, and on later tables."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gat
from gat.errors import InputError
from tests.predictor.tables import TINY, days, ratings, teams

pytestmark = pytest.mark.slow

RATINGS = ratings(700)
KNOWN, NEW = RATINGS[:600], RATINGS[600:].reset_index(drop=True)
DATED = KNOWN.assign(date=days(600, "2023-01-10"))  # up to 2024-08-31


@pytest.fixture(scope="module")
def of_ratings():
    return gat.Predictor(edge_label="rating", **TINY | {"epochs": 8, "learning_rate": 0.05}).fit(KNOWN)


@pytest.fixture(scope="module")
def by_time():
    dates = pd.to_datetime(DATED["date"]).dt.strftime("%d/%m/%Y")
    return gat.Predictor(edge_label="rating", **TINY).fit(DATED.assign(date=dates))


def test_one_filled_label_keeps_the_trainings_edges(of_ratings):
    table = NEW.assign(rating=[NEW["rating"][0], *[None] * 99])
    for edges in (table, NEW[["source", "target"]]):
        errors = of_ratings.predict(edges)["prediction"] - NEW["rating"]
        assert np.sqrt(np.mean(errors**2)) < 0.5 * NEW["rating"].std()
    together = of_ratings.predict(pd.concat([KNOWN, table]))["prediction"][601:]
    np.testing.assert_allclose(of_ratings.predict(table)["prediction"][1:], together, atol=1e-4)


def test_pairs_get_what_their_rows_would(of_ratings):
    loaded, bare = of_ratings.on(KNOWN), NEW[["source", "target"]][:3]
    pairs = [
        tuple(KNOWN.loc[7, ["source", "target"]].astype(int)),
        tuple(KNOWN.loc[2, ["source", "target"]].astype(int)),
    ]
    np.testing.assert_allclose(
        loaded.predict(pairs=pairs)["prediction"], loaded.predict()["prediction"][[7, 2]], atol=1e-5
    )
    appended = of_ratings.predict(pd.concat([KNOWN, bare]))[600:].reset_index(drop=True)
    pd.testing.assert_frame_equal(loaded.predict(pairs=bare), appended, atol=1e-4)
    assert len(loaded.predict()) == 600
    pd.testing.assert_frame_equal(loaded.add(edges=bare).predict(pairs=bare), appended, atol=1e-4)


def test_ids_that_are_all_unknown_and_rescaled_labels_are_refused(of_ratings, tmp_path):
    bare = NEW[["source", "target"]]
    (bare * 1.0).to_csv(tmp_path / "floats.csv", index=False)
    np.testing.assert_allclose(
        of_ratings.predict(tmp_path / "floats.csv")["prediction"], of_ratings.predict(bare)["prediction"]
    )
    strangers = NEW.assign(source=NEW["source"] + 500, target=NEW["target"] + 500)
    with pytest.raises(InputError, match=r"No id, .* is one of the training's.*history=False"):
        of_ratings.predict(strangers)
    assert of_ratings.predict(strangers, history=False)["prediction"].notna().all()
    with pytest.raises(InputError, match=r"Column 'rating' .* far from"):
        of_ratings.predict(NEW.assign(rating=100 * NEW["rating"]))


def test_missing_or_damaged_history_is_named(of_ratings, tmp_path):
    of_ratings.save(tmp_path)
    path = tmp_path / "private" / "known-edges.npz"
    whole = path.read_bytes()
    for damaged in (b"", whole[:-30], whole[:200] + bytes(50) + whole[250:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"known-edges\.npz is missing or damaged"):
            gat.Predictor.load(tmp_path).predict(NEW)
    shutil.rmtree(tmp_path / "private")
    with pytest.raises(InputError, match="history=False"):
        gat.Predictor.load(tmp_path).predict(NEW)
    assert gat.Predictor.load(tmp_path).predict(KNOWN, history=False).equals(of_ratings.predict(KNOWN))


def test_later_times_must_be_dates_too(by_time):
    bare = NEW[["source", "target"]][:20]
    assert by_time.predict(bare.assign(date="05/09/2024")).equals(by_time.predict(bare.assign(date="2024-09-05")))
    assert not by_time.predict(bare.assign(date="05/09/2024")).equals(by_time.predict(bare.assign(date="2024-05-09")))
    for number in (20240901, 45536):
        with pytest.raises(InputError, match=str(number)):
            by_time.predict(bare.assign(date=number))


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_under_time_no_later_row_moves_an_earlier_one(by_time, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.integers(60, size=(500, 2)), columns=["source", "target"])
    rows["rating"], rows["date"] = (
        np.where(random.random(500) < 0.3, random.normal(size=500), np.nan),
        days(500, "2024-09-01"),
    )
    alone, with_later = by_time.predict(rows[:40]), by_time.predict(rows)[:40]
    np.testing.assert_allclose(alone["prediction"], with_later["prediction"], atol=1e-5)


@pytest.mark.backend
def test_links_of_a_loaded_graph():
    edges, nodes = teams()
    predictor = gat.Predictor(links=True, **TINY).fit(edges, nodes)
    loaded = predictor.on(edges, nodes)
    top = loaded.predict(top=3)
    assert top.dtypes["source"] == np.int64
    few = loaded.predict(top=3, ids=[1050, 1002])
    pd.testing.assert_frame_equal(few, pd.concat([top[150:153], top[6:9]], ignore_index=True), atol=1e-5)

    asked = pd.concat([top[["source", "target"]], edges], ignore_index=True)  # new pairs, and then links
    whole = loaded.predict(pairs=asked)
    np.testing.assert_allclose(whole["score"][:360], top["score"], atol=1e-5)
    for rows in ([5], [400], [7, 380, 390]):
        found = loaded.predict(pairs=asked.to_numpy()[rows].tolist())
        np.testing.assert_allclose(found["score"], whole["score"][rows], atol=1e-5)

    is_old = (edges < 1100).all(axis=1)
    grown = predictor.on(edges[is_old], nodes[:100]).add(edges=edges[~is_old], nodes=nodes[100:])
    np.testing.assert_allclose(grown.predict(pairs=asked[:360])["score"], top["score"], atol=1e-5)


def test_several_types_grow_by_name():
    random = np.random.default_rng(0)
    users = pd.DataFrame({"user_id": range(60), "age": random.normal(size=60), "happy": np.arange(60) % 2 == 0})
    films = pd.DataFrame({"film_id": range(20), "length": random.normal(size=20)})
    seen = pd.DataFrame({"user_id": random.integers(60, size=200), "film_id": random.integers(20, size=200)})
    seen["stars"] = random.normal(size=200)
    predictor = gat.Predictor(label="happy", **TINY | {"layers": 2}).fit(seen, {"users": users, "films": films})
    whole = predictor.predict(seen, {"films": films, "users": users})
    assert whole["prediction"].dtype == bool

    is_old = (seen["user_id"] < 50) & (seen["film_id"] < 15)
    loaded = predictor.on(seen[is_old], [users[:50], films[:15]])
    loaded.add(nodes={"films": films[15:]}).add(nodes=[users[50:], None], edges=seen[~is_old])
    pd.testing.assert_frame_equal(loaded.predict(ids=range(60)), whole, atol=1e-5)


def test_edge_tables_and_their_ends_are_matched_by_name():
    random = np.random.default_rng(0)
    seen, liked = (pd.DataFrame(random.integers(30, size=(150, 2)), columns=["user_id", "film_id"]) for _ in range(2))
    predictor = gat.Predictor(links=True, bipartite=True, **TINY).fit({"liked": liked, "seen": seen})
    expected = predictor.predict({"liked": liked, "seen": seen}, pairs=[(7, 2)])
    turned = pd.DataFrame({"filmId": [2], "user": [7]})
    assert predictor.predict({"seen": seen, "liked": liked}, pairs=turned).equals(expected)
    grown = predictor.on([liked, seen[:100]]).add(edges={"seen": seen[100:]})
    pd.testing.assert_frame_equal(grown.predict(pairs=[(7, 2)]), expected, atol=1e-5)


def test_the_order_of_the_rows_moves_no_known_edges_prediction(of_ratings):
    shuffled = KNOWN.sample(frac=1, random_state=0)
    expected = of_ratings.predict(KNOWN)["prediction"][shuffled.index]
    np.testing.assert_allclose(of_ratings.predict(shuffled)["prediction"], expected, atol=1e-4)
    assert of_ratings.on(KNOWN).predict(pairs=[(3, 999)])["prediction"].notna().all()


def test_history_is_neither_dropped_nor_replaced_in_silence():
    edges, nodes = KNOWN.assign(size=np.arange(600) % 5 / 2), pd.DataFrame({"id": range(40), "age": np.arange(40) / 3})
    predictor, new = (
        gat.Predictor(edge_label="rating", **TINY).fit(edges, nodes),
        edges[:1].assign(size=0.7, rating=None),
    )
    predictor.predict(new, nodes)
    assert "The table is read beside 600 more edges of the training." in predictor.prediction_notes
    with pytest.raises(InputError, match=r"training's edges would be lost.*drop_unknown=True"):
        predictor.predict(new, nodes[nodes["id"].isin(new.loc[0, ["source", "target"]])])
