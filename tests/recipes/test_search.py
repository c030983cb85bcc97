"""`gat search`."""

import dataclasses
import json
import shlex
import types
from pathlib import Path

import keras
import numpy as np
import pytest

from gat.batching import WholeGraph
from gat.datasets import planetoid
from gat.recipes import citation, citation_best, heterophilous, hgb
from gat.recipes import search as command
from gat.runs import search, settings
from gat.runs.report import Run
from gat.runs.scores import ACCURACY, LOSS
from gat.runs.stopping import DivergedError
from tests.archives import write_hgb, write_planetoid

TINY = ["--layers", 1, "--heads", 2, "--units", 2, "--implementation", "portable"]


@pytest.fixture(autouse=True)
def _leave_the_checkout_alone(monkeypatch, tmp_path):
    monkeypatch.setattr("gat.runs.folder.weights_folder", lambda: tmp_path / "weights")


def test_a_citation_search_sees_no_test_label_continues_and_prints_a_command_that_runs(gat, monkeypatch, capsys):
    monkeypatch.setattr(planetoid, "CHECKSUMS", write_planetoid(Path("planetoid")))
    data = planetoid.load_planetoid("cora", Path("planetoid"))
    words = ["search", "cora", "--data", "planetoid", "--minutes", 0, "--epochs", 2, "--runs", 1, "--hops", 1]
    with monkeypatch.context() as patch:
        spoilt = dataclasses.replace(data, masks=data.masks | {"test": np.full(data.graph.num_nodes, np.nan)})
        assert np.isnan(WholeGraph(spoilt, mask="test").weights[None]).all()  # so any loss over the test nodes is NaN
        patch.setattr(citation, "load_planetoid", lambda *_: spoilt)
        patch.setattr(command, "DivergedError", ZeroDivisionError)
        patch.setattr(keras.Model, "evaluate", None)
        gat(*words)
    found = json.loads(Path("weights/search-cora/best.json").read_bytes())
    assert (found["trials"], found["settings"]["hops"], found["settings"]["patience"]) == (1, 1, 2)
    assert found["settings"].items() <= gat(*shlex.split(found["command"])[1:])["settings"].items()

    monkeypatch.setattr(command, "Trainer", None)  # all that it needs is on disk
    gat(*words)
    record = gat("search", "--resume")
    assert capsys.readouterr().out.count(found["command"]) == 3
    assert [(run["seed"], run["epochs"]) for run in record["runs"]] == [(0, 2)]
    assert (record["mean"], record["best"]) == ({"accuracy": found["validation_accuracy"]}, found)
    with pytest.raises(SystemExit, match="was started with --epochs 2"):
        gat(*words, "--epochs", 3)


@pytest.mark.slow
def test_a_search_scores_no_test_node_and_its_command_repeats_its_score(gat, monkeypatch):
    words = ["search", "hgb", "--data", write_hgb(Path("own set.zip")), *TINY, "--epochs", 3, "--trials", 2]
    with monkeypatch.context() as patch:
        patch.setattr(keras.Model, "evaluate", None)
        patch.setattr("gat.models.GAT.evaluate", None)
        record = gat(*words)
    best = json.loads(Path("weights/search-hgb-own set/best.json").read_bytes())
    assert (record["best"], best["trials"], "test" in record["runs"][0]) == (best, 2, False)
    again = gat(*shlex.split(best["command"])[1:])["runs"][0]["validation"]["macro_f1"]
    assert again == pytest.approx(best["validation_macro_f1"]) == record["mean"]["macro_f1"]


