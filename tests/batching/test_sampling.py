"""Neighbour lists, sampled batches, and predicting layer by layer."""

import collections
import copy
import json
import threading
import tracemalloc

import keras
import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from gat import Batch, Graph, layers, models
from gat.batching import NeighbourLists, SampledBatches, neighbours
from gat.errors import InputError
from gat.models.tabular import TableNetwork
from tests.helpers import assert_close, normal, random_edges, randomize

NODES = 60
EDGES = random_edges(NODES, 130)
GRAPH, X, LABELS = Graph.from_edges(EDGES, NODES, self_loops=True), normal(NODES, 5), np.arange(NODES) % 3
RELATIONS = np.arange(GRAPH.num_edges) % 2
MASK = np.arange(NODES) % 9 == 5
SMALL = {"units_per_head": 2, "num_heads": 2}
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def numbered(edges, num_nodes, graph=None, **options):
    """Batches whose inputs are the nodes' and the edges' own numbers."""
    nodes = np.arange(num_nodes)
    inputs = Batch(nodes, edges if graph is None else graph, relations=np.arange(len(edges)))
    return SampledBatches(inputs, nodes, **options)


def drawn(batch):
    """The seeds, the edges between the whole graph's nodes, and those edges' numbers."""
    (nodes, graph, numbers), labels, weights = batch
    real = graph.incoming_starts[-1]
    assert np.array_equal(labels[weights > 0], nodes[weights > 0])
    return nodes[weights > 0].tolist(), nodes[graph.edges[:real]], numbers[:real]


def trained(kind):
    model, inputs = {
        "plain": lambda: (models.GraphAttentionNetworkTransductive(3, dropout_rate=0, **SMALL), (X, GRAPH)),
        "sparse": lambda: (
            models.GraphAttentionNetworkTransductive(3, dropout_rate=0, **SMALL),
            (scipy.sparse.csr_array(X * (X > 0.5)), GRAPH),
        ),
        "blocks": lambda: (
            models.GraphAttentionNetworkInductive(3, num_layers=2, **SMALL),
            Batch(X, GRAPH, positions=X[:, :2]),
        ),
        "typed": lambda: (
            models.RelationalGraphAttentionNetwork(3, 2, num_embeddings=NODES, **SMALL),
            Batch(np.arange(NODES), GRAPH, relations=RELATIONS),
        ),
        "table": lambda: (
            TableNetwork(3, num_layers=2, input_dropout=0, dropout_rate=0.5, weight_decay=0, **SMALL),
            (X, GRAPH),
        ),
    }[kind]()
    model.build_for(inputs)
    randomize(model)
    return model, inputs


@given(st.integers(0, 80), st.lists(st.sampled_from([1, 2, 5, -1]), min_size=1, max_size=3), st.booleans())
def test_a_sample_is_what_a_walk_upstream_allows(count, fanout, self_loops):
    given_edges = random_edges(12, count, seed=count)
    edges = Graph.from_edges(given_edges, 12, self_loops).edges
    lists = NeighbourLists.from_edges(given_edges, 12, self_loops)
    batches, all_seeds = numbered(edges, 12, lists, fanout=fanout, batch_size=5, shuffle=True), []
    for index in range(len(batches)):
        seeds, sampled, numbers = drawn(batches[index])
        assert np.array_equal(sampled, edges[numbers])
        assert len(set(numbers)) == len(numbers)
        frontier, seen, expected = set(seeds), set(seeds), {}
        for limit in fanout:
            for node in frontier:
                senders = edges[edges[:, 1] == node, 0].tolist()
                assert node not in senders or [node, node] in sampled.tolist()
                expected[node] = len(senders) if limit == -1 else min(len(senders), limit + (node in senders))
            frontier = {sender for sender, receiver in sampled.tolist() if receiver in frontier} - seen
            seen |= frontier
        assert collections.Counter(sampled[:, 1].tolist()) == +collections.Counter(expected)
        all_seeds += seeds
    assert sorted(all_seeds) == list(range(12))


def test_every_pair_of_neighbours_is_as_likely():
    edges = np.array([[leaf, hub] for hub in range(5, 3005) for leaf in range(5)])
    _, sampled, _ = drawn(numbered(edges, 3005, fanout=[2], batch_size=3005)[0])
    pairs = collections.Counter(map(frozenset, sampled[:, 0].reshape(-1, 2).tolist()))
    assert len(pairs) == 10
    assert scipy.stats.chisquare(list(pairs.values())).pvalue > 0.01


