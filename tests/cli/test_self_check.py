"""A command checks a GPU's kernels before it has a model, whose first array reserves most of the memory."""

import shutil
from pathlib import Path

import pytest

from gat import cli
from tests.saved import make


@pytest.mark.parametrize(
    "line",
    [
        "search cora --out new",
        "search hgb --data DBLP --out new",
        "ciga-sweep --out new",
        "qm9-sweep --out new",
        "qm9 --predict water.xyz --out qm9",
        "predict jobs/nodes --edges jobs/edges.csv --nodes jobs/nodes.csv",
        "explain jobs/nodes --edges jobs/edges.csv --nodes jobs/nodes.csv --node 1",
    ],
)
def test_the_self_check_comes_before_any_layer(gat, line, monkeypatch):
    for name in ("jobs", "qm9"):
        shutil.copytree(make.HERE / name, name)
    Path("water.xyz").write_text("3\nwater\nO 0 0 0\nH 0.96 0 0\nH -0.24 0.93 0\n")
    monkeypatch.setattr("gat.ops.choice.choose_early", lambda implementation: pytest.exit(implementation))
    monkeypatch.setattr("keras.Layer.__init__", lambda *_, **__: pytest.fail("a layer came first"))
    with pytest.raises(pytest.exit.Exception, match="auto"):
        cli.main(line.split())
