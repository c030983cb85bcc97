"""Graphs with several types of node: making them, converting them, and training on them whole, batched or sampled."""

import dataclasses
import socket

import hypothesis
import keras
import numpy as np
import pytest
import scipy.sparse
from hypothesis import strategies as st

from gat import Graph, GraphData, analysis, interop, plots
from gat.batching import GraphBatches, SampledBatches, WholeGraph
from gat.engine.uses import batcher_of
from gat.errors import InputError
from gat.models import GAT, GraphModel
from tests.helpers import assert_close, host, normal, padded_batches, randomize, with_graph_starts

WROTE, CITES, AT = ("author", "wrote", "paper"), ("paper", "cites", "paper"), ("paper", "at", "venue")
NODES = {"paper": [[1.0, 2], [3, 4], [5, 6]], "venue": 1, "author": [[7.0], [8]]}
EDGES = {WROTE: [[0, 2], [1, 0]], CITES: [[1, 2]], AT: [[0, 0]]}
MODULES = {"dgl": "dgl", "pyg": "torch_geometric", "networkx": "networkx"}


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a download was tried"))


def need(module):
    return pytest.importorskip(module, reason="needs the `peers` extra")


def dense(features):
    return features.toarray() if scipy.sparse.issparse(features) else features


# Making them


@pytest.mark.floors
def test_every_field_from_types():
    data = GraphData.from_types(
        NODES,
        EDGES,
        labels={"paper": [2, 0, 1]},
        masks={"train": {"paper": [1, 0, 1]}, "test": {}},
        edge_features={WROTE: [[1, 2], [3, 4]], AT: [[5, 6]]},
        edge_weights={CITES: [[0.5]]},
    )
    assert (data.node_type_names, data.node_types.tolist()) == (["author", "paper", "venue"], [0, 0, 1, 1, 1, 2])
    assert data.features.tolist() == [[7, 0, 0], [8, 0, 0], [0, 1, 2], [0, 3, 4], [0, 5, 6], [0, 0, 0]]
    assert (data.relation_names, data.relations.tolist()) == ([WROTE, AT, CITES], [0, 0, 1, 2])
    assert data.graph.edges.tolist() == [[0, 4], [1, 2], [2, 5], [3, 4]]
    assert data.edge_features.tolist() == [[1, 2], [3, 4], [5, 6], [0, 0]]
    np.testing.assert_equal([data.edge_weights, data.labels], [[1, 1, 1, 0.5], [np.nan, np.nan, 2, 0, 1, np.nan]])
    assert {name: np.flatnonzero(mask).tolist() for name, mask in data.masks.items()} == {"train": [2, 4], "test": []}
    assert data.nodes_of("paper").tolist() == [2, 3, 4]


@pytest.mark.floors
@hypothesis.settings(max_examples=40)
@hypothesis.given(
    st.lists(st.tuples(st.integers(0, 30), st.sampled_from([0, 1, 2, 40]), st.booleans()), min_size=1, max_size=4),
    st.sampled_from([0.02, 1.0]),
)
def test_each_type_has_columns_of_its_own(types, density):
    random = np.random.default_rng(0)
    blocks = [normal(count, width) * (random.random((count, width)) < density) for count, width, _ in types]
    given = [scipy.sparse.csr_matrix(x) if sparse else x for x, (*_, sparse) in zip(blocks, types, strict=True)]
    data = GraphData.from_types({str(number): x if x.shape[1] else x.shape[0] for number, x in enumerate(given)}, {})
    width = sum(block.shape[1] for block in blocks)
    assert (data.features is None) == (width == 0)
    first = 0
    for number, block in enumerate(blocks if width else []):
        expected = np.pad(block, [(0, 0), (first, width - first - block.shape[1])])
        np.testing.assert_equal(dense(data.features)[data.nodes_of(str(number))], expected)
        first += block.shape[1]


def test_labels_that_are_not_classes_are_missing_as_nan():
    for labels in ([True, False], [0.5, -1.0], [[1, 0], [1, 1]]):
        data = GraphData.from_types(NODES | {"zoo": 0}, EDGES, labels={"author": labels, "zoo": []})
        np.testing.assert_equal(data.labels[:2], np.float32(labels))
        assert np.isnan(data.labels[2:]).all()


