"""The tasks from flags to files, on tiny data."""

import contextlib
import csv
import dataclasses
import datetime
import errno
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import keras
import matplotlib.image
import numpy as np
import pytest

from gat import cli
from gat.datasets import planetoid
from gat.models import GraphAttentionNetworkTransductive
from gat.recipes import citation, citation_best, search
from gat.recipes.scores import ACCURACY
from gat.runs.options import Saving
from gat.runs.report import one_line
from gat.runs.scores import LOSS
from gat.runs.settings import changed
from gat.runs.stopping import EarlyStopping
from gat.runs.trainer import Trainer
from gat.system import hardware
from tests.archives import write_planetoid, write_ppi
from tests.helpers import BACKEND, assert_close, python

ROOT = Path(__file__).parents[2]
TINY = ["--layers", "1", "--heads", "2", "--units", "4"]


@pytest.fixture(autouse=True)
def _leave_the_process_and_the_checkout_alone(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.setattr("gat.runs.folder.weights_folder", lambda: tmp_path / "weights")


@pytest.fixture
def gat(tmp_path):
    """Runs the command, and returns its JSON."""

    def run(*arguments):
        cli.main([*map(str, arguments), "--json", str(tmp_path / "result.json")])
        return json.loads((tmp_path / "result.json").read_bytes())

    return run


@pytest.fixture
def ppi(tmp_path):
    return ["ppi", "--data", write_ppi(tmp_path / "ppi-rebuilt.zip"), *TINY]


@pytest.fixture
def cora(tmp_path, monkeypatch):
    monkeypatch.setattr(planetoid, "CHECKSUMS", write_planetoid(tmp_path / "planetoid"))
    return ["cora", "--data", tmp_path / "planetoid"]


def log(folder):
    with (folder / "seed-0" / "log.csv").open() as stream:
        return np.array([[float(row["loss"]), float(row["val_loss"])] for row in csv.DictReader(stream)])


@pytest.mark.backend
def test_a_citation_task_reports_each_seed_and_compiles_once(gat, cora, tmp_path, capsys, monkeypatch):
    traces, call = [], GraphAttentionNetworkTransductive.compute_loss
    monkeypatch.setattr(
        GraphAttentionNetworkTransductive, "compute_loss", lambda *a, **k: traces.append(1) or call(*a, **k)
    )
    record = gat(*cora, "--runs", 3, "--epochs", 4, "--out", tmp_path / "all", "--plot", tmp_path / "curves.png")
    scores = [run["test"]["accuracy"] for run in record["runs"]]
    assert [(run["seed"], run["epochs"]) for run in record["runs"]] == [(0, 4), (1, 4), (2, 4)]
    assert (record["mean"]["accuracy"], record["std"]["accuracy"]) == pytest.approx(
        (np.mean(scores), np.std(scores, ddof=1))
    )
    assert (record["task"], record["backend"], record["implementation"]) == ("cora", BACKEND, "fused")
    assert "83.00" in capsys.readouterr().out
    assert matplotlib.image.imread(tmp_path / "curves.png").std() > 0
    in_three_runs = len(traces)

    gat(*cora, "--seed", 2, "--epochs", 4, "--out", tmp_path / "alone")
    assert BACKEND != "jax" or len(traces) == 2 * in_three_runs
    later, alone = (keras.saving.load_model(tmp_path / name / "seed-2" / "model.keras") for name in ("all", "alone"))
    for actual, expected in zip(later.get_weights(), alone.get_weights(), strict=True):
        assert_close(actual, expected)


@pytest.mark.backend
@pytest.mark.slow
def test_the_best_recipe_resumes_and_evaluates_without_being_named_again(gat, cora, tmp_path):
    record = gat(*cora, "--recipe", "best", "--hops", 2, "--units", 4, "--epochs", 3, "--out", tmp_path / "run")
    assert set(record["references"]["test"]) == {"the GAT paper", "GCNII"}
    assert gat(*cora, "--evaluate", "--out", tmp_path / "run")["mean"] == record["mean"]
    longer = gat(*cora, "--resume", "--epochs", 5, "--out", tmp_path / "run")
    assert (longer["settings"]["recipe"], longer["settings"]["hops"], longer["runs"][0]["epochs"]) == ("best", 2, 5)


def test_averaged_weights_are_the_mean_of_the_last_epochs_also_after_a_break(cora, tmp_path):
    settings = changed(citation_best.RECIPES["cora"], data=cora[2], hops=1, units=4, epochs=6, averaging=0.5)
    trainer, seen = Trainer(citation.prepare("cora", settings), settings.training), []

    def note(epoch, _):
        seen.append(trainer.model.get_weights())
        if len(seen) == 5:
            raise KeyboardInterrupt

    trainer.saving, callbacks = Saving(checkpoint_seconds=0), [keras.callbacks.LambdaCallback(on_epoch_end=note)]
    with pytest.raises(KeyboardInterrupt):
        trainer.run(0, tmp_path / "run", callbacks=callbacks)
    run = trainer.run(0, tmp_path / "run", callbacks=callbacks)
    assert len(seen) == 6 and "mean weights of epochs 4 to 6" in one_line(run)
    saved = keras.saving.load_model(tmp_path / "run" / "model.keras").get_weights()
    for kept, *epochs in zip(saved, *seen[3:], strict=True):
        assert_close(kept, np.mean(epochs, axis=0))


@pytest.mark.slow
def test_a_long_run_from_before_edge_dropout_resumes_without_it(gat, ppi, tmp_path):
    flags = [*ppi, "--recipe", "long", "--schedule", "constant"]
    gat(*flags, "--edge-dropout", 0, "--epochs", 1, "--out", tmp_path / "old")
    manifest = json.loads((tmp_path / "old" / "run.json").read_bytes())
    del manifest["settings"]["edge_dropout"]
    (tmp_path / "old" / "run.json").write_text(json.dumps(manifest))
    gat("ppi", "--resume", "--epochs", 2, "--out", tmp_path / "old")
    gat(*flags, "--edge-dropout", 0, "--epochs", 2, "--out", tmp_path / "whole")
    gat(*flags, "--epochs", 2, "--out", tmp_path / "thinned")
    assert_close(log(tmp_path / "old"), log(tmp_path / "whole"))
    assert not np.allclose(log(tmp_path / "old"), log(tmp_path / "thinned"))


@pytest.mark.slow
def test_a_paper_run_from_before_the_mapped_skip_connection_still_opens(gat, ppi, tmp_path):
    former = "--no-project-residual", "--no-initialize-by-head"
    record = gat(*ppi, "--recipe", "paper", "--layers", 3, "--epochs", 1, *former, "--out", tmp_path / "run")
    manifest = json.loads((tmp_path / "run" / "run.json").read_bytes())
    del manifest["settings"]["project_residual"], manifest["settings"]["initialize_by_head"]
    (tmp_path / "run" / "run.json").write_text(json.dumps(manifest))
    assert gat("ppi", "--evaluate", "--out", tmp_path / "run")["mean"] == record["mean"]
    with pytest.raises(SystemExit, match="was started with --project-residual False"):
        gat("ppi", "--resume", "--project-residual", "--out", tmp_path / "run")


def test_a_search_sees_no_test_label_continues_and_prints_a_command_that_runs(gat, cora, tmp_path, monkeypatch, capsys):
    pytest.importorskip("optuna", reason="needs the `search` extra")
    data = planetoid.load_planetoid("cora", cora[2])
    command = ["search", *map(str, cora), "--minutes", "0", "--epochs", "2", "--runs", "1"]
    monkeypatch.setattr(search, "weights_folder", lambda: tmp_path)
    with monkeypatch.context() as patch:
        # Any loss over the test nodes would be NaN.
        spoilt = dataclasses.replace(data, masks=data.masks | {"test": np.full(len(data.labels), np.nan)})
        patch.setattr(citation, "load_planetoid", lambda *_: spoilt)
        patch.setattr(search, "DivergedError", ZeroDivisionError)
        patch.setattr(keras.Model, "evaluate", None)
        cli.main(command)
    found = json.loads((tmp_path / "search-cora" / "best.json").read_bytes())
    assert found["trials"] == 1
    assert found["settings"].items() <= gat(*shlex.split(found["command"])[1:])["settings"].items()

    monkeypatch.setattr(search, "trial_run", None)  # all that it needs is on disk
    cli.main(command)
    record = gat("search", "--resume")
    assert capsys.readouterr().out.count(found["command"]) == 3
    assert [(run["seed"], run["epochs"]) for run in record["runs"]] == [(0, 2)]
    assert (record["mean"], record["best"]) == ({"accuracy": found["validation_accuracy"]}, found)
    with pytest.raises(SystemExit, match="holds another search"):
        cli.main([*command, "--epochs", "3"])


def test_the_search_prefers_the_finalist_that_holds_up_over_other_seeds(tmp_path, monkeypatch):
    optuna = pytest.importorskip("optuna", reason="needs the `search` extra")
    monkeypatch.setattr(optuna.trial.FrozenTrial, "duration", datetime.timedelta(minutes=1))
    rates = []

    def trial_run(settings, chosen, seed):  # a higher rate looks better at first, and is worse in the final
        if seed < search.FINAL_SEEDS:
            return {"validation": {"accuracy": 1 - chosen["learning_rate"]}}
        rates.append(chosen["learning_rate"])
        return {"validation": {"accuracy": rates[-1]}}

    monkeypatch.setattr(search, "trial_run", trial_run)
    cli.main(["search", "cora", "--minutes", "10", "--out", str(out := tmp_path / "a?b %20")])
    found = json.loads((out / "best.json").read_bytes())
    assert found["trials"] == len(rates) == 8
    assert found["settings"]["learning_rate"] == sorted(rates)[-search.FINALISTS] < max(rates)

    (out / "trials.db").write_bytes(b"not a database" * 100)
    with pytest.raises(SystemExit, match=r"trials\.db is damaged"):
        cli.main(["search", "cora", "--out", str(out)])


@pytest.mark.parametrize(("attention", "least", "most"), [("gatv2", 1.0, 1.0), ("gat", 0.0, 0.75)])
@pytest.mark.slow
def test_one_gatv2_head_solves_dictionary_lookup_and_one_gat_head_cannot(gat, tmp_path, attention, least, most):
    size = ["--keys", 6, "--units", 32, "--batch-size", 32, "--learning-rate", 0.01, "--epochs", 15]
    (run,) = gat("dictionary-lookup", "--attention", attention, *size, "--plot", tmp_path / "attention.png")["runs"]
    assert least <= run["test"]["accuracy"] <= most
    assert least <= run["train"]["accuracy"] <= most
    assert matplotlib.image.imread(tmp_path / "attention.png").std() > 0


def test_ppi_learns_saves_and_evaluates_and_overwrites_nothing(gat, ppi, tmp_path, capsys):
    record = gat(*ppi, "--epochs", 30, "--learning-rate", 0.05)
    assert record["mean"]["micro_f1"] > 0.8
    assert "rebuilt labels (ppi-rebuilt.zip)" in capsys.readouterr().out
    first = tmp_path / "weights" / "ppi"
    saved = (first / "seed-0" / "model.keras").read_bytes()
    assert gat("ppi", "--evaluate")["mean"] == record["mean"]

    with pytest.raises(SystemExit, match="already holds a run"):
        gat(*ppi, "--out", first)
    with pytest.raises(SystemExit, match="was started with --units 4"):
        gat("ppi", "--resume", "--units", 5)
    gat(*ppi, "--recipe", "paper", "--epochs", 1)
    assert (tmp_path / "weights" / "ppi-2" / "seed-0" / "model.keras").is_file()
    assert (first / "seed-0" / "model.keras").read_bytes() == saved


@pytest.mark.slow
def test_a_killed_run_with_a_damaged_checkpoint_resumes_to_the_same_end(gat, ppi, tmp_path, capsys):
    flags = [*ppi, "--epochs", 150, "--patience", 150, "--dropout", 0.2, "--batch-size", 2, "--checkpoint-seconds"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    with subprocess.Popen([sys.executable, "-m", "gat", *map(str, [*flags, 0, "--out", killed])]) as process:
        while not ((killed / "seed-0" / "log.csv").exists() and len(log(killed)) >= 3):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert process.returncode == (1 if sys.platform == "win32" else -signal.SIGKILL) and len(log(killed)) < 150
    latest = killed / "seed-0" / "checkpoint.npz"
    latest.write_bytes(b"PK half a file")

    resumed = gat("ppi", "--resume", "--out", killed, "--checkpoint-seconds", 10)
    assert "was damaged. Resuming from the checkpoint before it" in capsys.readouterr().out
    uninterrupted = gat(*flags, 10, "--out", whole)
    assert_close(log(killed), log(whole))
    assert resumed["mean"] == pytest.approx(uninterrupted["mean"])

    latest.write_bytes(b"")
    with pytest.raises(SystemExit, match="no sound checkpoint"):
        gat("ppi", "--resume", "--out", killed)
    assert gat("ppi", "--evaluate", "--out", killed)["mean"] == resumed["mean"]


@pytest.mark.backend
@pytest.mark.slow
def test_a_longer_run_continues_a_finished_one(gat, ppi, tmp_path):
    flags = [*ppi, "--schedule", "constant", "--dropout", 0.2, "--edge-dropout", 0.3]
    gat(*flags, "--epochs", 2, "--out", tmp_path / "parts")
    gat("ppi", "--resume", "--epochs", 4, "--out", tmp_path / "parts")
    gat(*flags, "--epochs", 4, "--out", tmp_path / "whole")
    assert_close(log(tmp_path / "parts"), log(tmp_path / "whole"))


def test_a_nan_loss_stops_the_run(gat, ppi, tmp_path):
    with pytest.raises(SystemExit, match="NaN or infinite in epoch 1"):
        gat(*ppi, "--learning-rate", 1e30, "--out", tmp_path / "run")
    assert not list(tmp_path.rglob("model.keras"))


def test_tensorboard_reads_the_log(gat, ppi, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator", reason="needs its extra")
    gat(*ppi, "--epochs", 2, "--tensorboard", "--precision", "mixed_bfloat16", "--out", tmp_path / "run")
    logged = events.EventAccumulator(str(tmp_path / "run" / "seed-0")).Reload().Tensors("loss")
    assert [event.step for event in logged] == [1, 2]


@pytest.mark.parametrize("task", ["closeness", "betweenness"])
@pytest.mark.slow
def test_a_centrality_task_needs_no_files(gat, task, tmp_path, capsys):
    record = gat(task, *TINY, "--train-graphs", 6, "--epochs", 2, "--eigenvectors", 3)
    assert record["runs"][0].keys() >= {"test", "larger", "real"}
    assert record["mean"].keys() == {"mase", "kendall_tau"}
    assert record["references"]["real"]["degree alone"]["kendall_tau"] > 0.2
    assert "degree alone" in capsys.readouterr().out
    assert matplotlib.image.imread(tmp_path / "weights" / task / "predictions.png").std() > 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--runs", 0], "--runs must be at least 1"),
        (["--dropout", 1], "--dropout must be at least 0 and less than 1"),
        (["--learning-rate", "nan"], "--learning-rate must be"),
        (["--plot", "curves.doc"], r"End the name with \.png"),
        (["--seed", 2**31], "--seed must be less than 2147483648"),
        (["--evaluate"], "There is no run in"),
        (["--backend", "mxnet"], "--backend"),
    ],
)
def test_bad_flags(gat, ppi, flags, message, capsys):
    with pytest.raises(SystemExit) as stop:
        gat(*ppi, *flags)
    assert stop.match(message) if isinstance(stop.value.code, str) else message in capsys.readouterr().err


@pytest.mark.parametrize(
    "command", ["ppi", "train --edges e --nodes n --label x", "search cora", "oversquashing width"]
)
def test_what_cannot_be_written_is_refused_before_any_work(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gat.runs.folder.locked", None)
    Path("file").touch()
    for flag in ("--json", "--out", "--plot")[: 2 if "search" in command else 3]:
        for path in ("file/below/a.png", "a" * 300 + "/b.png"):
            with pytest.raises(SystemExit, match=re.escape(f"Cannot write {Path(path)}")):
                cli.main([*command.split(), flag, path])
    with full_disk(), pytest.raises(SystemExit, match=r"Cannot write run.run\.json: .* Free some space"):
        cli.main([*command.split(), "--out", "run"])
    assert list(Path().iterdir()) == [Path("file")]


@contextlib.contextmanager
def full_disk():
    """No file can grow beyond a few bytes."""
    resource = pytest.importorskip("resource", reason="needs Unix's limits")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_disk_that_fills_up_is_named_and_leaves_the_scores_printed(gat, ppi, tmp_path, monkeypatch, capsys):
    def fsync(file):
        if file.name.endswith(full):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    full = "model.keras"
    with pytest.raises(SystemExit, match=r"Cannot write .*run.seed-0.model\.keras: No space"):
        gat(*ppi, "--epochs", 2, "--out", tmp_path / "run")
    said = capsys.readouterr()
    assert "best of 2 epochs" in said.out and "Training goes on" in said.err

    full = "result.json"
    with pytest.raises(SystemExit, match=r"Cannot write .*result\.json: No space"):
        gat("ppi", "--resume", "--out", tmp_path / "run", "--plot", tmp_path / "curves.svg")
    assert "│ test" in capsys.readouterr().out
    assert (tmp_path / "curves.svg").is_file() and not list(tmp_path.rglob(".partial-*"))


@pytest.mark.backend
def test_a_script_reports_missing_data_with_no_traceback(tmp_path):
    done = python(ROOT / "pubmed.py", "--data", tmp_path, cwd=tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert f"error: ind.pubmed.allx is not in {tmp_path}" in done.stderr.splitlines()[-1]


def test_patience_restarts_on_either_gain_and_weights_are_kept_on_both():
    stopping = EarlyStopping([ACCURACY, LOSS], patience=2)
    states = []
    for accuracy, loss in ((0.5, 1.0), (0.6, 0.9), (0.7, 0.95), (0.6, 0.8), (0.6, 0.9), (0.6, 0.9)):
        stopping.record({"val_accuracy": accuracy, "val_loss": loss})
        states.append((stopping.best_epoch, stopping.out_of_patience))
    assert states == [(1, False), (2, False), (2, False), (2, False), (2, False), (2, True)]
