"""`PairScorer`, against `predict` on the whole graph."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import scipy.sparse

from gat import Graph, GraphData
from gat.batching import EdgeLabelBatches, LinkBatches
from gat.errors import InputError
from gat.models import PairGAT, node_vectors
from gat.models.pair_scoring import PairScorer

NODES, EDGES = 60, 150
PAIRS = np.random.default_rng(1).integers(NODES, size=(300, 2))  # some are links, and some are loops


def random_data(**fields):
    random, place = np.random.default_rng(0), np.arange(EDGES) / EDGES
    graph = Graph.from_edges(random.integers(NODES - 2, size=(EDGES, 2)), NODES)
    masks = {"train": place < 0.8, "test": place >= 0.8}
    return dataclasses.replace(GraphData(graph, random.normal(size=(NODES, 3)), edge_masks=masks), **fields)


def rich_data(**fields):
    random = np.random.default_rng(2)
    return random_data(
        features=scipy.sparse.random_array((NODES, 9), density=0.4, rng=0).tocsr(),
        edge_features=random.normal(size=(EDGES, 2)),
        edge_weights=random.random(EDGES),
        relations=np.arange(EDGES) % 3,
        relation_names=["a", "b", "c"],
        node_types=np.arange(NODES) % 2,
        **fields,
    )


def random_model(batches, output_dim=1, **options):
    """Every weight is random, even those that start at zero."""
    model, random = PairGAT(output_dim, units=4, **{"num_layers": 1} | options), np.random.default_rng(0)
    model.build_for(batches)
    model.set_weights([each + random.uniform(0, 0.3, each.shape) for each in model.get_weights()])
    return model


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.backend
@pytest.mark.parametrize(
    ("data", "options", "shape"),
    [
        (random_data(), {}, {"num_layers": 2, "normalization": "batch"}),
        (rich_data(), {"directed": True, "times": np.arange(EDGES) // 3}, {}),
    ],
)
def test_pairs_score_as_on_the_whole_graph(monkeypatch, data, options, shape):
    monkeypatch.setattr(node_vectors, "MAX_VALUES", 200)
    monkeypatch.setattr("gat.batching.pairs.PAIRS_IN_A_CHUNK", 100)
    whole = LinkBatches(data, **options)
    model = random_model(whole, **shape)
    scorer = PairScorer(model, LinkBatches(data, fanout=[1] * len(model.blocks), **options))
    expected, new = model.predict(whole.of_pairs(PAIRS)), np.flatnonzero(whole.visible.rows_of(PAIRS) < 0)[:3]
    assert_same(scorer.of_pairs(PAIRS[new]), expected[new])
    assert_same(scorer.of_pairs(PAIRS), expected)
    assert_same(scorer.embeddings(), model.embed(whole))
    assert scorer.of_pairs([]).shape == (0, 1)


@pytest.mark.backend
@pytest.mark.parametrize("times", [None, np.arange(EDGES) // 30])
def test_rows_score_as_on_the_whole_graph(times):
    data = rich_data(edge_labels=np.arange(EDGES) % 3)
    whole = EdgeLabelBatches(data, times=times, num_folds=2)
    model = random_model(whole, 3)
    renamed = dataclasses.replace(data, relations=2 - data.relations, relation_names=data.relation_names[::-1])
    scorer = PairScorer(model, EdgeLabelBatches(renamed, times=times, num_folds=2, fanout=[1]))
    expected, some = model.predict(whole), [140, 3, 77, 3]
    assert_same(scorer.of_rows(some), expected[some])
    assert_same(scorer.of_rows(np.arange(EDGES)), expected)
    assert_same(scorer.embeddings(), model.embed(whole))
    assert scorer.of_rows([]).shape == (0, 3)


def test_with_fixed_folds_no_score_depends_on_the_other_pairs():
    links = LinkBatches(random_data(), directed=True, num_folds=3)
    scorer, back = PairScorer(random_model(links), links), links.source.edges[:, ::-1]
    assert_same(scorer.of_pairs(back[:9], fixed_folds=True), scorer.of_pairs(back, fixed_folds=True)[:9])


def test_only_the_ends_surroundings_are_encoded_and_only_once(monkeypatch):
    ring = LinkBatches(GraphData(Graph.from_edges([[node, (node + 1) % 500] for node in range(500)], 500)))
    scorer, lists, encoded = PairScorer(random_model(ring, num_layers=2), ring), ring.visible_view().lists, []
    sample = lists.sample
    monkeypatch.setattr(lists, "sample", lambda seeds, fanout: encoded.append(seeds.tolist()) or sample(seeds, fanout))
    scorer.of_pairs([[10, 20]])
    scorer.of_pairs([[20, 10]])
    scorer.of_pairs([[11, 20]])
    assert encoded == [[10, 20], [9, 10, 11, 19, 20, 21], [11], [12]]


@pytest.mark.backend
def test_threads_share_a_scorer_that_follows_the_weights(tmp_path):
    links = LinkBatches(random_data())
    model, pairs = random_model(links), PAIRS[links.visible.rows_of(PAIRS) < 0]
    scorer = PairScorer(model, links)
    for _ in range(2):
        with ThreadPoolExecutor(4) as pool:
            found = np.concatenate(list(pool.map(scorer.of_pairs, np.array_split(pairs, 8))))
        assert_same(found, model.predict(links.of_pairs(pairs)))
        model.set_weights([each / 2 for each in model.get_weights()])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_same(PairScorer(loaded, links).of_pairs(pairs), scorer.of_pairs(pairs))


def test_bad_input_is_named():
    class Doubled(PairGAT):
        def call(self, batch, training=None):
            return 2 * super().call(batch, training)

    links, edges = LinkBatches(random_data()), EdgeLabelBatches(random_data(edge_labels=np.arange(EDGES) % 2))
    model, doubled = random_model(links), Doubled(units=4, num_layers=1)
    doubled.build_for(links)
    for make, message in [
        (lambda: PairScorer(PairGAT(), links), "no weights yet"),
        (lambda: PairScorer(doubled, links), "its own `call`"),
        (lambda: PairScorer(model, links).of_pairs([[0, NODES]]), "does not exist"),
        (lambda: PairScorer(model, links).of_rows([0]), "use `of_pairs`"),
        (lambda: PairScorer(model, edges).of_pairs([[0, 1]]), "use `of_rows`"),
        (lambda: PairScorer(model, edges).of_rows([EDGES]), "from 0 to 149"),
        (lambda: PairScorer(model, edges).of_rows([0]), "was built for"),
    ]:
        with pytest.raises(InputError, match=message):
            make()
