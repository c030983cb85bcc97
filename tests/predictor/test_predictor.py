"""`gat.Predictor` from Python: its tables, its results as data, its folder and its errors."""

import concurrent.futures
import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from sklearn import metrics

import gat
from gat import cli
from gat.errors import InputError
from gat.predictor import keywords
from gat.runs import progress
from tests.predictor.tables import TINY, teams

EDGES, NODES = teams()


@pytest.fixture(scope="module")
def fitted():
    return gat.Predictor(label="team", **TINY | {"epochs": 30, "layers": 2}).fit(edges=EDGES, nodes=NODES)


def chances(table):
    return table["probability_red"].to_numpy()


def test_the_results_are_data(fitted):
    tested = fitted.held_out.query("split == 'test'").merge(NODES, on="id")
    assert (tested["label"] == tested["team"]).all()
    assert fitted.scores["accuracy"] == pytest.approx((tested["prediction"] == tested["team"]).mean())
    assert fitted.scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(tested["team"] == "red", chances(tested)))
    assert fitted.scores["roc_auc"] > 0.8
    assert fitted.baselines["commonest class or median"]["roc_auc"] == 0.5
    assert fitted.split["split"].value_counts().to_dict() == {"train": 65, "test": 22, "validation": 21}
    assert fitted.unlabelled["id"].tolist() == NODES["id"][::10].tolist()
    assert (fitted.job, fitted.features, fitted.settings["optimizer"]) == ("nodes", ["hint", "office"], "adam")
    assert fitted.notes[0].startswith("Read 120 nodes")

    predicted = fitted.predict(EDGES, NODES.drop(columns="team"), probabilities=True)
    np.testing.assert_allclose(chances(predicted.set_index("id").loc[tested["id"]]), chances(tested), atol=1e-5)


def test_the_kind_of_table_that_goes_in_comes_out(fitted, tmp_path):
    polars = pytest.importorskip("polars")
    expected = fitted.predict(edges=EDGES, nodes=NODES)
    assert expected.dtypes["id"] == np.int64
    assert list(expected) == ["id", "prediction", "confidence", "set", "unusual"]
    for convert, kind in ((polars.from_pandas, polars.DataFrame), (pa.Table.from_pandas, pa.Table)):
        found = fitted.predict(edges=convert(EDGES), nodes=convert(NODES))
        assert isinstance(found, kind)
        pd.testing.assert_frame_equal(found.to_pandas(), expected)
    pd.testing.assert_frame_equal(fitted.predict(EDGES, NODES.set_index("id")), expected)

    EDGES.to_csv(tmp_path / "e.csv", index=False)
    NODES.assign(id=NODES["id"] * 1.0, office=NODES["office"].str.upper()).to_csv(tmp_path / "n.csv", index=False)
    found = fitted.predict(tmp_path / "e.csv", str(tmp_path / "n.csv"))
    assert found["id"].to_pylist() == NODES["id"].astype(str).tolist()
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=1e-6)


def test_it_prints_only_when_asked(capfd, monkeypatch):
    def printed(**options):
        edges, nodes = teams(40)
        model = gat.Predictor(label="hint", features="none", **TINY | {"epochs": 1}, **options)
        model.fit(edges, nodes.assign(day=np.arange(40))).predict(edges, nodes.assign(day=np.arange(40)))
        return capfd.readouterr()

    monkeypatch.setattr(progress, "PLAIN_LINE_SECONDS", 0)
    monkeypatch.setenv("FORCE_COLOR", "1")  # as in a notebook
    assert printed(time="day", progress=False) == ("", "")
    said = printed(time="day", verbose=True)
    assert "Times: train from 0 to 23; validation from 24 to 31; test from 32 to 39." in said.out
    assert "seed 0, with the graph  1/1" in said.err
    assert "\x1b" not in said.err


def test_the_summary_keeps_the_users_text_as_text(fitted, tmp_path):
    assert "without the graph" in repr(fitted)
    assert f"{fitted.scores['roc_auc']:.3f}" in fitted._repr_html_()
    fitted.save(tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_bytes())
    manifest["predictor"]["results"]["title"] = "<b>\x1b[2J"
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    (tmp_path / "private" / "notes.json").write_text('["<script>"]')
    loaded = gat.Predictor.load(tmp_path)
    assert "<b>" not in loaded._repr_html_() and "&lt;script&gt;" in loaded._repr_html_()
    assert "\x1b" not in repr(loaded)


