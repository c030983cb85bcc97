"""Several tables as one graph, splits, scores, and the formats that people save tables in."""

import dataclasses
import datetime
import itertools
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from gat import plots
from gat.datasets import load_tables
from gat.errors import InputError
from gat.predictor import objective, scoring
from gat.predictor.inputs.nodes import NodeGraph
from gat.runs.scores import by_name
from gat.tables import encoder, features, giveaways
from gat.tables.choosing import Choice
from gat.tables.encoded import Plan, Training
from gat.tables.encoder import as_dense
from gat.tables.labels import Labels
from gat.tables.linking import link
from gat.tables.meaning import Interpreter
from gat.tables.node_labels import LabelledNodes
from gat.tables.reading import Reading
from gat.tables.splits import SHARES, Splitter, Splitting, as_masks
from gat.tables.table import read_table
from gat.tables.targets import Target

USERS, FILMS = "userId,age\n1,20\n2,40\n3,60\n", "filmId,genres\n1,Comedy|Drama\n2,Drama\n3,Comedy\n4,\n"
RATINGS = "userId,filmId,stars\n1,1,5\n2,1,3\n3,2,1\n"


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encoded(edges, nodes, directed=False, bipartite=False, plan=None):
    for name, text in (edges | nodes).items():
        Path(name).write_text(text)
    linked = link([*map(Path, edges)], [*map(Path, nodes)], Reading(), directed, bipartite, (), plan and plan.layout)
    return (plan or Plan.choose(linked, Choice.of(linked.tables, None, (), ()), Training.on_all(linked))[0]).encode(
        linked
    )


def named_pairs(tables):
    return [tuple(tables.linked.names[node] for node in pair) for pair in tables.pairs]


def rows_of(text):
    Path("t.csv").write_text(text)
    return Interpreter(read_table(Path("t.csv"), Reading()))


@pytest.mark.parametrize("order", [1, -1])
def test_user_1_is_not_film_1(order):
    nodes = dict([("users.csv", USERS), ("films.csv", FILMS)][::order])
    tables = encoded({"ratings.csv": RATINGS}, nodes)
    assert named_pairs(tables) == [("users:1", "films:1"), ("users:2", "films:1"), ("users:3", "films:2")]
    assert as_dense(tables.features_of([*nodes].index("films.csv"))).tolist() == [[1, 1], [0, 1], [1, 0], [0, 0]]
    data = tables.graph()
    assert data.edge_features[:, 0] == pytest.approx([1.5**0.5, 0, -(1.5**0.5)] * 2)
    assert data.graph.edges[3:].tolist() == data.graph.edges[:3, ::-1].tolist()

    again = encoded({"ratings.csv": RATINGS}, dict(reversed(nodes.items())), plan=tables.plan)
    assert named_pairs(again) == named_pairs(tables)
    assert Plan.from_dict(dataclasses.asdict(tables.plan)) == tables.plan


@pytest.mark.parametrize(
    ("edges", "nodes", "bipartite", "expected"),
    [
        (RATINGS, {"films.csv": FILMS}, True, ("user:1", "films:1")),
        (RATINGS, {}, True, ("user:1", "film:1")),
        ("source,target\n4,1\n1,2\n", {"users.csv": USERS, "films.csv": FILMS}, False, ("films:4", "users:1")),
        ("source,target\na,b\nb,c\n", {"x.csv": "id\na\nc\n", "y.csv": "id\nb\n"}, False, ("x:a", "y:b")),
    ],
)
def test_each_end_finds_its_type(edges, nodes, bipartite, expected):
    assert named_pairs(encoded({"e.csv": edges}, nodes, bipartite=bipartite))[0] == expected


