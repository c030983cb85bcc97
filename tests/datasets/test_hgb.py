"""The reader of the Heterogeneous Graph Benchmark's format."""

import json
import re
import zipfile

import hypothesis
import numpy as np
import pytest
import scipy.sparse
from hypothesis import strategies as st

from gat.datasets import hgb, hgb_files, load_hgb
from gat.errors import InputError

INFO = {
    "node.dat": {"node type": {"0": "author", "1": "paper", "2": "venue"}},
    "link.dat": {"link type": {"0": {"meaning": "wrote"}, "1": {"meaning": "by"}}},
}
FILES = {
    "node.dat": '0\tAda\t0\t1,0\n1\t"Bo\t0\t0,2.5\n2\tÉtude\t1\t0.0,3,0.0\n3\tOn "it"\t1\t-4e-1,0,5\n4\tKDD\t2\n',
    "link.dat": "0\t2\t0\t1.0\n1\t3\t0\t1.0\n2\t0\t1\t1.0\n3\t1\t1\t1.0\n",
    "label.dat": '1\t"Bo\t0\t2\n',
    "label.dat.test": "0\tAda\t0\t0\n",
    "info.dat": json.dumps(INFO),
}
FEATURES = np.float32([[1, 0, 0, 0, 0], [0, 2.5, 0, 0, 0], [0, 0, 0, 3, 0], [0, 0, -0.4, 0, 5], [0, 0, 0, 0, 0]])


def archive(folder, changes=(), inside="set/"):
    """A member that is changed to None is left out."""
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "set.zip", "w") as file:
        for name, text in (FILES | dict(changes)).items():
            if text is not None:
                file.writestr(f"__MACOSX/{inside}{name}", b"\0\5\x16\7")
                file.writestr(inside + name, text)
    return folder / "set.zip"


def dense(features):
    return features.toarray() if scipy.sparse.issparse(features) else features


@pytest.mark.floors
@pytest.mark.parametrize("form", ["zip", "flat zip", "folder", "outer folder", "windows"])
def test_every_field(tmp_path, form):
    windows = {name: "\ufeff" + text.replace("\n", "\t\r\n\r\n") for name, text in FILES.items()}
    path = archive(tmp_path, windows if form == "windows" else {}, "" if form == "flat zip" else "set/")
    if form.endswith("folder"):
        with zipfile.ZipFile(path) as file:
            file.extractall(tmp_path)
        path = tmp_path / "set" if form == "folder" else tmp_path
    data = load_hgb(str(path))
    np.testing.assert_equal(dense(data.features), FEATURES)
    assert (data.node_types.tolist(), data.node_type_names) == ([0, 0, 1, 1, 2], ["author", "paper", "venue"])
    assert data.node_names == ["Ada", '"Bo', "Étude", 'On "it"', "KDD"]
    assert (data.graph.edges.tolist(), data.relations.tolist()) == ([[0, 2], [1, 3], [2, 0], [3, 1]], [0, 0, 1, 1])
    assert data.relation_names == [("author", "wrote", "paper"), ("paper", "by", "author")]
    assert (data.labels.tolist(), data.edge_weights) == ([0, 2, -1, -1, -1], None)
    assert {name: np.flatnonzero(mask).tolist() for name, mask in data.masks.items()} == {"train": [1], "test": [0]}


def test_the_choice_of_features(tmp_path):
    np.testing.assert_equal(dense(load_hgb(archive(tmp_path), features="labelled").features), FEATURES[:, :2])
    assert load_hgb(archive(tmp_path), features="none").features is None
    with pytest.raises(InputError, match="`features`"):
        load_hgb(archive(tmp_path), features="some")


def test_rows_follow_the_ids_and_not_the_lines(tmp_path):
    nodes = "3\td\t0\t4\n0\ta\t7\t1,2\n2\tc\t7\t0,3\n1\tb\t0\t5\n"
    data = load_hgb(archive(tmp_path, {"node.dat": nodes, "label.dat.test": "3\td\t0\t0\n", "info.dat": None}))
    assert dense(data.features).tolist() == [[0, 1, 2], [5, 0, 0], [0, 0, 3], [4, 0, 0]]
    assert (data.node_types.tolist(), data.node_type_names, data.node_names) == ([1, 0, 1, 0], ["0", "7"], list("abcd"))
    assert data.relation_names == ["0", "1"]  # each joins several pairs of types


