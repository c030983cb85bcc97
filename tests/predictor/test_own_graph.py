"""`gat train`, `predict` and `explain`, and the pictures."""

import csv
import io
import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from sklearn import metrics

from gat import Graph, cli, plots
from gat.errors import InputError
from gat.models import GraphAttentionNetworkTransductive
from gat.predictor import objective, scoring, tuning
from gat.runs.checkpoint import Checkpoint
from gat.runs.scores import by_name
from gat.runs.search import Search
from gat.system import hardware
from gat.tables.targets import Target
from tests.helpers import assert_close, normal, random_edges

SAVED = Path(__file__).parents[1] / "saved" / "train"
SMALL = ["--layers", 2, "--heads", 1, "--units", 8, "--epochs", 60, "--learning-rate", 0.03, "--dropout", 0.1]
TABLES = ["--edges", "edges.csv", "--nodes", "nodes.csv"]


@pytest.fixture
def gat(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        cli.main(list(map(str, arguments)))
        return capsys.readouterr()

    return run


def write(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def write_teams(seed=0, prefix="n"):
    """Two communities, with a feature that hints at each. Every tenth node lacks its labels."""
    graph, random = nx.planted_partition_graph(2, 100, 0.1, 0.004, seed=seed), np.random.default_rng(seed)
    teams = ["=red", "$blue_{$"]
    rows = [("id", "hint", "team", "pay", "red")]
    for node in graph:
        hint = round(node // 100 + random.normal(), 3)
        labels = (teams[node // 100], 5000 + 100 * hint, "yes" if node < 100 else "no") if node % 10 else ("",) * 3
        rows.append((f"{prefix}{node}", hint, *labels))
    write("nodes.csv", rows)
    write("edges.csv", [("a", "b"), *((f"{prefix}{a}", f"{prefix}{b}") for a, b in graph.edges)])
    return rows


def records(text):
    return {row["id"]: row for row in csv.DictReader(io.StringIO(text))}


def accuracy(text, column="prediction"):
    return np.mean([(row[column] == "'=red") == (int(name[1:]) < 100) for name, row in records(text).items()])


@pytest.mark.backend
@pytest.mark.floors
def test_train_predict_and_explain(gat, drawn):
    write_teams()
    said = gat(
        "train", *TABLES, "--label", "Team", "--features", "hint", "--out", "run", "--json", "r.json", *SMALL
    ).out
    record = json.loads(Path("r.json").read_bytes())
    assert said.startswith("Read 200 nodes")
    assert record["nodes"] == {"train": 108, "validation": 36, "test": 36}
    assert record["mean"]["accuracy"] > 0.88 > record["references"]["test"]["trees without the graph"]["accuracy"]

    printed, stored = gat("predict", "run", *TABLES).out, records(Path("run/private/predictions.csv").read_text())
    assert list(stored) == [f"n{node}" for node in range(0, 200, 10)]
    assert stored.items() <= records(printed).items()

    shutil.move("run", "moved")
    for seed in (3, 2, 1):  # new graphs, whose communities differ by chance in their degrees
        write("nodes.csv", [(hint, name) for name, hint, *_ in write_teams(seed, prefix="m")])
        assert accuracy(gat("predict", "moved", *TABLES).out) > 0.88

    said = gat(
        "explain", "moved", *TABLES, "--node", "m3", "--top", 99, "--entropy", "h.png", "--embeddings", "z.png"
    ).out
    listed = [
        [cell.strip() for cell in line.split("│")]
        for line in said.partition("attended to")[2].splitlines()
        if line.startswith("│")
    ]
    assert len(drawn("moved/private/reasons-m3.png").axes) == 2
    neighbours = nx.planted_partition_graph(2, 100, 0.1, 0.004, seed=1)[3]
    assert {row[1] for row in listed} == {f"m{node}" for node in neighbours}
    assert sum(float(row[2]) for row in listed) == pytest.approx(1, abs=0.01)
    written = {text.get_text() for text in drawn("moved/private/explain-m3.png").axes[0].texts}
    assert {row[1] for row in listed[:10]} <= written
    assert [len(axes.patches) for axes in drawn("h.png").axes] == [1, 1]  # a box for each layer's one head
    assert sum(len(dots.get_offsets()) for dots in drawn("z.png").axes[0].collections) == 200


@pytest.mark.slow
def test_an_interrupted_training_resumes_to_the_same_end(gat, monkeypatch):
    rows = write_teams()
    flags = ["train", *TABLES, "--label", "team", "--features", "none", "--layers", 1, *SMALL, "--epochs", 6]
    save, saves = Checkpoint.on_epoch_end, []

    def interrupted(checkpoint, epoch, logs):
        save(checkpoint, epoch, logs)
        saves.append((checkpoint.folder.name, epoch))
        if saves[-1] == ("with-positions", 2):
            raise KeyboardInterrupt

    gat(*flags, "--out", "whole", "--json", "whole.json")
    monkeypatch.setattr(Checkpoint, "on_epoch_end", interrupted)
    with pytest.raises(SystemExit):
        gat(*flags, "--out", "parts", "--checkpoint-seconds", 0)
    with pytest.raises(SystemExit, match="Continue it with: gat train --resume --out parts"):
        gat("predict", "parts", *TABLES)
    write("other.csv", [rows[0], *reversed(rows[1:])])
    with pytest.raises(SystemExit, match="tables have changed"):
        gat("train", "--resume", "--out", "parts", "--nodes", "other.csv")

    saves.clear()
    gat("train", "--resume", "--out", "parts", "--label", "team", "--json", "parts.json")
    assert saves == [("with-positions", epoch) for epoch in (3, 4, 5)]
    whole, parts = (json.loads(Path(f"{name}.json").read_bytes()) for name in ("whole", "parts"))
    assert (parts["mean"], parts["references"]) == (whole["mean"], whole["references"])
    assert Path("parts/private/predictions.csv").read_text() == Path("whole/private/predictions.csv").read_text()
    whole, parts = (json.loads(Path(name, "run.json").read_bytes())["predictor"] for name in ("whole", "parts"))
    for each in (*whole["results"]["runs"], *parts["results"]["runs"]):
        del each["seconds"], each["epoch_seconds"]
    assert parts == whole


@pytest.mark.slow
def test_several_labels_of_both_kinds(gat):
    rows = write_teams()
    gat(
        "train",
        *TABLES,
        "--label",
        "team",
        "pay",
        "--label",
        "red",
        "--features",
        "hint",
        "--out",
        "run",
        "--json",
        "r.json",
        *SMALL,
    )
    record = json.loads(Path("r.json").read_bytes())
    assert record["mean"]["mae"] < 0.4 * record["references"]["test"]["commonest class or median"]["mae"]
    printed = gat("predict", "run", *TABLES).out
    assert accuracy(printed, "team_prediction") > 0.85
    errors = [abs(float(records(printed)[name]["pay_prediction"]) - 5000 - 100 * hint) for name, hint, *_ in rows[1:]]
    assert np.mean(errors) < 40


@pytest.mark.slow
def test_a_graph_without_features_is_learned_from_its_structure(gat):
    write_teams()
    gat("train", *TABLES, "--label", "team", "--features", "none", "--out", "run", *SMALL)
    with Path("edges.csv").open("a") as stream:
        stream.write("n200,n150\nn200,n151\n")
    grown = gat("predict", "run", "--edges", "edges.csv")
    assert accuracy(grown.out) > 0.9
    assert "n200" in records(grown.out)
    assert "do not apply" not in grown.err
    write_teams(seed=1)
    assert "positions in that graph do not apply" in gat("predict", "run", *TABLES).err


@pytest.mark.backend
def test_a_released_folder_predicts_the_same(gat):
    printed = records(gat("predict", SAVED, "--edges", SAVED / "edges.csv", "--nodes", SAVED / "nodes.csv").out)
    for name, row in records((SAVED / "predictions.csv").read_text()).items():
        assert printed[name]["prediction"] == row["prediction"]
        assert float(printed[name]["confidence"]) == pytest.approx(float(row["confidence"]), abs=2e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", *TABLES], "with --label"),
        (["train", *TABLES, "--label", "team", "--out", "run"], "already holds"),
        (["train", "--resume", "--out", "run"], "finished, and kept no checkpoints"),
        (["train", *TABLES, "--label", "team", "--json", "nodes.csv"], "is an input"),
        (["train", *TABLES, "--label", "team", "--dropout", 1], "less than 1"),
        (["predict", "nowhere", *TABLES], "finished `gat train`"),
        (["predict", "run", "--edges", "edges.csv"], "needs 'hint'"),
        (["predict", "run", *TABLES, "--out", "edges.csv"], "is an input"),
        (["explain", "run", *TABLES, "--node", "nobody"], "No node has the id 'nobody'"),
    ],
)
def test_bad_input_gets_a_message(gat, arguments, message):
    write_teams()
    shutil.copytree(SAVED, "run")
    with pytest.raises(SystemExit, match=message):
        gat(*arguments)


def test_a_newer_or_damaged_folder_is_named(gat):
    write_teams()
    shutil.copytree(SAVED, "run")
    Path("run/model.keras").write_bytes(b"PK")
    with pytest.raises(SystemExit, match="damaged"):
        gat("predict", "run", *TABLES)
    Path("run/run.json").write_text(json.dumps(json.loads((SAVED / "run.json").read_bytes()) | {"format": 4}))
    with pytest.raises(SystemExit, match="newer release"):
        gat("predict", "run", *TABLES)


@pytest.mark.backend
def test_the_loss_and_scores_skip_missing_labels():
    targets = [Target("a", ["no", "yes"]), Target("n", None, 10.0, 2.0), Target("b", ["0", "1"])]
    labels = np.array([[1, 11, np.nan], [0, np.nan, 1]])
    outputs = np.array([[0, np.log(3), 3.5, 9, -9], [0, 0.1, 100, 0, np.log(4)]], np.float32)
    expected = [-np.log(0.75) + (2 * 3 - 1), np.log(1 + np.exp(0.1)) - np.log(0.8)]
    assert_close(objective.loss(targets)(objective.as_goals(labels, targets), outputs), np.array(expected) / 3)
    scores = by_name(scoring.scores(objective.decode(outputs, targets), labels, targets))
    assert [scores[name] for name in ("accuracy", "micro_f1", "mae")] == pytest.approx([(0.5 + 1) / 2, 0.8, 6])


@pytest.mark.backend
def test_a_trace_is_what_the_layers_return(implementation):
    x, graph = normal(9, 4), Graph.from_edges(random_edges(9, 20), 9, self_loops=True)
    model = GraphAttentionNetworkTransductive(3, implementation=implementation)
    trace = plots.trace(model, (x, graph))
    for layer, attention, output in zip(model.attention_layers, *trace, strict=True):
        x, alpha = layer((x, graph), return_attention_scores=True)
        assert_close(attention, alpha)
        assert_close(output, x)


@pytest.mark.floors
def test_the_pictures_show_their_numbers():
    edges, attention = [[1, 0], [2, 0], [0, 0], [3, 1]], np.array([0.1, 0.6, 0.3, 1.0])
    assert plots.entropy(edges, attention)[0, 0] == pytest.approx(0.8979 / np.log(3), abs=1e-4)
    figure = plots.neighbourhood(edges, attention, "a", names="abcd", labels=["x", "y", "x", "y"])
    assert {text.get_text() for text in figure.axes[0].texts} == {"", "0.1", "0.6", "b", "c", "d"}
    widths = [text.arrow_patch.get_linewidth() for text in figure.axes[0].texts if not text.get_text()]
    assert widths[0] > 4 * widths[1]
    assert "0.3 on itself" in figure.get_suptitle()
    assert "0 neighbours" in plots.neighbourhood(edges, attention, 3).get_suptitle()

    flat = normal(20, 2)
    drawn = plots.embeddings(flat @ np.linalg.qr(normal(5, 2))[0].T).axes[0].collections[0].get_offsets()
    assert_close(np.linalg.norm(drawn - drawn[0], axis=1), np.linalg.norm(flat - flat[0], axis=1))
    with pytest.raises(InputError, match="with its self-loops"):
        plots.strongest_edges(edges, attention[:3], 0)


@pytest.mark.slow
def test_typed_edges(gat):
    """A node's class is that of its friends and not of its foes, and nothing else tells the two apart."""
    random = np.random.default_rng(0)
    pairs = random.integers(200, size=(900, 2))
    rows = [(f"n{a}", "friend" if (a < 100) == (b < 100) else "foe", f"n{b}") for a, b in pairs]
    write_teams()
    write("edges.csv", [("from", "kind", "to"), *rows])
    gat("train", *TABLES, "--label", "team", "--features", "hint", "--relation", "kind", "--out", "run", *SMALL)
    assert accuracy(gat("predict", "run", *TABLES).out) > 0.9
    write("edges.csv", [("from", "kind", "to"), *(row for row in rows if row[1] == "friend")])
    said = gat("explain", "run", *TABLES, "--node", "n1")
    assert "friend" in said.out
    assert "foe" not in said.out
    assert "far fewer neighbours" in said.err
    write("edges.csv", [("from", "kind", "to"), ("n1", "cousin", "n2")])
    with pytest.raises(SystemExit, match="not seen the relations 'cousin'"):
        gat("predict", "run", *TABLES)


def table(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text())))


@pytest.mark.slow
def test_users_and_films_with_a_split_that_can_be_rescored(gat):
    """A user's label is the sign of the stars that they give, which only the edges' column shows."""
    random = np.random.default_rng(0)
    happy, parts = random.integers(2, size=120), ["train", "train", "val", "test"] * 30
    write("users.csv", [("user_id", "happy", "part"), *zip(range(120), happy, parts, strict=True)])
    ratings = [(user, random.integers(20), 4 * happy[user] + random.normal()) for user in [*range(120)] * 3]
    write("ratings.csv", [("user_id", "film_id", "stars"), *ratings])
    tables = ["--edges", "ratings.csv", "--nodes", "users.csv"]
    flags = ["--bipartite", "--label", "happy", "--split", "part", "--out", "run", "--json", "r.json"]
    gat("train", *tables, *flags, *SMALL, "--layers", 1, "--implementation", "portable")
    record, tested = json.loads(Path("r.json").read_bytes()), table("run/private/held-out.csv")[1::2]
    assert record["mean"]["roc_auc"] > 0.95
    assert [row["split"] for row in table("run/private/split.csv")] == ["train", "train", "validation", "test"] * 30

    predicted = records(gat("predict", *tables, "run", "--probabilities", "--embeddings", "z.csv").out)
    chances = [float(predicted[row["id"]]["probability_1"]) for row in tested]
    assert chances == pytest.approx([float(row["probability_1"]) for row in tested], abs=1e-4)
    assert metrics.roc_auc_score(happy[3::4], chances) == pytest.approx(record["mean"]["roc_auc"])
    assert len(predicted) == 120
    assert [(len(row), row["type"]) for row in table("z.csv")] == [(10, "users")] * 120 + [(10, "film")] * 20
    assert "film:" in gat("explain", "run", *tables, "--node", 3).out


def test_random_labels_score_at_chance_by_time_on_a_sampled_graph(gat):
    random = np.random.default_rng(0)
    write("nodes.csv", [("id", "day", "coin"), *((f"n{n}", n // 3, random.integers(2)) for n in range(1500))])
    write("edges.csv", [("a", "b"), *((f"n{a}", f"n{b}") for a, b in random.integers(1500, size=(6000, 2)))])
    flags = ["--label", "coin", "--time", "day", "--memory", 1e-4, "--out", "run", "--json", "r.json"]
    said = gat("train", *TABLES, *flags, *SMALL, "--layers", 1, "--epochs", 10).out
    record = json.loads(Path("r.json").read_bytes())
    assert "so it is sampled: --fanout 15" in said
    assert record["features"] == []
    assert record["mean"]["roc_auc"] == pytest.approx(0.5, abs=0.1)
    assert [row["split"] for row in table("run/private/split.csv")] == ["train"] * 900 + ["validation"] * 300 + [
        "test"
    ] * 300


@pytest.mark.slow
def test_the_search_keeps_the_shape_that_validates_best(gat, monkeypatch):
    write_teams()
    monkeypatch.setattr(tuning, "SPACE", {"layers": (1, 2), "units": (2, 16)})
    flags = ["--label", "team", "--features", "hint", "--layers", 1, "--epochs", 5, "--implementation", "portable"]
    save = Search.save

    def save_and_stop(search):
        save(search)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Search, "save", save_and_stop)
        gat("train", *TABLES, *flags, "--minutes", 30, "--out", "run")
    said = gat("train", "--resume", "--out", "run", "--implementation", "portable", "--json", "r.json").out
    assert "trial 2," in said and "trial 1," not in said
    record = json.loads(Path("r.json").read_bytes())
    losses = {
        each["changes"].get("units", 16): float(each["outcome"].split()[-1]) for each in record["search"]["trials"]
    }
    assert losses.keys() == {2, 16}
    assert (record["settings"]["layers"], record["settings"]["units"]) == (1, min(losses, key=losses.get))
    assert "trial" not in gat("train", "--resume", "--out", "run", "--implementation", "portable").out
