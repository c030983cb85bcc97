"""Sweeps, searches and runs of CIGA's baselines, each stored beside the JSON that its command wrote."""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path
from unittest import mock

from gat import cli
from gat.datasets import planetoid
from tests import archives

FOLDERS = Path(__file__).parent / "folders"
MOTIFS = "--units 4 --layers 1 --batch-size 64 --per-class 4 --epochs 1"
MOLECULES = "--data qm9.csv --train-size 8 --units 4 --epochs 1 --walk-steps 3"
SWEEPS = {
    "width": "oversquashing width --widths 4 --distances 3 --topologies ring --epochs 2 --runs 2",
    "ciga-sweep": f"ciga-sweep {MOTIFS} --datasets spmotif-struc --biases 0.6 --runs 1 --methods erm",
    "qm9-sweep": f"qm9-sweep {MOLECULES} --tables depth --depths 1 --runs 1",
}
SEARCHES = {
    "search-cora": "search cora --data planetoid --minutes 0 --epochs 2 --runs 1",
    "search-hgb": "search hgb --data hgb.zip --layers 1 --heads 2 --units 2 --epochs 2 --trials 2",
}
BASELINES = {method: f"ciga {MOTIFS} --method {method}" for method in ("asap", "dir", "gib", "vrex")}
COMMANDS = SWEEPS | SEARCHES | BASELINES


@contextlib.contextmanager
def data_here():
    """Writes the tiny datasets that the commands name into the current folder, and has them taken for the real ones."""
    archives.write_qm9(Path("qm9.csv"))
    archives.write_hgb(Path("hgb.zip"))
    with mock.patch.object(planetoid, "CHECKSUMS", archives.write_planetoid(Path("planetoid"))):
        yield


def save_folder(name):
    """Runs a command, and stores its folder without the pictures and without this machine's paths."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), data_here():
        cli.main([*COMMANDS[name].split(), "--out", name, "--json", f"{name}.json"])
        here = f"{Path.cwd()}/"
        for path in Path().rglob("*.json"):
            path.write_text(path.read_text(encoding="utf-8").replace(here, ""), encoding="utf-8")
        for path in Path().rglob("*.db"):
            with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
                database.execute("UPDATE study_user_attributes SET value_json = replace(value_json, ?, '')", [here])
                database.execute("VACUUM")
        shutil.copytree(name, FOLDERS / name, ignore=shutil.ignore_patterns(".lock", "*.png"))
        shutil.copy(f"{name}.json", FOLDERS)
