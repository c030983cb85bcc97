"""Molecules from QM9's tables and from XYZ files, and `gat qm9`."""

import csv
import dataclasses
import importlib.util
import json
from pathlib import Path

import keras
import numpy as np
import pytest

from gat import plots
from gat.datasets import atoms, load_qm9, load_xyz, qm9
from gat.errors import InputError
from gat.recipes import qm9 as task
from gat.runs.schedules import CosineByEpoch
from gat.runs.settings import changed
from tests.archives import write_qm9
from tests.helpers import assert_close

WATER = "3\nwater\nO 0 0 0.12\nH 0 0.76 -0.47\nH 0 -0.76 -0.47\n"
TINY = ("--units", 4, "--layers", 1, "--epochs", 1, "--walk-steps", 3, "--data", "qm9.csv")


@pytest.fixture
def xyz(tmp_path):
    def load(text, **options):
        (tmp_path / "m.xyz").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_xyz(tmp_path / "m.xyz", **options)

    return load


@pytest.fixture
def table(tmp_path):
    return write_qm9(tmp_path / "qm9.csv")


def test_water(xyz):
    (water,) = xyz(WATER, walk_steps=3)
    assert water.features.tolist() == [[0, 0, 0, 1, 0, 8, 0, 0, 0, 1, 2], *[[1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0]] * 2]
    assert water.graph.edges.tolist() == [[1, 0], [2, 0], [0, 1], [0, 2]]
    assert water.node_data["random_walk"].tolist() == [[0, 1, 0], [0, 0.5, 0], [0, 0.5, 0]]
    (full,) = xyz(WATER, walk_steps=3, connectivity="full")
    assert sorted(full.graph.edges.tolist()) == [[a, b] for a in range(3) for b in range(3) if a != b]
    assert np.array_equal(full.node_data["random_walk"], water.node_data["random_walk"])


