"""How `gat predict` reads new tables, and writes their ids."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from gat import cli
from gat.datasets import load_tables
from gat.errors import InputError
from gat.system import hardware

SAVED = Path(__file__).parents[1] / "saved" / "train"


@pytest.fixture
def later(tmp_path):
    """Encodes a later table of cells with the features that a first one gave, by way of JSON."""

    def written(cells):
        rows = [f"n{row};{cell}" for row, cell in enumerate(cells)]
        header = ";".join(["id", *"vw"[: rows[0].count(";")]])
        (tmp_path / "edges.csv").write_text("from,to\nn0,n0\n")
        (tmp_path / "nodes.csv").write_text("\n".join([header, *rows]))
        return tmp_path / "edges.csv", tmp_path / "nodes.csv"

    def run(training, new, **options):
        encoding = json.loads(json.dumps(load_tables(*written(training)).graph_data["encoding"]))
        data, first = load_tables(*written(new), like=encoding, **options), encoding["plan"]["node_features"][0][0]
        x = data.features.toarray() if hasattr(data.features, "toarray") else data.features
        notes = [note for note in data.graph_data["notes"] if not note.startswith(("Read ", "Nodes with"))]
        return x[:, 0] * first["scale"] + first["centre"], " ".join(notes)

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
    with pytest.raises(InputError, match="line 3: 'soon'"):
        later(["2024-01-01", "2024-02-01"], ["2024-01-05", "soon"])


AMOUNTS = np.random.default_rng(0).uniform(0, 50, 40).round(1)
COUNTS = [0, 0, 0, 2, 0, 0, 5, 0]


SKEWED = np.exp(4 + 2 * np.random.default_rng(0).normal(size=400)).round(2)


@pytest.mark.parametrize(
    ("training", "new", "finding"),
    [
        (AMOUNTS, (100 * AMOUNTS).round(), "runs from 10 to 4990, far from"),
        (AMOUNTS, (AMOUNTS / 100).round(4), "far from"),
        (AMOUNTS, [4000], "far from"),
        (SKEWED, (100 * SKEWED).round(), "far from"),
        (COUNTS, 100 * np.array(COUNTS), "far from"),
        (AMOUNTS, [0] * 20, "is 0 in every row"),
        (["2024-01-01", "2024-02-01"], ["1970-01-01"], "only dates in 1970"),
        (AMOUNTS, ["", "NA"] * 2, "is empty in every row"),
        (["2024-01-01", "2024-02-01"], [""] * 4, "is empty in every row"),
        (["a", "a", "b", ""], [""] * 9, "is empty in every row"),
        (["a", "a", "b", "b"], ["x", "y", "x", "y", "a"], "mostly new to the model, such as 'x'"),
        (["a|b", "b|c", "a|c", "a"], ["x|y"] * 4, "mostly new to the model"),
    ],
)
def test_a_column_that_cannot_mean_what_it_did_is_refused(later, training, new, finding):
    with pytest.raises(InputError, match=f"Column 'v' .*{finding}.*--trust"):
        later(training, new)
    assert finding in later(training, new, trust="V")[1]
    assert later(training, training[::-1])[1] == ""


@pytest.mark.parametrize(
    ("training", "new"),
    [
        (AMOUNTS, [""]),
        (AMOUNTS, [120]),
        (AMOUNTS, [*AMOUNTS, 10**6]),
        (SKEWED, SKEWED[:25]),
        (["a", "a", "b", "b"], ["new"]),
        (["2024-01-01", "2024-02-01"], ["2031-01-01"] * 9),
    ],
)
def test_a_few_odd_rows_and_later_dates_are_no_shift(later, training, new):
    assert len(later(training, new)[0]) == len(new)


@pytest.mark.parametrize(
    ("training", "new"),
    [
        (["blue", "red"] * 2, ["RED", "Blue"]),
        (["007", "008"] * 2, ["8", "7.0"]),
        (["a|b", "b|c", "a|c", "a"], ["B", "A|C"]),
    ],
)
def test_categories_in_another_spelling_are_matched(later, training, new):
    values, said = later(training, new)
    assert (values.tolist(), said) == ([0, 1], "")


def test_predict_refuses_a_rescaled_column_and_offers_exact_text(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("a,b\n@ada,+44 20\n")
    Path("nodes.csv").write_text("id,hint\n@ada,150\n+44 20,-200\n")

    def predict(*flags):
        cli.main(["predict", str(SAVED), "--edges", "edges.csv", "--nodes", "nodes.csv", *flags])
        printed, said = capsys.readouterr()
        return [row["id"] for row in csv.DictReader(io.StringIO(printed))], said

    with pytest.raises(SystemExit, match=r"Column 'hint' of nodes\.csv runs from -200 to 150.*--trust"):
        predict()
    ids, said = predict("--trust", "hint")
    assert ids == ["'@ada", "'+44 20"]
    assert "--exact-text" in said
    ids, said = predict("--exact-text", "--trust", "hint")
    assert ids == ["@ada", "+44 20"]
    assert "apostrophe" not in said
