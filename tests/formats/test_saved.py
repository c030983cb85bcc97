"""What users stored with a release opens whole in this one. The files in `saved/` are never rewritten."""

import csv
import dataclasses
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from gat import Predictor, cli, layers, models
from gat.batching import NeighbourLists
from gat.errors import InputError
from gat.formats import run_folders
from gat.recipes.ciga.settings import Settings as CigaSettings
from gat.runs import folder
from gat.runs.settings import changed, from_json, to_json, values
from gat.system.keras_hooks import all_layers
from tests.helpers import assert_close
from tests.saved import commands
from tests.saved.make import EDGES, HERE, JOBS, MODELS, RUNS, WITH_CHECKPOINTS, X, predicting, write_data


def opened(name):
    return keras.saving.load_model(HERE / "models" / f"{name}.keras")


def expected(name):
    return np.loadtxt(HERE / "models" / f"{name}.txt", ndmin=1)


def log(place):
    with (place / "seed-0" / "log.csv").open() as stream:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(stream)]


@pytest.mark.backend
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_the_same(name):
    assert_close(keras.ops.ravel(opened(name)(MODELS[name][1])), expected(name))


def test_every_public_layer_and_model_has_a_fixture():
    saved = {type(layer).__name__ for name in MODELS for layer in all_layers(opened(name))}
    assert {*layers.__all__, *models.__all__} - saved == {"GraphLayer", "GraphModel"}


def test_a_saved_model_knows_its_relations_by_name():
    data = MODELS["named-types"][1]
    swapped = dataclasses.replace(data, relations=1 - data.relations, relation_names=data.relation_names[::-1])
    assert_close(keras.ops.ravel(opened("named-types")(swapped)), expected("named-types"))


def test_a_saved_optimizer_keeps_its_state():
    optimizer = opened("inductive").optimizer
    assert (type(optimizer).__name__, int(optimizer.iterations.numpy())) == ("Adan", 1)
    assert np.abs(optimizer.variables[2].numpy()).max() > 0


@pytest.mark.parametrize(("task", "score"), [("ppi", "val_loss"), ("qm9", "val_mae")])
def test_a_saved_run_resumes(gat, tmp_path, task, score):
    write_data(tmp_path)
    shutil.copytree(HERE / task, "run")
    record = gat(*RUNS[task].split()[:3], "--out", "run", "--resume", "--epochs", 3)
    before, after = log(HERE / task), log(tmp_path / "run")
    assert (record["settings"]["units"], after[:2]) == (2, before)
    assert after[2][score] < before[1][score]


def test_a_saved_run_scores_the_same(gat, tmp_path):
    write_data(tmp_path)
    record = gat("qm9", "--data", "qm9.csv", "--out", HERE / "qm9", "--evaluate")
    best = min(epoch["val_mae"] for epoch in log(HERE / "qm9"))
    assert record["runs"][0]["validation"]["mae"] == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("job", JOBS)
