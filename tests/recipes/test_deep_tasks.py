"""`gat heterophilous` and `gat hgb`, on tiny graphs."""

import csv
import math
from pathlib import Path

import hypothesis
import keras
import numpy as np
import pytest
from hypothesis import strategies as st

from gat import cli
from gat.data.graph import to_host
from gat.datasets import load_heterophilous, load_hgb
from gat.recipes import heterophilous, hgb
from gat.recipes.step_metrics import WholeGraphAUC
from gat.runs import settings
from gat.runs.scores import ACCURACY
from gat.runs.stopping import EarlyStopping
from tests.archives import write_heterophilous, write_hgb

TINY = ["--layers", 1, "--heads", 2, "--units", 2, "--implementation", "portable"]


@pytest.fixture(autouse=True)
def _leave_the_checkout_alone(monkeypatch, tmp_path):
    monkeypatch.setattr("gat.runs.folder.weights_folder", lambda: tmp_path / "weights")


def pairwise_auc(labels, logits):
    margins = logits[:, 1] - logits[:, 0]
    return np.mean([(np.sign(high - low) + 1) / 2 for high in margins[labels == 1] for low in margins[labels == 0]])


def f1_scores(labels, logits):
    """From precision and recall, over sets of (node, class)."""

    def f1(actual, predicted):
        hits = len(actual & predicted)
        return hits and 2 / (len(predicted) / hits + len(actual) / hits)

    if labels.ndim == 1:
        pairs = set(enumerate(labels)), set(enumerate(logits.argmax(axis=1)))
        classes = {label for _, label in pairs[0] | pairs[1]}
    else:
        pairs, classes = [set(map(tuple, np.argwhere(each > 0))) for each in (labels, logits)], range(labels.shape[1])
    by_class = [f1(*({pair for pair in each if pair[1] == label} for each in pairs)) for label in classes]
    return {"macro_f1": np.mean(by_class), "micro_f1": f1(*pairs)}


def measured(metric, *arrays):
    return float(metric(*(keras.ops.convert_to_tensor(np.float32(each)) for each in arrays)))


def log(seed, folder="run"):
    with Path(folder, f"seed-{seed}", "log.csv").open() as stream:
        return list(csv.DictReader(stream))


def saved_logits(seed, data):
    return keras.saving.load_model(f"run/seed-{seed}/model.keras").predict(data, verbose=0)


@pytest.mark.backend
@hypothesis.given(st.integers(0, 2**32), st.sampled_from([1e-6, 1.0, 1e6]))
def test_the_scores_agree_with_their_definitions(seed, scale):
    random = np.random.default_rng(seed)
    logits, mask = np.float32(random.integers(-2, 3, (12, 5)) * scale), np.r_[True, True, random.random(10) < 0.5]
    labels = np.r_[0, 1, random.integers(2, size=10)]
    auc = measured(WholeGraphAUC(), np.eye(2)[labels], logits[:, :2], mask)
    assert auc == pytest.approx(pairwise_auc(labels[mask], logits[mask]))
    for labels in (random.integers(5, size=12), random.random((12, 5)) < 0.2):
        rows = labels if (several := labels.ndim > 1) else np.eye(5)[labels]
        scores = {each.name: measured(each, rows, logits, mask) for each in hgb.f1_metrics(5, several)}
        assert scores == pytest.approx(f1_scores(labels[mask], logits[mask]))


def test_the_weighted_loss():
    loss = hgb.weighted_cross_entropy(3.0, 0.2)(np.float32([[1, 0]]), np.float32([[np.log(3), 0]]))
    first, second = -3 * 0.9 * np.log(0.75) - 0.1 * np.log(0.25), (3 * 0.1 + 0.9) * np.log(2)
    assert float(loss[0]) == pytest.approx((first + second) / 2)


@pytest.mark.backend
@pytest.mark.slow
def test_each_run_takes_its_split_and_keeps_its_best_validated_epoch(gat):
    path = write_heterophilous(Path("own.npz"))
    command = ["heterophilous", "--data", path, *TINY, "--epochs", 7, "--validate-every", 3]
    command += ["--no-structure", "--no-standardize", "--no-self-loops"]
    record = gat(*command, "--seed", 2, "--runs", 2, "--out", "run", "--plot", "curves.svg")
    for run, split in zip(record["runs"], (2, 0), strict=True):
        logits = saved_logits(run["seed"], data := load_heterophilous(path, split))
        for part in ("validation", "test"):
            mask = data.masks[part]
            assert run[part] == pytest.approx({"roc_auc": pairwise_auc(data.labels[mask], logits[mask])})
        validated = {int(row["epoch"]): float(row["val_roc_auc"]) for row in log(run["seed"]) if row["val_roc_auc"]}
        assert list(validated) == [1, 3, 6, 7]
        assert validated[run["best_epoch"]] == max(validated.values()) == pytest.approx(run["validation"]["roc_auc"])

    assert gat("heterophilous", "--evaluate", "--out", "run")["mean"] == record["mean"]
    with pytest.raises(SystemExit, match=r"was started with --data .*own\.npz"):
        gat("heterophilous", "--resume", "--out", "run", "--data", write_heterophilous(Path("other.npz")))


@pytest.mark.slow
def test_more_classes_are_scored_by_accuracy_and_a_run_resumes_from_elsewhere(gat, monkeypatch):
    path = write_heterophilous(Path("own.npz"), classes=3)
    gat("heterophilous", "--data", path, *TINY, "--epochs", 2, "--validate-every", 2)
    monkeypatch.chdir("weights")
    record = gat("heterophilous", "--resume", "--epochs", 4)
    assert (list(record["mean"]), record["runs"][0]["epochs"]) == (["accuracy"], 4)


