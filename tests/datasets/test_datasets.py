import copy
import dataclasses
import functools
import http.server
import os
import pickle
import re
import threading
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from gat import Graph, GraphData
from gat.datasets import (
    GraphCollection,
    dictionaries,
    drugood,
    good,
    graph_transfer,
    heterophilous,
    hgb,
    links,
    load_planetoid,
    load_ppi,
    load_tu,
    networks,
    pickles,
    planetoid,
    ppi,
    rdf,
    superpixels,
    through_dgl,
    tu,
)
from gat.datasets.cache import cached
from gat.datasets.centrality import centrality
from gat.datasets.edges import undirected
from tests.archives import write_heterophilous, write_planetoid, write_ppi, write_tu
from tests.helpers import assert_close, random_edges

PUBLISHED = Path(os.environ.get("GAT_DATA", Path(__file__).parents[2] / "data"))


class Touch:
    """A pickle that would run code."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """The folder of a server on loopback, which stands in for the publishers'."""
    folder = tmp_path / "served"
    checksums = write_planetoid(folder)
    monkeypatch.setattr(planetoid, "CHECKSUMS", checksums)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for module in (planetoid, ppi, heterophilous, rdf, superpixels, tu):
            changes = {"url": f"http://127.0.0.1:{server.server_port}/"}
            changes["checksums"] = checksums if module is planetoid else module.SOURCE.checksums
            monkeypatch.setattr(module, "SOURCE", dataclasses.replace(module.SOURCE, **changes))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("GAT_DATA", raising=False)
        yield folder
        server.shutdown()


def test_planetoid_rows_land_on_their_nodes(served):
    data, nodes = load_planetoid("Cora", served), np.arange(520)
    assert data.features.toarray()[:, 0].tolist() == np.where(nodes == 515, 0, nodes + 1).tolist()
    assert data.labels.tolist() == np.where(nodes == 515, -1, nodes % 3).tolist()
    assert [mask.sum() for mask in data.masks.values()] == [9, 500, 7]
    assert sorted(map(tuple, data.graph.edges.tolist())) == sorted(nx.cycle_graph(520).to_directed().edges)


@pytest.mark.floors
def test_files_are_downloaded_once(served):
    write_ppi(served / "ppi.zip")
    for _ in range(2):
        assert (len(load_planetoid("cora").labels), len(load_ppi()["train"])) == (520, 6)
        for path in served.iterdir():
            path.unlink()


