"""From tables to a result that one can defend: rivals, blends, ranges, reasons, refitting and the report."""

import dataclasses
import html.parser
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

import gat
from gat.errors import InputError
from gat.predictor.inputs.node_rows import AGGREGATES
from gat.predictor.rivals.rival import View
from gat.predictor.serving import reasons
from gat.predictor.serving.novelty import Novelty
from gat.predictor.settings import Settings
from tests.predictor.tables import TINY, prepared, ratings, teams

RANDOM, COUNT, ODD_NAME = np.random.default_rng(0), 600, "<script>$x$"
EDGES = pd.DataFrame(RANDOM.integers(COUNT, size=(1500, 2)), columns=["source", "target"]).query("source != target")
NODES = pd.DataFrame(
    {"id": range(COUNT), "amount": np.exp(4 + 3 * RANDOM.normal(size=COUNT)), ODD_NAME: RANDOM.normal(size=COUNT)}
)
NODES["risk"] = (RANDOM.random(COUNT) < np.where(NODES["amount"] < 20, 0.8, 0.05)).astype(int)
BOTH_WAYS = pd.concat([EDGES, EDGES.rename(columns={"source": "target", "target": "source"})]).drop_duplicates()
HEARD = BOTH_WAYS.merge(NODES, left_on="source", right_on="id").groupby("target")[ODD_NAME]
NODES["loudest"] = HEARD.max().reindex(NODES["id"]).fillna(0) + RANDOM.normal(0, 0.1, COUNT)
KEYWORDS = TINY | {"label": ["risk", "loudest"], "epochs": 40, "units": 8}


@pytest.fixture(scope="module")
def fitted():
    return gat.Predictor(**KEYWORDS).fit(EDGES, NODES)


def blank_and_whole(served, inputs, row, slot):
    """Returns the served model's estimate on blank inputs and on the real ones, from each member on its own."""
    rows, blank = np.array([row]), 0.0
    for name, weight in served.members.items():
        if name in served.rivals:
            blank += weight * served.rivals[name](served.rivals[name].blanks)[:, slot].mean()
        else:
            data = dataclasses.replace(inputs.data, features=0 * inputs.data.features)
            target = served.targets[-1]
            blank += weight * (served.networks[0].predict(data)[row, slot] * target.scale + target.centre)
    return blank, served.estimates(inputs, rows)[0, slot]


def test_a_skewed_amount_does_the_network_no_harm(fitted):
    assert fitted.network_scores["roc_auc"] > 0.8  # the best possible is about 0.87


def test_the_trees_read_the_neighbours_means_and_extremes():
    split = prepared(edges=EDGES, nodes=NODES, label="risk", features=ODD_NAME)
    inputs, nodes = split.inputs(split.resolved(Settings())), np.array(HEARD.max().index)
    (feature,) = split.encoded.plan.of_nodes
    table = inputs.table(View(AGGREGATES, (0,)), nodes) * feature.scale + feature.centre
    two_steps = BOTH_WAYS.assign(mean=BOTH_WAYS["source"].map(HEARD.mean())).groupby("target")["mean"].mean()
    expected = np.column_stack([NODES[ODD_NAME][nodes], HEARD.mean(), two_steps, HEARD.max(), HEARD.min()])
    np.testing.assert_allclose(table, expected, atol=1e-5)


def test_what_is_scored_is_what_is_saved(fitted, tmp_path):
    assert fitted.weights["boosted trees"] > 0.3
    assert fitted.scores["rmse"] < fitted.network_scores["rmse"]
    fitted.save(tmp_path)
    with zipfile.ZipFile(tmp_path / "served.npz") as archive:
        assert not any(b"sklearn" in archive.read(name) for name in archive.namelist())
    tested = fitted.held_out.query("split == 'test'").reset_index(drop=True)
    again = gat.Predictor.load(tmp_path).on(EDGES, NODES)
    for ids in (tested["id"], tested["id"][:3]):  # from the whole graph, and from their surroundings
        found = again.predict(ids=ids, probabilities=True)
        pd.testing.assert_frame_equal(found, tested[found.columns][: len(ids)], atol=2e-4, check_dtype=False)
    assert fitted.scores["rmse"] == pytest.approx(
        np.square(tested["loudest_label"] - tested["loudest_prediction"]).mean() ** 0.5, abs=1e-4
    )