def test_edge_features_of_several_widths_lie_side_by_side():
    data = GraphData.from_types(NODES, EDGES, edge_features={WROTE: [1, 2], CITES: [[3, 4]]})
    assert dense(data.edge_features).tolist() == [[1, 0, 0], [2, 0, 0], [0, 0, 0], [0, 3, 4]]


@pytest.mark.floors
def test_identities():
    data = GraphData.from_types(NODES | {"term": np.zeros((1, 2))}, EDGES)
    assert dense(data.with_identities().features)[:, 5:].T.tolist() == np.eye(7)[5:].tolist()
    np.testing.assert_equal(
        dense(data.with_identities("author").features), np.hstack([dense(data.features), np.eye(7, 2)])
    )
    assert (once := data.with_identities()).with_identities() is once
    untyped = GraphData(Graph.from_edges([], 1000)).with_identities()
    assert (untyped.features != scipy.sparse.identity(1000)).nnz == 0


def test_reversed_edges_keep_their_inputs_and_lose_their_labels():
    data = GraphData.from_types(NODES, EDGES, edge_weights={WROTE: [2, 3]})
    more = {"edge_labels": [4, 5, 6, 7], "edge_masks": {"train": [True] * 4}, "edge_data": {"year": [1, 2, 3, 4]}}
    data = dataclasses.replace(data, edge_features=scipy.sparse.coo_array(np.eye(4)), **more)
    back = data.with_reverse_edges(WROTE)
    assert (back.graph.edges[4:].tolist(), back.relations[4:].tolist()) == ([[4, 0], [2, 1]], [3, 3])
    assert (back.edge_weights[4:].tolist(), back.edge_data["year"][4:].tolist()) == ([2, 3], [1, 2])
    assert back.edge_features.toarray()[4:].tolist() == np.eye(2, 4).tolist()
    np.testing.assert_equal([back.edge_labels, back.edge_masks["train"].sum()], [[4, 5, 6, 7, np.nan, np.nan], 4])
    rest = back.with_self_loops().with_reverse_edges()
    assert [name[1] for name in rest.relation_names[5:]] == ["rev_at", "rev_cites"]
    assert rest.graph.num_edges == rest.with_reverse_edges().graph.num_edges == 8 + 6


def test_the_reverses_are_those_of_pyg():
    theirs = need("torch_geometric").transforms.ToUndirected(merge=False)(converted_source("pyg"))
    found = []
    for data in (interop.from_pyg(theirs), GraphData.from_types(NODES, EDGES).with_reverse_edges()):
        places = {row: place for kind in NODES for place, row in enumerate(data.nodes_of(kind))}
        edges = zip(data.relations, data.graph.edges, strict=True)
        found.append(sorted((data.relation_names[kind], places[a], places[b]) for kind, (a, b) in edges))
    assert found[0] == found[1]


def test_padding_is_of_no_type():
    graph = with_graph_starts(np.array([[0, 1]]), 3, [0, 1, 2])
    data = GraphData(graph, node_types=[1, 0, 0], relations=[0], relation_names=["to"])
    assert (data.nodes_of(0).tolist(), data.with_identities().features.tolist()) == ([1], np.eye(3, 2).tolist())
    assert data.with_reverse_edges().graph.graph_starts.tolist() == [0, 1, 2]


def from_types(nodes=(), edges=(), **more):
    return GraphData.from_types(NODES | dict(nodes), EDGES | dict(edges), **more)


