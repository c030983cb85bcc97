"""The manual's examples run, and what it says of the code holds. Its links are checked when the site is built."""

import ast
import itertools
import os
import re
import runpy
import sys
from pathlib import Path

import pytest

import gat
from gat.datasets import los_loop
from tests.helpers import BACKEND

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
EXAMPLES = {name: found for name, text in PAGES.items() if (found := re.findall(r"(?s)```python\n(.*?)```", text))}
# These run on every backend. The other pages' features have their own tests there.
PORTABLE = ("README.md", "keras.md", "layer.md", "own-layer.md", "signals.md", "gates.md", "pytorch.md")
TUTORIALS = runpy.run_path(str(ROOT / "docs" / "make_tutorials.py"))
NEEDS = {"molecules.py": "rdkit", "other_libraries.py": "torch_geometric"}
each_tutorial = pytest.mark.parametrize("script", TUTORIALS["SCRIPTS"], ids=lambda script: script.name)


def with_marks(page):
    marks = [] if page == "README.md" else [pytest.mark.slow]
    if page in PORTABLE:
        marks.append(pytest.mark.backend)
    return pytest.param(page, marks=marks)


@pytest.mark.parametrize("page", [with_marks(page) for page in EXAMPLES])
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in EXAMPLES[page]:
        if block.startswith("# Needs TensorFlow"):
            pytest.importorskip("tensorflow", reason="the last example exports a SavedModel")
            if BACKEND == "torch":
                continue
        if block.startswith("# Needs PyTorch") and BACKEND != "torch":
            pytest.skip("this page needs Keras on PyTorch")
        if block.startswith("# Needs RDKit"):
            pytest.importorskip("rdkit", reason="SMILES need the molecules extra")
        exec(block, namespace)


def test_the_examples_import_gat_before_keras():
    """Otherwise they fail wherever TensorFlow is not installed."""
    programs = {name: "".join(blocks) for name, blocks in EXAMPLES.items()}
    programs |= {script.name: script.read_text(encoding="utf-8") for script in TUTORIALS["SCRIPTS"]}
    firsts = {name: re.findall(r"(?m)^(?:import|from) (gat|keras)\b", text)[:1] for name, text in programs.items()}
    assert [name for name, first in firsts.items() if first == ["keras"]] == []


@pytest.mark.slow
@each_tutorial
def test_a_tutorial_runs_in_short_form(script, tmp_path, monkeypatch):
    if script.name in NEEDS:
        pytest.importorskip(NEEDS[script.name], reason="this tutorial needs an extra")
    if script.name == "forecasting.py" and not los_loop.SOURCE.find("los_speed"):
        pytest.skip("needs Los-loop in GAT_DATA")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    text = script.read_text(encoding="utf-8")
    short = tmp_path / script.name
    short.write_text(re.sub(r"epochs=\d+", "epochs=1", text).replace("\ngat train", "\ngat train --epochs 1"), "utf-8")

    assert any(TUTORIALS["outputs"](short, tmp_path))
    assert {path.name for path in tmp_path.glob("*.png")} == set(re.findall(r"\]\((\w+\.png)\)", text)) != set()


@each_tutorial
def test_a_tutorials_page_shows_its_script(script):
    page = (TUTORIALS["PAGES"] / f"{script.stem}.md").read_text(encoding="utf-8")
    expected = TUTORIALS["page"](script, [""] * len(TUTORIALS["cells"](script)))
    assert re.sub(r"(?s)```text\n.*?```\n\n", "", page) == expected, f"Run python docs/make_tutorials.py {script.name}"


def public_names():
    modules = [name for name in gat.__all__ if name.islower()]
    in_modules = {f"gat.{module}.{name}" for module in modules for name in getattr(gat, module).__all__}
    return in_modules | {f"gat.{name}" for name in gat.__all__ if name not in modules}


def test_the_reference_has_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    listed = set()
    for name, members in re.findall(r"::: (\S+)\n(?: +options:\n +members: \[(.*)\])?", text):
        listed |= {name, *(f"{name}.{member}" for member in members.split(", "))}
    assert public_names() - listed == set()


def test_every_public_name_is_used_in_a_program_that_is_run():
    """The readers need files, so for them a program among the tests will do."""
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("gat/**/*.py"))
    programs = [*re.findall(r"(?m)^ *(?:>>>|\.\.\.) (.*)", sources), *itertools.chain(*EXAMPLES.values())]
    programs += [script.read_text(encoding="utf-8") for script in TUTORIALS["SCRIPTS"]]
    used = set(re.findall(r"\w+", " ".join(programs)))
    for path in ROOT.glob("tests/**/test_*.py"):
        used |= set(re.findall(r"\b(load_\w+)\(", path.read_text(encoding="utf-8")))
    assert sorted(name for name in public_names() if name.rpartition(".")[2] not in used) == []


def test_the_source_files_that_the_docs_name_exist():
    named = {path for text in PAGES.values() for path in re.findall(r"`((?:gat|docs|tests)/[\w./]+)`", text)}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_troubleshooting_quotes_real_messages():
    def wording(node):
        if isinstance(node, ast.JoinedStr):
            return "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
        return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""

    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.glob("gat/**/*.py"))
    messages = "\n".join(filter(None, (wording(node) for tree in trees for node in ast.walk(tree))))
    tables = "".join(re.findall(r"(?s)\| Message \|.*?\n\n", PAGES["troubleshooting.md"]))
    quoted = re.findall(r"(?m)^\| `(.*?)` \|", tables)
    assert len(quoted) > 20
    patterns = {each: ".*".join(map(re.escape, each.strip("…").split("…"))) for each in quoted}
    assert [each for each, pattern in patterns.items() if not re.search(pattern, messages)] == []


def test_the_citation_has_the_packages_version():
    assert f"\nversion: {gat.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