def test_further_edge_tables_are_relations():
    edges = {"ratings.csv": RATINGS, "cast.csv": "actor,film\n1,4\n"}
    tables = encoded(edges, {"users.csv": USERS, "films.csv": FILMS, "actors.csv": "id\n1\n2\n"}, directed=True)
    assert named_pairs(tables)[-1] == ("actors:1", "films:4")
    assert tables.graph().relations.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        ("source,target\n1,2\n2,1\n", {"things.csv": "id\n1\n2\n"}, "do not show which"),
        (RATINGS + "1,9,2\n", {"films.csv": FILMS}, "line 5: '9' in column 'filmId' is not an id of 'films'"),
    ],
)
def test_ends_that_fit_both_ways_or_neither_are_named(edges, nodes, message):
    with pytest.raises(InputError, match=message):
        encoded({"e.csv": edges}, nodes, bipartite=True)


@pytest.mark.floors
def test_a_workbook_or_another_encoding_gives_the_same_graph():
    rows = [("id", "height", "born"), ("Zoë", 1.625, "1990-01-31"), (7, 1.8, "2001-12-05"), ("a,b", "", "1970-03-02")]
    text = "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)
    for encoding in ("utf-8", "cp1252", "utf-16"):
        Path(f"n-{encoding}.csv").write_text(text, encoding)
        Path(f"e-{encoding}.csv").write_text("from,to\nZoë,7\n", encoding)
    book = openpyxl.Workbook()
    for row in [("Our people",), (), rows[0], *((a, b, datetime.date.fromisoformat(c)) for a, b, c in rows[1:])]:
        book.active.append(row)
    book.create_sheet("Notes").append(["not this"])
    book.save("n.xlsx")

    clean = load_tables("e-utf-8.csv", "n-utf-8.csv")
    others = [load_tables(f"e-{name}.csv", f"n-{name}.csv", encoding=name) for name in ("cp1252", "utf-16")]
    for data in (*others, sheet := load_tables("e-utf-8.csv", "n.xlsx")):
        assert data.node_names == ["Zoë", "7", "a,b"]
        np.testing.assert_array_equal(data.features, clean.features)
    assert any("and not 'Notes'" in note for note in sheet.graph_data["notes"])

    Path("cut.xlsx").write_bytes(Path("n.xlsx").read_bytes()[:-50])
    for arguments, message in [
        ({"edges": "cut.xlsx"}, "damaged"),
        ({"edges": "e-cp1252.csv"}, "name its --encoding"),
        ({"edges": "e-cp1252.csv", "encoding": "klingon"}, "no --encoding 'klingon'"),
    ]:
        with pytest.raises(InputError, match=message):
            load_tables(**arguments)


def test_a_users_own_split():
    words = ["Train"] * 8 + ["TEST", "test", ""]
    rows = rows_of("n,part\n" + "".join(f"1,{each}\n" for each in words))
    masks = as_masks(*Splitter.read(rows, Splitting(split="part")).deal(np.ones(11, bool), np.zeros(11), 0, SHARES))
    assert [mask.sum() for mask in masks.values()] == [6, 2, 2]
    assert np.flatnonzero(masks["test"]).tolist() == [8, 9]
    with pytest.raises(InputError, match="line 3: 'later' is no part"):
        Splitter.read(rows_of("n,part\n1,train\n1,later\n"), Splitting(split="part"))
    with pytest.raises(InputError, match="--date-format"):
        Splitter.read(rows_of("n,day\n1,01/02/2020\n1,03/04/2020\n"), Splitting(time="day"))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 9), min_size=5).filter(lambda times: len(set(times)) > 2))
def test_a_split_by_time_keeps_its_parts_in_order(times):
    times = np.array(times)
    masks = as_masks(*Splitter("rows", times=times).deal(times >= 0, 0 * times, 0, SHARES))
    assert (sum(masks.values()) == 1).all()
    assert all(times[a].max() < times[b].min() for a, b in itertools.pairwise(masks.values()))