def test_the_reported_coverage_precision_and_recall_are_those_of_the_test_rows(fitted):
    tested, (risk, loudest) = fitted.held_out.query("split == 'test'"), fitted.uncertainty.values()
    assert (
        loudest["coverage"] == tested["loudest_label"].between(tested["loudest_lower"], tested["loudest_upper"]).mean()
    )
    assert risk["coverage"] == np.mean([str(row.risk_label) in row.risk_set.split("|") for row in tested.itertuples()])
    assert min(risk["coverage"], loudest["coverage"]) > 0.78
    assert (tested["risk_prediction"] == (tested["risk_probability_1"] > risk["threshold"])).all()
    assert risk["precision"] == tested.query("risk_prediction == 1")["risk_label"].mean()
    assert risk["recall"] == tested.query("risk_label == 1")["risk_prediction"].mean()


def test_another_coverage_can_be_asked_for_later(fitted):
    loaded = fitted.on(EDGES, NODES)
    widths = [
        loaded.predict(ids=0, coverage=each).eval("loudest_upper - loudest_lower")[0] for each in (0.5, None, 0.98)
    ]
    assert 0 < widths[0] < widths[1] < widths[2]
    assert loaded.predict(ids=0, coverage=0.999)[["loudest_lower", "risk_set"]].isna().all(axis=None)
    assert "need 999 rows to be set aside, and the training had 60" in loaded.notes[0]
    with pytest.raises(InputError, match="`coverage` must be above 0 and less than 1"):
        loaded.predict(coverage=90)


def test_the_rows_that_set_the_ranges_choose_nothing(fitted):
    parts = NODES.assign(part=fitted.split["split"])
    calibrates = prepared(edges=EDGES, nodes=parts, label="risk", split="part").calibrates
    spoilt = parts.assign(risk=parts["risk"] ^ calibrates, loudest=parts["loudest"] + 5 * calibrates)
    other = gat.Predictor(**KEYWORDS, split="part").fit(EDGES, spoilt)
    assert calibrates.sum() == 60
    assert (other.weights, other.scores) == (fitted.weights, fitted.scores)
    assert other.uncertainty["loudest"]["width"] > 9


def test_a_row_unlike_all_the_training_rows_is_flagged(fitted, tmp_path):
    later = NODES.copy()
    later.loc[5, ODD_NAME] = 12
    flags = fitted.predict(EDGES, later)["unusual"]
    assert flags[5] and flags.mean() < 0.03
    fitted.save(tmp_path)
    shutil.rmtree(tmp_path / "private")
    assert gat.Predictor.load(tmp_path).predict(EDGES, later)["unusual"].isna().all()


def test_the_reasons_name_the_telling_column_and_neighbour_and_add_up(fitted):
    loaded, loudest = fitted.on(EDGES, NODES), int(NODES[ODD_NAME].idxmax())
    node = int(BOTH_WAYS.query(f"source == {loudest}")["target"].iloc[0])
    found = loaded.explain(node=node, label="loudest")
    assert (found.columns["column"][0], found.nodes["id"][0]) == (ODD_NAME, loudest)
    blank, whole = blank_and_whole(loaded._served, loaded._inputs, node, slot=2)
    assert [found.columns["contribution"].sum(), found.nodes["contribution"].sum()] == pytest.approx(
        [whole - blank] * 2, rel=0.03
    )
    assert "added to 'loudest'" in str(found) and "attention" in str(found)

    poorest = loaded.explain(node=int(NODES["amount"].idxmin()))
    assert (poorest.prediction["risk_prediction"][0], poorest.columns["column"][0]) == (1, "amount")
    assert 0.2 < poorest.columns["contribution"][0] < 1
    assert len(poorest.reasons_figure().axes) == 2


def test_a_category_of_noise_is_no_reason_for_the_network():
    nodes = NODES.assign(noise=np.random.default_rng(0).choice([*"abc"], COUNT))
    keywords = KEYWORDS | {"label": "risk", "features": ["amount", "noise"], "serve": "network"}
    loaded = gat.Predictor(**keywords).fit(EDGES, nodes).on(EDGES, nodes)
    found = pd.concat([loaded.explain(node=node).columns for node in range(8)])
    sizes = found["contribution"].abs().groupby(found["column"]).mean()
    assert sizes["noise"] < 0.3 * sizes["amount"]


