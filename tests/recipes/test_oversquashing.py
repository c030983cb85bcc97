"""The TU reader, the three studies and `gat diagnose`."""

import csv
import os
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.stats

from gat.datasets import load_tu
from gat.errors import InputError
from gat.recipes.oversquashing import propagation, reach, transfer
from tests.archives import write_tu
from tests.helpers import assert_close, host, normal

TWO_GRAPHS = {
    "graph_indicator": "1\n2\n1\n2\n2\n",
    "A": "1, 3\n3, 1\n2, 5\n4, 4\n2, 5\n",
    "edge_labels": "0\n0\n7\n0\n0\n",
    "node_labels": "3\n3\n5\n9\n3\n",
    "node_attributes": "0.5, 1\n1.5, 1\n2.5, 1\n3.5, 1\n4.5, 1\n",
    "graph_labels": "1\r\n-1\r\n\r\n",
}


def test_a_tu_set_from_a_folder_or_an_archive(tmp_path):
    folder = write_tu(tmp_path / "SET", TWO_GRAPHS)
    for source in (folder, shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "SET")):
        first, second = graphs = load_tu(source)
        assert (graphs.labels.tolist(), graphs.classes) == ([1, 0], [-1, 1])
        assert (first.graph.edges.tolist(), second.graph.edges.tolist()) == ([[1, 0], [0, 1]], [[2, 0], [0, 2]])
        assert (first.features.tolist(), second.edge_features.tolist()) == ([[1, 0, 0], [0, 1, 0]], [[0, 1]] * 2)
        assert second.node_data["attributes"][:, 0].tolist() == [1.5, 3.5, 4.5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": "1, 2\n"}, "edge 1 joins two graphs"),
        ({"A": "0, 2\n"}, "from 1 to 5"),
        ({"A": "1, x\n"}, "in SET_A.txt"),
        ({"node_labels": "1\n"}, "SET_node_labels.txt has 1 rows"),
        ({"A": None}, "0 files named like NAME_A.txt"),
    ],
)
def test_a_fault_in_a_tu_set_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load_tu(write_tu(tmp_path / "SET", {part: text for part, text in (TWO_GRAPHS | change).items() if text}))


@pytest.mark.parametrize(("name", "counts"), [("PROTEINS", (1113, 43471, 162088, 2)), ("MUTAG", (188, 3371, 7442, 2))])
def test_the_published_tu_sets(name, counts):
    if not (Path(os.environ.get("GAT_DATA", "")) / "tu").is_dir():
        pytest.skip("needs the TU sets in GAT_DATA")
    graphs = load_tu(name)
    sizes = np.sum([(each.graph.num_nodes, each.graph.num_edges) for each in graphs], axis=0)
    assert (len(graphs), *sizes, len(graphs.classes)) == counts


@pytest.mark.backend
def test_counts_stand_for_repeated_rows_in_batch_normalisation():
    x, counts = normal(4, 3), np.array([3, 0, 1, 2])
    batch = np.repeat(x, counts, axis=0)
    norm = transfer.WeightedNorm()
    assert_close(
        norm(x, counts.astype("float32"), training=True), (x - batch.mean(axis=0)) / np.sqrt(batch.var(axis=0) + 1e-5)
    )
    assert_close(host(norm.mean), 0.1 * batch.mean(axis=0))


@pytest.mark.backend
def test_an_epoch_of_transfer_takes_its_forty_steps():
    fitter = transfer.Fitter("gcn", 4, 2)
    fitter.fit("ring", seed=0, epochs=1)
    assert int(fitter.model.optimizer.iterations.value) == 40
    assert np.abs(host(fitter.model.steps[-1].bias)).max() > 1e-3


