"""How `gat predict` reads new tables, and writes their ids."""

import csv
import dataclasses
import io
import json
from pathlib import Path

import numpy as np
import pytest

from gat import cli
from gat.errors import InputError
from gat.system import hardware
from gat.tables import features
from gat.tables.dataset import interpret
from gat.tables.joining import Reading, join

SAVED = Path(__file__).parents[1] / "saved" / "train"


@pytest.fixture
def later(tmp_path):
    """Encodes a later table of cells with the features that a first one gave, by way of JSON."""

    def joined(cells):
        rows = [f"n{row};{cell}" for row, cell in enumerate(cells)]
        header = ";".join(["id", *"vw"[: rows[0].count(";")]])
        (tmp_path / "edges.csv").write_text("from,to\nn0,n1\n")
        (tmp_path / "nodes.csv").write_text("\n".join([header, *rows]))
        return join(tmp_path / "edges.csv", tmp_path / "nodes.csv", Reading(), directed=False)

    def run(training, new):
        first = joined(training)
        learned = interpret(first, [], None, [], "auto").features
        stored = [features.Feature(**json.loads(json.dumps(dataclasses.asdict(each)))) for each in learned]
        nodes = joined(new).nodes
        x, warnings = features.encode(nodes, stored, later=True)
        x = x.toarray() if hasattr(x, "toarray") else x
        return x[:, 0] * learned[0].scale + learned[0].centre, " ".join(nodes.notes() + warnings)

    return run


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["8.654", "306,50"], ["8.654", "1.200"], [8654, 1200]),
        (["8,654", "306.50"], ["8,654", "1,200"], [8654, 1200]),
        (["900;0,5", "300;1,5"], ["1.200;1", "700;1"], [1200, 700]),
        (["8.654", "306,50"], ["8654.5", "306.5"], [8654.5, 306.5]),
        (["31/01/1970", "02/03/1970"], ["02/01/1970", "01/02/1970"], [86400, 31 * 86400]),
        (["01/31/1970", "02/03/1970"], ["02/01/1970", "02/02/1970"], [31 * 86400, 32 * 86400]),
        (["31/01/1970", "02/03/1970"], ["1970-02-01", "1970-01-02"], [31 * 86400, 86400]),
    ],
)
def test_cells_that_read_two_ways_are_read_as_in_training(later, training, new, expected):
    values, said = later(training, new)
    np.testing.assert_allclose(values, expected, rtol=1e-4)
    assert said == ""


def test_a_table_that_contradicts_the_training_is_named(later):
    values, said = later(["8.654;1", "306,50;3"], ["8.654;1.5", "1.200;2.5"])
    np.testing.assert_allclose(values, [8654, 1200], rtol=1e-4)
    assert "In 'v' of" in said
    with pytest.raises(InputError, match="line 3: 'soon' is not a date"):
        later(["2024-01-01", "2024-02-01"], ["2024-01-05", "soon"])


AMOUNTS = np.random.default_rng(0).uniform(0, 50, 40).round(1)
COUNTS = [0, 0, 0, 2, 0, 0, 5, 0]


@pytest.mark.parametrize(
    ("training", "new", "warning"),
    [
        (AMOUNTS, (100 * AMOUNTS).round(), "column 'v' runs from 10 to 4990, far from"),
        (AMOUNTS, (AMOUNTS / 100).round(4), "far from"),
        (COUNTS, 100 * np.array(COUNTS), "far from"),
        (["2024-01-01", "2024-02-01"], ["1924-01-01", "1924-02-01"], "dates far from"),
        (AMOUNTS, ["", "NA"], "column 'v' is empty in every row"),
        (["2024-01-01", "2024-02-01"], ["", ""], "is empty in every row"),
        (["a", "a", "b", ""], ["", ""], "is empty in every row"),
        (["a", "a", "b", "b"], ["A", "B", "a"], "mostly new to the model, such as 'A'"),
    ],
)
def test_a_column_unlike_the_training_gets_a_warning(later, training, new, warning):
    assert warning in later(training, new)[1]
    assert later(training, training[::-1])[1] == ""


def test_predict_warns_and_offers_exact_text(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("a,b\n@ada,+44 20\n")
    Path("nodes.csv").write_text("id,hint\n@ada,150\n+44 20,-200\n")

    def predict(*flags):
        cli.main(["predict", str(SAVED), "--edges", "edges.csv", "--nodes", "nodes.csv", *flags])
        printed, said = capsys.readouterr()
        return [row["id"] for row in csv.DictReader(io.StringIO(printed))], said

    ids, said = predict()
    assert ids == ["'@ada", "'+44 20"]
    assert "Warning: column 'hint' runs from -200 to 150" in said
    assert "--exact-text" in said
    ids, said = predict("--exact-text")
    assert ids == ["@ada", "+44 20"]
    assert "apostrophe" not in said