def test_features_agree_with_rdkit_on_plain_cases(xyz):
    chem = pytest.importorskip("rdkit.Chem.AllChem", reason="needs the `molecules` extra")
    molecules = [chem.AddHs(chem.MolFromSmiles(each)) for each in ("Cc1ccncc1", "N#CC=O", "C1CC=CCC1", "FC(O)CN")]
    for molecule in molecules:
        chem.EmbedMolecule(molecule, randomSeed=1)
    for molecule, data in zip(molecules, xyz("".join(map(chem.MolToXYZBlock, molecules))), strict=True):
        assert sorted(data.graph.edges.tolist()) == np.argwhere(chem.GetAdjacencyMatrix(molecule)).tolist()
        for atom, row in zip(molecule.GetAtoms(), data.features, strict=True):
            hybrids = [atom.GetHybridization().name == name for name in ("SP", "SP2", "SP3")]
            assert row[5:].tolist() == [atom.GetAtomicNum(), atom.GetIsAromatic(), *hybrids, atom.GetTotalNumHs(True)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + WATER.replace("\n", "\r\n"),
        WATER.replace("\n", "\r").lower(),
        "\n\n" + WATER.replace(" ", "\t").replace("\nH", "\n\n 1") + "\n\n",
        WATER.replace(" ", ","),
        WATER.replace(" ", ", "),
        WATER.replace(" ", ";").replace(".", ","),
        WATER.replace("water", "").rstrip(),
        WATER.replace("water", "gdb 3").replace("0.12", "1.2*^-1 -0.59") + "1671.4 3803.6\nO O\nInChI=1S/H2O\n",
        WATER.replace("water", "wäter").encode("latin-1"),
    ],
)
def test_an_xyz_file_as_people_save_it(xyz, text):
    (clean,), (read,) = xyz(WATER), xyz(text)
    assert np.array_equal(read.features, clean.features)
    assert np.array_equal(read.node_data["coordinates"], clean.node_data["coordinates"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        (WATER.replace("O", "Cl"), "line 3: the element 'Cl' is not in QM9"),
        (WATER.replace("water\n", ""), "3 atoms are announced, but 2 follow.*add a title line"),
        (WATER.replace("3", "4") + WATER, "4 atoms are announced, but 3 follow"),
        (WATER.replace("3", "2"), "line 5: expected a count.*count on line 1"),
        ("My molecules\n" + WATER, "line 1: expected a count.*Put it first"),
        (WATER.replace("0.12", "nan"), "line 3: expected an element and three coordinates"),
        (WATER.replace(" 0.12", ""), "line 3: expected an element and three coordinates"),
        (WATER.replace("-0.76", "0.76"), "lines 4 and 5 are within"),
        ("99999999999\n", "from 1 to 1,000 atoms"),
        (WATER.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_xyz_file_is_named(xyz, text, words):
    with pytest.raises(InputError, match=words):
        xyz(text)


def test_the_splits_and_the_cache(table, monkeypatch):
    monkeypatch.setattr(qm9, "CHUNK", 7)

    def rows(*arguments, **options):
        parts = load_qm9(*arguments, path=table, **options)
        for part in parts.values():
            for data, label in zip(part, part.labels[:, 0], strict=True):
                size = int(label) % 5 + 1
                assert data.graph.num_edges == 2 * size - 2
                assert data.node_data["random_walk"].shape == (size, options.get("walk_steps", 24))
                assert data.node_data["random_walk"][0, 1] == [0, 1, 0.5, 0.5, 0.5][size - 1]
        return {name: part.labels[:, 0].tolist() for name, part in parts.items()}

    assert rows() == {"train": list(range(30)), "test": [30, 31, 32], "validation": list(range(33, 40))}
    monkeypatch.setattr(qm9, "_read", None)
    shuffled, sample = rows("alpha", "shuffled", walk_steps=2), rows("alpha", "shuffled", train_size=10)
    assert sorted(np.concatenate(list(shuffled.values()))) == list(range(40)) and max(shuffled["train"]) > 32
    assert set(sample["train"]) < set(shuffled["train"]) and sample["test"] == shuffled["test"]
    assert (len(sample["train"]), len(sample["validation"])) == (10, 3)
    assert_close(rows("gap")["test"], [30.04, 31.04, 32.04])


@pytest.mark.skipif(not importlib.util.find_spec("qm9pack"), reason="needs the `qm9` extra")
def test_the_real_tables():
    molecules, targets = qm9._read(qm9.table_files(None))
    assert [len(rows) for rows in qm9.split_rows(len(targets), "file", None).values()] == [100_000, 20_831, 10_000]
    assert_close([targets[:, 0].mean(dtype=float), targets[:, 0].std(dtype=float)], [75.281, 8.174])
    _, first = next(qm9._chunks(molecules, ""))
    degrees = np.bincount(atoms.find_bonds(first)[:, 1])
    assert (degrees[first.elements == 0] == 1).all() and degrees[:12].tolist() == [4, 1, 1, 1, 1, 3, 1, 1, 1, 2, 1, 1]


def test_the_rate_falls_once_an_epoch():
    assert_close(
        [float(CosineByEpoch(2.0, 4, 10)(step)) for step in (0, 9, 10, 20, 39)], [2, 2, 1 + 0.5**0.5, 1, 1 - 0.5**0.5]
    )


@pytest.mark.backend
@pytest.mark.slow
def test_a_run_resumes_and_predicts_the_users_molecules(gat, drawn, table, capsys):
    gat("qm9", *TINY, "--out", "run", "--target", "mu", "--connectivity", "full")
    result = gat("qm9", "--resume", "--out", "run", "--epochs", 2)
    assert result["runs"][0]["epochs"] == 2 and result["settings"]["split"] == "file"
    assert "file-order split" in capsys.readouterr().out

    # The test molecules, turned and moved.
    frames = (f"{n}\n=chain\n" + "".join(f"C 5 {1.5 * i} 2\n" for i in range(n)) for n in (1, 2, 3))
    Path("m.xyz").write_text("".join(frames))
    table.unlink()
    gat("qm9", "--predict", "m.xyz", "--out", "run", "--plot", "m.png")
    printed = capsys.readouterr()
    rows = list(csv.DictReader(printed.out.splitlines()))
    assert [(row["title"], row["formula"]) for row in rows] == [("'=chain", each) for each in ("C", "C2", "C3")]
    errors = np.abs([float(row["mu"]) for row in rows] - np.array([30.01, 31.01, 32.01]))
    assert errors.mean() == pytest.approx(result["mean"]["mae"], abs=1e-3)
    assert "Do not trust molecules 1, 2, 3: an atom lacks bonds" in printed.err
    picture = drawn("m.png")
    assert picture.get_suptitle().endswith("=chain") and [text.get_text() for text in picture.axes[0].texts] == ["C"]
    with pytest.raises(SystemExit, match="was started with --target mu"):
        gat("qm9", "--predict", "m.xyz", "--out", "run", "--target", "alpha")


@pytest.mark.slow
def test_the_best_recipe_starts_from_a_fit_on_the_elements(gat, table):
    part = load_qm9(path=table, walk_steps=0)["train"]
    sizes = np.array([[each.graph.num_nodes] for each in part])
    part[:] = [dataclasses.replace(each, graph_labels=7.0 * size) for each, size in zip(part, sizes, strict=True)]
    values, remainder = task.linear_fit(part)
    assert np.ravel(values) == pytest.approx([0, 7] + [0] * 9) and np.abs(remainder).max() < 1e-9

    result = gat("qm9", "--recipe", "best", *TINY, "--out", "run")
    model = keras.saving.load_model("run/seed-0/model.keras")
    assert (result["implementation"], model.num_radial_bases) == ("fused", 15)
    assert gat("qm9", "--evaluate", "--out", "run")["mean"] == pytest.approx(result["mean"])


def test_the_published_recipes_are_the_published_models(table):
    def model(recipe):
        experiment = task.prepare("qm9", changed(task.RECIPES[recipe], data=table))
        return experiment.new_model(), experiment.train.batch_size

    egnn, batch_size = model("egnn")
    assert (len(egnn.steps), egnn.units, batch_size) == (7, 128, 96)
    assert all(step.gated and not step.update_coordinates for step in egnn.steps)
    assert [step.positions_in_update for step in model("paper")[0].steps] == [True] * 7


@pytest.mark.slow
def test_a_sweep_puts_each_model_in_its_cell(gat, table):
    summary = gat("qm9-sweep", *TINY, "--train-size", 8, "--tables", "depth", "--depths", 1, "--out", "sweep")[
        "summary"
    ]
    scores = {(row["connectivity"], row["variant"]): row["mean"]["test"] for row in summary}
    cells = [f"{scores[graph, variant]:#.3g}" for graph in ("bonds", "full") for variant in ("geom", "pe-geom")]
    assert len(set(scores.values())) == 4
    assert f"| 1 layer | {' | '.join(cells)} |" in Path("sweep/table.md").read_text(encoding="utf-8")
    assert json.loads(Path("sweep/run.json").read_bytes())["settings"]["train_size"] == 8


@pytest.mark.slow
def test_the_findings_compare_each_variant_on_bonds_with_full_connection(gat, table):
    result = gat("qm9-sweep", *TINY, "--train-size", 8, "--tables", "findings", "--layers", 1, "--out", "sweep")
    scores = {f"{row['connectivity']}, {row['variant']}": row["mean"]["test"] for row in result["summary"]}
    variants = ("plain", "geom", "pe", "pe-geom", "lspe", "lspe-geom")
    assert set(scores) == {"full, geom", *(f"bonds, {variant}" for variant in variants)}
    text = Path("sweep/table.md").read_text(encoding="utf-8")
    assert all(f"| {name} | {score:#.3g} |" in text for name, score in scores.items())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--predict", "m.xyz", "--out", "absent"), "There is no run in absent"),
        ((*TINY, "--train-size", 31), "30 training molecules"),
        ((*TINY, "--variant", "geom", "--positions-in-update"), "only for --variant lspe"),
        ((*TINY, "--recipe", "best", "--variant", "pe"), "Add --radial-bases 0"),
        (("--data", __file__), "not in the form of qm9pack's tables"),
    ],
)
def test_bad_flags_are_named(gat, table, arguments, words):
    with pytest.raises(SystemExit, match=words):
        gat("qm9", *arguments)


def test_the_plot_colours_atoms_by_their_walks(xyz):
    (water,) = xyz(WATER)
    assert plots.molecule(water, [2]).axes[0].collections[1].get_array().tolist() == [1, 0.5, 0.5]