def test_an_epoch_depends_on_the_seed_and_its_number_alone():
    edges = random_edges(NODES, 2000)

    def epoch(number, order=(0, 1, 2), **options):
        batches = numbered(edges, NODES, fanout=[3, 3], batch_size=20, **{"shuffle": True} | options)
        batches[0]  # which starts to draw ahead, for epoch 0
        batches.set_epoch(number)
        return {index: drawn(batches[index])[2].tolist() for index in order}

    assert epoch(1) == epoch(1, order=(1, 0, 2))
    assert epoch(1) not in (epoch(0), epoch(1, seed=1))
    assert epoch(0, shuffle=False) == epoch(1, shuffle=False)


def test_the_next_batch_is_drawn_on_another_thread(monkeypatch):
    batches, drawn_here, sample = numbered(EDGES, NODES, fanout=[2], batch_size=20), [], NeighbourLists.sample
    here = threading.get_ident()

    def noting(lists, seeds, *others):
        drawn_here.append((seeds[0], threading.get_ident() == here))
        return sample(lists, seeds, *others)

    batches.padded(0)  # the first use also draws a few samples to learn their size
    monkeypatch.setattr(NeighbourLists, "sample", noting)
    [batches[index] for index in range(3)]
    assert sorted(drawn_here) == [(0, True), (20, False), (40, False)]


def test_batches_share_a_shape_and_one_that_outgrows_it_is_whole():
    ring = [[(node + step) % 900, node] for node in range(900) for step in (1, 2)]
    edges = np.array(ring + [[sender, 899] for sender in range(500)])
    batches = numbered(edges, 900, fanout=[-1], batch_size=30)
    shapes = [(len(batch[0][0]), batch[0][1].num_edges) for batch in map(batches.__getitem__, range(30))]
    assert set(shapes[:-1]) == {(38, 66)}  # a tenth more than 32 nodes with 2 of padding, and than 60 edges
    assert len(drawn(batches[29])[1]) == 560


@pytest.mark.backend
@pytest.mark.parametrize("kind", ["sparse", "typed"])
def test_an_unlimited_fanout_gives_the_whole_graphs_outputs(kind):
    model, inputs = trained(kind)
    batches = SampledBatches(inputs, None, MASK, fanout=[-1, -1], batch_size=4)
    assert_close(model.predict(batches), model.predict(inputs, verbose=0)[MASK])


@pytest.mark.backend
def test_an_unlimited_fanout_gives_the_whole_graphs_training():
    weights, results = MASK * (1 + np.arange(NODES) / NODES), []
    for sampled in (False, True):
        model, inputs = trained("plain")
        model.compile(keras.optimizers.SGD(0.5), LOSS, metrics=["accuracy"])
        if sampled:
            history = model.fit(SampledBatches(inputs, LABELS, weights, fanout=[-1, -1], shuffle=True), epochs=2)
        else:
            history = model.fit(inputs, LABELS, sample_weight=weights, epochs=2)
        results.append([*map(np.array, history.history.values()), *model.get_weights()])
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("kind", [pytest.param("sparse", marks=pytest.mark.backend), "blocks", "typed", "table"])
def test_layer_by_layer_is_exact(kind):
    model, inputs = trained(kind)
    assert_close(model.predict_by_layer(inputs, max_edges=70), model.predict(inputs, verbose=0))


@pytest.mark.backend
def test_layer_by_layer_for_some_nodes_of_a_users_model(tmp_path):
    class Network(models.GraphModel):
        def __init__(self):
            super().__init__()
            self.first, self.second = layers.GraphSAGE(4, activation="relu"), layers.GIN(2)

        def call(self, inputs):
            return self.second((self.first(inputs), inputs[1]))

        def stages(self):
            return [self.first, self.second]

    model, nodes = Network(), [59, 7, 3, 7]  # nothing enters 59
    expected = model.predict((X, EDGES), verbose=0)
    assert_close(model.predict_by_layer((X, EDGES), nodes, scratch=tmp_path), expected[nodes])
    assert not list(tmp_path.iterdir())


def test_pieces_stay_small_however_unlike_they_are(monkeypatch):
    clique = [[a, b] for a in range(500, 520) for b in range(500, 520)]  # after nodes that no edge enters
    edges, shapes = np.concatenate([clique, random_edges(3000, 9000, receivers=2000) + np.array([0, 1000])]), []

    def note(_, inputs):
        shapes.append((len(inputs[0]), inputs[1].num_edges))
        return inputs[0]

    monkeypatch.setattr(keras.Model, "predict_on_batch", note)
    trained("plain")[0].predict_by_layer((normal(3000, 5), edges), max_edges=200)
    assert np.max(shapes) < 2.5 * 200


def test_batches_can_be_copied_while_they_draw_ahead():
    batches = numbered(EDGES, NODES, fanout=[2], batch_size=20)
    batches[0]
    assert np.array_equal(drawn(copy.deepcopy(batches)[1])[2], drawn(batches[1])[2])


