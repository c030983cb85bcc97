"""Rows stay with their owners through every converter, and no meaning is guessed from a coincidence."""

import dataclasses
import socket

import hypothesis
import keras
import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import strategies as st

from gat import Graph, GraphData, interop, layers
from gat.batching import WholeGraph
from gat.errors import InputError
from gat.models import GAT
from tests.helpers import assert_close, column, graph_data, host, normal, padded_batches, with_graph_starts

MODULES = {"dgl": "dgl", "pyg": "torch_geometric", "networkx": "networkx"}
RING, PATH = [[0, 1], [1, 2], [2, 0]], [[0, 1], [1, 2]]


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a download was tried"))


def need(module):
    return pytest.importorskip(module, reason="needs the `peers` extra")


def pyg_data(edges, num_nodes, **arrays):
    torch = need("torch")
    arrays = {name: torch.tensor(array) for name, array in (arrays | {"edge_index": np.transpose(edges)}).items()}
    return need("torch_geometric").data.Data(num_nodes=num_nodes, **arrays)


def pyg_batch(*graphs):
    return need("torch_geometric").data.Batch.from_data_list(graphs)


def dgl_graph(edges, num_nodes, **arrays):
    graph = need("dgl").graph(tuple(np.transpose(edges).tolist()), num_nodes=num_nodes)
    graph.ndata.update({name: need("torch").tensor(array) for name, array in arrays.items()})
    return graph


def there_and_back(library, data):
    need(MODULES[library])
    return getattr(interop, f"from_{library}")(getattr(interop, f"to_{library}")(data))


# Rows stay with their owners


@st.composite
def tagged(draw):
    """Up to three graphs, often with as many edges as nodes or graphs. Every row is a function of its owner."""
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    starts = np.cumsum([0, *sizes])
    edges = []
    for first, size in zip(starts, sizes, strict=False):
        ends, count = st.integers(first, first + size - 1), draw(st.sampled_from([size, size, 0, 1, 4]))
        edges += draw(st.lists(st.tuples(ends, ends), min_size=count, max_size=count))
    edges = np.array(draw(st.permutations(edges)), int).reshape(-1, 2)
    graph = with_graph_starts(edges, starts[-1], starts)
    return GraphData(graph, **tags(graph), relation_names=["even", "odd"], node_type_names=["a", "b"])


def tags(graph):
    node, edge = np.arange(graph.num_nodes), graph.edges.astype(int) @ [10, 1]
    whole = graph.graph_starts[:-1] + 100 if len(graph.graph_starts) > 2 else np.int32(100)
    return {
        "features": node[:, None] + 0.5,
        "labels": node + 1,
        "node_types": (node + 1) % 2,
        "positions": node[:, None] + [2.0, 3],
        "coordinates": node[:, None] + [4.0, 5, 6],
        "masks": {"train": node % 2 == 0, "calibration": node % 3 == 0},
        "node_names": [f"n{each}" for each in node],
        "node_data": {"knowledge": node + 7, "edge_count": node + 8, "town": np.array([f"t{each}" for each in node])},
        "edge_features": edge[:, None] + 0.25,
        "edge_weights": edge + 1.0,
        "relations": edge % 2,
        "edge_labels": edge + 2,
        "edge_masks": {"train": edge % 3 == 0},
        "edge_data": {"year": edge + 3},
        "graph_features": np.add.outer(whole, [0.0, 1]),
        "graph_labels": whole + 2,
    }


def assert_tagged(data, source):
    assert data.graph.graph_starts.tolist() == source.graph.graph_starts.tolist()
    assert sorted(data.graph.edges.tolist()) == sorted(source.graph.edges.tolist())
    for field, expected in tags(data.graph).items():
        found = getattr(data, field)
        for key, rows in expected.items() if isinstance(expected, dict) else [(None, expected)]:
            if np.size(rows):  # NetworkX has nowhere to keep an attribute of no edges
                assert np.array_equal(found if key is None else found[key], rows), (field, key)


@pytest.mark.parametrize("library", MODULES)
def test_every_row_stays_with_its_owner(library):
    need(MODULES[library])

    @hypothesis.settings(max_examples=25)
    @hypothesis.given(tagged())
    def check(data):
        assert_tagged(back := there_and_back(library, data), data)
        assert_tagged(there_and_back(library, back), data)

    check()