@pytest.mark.parametrize(
    ("module", "name", "file", "is_downloaded"),
    [
        (ppi, None, "ppi.zip", True),
        (heterophilous, "Roman-Empire", "heterophilous/roman_empire.npz", True),
        (rdf, "AIFB", "rdf/aifb.tgz", True),
        (tu, "IMDB-BINARY", "tu/IMDB-BINARY.zip", True),
        (hgb, "dblp", "hgb/DBLP.zip", False),
        (drugood, "ec50-assay", "drugood/lbap_core_ec50_assay.json", False),
        (good, "HIV-size-no-shift", "good/GOODHIV/size/processed/no_shift_train.pt", False),
    ],
)
def test_every_family_is_looked_for_by_one_rule(module, name, file, is_downloaded, served, tmp_path, monkeypatch):
    def write(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("data")
        return path

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAT_DATA", str(tmp_path / "shared"))
    locate, own = module.SOURCE.locate, tmp_path / "own"
    write(served / Path(file).name)
    if not is_downloaded:
        with pytest.raises(ValueError, match=re.escape(f"is not in {tmp_path / 'cache'}")):
            locate(name)
        write(tmp_path / "cache" / file)
    assert locate(name) == tmp_path / "cache" / file and locate(name).read_text() == "data"
    assert write(tmp_path / "shared" / file) == locate(name)

    own.mkdir()
    in_own_folder = (name, own) if name else (own,)
    with pytest.raises(ValueError, match=re.escape(f"is not in {own}")):
        locate(*in_own_folder)
    assert write(own / file) == locate(*in_own_folder) == locate(own / file)
    assert write(Path(name or "ppi")) == locate(name or "ppi")
    with pytest.raises(ValueError, match="There is no file"):
        locate(own / "absent")


@pytest.mark.parametrize(
    ("module", "name", "marker"),
    [(hgb, "ACM", "node.dat"), (rdf, "am", "own.nt"), (tu, "DD", "DD_A.txt"), (links, "cora", "train_pos.txt")],
)
def test_a_folder_named_like_a_dataset_wins_if_it_holds_one(module, name, marker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    published = tmp_path / "cache" / module.SOURCE.subfolder / name
    for file in (published / marker, Path(name, "run.json")):
        file.parent.mkdir(parents=True)
        file.touch()
    assert module.SOURCE.locate(name) == published
    Path(name, marker).touch()
    assert module.SOURCE.locate(name) == Path(name)


def test_a_failed_download_says_which_files_to_put_where(served, tmp_path):
    (served / "ind.cora.graph").unlink()
    with pytest.raises(ValueError, match=r"Could not download.*needs the files ind\.NAME\.\{allx,") as error:
        load_planetoid("cora")
    assert str(tmp_path / "cache" / "planetoid") in str(error.value)


def test_a_wrong_download_is_not_kept(served, tmp_path):
    (served / "ind.cora.allx").write_text("<html>Sign in</html>")
    with pytest.raises(ValueError, match="checksum differs"):
        load_planetoid("cora")
    assert not list((tmp_path / "cache" / "planetoid").iterdir())


def test_a_truncated_or_foreign_file_is_named_and_runs_no_code(served, tmp_path):
    path = served / "ind.cora.graph"
    for content in (path.read_bytes()[:100], b"", pickle.dumps(Touch(tmp_path / "ran"))):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"ind\.cora\.graph is truncated or is not the published file"):
            load_planetoid("cora", served)
    with pytest.raises(pickle.UnpicklingError):
        pickles.loads(content)
    assert not (tmp_path / "ran").exists()


def test_a_test_index_with_windows_line_ends(served):
    path = served / "ind.cora.test.index"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_planetoid("cora", served).masks["test"].sum() == 7


def test_the_cache_is_reused_and_is_rebuilt_when_stale_or_damaged(tmp_path):
    def fetch(key, value):
        return cached("numbers", key, lambda: np.array([value]))[0]

    assert [fetch("a", 1), fetch("a", 2), fetch("b", 3)] == [1, 1, 3]
    for path in (tmp_path / "cache").rglob("*.pickle"):
        path.write_bytes(path.read_bytes()[:-1])
    assert fetch("a", 4) == 4


def test_ppi_graphs_are_split_and_renumbered(tmp_path):
    for _ in ("from the archive", "from the cache"):
        graphs = load_ppi(write_ppi(tmp_path / "ppi.zip"))["test"]
        assert [len(each.features) for each in graphs] == [8, 12]
        expected = {(a, b) for pair in random_edges(12, 20).tolist() for a, b in (pair, pair[::-1]) if a != b}
        assert sorted(map(tuple, graphs[1].graph.edges.tolist())) == sorted(expected)
        assert (graphs[1].labels == (graphs[1].features[:, :3] > 0)).all()


def test_a_bad_ppi_archive_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"it has no valid_labels\.npy"):
        load_ppi(path := write_ppi(tmp_path / "ppi.zip", leave_out="valid_labels.npy"))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged or is not the PPI archive"):
        load_ppi(path)
    with pytest.raises(ValueError, match="There is no"):
        load_ppi(tmp_path / "absent.zip")


@pytest.mark.parametrize("measure", ["closeness", "betweenness"])
@pytest.mark.floors
def test_centralities_equal_those_of_networkx(measure):
    scattered = networks.Network(undirected(random_edges(30, 20), 30), 30)
    for network in [*networks.generate(6, 15, 80, seed=0), *networks.real(), scattered]:
        graph = nx.empty_graph(network.num_nodes)
        graph.add_edges_from(network.edges.tolist())
        expected = getattr(nx, f"{measure}_centrality")(graph)
        assert_close(centrality(measure, network), np.array(list(expected.values())), 1e-7)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cora", (2708, 1433, 10556, 7, 140, 0)),
        ("citeseer", (3327, 3703, 9104, 6, 120, 15)),
        ("pubmed", (19717, 500, 88648, 3, 60, 0)),
    ],
)
def test_the_published_files(name, counts, monkeypatch, tmp_path):
    if not (PUBLISHED / "planetoid" / f"ind.{name}.allx").is_file():
        pytest.skip("needs the Planetoid files in GAT_DATA")
    monkeypatch.undo()
    monkeypatch.setenv("GAT_CACHE", str(tmp_path))
    data = load_planetoid(name, PUBLISHED)
    unlabelled = (data.labels < 0).sum()
    train, validation, test = (data.masks[name].sum() for name in ("train", "validation", "test"))
    assert (*data.features.shape, data.graph.num_edges, data.labels.max() + 1, train, unlabelled) == counts
    assert (validation, test) == (500, 1000)