@pytest.mark.slow
def test_a_sweep_learns_repeats_and_continues(gat, drawn, monkeypatch):
    command = ["oversquashing", "width", "--widths", 16, "--distances", 3, "--topologies", "ring", "clique-path"]
    command += ["--epochs", 20, "--runs", 2]
    fit, calls = transfer.Fitter.fit, []

    def interrupted(fitter, *job):
        calls.append(job)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return fit(fitter, *job)

    monkeypatch.setattr(transfer.Fitter, "fit", interrupted)
    with pytest.raises(SystemExit):
        gat(*command, "--out", "run")
    record = gat(*command, "--out", "run")
    assert [job[:2] for job in calls] == [("ring", 0), ("ring", 1), ("ring", 1), ("clique-path", 0), ("clique-path", 1)]
    assert [row["mean"] for row in record["summary"]] == [1, 1]
    assert len(list(csv.DictReader(Path("run/results.csv").read_text().splitlines()))) == 4
    assert [axes.lines[0].get_xydata().tolist() for axes in drawn("run/width.png").axes] == [[[3, 1]]] * 2
    with pytest.raises(SystemExit, match="started with --epochs 20"):
        gat(*command, "--epochs", 5, "--out", "run")
    Path("run/results.csv").write_text("model,width\ngcn,16\n")
    with pytest.raises(SystemExit, match="changed or damaged"):
        gat(*command, "--out", "run")


def test_reach_ends_at_the_first_failure():
    assert reach.reach([{"distance": r, "mean": mean} for r, mean in ((3, 1), (5, 1), (7, 0.9), (9, 1))]) == 5


def test_propagation_and_its_correlations():
    assert propagation.spread(np.array([[1, 0], [1, 1], [0, 1.0]]), np.array([0, 1, 2])) == (2 + 2) / (2 * 2 * 4)
    assert propagation.spread(np.zeros((3, 2)), np.array([0, 1, 2])) == 0
    size, noise, other = normal(3, 200)
    x, y = size + 0.5 * noise, -size + 0.5 * other
    r = scipy.stats.spearmanr([x, y, size], axis=1).statistic
    assert propagation.rank_correlation(x, y) == pytest.approx(r[0, 1])
    partial = (r[0, 1] - r[0, 2] * r[1, 2]) / np.sqrt((1 - r[0, 2] ** 2) * (1 - r[1, 2] ** 2))
    assert propagation.rank_correlation(x, y, size) == pytest.approx(partial)


def test_the_topology_study_tells_paths_from_cliques(gat, tmp_path):
    graphs = [make(size) for size in (8, 9, 10) for make in (nx.path_graph, nx.complete_graph)] + [nx.empty_graph(2)]
    owners = "".join(f"{number}\n" * len(graph) for number, graph in enumerate(graphs, 1))
    edges = "".join(f"{a + 1}, {b + 1}\n" for a, b in nx.disjoint_union_all(graphs).edges)
    write_tu(tmp_path / "SET", {"graph_indicator": owners, "A": edges})
    (row,) = gat("oversquashing", "topology", "--datasets", "SET", "--models", "gcn", "--layers", 2, "--out", "run")[
        "summary"
    ]
    assert row["mean"]["rho_given_size"] < -0.7
    rows = list(csv.DictReader(Path("run/results.csv").read_text().splitlines()))
    assert len(rows) == 6
    assert float(rows[1]["resistance"]) == pytest.approx(7 * 2 / 8)


@pytest.mark.parametrize("side", [5, pytest.param(210, marks=pytest.mark.slow)])
def test_diagnose_finds_the_bridge(gat, drawn, side):
    graph = nx.disjoint_union_all([nx.wheel_graph(side), nx.wheel_graph(side), nx.path_graph(2)])
    graph.add_edge(1, side + 1)
    Path("edges.csv").write_text("from,to\n" + "".join(f"${a},${b}\n" for a, b in graph.edges))
    record = gat("diagnose", "--edges", "edges.csv", "--top", 3)
    assert (record["components"], set(record["bottlenecks"][0]["nodes"])) == (2, {"$1", f"${side + 1}"})
    assert record["bottlenecks"][0]["resistance"] == pytest.approx(1)
    bars = [bar.get_width() for bar in drawn("bottlenecks.png").axes[1].patches]
    assert bars == pytest.approx([100 * each["share"] for each in record["bottlenecks"]])