PAIR = Graph.from_edges([[0, 1]], 2)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: GraphData.from_types({}, {}), "`nodes` must map"),
        (lambda: from_types({"venue": -1}), r"nodes\['venue'\]"),
        (lambda: from_types({"venue": [1.0]}), "must be a count, or features"),
        (lambda: from_types({"venue": [["a"]]}), "must hold numbers"),
        (lambda: from_types({"venue": [[1], [1, 2]]}), "rows of several lengths"),
        (lambda: from_types({"venue": 2**31}), "at most"),
        (lambda: from_types(edges={"wrote": []}), "`edges` must map"),
        (lambda: from_types(edges={("a", "to", "paper"): []}), "no type of node 'a'. The graph has 'author'"),
        (lambda: from_types(edges={AT: [[0, 1]]}), r"In `edges\[\('paper', 'at', 'venue'\)\]`"),
        (lambda: from_types(edges={AT: [[0, 1, 2], [0, 0, 0]]}), "Transpose"),
        (lambda: from_types(labels=[0] * 6), "`labels` must be a dictionary by type"),
        (lambda: from_types(labels={"papers": [0] * 3}), "'papers'"),
        (lambda: from_types(labels={"paper": [0]}), "must have 3 rows"),
        (lambda: from_types(labels={"venue": [0], "author": np.eye(2)}), "rows of one shape"),
        (lambda: from_types(masks=np.ones(6, bool)), "by name and then by type"),
        (lambda: from_types(masks={"train": {"paper": [0, 1, 2]}}), "not the nodes' numbers"),
        (lambda: from_types(edge_weights={AT: [[1, 2]]}), "one number for each edge"),
        (lambda: from_types().nodes_of(0), "no type of node 0"),
        (lambda: from_types().with_reverse_edges("wrote"), "no relation 'wrote'"),
        (lambda: GraphData(PAIR).nodes_of(0), "has no `node_types`"),
        (lambda: GraphData(PAIR, relations=[0]).with_reverse_edges(), "Give `relations` and `relation_names`"),
        (lambda: GraphData(PAIR, relations=[1], relation_names=["a"]).with_reverse_edges(), "must lie from 0 to 0"),
        (lambda: GraphData(PAIR, [1, 2]).with_identities(), "must be a matrix"),
        (lambda: GraphData(PAIR, node_types=["a", "b"]), "must hold an integer"),
        (lambda: GraphData(PAIR, node_types=[0, 1], node_type_names=["a"]), "Node 1 has the type 1"),
        (lambda: GraphData(PAIR, node_types=[0, 1], node_type_names=["a", "a"]), "are the same"),
        (lambda: GAT(1)(GraphData(PAIR, np.eye(2), relations=["to"])), "`relations` must be integers"),
        (lambda: GAT(1)(GraphData(PAIR, node_types=[0, 10**9])), "`node_types` has 1,000,000,000"),
    ],
)
def test_a_mistake_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()


# Other libraries


def converted_source(library, nodes=NODES):
    peer, torch = need(MODULES[library]), need("torch")
    counts = {kind: x if isinstance(x, int) else len(x) for kind, x in nodes.items()}
    stores = {kind: {} if isinstance(x, int) else {"x": torch.tensor(x)} for kind, x in nodes.items()}
    stores["paper"] |= {"y": torch.tensor([2, 0, 1]), "train_mask": torch.tensor([True, False, True])}
    if library == "pyg":
        stores = {
            kind: arrays if "x" in arrays else arrays | {"num_nodes": counts[kind]} for kind, arrays in stores.items()
        }
        return peer.data.HeteroData(stores | {kind: {"edge_index": torch.tensor(e).T} for kind, e in EDGES.items()})
    graph = peer.heterograph({kind: tuple(torch.tensor(pairs).T) for kind, pairs in EDGES.items()}, counts)
    for kind, arrays in stores.items():
        graph.nodes[kind].data.update(arrays)
    return graph


def converted(library, source):
    return getattr(interop, f"from_{library}")(source)


@pytest.mark.parametrize("library", ["pyg", "dgl"])
def test_each_type_keeps_its_own_width_or_none(library):
    data = converted(library, converted_source(library))
    assert data.features.shape == (6, 3)
    for kind, x in NODES.items():
        rows = data.features[data.nodes_of(kind)]
        assert rows[:, rows.any(axis=0)].tolist() == ([[]] if kind == "venue" else x)
    assert not (data.features[data.nodes_of("author")] @ data.features[data.nodes_of("paper")].T).any()
    for kind, pairs in EDGES.items():
        expected = [[data.nodes_of(kind[0])[a], data.nodes_of(kind[2])[b]] for a, b in pairs]
        assert data.graph.edges[data.relations == data.relation_names.index(kind)].tolist() == expected
    assert data.labels[data.masks["train"]].tolist() == [2, 1]


@pytest.mark.parametrize("library", ["pyg", "dgl"])
def test_a_batch_keeps_its_types(library):
    graphs = [converted_source(library, NODES | {"venue": count}) for count in (1, 2)]
    join = need("dgl").batch if library == "dgl" else need("torch_geometric").data.Batch.from_data_list
    batch, parts = converted(library, join(graphs)), [converted(library, each) for each in graphs]
    assert (batch.graph.graph_starts.tolist(), batch.node_type_names) == ([0, 6, 13], parts[0].node_type_names)
    for field in ("node_types", "features", "labels"):
        np.testing.assert_equal(getattr(batch, field), np.concatenate([getattr(each, field) for each in parts]))