def test_any_spelling_of_the_features(tmp_path):
    cells = st.sampled_from(["0", "0.0", "0.00", "-0", "10", "0.05", "00", "1e-3", " 2", "0.", "100.0"])
    runs = st.lists(st.tuples(cells, st.sampled_from([1, 2, 15, 16, 17, 33])), min_size=1, max_size=5)

    @hypothesis.settings(max_examples=60)
    @hypothesis.given(runs)
    def check(runs):
        row = [cell for cell, count in runs for _ in range(count)]
        nodes = f"0\ta\t0\t{','.join(row)}\n1\tb\t0\t{','.join(row[::-1])}\n2\tc\t1\n3\td\t1\n"
        features = dense(load_hgb(archive(tmp_path, {"node.dat": nodes})).features)
        np.testing.assert_equal(features[:2], np.array([row, row[::-1]], np.float32))

    check()


def test_several_labels_to_a_node(tmp_path):
    labels = load_hgb(archive(tmp_path, {"label.dat": "1\tBo\t0\t2,0\n"})).labels
    np.testing.assert_equal(labels, [[1, 0, 0], [1, 0, 1], *[[np.nan] * 3] * 3])


def test_relations_within_a_type_as_in_acm(tmp_path):
    info = INFO | {"link.dat": {"link type": {"0": {"meaning": "cite"}, "1": {"meaning": "ref"}}}}
    data = load_hgb(archive(tmp_path, {"link.dat": "2\t3\t0\t1\n3\t2\t1\t1\n", "info.dat": json.dumps(info)}))
    assert data.relation_names == [("paper", "cite", "paper"), ("paper", "ref", "paper")]
    assert data.graph.edges.tolist() == [[2, 3], [3, 2]]


@pytest.mark.parametrize("info", ["node.dat\nTYPE\tMEANING\n0\tBOOK\n", "[1]", '{"node.dat": 3}', b"\xff\xfe\0", ""])
def test_one_way_links_and_no_features_as_in_freebase(tmp_path, info):
    nodes = "".join(f"{node}\tm.0{node}\t{kind}\n" for node, kind in enumerate([0, 0, 1, 1]))
    links = "0\t1\t0\t1\n1\t0\t0\t1\n0\t3\t5\t2.5\n"
    data = load_hgb(archive(tmp_path, {"node.dat": nodes, "link.dat": links, "info.dat": info}))
    assert (data.features, data.node_type_names) == (None, ["0", "1"])
    assert data.relation_names == [("0", "0", "0"), ("0", "5", "1"), ("1", "rev_5", "0")]
    assert (data.graph.edges.tolist(), data.relations.tolist()) == ([[0, 1], [1, 0], [0, 3], [3, 0]], [0, 0, 1, 2])
    assert data.edge_weights.tolist() == [1, 1, 2.5, 2.5]


@pytest.mark.parametrize("member", ["node.dat", "link.dat", "label.dat", "label.dat.test"])
def test_a_missing_empty_or_damaged_member_is_named(tmp_path, member):
    name = re.escape(member)
    with pytest.raises(InputError, match=rf"set\.zip lacks {name}\. "):
        load_hgb(archive(tmp_path, {member: None}))
    with pytest.raises(InputError, match=rf"^{name} in .*set\.zip is empty"):
        load_hgb(archive(tmp_path, {member: "\n"}))
    path, text = archive(tmp_path), FILES[member].encode()
    path.write_bytes(path.read_bytes().replace(text, text[:-2] + b"1\n"))  # which only the checksum shows
    with pytest.raises(InputError, match=rf"^{name} in .*set\.zip is damaged"):
        load_hgb(path)


