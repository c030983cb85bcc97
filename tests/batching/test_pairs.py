"""Pair features, the ranking, and the batches and the model for links and edge labels."""

import dataclasses

import keras
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from gat import Graph, GraphData
from gat.batching import EdgeLabelBatches, LinkBatches
from gat.data.graph import real_sizes, to_host
from gat.datasets import links as link_files
from gat.errors import InputError
from gat.metrics import link_ranking
from gat.models import PairGAT
from gat.pairs import candidates, paths
from gat.pairs.ages import history
from gat.pairs.folds import FoldSplitter
from gat.pairs.known_labels import KnownLabels
from gat.pairs.negatives import NonLinks
from gat.pairs.similarity import Similarity, SimilarityBasis

NODES = 40
SEEDS = st.integers(0, 10_000)


def random_data(seed=0, count=150, **fields):
    """With loops, repeats and reversed rows, and masks that take the rows in order."""
    random = np.random.default_rng(seed)
    edges, place = random.integers(NODES, size=(count, 2)), np.arange(count) / count
    masks = {"train": place < 0.6, "validation": (place >= 0.6) & (place < 0.8), "test": place >= 0.8}
    return GraphData(Graph.from_edges(edges, NODES), random.normal(size=(NODES, 3)), edge_masks=masks, **fields)


def as_set(pairs):
    return {frozenset(pair) for pair in np.asarray(pairs).tolist()}


def messages(inputs):
    return to_host(inputs.graph.edges)[: real_sizes(inputs.graph)[1]]


def pairs_of(batch):
    """The links and the negatives."""
    inputs, labels, weights = batch
    pairs = np.stack([to_host(inputs.pair_sources), to_host(inputs.pair_targets)], axis=1)
    return [pairs[(to_host(weights) > 0) & (to_host(labels)[:, 0] == each)] for each in (1, 0)]


def same_inputs(first, second):
    return all(np.array_equal(to_host(a), to_host(b)) for a, b in zip(*map(keras.tree.flatten, (first, second))))  # noqa: B905


@given(SEEDS, st.sampled_from([7, 2_000]), st.sampled_from([1, 7, 97]))
def test_path_counts_agree_with_dense_products(seed, hub_degree, stride):
    edges = random_data(seed).graph.edges
    forward = np.zeros((NODES, NODES))
    forward[*edges.T] = 1
    np.fill_diagonal(forward, 0)
    joined = np.maximum(forward, forward.T)
    degrees, pairs = joined.sum(axis=1), np.argwhere(~np.eye(NODES, dtype=bool))[::stride]
    damped = joined / np.sqrt(np.maximum(degrees, 1)) * (degrees <= hub_degree)
    two = np.maximum(degrees, 2)
    expected = joined @ joined, joined / np.log(two) @ joined, joined / two @ joined, damped @ damped @ joined
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "HUB_DEGREE", hub_degree)
        found = paths.Paths(edges, NODES)
        np.testing.assert_allclose(found.counts(pairs), [each[*pairs.T] for each in expected], rtol=1e-5)
        directed = np.expm1(found.pair_features(pairs, directed=True)[:, -2:])
    np.testing.assert_allclose(directed.T, [(forward @ forward)[*way] for way in (pairs.T, pairs.T[::-1])], rtol=1e-5)


def test_sparse_features_are_compared_as_tf_idf():
    text = pytest.importorskip("sklearn.feature_extraction.text")
    words = scipy.sparse.random_array((20, 300), density=0.1, rng=0).tocsr()
    weighted, pairs = text.TfidfTransformer().fit_transform(words).toarray(), np.arange(20).reshape(10, 2)
    found = Similarity(words).pair_features(pairs, [])[:, 0]
    np.testing.assert_allclose((found / 3) ** 2, (weighted @ weighted.T)[*pairs.T], atol=1e-6)