def test_the_columns_are_ranked_over_the_test_rows(fitted, gat_command, capsys):
    assert next(iter(fitted.importance)) == "amount"
    assert fitted.importance["amount"] > 0.25 > 0.06 > abs(fitted.importance[ODD_NAME])
    fitted.save("model")
    gat_command("explain model")
    assert f"{fitted.importance['amount']:.3f}" in capsys.readouterr().out


def test_the_report_needs_no_other_file_and_keeps_the_users_text_as_text(fitted, tmp_path):
    fitted.save(tmp_path)
    parser, tags, texts = html.parser.HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    links = [value for _, attributes in tags for name, value in attributes if name in ("src", "href")]
    assert "script" not in dict(tags) and [each[:15] for each in links] == ["data:image/png;"]
    assert {ODD_NAME, "boosted trees", "the network alone", f"{fitted.scores['roc_auc']:.3f}"} <= set(texts)


def test_damaged_rivals_are_named(fitted, tmp_path):
    fitted.save(tmp_path)
    arrays = dict(np.load(tmp_path / "served.npz"))
    np.savez(
        tmp_path / "served.npz", **{name: each + 10**6 if "children" in name else each for name, each in arrays.items()}
    )
    with pytest.raises(InputError, match=r"served\.npz is missing or damaged"):
        gat.Predictor.load(tmp_path).predict(EDGES, NODES)


def test_an_ensemble_serves_the_mean_of_networks_that_share_a_split(tmp_path):
    edges, nodes = teams()
    keywords = TINY | {"label": "team", "serve": "network"}
    both = gat.Predictor(**keywords, runs=2, ensemble=True).fit(edges, nodes)
    both.save(tmp_path)
    parts = nodes.assign(part=both.split["split"])
    singles = [gat.Predictor(**keywords, seed=seed, split="part").fit(edges, parts) for seed in (0, 1)]
    first, second, mean = (
        each.predict(edges, nodes, probabilities=True)["probability_red"]
        for each in (*singles, gat.Predictor.load(tmp_path))
    )
    np.testing.assert_allclose(mean, (first + second) / 2, atol=1e-5)
    assert len(both.runs) == 1 and np.abs(first - second).max() > 0.01
    with pytest.raises(InputError, match="`runs`"):
        gat.Predictor(label="team", ensemble=True).fit(edges, nodes)


def test_refitting_learns_the_held_out_rows_and_keeps_the_honest_scores(fitted):
    """Only the test rows have a third kind, whose labels are 5 higher."""
    parts = NODES.assign(part=fitted.split["split"])
    is_new = (parts["part"] == "test") & (parts["id"] % 2 == 0)
    nodes = parts.assign(
        kind=np.where(is_new, "new", np.array(["a", "b"])[parts["id"] % 2]), loudest=parts["loudest"] + 5 * is_new
    )
    keywords = TINY | {"label": "loudest", "split": "part", "features": ["kind", ODD_NAME]}
    plain, again = (gat.Predictor(**keywords, refit=each).fit(EDGES, nodes) for each in (False, True))
    assert (again.scores, again.weights) == (plain.scores, plain.weights)
    errors = [
        (each.predict(EDGES, nodes)["prediction"] - nodes["loudest"])[is_new].abs().mean() for each in (plain, again)
    ]
    assert errors[0] > 4 and errors[1] < 1.5


def many_graphs():
    sizes = np.random.default_rng(0).integers(3, 8, 60)
    nodes = pd.DataFrame({"graph": np.repeat(range(60), sizes), "id": np.concatenate([*map(np.arange, sizes)])})
    nodes["mass"] = np.random.default_rng(1).normal(size=len(nodes))
    nodes.loc[(nodes["graph"] == 3) & (nodes["id"] == 2), "mass"] = 2.0
    edges = nodes.query("id > 0").rename(columns={"id": "target"}).assign(source=0)[["graph", "source", "target"]]
    return {
        "graphs": nodes.groupby("graph")["mass"].max().rename("heaviest").reset_index(),
        "nodes": nodes,
        "edges": edges,
    }


def molecules():
    pytest.importorskip("rdkit", reason="SMILES need the molecules extra")
    texts = [f"{'C' * size}{end}" for size in range(1, 16) for end in ("O", "N", "Cl", "F")]
    return {
        "molecules": pd.DataFrame({"smiles": texts, "y": [3.0 * ("Cl" in each) + len(each) / 50 for each in texts]})
    }