def test_patience_ends_only_at_a_validation():
    stopping, ended = EarlyStopping([ACCURACY], patience=2), []
    for scores in ({"val_accuracy": 0.5}, {}, {}, {"val_accuracy": 0.6}, {}, {}, {"val_accuracy": 0.4}):
        stopping.record(scores)
        ended.append(stopping.out_of_patience)
    assert (ended, stopping.best_epoch) == ([False] * 6 + [True], 4)


@pytest.mark.backend
@pytest.mark.parametrize("several_labels", [False, True])
@pytest.mark.slow
def test_hgb_scores_the_test_file(gat, several_labels):
    path = write_hgb(Path("own.zip"), several_labels)
    inputs = ["--features", "all", "--identities", "--self-loops"]
    record = gat("hgb", "--data", path, *TINY, *inputs, "--epochs", 3, "--out", "run")
    data = load_hgb(path).with_identities().with_self_loops()
    assert record["mean"] == pytest.approx(f1_scores(data.labels[25:40], saved_logits(0, data)[25:40]))


def test_hgb_validates_on_a_fifth_of_the_training_file_by_seed(tmp_path):
    experiment = hgb.prepare(hgb.Recipe(data=str(write_hgb(tmp_path / "own.zip"))), range(1))
    held_out = []
    for seed in (0, 1, 0):
        graph = experiment.of_run(seed).train
        train, validation = (np.flatnonzero(graph.view(graph.targets, part)[0][2]) for part in ("train", "validation"))
        assert (len(validation), sorted([*train, *validation])) == (5, list(range(25)))
        held_out.append(validation.tolist())
    assert held_out[0] == held_out[2] != held_out[1]


@pytest.mark.parametrize("task", [heterophilous, hgb])
def test_no_flag_of_a_recipe_is_ignored(task, tmp_path):
    def summary(**changes):
        experiment = task.prepare(settings.changed(recipe, **changes), range(1))
        model, (inputs, labels, _) = experiment.new_model(), experiment.train[0]
        experiment.compile(model)
        configs = [{**each.get_config(), "name": 0} for each in (model, model.optimizer)]
        arrays = [to_host(each).tolist() for each in keras.tree.flatten(inputs) if hasattr(each, "shape")]
        loss = float(keras.ops.mean(model.loss(labels, labels)))
        return [*configs, type(model.optimizer), arrays, loss, experiment.watch, experiment.validate_every]

    path = write_hgb(tmp_path / "own.zip", True) if task is hgb else write_heterophilous(tmp_path / "own.npz")
    recipe = task.Recipe(data=str(path))
    words = {"attention": "dot", "normalization": "none", "feed_forward": "mlp", "activation": "relu"}
    words |= {"optimizer": "adan", "schedule": "constant", "features": "none", "stop_on": "micro_f1"}
    others, usual = words | {"positive_weight": 5.0, "implementation": "portable"}, summary()
    for name, value in settings.values(recipe).items():
        if name not in ("data", "patience", "precision"):  # the trainer's
            other = others.get(name) or (not value if isinstance(value, bool) else value + 0.1)
            assert summary(**{name: math.ceil(other) if type(value) is int else other}) != usual, name
    for name, steps in task.SPACE.items():
        for value in steps:
            settings.check(settings.changed(recipe, **{name: value}))


def test_standardizing():
    columns = heterophilous.standardized(np.float32([[1, 0.1], [3, 0.1], [5, 0.1]]))
    np.testing.assert_allclose(columns, [[-(1.5**0.5), 0], [0, 0], [1.5**0.5, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("task", "data", "recipe"),
    [
        (heterophilous, "TOLOKERS", "tolokers"),
        (heterophilous, "some/where/Minesweeper.npz", "minesweeper"),
        (heterophilous, "tolokers/own.npz", "default"),
        (hgb, "imdb", "IMDB"),
        (hgb, "some/own/", "default"),
    ],
)
def test_the_data_chooses_the_recipe_and_flags_override_it(gat, monkeypatch, task, data, recipe):
    seen = []
    monkeypatch.setattr("gat.recipes.deep.run_experiment", lambda _, chosen, *_more, **_named: seen.append(chosen))
    cli.main([task.__name__.split(".")[-1], f"--data={data}", "--heads", "7"])
    expected = settings.values(task.RECIPES[recipe]) | {"heads": 7, "data": seen[0].data}
    assert expected.items() <= settings.values(seen[0]).items()


def test_bad_input_gets_a_message_and_leaves_no_folder(gat):
    parts = np.arange(60) % 4
    masks = {"train_masks": parts < 2, "val_masks": parts == 2, "test_masks": parts == 3}
    Path("result.json").touch()
    for command, message in [
        (["heterophilous"], "Name the data with --data: minesweeper, tolokers"),
        (["search", "hgb"], "Name the data with --data: DBLP, IMDB"),
        (["heterophilous", "--data", write_heterophilous("a.npz", edges=None)], r"a\.npz lacks `edges`"),
        (["heterophilous", "--data", write_heterophilous("b.npz", classes=1)], r"b\.npz are of one class"),
        (["heterophilous", "--data", write_heterophilous("c.npz", **masks)], "split 0 of `val_masks` has one class"),
        (["heterophilous", "--data", "result.json"], "is an input"),
        (["hgb", "--data", write_hgb("d.zip"), "--positive-weight", 2], r"No node of .*d\.zip has several labels"),
        (["hgb", "--data", "d.zip", "--validate-every", 0], "--validate-every must be at least 1"),
    ]:
        with pytest.raises(SystemExit, match=message):
            gat(*command)
    assert not Path("weights").exists()
