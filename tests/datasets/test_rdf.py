"""Triples and their split tables, and the tasks on them."""

import gzip
import json
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest

from gat import cli
from gat.datasets import load_rdf
from gat.errors import InputError
from gat.recipes import entities
from gat.system import hardware

TRIPLES = r"""# a comment
<u:b> <u:name> "caf\u00E9 \"x\" # ."@EN .
<u:a>	<u:knows> <u:b>.  # another

_:n1 <u:name> "café \"x\" # ."@en .
<u:a> <u:knows> <u:b> .
<u:c> <u:age> "5"^^<u:int> .
"""


def write_set(
    folder, triples=TRIPLES, train="id\tperson\tlabel_x\n1\tu:a\t1.0\n2\t<u:b>\t0.0\n", test="who,team\nu:c,1\n"
):
    folder.mkdir(exist_ok=True)
    (folder / "aifb_stripped.nt.gz").write_bytes(gzip.compress(triples.encode()))
    (folder / "trainingSet.tsv").write_text(train)
    (folder / "testSet.tsv").write_text(test)
    return folder


def test_nodes_and_relations_are_in_order_whatever_the_files(tmp_path):
    data = load_rdf(write_set(tmp_path / "one"))
    assert data.node_names == ['"5"^^<u:int>', '"café "x" # ."@en', "_:n1", "u:a", "u:b", "u:c"]
    assert data.relation_names == ["u:age", "^u:age", "u:knows", "^u:knows", "u:name", "^u:name"]
    assert data.graph.edges.tolist() == [[2, 1], [3, 4], [4, 1], [5, 0], [1, 2], [4, 3], [1, 4], [0, 5]]
    assert data.relations.tolist() == [4, 2, 4, 0, 5, 3, 5, 1]
    assert (data.labels.tolist(), data.masks["test"].nonzero()[0].tolist()) == ([-1, -1, -1, 1, 0, 1], [5])
    other = load_rdf(write_set(tmp_path / "two", "\ufeff" + "\r\n".join(TRIPLES.splitlines()[::-1])))
    np.testing.assert_equal(vars(other), vars(data))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"triples": TRIPLES + "<u:a> <u:knows> <u:c>\n"}, "line 8 is not a triple"),
        ({"triples": TRIPLES + '<u:a> <u:name> "open .\n'}, "line 8 is not a triple"),
        ({"triples": "# none\n"}, "no triples"),
        ({"test": "who,team\nu:c,1\nu:z,0\n"}, "line 3: 'u:z' is in no triple"),
        ({"test": "who,team\nu:a,1\n"}, "line 2 labels 'u:a', as .*trainingSet.tsv, line 2 does"),
        ({"test": "who,team\nu:c,\n"}, "line 2 has no label"),
        ({"test": "u:c,x\nu:b,y\n"}, "Add a header"),
    ],
)
def test_a_fault_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_rdf(write_set(tmp_path / "set", **files))


def test_a_published_archive_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setenv("GAT_DATA", str(tmp_path))
    (tmp_path / "rdf").mkdir()
    (tmp_path / "rdf" / "aifb.tgz").write_bytes(b"cut short")
    with pytest.raises(InputError, match="is damaged"):
        load_rdf("aifb")
    with tarfile.open(tmp_path / "rdf" / "aifb.tgz", "w:gz") as archive:
        archive.add(write_set(tmp_path / "set"), ".")
    assert load_rdf("AIFB").graph.num_edges == 8


@pytest.mark.parametrize(
    ("name", "counts"), [("aifb", (8285, 58086, 90, 4, 140, 36)), ("mutag", (23644, 148454, 46, 2, 272, 68))]
)
def test_the_published_sets(name, counts):
    folder = Path(os.environ.get("GAT_DATA", "")) / "rdf" / name
    if not folder.is_dir():
        pytest.skip("needs the RDF sets in GAT_DATA")
    data = load_rdf(folder)
    sizes = data.graph.num_nodes, data.graph.num_edges, len(data.relation_names), data.labels.max() + 1
    assert (*sizes, data.masks["train"].sum(), data.masks["test"].sum()) == counts


def test_the_folds_share_out_the_training_labels_alone():
    labels, masks = np.arange(30) % 2, {"train": np.arange(30) < 20, "test": np.arange(30) >= 20}
    folds = [entities.split(labels, masks, fold) for fold in range(5)]
    assert (sum(fold["validation"] for fold in folds) == masks["train"]).all()
    assert all(labels[fold["validation"]].sum() == 2 and fold["train"].sum() == 16 for fold in folds)


@pytest.mark.slow
def test_the_task_learns_a_class_that_only_a_relation_tells(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    triples = "".join(f"<u:p{i}> <u:{'loves' if i % 2 else 'hates'}> <u:rain> .\n" for i in range(30))
    train, test = ("who\tlabel\n" + "".join(f"u:p{i}\t{i % 2}\n" for i in part) for part in (range(20), range(20, 30)))
    folder, out = write_set(tmp_path / "set", triples, train, test), ["--out", str(tmp_path / "run")]
    for more in (["--data", str(folder), "--epochs", "30"], ["--evaluate"]):
        cli.main(["aifb", *more, *out, "--json", str(tmp_path / "result.json")])
        (run,) = json.loads((tmp_path / "result.json").read_bytes())["runs"]
        assert run["train"] == run["test"] == {"accuracy": 1}


def test_a_column_of_ids_is_not_taken_for_the_labels(tmp_path):
    triples = "".join(f"<u:{node}> <u:knows> <u:c> .\n" for node in range(5))
    train = "person\tid\n" + "".join(f"u:{node}\t{node}\n" for node in range(5))
    with pytest.raises(InputError, match="'id', differs in every row"):
        load_rdf(write_set(tmp_path, triples, train))