@hypothesis.given(tagged(), st.sampled_from(["coo", "csr", "csc", "lil", "dok"]))
def test_every_row_stays_with_its_entry(data, form):
    size, edges = data.graph.num_nodes, data.graph.edges
    matrix = scipy.sparse.coo_array((np.arange(len(edges)) % 3, edges.T), (size, size)).asformat(form)
    entries = matrix.tocoo()  # in a COO matrix, with repeats and stored zeros
    for kept in (slice(None), entries.data != 0):
        given = tags(Graph.from_edges(np.transpose(entries.coords)[kept], size))
        back = interop.from_scipy(matrix, **given)
        assert_tagged(back, GraphData(Graph.from_edges(np.transpose(matrix.nonzero()), size)))


def test_scipy_entries_keep_their_features():
    matrix = scipy.sparse.coo_array(([5, 6, 7], ([2, 0, 1], [0, 1, 2])))
    data = interop.from_scipy([matrix, np.eye(3, k=2)], edge_features=column(20, 1, 12, 2))
    assert data.graph.edges.tolist() == [[0, 1], [1, 2], [2, 0], [0, 2]]
    assert (data.edge_features.ravel().tolist(), data.edge_weights.tolist()) == ([1, 12, 20, 2], [6, 7, 5, 1])
    repeated = scipy.sparse.coo_array(([1, 2, 4], ([1, 0, 1], [0, 1, 0])))
    assert interop.from_scipy(repeated, edge_features=column(1, 10)).edge_weights.tolist() == [2, 5]
    with pytest.raises(InputError, match="`edge_features` must have a row for each of the 3 edges"):
        interop.from_scipy(matrix, edge_features=column(1, 2))
    with pytest.raises(InputError, match="Leave `relations` out"):
        interop.from_scipy([matrix], relations=[0, 1, 2])


def test_pandas_rows_are_taken_by_position():
    table = need("pandas").DataFrame({"y": [5, 6, 7], "train": [True, False, False]}, index=[2, 0, 1])
    graph = with_graph_starts(np.zeros((0, 2), int), 3, [0, 1, 2, 3])
    data = GraphData(graph, table[["y"]], table.y, masks=table[["train"]], node_data=table, graph_labels=table.y)
    assert data.labels.tolist() == data.node_data["y"].tolist() == data.graph_labels.tolist() == [5, 6, 7]
    assert data.masks["train"].tolist() == [True, False, False]


def converted_batch(library):
    """x = [1, 2] and [4, 8, 16], with the labels 1 and 0."""
    parts = [([[0, 1]], column(1, 2), 1), (PATH, column(4, 8, 16), 0)]
    if library == "pyg":
        graphs = [pyg_data(edges, len(x), x=x, y=[y], graph_features=column(y)) for edges, x, y in parts]
        return interop.from_pyg(pyg_batch(*graphs))
    batch = need("dgl").batch([dgl_graph(edges, len(x), feat=x) for edges, x, _ in parts])
    return interop.from_dgl((batch, need("torch").tensor([1, 0])))


@pytest.mark.backend
@pytest.mark.parametrize("library", ["pyg", "dgl"])
def test_a_converted_batch_pools_graph_by_graph(library):
    data = converted_batch(library)
    assert data.graph_labels.tolist() == [1, 0]
    for each in (data, data.with_self_loops(), there_and_back(library, data.with_self_loops())):
        assert host(layers.SumPooling()((each.features, each.graph))).tolist() == [[3], [28]]


def test_the_libraries_can_take_our_batches_apart():
    batch = converted_batch("pyg")
    assert (batch.node_data["batch"].tolist(), batch.graph_data["ptr"].tolist()) == ([0, 0, 1, 1, 1], [0, 2, 5])
    data = dataclasses.replace(batch, edge_weights=[2, 3, 4], node_data={"index": np.arange(5)}).with_self_loops()
    theirs = interop.to_pyg(data)
    assert (theirs.batch.tolist(), theirs["index"].tolist()) == ([0, 0, 1, 1, 1], [0, 1, 2, 3, 4])
    second, other = theirs.to_data_list()[1], need("dgl").unbatch(interop.to_dgl(data))[1]
    assert second.edge_index.tolist() == [end.tolist() for end in other.edges()] == [[0, 1, 0, 1, 2], [1, 2, 0, 1, 2]]
    assert second.edge_weight.tolist() == other.edata["weight"].tolist() == [3, 4, 1, 1, 1]
    assert second.y.tolist() == [0]
    with pytest.raises(InputError, match="DGL dropped their bounds"):
        interop.from_dgl(need("dgl").add_self_loop(interop.to_dgl(batch)))
    with pytest.raises(InputError, match="`graph_labels` must have a row for each of the 2 graphs"):
        dataclasses.replace(batch, graph_labels=[1])