@pytest.mark.parametrize(("keys", "count", "expected"), [(3, 100, 6), (4, 20, 20), (5, 50, 50)])
def test_no_dictionary_is_drawn_twice(keys, count, expected):
    values = dictionaries.permutations(keys, count)
    assert len(np.unique(values, axis=0)) == len(values) == expected
    assert (np.sort(values) == np.arange(keys)).all()


def test_a_query_holds_no_value_and_hears_every_key_of_its_own_dictionary():
    data = dictionaries.joined(np.array([[1, 0], [0, 1]]))
    x, edges, labels = data.features, data.graph.edges, data.labels
    assert x[:4].tolist() == [[1, 0, 0, 1], [0, 1, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]]
    assert edges.tolist() == [[0, 2], [1, 2], [0, 3], [1, 3], [4, 6], [5, 6], [4, 7], [5, 7]]
    assert labels.tolist() == [-1, -1, 1, 0, -1, -1, 0, 1]


def test_a_tu_set_offers_both_classes_and_attributes(tmp_path):
    parts = {"graph_indicator": "1\n1\n2\n", "A": "1, 2\n", "graph_attributes": "0.5, 1\n1.5, 2\n"}
    graphs = load_tu(write_tu(tmp_path / "BOTH", parts | {"graph_labels": "7\n3\n"}))
    assert graphs.labels.tolist() == [each.graph_labels for each in graphs] == [1, 0]
    assert [each.graph_data["attributes"].tolist() for each in graphs] == [[0.5, 1], [1.5, 2]]
    assert graphs[0].graph_features is None
    assert load_tu(write_tu(tmp_path / "VALUES", parts))[1].graph_labels.tolist() == [1.5, 2]


def test_a_collection_is_a_list_of_graphs_that_carry_their_labels():
    graphs = [GraphData(Graph.from_edges([], 1), graph_labels=label) for label in (1, 0, 1)]
    collection = GraphCollection(graphs, [-1, 1])
    assert collection == graphs and type(collection.to_data()) is list and collection.to_data() == graphs
    picked = copy.copy(collection.only(np.array([1, 2])))
    assert (picked, picked.labels.tolist(), picked.classes) == (graphs[1:], [0, 1], [-1, 1])
    assert GraphCollection([GraphData(graphs[0].graph)]).labels is None


def test_each_example_of_graph_transfer_asks_its_source_for_the_targets_class():
    task = graph_transfer("clique-path", 4, num_classes=3)
    assert [each.labels.tolist() for each in task] == [[label, -1, -1, -1, -1, -1] for label in range(3)]
    assert [each.features[each.graph_data["target"]].tolist() for each in task] == np.eye(3).tolist()
    assert nx.shortest_path_length(nx.DiGraph(task.edges.tolist()), task.target, task.source) == 4
    np.testing.assert_equal(task.features[2], task[2].features)


def test_dgl_is_handed_no_file_that_was_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(planetoid, "CHECKSUMS", write_planetoid(tmp_path / "data", "citeseer"))
    monkeypatch.setattr(through_dgl, "import_dgl", lambda _: None)
    (tmp_path / "data" / "ind.citeseer.graph").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    with pytest.raises(ValueError, match=r"ind\.citeseer\.graph"):
        through_dgl.load_planetoid("citeseer", tmp_path / "data")
    assert not (tmp_path / "ran").exists()


def test_a_heterophilous_graph_is_downloaded_once_and_checked(served):
    write_heterophilous(served / "roman_empire.npz")
    first = heterophilous.load_heterophilous("Roman-Empire")
    (served / "roman_empire.npz").rename(served / "tolokers.npz")
    np.testing.assert_equal(heterophilous.load_heterophilous("roman_empire").features, first.features)
    with pytest.raises(ValueError, match="its checksum differs"):
        heterophilous.load_heterophilous("tolokers")
    with pytest.raises(ValueError, match=r"Could not download .* Save it as .*heterophilous.questions\.npz"):
        heterophilous.load_heterophilous("questions")