def test_a_saved_folder_is_that_of_the_commands_and_can_be_shared(fitted, gat_command, tmp_path):
    fitted.save("model")
    outside = b"".join(
        path.read_bytes() for path in (tmp_path / "model").iterdir() if path.suffix in (".json", ".html")
    )
    assert not any(f'"{name}"'.encode() in outside or f"'{name}'".encode() in outside for name in NODES["id"])
    assert {path.name for path in (tmp_path / "model").iterdir()} == {
        "run.json",
        "model.keras",
        "served.npz",
        "report.html",
        "private",
    }
    assert gat.Predictor.load("model").split.to_pandas().equals(fitted.split)

    shutil.rmtree("model/private")
    loaded = gat.Predictor.load("model")
    assert (loaded.scores, loaded.baselines, loaded.split) == (fitted.scores, fitted.baselines, None)
    EDGES.to_parquet("e.parquet")
    NODES.to_parquet("n.parquet")
    gat_command("predict model --edges e.parquet --nodes n.parquet --out p.parquet")
    shutil.rmtree("model")
    pd.testing.assert_frame_equal(pyarrow.parquet.read_table("p.parquet").to_pandas(), loaded.predict(EDGES, NODES))


def test_saving_replaces_nothing_unasked(fitted, tmp_path):
    fitted.save(tmp_path)
    with pytest.raises(InputError, match="overwrite=True"):
        fitted.save(tmp_path)
    (tmp_path / "model-this-graph.keras").write_bytes(b"of the model before")
    fitted.save(tmp_path, overwrite=True)
    assert not (tmp_path / "model-this-graph.keras").exists()
    (tmp_path / "seed-0").mkdir()
    with pytest.raises(InputError, match="checkpoints"):
        fitted.save(tmp_path, overwrite=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out model/model.keras", "a part of the run"),
        ("--out model/private/predictions.csv", "a part of the run"),
        ("--out parts/more.parquet", "input"),
        ("--out p.csv --embeddings p.csv", "two outputs"),
        ("--out p.json", "json"),
        ("--top 3", "trained with --label, so it does not take --top"),
    ],
)
def test_the_command_replaces_no_input_and_no_part_of_the_model(fitted, gat_command, tmp_path, flags, message):
    fitted.save("model")
    (tmp_path / "parts").mkdir()
    EDGES.to_parquet("parts/0.parquet")
    NODES.to_csv("n.csv", index=False)
    with pytest.raises(SystemExit, match=message):
        gat_command(f"predict model --edges parts --nodes n.csv {flags}")


def test_a_terminal_gets_no_escape_codes(fitted, gat_command, capsys, monkeypatch):
    fitted.save("model")
    NODES.assign(id=[*NODES["id"][:-1], "\x1b[2J"]).to_csv("n.csv", index=False)
    EDGES[:9].to_csv("e.csv", index=False)
    monkeypatch.setattr(cli.sys.stdout, "isatty", lambda: True)
    gat_command("predict model --edges e.csv --nodes n.csv")
    said = capsys.readouterr()
    assert "\\x1b[2J," in said.out
    assert "\x1b" not in said.out + said.err


@pytest.mark.backend
def test_a_few_nodes_get_what_the_whole_graph_gives_them(fitted):
    loaded = fitted.on(edges=EDGES, nodes=NODES)
    whole = loaded.predict(probabilities=True).set_index("id")
    asked = [[1003], [1119, 1000, 1119], NODES["id"], [], "1007", np.array([1005.0])]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda ids: loaded.predict(ids=ids, probabilities=True), asked))
    assert [table["id"].tolist() for table in found] == [np.array(ids, int).reshape(-1).tolist() for ids in asked]
    for table in found:
        np.testing.assert_allclose(chances(table), chances(whole.loc[table["id"].astype(int)]), atol=1e-5)
    with pytest.raises(InputError, match="No node has the id '7'"):
        loaded.predict(ids=[1000, 7])


def test_added_rows_give_what_all_rows_together_do(fitted, tmp_path):
    is_old = (EDGES < 1100).all(axis=1)
    EDGES[is_old].to_csv(tmp_path / "e.csv", index=False)
    loaded = fitted.on(edges=tmp_path / "e.csv", nodes=NODES[:100])
    (tmp_path / "e.csv").unlink()
    before = loaded.predict(ids=[1099], probabilities=True)
    for refused, message in [({"edges": EDGES}, "drop_unknown=True"), ({"nodes": NODES[99:]}, "'1099'")]:
        with pytest.raises(InputError, match=message):
            loaded.add(**refused)
    assert loaded.predict(ids=[1099], probabilities=True).equals(before)

    loaded.add(nodes=NODES[100:101]).add(nodes=NODES[101:], edges=EDGES[~is_old][:5]).add(edges=EDGES[~is_old][5:])
    whole = fitted.predict(EDGES, NODES, probabilities=True)
    np.testing.assert_allclose(
        chances(loaded.predict(ids=NODES["id"][90:], probabilities=True)), chances(whole[90:]), atol=1e-5
    )