@pytest.fixture
def pretend(monkeypatch):
    """Trials whose epochs take 6 s on a clock of their own, and score by the dropout. It lists their recipes."""
    recipes, clock = [], [0.0]

    @dataclasses.dataclass
    class Trainer:
        experiment: object
        training: object
        model = None

        def run(self, seed, callbacks, **_):
            recipes.append(values := settings.values(self.experiment.recipe) | {"seed": seed})
            if values["learning_rate"] > 1:
                raise DivergedError
            logs = {"val_accuracy": self.experiment.score(values)}
            listeners = keras.callbacks.CallbackList(list(callbacks), epochs=10)
            for epoch in range(10):
                clock[0] += 6
                listeners.on_epoch_end(epoch, logs)
            return Run(seed, {}, [logs | {"seconds": 60}], 1)

    def experiment(recipe, score=lambda values: values["dropout"]):
        return types.SimpleNamespace(recipe=recipe, watch=[ACCURACY], score=score)

    def lucky(values):  # more hops look better at first, and are worse in the final
        return (values["hops"] if values["seed"] >= command.FINAL_SEEDS else 20 - values["hops"]) / 20

    monkeypatch.setattr(command, "Trainer", Trainer)
    space = {"dropout": (0.1, 0.2, 0.3, 0.4), "attention": ("gat", "gatv2", "dot"), "structure": (False, True)}
    monkeypatch.setattr(heterophilous, "SPACE", space | dict.fromkeys(("layers", "heads", "units"), range(1, 20)))
    monkeypatch.setitem(heterophilous.RECIPES, "tolokers", settings.changed(heterophilous.Recipe(), dropout=0.2))
    monkeypatch.setitem(citation_best.SPACES, "cora", {"hops": range(1, 20)})
    monkeypatch.setattr(search, "time", types.SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(search.report, "implementation", lambda _: "fused")
    monkeypatch.setattr(heterophilous, "prepare", lambda recipe, _: experiment(recipe))
    monkeypatch.setattr(citation, "prepare", lambda _, recipe: experiment(recipe, lucky))
    return recipes


SEARCH = ["search", "heterophilous", "--data", "tolokers", "--epochs", 10]


def stored_trials(folder="weights/search-heterophilous-tolokers"):
    return json.loads(Path(folder, "run.json").read_bytes())["trials"]


def test_a_search_climbs_from_the_recipe_holds_given_flags_and_prunes(gat, pretend):
    held = {"layers": 5, "structure": False, "seed": 4, "epochs": 10}
    record = gat(*SEARCH, "--layers", 5, "--no-structure", "--seed", 4, "--trials", 40, "--minutes", 100)
    assert pretend[0] == settings.values(heterophilous.RECIPES["tolokers"]) | held | {"data": "tolokers"}
    assert all(held.items() <= each.items() for each in pretend)
    assert len({json.dumps(each) for each in pretend}) == len(pretend) == 40
    assert record["best"]["settings"]["dropout"] == max(heterophilous.SPACE["dropout"])
    pruned = [each for each in stored_trials() if each["outcome"] == "pruned"]
    assert pruned and {each["seconds"] for each in pruned} == {24}


def test_a_search_keeps_to_its_minutes_and_continues_as_if_unbroken(gat, pretend):
    assert gat(*SEARCH, "--layers", 5, "--minutes", 0)["best"]["trials"] == 1
    assert gat(*SEARCH, "--layers", 5, "--minutes", 2.9)["best"]["trials"] == len(pretend) == 2
    gat("search", "--resume", "heterophilous", "--minutes", 20)
    assert 19 * 60 <= sum(each["seconds"] for each in stored_trials()) <= 20 * 60
    gat(*SEARCH, "--layers", 5, "--minutes", 20, "--out", "unbroken")
    assert stored_trials() == stored_trials("unbroken")


def test_a_search_continues_after_its_data_has_moved_but_not_on_other_data(gat, pretend):
    for name in ("first/own.npz", "moved/own.npz", "moved/other.npz"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    gat("search", "heterophilous", "--data", "first/own.npz", "--trials", 1)
    best = gat("search", "heterophilous", "--resume", "--data", "moved/own.npz", "--trials", 2)["best"]
    assert (best["trials"], len(pretend), best["settings"]["data"]) == (2, 2, str(Path("moved/own.npz").resolve()))
    with pytest.raises(SystemExit, match=r"was started with --data .*own\.npz"):
        gat("search", "--resume", "--out", "weights/search-heterophilous-own", "--data", "moved/other.npz")


def test_the_finalist_that_holds_up_over_other_seeds_wins(gat, pretend):
    best = gat("search", "cora", "--minutes", 11)["best"]
    trials, finals = pretend[:8], pretend[8:]
    assert [each["seed"] for each in trials] == list(range(3, 11))
    assert [each["seed"] for each in finals] == [0, 1, 2] * command.FINALISTS
    assert (best["trials"], best["settings"]["hops"]) == (
        8,
        sorted(each["hops"] for each in trials)[-command.FINALISTS],
    )


def test_a_lower_loss_ranks_first_and_a_trial_is_cut_off_when_the_time_is_up(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 1, "task": "any", "settings": {}}')

    def train(changes, stopping):
        if changes.get("units") == 1:
            stopping.deadline = 0
            stopping.on_epoch_end(0, {})
        return [{"validation": {"loss": changes.get("units", 3)}}]

    found = search.Search(tmp_path, "any", {"units": 3}, {"units": (1, 2, 3)}, LOSS, seed=0)
    found.explore(train, minutes=10, most_trials=3)
    assert [each.outcome for each in found.trials] == ["finished", "finished", "out of time"]
    assert [each.score for each in found.ranked()] == [2, 3]


@pytest.mark.parametrize(
    ("recipe", "space"),
    [
        (heterophilous.DEFAULT, heterophilous.SPACE),
        (hgb.DEFAULT, hgb.SPACE),
        *((citation_best.RECIPES[name], space) for name, space in citation_best.SPACES.items()),
    ],
)
def test_a_space_holds_only_values_that_its_flags_take(recipe, space):
    for name, steps in space.items():
        assert isinstance(steps[0], str) or list(steps) == sorted(steps)
        for step in steps:
            settings.check(settings.changed(recipe, **{name: step}))


def test_a_search_that_cannot_go_on_says_why(gat, pretend):
    everything = settings.as_flags({name: steps[0] for name, steps in heterophilous.SPACE.items()})
    assert gat(*SEARCH, *everything.split(), "--out", "held")["best"]["trials"] == 1
    gat(*SEARCH, "--trials", 20, "--out", "run")
    name = next(iter(stored_trials("run")[1]["changes"]))
    for words, message in [
        ([*SEARCH, "--out", "run", "--seed", 1], "was started with --seed 0"),
        ([*SEARCH, "--out", "run", *settings.as_flags({name: pretend[1][name]}).split()], "varies"),
        (["search", "cora", "--out", "run"], "holds a run of search heterophilous"),
        (["search"], "Name what to search on"),
        (["heterophilous", "--resume", "--out", "run"], "holds a run of search heterophilous"),
        ([*SEARCH, "--learning-rate", 2, "--trials", 2], "No trial has finished"),
    ]:
        with pytest.raises(SystemExit, match=message):
            gat(*words)
    Path("run/run.json").write_text(Path("run/run.json").read_text().replace('"progress"', '"other"'))
    with pytest.raises(SystemExit, match=r"run\.json is damaged"):
        gat(*SEARCH, "--out", "run")