@pytest.mark.parametrize("library", ["pyg", "dgl"])
def test_a_batch_with_types_keeps_its_graphs_apart(library):
    peer, torch = need(MODULES[library]), need("torch")
    graphs = []
    for authors, papers in ((column(1), column(2, 4)), (column(8, 16), column(32))):
        ends, nodes = ([len(authors) - 1], [0]), {"author": torch.tensor(authors), "paper": torch.tensor(papers)}
        if library == "dgl":
            graphs.append(peer.heterograph({("author", "wrote", "paper"): ends}, {k: len(x) for k, x in nodes.items()}))
            graphs[-1].ndata["x"] = nodes
        else:
            stores = {kind: {"x": x} for kind, x in nodes.items()}
            graphs.append(
                peer.data.HeteroData(stores | {("author", "wrote", "paper"): {"edge_index": torch.tensor(ends)}})
            )
            graphs[-1].y = torch.tensor([len(authors)])
    data = interop.from_dgl((peer.batch(graphs), [1, 2])) if library == "dgl" else interop.from_pyg(pyg_batch(*graphs))
    assert (data.graph.graph_starts.tolist(), data.graph_labels.tolist()) == ([0, 3, 6], [1, 2])
    assert data.features.ravel().tolist() == [1, 2, 4, 8, 16, 32]
    assert (data.features.ravel()[data.graph.edges].tolist(), data.node_names[3]) == ([[1, 2], [16, 32]], ("author", 1))


def test_a_type_without_labels_has_none():
    torch = need("torch")
    paper = {"x": torch.ones(1, 1), "topic": torch.tensor([2], dtype=torch.uint8), "y": torch.tensor([0.5])}
    edges = {("paper", "by", "author"): {"edge_index": torch.tensor([[0], [0]]), "cost": torch.tensor([3.0])}}
    edges |= {("author", "of", "paper"): {"edge_index": torch.tensor([[0], [0]])}}
    graph = need("torch_geometric").data.HeteroData({"author": {"x": torch.ones(1, 1)}, "paper": paper} | edges)
    data = interop.from_pyg(graph, labels="topic", edge_weights="cost")
    np.testing.assert_equal([data.labels, data.edge_weights], [[np.nan, 2], [1, 3]])
    np.testing.assert_equal(interop.from_pyg(graph).labels, [np.nan, 0.5])
    with pytest.raises(InputError, match="`relations` names 'cost', which the edges of"):
        interop.from_pyg(graph, relations="cost")


BUYS, KNOWS = ("user", "buys", "shop"), ("user", "knows", "user")


def shops(library, reverse=False, **stores):
    """Two users and a shop, with more arrays for the "user" and for the edges of "buys"."""
    nodes = {"user": {"x": column(1, 2)} | stores.get("user", {}), "shop": {"x": normal(1, 2)}}
    edges = {KNOWS: {"edge_index": [[0], [1]]}, BUYS: {"edge_index": [[0, 1], [0, 0]]} | stores.get("buys", {})}
    torch, peer, step = need("torch"), need(MODULES[library]), -1 if reverse else 1
    nodes, edges = (
        {kind: {name: torch.tensor(array) for name, array in each[kind].items()} for kind in list(each)[::step]}
        for each in (nodes, edges)
    )
    if library == "pyg":
        return peer.data.HeteroData(nodes | edges)
    graph = peer.heterograph({kind: tuple(arrays.pop("edge_index")) for kind, arrays in edges.items()})
    for kind, arrays in (nodes | edges).items():
        (graph.nodes if kind in nodes else graph.edges)[kind].data.update(arrays)
    return graph