def test_an_explanation_holds_the_whole_graphs_attention(fitted):
    found = fitted.explain(EDGES, NODES, node=1003, top=2)
    neighbours = {*EDGES.query("source == 1003")["target"], *EDGES.query("target == 1003")["source"]}
    assert (set(found.edges["source"]), set(found.edges["target"])) == (neighbours, {1003})
    assert found.edges["attention"].sum() == pytest.approx(1)
    whole = fitted.predict(EDGES, NODES).iloc[3]
    assert found.prediction["confidence"][0] == pytest.approx(whole["confidence"], abs=1e-5)
    assert str(found).startswith(f"1003: team is predicted as {whole['prediction']}")
    assert set(map(str, neighbours)) <= {text.get_text() for text in found.figure().axes[0].texts}


@pytest.mark.slow
def test_folds_test_each_labelled_row_once(tmp_path):
    predictor = gat.Predictor(label="team", features="none", folds=3, out=tmp_path / "run", **TINY).fit(EDGES, NODES)
    tested = predictor.held_out
    assert sorted(tested["id"]) == NODES.dropna()["id"].tolist()
    by_fold = (tested["label"] == tested["prediction"]).groupby(tested["fold"]).mean()
    assert [run["test"]["accuracy"] for run in predictor.runs] == pytest.approx(by_fold.tolist())
    assert (predictor.scores["accuracy"], predictor.deviations["accuracy"]) == pytest.approx(
        (by_fold.mean(), by_fold.std())
    )
    assert set(predictor.split.query("split == 'test'")["id"]) == set(tested.query("fold == 1")["id"])
    assert [
        path for path in (tmp_path / "run").rglob("*.csv") if "private" not in path.parts and path.name != "log.csv"
    ] == []

    again = gat.Predictor(out=tmp_path / "run", resume=True).fit(EDGES, NODES)
    assert again.scores == predictor.scores


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gat.Predictor(lable="team"), "no keyword `lable`. Did you mean `label`"),
        (lambda: gat.Predictor(epochs="3"), "`epochs` must be a whole number"),
        (lambda: gat.Predictor(links="no"), "`links` must be True or False"),
        (lambda: gat.Predictor(attention="soft"), "one of 'gat', 'gatv2', 'dot'"),
        (lambda: gat.Predictor(edges=EDGES), "Give the tables to `fit`"),
        (lambda: gat.Predictor(label="team").predict(EDGES), "no model yet"),
        (lambda: gat.Predictor(label="team", dropout=1).fit(EDGES, NODES), "`dropout` must be"),
        (
            lambda: gat.Predictor().fit(EDGES, NODES),
            "with `label`. For edges, give `edge_label`, `links=True` or `events=True`",
        ),
        (lambda: gat.Predictor(label="team").fit(EDGES, 7), "Cannot read the table 'nodes'"),
        (lambda: gat.Predictor(label="team", minutes=1, folds=2).fit(EDGES, NODES), "Drop one of them"),
    ],
)
def test_errors_speak_of_keywords(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("flags", "python"),
    [
        ("Add --no-header.", "Add `header=False`."),
        ("Give --split random, or --time.", "Give `split='random'`, or `time`."),
        ("add --missing='N/A'. If", "add `missing='N/A'`. If"),
        ("add --missing=-1.", "add `missing='-1'`."),
        ("with `--decimal .` or `--decimal ,`.", "with `decimal='.'` or `decimal=','`."),
        ("Add `--date-format %m.%Y` or so.", "Add `date_format='%m.%Y'` or so."),
        ("'--label' is no id. --drop-unknown helps.", "'--label' is no id. `drop_unknown=True` helps."),
        ("Continue it with: gat train --resume --out a", "Continue it with: gat train --resume --out a"),
    ],
)
def test_flags_are_reworded_but_commands_and_the_users_text_are_not(flags, python):
    with pytest.raises(InputError) as raised, keywords.in_keywords():
        raise InputError(flags)
    assert (str(raised.value), raised.value.with_flags) == (python, flags)
