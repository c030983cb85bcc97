"""No default flatters: what stays together, what is split by time, and what the test rows may not influence."""

import dataclasses

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gat
from gat.errors import InputError
from gat.predictor import objective, scoring
from gat.predictor.results import Results
from gat.runs.scores import by_name
from gat.tables.encoder import as_dense
from gat.tables.splits import SHARES, Splitter
from tests.predictor.tables import TINY, days, job_of, prepared, ratings, teams

EDGES, NODES = teams()
PARTS = np.resize(["train", "train", "train", "validation", "test"], 600)


def parts_by(keys, job):
    """Returns how many parts each key's rows lie in."""
    return pd.Series(job.parts)[job.parts >= 0].groupby(np.asarray(keys)[job.parts >= 0]).nunique()


def many_graphs(count=30, copies=3):
    """Each graph is listed several times, with its nodes renamed and its rows in another order."""
    random, graphs, nodes, edges = np.random.default_rng(0), [], [], []
    for kind in range(count):
        shape, sizes = nx.gnm_random_graph(6, 8, seed=kind), random.normal(size=6)
        for copy in range(copies):
            name, order = f"g{kind}-{copy}", random.permutation(6)
            graphs.append((name, kind, random.normal()))
            nodes += sorted((name, order[node], sizes[node]) for node in shape)
            edges += [(name, *random.permutation(order[[a, b]])) for a, b in random.permutation(shape.edges)]
    return {
        "graphs": pd.DataFrame(graphs, columns=["graph", "kind", "y"]),
        "nodes": pd.DataFrame(nodes, columns=["graph", "id", "size"]),
        "edges": pd.DataFrame(edges, columns=["graph", "source", "target"]),
    }


@given(st.lists(st.integers(0, 30), min_size=20).filter(lambda g: len(set(g)) > 8), st.sampled_from([None, 2, 4]))
def test_groups_stay_whole_and_folds_test_each_row_once(groups, folds):
    groups = np.array(groups)
    dealt = Splitter("rows", groups=groups, folds=folds).deal(groups >= 0, groups % 2, 0, SHARES)
    for parts in dealt:
        assert set(parts) == {0, 1, 2}
        assert all(len(set(parts[groups == each])) == 1 for each in groups)
    assert folds is None or (np.sum([parts == 2 for parts in dealt], axis=0) == 1).all()


def test_copies_of_a_graph_stay_together():
    tables = many_graphs()
    job = prepared(**tables, graph_id="graph", label="y", ignore="kind")
    assert (parts_by(tables["graphs"]["kind"], job) == 1).all()
    assert np.bincount(job.parts).tolist() == [72, 9, 9]