def test_a_saved_job_predicts_the_same(gat, job):
    if job.startswith("molecules"):
        pytest.importorskip("rdkit", reason="SMILES need the molecules extra")
    shutil.copytree(HERE / "jobs", ".", dirs_exist_ok=True)
    cli.main(predicting(job, "now.csv"))
    now, then = (Path(name).read_text().replace(",", " ").split() for name in ("now.csv", f"{job}-predicted.csv"))
    for cell, was in zip(now, then, strict=True):
        assert cell == was or float(cell) == pytest.approx(float(was), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("job", WITH_CHECKPOINTS)
def test_a_saved_job_has_its_split_and_resumes(gat, job):
    shutil.copytree(HERE / "jobs", ".", dirs_exist_ok=True)
    before, split = Path(job, "seed-0/with-the-graph/log.csv").read_text(), Predictor.load(job).split
    assert split["split"].to_pylist() == ["train"] * 47 + ["validation"] * 16 + ["test"] * 16
    assert gat("train", "--resume", "--out", job, "--epochs", 6, "--patience", 6)["runs"][0]["epochs"] == 6
    assert Path(job, "seed-0/with-the-graph/log.csv").read_text().startswith(before)
    assert Predictor.load(job).split == split
    assert {path.name for path in Path(job).iterdir()} <= {
        ".lock",
        "run.json",
        "model.keras",
        "similarity.npz",
        "served.npz",
        "report.html",
        "private",
        "seed-0",
    }


def test_seeds_of_format_2_that_followed_a_search_are_not_scored_on_the_first_ones_split(gat):
    shutil.copytree(HERE / "jobs", ".", dirs_exist_ok=True)
    manifest = Path("dated-edge-labels/run.json")
    manifest.write_text(manifest.read_text().replace('"minutes": 0', '"minutes": 1'))
    shutil.copytree("dated-edge-labels/seed-0", "dated-edge-labels/seed-1")
    with pytest.raises(SystemExit, match="rows that its search had seen"):
        gat("train", "--resume", "--out", "dated-edge-labels", "--runs", 2)


@pytest.mark.parametrize("job", ["nodes", "dated-edge-labels"])
def test_a_job_of_format_2_is_saved_again_whole(job, tmp_path):
    tables = [HERE / "jobs" / name for name in JOBS[job][0].split()[1::2]]
    old = Predictor.load(HERE / "jobs" / job)
    old.save(tmp_path)
    new = Predictor.load(tmp_path)
    assert (new.predict(*tables), new.scores, new.split) == (old.predict(*tables), old.scores, old.split)


def reopened(name):
    """Copies a stored folder here, and returns the JSON that its command wrote then."""
    shutil.copytree(commands.FOLDERS / name, name)
    return json.loads((commands.FOLDERS / f"{name}.json").read_bytes())


@pytest.fixture
def no_training(gat, monkeypatch):
    """The commands find their data, and fail if they train."""
    for method in ("gat.runs.trainer.Trainer.run", "gat.recipes.oversquashing.transfer.Fitter.fit"):
        monkeypatch.setattr(method, lambda *_, **__: pytest.fail("it trained again"))
    with commands.data_here():
        yield


@pytest.mark.parametrize("name", commands.SWEEPS)
def test_a_saved_sweep_gives_its_results_without_training(gat, no_training, name):
    then = reopened(name)
    assert gat(*commands.SWEEPS[name].split(), "--out", name)["summary"] == then["summary"] != []


@pytest.mark.parametrize("name", commands.SEARCHES)
def test_a_saved_search_gives_its_best_trial_without_training(gat, no_training, name):
    then = reopened(name)
    now = gat("search", "--resume", "--out", name)
    assert (now["runs"], now["best"]["trials"]) == (then["runs"], then["best"]["trials"])
    assert (then["best"]["settings"] | {"data": now["settings"]["data"]}).items() <= now["best"]["settings"].items()
    assert gat(*commands.SEARCHES[name].split(), "--out", name)["best"] == now["best"]


@pytest.mark.slow
@pytest.mark.parametrize("name", commands.SEARCHES)
def test_a_saved_search_goes_on_from_its_trials(gat, name):
    count = reopened(name)["best"]["trials"]
    before = folder.read_manifest(Path(name), None)["trials"]
    with commands.data_here():
        best = gat("search", "--resume", "--out", name, "--minutes", 30, "--trials", count + 1)["best"]
    *kept, added = json.loads(Path(name, "run.json").read_bytes())["trials"]
    assert (best["trials"], added["outcome"]) == (count + 1, "finished")
    assert all(then.items() <= now.items() for then, now in zip(before, kept, strict=True))


@pytest.mark.parametrize("task", ["pubmed", "search pubmed"])
def test_a_run_from_before_embeddings_were_centred_goes_on_without_that(tmp_path, task):
    (tmp_path / "run.json").write_text(json.dumps({"format": 1, "task": task, "settings": {"hops": 7}}))
    assert folder.saved_settings(tmp_path, task)["center"] is False


def test_optunas_study_is_read_whole_and_left_as_it_is(tmp_path):
    then = json.loads((commands.FOLDERS / "search-cora.json").read_bytes())
    place = shutil.copytree(commands.FOLDERS / "search-cora", tmp_path / "a?b %20")
    (trial,) = folder.read_manifest(place, "search cora")["trials"]
    assert (trial["changes"], trial["final_runs"]) == (then["best"]["settings"], then["runs"])
    assert (trial["score"], trial["seconds"]) == pytest.approx((0.334, 10.915147))
    assert (place / "trials.db").read_bytes() == (commands.FOLDERS / "search-cora" / "trials.db").read_bytes()

    (place / "trials.db").write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match=r"trials\.db is damaged"):
        folder.read_manifest(place, "search cora")


@pytest.mark.parametrize(
    ("dataset", "method", "expected"),
    [
        ("spmotif-struc", "cigav2", ["latest", None, False, None, False]),
        ("drugood-ec50-size", "irm", ["latest", None, None, 2, None]),
    ],
)
def test_a_run_of_ciga_stored_before_a_flag_existed_keeps_its_behaviour(dataset, method, expected):
    later = ("ties", "train_size", "track_spurious", "environments", "uneven_trees")
    stored = to_json(changed(CigaSettings(), dataset=dataset, method=method).resolved())
    migrated = run_folders.with_later_flags("ciga", {name: stored[name] for name in stored.keys() - later})
    now = values(from_json(CigaSettings(), migrated).resolved())
    assert [now[name] for name in later] == expected


@pytest.mark.parametrize("method", commands.BASELINES)
@pytest.mark.slow
def test_a_saved_baseline_of_ciga_scores_the_same(gat, no_training, method):
    (then,) = reopened(method)["runs"]
    (now,) = gat("ciga", "--evaluate", "--out", method)["runs"]
    assert now["test"] == pytest.approx(then["test"], abs=1e-6)
    model = keras.saving.load_model(Path(method, "seed-0", "model.keras"))
    assert getattr(model, "method", type(model).__name__.lower()) == method


def test_saved_neighbour_lists_hold_the_same_graph():
    outputs = opened("transductive").predict_by_layer((X, NeighbourLists.open(HERE / "neighbours")))
    assert NeighbourLists.open(HERE / "neighbours").num_edges == len(EDGES)
    assert_close(outputs.ravel(), expected("transductive"))