OTHER_JOBS = {
    "links": (lambda: dict(zip(("edges", "nodes"), teams(), strict=True)), {"links": True}, {"pair": (1000, 1001)}),
    "edge labels": (
        lambda: {"edges": ratings()},
        {"edge_label": "rating"},
        {"pair": tuple(ratings().iloc[0, :2].astype(int))},
    ),
    "graphs": (many_graphs, {"label": "heaviest", "graph_id": "graph"}, {"graph": 3}),
    "molecules": (molecules, {"label": "y"}, {"row": 23}),
}


@pytest.mark.slow
@pytest.mark.parametrize("job", OTHER_JOBS)
def test_every_job_has_a_rival_that_is_refitted_saved_and_explained(job, tmp_path):
    make, keywords, subject = OTHER_JOBS[job]
    model, tables = gat.Predictor(**TINY | keywords, refit=True).fit(**make()), make()
    assert model.weights.get("the network", 0) < 0.8 and model.lead["baseline"] in model.baselines
    model.save(tmp_path)
    loaded = gat.Predictor.load(tmp_path).on(**tables)
    found, served, inputs = loaded.explain(**subject), loaded._served, loaded._inputs
    assert set(found.columns["column"]) >= set(model.features) and len(found.reasons_figure().axes) >= 2
    if job == "graphs":
        assert int(found.nodes["id"][0]) == 2
    if job == "molecules":
        assert found.nodes["id"][0] == "Cl7"
    if job == "edge labels":
        assert next(iter(model.importance)) == "(labels of other edges)"

    row = {"links": np.array([0, 1]), "edge labels": 0, "graphs": 3, "molecules": 22}[job]
    network = dataclasses.replace(served, weights={"the network": 1.0})
    change = (
        inputs.outputs(served.networks[0], np.array([row]))[0, 0]
        - inputs.traced(served.networks[0], row, np.ones(1))[1]
    )
    total = sum(reasons.shares(network, inputs, row, 0).columns.values())
    assert total == pytest.approx(change * served.targets[0].scale, rel=0.05, abs=0.01)


def test_an_unknown_category_or_text_is_unusual():
    random = np.random.default_rng(0)
    words = [" ".join(random.choice([f"word{n}" for n in range(200)], 12)) for _ in range(COUNT)]
    nodes = NODES[["id", "risk"]].assign(text=words, office=random.choice(["Lyon", "Oslo"], COUNT))
    for column, odd in (("text", "nothing known here"), ("office", "Porto")):
        split = prepared(
            edges=EDGES,
            nodes=nodes.assign(split=["test"] * 100 + ["train"] * 500, **{column: [odd, *nodes[column][1:]]}),
            label="risk",
            features=column,
        )
        inputs = split.inputs(split.resolved(Settings()))
        flags = Novelty.of(inputs.profiles(np.flatnonzero(split.parts == 0)))(inputs.profiles(np.arange(100)))
        assert flags[0] and flags.mean() < 0.06


@pytest.mark.slow
def test_a_relation_and_the_columns_of_each_type_are_told_apart():
    random = np.random.default_rng(0)
    users, films = (pd.DataFrame({"id": range(40), "a": random.normal(size=40)}) for _ in range(2))
    pairs = random.permutation(np.argwhere(np.ones((40, 40))))[:600]
    edges = pd.DataFrame({"user": pairs[:, 0], "film": pairs[:, 1], "kind": random.choice([*"pqr"], 600)})
    edges["y"] = (
        edges["kind"].map({"p": 0, "q": 3, "r": 6}) + films["a"][pairs[:, 1]].to_numpy() * 2 + random.normal(size=600)
    )
    tables = {"edges": edges, "nodes": {"users": users, "films": films}}
    model = gat.Predictor(**TINY, edge_label="y", relation="kind").fit(**tables)
    assert next(iter(model.importance)) == "(relation)"
    assert model.importance["a (of films)"] > model.importance["a (of users)"]
    row = edges.query("kind == 'p'").iloc[0]
    found = model.explain(**tables, pair=(row["user"], row["film"])).columns.set_index("column")["contribution"]
    assert found["(relation)"] < -1