@pytest.mark.parametrize("split", [None, "scaffold"])
def test_a_molecule_its_salt_and_its_mapped_copy_stay_together(split):
    pytest.importorskip("rdkit", reason="SMILES need the molecules extra")
    rings = [f"C1{'C' * size}{atom}C1" for size in range(1, 11) for atom in "COS"]
    forms = "NC{}", "[NH3+]C{}.Cc1ccc(S(=O)(=O)[O-])cc1", "[NH2:1][CH2:2]{}"
    table = pd.DataFrame({"smiles": [form.format(ring) for ring in rings for form in forms], "y": np.arange(90) / 7})
    assert (parts_by(np.arange(90) // 3, prepared(molecules=table, label="y", split=split)) == 1).all()

    if split is None:  # by time, a later copy is not tested on
        table["day"] = [*range(89), 0]
        job = prepared(molecules=table, label="y", time="day")
        assert job.parts[-3:].tolist() == [-1, -1, 0]


@pytest.mark.slow
def test_copies_with_random_labels_score_at_chance():
    tables = many_graphs(100)
    coins = np.random.default_rng(1).integers(2, size=100)[tables["graphs"]["kind"]]
    tables["graphs"] = tables["graphs"].assign(coin=coins)[["graph", "coin"]]
    predictor = gat.Predictor(graph_id="graph", label="coin", folds=3, epochs=40, layers=1).fit(**tables)
    assert predictor.scores["roc_auc"] == pytest.approx(0.5, abs=0.15)


def test_a_group_column_keeps_its_rows_together_and_is_no_feature():
    nodes = NODES.assign(firm=[f"f{row % 12}" for row in range(120)])
    job = prepared(edges=EDGES, nodes=nodes, label="team", group="firm")
    assert (parts_by(nodes["firm"], job) == 1).all()
    assert job.feature_columns == ["hint", "office"]
    assert (parts_by(ratings()["source"], prepared(edges=ratings(), edge_label="rating", group="source")) == 1).all()
    links = prepared(edges=ratings(200), links=True, group="source")
    assert (pd.Series(links.parts[:200]).groupby(links.pairs[:200, 0]).nunique() == 1).all()

    with pytest.raises(InputError, match="another part than the rest of their group"):
        prepared(edges=EDGES, nodes=nodes.assign(part=PARTS[:120]), label="team", group="firm", split="part")
    with pytest.raises(InputError, match="only 2 different ones or groups"):
        prepared(edges=EDGES, nodes=nodes, label="team", group="office")


@pytest.mark.parametrize("job", [{"edge_label": "rating"}, {"links": True}])
@pytest.mark.parametrize("times", [{"paid": days(600)}, {"timestamp": 1.7e9 + 60 * np.arange(600)}])
def test_dated_edges_are_split_by_time_unless_told_otherwise(job, times):
    edges = ratings(people=60).assign(**times)
    found = prepared(edges=edges, **job)
    assert (np.diff(found.parts[:600]) >= 0).all()
    assert not times.keys() & found.feature_columns
    assert (np.diff(prepared(edges=edges, split="random", **job).parts[:600]) < 0).any()
    with pytest.raises(InputError, match="Name the one to split by with --time"):
        job_of(edges=edges.assign(sent=days(600)), **job)
    with pytest.raises(InputError, match="cross-validate with --split random"):
        job_of(edges=edges, folds=3, **job)


def test_later_edges_are_hidden_whatever_their_column_is_called():
    nodes, when = NODES.assign(joined=days(120)), np.random.default_rng(0).integers(200, size=len(EDGES))
    edges = EDGES.assign(date=days(200)[when])
    job = prepared(edges=edges, nodes=nodes, label="team", time="joined")
    pairs = EDGES.to_numpy() - 1000
    expected = {(min(pair), max(pair)) for pair, day in zip(pairs, when, strict=True) if day <= max(pair)}
    assert set(map(tuple, job.graph.data.graph.edges)) == expected
    assert "date" not in job.feature_columns

    for changed, message in [
        ({"seen": edges["date"]}, "Name one with --other-times"),
        ({"date": when}, "cannot be compared"),
    ]:
        with pytest.raises(InputError, match=message):
            job_of(edges=edges.assign(**changed), nodes=nodes, label="team", time="joined")


def test_a_column_named_split_is_the_split_and_no_such_column_is_a_feature():
    job = prepared(edges=EDGES, nodes=NODES.assign(split=PARTS[:120], old=PARTS[1:121]), label="hint")
    assert job.parts.tolist() == [0, 0, 0, 1, 2] * 24
    assert job.feature_columns == ["office", "team"]


def test_the_label_under_other_names_is_left_out_unless_it_is_named():
    nodes = NODES.assign(colour=NODES["team"].map({"red": "R", "blue": "B"}), code=(NODES["team"] == "red") * 7.5)
    edges = EDGES.merge(nodes[["id", "colour"]], left_on="source", right_on="id").drop(columns="id")
    assert prepared(edges=edges, nodes=nodes, label="team").feature_columns == ["hint", "office"]
    assert prepared(edges=EDGES, nodes=nodes, label="team", features="colour").feature_columns == ["colour"]
    table = ratings().assign(bad=lambda rows: rows["rating"] < 0)
    assert prepared(edges=table, edge_label="bad").feature_columns == []


def inputs_of_nodes(job, rows=slice(None)):
    data = job.graph.inputs(job.scaling)
    goals = objective.as_goals(job.labels.learnable, job.targets)[job.parts == 0]
    return as_dense(data.features)[rows].tolist(), goals.tolist(), job.targets, job.encoded.plan.node_features


@given(st.integers(0, 23), st.sampled_from([("hint", 1e6), ("hint", -3.0), ("team", "red"), ("team", "green")]))
def test_a_test_rows_label_changes_nothing_that_is_learned(row, change):
    (label, value), nodes = change, NODES.assign(part=PARTS[:120])
    changed = nodes.copy()
    changed.loc[5 * row + 4, label] = value
    before, after = (prepared(edges=EDGES, nodes=each, label=label, split="part") for each in (nodes, changed))
    assert inputs_of_nodes(before) == inputs_of_nodes(after)


@given(st.integers(0, 999))
def test_under_time_no_later_node_or_edge_changes_an_earlier_nodes_inputs(seed):
    random, nodes = np.random.default_rng(seed), NODES.assign(day=np.arange(120), pay=np.arange(120) % 7 * 1.5)
    edges = EDGES.assign(day=EDGES.max(axis=1) - 1000, amount=random.normal(size=len(EDGES)))
    changed = nodes.copy()
    changed.loc[100:, ["hint", "office", "pay"]] = [1e4 * random.normal(), "Rome", random.normal()]
    more = pd.DataFrame({"day": random.integers(100, 130, 50), "amount": 1e3})
    more[["source", "target"]] = random.integers(1000, 1120, (50, 2))
    before, after = (
        prepared(edges=own_edges, nodes=own_nodes, label="pay", time="day")
        for own_edges, own_nodes in ((edges, nodes), (pd.concat([more, edges])[edges.columns], changed))
    )
    assert inputs_of_nodes(before, slice(100)) == inputs_of_nodes(after, slice(100))
    assert before.encoded.plan.edge_features == after.encoded.plan.edge_features


@pytest.mark.slow
@pytest.mark.parametrize("job", ["nodes", "edge_labels", "graphs"])
def test_changing_a_test_rows_label_moves_no_prediction(job):
    tables, settings, name, label = {
        "nodes": ({"edges": EDGES, "nodes": NODES}, {"label": "hint"}, "nodes", "hint"),
        "edge_labels": ({"edges": ratings()}, {"edge_label": "rating"}, "edges", "rating"),
        "graphs": (many_graphs(40, 1), {"label": "y", "graph_id": "graph"}, "graphs", "y"),
    }[job]
    before = gat.Predictor(**settings, **TINY).fit(**tables)
    changed = tables[name].copy()
    changed.loc[(before.split["split"] == "test").idxmax(), label] = 1e6
    after = gat.Predictor(**settings, **TINY).fit(**tables | {name: changed})
    assert after.held_out["prediction"].equals(before.held_out["prediction"])
    assert after.scores["rmse"] > 1000 * before.scores["rmse"]


@pytest.mark.slow
def test_no_run_tests_on_a_row_that_chose_the_settings(tmp_path):
    gat.Predictor(edge_label="rating", minutes=0.001, runs=2, out=tmp_path, **TINY).fit(ratings())
    first, second = (pd.read_csv(tmp_path / "private" / f"seed-{seed}" / "held-out.csv") for seed in (0, 1))
    assert first[["source", "target", "split"]].equals(second[["source", "target", "split"]])
    assert not first["prediction"].equals(second["prediction"])


@pytest.mark.parametrize("people", [18, 40])
def test_validation_and_test_share_no_negative(people):
    job = prepared(edges=ratings(120, people), links=True)
    validation, test = ({*map(frozenset, job.pairs[(job.parts == n) & ~job.is_link].tolist())} for n in (1, 2))
    assert validation and test and not validation & test


def test_earlier_views_do_not_swallow_the_purchases():
    bought = ratings(120).drop(columns="rating").assign(time=1000 + np.arange(120))
    job = prepared(edges=[bought, bought[:90].assign(time=900 + np.arange(90))], links=True)
    assert job.is_link.sum() == 120
    batches = job.experiment(job.resolved(job_of(edges=bought, links=True).settings), 0).train
    assert len(batches.visible_view().rows) == 102 + 90


def guess(job):
    return objective.decided(job.rules(None)["commonest class or median"], job.targets)


def scores_of(job, prediction):
    return by_name(job.scores(prediction.at(job.parts == 2), np.flatnonzero(job.parts == 2)))


def test_average_precision_is_that_of_the_rarer_class_or_the_named_one():
    nodes = pd.DataFrame({"id": range(2000), "kind": np.where(np.arange(2000) % 200 < 9, "fraud", "legit")})
    for positive, expected in [(None, 0.045), ("LEGIT", 0.955)]:
        job = prepared(edges=ratings()[["source", "target"]], nodes=nodes, label="kind", positive=positive)
        assert scores_of(job, guess(job))["average_precision"] == pytest.approx(expected)
    with pytest.raises(InputError, match="--positive names one of"):
        prepared(edges=ratings(), nodes=nodes, label="kind", positive="spam")


def test_a_test_part_with_one_class_gets_no_headline_score():
    job = prepared(edges=EDGES, nodes=NODES.assign(split=["train"] * 100 + ["test"] * 20), label="team")
    undefined = scoring.undefined(job.labels.values[job.parts == 2], job.targets)
    verdict = Results(runs=[{"test": scores_of(job, guess(job))}], undefined=undefined).verdict()[0]
    assert verdict.startswith("ROC-AUC is undefined for 'team'")
    assert "0.00" not in verdict


def test_a_class_that_only_the_test_has_counts_as_wrong():
    job = prepared(edges=EDGES, nodes=NODES.assign(split=PARTS[:120], y=[*"ababz"] * 12 + [*"ababa"] * 12), label="y")
    always_a = dataclasses.replace(job.labels, values=np.zeros((1, 1)))
    prediction = objective.usual(always_a.values, job.targets).at(np.zeros(120, int))
    assert job.targets[0].classes == ["a", "b"]
    assert scores_of(job, prediction)["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("labels", "message", "cure", "classes"),
    [
        (["a", "b", "NA"], "may be a class or a missing label", {"missing": "NA"}, ["a", "b"]),
        ([0, 1, -1], "has -1, and no other negative label", {"missing": -1}, ["0", "1"]),
        ([0, 1, -1], "--label-kind classes", {"label_kind": "classes"}, ["-1", "0", "1"]),
        ([*np.arange(39) / 7, -999], "has -999", {"missing": -999}, None),
        (
            [">10"] * 40 + [f"{n / 2}" for n in range(20)],
            "'>10' is not a number",
            {"missing": ">10", "label_kind": "numbers"},
            None,
        ),
        (["red", "Red", "blue"], "may be one class", {"label_kind": "classes"}, ["Red", "blue", "red"]),
    ],
)
def test_labels_that_read_two_ways_are_refused(labels, message, cure, classes):
    tables = {"edges": EDGES, "nodes": NODES.assign(y=np.resize(labels, 120)), "label": "y"}
    with pytest.raises(InputError, match=message):
        job_of(**tables)
    assert job_of(**tables, **cure).labels.targets[0].classes == classes


def test_minus_one_beside_one_alone_is_a_class():
    job = job_of(edges=EDGES, nodes=NODES.assign(y=np.resize([-1, 1], 120)), label="y")
    assert job.labels.targets[0].classes == ["-1", "1"]


def test_one_hot_columns_and_copies_with_gaps_restate_the_label_too():
    labels = pd.Series(np.random.default_rng(0).choice(list("uvw"), 120))
    gaps = labels.str.upper().where(np.arange(120) % 4 > 0)
    nodes = pd.concat([NODES[["id", "hint"]], pd.get_dummies(labels, prefix="y")], axis=1).assign(y=labels, old=gaps)
    assert prepared(edges=EDGES, nodes=nodes, label="y").feature_columns == ["hint"]


def test_a_label_in_the_relation_or_in_another_edge_table_is_no_input():
    edges = ratings().assign(bad=lambda rows: rows["rating"] < 0).drop(columns="rating")
    with pytest.raises(InputError, match="--relation gives the label away"):
        prepared(edges=edges.assign(kind=np.where(edges["bad"], "foe", "friend")), edge_label="bad", relation="kind")
    back = edges.rename(columns={"source": "target", "target": "source"}).assign(size=np.arange(600) % 7 / 2)
    assert prepared(edges=[edges, back], edge_label="bad").feature_columns == ["size"]


def test_a_column_that_only_tells_groups_apart_is_no_giveaway():
    random, patients = np.random.default_rng(0), np.arange(2000) // 20
    nodes = pd.DataFrame({"id": range(2000), "patient": patients, "bmi": random.normal(25, 4, 100)[patients]})
    nodes["y"] = random.choice(["a", "b"], 100)[patients]
    job = prepared(
        edges=ratings()[["source", "target"]], nodes=nodes.assign(copy=nodes["y"] + "!"), label="y", group="patient"
    )
    assert job.feature_columns == ["bmi"]


@pytest.mark.parametrize(
    ("name", "start", "is_time"),
    [
        *((name, 1.7e9, True) for name in ("timestamp_ms", "time_ms", "created_utc", "created_on", "unixtime")),
        ("timestep", 0, True),
        ("date_rated", 20240101, True),
        ("time_ms", 0, False),
        ("bytes", 1.7e9, False),
    ],
)
def test_which_columns_of_numbers_date_the_edges(name, start, is_time):
    edges = ratings().assign(**{name: start + np.arange(600) % 28})
    assert (job_of(edges=edges, edge_label="rating").splitter.times is not None) == is_time


@pytest.mark.parametrize(
    "form",
    [
        "{d.month:02}.{d:%y}",
        "{d.month}{d:%y}",
        "{d.year}{d.month}",
        "{d.year}.{w}",
        "{w}.{d.year}",
        "{d.day}{d.month}{d.year}",
        "{d:%Y%d%m}",
        "{d:%y%m%d}",
    ],
)
def test_dates_that_pass_for_numbers_are_never_trained_on_out_of_order(form):
    dates = pd.date_range("2021-01-08", periods=120, freq="9D")
    nodes = NODES.assign(when=[form.format(d=day, w=day.week) for day in dates])
    with pytest.raises(InputError, match="could be a date or a number"):
        job_of(edges=EDGES, nodes=nodes, label="team", time="when")