def test_a_fitted_basis_weighs_later_words_as_tf_idf_does():
    text = pytest.importorskip("sklearn.feature_extraction.text")
    words = scipy.sparse.random_array((40, 300), density=0.1, rng=0).tocsr()
    weighted = text.TfidfTransformer().fit(words[:15]).transform(words).toarray()
    pairs, basis = np.arange(40).reshape(20, 2), SimilarityBasis.fit(words[:15])
    found = Similarity(words.toarray(), basis).pair_features(pairs, [])[:, 0]
    np.testing.assert_allclose((found / 3) ** 2, (weighted @ weighted.T)[*pairs.T], atol=1e-6)


@pytest.mark.parametrize("width", [5, 300])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_with_a_stored_basis_added_nodes_move_no_likeness(width, form):
    features = scipy.sparse.random_array((200, width), density=0.3, rng=0).toarray()
    first = Similarity(form(features[:150]))
    basis = SimilarityBasis.from_arrays(first.basis.arrays())
    for later in (features, scipy.sparse.csr_array(features)):
        np.testing.assert_allclose(Similarity(later, basis).reduced[:150], first.reduced, atol=1e-5)


def test_known_labels_by_hand():
    known = KnownLabels(np.array([[0, 1], [0, 2], [1, 0]]), np.float32([[3], [1], [np.nan]]), 3)
    given_mean, gotten_mean = known.node_features()[:, [0, 3]].T  # of the labels 1 and −1, and three of 0
    assert (given_mean.tolist(), gotten_mean.tolist()) == ([0, 0, 0], [0, 0.25, -0.25])
    assert known.pair_features(np.array([[2, 0], [1, 2]])).tolist() == [[0, 0, -1, 1], [0, 0, 0, 0]]


@given(SEEDS)
def test_an_edges_history_comes_from_strictly_earlier_edges(seed):
    edges, times = random_data(seed, 60).graph.edges % 8, np.random.default_rng(seed).integers(12, size=60)
    whole = history(edges, times, 8)
    for row, (u, v) in enumerate(edges):
        earlier = edges[times < times[row]]
        alone = history(np.vstack([earlier, [u, v]]), np.append(times[times < times[row]], times[row]), 8)[-1]
        np.testing.assert_array_equal(whole[row], alone)
        expected = [[u, v] in earlier.tolist(), [v, u] in earlier.tolist(), np.log1p((earlier[:, 0] == u).sum()) / 2]
        np.testing.assert_allclose(whole[row, :3], expected, rtol=1e-6)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=9), st.lists(st.integers(0, 5), min_size=1, max_size=30))
def test_ranks_count_ties_as_half(positives, negatives):
    ranks = np.array([1 + sum((other > own) + (other == own) / 2 for other in negatives) for own in positives])
    expected = pytest.approx({"mrr": np.mean(1 / ranks), "hits_at_10": np.mean(ranks <= 10)})
    assert link_ranking(positives, negatives) == expected
    assert link_ranking(positives, [negatives] * len(positives)) == expected


@pytest.mark.parametrize(
    ("name", "hard", "expected"),
    [("citeseer", False, (28.34, 27.61)), ("pubmed", False, (14.02, 15.63)), ("citeseer", True, (8.42, 10.84))],
)
def test_the_published_scores_of_common_neighbours_and_resource_allocation(name, hard, expected):
    if not (link_files.SOURCE.find(name) and link_files.planetoid.SOURCE.find(f"ind.{name}.y")):
        pytest.skip("GAT_DATA lacks the splits of links")
    data, negatives, hard_negatives = link_files.load_links(link_files.SOURCE.locate(name))
    edges, others = data.graph.edges, (hard_negatives if hard else negatives)["test"]
    known = paths.Paths(edges[data.edge_masks["train"]], data.graph.num_nodes)
    ours, theirs = known.counts(edges[data.edge_masks["test"]]), known.counts(others.reshape(-1, 2))
    found = [100 * link_ranking(ours[n], theirs[n].reshape(others.shape[:-1]))["mrr"] for n in (0, 2)]
    assert found == pytest.approx(expected, abs=0.011)


