"""Graphs to and from other libraries, and datasets through DGL."""

import dataclasses
import os
import socket
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

from gat import Graph, GraphData, datasets, interop
from gat.datasets import planetoid, through_dgl
from gat.errors import InputError
from tests.archives import write_planetoid, write_ppi
from tests.helpers import normal

MODULES = {"dgl": "dgl", "pyg": "torch_geometric", "networkx": "networkx"}


def need(module):
    return pytest.importorskip(module, reason="needs the `peers` extra")


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a download was tried"))


def everything(num_nodes):
    """Four edges, one of them repeated, and a last node with none."""
    return GraphData(
        Graph.from_edges([[0, 1], [0, 1], [1, 2], [2, 2]], num_nodes),
        normal(num_nodes, 3),
        np.arange(num_nodes) % 2,
        masks={"train": np.arange(num_nodes) < 2, "validation": np.arange(num_nodes) == 2},
        edge_features=normal(4, 2),
        edge_weights=np.array([0.5, 2, 3, 4]),
        relations=np.array([1, 0, 1, 0]),
        relation_names=["likes", "cites"],
        node_types=np.arange(num_nodes) % 3,
        node_type_names=["user", "paper", "topic", "venue"],
        node_names=["c", "a", "007", "z", "y"][:num_nodes],
        node_data={"age": np.arange(num_nodes) * 1.5, "town": np.array(list("vwxyz")[:num_nodes], object)},
        edge_data={"year": np.array([1, 2, 3, 4])},
        graph_data={"title": "ours"},
    )


@pytest.mark.parametrize("num_nodes", [4, 5])
@pytest.mark.parametrize("library", MODULES)
def test_a_round_trip_keeps_everything(library, num_nodes):
    need(MODULES[library])
    data = everything(num_nodes)
    back = getattr(interop, f"from_{library}")(getattr(interop, f"to_{library}")(data))
    for field in dataclasses.fields(data):
        np.testing.assert_equal(getattr(back, field.name), getattr(data, field.name), field.name)


def test_each_library_sees_the_right_direction_and_names():
    need("dgl"), need("torch_geometric")
    data = everything(5)
    theirs, graph, network = interop.to_pyg(data), interop.to_dgl(data), interop.to_networkx(data)
    assert theirs.validate()
    assert theirs.edge_index.tolist() == [end.tolist() for end in graph.edges()] == [[0, 0, 1, 2], [1, 1, 2, 2]]
    assert theirs.val_mask.tolist() == graph.ndata["val_mask"].tolist() == [False, False, True, False, False]
    assert list(network.edges(data="weight")) == [("c", "a", 0.5), ("c", "a", 2), ("a", "007", 3), ("007", "007", 4)]
    assert interop.to_scipy(data)[0, 1] == 2.5


def test_networkx_keeps_its_order_and_both_directions():
    graph = nx.Graph()
    graph.add_nodes_from([(4, {"age": 40, "height": 1}), (2, {"age": 20, "height": 2}), (6, {"height": 3})])
    graph.add_edges_from([(2, 4, {"weight": 3, "kind": "b"}), (2, 2, {"kind": "a"})])
    data = interop.from_networkx(graph, features=["age", "height"], relations="kind")
    assert (data.node_names, data.graph.edges.tolist()) == ([4, 2, 6], [[0, 1], [1, 1], [1, 0]])
    np.testing.assert_equal(data.features, [[40, 1], [20, 2], [np.nan, 3]])
    assert (data.edge_weights.tolist(), data.relations.tolist(), data.relation_names) == (
        [3, 1, 3],
        [1, 0, 1],
        ["a", "b"],
    )
    assert list(interop.to_networkx(data, directed=False).edges(data="weight")) == [(4, 2, 3), (2, 2, 1)]
    looped = data.with_self_loops()
    assert (looped.relations.tolist(), looped.relation_names[2]) == ([1, 0, 1, 2, 2], "self")
    with pytest.raises(InputError, match="names 'size', but the attributes are 'age', 'height'"):
        interop.from_networkx(graph, features="size")
    assert interop.from_networkx(nx.Graph()).graph.num_nodes == 0


def test_scipy_matrices_are_relations():
    first = scipy.sparse.coo_array(([1, 2, 0], ([0, 0, 1], [2, 2, 0])), (3, 3))
    data = interop.from_scipy([first, np.eye(3, k=-1)], node_names=list("abc"))
    assert data.graph.edges.tolist() == [[0, 2], [1, 0], [2, 1]]
    assert (data.edge_weights.tolist(), data.relations.tolist()) == ([3, 1, 1], [0, 1, 1])
    np.testing.assert_equal(
        [each.toarray() for each in interop.to_scipy(data, by_relation=True)], [first.toarray(), np.eye(3, k=-1)]
    )
    with pytest.raises(InputError, match="square"):
        interop.from_scipy(np.ones((4, 2)))


