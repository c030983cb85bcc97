"""`gat train`, `predict` and `explain` on molecules and on other whole graphs."""

import csv
import io
import json
import sys
from pathlib import Path

import keras
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gat import cli
from gat.datasets import load_smiles
from gat.errors import InputError
from gat.plots.whole import node_names
from gat.predictor.settings import Settings
from gat.predictor.training import JOB_TYPES
from gat.runs.settings import changed
from gat.system import hardware
from gat.tables.many_graphs import join_graphs
from gat.tables.molecules import read_molecules
from gat.tables.reading import Reading
from gat.tables.splits import as_masks

SMALL = ["--layers", 1, "--heads", 1, "--units", 8, "--optimizer", "adam", "--learning-rate", 0.03, "--out", "model"]
TABLES = ["--graphs", "graphs.csv", "--nodes", "nodes.csv", "--edges", "edges.csv"]


@pytest.fixture
def gat(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.setattr("gat.predictor.jobs.whole_graphs.padded_sizes", lambda _: 1)  # half the compiling
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        cli.main(list(map(str, arguments)))
        return capsys.readouterr()

    return run


@pytest.fixture
def rdkit():
    return pytest.importorskip("rdkit", reason="SMILES need the molecules extra")


def write(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def records(source):
    return list(csv.DictReader(io.StringIO(source.read_text() if isinstance(source, Path) else source)))


def refusal(gat, *arguments):
    with pytest.raises(SystemExit) as stopped:
        gat(*arguments)
    return str(stopped.value)


def prepared(**flags):
    settings = changed(Settings(), **flags)
    job = JOB_TYPES[settings.job](settings)
    return job.prepare(job.deal(0)[0], 0)


def write_molecules(count=300):
    """Chains on a ring. `size` needs the column `dose` too, `amine` has gaps, and `coin` is noise."""
    random = np.random.default_rng(0)
    rows = [("smiles", "size", "amine", "coin", "dose", "copy", "day")]
    for row in range(count):
        chain = "".join(random.choice(list("CCCNO"), random.integers(1, 7)))
        dose, amine = round(random.normal(), 2), ("yes" if "N" in chain else "no") if row % 5 else ""
        text = f"{chain}C%10{'C' * random.integers(1, 6)}{random.choice(['C', 'S', 'O', 'SS', 'CO', 'SCO', 'P'])}%10"
        size = len(chain) + 2 * dose
        rows.append((text, size, amine, random.integers(2), dose, size, count - row))
    rows[3:6] = [("C", 1, "no", 0, 0, 1, 0), ("C1CC", 1, "no", 0, 0, 1, 0), ("C#N.[Na+]", "", "yes", 1, 0, 0, 0)]
    write("molecules.csv", rows)
    return rows[1:]


@pytest.mark.backend
def test_molecules_from_table_to_picture(gat, drawn, rdkit):
    rows, table = write_molecules(), ["--molecules", "molecules.csv"]
    labels = ["--label", "size", "amine", "--features", "dose", "--serve", "network"]
    said = gat("train", *table, *labels, *SMALL, "--epochs", 20, "--json", "result.json").out
    assert "Row 4 (molecules.csv, line 5), 'C1CC', does not parse" in said
    assert "test; 1 that do not parse" in said
    assert "Copies stay in one part" in said
    result = json.loads(Path("result.json").read_bytes())
    assert result["features"] == ["dose"]
    assert result["mean"]["r2"] > 0.8
    assert result["mean"]["roc_auc"] > 0.9

    predicted = records(gat("predict", "model", *table, "--probabilities", "--embeddings", "vectors.csv").out)
    assert [each["smiles"] for each in predicted] == [row[0] for row in rows]
    assert [each["row"] for each in predicted if not each["size_prediction"]] == ["4"]
    assert set(list(predicted[3].values())[2:]) == {""}
    tested = [int(each["row"]) - 1 for each in records(Path("model/private/split.csv")) if each["split"] == "test"]
    errors = [float(predicted[row]["size_prediction"]) - rows[row][1] for row in tested if rows[row][1] != ""]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(result["mean"]["rmse"], abs=1e-3)

    # The embedding is what the head reads.
    vectors, head = records(Path("vectors.csv")), keras.saving.load_model("model/model.keras").readout
    assert vectors[3]["embedding_0"] == ""
    vector = np.array([list(vectors[0].values())[2:]], np.float32)
    logits = keras.ops.convert_to_numpy(head.readout(keras.ops.gelu(head.hidden(vector), approximate=True)))[0, 1:]
    assert 1 / (1 + np.exp(logits[0] - logits[1])) == pytest.approx(
        float(predicted[0]["amine_probability_yes"]), abs=1e-3
    )

    assert (
        f"size is predicted as {predicted[0]['size_prediction'][:3]}" in gat("explain", "model", *table, "--row", 1).out
    )
    (first,) = load_smiles([predicted[0]["smiles"]])
    atoms = [text.get_text() for text in drawn("model/private/explain-1.png").axes[0].texts]
    assert atoms == node_names(first)
    assert "attention has nothing to show" in gat("explain", "model", *table, "--row", 3).out
    assert "'C1CC', is not a SMILES" in refusal(gat, "explain", "model", *table, "--row", 4)
    assert "from 1 to 300" in refusal(gat, "explain", "model", *table, "--row", 301)

    manifest = json.loads(Path("model/run.json").read_bytes())
    manifest["predictor"]["rdkit"]["sums"][-1] += 0.5
    Path("model/run.json").write_text(json.dumps(manifest))
    write("new.csv", [("dose", "smiles"), (0, "C")])
    done = gat("predict", "model", "--molecules", "new.csv")
    assert f"pip install rdkit=={rdkit.__version__}" in done.err
    assert float(records(done.out)[0]["size_prediction"]) == pytest.approx(
        float(predicted[2]["size_prediction"]), abs=1e-3
    )


def test_random_labels_of_molecules_score_at_chance(gat, rdkit):
    rows = write_molecules(500)
    write(
        "coins.csv",
        [("smiles", "coin", "part"), *((r[0], r[3], "test" if n >= 150 else "train") for n, r in enumerate(rows))],
    )
    gat(
        "train",
        "--molecules",
        "coins.csv",
        "--label",
        "coin",
        "--split",
        "part",
        *SMALL,
        "--epochs",
        30,
        "--json",
        "r.json",
    )
    result = json.loads(Path("r.json").read_bytes())
    assert result["molecules"]["test"] == 350
    assert result["mean"]["roc_auc"] == pytest.approx(0.5, abs=0.1)


def test_splits_and_notes_of_molecules(gat, rdkit):
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    rows, flags = write_molecules(), {"molecules": Path("molecules.csv"), "label": [["size"]]}
    job = prepared(**flags, split="scaffold")
    parts = [{MurckoScaffoldSmiles(rows[row][0]) for row in np.flatnonzero(m)} for m in as_masks(job.parts).values()]
    assert sum(map(len, parts)) == len(set().union(*parts))
    assert job.feature_columns == []
    np.testing.assert_array_equal(
        job.graph_inputs.graphs[0].graph_features, load_smiles([rows[0][0]])[0].graph_features
    )

    job = prepared(**flags, time="day", features=[["copy"]])
    days = [[rows[row][6] for row in np.flatnonzero(mask)] for mask in as_masks(job.parts).values()]
    assert max(days[0]) < min(days[1]) <= max(days[1]) < min(days[2])
    assert any("will know 'copy'" in note for note in job.notes)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label", "size", "--smiles", "amine"], "No cell in column 'amine'"),
        (["--label", "smiles"], "holds the SMILES"),
        (["--label", "size", "--features", "smiles"], "holds the SMILES"),
        (["--label", "size", "--ignore", "dose"], "Drop --ignore"),
    ],
)
def test_bad_flags_for_molecules(gat, rdkit, flags, message):
    write_molecules(20)
    assert message in refusal(gat, "train", "--molecules", "molecules.csv", *flags, "--out", "model")