@pytest.mark.parametrize("library", ["pyg", "dgl"])
def test_the_order_in_which_types_were_added_changes_nothing(library):
    convert = getattr(interop, f"from_{library}")
    expected = GraphData.from_types(
        {"user": column(1, 2), "shop": normal(1, 2)}, {KNOWS: [[0, 1]], BUYS: [[0, 0], [1, 0]]}
    )
    for reverse in (False, True):
        data = convert(shops(library, reverse))
        for field in ("graph", "features", "node_types", "node_type_names", "relations", "relation_names"):
            np.testing.assert_equal(getattr(data, field), getattr(expected, field), field)
    batch = convert(pyg_batch(*[shops("pyg")] * 2) if library == "pyg" else need("dgl").batch([shops("dgl")] * 2))
    np.testing.assert_equal(batch.features, np.tile(expected.features, (2, 1)))


def test_pygs_flattened_graph_keeps_the_names_of_its_relations():
    graphs = [shops("pyg", reverse).to_homogeneous() for reverse in (False, True)]
    for data in map(interop.from_pyg, graphs):
        assert (data.relation_names, np.bincount(data.relations).tolist()) == ([BUYS, KNOWS], [2, 1])


@pytest.mark.parametrize("library", ["pyg", "dgl"])
@pytest.mark.parametrize("name", ["edge_label", "edge_labels", "label"])
def test_the_labels_of_one_type_of_edge(library, name):
    data = getattr(interop, f"from_{library}")(shops(library, buys={name: [5, 3]}))
    np.testing.assert_equal(data.edge_labels, [5, 3, np.nan])


def test_labels_with_an_index_of_their_own_are_not_the_edges():
    source = shops("pyg", buys={"edge_label": [5, 3], "edge_label_index": [[1, 0], [0, 0]]})
    data = interop.from_pyg(source)
    assert (data.edge_labels, data.graph_data[BUYS, "edge_label"].tolist()) == (None, [5, 3])
    assert interop.from_pyg(pyg_data(PATH, 3, edge_labels=[5, 3])).edge_labels.tolist() == [5, 3]


def with_two_labels(source):
    """Returns a graph in which only two nodes or edges have a label, 2 and 0, and the field and rows of those."""
    if source in ("pyg", "dgl"):
        return getattr(interop, f"from_{source}")(shops(source, user={"y": [2, 0]})), "node", [1, 2]
    if source == "from_types":
        nodes = {"user": column(1, 2), "shop": column(3)}
        return GraphData.from_types(nodes, {BUYS: [[0, 0]]}, labels={"user": [2, 0]}), "node", [1, 2]
    if source == "networkx":
        graph = nx.DiGraph(PATH)
        nx.set_node_attributes(graph, {0: 2, 2: 0}, "label")
        return interop.from_networkx(graph).with_identities(), "node", [0, 2]
    data = GraphData(Graph.from_edges(PATH, 3), np.eye(3), edge_labels=[2, 0], relations=[0, 0], relation_names=["to"])
    return getattr(data, source)(), "edge", [0, 1]


@pytest.mark.backend
@pytest.mark.parametrize("source", ["pyg", "dgl", "from_types", "networkx", "with_self_loops", "with_reverse_edges"])
def test_only_given_whole_numbers_count_whether_they_are_amounts_or_classes(source):
    data, head, rows = with_two_labels(source)
    amounts, classes = (GAT(width, 4, 1, 1, head=head, implementation="portable") for width in (1, 3))
    amounts.compile("sgd", "mse")
    errors = amounts.predict(data, verbose=0)[rows, 0] - [2, 0]
    assert amounts.evaluate(data, verbose=0) == pytest.approx(np.mean(errors**2), rel=1e-4)

    classes.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    logits = classes.predict(data, verbose=0)[rows]
    loss = np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[[0, 1], [2, 0]])
    assert classes.evaluate(data, verbose=0) == pytest.approx([loss, np.mean(logits.argmax(1) == [2, 0])], rel=1e-4)


def test_large_whole_numbers_are_not_rounded_to_make_room_for_nan():
    large = 2**24 + 1
    assert GraphData.from_types({"a": 1, "b": 1}, {}, labels={"a": [large]}).labels.tolist()[0] == large
    looped = GraphData(Graph.from_edges([[0, 1]], 2), edge_labels=[large]).with_self_loops()
    assert looped.edge_labels.tolist()[0] == large