@pytest.mark.parametrize("library", ["dgl", "pyg"])
def test_types_become_relations(library):
    peer, torch = need(MODULES[library]), need("torch")
    edges = {("author", "wrote", "paper"): ([0, 1], [2, 0]), ("paper", "cites", "paper"): ([1], [2])}
    nodes = {"author": {"x": torch.ones(2, 1)}, "paper": {"x": torch.full((3, 2), 2.0), "y": torch.tensor([0, 1, 0])}}
    if library == "dgl":
        graph = peer.heterograph(edges)
        for kind, arrays in nodes.items():
            graph.nodes[kind].data.update(arrays)
    else:
        graph = peer.data.HeteroData(nodes | {kind: {"edge_index": torch.tensor(ends)} for kind, ends in edges.items()})
    data = getattr(interop, f"from_{library}")(graph)
    assert (data.graph.edges.tolist(), data.relations.tolist()) == ([[0, 4], [1, 2], [3, 4]], [0, 0, 1])
    assert (data.relation_names, data.node_names[2]) == (list(edges), ("paper", 0))
    np.testing.assert_equal([data.features[1:3], data.labels], [[[1, 0, 0], [0, 2, 2]], [np.nan, np.nan, 0, 1, 0]])


def assert_same_citations(name, folder):
    ours, theirs = datasets.load_planetoid(name, folder), through_dgl.load_planetoid(name, folder)
    np.testing.assert_equal(*((each.graph.edges, each.labels, each.masks) for each in (theirs, ours)))
    x = ours.features.toarray()
    np.testing.assert_allclose(theirs.features.toarray(), x / np.maximum(x.sum(axis=1, keepdims=True), 1e-9), atol=1e-6)


@pytest.mark.parametrize("name", ["cora", "citeseer"])
def test_dgl_reads_the_published_citation_graphs_as_we_do(name):
    need("dgl")
    folder = Path(os.environ.get("GAT_DATA", "")) / "planetoid"
    if not folder.is_dir():
        pytest.skip("needs the Planetoid files in GAT_DATA")
    assert_same_citations(name, folder)


def test_dgl_reads_the_published_layouts_as_we_do(tmp_path, monkeypatch):
    need("dgl")
    monkeypatch.setattr(planetoid, "CHECKSUMS", write_planetoid(tmp_path / "planetoid", "citeseer"))
    assert_same_citations("citeseer", tmp_path / "planetoid")
    path = write_ppi(tmp_path / "ppi.zip", training_graphs=20)
    theirs, ours = through_dgl.load_ppi(path), datasets.load_ppi(path)
    for split in ours:
        np.testing.assert_equal([vars(each) for each in theirs[split]], [vars(each) for each in ours[split]])
    with pytest.raises(InputError, match="24 graphs"):
        through_dgl.load_ppi(write_ppi(tmp_path / "other.zip"))


@pytest.mark.parametrize(
    ("command", "score"),
    [("citeseer --layers 1", "accuracy"), ("ppi --layers 1 --no-boom --optimizer adam", "micro_f1")],
)
def test_the_scripts_train_on_what_dgl_parsed(gat, command, score, monkeypatch):
    """Here DGL gives every node the label 1. No model could score 1 on the labels that the files hold."""
    need("dgl")
    parse = through_dgl._parse

    def relabelled(*arguments, **options):
        graphs = parse(*arguments, **options)
        for graph in graphs:
            graph.ndata["label"] = graph.ndata["label"] * 0 + 1
        return graphs

    monkeypatch.setattr(through_dgl, "_parse", relabelled)
    monkeypatch.setattr(planetoid, "CHECKSUMS", write_planetoid(Path("data"), "citeseer"))
    write_ppi(Path("data/ppi.zip"), training_graphs=20)
    small = "--heads 1 --units 2 --epochs 10 --learning-rate 0.1 --implementation portable --out run"
    record = gat(*command.split(), *small.split(), "--source", "dgl", "--data", "data")
    assert record["mean"][score] == pytest.approx(1)


def test_centrality_takes_ppis_graphs_from_dgl(gat, monkeypatch):
    monkeypatch.setattr(through_dgl, "load_ppi", lambda path: pytest.exit(str(path)))
    with pytest.raises(pytest.exit.Exception, match="graphs"):
        gat("closeness", "--source", "dgl", "--data", "graphs", "--out", "run")


def test_names_and_text_follow_dgls_edits():
    dgl = need("dgl")
    graph = interop.to_dgl(dataclasses.replace(everything(4), edge_data={"note": np.array(list("pqrs"))}))
    graph.remove_edges([0])
    data = interop.from_dgl(dgl.add_self_loop(graph))
    assert (data.node_names, data.edge_data["note"].tolist()) == (["c", "a", "007", "z"], [*"qrs", *[None] * 4])


def test_gaps_in_networkx_attributes():
    graph = nx.MultiDiGraph([(0, 1, "likes", {"relation": 10}), (1, 0, "cites", {"relation": 2}), (1, 2, "cites", {})])
    graph.add_nodes_from([(0, {"label": 1, "train_mask": True, "uid": 2**60 + 1}), (1, {"train_mask": None})])
    data = interop.from_networkx(graph)
    np.testing.assert_equal([data.labels, data.masks["train"]], [[1, np.nan, np.nan], [True, False, False]])
    assert (data.node_data["uid"][0], data.edge_data["key"].tolist()) == (2**60 + 1, ["likes", "cites", "cites"])
    assert [data.relation_names[each] for each in data.relations] == [10, 2, None]
    assert interop.to_networkx(data, directed=False).number_of_edges() == 3


def test_pygs_batches_and_link_labels():
    pyg, torch = need("torch_geometric"), need("torch")
    one = interop.to_pyg(dataclasses.replace(everything(4), features=np.ones((4, 2))))
    assert one.x.dtype == torch.float32
    assert interop.from_pyg(pyg.data.Batch.from_data_list([one, one])).node_names == ["c", "a", "007", "z"] * 2
    one.edge_label = torch.ones(4)
    assert interop.from_pyg(one).edge_labels.tolist() == [1] * 4
