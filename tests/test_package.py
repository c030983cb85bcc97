"""What users import, and the commands that they run."""

import importlib.metadata
import json
import platform
import re
import tomllib
from pathlib import Path

import pytest

import gat
from gat import cli
from gat.cli.help import OPENINGS
from gat.runs.command_line import CommandLine
from gat.system import hardware
from tests.helpers import python

ROOT = Path(__file__).parents[1]


@pytest.mark.floors
@pytest.mark.parametrize("command", cli.COMMANDS)
def test_the_help_opens_with_examples_and_with_flags_that_exist(command, capsys, monkeypatch):
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    with pytest.raises(SystemExit):
        cli.main([command, *(["width"] if command == "oversquashing" else []), "--help"])
    opening, _, rest = capsys.readouterr().out.partition("usage:")
    flags = set(re.findall(r"^. --([a-z][a-z-]*)", rest, re.MULTILINE))
    assert f"Examples:\n  gat {command}" in opening
    assert set() < set(re.findall(r"^  --([a-z-]+)", opening, re.MULTILINE)) <= flags


@pytest.mark.parametrize("line", [f"{name} {each}" for name in cli.COMMANDS for each in OPENINGS[name].examples])
def test_the_examples_in_the_help_are_understood(line, monkeypatch):
    def parse_and_stop(*arguments, parse=CommandLine.parse, **options):
        parse(*arguments, **options)
        pytest.exit("parsed")

    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.setattr("gat.runs.folder.latest", lambda task: Path("no-run"))
    monkeypatch.setattr(CommandLine, "parse", parse_and_stop)
    with pytest.raises(pytest.exit.Exception, match="parsed"):
        cli.main(line.split())


def test_the_overview_starts_with_train_and_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit):
        cli.main([])
    listed = re.findall(r"^  ([a-z][\w-]*)  ", capsys.readouterr().out, re.MULTILINE)
    assert (listed[0], set(listed)) == ("train", set(cli.COMMANDS))
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"gat {importlib.metadata.version('keras-graph-attention')}\n"


def test_jax_is_installed_without_any_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert any(re.fullmatch(r"jax>=[\d.]+", each) for each in project["dependencies"])


def test_a_checkout_has_its_folders_for_data_and_weights():
    assert (ROOT / "data" / ".gitkeep").is_file() and (ROOT / "weights" / ".gitkeep").is_file()


def test_src_offers_the_same_classes():
    from src.losses import MeanAbsoluteScaledError
    from src.optimizers import Adan

    assert (Adan, MeanAbsoluteScaledError) == (gat.optimizers.Adan, gat.losses.MeanAbsoluteScaledError)


def test_the_readers_import_no_backend():
    done = python("-c", "import sys, gat, gat.datasets; print({'keras', 'jax', 'torch'} & set(sys.modules))")
    assert done.stdout == "set()\n", done.stderr


def test_the_list_of_tasks_imports_no_backend():
    done = python("-X", "importtime", "-m", "gat", "--help")
    imported = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert "dictionary-lookup" in done.stdout
    assert imported & {"gat.cli", "keras", "jax", "numba", "numpy", "tensorflow", "torch"} == {"gat.cli"}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator's options are glibc's")
def test_the_threads_of_a_command_keep_freed_memory():
    code = """
import gat.cli
gat.cli.hardware.keep_freed_memory()
import concurrent.futures, resource, gat.datasets

def faults_of_a_second_buffer():
    bytearray(100 << 20)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    bytearray(100 << 20)
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

for _ in range(4):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        print(pool.submit(faults_of_a_second_buffer).result())
"""
    done = python("-c", code)
    assert done.returncode == 0, done.stderr
    assert max(map(int, done.stdout.split())) < 40  # new memory takes 25,600 pages, or 50 huge ones


@pytest.mark.parametrize(
    ("variable", "configured", "expected"),
    [(None, "tensorflow", "jax"), (None, "torch", "None"), ("torch", "", "torch")],
)
def test_without_tensorflow_jax_is_taken_unless_the_user_chose(tmp_path, variable, configured, expected):
    (tmp_path / "keras.json").write_text(json.dumps({"backend": configured}))
    code = "import os, sys; sys.modules['tensorflow'] = None; import gat; print(os.environ.get('KERAS_BACKEND'))"
    assert python("-c", code, KERAS_BACKEND=variable, KERAS_HOME=tmp_path).stdout.strip() == expected