def test_by_time_nothing_later_reaches_a_node():
    """Whatever happens after a time, the inputs of the nodes up to it stay the same."""
    random = np.random.default_rng(0)
    nodes = {"n.csv": "id,day\n" + "".join(f"n{node},{node}\n" for node in range(30))}
    rows = [(a, b, max(a, b) + delay) for a, b, delay in random.integers(0, [30, 30, 2], (200, 3))]

    def early_inputs(rows):
        tables = encoded({"e.csv": "from,to,day\n" + "".join(f"n{a},n{b},{day}\n" for a, b, day in rows)}, nodes)
        labelled = LabelledNodes(tables.linked, [], "auto", Splitting(time="day"), None, ())
        graph = NodeGraph(labelled.encode(labelled.training(np.arange(30) < 10))[0])
        edges = graph.data.graph.edges
        return sorted(edges[edges[:, 1] <= 15].tolist()), graph.counts[:16].tolist()

    assert early_inputs(rows) == early_inputs([row for row in rows if row[2] <= 15])
    assert len(early_inputs(rows)[0]) > 10


def test_only_a_column_that_restates_the_label_is_left_out():
    random = np.random.default_rng(0)
    stars, noise = random.integers(-10, 11, 400), random.normal(size=(2, 400))
    columns = {"bad": stars < 0, "size": noise[0], "stars": stars, "mood": np.where(stars < 0, "sad", "glad")}
    columns |= {
        "hint": stars + 6 * noise[1],
        "name": [f"n{row}" for row in range(400)],
        "copy": noise[0] + noise[1] / 3,
        "in_inches": np.exp(noise[0]).round(3),
    }
    rows = rows_of("\n".join(",".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)]))
    labels = Labels.read(rows, rows.table.columns[:2])
    used = features.choose(rows, rows.table.columns[2:], True, np.ones(400, bool), features.Limits(), False)[0]
    arguments = encoder.encode(rows, used), used, labels.values, labels.targets
    kept, said = giveaways.screened(*arguments, named=False)
    assert [each.column for each in kept] == ["hint", "name", "copy"]
    assert "Check that you will know 'copy'" in said[-1]
    assert giveaways.screened(*arguments, named=True)[0] == used


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 999), st.sampled_from([["no", "yes"], ["a", "b", "c"], None]))
def test_the_scores_are_those_of_scikit_learn(seed, classes):
    random, target = np.random.default_rng(seed), Target("y", classes)
    true = random.permutation(30) % target.width if classes else random.normal(size=30)
    prediction = objective.decode(random.integers(3, size=(30, target.width)), [target])  # with many ties
    values, chances = prediction.values[:, 0], prediction.probabilities[0]
    if classes:
        members, chances = np.eye(target.width)[true][:, target.is_yes_or_no :], chances[:, target.is_yes_or_no :]
        expected = {
            "accuracy": metrics.accuracy_score(true, values),
            "macro_f1": metrics.f1_score(true, values, average="macro"),
            "roc_auc": metrics.roc_auc_score(members, chances),
            "average_precision": metrics.average_precision_score(members, chances),
        }
    else:
        expected = {"rmse": metrics.mean_squared_error(true, values) ** 0.5, "r2": metrics.r2_score(true, values)}
        expected["mae"] = metrics.mean_absolute_error(true, values)
    assert by_name(scoring.scores(prediction, 1.0 * true[:, None], [target])) == pytest.approx(expected)


def test_a_picture_has_no_overlapping_labels_and_no_false_favourite():
    edges, names = [[leaf, 0] for leaf in range(1, 16)], [f"a rather long name {node}" for node in range(16)]
    figure = plots.neighbourhood(edges, np.arange(1, 16) / 120, names[0], names=names)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text()]
    assert len(boxes) == 30
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))

    figure = plots.neighbourhood(edges, np.linspace(0.06, 0.073, 15), 0, max_neighbours=5)
    assert figure.get_suptitle() == "Attention of 0 on 5 of its 15 neighbours is nearly uniform"
    assert len({text.arrow_patch.get_linewidth() for text in figure.axes[0].texts if not text.get_text()}) == 1