@pytest.mark.parametrize(
    "text",
    [
        "smiles\n{}\n{}\n{}\n",
        "y,SMILES\n1,{}\n\n2,{}\n3,{}\n",
        "canonical_smiles\ty\n{}\t1\n{}\t2\n{}\t3",
        '"smiles"\r\n"{}"\r\n{}\r\n{}',
    ],
)
def test_the_signs_in_smiles_part_no_cells(tmp_path, text):
    cells = ["C#CC%10CC%10 |r|", "[Na+].[Cl-] |f:0.1|", "C/C=C\\N"]
    (tmp_path / "m.csv").write_text(text.format(*cells))
    assert read_molecules(tmp_path / "m.csv", None, Reading())[1].cells.to_pylist() == cells


def write_graphs(count=300):
    """Paths. `mixed` is whether a red node touches a blue one, which no count of nodes tells."""
    random = np.random.default_rng(0)
    graphs, nodes, edges = (
        [("graph", "mixed", "coin")],
        [("graph", "id", "colour", "leak")],
        [("graph", "a", "b", "length")],
    )
    for number in range(count):
        colours = random.permutation(["red", "blue", *["grey"] * random.integers(1, 4)]).tolist()
        mixed = int(abs(colours.index("red") - colours.index("blue")) == 1)
        graphs.append((f"g{number}", mixed if number else "", random.integers(2)))
        nodes += [(f"g{number}", node, colour, mixed) for node, colour in enumerate(colours)]
        edges += [(f"g{number}", node, node + 1, round(random.random(), 2)) for node in range(len(colours) - 1)]
    for name, rows in {"graphs": [*graphs, ("hollow", 1, 1)], "nodes": nodes, "edges": edges}.items():
        write(f"{name}.csv", rows)
    return graphs[1:]