def test_one_type_is_a_type_if_it_has_a_name():
    dgl = need("dgl")
    named, unnamed = (interop.from_dgl(dgl.heterograph({(kind, "to", kind): ([0], [1])})) for kind in ("user", "_N"))
    assert (named.nodes_of("user").tolist(), named.node_names, unnamed.node_types) == ([0, 1], None, None)


@pytest.mark.parametrize("library", MODULES)
def test_types_come_back_from_each_library(library):
    need(MODULES[library])
    for data in (from_types(), interop.from_pyg(converted_source("pyg"))):
        back = converted(library, getattr(interop, f"to_{library}")(data))
        for field in ("node_types", "node_type_names", "relation_names", "features", "node_data", "graph_data"):
            np.testing.assert_equal(getattr(back, field), getattr(data, field), field)


def test_pyg_can_split_the_types_again():
    need("torch_geometric")
    data = from_types()
    theirs = interop.to_pyg(data).to_heterogeneous(
        node_type_names=data.node_type_names, edge_type_names=data.relation_names
    )
    assert {kind: index.T.tolist() for kind, index in theirs.edge_index_dict.items()} == EDGES
    join = need("torch_geometric").data.Batch.from_data_list
    assert interop.from_pyg(join([interop.to_pyg(data)] * 2)).nodes_of("venue").tolist() == [5, 11]
    with pytest.raises(InputError, match="different `node_type_names`"):
        interop.from_pyg(join([interop.to_pyg(from_types({name: 1})) for name in "ab"]))


# Batches and models