@given(SEEDS, st.booleans())
def test_a_step_sees_neither_its_own_links_nor_those_held_out(seed, directed):
    data = random_data(seed, node_types=np.arange(NODES) % 2)
    edges = data.graph.edges[data.graph.senders != data.graph.receivers]
    held_out = as_set(data.graph.edges[~data.edge_masks["train"]])
    batches, learned = LinkBatches(data, directed=directed, num_folds=3, seed=seed), set()
    for batch in batches:
        links, negatives = pairs_of(batch)
        seen, learned = as_set(messages(batch[0])), learned | as_set(links)
        assert seen == as_set(edges) - held_out - as_set(links)
        assert not as_set(negatives) & (seen | as_set(links))
        assert sorted((negatives % 2).tolist()) == sorted((links % 2).tolist() * 2)
        alone = paths.Paths(messages(batch[0]), NODES).pair_features(links, directed=False)
        np.testing.assert_array_equal(to_host(batch[0].pair_features)[: len(links), : alone.shape[1]], alone)
    assert learned == as_set(edges) - held_out
    assert len({str(keras.tree.map_structure(np.shape, batch)) for batch in batches}) == 1
    assert not as_set(batches.held_out("test")[1]) & as_set(edges)


@pytest.mark.parametrize("fanout", [None, [2]])
def test_training_does_not_depend_on_where_the_held_out_links_are(fanout):
    data = random_data()
    edges, is_train = data.graph.edges.copy(), data.edge_masks["train"]
    edges[is_train], edges[~is_train] = edges[is_train] % 30, edges[~is_train] % 10 + [0, 30]
    edges = edges[np.sort(np.unique(np.sort(edges), axis=0, return_index=True)[1])]
    masks = {"train": edges[:, 1] < 30, "test": edges[:, 1] >= 30}
    moved = np.where(masks["test"][:, None], edges + np.array([11, 0]), edges)
    first, second = (
        LinkBatches(GraphData(Graph.from_edges(each, NODES), data.features, edge_masks=masks), fanout=fanout)
        for each in (edges, moved)
    )
    assert same_inputs(first[0], second[0])


@given(SEEDS)
def test_by_time_a_step_sees_only_earlier_links(seed):
    data, times = random_data(seed), np.arange(150) // 3
    first_time = {
        frozenset(edge): time for edge, time in zip(data.graph.edges.tolist()[::-1], times[::-1], strict=True)
    }
    for batch in LinkBatches(data, times=times, directed=True, seed=seed):
        seen, links = (
            [first_time[each] for each in as_set(pairs)] for pairs in (messages(batch[0]), pairs_of(batch)[0])
        )
        assert max(seen) < min(links) <= max(links) < 30


def purchases_and_views(lead):
    """Returns 120 links, and a row of context for each and for 200 other pairs. It is `lead` earlier than its link."""
    random = np.random.default_rng(0)
    pairs, place = random.permutation(np.argwhere(np.tri(NODES, k=-1)))[:320], np.arange(440)
    masks = {"train": place < 90, "test": (place >= 90) & (place < 120)}
    data = GraphData(Graph.from_edges(np.vstack([pairs[:120], pairs[:, ::-1]]), NODES), edge_masks=masks)
    times = np.concatenate([np.arange(120), np.arange(120) - lead, np.full(200, -1)])
    return data, times, place >= 120


@pytest.mark.parametrize("lead", [500, 20, 0, -5])
def test_by_time_only_strictly_earlier_context_is_seen_with_its_link(lead):
    data, times, context = purchases_and_views(lead)
    batches, edges = LinkBatches(data, times=times, context=context), data.graph.edges
    links, others = edges[:120], as_set(edges[240:])
    assert as_set(batches.held_out()[0]) == as_set(links[90:])
    assert not as_set(batches.held_out()[1]) & as_set(links)
    assert bool(as_set(batches.held_out()[1]) & others) == (lead > 0)
    for batch in batches:
        own, negatives = pairs_of(batch)
        assert as_set(own) <= as_set(links[:90])
        assert not as_set(negatives) & as_set(own)
        assert bool(as_set(negatives) & others) == (lead > 0)
        if lead != 20:
            assert as_set(own) & as_set(messages(batch[0])) == (as_set(own) if lead > 0 else set())
    for row in (5, 95, 119, 300):
        ((inputs, _),) = batches.of_pairs(edges[[row]]).to_predict()
        copies = messages(inputs).tolist().count(edges[row].tolist())
        assert copies == (row >= 240 or (lead > 0 and row - lead <= 90))


