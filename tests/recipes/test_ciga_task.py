"""`gat ciga` and `gat ciga-sweep`."""

import csv
import dataclasses
import json
import statistics
from pathlib import Path

import keras
import networkx as nx
import numpy as np
import pytest

from gat import plots
from gat.data.graph import Graph
from gat.datasets import motifs
from gat.errors import InputError
from gat.recipes import ciga
from gat.recipes.ciga.settings import Settings
from gat.runs.scores import ACCURACY
from gat.runs.settings import changed, values
from gat.runs.stopping import EarlyStopping
from gat.runs.trainer import Trainer
from tests.archives import write_drugood, write_tu

TINY = ("--units", 4, "--layers", 1, "--batch-size", 64)
MOTIFS = (*TINY, "--per-class", 4)
LEARNING = (*TINY, "--epochs", 20, "--patience", 20, "--learning-rate", 0.05, "--dropout", 0)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"dataset": "SPMotif-Mixed", "bias": 0.33}, {"contrastive_weight": 32, "hinge_weight": 0.5, "ratio": 0.25}),
        (
            {"dataset": "spmotif-struc", "bias": 0.55, "method": "cigav1"},
            {"contrastive_weight": 0.5, "hinge_weight": None},
        ),
        ({"dataset": "proteins", "units": 8}, {"backbone": "gin", "pooling": "max", "units": 8, "bias": None}),
        ({"dataset": "spmotif-struc"}, {"detach_spurious": True}),
        ({"dataset": "spmotif-struc", "detach_spurious": False}, {"detach_spurious": False}),
        ({"dataset": "NCI1"}, {"detach_spurious": False}),
        ({"method": "erm"}, {"contrastive_weight": None, "ratio": None, "bias": 0.9}),
    ],
)
def test_the_published_settings_fill_what_is_not_given(flags, expected):
    settings = changed(Settings(), **flags).resolved()
    assert {name: values(settings)[name] for name in expected} == expected
    assert settings.resolved() == settings


def test_patience_counts_only_after_the_grace():
    stopping = EarlyStopping([ACCURACY], 5, grace=20)
    while not stopping.out_of_patience:
        stopping.record({"val_accuracy": -len(stopping.history)})
    assert (len(stopping.history), stopping.best_epoch) == (25, 1)


@pytest.mark.parametrize(("ties_count", "epochs", "best"), [(False, 4, 2), (True, 9, 9)])
def test_which_of_equal_epochs_is_kept(ties_count, epochs, best):
    stopping = EarlyStopping([ACCURACY], 2, ties_count=ties_count)
    while not stopping.out_of_patience and len(stopping.history) < 9:
        stopping.record({"val_accuracy": min(len(stopping.history), 1)})
    assert (len(stopping.history), stopping.best_epoch) == (epochs, best)


@pytest.mark.slow
def test_a_run_is_saved_drawn_and_resumed_as_if_unbroken(gat, drawn):
    whole = gat("ciga", *MOTIFS, "--epochs", 3, "--plot", "chosen.png")
    assert whole["settings"]["contrastive_weight"] == 4
    assert set(whole["mean"]) == {"accuracy", "motif_recall", "motif_auc"}
    panels = drawn("chosen.png").axes
    assert {axes.get_title().split(" on a ")[0] for axes in panels} == set(motifs.MOTIFS)
    for axes in panels:
        motif, others, chosen = (len(each.get_segments()) for each in axes.collections[:3])
        assert motif >= 5 and chosen == pytest.approx(0.25 * (chosen + others), abs=1)
    gat("ciga", *MOTIFS, "--epochs", 2, "--out", "run")
    assert gat("ciga", "--resume", "--out", "run", "--epochs", 3)["mean"] == whole["mean"]
    assert keras.saving.load_model("run/seed-0/model.keras").ratio == 0.25