def library(authors=12, seed=0):
    """An author's class is the word of their papers. The papers that they reviewed, as many, have the other word."""
    random, classes = np.random.default_rng(seed), np.arange(authors) % 2
    papers = 2 * authors
    wrote, reviewed = (
        np.stack([np.arange(papers) // 2, 2 * random.integers(authors, size=papers) + np.repeat(word, 2)], axis=1)
        for word in (classes, 1 - classes)
    )
    bags = scipy.sparse.csr_array((np.ones(papers), (np.arange(papers), np.arange(papers) % 2)), (papers, 60))
    at = np.stack([np.arange(papers), random.integers(3, size=papers)], axis=1)
    return GraphData.from_types(
        {"author": normal(authors, 1, seed=seed) / 10, "paper": bags, "venue": 3},
        {WROTE: wrote, ("author", "reviewed", "paper"): reviewed, AT: at},
        labels={"author": classes},
        masks={
            "train": {"author": np.arange(authors) < authors / 2},
            "test": {"author": np.arange(authors) >= authors / 2},
        },
    ).with_reverse_edges()


def randomized(data, **options):
    model = GAT(2, 4, 2, 2, **options)
    model.build_for(data)
    randomize(model)
    return model


def count_types(data):
    return batcher_of(GraphModel(), data).schema.type_counts


def test_types_are_counted_by_their_names_in_every_kind_of_dataset():
    data = from_types({"zoo": 0}, {("zoo", "has", "zoo"): []})
    for each in (data, [data], (data, data), WholeGraph(data), GraphBatches([data]), SampledBatches(data, fanout=[1])):
        assert count_types(each) == {"relations": 4, "node_types": 4}
    unnamed = [GraphData(PAIR, np.ones((2, 1)), relations=[number]) for number in (0, 6, 1)]
    assert count_types(unnamed) == count_types(GraphBatches(unnamed)) == {"relations": 7}
    assert count_types({"features": np.ones((2, 1)), "graph": [[0, 1]], "node_types": np.array([0, 2])}) == {
        "node_types": 3
    }
    assert count_types((np.ones((2, 1)), PAIR)) == {}


def test_types_that_a_batcher_is_told_to_leave_out_reach_no_model():
    told, untyped = GAT(2, 4, 1, 2), GAT(2, 4, 1, 2)
    data = from_types()
    told.build_for(WholeGraph(data, fields=()))
    untyped.build_for((data.features, data.graph))
    assert told.count_params() == untyped.count_params()


def test_graphs_that_name_other_types_share_one_numbering():
    graphs = [from_types({name: 1}) for name in "ab"]
    batches = GraphBatches(graphs, 2)
    names = [graph.node_type_names[number] for graph in graphs for number in graph.node_types]
    assert [batches.schema.type_names["node_types"][int(each)] for each in host(batches[0][0].node_types)] == names


@pytest.mark.backend
@pytest.mark.parametrize("features", ["sparse", "none"])
@pytest.mark.slow
def test_all_neighbours_and_layer_by_layer_give_the_whole_graphs_outputs(features):
    data = library().with_identities()
    assert scipy.sparse.issparse(data.features)
    plain = dataclasses.replace(data, features=data.features.toarray() if features == "sparse" else None)
    data = data if features == "sparse" else plain
    model = randomized(data, attention="dot" if features == "sparse" else "gatv2")
    expected = model.predict(plain, verbose=0)
    assert_close(model.predict(SampledBatches(data, fanout=[-1, -1], batch_size=20)), expected)
    nodes = np.r_[data.nodes_of("venue"), data.nodes_of("author")[:3]]
    assert_close(model.predict_by_layer(data, nodes, max_edges=100), expected[nodes])

    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    logits, classes = expected[data.masks["test"]], data.labels[data.masks["test"]].astype(int)
    loss = np.mean(np.logaddexp(*logits.T) - logits[np.arange(len(classes)), classes])
    assert_close(model.evaluate(data, verbose=0), loss)  # on the part of the graph that reaches the test nodes


def test_a_graph_in_a_list_may_lack_a_type():
    lacking = from_types({"author": np.zeros((0, 1))}, {WROTE: []})
    batch = GraphBatches([lacking, from_types()], batch_size=2)[0][0]
    assert host(batch.node_types).tolist() == [1, 1, 1, 2, 0, 0, 1, 1, 1, 2]
    assert host(batch.relations).tolist() == [1, 2, 0, 0, 1, 2]


def test_a_sample_keeps_the_types_of_its_nodes_and_edges():
    data = library()
    data = dataclasses.replace(data, positions=np.arange(data.graph.num_nodes)[:, None])
    known = {(*pair, kind) for pair, kind in zip(data.graph.edges.tolist(), data.relations.tolist(), strict=True)}
    batch = SampledBatches(data, fanout=[2, 2], batch_size=3, shuffle=True)[0][0]
    nodes, count = batch.positions[:, 0], batch.graph.incoming_starts[-1]
    assert 6 < count < data.graph.num_edges
    assert batch.node_types.tolist() == data.node_types[nodes].tolist()
    assert set(map(tuple, np.column_stack([nodes[batch.graph.edges], batch.relations])[:count].tolist())) <= known


@pytest.mark.backend
def test_a_padded_batch_of_typed_graphs_gives_each_ones_outputs():
    graphs = [library(authors, seed) for seed, authors in enumerate((1, 12, 4))]
    graphs[0] = dataclasses.replace(graphs[0], features=graphs[0].features.toarray())  # the others are sparse
    model = randomized(graphs)
    outputs = model.predict(padded_batches(graphs, 2))
    for found, data in zip(outputs, graphs, strict=True):
        assert_close(found, model.predict(data, verbose=0))


@pytest.mark.backend
@pytest.mark.slow
def test_fit_on_samples_learns_what_only_the_relations_tell(tmp_path):
    data = library(authors=80)
    model = GAT(2, 8, 1, 2, dropout_rate=0.0)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.05), loss, metrics=["accuracy"])
    model.fit(SampledBatches(data, fanout=[3], batch_size=20, shuffle=True), epochs=20, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    swapped = dataclasses.replace(data, relations=np.array([1, 0, 2, 4, 3, 5])[data.relations])
    right = [
        (loaded.predict(each, verbose=0).argmax(axis=1) == data.labels)[data.masks["test"]] for each in (data, swapped)
    ]
    assert right[0].mean() > 0.9 > 0.1 > right[1].mean()


def test_attention_and_sensitivity_can_be_looked_at():
    data = from_types()
    model = randomized(data)
    totals = np.zeros((6, 2))
    np.add.at(totals, data.graph.edges[:, 1], plots.trace(model, data).attention[0])
    assert_close(totals[:, 0], [0, 0, 1, 0, 1, 1])
    assert (host(analysis.sensitivity(model, data, [[1, 5], [5, 1]])) > 0).tolist() == [True, False]