def test_arrays_on_disk_stay_there(tmp_path, monkeypatch):
    monkeypatch.setattr(neighbours, "EDGES_AT_ONCE", 7000)
    edges, x = random_edges(4000, 300_000), normal(4000, 300)
    for name, array in (("edges", edges.astype(np.int64)), ("x", np.asfortranarray(x, np.float64))):
        np.save(tmp_path / f"{name}.npy", array)
    mapped_edges, mapped_x = (np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in ("edges", "x"))

    def first_batch(x, lists):
        return keras.tree.flatten(SampledBatches((x, lists), fanout=[2, 2], batch_size=4)[0])

    expected = first_batch(x, Graph.from_edges(edges, 4000, self_loops=True))
    NeighbourLists.from_edges(EDGES, NODES, folder=tmp_path / "compiles")
    NeighbourLists.open(tmp_path / "compiles")
    tracemalloc.start()
    NeighbourLists.from_edges(mapped_edges, 4000, self_loops=True, folder=tmp_path / "lists")
    actual = first_batch(mapped_x, NeighbourLists.open(tmp_path / "lists"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < edges.nbytes / 2
    assert all(np.array_equal(*pair) for pair in zip(actual, expected, strict=True))


def test_lists_on_disk_are_checked_and_never_overwritten(tmp_path):
    NeighbourLists.from_edges(EDGES, NODES, folder=tmp_path)
    with pytest.raises(InputError, match="already holds"):
        NeighbourLists.from_edges(EDGES[:5], NODES, folder=tmp_path)
    pairs = np.load(tmp_path / "pairs.npy")
    for damaged in (pairs + np.int32(NODES), pairs[:-1], pairs.astype(float)):
        np.save(tmp_path / "pairs.npy", damaged)
        with pytest.raises(InputError, match="no whole lists"):
            NeighbourLists.open(tmp_path)
    (tmp_path / "neighbours.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="newer release"):
        NeighbourLists.open(tmp_path)


@pytest.mark.parametrize(
    ("inputs", "options", "words"),
    [
        ((X, GRAPH), {"fanout": 10}, "for each hop"),
        ((X, GRAPH), {"fanout": [0, 5]}, "for each hop"),
        ((X, GRAPH), {"sample_weight": np.zeros(NODES)}, "no seed nodes"),
        ((X, GRAPH), {"sample_weight": [1, 2]}, "a row per node"),
        ((X, GRAPH), {"labels": LABELS[1:]}, "a row per node"),
        ((X[1:], GRAPH), {}, "a row per node"),
        ((X, GRAPH, RELATIONS), {}, "Name the further arrays"),
        (Batch(X, GRAPH, relations=RELATIONS[1:]), {}, "a row per edge"),
        ((X, [[0, NODES]]), {}, "does not exist"),
        ((X, Graph.from_edges([[0, 0]], NODES, num_receivers=1)), {}, "bipartite"),
        (X, {}, "one pair"),
    ],
)
def test_bad_input_to_the_sampler(inputs, options, words):
    with pytest.raises(InputError, match=words):
        SampledBatches(inputs, **{"fanout": [2]} | options)[0]


def test_what_cannot_go_layer_by_layer():
    diffusion = models.GraphAttentionNetworkDiffusion(2)
    diffusion.build((X.shape, (None, 2)))
    with pytest.raises(InputError, match="does not list its `stages`"):
        diffusion.predict_by_layer((X, GRAPH))
    model, inputs = trained("plain")
    with pytest.raises(InputError, match="from 0 to 59"):
        model.predict_by_layer(inputs, [-1])
    with pytest.raises(InputError, match="SampledBatches"):
        model.predict((X, NeighbourLists.from_edges(EDGES, NODES)))

    typed, (ids, *_) = trained("typed")
    typed.compile("sgd", LOSS)
    with pytest.raises(InputError, match="num_relations=2"):
        typed.fit(SampledBatches(Batch(ids, GRAPH, relations=RELATIONS + 1), LABELS, fanout=[2]))

    class Changed(models.GraphAttentionNetworkTransductive):
        def call(self, inputs):
            return -super().call(inputs)

    (changed := Changed(3)).build((X.shape, (None, 2)))
    with pytest.raises(InputError, match="its own `call`"):
        changed.predict_by_layer(inputs)

    class Normalised(models.GraphModel):
        def __init__(self):
            super().__init__()
            self.layer, self.built = layers.GCN(2), True

        def stages(self):
            return [self.layer]

    with pytest.raises(InputError, match="degrees"):
        Normalised().predict_by_layer(inputs)
