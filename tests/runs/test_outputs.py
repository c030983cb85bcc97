"""No output replaces an input or a part of a run, and a resumed run writes the files that it was asked for."""

import json
import shutil
from pathlib import Path

import pytest

from gat import cli
from gat.errors import InputError
from gat.runs import folder
from gat.runs.outputs import check_not_the_dataset, check_outputs
from gat.system import hardware
from gat.system.files import check_not_an_input, write_json
from tests.archives import write_ppi

PARTS = ["run.json", "model.keras", "known-edges.npz", ".lock", "split.csv", "held-out.csv", "predictions.csv"]
PARTS += ["seed-0", "seed-7/log.csv", "private", "private/rows/a.csv", "Split.CSV"]
NOT_PARTS = ["result.json", "results.csv", "seed-0.json", "new/predictions.csv", "seed-0/../result.json"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hardware, "prepare", lambda: None)


def write(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def gat(line):
    cli.main(line.split())


class TestInputs:
    def test_a_file_under_another_name(self):
        table = write("table.csv")
        Path("hard.csv").hardlink_to(table)
        Path("soft.csv").symlink_to(table)
        Path("here").symlink_to(".")
        for name in ("hard.csv", "soft.csv", "here/table.csv"):
            with pytest.raises(InputError, match="is an input"):
                check_not_an_input(Path(name), None, table)
        check_not_an_input(write("copy.csv"), table)

    def test_a_part_of_a_folder(self):
        Path("hard").hardlink_to(write("table/year=1/part.parquet"))
        Path("table/linked.parquet").symlink_to(write("elsewhere.parquet").absolute())
        Path("alias").symlink_to("table")
        for name in ("table/year=1/part.parquet", "alias/new.csv", "hard", "table/linked.parquet", "elsewhere.parquet"):
            with pytest.raises(InputError, match="is an input"):
                check_not_an_input(Path(name), Path("table"))
        for name in ("table.csv", "table-2/new.csv", "table/../new.csv"):
            check_not_an_input(Path(name), Path("table"))

    def test_a_folder_of_datasets_keeps_its_files_and_takes_results(self):
        with pytest.raises(InputError, match="is an input"):
            check_not_the_dataset(".", write("drugood/set.json", '{"split": {}}'), None)
        check_not_the_dataset(".", Path("result.json"), Path("curves.png"))
        write_json(Path("result.json"), {"task": "cora"})
        check_not_the_dataset(".", Path("result.json"), None)


class TestParts:
    @pytest.mark.parametrize("name", [*PARTS, ".", ".."])
    def test_what_a_run_will_write_is_refused(self, name):
        with pytest.raises(InputError, match="the run in runs/one"):
            folder.check_not_a_part(Path("runs/one", name), Path("runs/one"))

    @pytest.mark.parametrize("name", PARTS)
    def test_a_part_of_any_run_is_refused(self, name):
        write("run/run.json", '{"task": "of another program"}')
        check_outputs(Path("run", name))
        write("run/run.json", '{"format": 99, "task": "train", "settings": {}}')
        with pytest.raises(InputError, match="is a part of the run"):
            check_outputs(Path("run", name))

    @pytest.mark.parametrize("name", NOT_PARTS)
    def test_other_files_may_join_a_run(self, name):
        folder.write_manifest(Path("run"), "train", {})
        write("run/seed-0/log.csv")
        folder.check_not_a_part(Path("run", name), Path("run"))
        check_outputs(Path("run", name))

    def test_links_hide_no_part(self):
        Path("hard").hardlink_to(write("run/model.keras"))
        Path("soft").symlink_to("run/split.csv")
        Path("run/seed-0").symlink_to(write("scratch/log.csv").parent.absolute())
        for name in ("hard", "soft", "run/seed-0/new.csv", "scratch/log.csv"):
            with pytest.raises(InputError, match="is a part of the run"):
                folder.check_not_a_part(Path(name), Path("run"))

    def test_half_written_files_are_cleared_at_any_depth(self):
        folder.write_manifest(Path("run"), "train", {})
        ours = [write(f"run/{place}/.partial-12-a.csv") for place in (".", "private", "seed-0/deep")]
        others = [write("run/.partial-notes"), write("run/other/.lock"), write("run/other/.partial-12-a.csv")]
        with folder.locked(Path("run")):
            assert [path for path in ours + others if path.exists()] == others


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ppi --json a.png --plot ./a.png", "two outputs"),
        ("ppi --data data.zip --json data.zip", "is an input"),
        ("ppi --out new --plot new/seed-0/a.png", "is a part of the run"),
        ("cora --json old/seed-0/log.csv", "is a part of the run"),
        ("cora --out old/seed-0", "is a part of the run"),
        ("cora --json sweep/results.csv", "is a part of the run"),
        ("ciga --dataset set.json --json set.json", "is an input"),
        ("ciga-sweep --datasets set.json --out new --json set.json", "is an input"),
        ("ciga-sweep --out mine", "table.md that is not ours"),
        ("qm9-sweep --out new --json new/table.md", "is a part of the run"),
        ("oversquashing width --out mine", "width.png that is not ours"),
        ("oversquashing width --out new --json new/width.png", "is an input"),
        ("search cora --out new --json new/best.json", "is a part of the run"),
        ("reproduce ppi --out mine", "result.json that is not ours"),
        ("reproduce ppi --out new --json new/seed-0/model.keras", "is a part of the run"),
        ("reproduce ppi --out new --data data.zip --json data.zip", "is an input"),
    ],
)
def test_commands_refuse_before_they_write(line, words):
    for name in ("data.zip", "set.json", "mine/table.md", "mine/width.png", "mine/result.json"):
        write(name)
    folder.write_manifest(Path("old"), "ppi", {})
    folder.write_manifest(Path("sweep"), "qm9-sweep", {})
    before = set(Path().rglob("*"))
    with pytest.raises(SystemExit, match=words):
        gat(line)
    assert set(Path().rglob("*")) == before


