"""`gat reproduce`, its records, and the page that is made from them."""

import dataclasses
import json
import re
import runpy
from pathlib import Path

import pytest

from gat import cli
from gat.cli.reproduce import records
from gat.cli.reproduce.records import Figure, Record, Value
from gat.runs.command_line import CommandLine
from gat.system import hardware
from tests.archives import write_ppi

MAKER = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_results.py"))
KEY = "test/micro_f1"


def test_the_results_page_shows_every_record():
    page = MAKER["PAGE"].read_text(encoding="utf-8")
    assert MAKER["page"]() == page, "Run python docs/make_results.py"
    assert sorted(" ".join(re.findall(r"<!-- records: (.*?) -->", page)).split()) == sorted(records.load())


def test_every_measurement_is_of_its_experiments_present_command():
    known = records.load()
    for name, measured in json.loads(records.MEASURED.read_bytes()).items():
        assert measured["command"] == known[name].command, f"Run {name} again, and record it."
        assert measured["values"].keys() == {each.key for each in known[name].figures}


def test_every_recorded_command_is_one_that_its_task_takes(monkeypatch):
    class ParsedError(Exception):
        pass

    def parse_and_stop(*arguments, parse=CommandLine.parse):
        parse(*arguments)
        raise ParsedError

    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.setattr(CommandLine, "parse", parse_and_stop)
    for record in records.load().values():
        with pytest.raises(ParsedError):
            cli.main(record.command.split())


def test_the_list_sets_ours_beside_the_published_figure(capsys, monkeypatch):
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    cli.main(["reproduce"])
    cora = capsys.readouterr().out.split("\n\n")[0]
    assert re.fullmatch(r"cora: gat cora --runs 100\n  Cost: \d+ min on .*\n.* 8\d\.\d\d ± .* 83\.0 ± 0\.7 .*", cora)
    for arguments, words in ((["absent"], "Choose one of: cora, "), (["--runs", "2"], "Name the experiment")):
        with pytest.raises(SystemExit, match=words):
            cli.main(["reproduce", *arguments])


def test_a_rerun_is_judged_by_the_recorded_spread(gat, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("gat.runs.folder.weights_folder", lambda: tmp_path / "weights")
    command = "ppi --layers 1 --heads 1 --units 4 --epochs 1 --runs 5"
    record = Record("tiny", command, [Figure(KEY, "F1", "97.3", percent=True)], data="ppi-rebuilt.zip")
    again = "reproduce", "Tiny", "--runs", 2, "--data", write_ppi(tmp_path / "ppi-rebuilt.zip")

    def recorded(value, **changes):
        changed = dataclasses.replace(record, values={KEY: value} if value else {}, **changes)
        monkeypatch.setattr(records, "load", lambda: {"tiny": changed})

    recorded(None)
    first = gat(*again)
    assert (len(first["runs"]), first["within_spread"]) == (2, {KEY: None})
    mean = first["mean"]["micro_f1"]
    assert re.search(rf"F1 +{100 * mean:.2f} ± .* 97\.3\n.*no recorded figures", capsys.readouterr().out)

    recorded(Value(mean + 0.019, 0.01))
    assert gat(*again, "--resume")["within_spread"] == {KEY: True}
    assert [each.name for each in (tmp_path / "weights").iterdir()] == ["reproduce-tiny"]
    recorded(Value(mean + 0.021, 0.01))
    with pytest.raises(SystemExit) as stop:
        gat(*again, "--resume")
    assert stop.value.code == 1 and "1 of 1 outside the recorded spread" in capsys.readouterr().out
    recorded(Value(0.0, 0.01), data="other.zip")
    assert gat(*again, "--resume")["within_spread"] == {KEY: None}
    assert "Our figures are for other.zip" in capsys.readouterr().out
    assert records.agrees(Value(0.5, None), Value(0.5, None)) is None


def test_scores_are_found_in_runs_references_and_sweeps():
    runs = [{"seed": seed, "epochs": 3, "real": {"mase": value}} for seed, value in enumerate((1.0, 2.0, 3.0))]
    result = {"settings": {"runs": 3}, "runs": runs, "references": {"real": {"degree": {"mase": 4.0}}}}
    assert records.values_in(result) == {"real/mase": (2, 1), "real/degree/mase": (4, None)}
    cell = {"dataset": "DD", "bias": "", "method": "erm", "mean": {"test": 0.5}, "std": {"test": 0.0}}
    assert records.values_in({"settings": {"runs": 1}, "summary": [cell]}) == {"DD/erm/test": (0.5, None)}


def test_a_recorded_run_reaches_the_page_and_another_commands_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MEASURED", tmp_path / "measured.json")
    records.MEASURED.write_text("{}")
    runs = [{"test": {"accuracy": value}} for value in (0.5, 0.7)]
    result = {"task": "pubmed", "settings": {"runs": 20, "seed": 0}, "runs": runs}
    (tmp_path / "run.json").write_text(json.dumps(result))
    with pytest.raises(SystemExit, match="is not from `gat cora --runs 100`"):
        MAKER["record_run"]("cora", tmp_path / "run.json", 3, "an abacus")
    MAKER["record_run"]("pubmed", tmp_path / "run.json", 3, "an abacus")
    assert re.search(r"`pubmed` .* 60\.00 ± 14\.14 .* 3 min on an abacus", MAKER["page"]())