@pytest.mark.slow
def test_graphs_from_tables_to_picture(gat, drawn, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit.Chem", None)  # these need no extra
    rows = write_graphs()
    flags = ["--graph-id", "graph", "--label", "mixed", "--ignore", "leak", "coin", "--epochs", 25]
    said = gat("train", *TABLES, *flags, *SMALL, "--json", "result.json").out
    assert "Graphs without a node are left out: 'hollow'" in said
    assert "The best baseline, boosted trees" in said
    result = json.loads(Path("result.json").read_bytes())
    assert (result["features"], result["mean"]["roc_auc"]) == (["colour", "length"], pytest.approx(1, abs=0.03))
    assert [each["id"] for each in records(Path("model/private/predictions.csv"))] == ["g0"]

    write("graphs.csv", [("graph",), ("hollow",), *((row[0],) for row in rows[:0:-1])])
    assert "'g0' is not an id" in refusal(gat, "predict", "model", *TABLES)
    predicted = {
        each["id"]: each["prediction"] for each in records(gat("predict", "model", *TABLES, "--drop-unknown").out)
    }
    assert (list(predicted)[:2], predicted["hollow"]) == (["hollow", "g299"], "")
    assert np.mean([predicted[row[0]] == str(row[1]) for row in rows[1:]]) > 0.95

    explain = ["explain", "model", *TABLES, "--drop-unknown", "--graph"]
    assert f"mixed is predicted as {predicted['g7']}" in gat(*explain, "g7", "--embeddings", "nodes.png").out
    picture = drawn("model/private/explain-g7.png")
    assert f"mixed is predicted as {predicted['g7']}" in picture.get_suptitle()
    size = sum("g7" in row.values() for row in records(Path("nodes.csv")))
    assert len(picture.axes[0].collections[-1].get_offsets()) == size > 0
    monkeypatch.setattr("gat.plots.whole.MAX_NODES", 2)
    assert "so only those around" in gat(*explain, "g7").out
    assert "has no node" in refusal(gat, *explain, "hollow")
    assert "No graph has the id 'g0'" in refusal(gat, *explain, "g0")


@pytest.mark.slow
def test_random_labels_of_graphs_score_at_chance(gat):
    rows = write_graphs(500)
    write(
        "graphs.csv",
        [("id", "coin", "part"), *((r[0], r[2], "test" if n >= 150 else "train") for n, r in enumerate(rows))],
    )
    flags = ["--graph-id", "graph", "--label", "coin", "--split", "part", "--epochs", 30, "--json", "result.json"]
    gat("train", *TABLES, *flags, *SMALL)
    assert json.loads(Path("result.json").read_bytes())["mean"]["roc_auc"] == pytest.approx(0.5, abs=0.1)


def test_a_label_copied_to_the_nodes_is_left_out(gat):
    write_graphs(60)
    files = {"graphs": Path("graphs.csv"), "nodes": [[Path("nodes.csv")]], "edges": [[Path("edges.csv")]]}
    job = prepared(**files, graph_id="graph", label=[["mixed"]])
    assert [note.split()[2] for note in job.notes if "away" in note] == ["'leak'"]
    assert job.feature_columns == ["coin", "colour", "length"]


@pytest.mark.parametrize("layout", ["restarting", "global", "shared nodes", "no node table"])
@given(seed=st.integers(0, 1000))
def test_each_graph_gets_its_own_nodes_and_edges(tmp_path_factory, layout, seed):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("tables")
    graphs = {name: nx.gnm_random_graph(5, int(random.integers(1, 7)), seed=random) for name in ("7", "007", "b")}
    if layout == "global":
        graphs = {
            name: nx.relabel_nodes(each, lambda node, name=name: f"{name}-{node}") for name, each in graphs.items()
        }
    nodes = [(node, name) for name, each in graphs.items() for node in each]
    edges = [(name, *edge) for name, each in graphs.items() for edge in each.edges]
    nodes, edges = ([("id", "g"), *random.permutation(nodes)], [("g", "x", "y"), *random.permutation(edges)])
    write(folder / "g.csv", [("g",), *zip(graphs)])
    write(folder / "n.csv", [("id",), *zip(range(5))] if layout == "shared nodes" else nodes)
    write(folder / "e.csv", [row[1:] for row in edges] if layout == "global" else edges)
    many = join_graphs(
        folder / "g.csv",
        "g",
        None if layout == "no node table" else folder / "n.csv",
        folder / "e.csv",
        Reading(),
        True,
    )

    names = many.linked.nodes[0].ids.take(many.node_rows).to_pylist()
    for row, expected in enumerate(graphs.values()):
        touched = [str(node) for node in expected if expected.degree(node) or layout in ("restarting", "global")]
        assert sorted(names[node] for node in np.flatnonzero(many.owners == row)) == touched
        found = [(names[a], names[b]) for a, b in many.linked.edges[0].pairs if many.owners[a] == many.owners[b] == row]
        assert sorted(found) == sorted((str(a), str(b)) for a, b in expected.edges)


@pytest.mark.parametrize(
    ("graphs", "nodes", "edges", "message"),
    [
        ("g\na\na", "g,id\na,1", "g,source,target\na,1,1", "line 3 repeats the graph 'a'"),
        ("g\na\nb", "g,id\na,1\nb,1", "source,target\n1,1", "If ids start again in each graph"),
        ("g\na\nb", "g,id\na,1\na,1", "g,source,target\na,1,1", "line 3 repeats the node '1'"),
        ("g\na\nb", "g,id\na,1\nb,2", "source,target\n1,2", "'2' in column 'target' is a node of another graph"),
        ("g\na\nb", "g,id\na,1\nb,2", "source,target\n1,1\n3,1", "line 3: '3' is not an id in column 'id'"),
        ("g\na\nb", "g,id\na,1\nb,2", "g,source,target\nc,1,1", "line 2: 'c' is not an id"),
        ("g\na\nb", "id,x\n1,1\n2,2", "source,target\n1,2", "Nothing says which graph"),
    ],
)
def test_tables_that_do_not_fit(tmp_path, graphs, nodes, edges, message):
    for name, text in {"g": graphs, "n": nodes, "e": edges}.items():
        (tmp_path / f"{name}.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        join_graphs(tmp_path / "g.csv", "g", tmp_path / "n.csv", tmp_path / "e.csv", Reading(), False)