def test_without_times_context_is_hidden_with_its_link():
    data, _, context = purchases_and_views(0)
    batches, edges, learned = LinkBatches(data, context=context), data.graph.edges, set()
    for batch in batches:
        own, negatives = pairs_of(batch)
        learned |= as_set(own)
        assert as_set(messages(batch[0])) == as_set(edges) - as_set(edges[90:120]) - as_set(own)
        assert not as_set(negatives) & as_set(messages(batch[0]))
    assert learned == as_set(edges[:90])
    for inputs, own in batches.of_pairs(edges[[5, 300]]).to_predict():
        assert not as_set(edges[[5, 300]][own]) & as_set(messages(inputs))


@pytest.mark.parametrize("timed", [False, True])
def test_context_that_repeats_no_link_is_like_a_row_in_no_mask(timed):
    data, times, context = purchases_and_views(0)
    rows = np.r_[240:300, :120, 280:440]
    masks = {name: mask[rows] for name, mask in data.edge_masks.items()}
    data = GraphData(Graph.from_edges(data.graph.edges[rows], NODES), edge_masks=masks)
    first, second = (LinkBatches(data, times=times[rows] if timed else None, context=c) for c in (None, context[rows]))
    assert same_inputs([list(first), first.held_out()], [list(second), second.held_out()])


@given(SEEDS, st.booleans(), st.sampled_from([8, NODES]))
def test_validation_and_test_share_no_negative(seed, directed, num_nodes):
    random, place = np.random.default_rng(seed), np.arange(3 * num_nodes)
    edges = random.permutation(np.argwhere(np.tri(num_nodes, k=-1)))[: len(place)]
    masks = {"train": place > 3, "validation": place < 2, "test": (place == 2) | (place == 3)}
    batches = LinkBatches(GraphData(Graph.from_edges(edges, num_nodes), edge_masks=masks), directed=directed, seed=seed)
    first, second = (batches.held_out(name)[1] for name in ("validation", "test"))
    assert not as_set(first) & as_set(second)
    assert not (as_set(first) | as_set(second)) & as_set(edges)
    assert len(first) == (100 if num_nodes == NODES else 2) <= len(second)


def test_the_share_of_negatives_counts_only_pairs_of_the_links_types():
    links, types = np.array([[0, 3], [4, 1], [0, 1]]), np.array([0, 0, 0, 1, 1, 1, 1])
    drawn = NonLinks(links, 7, types).for_scoring(links[:1], np.random.default_rng(0), False, most_share=0.5)
    assert len(drawn) == (3 * 4 - 2) // 2