def write_rings_and_cliques(with_features):
    """Forty graphs whose shape is their class, and so is any node label. The largest four are the test set.

    The last is labelled wrongly, so a model that has learned has a test MCC of 1 / √3, and 1 on validation.
    """
    graphs = [(nx.cycle_graph, nx.complete_graph)[number % 2](range(6 + number // 8)) for number in range(36)]
    graphs += [nx.cycle_graph(11), nx.complete_graph(range(11))] * 2
    owners = np.repeat(np.arange(40), list(map(len, graphs)))
    pairs = [f"{a + 1}, {b + 1}" for a, b in nx.disjoint_union_all(graphs).edges]
    parts = {"graph_indicator": owners + 1, "A": pairs, "graph_labels": [*np.arange(39) % 2, 0]}
    parts |= {"node_labels": owners % 2} if with_features else {}
    write_tu(Path("set"), {name: "\n".join(map(str, rows)) for name, rows in parts.items()})


def logged(name):
    return np.genfromtxt("run/seed-0/log.csv", delimiter=",", names=True)[name]


@pytest.mark.parametrize("method", ["vrex", "eiil", "cnc", "asap", "gib"])
@pytest.mark.slow
def test_each_baseline_learns_and_saves(gat, method):
    write_rings_and_cliques(with_features=True)
    (run,) = gat("ciga", "--dataset", "set", *LEARNING, "--method", method, "--out", "run")["runs"]
    assert (run["validation"]["mcc"], run["test"]["mcc"]) == pytest.approx((1, 3**-0.5))
    assert logged("val_loss").min() < 0.5  # chance is 0.69
    model = keras.saving.load_model("run/seed-0/model.keras")
    assert getattr(model, "method", type(model).__name__.lower()) == method.replace("eiil", "irm")


@pytest.mark.slow
def test_dir_fits_its_training_graphs_and_reports_its_best_epoch(gat):
    (run,) = gat("ciga", *LEARNING, "--per-class", 4, "--method", "dir", "--out", "run")["runs"]
    assert logged("loss")[-1] < 0.75 * logged("loss")[0]
    assert run["validation"]["accuracy"] == pytest.approx(logged("val_accuracy").max())
    assert set(run["test"]) == {"accuracy", "motif_recall", "motif_auc"}
    assert type(keras.saving.load_model("run/seed-0/model.keras")).__name__ == "DIR"


def test_the_groups_that_baselines_train_on():
    def prepared(method):
        settings = changed(
            Settings(), method=method, per_class=8, units=4, layers=1, epochs=2, batch_size=24
        ).resolved()
        return ciga.prepare("ciga", settings), settings

    def labels(batches):
        batches.shuffle = False
        batches.set_epoch(0)
        return np.array(batches[0][1])

    irm = prepared("irm")[0]
    first, again, other = (labels(irm.train_for(seed)) for seed in (0, 0, 1))
    assert first[:, 1].sum() == 12 and np.array_equal(first, again) and not np.array_equal(first, other)
    assert np.array_equal(first[:, 0], labels(irm.train))

    erm, settings = prepared("erm")
    trainer = Trainer(dataclasses.replace(erm, score=lambda model: {}), settings.training)
    trainer.run(1)
    wrong = trainer.model.predict(erm.train).argmax(axis=1) != first[:, 0]
    assert np.array_equal(labels(prepared("cnc")[0].train_for(1))[:, 1], wrong)


@pytest.mark.backend
def test_a_tu_set_without_features(gat):
    write_rings_and_cliques(with_features=False)
    method = "--backbone", "gin", "--method", "irm", "--penalty-weight", 0.1
    (run,) = gat("ciga", "--dataset", "set", *LEARNING, *method, "--out", "run")["runs"]
    # The running statistics of constant features settle slowly, so only the training graphs are sure to be right.
    assert logged("mcc").max() == pytest.approx(1) and logged("loss").min() < 0.1
    assert run["validation"]["mcc"] == pytest.approx(logged("val_mcc").max())


@pytest.mark.parametrize("name", ["TWITTER", "cmnist-sp", "good-cells"])
def test_a_users_tu_set_may_be_named_like_another_kind(gat, name):
    write_rings_and_cliques(with_features=True)
    Path("set").rename(name)
    result = gat("ciga", "--dataset", name, *TINY, "--method", "erm", "--epochs", 1)
    assert (result["settings"]["dataset"], list(result["mean"])) == (name, ["mcc"])


def test_drugood_is_scored_on_its_own_test_molecules(gat):
    pytest.importorskip("rdkit", reason="needs the `molecules` extra")
    write_drugood(Path("set.json"), ["CCO", "c1ccccc1", "[Na+]", "CCN"])
    split = json.loads(Path("set.json").read_bytes())["split"]
    for record in split["ood_test"]:  # the training molecules again, with the opposite labels
        record["cls_label"] = 1 - record["cls_label"]
    Path("set.json").write_text(json.dumps({"split": split}))
    (run,) = gat("ciga", "--dataset", "set.json", *LEARNING, "--method", "erm")["runs"]
    assert (run["validation"]["roc_auc"], run["test"]["roc_auc"]) == (1, 0)


@pytest.mark.slow
def test_a_sweep_writes_its_table_and_continues(gat, capsys):
    command = "ciga-sweep", *MOTIFS, "--epochs", 1, "--datasets", "spmotif-struc", "--biases", 0.6, "--runs", 2
    gat(*command, "--out", "sweep", "--ratio", 0.5, "--methods", "erm")
    summary = gat(*command, "--out", "sweep", "--ratio", 0.5, "--methods", "erm", "cigav1")["summary"]
    assert "2 of 4 are done" in capsys.readouterr().err
    rows = list(csv.DictReader(Path("sweep/results.csv").read_text().splitlines()))
    erm, cigav1 = ([float(row["test"]) for row in rows if row["method"] == each] for each in ("erm", "cigav1"))
    cells = (f"{100 * statistics.fmean(each):.1f} ± {100 * statistics.stdev(each):.1f}" for each in (erm, cigav1))
    assert f"| spmotif-struc 0.6 | {' | '.join(cells)} |" in Path("sweep/table.md").read_text(encoding="utf-8")
    assert ["motif_auc" in each["mean"] for each in summary] == [False, True]
    with pytest.raises(SystemExit, match=r"was started with --ratio 0\.5"):
        gat(*command, "--out", "sweep")


def test_a_sweep_begun_under_other_recipes_continues_with_a_warning(gat, capsys):
    command = "ciga-sweep", *MOTIFS, "--epochs", 1, "--datasets", "spmotif-struc", "--biases", 0.6, "--runs", 1
    command += "--methods", "erm", "--out", "sweep"
    first = gat(*command)["summary"]
    gat(*command)
    assert "earlier release" not in capsys.readouterr().err
    manifest = json.loads(Path("sweep/run.json").read_bytes())
    del manifest["settings"]["recipes"]
    Path("sweep/run.json").write_text(json.dumps(manifest))
    assert gat(*command)["summary"] == first
    assert "earlier release" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("ciga", "--method", "erm", "--contrastive-weight", 4), "only for --method cigav1, cigav2"),
        (("ciga", "--dataset", "NCI1", "--bias", 0.9), "only for SPMotif"),
        (("ciga", "--environments", 3), "only for --method irm, vrex, ib-irm"),
        (("ciga", "--environments", 2), "only for --method irm, vrex, ib-irm"),
        (("ciga", "--bias", 90), "from 0 to 1"),
        (("ciga", "--dataset", "spmotif"), "spmotif-struc or spmotif-mixed"),
        (("ciga", "--dataset", "drugood-ic50-none"), "DrugOOD's curator"),
        (("ciga-sweep", "--datasets", "spmotif-struc", "absent.json"), "no file absent.json"),
        (("ciga-sweep", "--methods", "erm", "asap", "--backbone", "gat"), "gcn or gin"),
    ],
)
def test_bad_flags_are_named(gat, arguments, words):
    with pytest.raises(SystemExit, match=words):
        gat(*arguments)


def test_the_plot_draws_each_edge_in_its_layer():
    path = Graph.from_edges([[0, 1], [1, 2], [2, 3]], 5)
    axes = plots.subgraphs({"$a": (path, [1, 0, 0], [1, 1, 0])}).axes[0]
    motif, others, chosen = (np.array(each.get_segments()) for each in axes.collections[:3])
    points = axes.collections[3].get_offsets()
    for drawn, rows in ((motif, [0, 1]), (others, [1, 2]), (chosen, [0])):
        assert np.array_equal(drawn, points[path.edges[rows]])
    with pytest.raises(InputError, match="a boolean for each edge"):
        plots.subgraphs({"a": (path, [1, 0])})