class TestResuming:
    @pytest.fixture(autouse=True)
    def _trained(self, _in_an_empty_folder, tmp_path):
        data = write_ppi(tmp_path / "ppi-rebuilt.zip")
        gat(f"ppi --data {data} --layers 1 --heads 1 --units 2 --epochs 1 --out run --json a.json --plot run/a.svg")

    def epochs(self, name="a.json"):
        return json.loads(Path(name).read_bytes())["settings"]["epochs"]

    def test_the_files_are_written_again_but_not_by_evaluating(self, monkeypatch):
        Path("run/a.svg").unlink()
        gat("ppi --evaluate --out run")
        assert not Path("run/a.svg").exists()
        with monkeypatch.context() as elsewhere:
            elsewhere.chdir("run")
            gat("ppi --resume --out . --epochs 2")
        assert self.epochs() == 2 and Path("run/a.svg").exists()
        gat("ppi --resume --out run --epochs 3")
        assert self.epochs() == 3
        gat("ppi --resume --out run --epochs 4 --json b.json")
        gat("ppi --resume --out run --epochs 5")
        assert (self.epochs(), self.epochs("b.json")) == (3, 5)

    def test_a_file_that_was_changed_since_is_kept(self, capsys):
        write("a.json")
        gat("ppi --resume --out run")
        assert Path("a.json").read_text() == "mine"
        assert "earlier --json is not written" in capsys.readouterr().out

    def test_a_copy_writes_only_in_its_own_folder(self, capsys):
        Path("run/a.svg").unlink()
        shutil.copytree("run", "copy")
        gat("ppi --resume --out copy --epochs 2")
        assert self.epochs() == 1 and Path("copy/a.svg").exists() and not Path("run/a.svg").exists()
        assert "moved or copied" in capsys.readouterr().out

    def test_a_stored_path_is_checked_as_a_typed_one(self):
        folder.update_manifest(
            Path("run"), "ppi", outputs={"json": {"path": "split.csv"}, "plot": {"path": "../b.svg"}}
        )
        gat("ppi --resume --out run")
        assert not Path("run/split.csv").exists() and not Path("b.svg").exists()