def test_a_block_is_refused_and_the_cure_works():
    dgl, torch = need("dgl"), need("torch")
    block = dgl.create_block(([0, 2], [1, 0]), num_src_nodes=3, num_dst_nodes=2)
    block.srcdata["feat"], block.dstdata["feat"] = torch.tensor(column(1, 2, 3)), torch.tensor(column(4, 5))
    with pytest.raises(InputError, match="block_to_graph"):
        interop.from_dgl(block)
    data = interop.from_dgl(dgl.block_to_graph(block))
    assert data.features.ravel()[data.graph.edges].tolist() == [[1, 5], [3, 4]]


@pytest.mark.parametrize("library", [*MODULES, "scipy"])
def test_padding_is_left_behind(library):
    graphs = [graph_data(np.ones((size, 1)), edges) for edges, size in (([[0, 1]], 2), (RING, 4))]
    x, graph = padded_batches(graphs)[0][0]
    assert graph.num_nodes > 2 and graph.num_edges > 1
    need(MODULES.get(library, library))
    back = getattr(interop, f"from_{library}")(getattr(interop, f"to_{library}")(GraphData(graph, x)))
    assert (back.graph.num_graphs, back.graph.num_nodes, back.graph.edges.tolist()) == (1, 2, [[0, 1]])
    looped = GraphData(graph, x, edge_weights=5 * np.eye(graph.num_edges)[0]).with_self_loops()
    assert (looped.graph.edges.tolist(), looped.edge_weights.tolist()) == ([[0, 1], [0, 0], [1, 1]], [5, 1, 1])
    assert (looped.graph.real_graphs.sum(), looped.graph.real_nodes.sum()) == (1, 2)


def test_relations_have_one_number_throughout_a_dataset():
    graphs = [GraphData(Graph.from_edges(PATH, 3), relations=each) for each in ([0, 1], [0, 0])]
    assert [each.with_self_loops(num_relations=2).relations[-1] for each in graphs] == [2, 2]
    with pytest.raises(InputError, match=r"with_self_loops\(num_relations="):
        graphs[1].with_self_loops()
    twice = dataclasses.replace(graphs[1], relation_names=["to"]).with_self_loops().with_self_loops(replace=True)
    assert (twice.relation_names, twice.relations.tolist()) == (["to", "self"], [0, 0, 1, 1, 1])
    with pytest.raises(InputError, match="`num_relations` must be a whole number, 2 or more"):
        graphs[0].with_self_loops(num_relations=1)

    bonds = [nx.DiGraph([(0, 1, {"relation": "single"}), (1, 2, {"relation": kind})]) for kind in ("double", "single")]
    named = [interop.from_networkx(each, relation_names=["single", "double"]) for each in bonds]
    assert [each.relations.tolist() for each in named] == [[0, 1], [0, 0]]
    with pytest.raises(InputError, match="has the relation 'double'"):
        interop.from_networkx(bonds[0], relation_names=["single"])


def test_the_graphs_of_a_pyg_batch_number_their_relations_alike():
    need("torch_geometric")
    bonds = [nx.DiGraph([(0, 1, {"relation": "single"}), (1, 2, {"relation": kind})]) for kind in ("double", "single")]
    joined = interop.from_pyg(pyg_batch(*(interop.to_pyg(interop.from_networkx(each)) for each in bonds)))
    assert [joined.relation_names[each] for each in joined.relations] == ["single", "double", "single", "single"]


def test_loops_extend_sparse_features_and_text_labels():
    data = GraphData(Graph.from_edges([[0, 1]], 2), edge_features=scipy.sparse.coo_array([[3]]), edge_labels=["a"])
    assert data.with_self_loops().edge_features.toarray().tolist() == [[3], [0], [0]]
    assert data.with_self_loops(fill_value="mean").edge_features.tolist() == [[3], [0], [3]]
    assert data.with_self_loops().edge_labels.tolist() == ["a", "", ""]
    for fill_value in ("median", [1, 2]):
        with pytest.raises(InputError, match="`fill_value` must be"):
            data.with_self_loops(fill_value=fill_value)


# The further fields