@given(SEEDS, st.integers(1, 300), st.sampled_from([0.02, 0.5]), st.booleans())
def test_by_time_no_later_row_moves_an_earlier_ones_inputs(seed, count, held_out, directed):
    random = np.random.default_rng(seed)
    times, is_test = np.sort(random.integers(150, size=400)), random.random(400) < held_out
    edges = (random.random((400, 2)) * (5 + times[:, None] // 4)).astype(int)  # later rows bring new nodes
    labels, features = random.normal(size=400), random.normal(size=(50, 3))
    is_test[0], asked = False, np.unique([count - 1, *random.integers(count, size=3)])

    def inputs(count, num_nodes, asked):
        masks, graph = {"train": ~is_test[:count], "test": is_test[:count]}, Graph.from_edges(edges[:count], num_nodes)
        data = GraphData(graph, features[:num_nodes], edge_labels=labels[:count], edge_masks=masks)
        basis = SimilarityBasis.fit(features[:5])
        batches = EdgeLabelBatches(data, times=times[:count], directed=directed, similarity_basis=basis)
        for step, rows in batches.of_rows(asked).to_predict():
            seen, of_nodes = messages(step), to_host(step.node_statistics)
            of_view = [seen, to_host(step.edge_features)[: len(seen)], of_nodes[np.unique(seen)]]
            yield from ((row, [*of_view, to_host(step.pair_features)[place]]) for place, row in enumerate(rows))

    alone, among_later = dict(inputs(count, edges[:count].max() + 1, asked)), dict(inputs(400, 50, np.r_[asked, 399]))
    for row in asked:
        for first, second in zip(alone[row], among_later[row], strict=True):
            np.testing.assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("scattered", [0.0, 0.002, 0.3])
def test_by_time_few_folds_see_nearly_all_of_the_past(scattered):
    rows = np.arange(6_000)
    is_held_out = (np.random.default_rng(0).random(6_000) < scattered) | (rows >= 5_001)
    folds = FoldSplitter(rows, ~is_held_out, is_held_out, rows, 8).for_scoring(rows)
    earlier, pasts = np.cumsum(~is_held_out) - ~is_held_out, np.zeros(6_000)
    for fold in folds:
        pasts[fold.rows] = fold.past
    assert len(folds) <= 24 * np.log2(6_000)
    assert ((earlier * 7 / 8 <= pasts) & (pasts <= earlier)).all()
    assert (pasts == earlier)[is_held_out].all() == (scattered < 0.3)


def test_a_known_link_is_hidden_while_it_is_scored():
    data = dataclasses.replace(random_data(), edge_masks={})
    asked, places = np.vstack([data.graph.edges[:, ::-1], [[0, 1]]]), []
    for inputs, own in LinkBatches(data).of_pairs(asked).to_predict():
        assert not as_set(asked[own]) & as_set(messages(inputs))
        assert len(messages(inputs)) > 150
        places += own.tolist()
    assert sorted(places) == list(range(len(asked)))


@pytest.mark.parametrize(("timed", "directed"), [(False, False), (False, True), (True, False)])
def test_a_label_informs_only_the_edges_that_it_may(timed, directed):
    labels, times = np.random.default_rng(1).normal(size=150), np.arange(150) // 3
    data = random_data(edge_labels=labels)
    edges = data.graph.edges % 12  # so that many rows have twins
    options = {"times": times if timed else None, "directed": directed, "num_folds": 3}

    def inputs_by_row(labels):
        changed = dataclasses.replace(data, graph=Graph.from_edges(edges, NODES), edge_labels=labels)
        steps = EdgeLabelBatches(changed, **options).to_predict()
        return {row: inputs for inputs, rows in steps for row in rows}

    before = inputs_by_row(labels)
    assert sorted(before) == list(range(150))
    for row in (10, 50, 100, 140):
        after = inputs_by_row(labels + (np.arange(150) == row))
        informed = np.array([not same_inputs(before[each], after[each]) for each in range(150)])
        twins = (edges == edges[row]).all(axis=1) | ((edges[:, ::-1] == edges[row]).all(axis=1) & (not directed))
        assert not informed[times <= times[row] if timed else twins].any()
        assert informed.any() == data.edge_masks["train"][row]


@pytest.mark.parametrize("timed", [False, True])
def test_a_training_step_does_not_see_its_own_labels(timed):
    labels, times = np.arange(150.0), np.arange(150) // 3 if timed else None
    for index, (inputs, own, weights) in enumerate(EdgeLabelBatches(random_data(edge_labels=labels), times=times)):
        own = own[weights > 0]
        is_secret = labels >= own.min() // 3 * 3 if timed else np.isin(labels, own) | (labels >= 90)
        other = EdgeLabelBatches(random_data(edge_labels=np.where(is_secret, -7, labels)), times=times)
        assert own.max() < 90
        assert same_inputs(inputs, other[index][0])


def test_draws_repeat_and_follow_the_seed():
    batches, found = LinkBatches(random_data(), num_draws=2), []
    for seed, epoch in ((0, 0), (0, 1), (0, 2), (1, 0)):
        batches.seed = seed
        batches.set_epoch(epoch)
        found.append(batches[0])
    assert [same_inputs(found[0], each) for each in found[1:]] == [False, True, False]


@pytest.mark.backend
def test_links_are_learned_scored_alike_both_ways_and_saved(tmp_path):
    random = np.random.default_rng(0)
    cliques = np.array([(u, v) for u in range(60) for v in range(u) if u // 6 == v // 6])
    is_test = random.random(len(cliques)) < 0.15
    data = GraphData(Graph.from_edges(cliques, 60), edge_masks={"train": ~is_test, "test": is_test})
    links, model = LinkBatches(data, num_folds=3, num_draws=3), PairGAT(units=8, num_layers=1, dropout_rate=0.0)
    keras.utils.set_random_seed(0)
    model.compile(keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(links, epochs=6, verbose=0)
    assert model.rank_links(links)["mrr"] > 0.9

    pairs = np.concatenate(links.held_out())
    scores = model.predict(links.of_pairs(pairs))
    np.testing.assert_allclose(model.predict(links.of_pairs(pairs[:, ::-1])), scores, atol=1e-4)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded.predict(links.of_pairs(pairs)), scores, atol=1e-5)


@pytest.mark.backend
def test_sampling_every_neighbour_gives_the_whole_graphs_outputs():
    random = np.random.default_rng(0)
    of_edges = {"edge_features": random.normal(size=(150, 2)), "relations": np.arange(150) % 3}
    data = random_data(edge_labels=np.arange(150) % 3, node_types=np.arange(NODES) % 2, **of_edges)
    data = dataclasses.replace(data, features=scipy.sparse.csr_array(data.features))
    whole, sampled = (EdgeLabelBatches(data, num_folds=2, **each) for each in ({}, {"fanout": [-1], "batch_size": 25}))
    model = PairGAT(3, units=4, num_layers=1)
    model.build_for(whole)
    outputs = model.predict(whole)
    assert outputs.shape == (150, 3)
    np.testing.assert_allclose(model.predict(sampled), outputs, atol=1e-4)
    np.testing.assert_allclose(model.embed(sampled), model.embed(whole), atol=1e-4)
    named = EdgeLabelBatches(data, num_folds=2, mask="test")
    np.testing.assert_allclose(model.predict(named), outputs[data.edge_masks["test"]], atol=1e-4)


@pytest.mark.parametrize("most", [0, 10**6])
def test_the_best_new_links_of_each_node(monkeypatch, most):
    """Resource allocation is one of the rules that list candidates, so the list must hold its best."""
    monkeypatch.setattr(candidates, "MAX_ALL_PAIRS", most)
    monkeypatch.setattr(candidates, "LEAST_LISTED", 20)
    monkeypatch.setattr(candidates, "PAIRS_AT_ONCE", (2_000, 2_000))
    edges = np.random.default_rng(0).integers(200, size=(400, 2))
    known, sizes = paths.Paths(edges, 200), []

    def score(pairs):
        sizes.append(len(pairs))
        return known.counts(pairs).resource_allocation

    pairs, scores = candidates.Candidates(edges, known, np.zeros(200, int), False, None).best(2, score)
    joined = known.adjacency.toarray()
    every = np.where(joined + np.eye(200), -1, joined / np.maximum(joined.sum(axis=1), 2) @ joined)
    assert pairs[:, 0].tolist() == np.arange(200).repeat(2).tolist()
    np.testing.assert_allclose(scores.reshape(200, 2), -np.sort(-every)[:, :2], rtol=1e-5)
    np.testing.assert_allclose(every[*pairs.T], scores, rtol=1e-5)
    assert max(sizes) <= 2_200
    assert (sum(sizes) < 20_000) == (most == 0)


@pytest.mark.parametrize("directed", [False, True])
def test_the_strongest_paths_agree_with_dense_products(monkeypatch, directed):
    monkeypatch.setattr(paths, "HUB_DEGREE", 10)
    edges, is_partner = random_data().graph.edges, np.arange(NODES) % 4 > 0
    known, links = paths.Paths(edges, NODES), paths.ones_at(edges if directed else np.r_[edges, edges[:, ::-1]], NODES)
    joined = known.adjacency.toarray()
    damped = joined / np.sqrt(np.maximum(joined.sum(axis=1), 1)) * (joined.sum(axis=1) <= 10)
    two, is_new = damped @ damped, is_partner & (links.toarray() + np.eye(NODES) == 0)
    for source in range(NODES):
        found = known.strongest(np.array([source]), 5, links, is_partner)[:, 1]
        strength = two[source] * is_new[source]
        expected = np.sort(strength[strength > 0])[-5:]
        np.testing.assert_allclose(np.sort(strength[found[: len(expected)]]), expected, rtol=1e-5)
        sixth, fifth = np.sort(two[source])[-6:-4]
        if fifth - sixth > 1e-6:  # or else a tie decides the way onward
            strength = (two[source] * (two[source] >= fifth)) @ damped * is_new[source]
            rest = np.sort(strength[strength > 0])[-5:]
            np.testing.assert_allclose(np.sort(strength[found[len(expected) :]]), rest, rtol=1e-5)


@pytest.mark.parametrize("most", [0, 10**6])
def test_some_sources_get_what_they_get_among_all(monkeypatch, most):
    monkeypatch.setattr(candidates, "MAX_ALL_TARGETS", most)
    monkeypatch.setattr(candidates, "MAX_ALL_PAIRS", most)
    monkeypatch.setattr(candidates, "PAIRS_AT_ONCE", (2_000, 2_000))
    random, types, finished = np.random.default_rng(0), np.arange(450) % 3, []
    edges = 3 * random.integers(150, size=(600, 2)) + [0, 1]  # the third type has no links
    known = paths.Paths(edges, 450)
    search = candidates.Candidates(edges, known, types, False, random.normal(size=(450, 4)))

    def score(pairs):
        return known.counts(pairs).three_steps

    pairs, scores = search.best(3, score, progress=finished.append)
    assert (sum(finished), len(finished) > 2) == (150, True)
    assert (types[pairs] == [0, 1]).all()
    assert not as_set(pairs) & as_set(edges)
    own = np.isin(pairs[:, 0], [3, 6, 300])
    assert same_inputs(search.best(3, score, sources=[300, 6, 2, 3, 4, 6]), (pairs[own], scores[own]))
    assert [each.shape for each in search.best(3, score, sources=[])] == [(0, 2), (0,)]
    with pytest.raises(InputError, match="from 0 to 449"):
        search.best(3, score, sources=[450])


def compiled(model):
    model.compile("sgd", "mse")
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LinkBatches(random_data(), times=-np.arange(150)), "earlier than"),
        (lambda: LinkBatches(random_data(), times=[1]), "one for each edge"),
        (lambda: LinkBatches(random_data(), context=np.arange(150)), "150 booleans"),
        (lambda: LinkBatches(random_data(), similarity_basis=SimilarityBasis.fit(np.eye(2))), "fitted on 2 features"),
        (lambda: SimilarityBasis.from_arrays({}), "not those of"),
        (lambda: SimilarityBasis.fit(np.zeros((0, 2))), "at least one node"),
        (lambda: LinkBatches(random_data(), fanout=[0]), "fanout"),
        (lambda: LinkBatches(random_data()).of_pairs([[0, NODES]]), "does not exist"),
        (lambda: LinkBatches(GraphData(Graph.from_edges([[0, 0]], 1))), "No link is left"),
        (lambda: EdgeLabelBatches(random_data()), "edge_labels"),
        (lambda: PairGAT().predict(LinkBatches(random_data())), "of_pairs"),
        (lambda: compiled(PairGAT()).fit(random_data()), "LinkBatches"),
        (lambda: PairGAT(head="graph"), "head of its own"),
        (lambda: link_ranking([1.0], [np.nan]), "NaN"),
        (lambda: link_ranking([1.0], [[1.0], [2.0]]), "shapes"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