@pytest.mark.parametrize(
    ("member", "line", "message"),
    [
        ("node.dat", "5 x 2", "line 6: expected an id"),
        ("node.dat", "4\tx\t2", "line 6: the id 4 is also on line 5"),
        ("node.dat", "6\tx\t2", "line 6: the id is 6, but ids must run from 0 to 5"),
        ("node.dat", "5\tx\t0\t1,0,0", "line 6: 3 features, but line 1, of that type, has 2"),
        ("node.dat", "5\tx\t1", "line 6: 0 features, but line 3, of that type, has 3"),
        *[("node.dat", f"5\tx\t0\t0,{cell}", "line 6: the features must") for cell in ("", "a", "nan", "1e99", "0.0.")],
        ("link.dat", "0\t5\t0\t1", "line 5: there is no node 5"),
        ("link.dat", "-1\t0\t0\t1", "line 5: there is no node -1"),
        *[("link.dat", line, "line 5: expected two ids") for line in ("0\t1", "0\t1.5\t0\t1", "0\t1\t0\tinf", "é")],
        ("label.dat", "9\tx\t0\t1", "line 2: there is no node 9"),
        ("label.dat", "2\tx\t0\t1", "line 2: node 2 has the type 0 here, and 1 in node.dat"),
        ("label.dat", "1\tx\t0\t1", "line 2: node 1 has another label"),
        ("label.dat", "2\tx\t1\t100000", "line 2: the class is 100000"),
        ("label.dat.test", "2\tx\t1\t", "line 2: expected an id"),
        ("label.dat.test", "1\tx\t0\t2", "labels node 1, as label.dat does"),
    ],
)
def test_a_bad_line_is_named(tmp_path, member, line, message):
    with pytest.raises(InputError, match=rf"^{member} in .*set\.zip,? {message}"):
        load_hgb(archive(tmp_path, {member: FILES[member] + line}))


def test_a_bad_archive_is_named(tmp_path, monkeypatch):
    path = archive(tmp_path)
    for content in (path.read_bytes()[:300], b"", b"<html>"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"set\.zip is damaged, or is no zip file"):
            load_hgb(path)
    with pytest.raises(InputError, match=r"holds 2 files named node\.dat"):
        load_hgb(archive(tmp_path, {"other/node.dat": FILES["node.dat"]}))
    monkeypatch.setattr(hgb_files, "MAX_BYTES", 20)
    with pytest.raises(InputError, match=r"node\.dat in .* is larger than the limit"):
        load_hgb(archive(tmp_path))


def test_a_name_is_looked_for_among_the_data(tmp_path, monkeypatch):
    monkeypatch.setenv("GAT_DATA", str(tmp_path))
    archive(tmp_path / "hgb").rename(tmp_path / "hgb" / "ACM.zip")
    assert load_hgb("acm").graph.num_nodes == 5
    with pytest.raises(InputError, match=r"Freebase\.zip is not in"):
        load_hgb("freebase")
    with pytest.raises(InputError, match="There is no file DPLB"):
        load_hgb("DPLB")


@pytest.mark.parametrize(
    ("name", "nodes", "width", "edges", "classes"),
    [
        ("DBLP", [4057, 14328, 7723, 20], 334 + 4231 + 50, 239_566, [1197, 745, 1109, 1006]),
        ("IMDB", [4932, 2393, 6124, 7971], 3489 + 2 * 3341, 86_642, [1090, 1384, 1837, 1135, 2517]),
    ],
)
def test_the_published_sets(name, nodes, width, edges, classes):
    if not hgb.SOURCE.find(name):
        pytest.skip("needs the HGB sets in GAT_DATA")
    data = load_hgb(name)
    assert (np.bincount(data.node_types).tolist(), data.features.shape[1]) == (nodes, width)
    assert (data.graph.num_edges, len(data.relation_names)) == (edges, 6)
    labels = data.labels[data.masks["train"] | data.masks["test"]]
    assert (np.bincount(labels) if labels.ndim == 1 else labels.sum(axis=0)).tolist() == classes