def test_further_fields_are_filled_and_no_copy_is_left_to_go_stale():
    source = pyg_data(PATH, 3, pos=normal(3, 2), random_walk_pe=normal(3, 4), edge_label=[1, 0], y=[[0.5, 2]])
    data = interop.from_pyg(source)
    np.testing.assert_equal([data.coordinates, data.positions], [normal(3, 2), normal(3, 4)])
    assert (data.edge_labels.tolist(), data.graph_labels.tolist()) == ([1, 0], [0.5, 2])
    assert data.node_data == data.edge_data == data.graph_data == {}
    back = interop.to_pyg(data.with_self_loops())
    assert set(back.keys()) - set(source.keys()) == {"gat_notes", "positions"}
    np.testing.assert_equal((back.edge_label.numpy(), back.y.tolist()), ([1, 0, *[np.nan] * 3], [[0.5, 2]]))
    for graph in (source, back):
        graph.edge_label_index = graph.edge_index.flip(0)
        assert interop.from_pyg(graph).edge_labels is None
    crowded = interop.to_pyg(dataclasses.replace(data, graph_data={"y": 7}))
    assert (crowded.y.tolist(), crowded.y_) == ([[0.5, 2]], 7)

    network = nx.DiGraph([(0, 1, {"label": 3, "train_mask": True}), (1, 2, {"label": 4})], label=1)
    data = interop.from_networkx(network)
    assert (data.edge_labels.tolist(), data.edge_masks["train"].tolist(), data.graph_labels) == ([3, 4], [1, 0], 1)
    assert data.edge_data == data.graph_data == {}
    assert interop.to_pyg(data).y.tolist() == [1]
    assert np.isnan(there_and_back("networkx", data.with_self_loops()).edge_labels).sum() == 3
    assert interop.from_networkx(nx.DiGraph(PATH, label="A title")).graph_labels is None


@pytest.mark.parametrize("library", MODULES)
def test_labels_for_several_outputs_come_back(library):
    labels = {"labels": {"a": [1, 2, 3], "b": [4, 5, 6]}, "edge_labels": {"c": [7, 8]}, "graph_labels": {"d": 9}}
    back = there_and_back(library, GraphData(Graph.from_edges(PATH, 3), **labels))
    np.testing.assert_equal({name: getattr(back, name) for name in labels}, labels)


# No guess from a coincidence


@pytest.mark.parametrize(("edges", "num_nodes"), [([[0, 1]], 2), (np.zeros((0, 2), int), 1), ([[0, 0]], 1), (RING, 3)])
def test_a_label_of_one_row_is_the_graphs(edges, num_nodes):
    graph = pyg_data(edges, num_nodes, x=normal(num_nodes, 2), y=[4])
    for source, expected in ((graph, 4), (pyg_batch(graph), 4), (pyg_batch(graph, graph), [4, 4])):
        data = interop.from_pyg(source)
        assert data.graph_labels.tolist() == expected
        assert (data.labels, data.edge_labels, data.edge_data) == (None, None, {})


def test_a_lone_node_can_have_a_label():
    graph = pyg_data([[0, 0]], 1, y=[4])
    assert interop.from_pyg(graph, labels="y").labels.tolist() == [4]
    assert interop.from_pyg(pyg_data([[0, 0]], 1, y=[4], train_mask=[True])).labels.tolist() == [4]


def test_as_many_edges_as_nodes():
    ring = pyg_data(RING, 3, knowledge=[1, 2, 3], edge_length=[4, 5, 6], y=[0, 1, 0])
    data = interop.from_pyg(ring, features="knowledge")
    assert (data.features.ravel().tolist(), list(data.edge_data), data.labels.tolist()) == (
        [1, 2, 3],
        ["edge_length"],
        [0, 1, 0],
    )
    for name in ("knowledge", "weight", "label"):
        with pytest.raises(InputError, match=f"'{name}' could have a row for each node or for each edge"):
            interop.from_pyg(pyg_data(RING, 3, **{name: [1, 2, 3]}))
    with pytest.raises(InputError, match="'idx' could have a row for each edge or for each graph"):
        interop.from_pyg(pyg_data([[0, 1]], 2, idx=[7]))
    assert "knowledge" in interop.from_pyg(ring, levels={"knowledge": "edge"}).edge_data
    with pytest.raises(InputError, match="`levels` names 'age'"):
        interop.from_pyg(ring, levels={"knowledge": "node", "age": "node"})
    assert "face" in interop.from_pyg(pyg_data(PATH, 3, face=[[0], [1], [2]])).graph_data

    # Five nodes and five edges in all, but not in each graph.
    batch = pyg_batch(pyg_data([[0, 1]], 2, weight=[1]), pyg_data([*RING, [0, 2]], 3, weight=[2, 3, 4, 5]))
    assert interop.from_pyg(batch).edge_weights.tolist() == [1, 2, 3, 4, 5]
    ours = [GraphData(Graph.from_edges(edges, 3), edge_data={"year": [7] * len(edges)}) for edges in (RING, PATH)]
    assert interop.from_pyg(pyg_batch(*map(interop.to_pyg, ours))).edge_data["year"].tolist() == [7] * 5


def test_an_attribute_named_batch_is_not_a_batch():
    assert interop.from_pyg(pyg_data(PATH, 3, batch=[0, 1, 1])).graph.graph_starts.tolist() == [0, 3]


def test_masks_that_list_nodes_or_hold_several_splits():
    data = interop.from_pyg(pyg_data(PATH, 3, train_mask=[2, 0], test_mask=[1]))
    assert (data.masks["train"].tolist(), data.masks["test"].tolist()) == ([1, 0, 1], [0, 1, 0])
    masks = {"train_mask": np.eye(3, 10, dtype=bool), "test_mask": [False, False, True]}
    for convert, graph in (
        (interop.from_pyg, pyg_data(PATH, 3, **masks)),
        (interop.from_dgl, dgl_graph(PATH, 3, **masks)),
    ):
        np.testing.assert_equal(convert(graph, split=1).masks, {"train": [0, 1, 0], "test": [0, 0, 1]})
        with pytest.raises(InputError, match="`split` must be less than 10"):
            convert(graph, split=10)


def test_networkx_attributes_may_have_any_name():
    graph = nx.DiGraph([("a", "b", {0: 2.0, 1: 5}), ("b", "a", {1: 6})])
    graph.add_nodes_from([("a", {0: 1, 1: 0.5, (2, 3): 7, "": 1, "subnet_mask": "255.0.0.0"}), ("b", {1: 1.5})])
    data = interop.from_networkx(graph, features=1, labels=0, edge_weights=0)
    np.testing.assert_equal([data.features, data.labels, data.edge_weights], [[[0.5], [1.5]], [1, np.nan], [2, 1]])
    assert (data.node_data["subnet_mask"].tolist(), "" in data.node_data) == (["255.0.0.0", None], True)
    assert interop.from_networkx(graph, features=(2, 3)).features[0].tolist() == [7]
    assert interop.from_networkx(graph, features=[1, 0]).features[0].tolist() == [0.5, 1]
    assert interop.from_networkx(nx.DiGraph([(0, 1, {"w": 3}), (1, 0, {})])).edge_weights.tolist() == [3, 1]
    assert there_and_back("pyg", data).edge_data["1"].tolist() == [5, 6]
    assert there_and_back("dgl", data).edge_data[1].tolist() == [5, 6]


# Into a model


def test_a_batchs_own_attributes_reach_a_model_with_a_row_for_each_graph():
    data = interop.from_pyg(pyg_batch(*(pyg_data(PATH, 3, x=normal(3, 1), year=[year]) for year in (1, 0))))
    assert host(WholeGraph(data, fields=["year"])[0][0].year).tolist() == [1, 0]
    with pytest.raises(InputError, match="`ptr` must have a row for each of the 2 graphs"):
        WholeGraph(data, fields=["ptr"])


@pytest.mark.backend
def test_a_model_takes_a_converted_batch_as_it_takes_its_graphs():
    data = converted_batch("pyg")
    graphs = [interop.from_pyg(each) for each in interop.to_pyg(data).to_data_list()]
    model = GAT(2, units=4, num_layers=1, num_heads=1, head="graph", implementation="portable")
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.build_for(data)
    before = host(model.weights[-1])
    model.fit(data, verbose=0)
    logits = model.predict(data, verbose=0)
    assert np.abs(host(model.weights[-1]) - before).max() > 0
    assert_close(logits, model.predict(graphs))
    losses = np.log(np.exp(logits).sum(axis=1)) - logits[[0, 1], [1, 0]]
    assert model.evaluate(data, verbose=0) == pytest.approx(losses.mean(), rel=1e-4)
    with pytest.raises(InputError, match="already a batch"):
        model.predict([data, data])
