"""The graph as of a moment: what a question may see, and ranks among all targets."""

import dataclasses

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gat import Graph, GraphData
from gat.batching import EventBatches
from gat.errors import InputError
from gat.models import PairGAT
from gat.pairs.ledger import RATES
from gat.pairs.ranking import list_scores, rank_scores
from tests.helpers import randomize

NODES, SEEDS = 9, st.integers(0, 9999)


def stream(seed, count=60):
    """Returns edges, times with many ties, and labels."""
    random = np.random.default_rng(seed)
    return random.integers(NODES, size=(count, 2)), random.integers(count // 3, size=count), random.normal(size=count)


def batches_of(edges, times, labels=None, **options):
    data = GraphData(Graph.from_edges(edges, NODES), edge_labels=None if labels is None else labels[:, None])
    return EventBatches(data, times, **options)


def inputs_of(batches, rows):
    """Returns all that a model is given for these edges."""
    asked = batches.log.questions(rows)
    return keras.tree.flatten(batches.step(asked, batches.pair_arrays(asked, rows)).inputs)


@given(SEEDS, st.sampled_from([None, 0, 3]), st.integers(1, 19))
def test_nothing_at_or_after_a_time_moves_the_inputs_at_that_time(seed, delay, time):
    """The row that is asked about may change its own label, and so may any whose label is still on its way."""
    (edges, times, labels), others = stream(seed), stream(seed + 1, 90)
    times[0], is_later = time, others[1] >= time
    kept = np.append(0, np.flatnonzero(times < time))
    changed = np.where(times + (delay or 0) >= time, -labels, labels)
    second = [
        np.concatenate([own[kept], more[is_later]]) for own, more in zip((edges, times, changed), others, strict=True)
    ]
    options, count = {"fanout": (3, 2), "label_delay": delay or 0}, 2 if delay is None else 3
    before, after = (batches_of(*each[:count], **options) for each in ((edges, times, labels), second))
    for one, other in zip(inputs_of(before, np.array([0])), inputs_of(after, np.array([0])), strict=True):
        np.testing.assert_array_equal(one, other)


def test_an_earlier_label_counts_once_it_has_arrived():
    edges, times = np.array([[0, 1], [2, 1]]), np.array([0, 5])

    def moves(delay):
        one, other = (batches_of(edges, times, np.array([first, 1.0]), label_delay=delay) for first in (-1, 1))
        return not all(map(np.array_equal, inputs_of(one, np.array([1])), inputs_of(other, np.array([1]))))

    assert [moves(delay) for delay in (0, 4.9, 5, 6)] == [True, True, False, False]


@given(SEEDS)
def test_a_pairs_fading_counts_are_the_sums_over_its_earlier_events(seed):
    edges, times, _ = stream(seed)
    moments, log = (times[:, None] > times).sum(axis=1), batches_of(edges, times).log
    found = log.pair_features(log.questions(np.arange(len(edges))))["pair"][:, : 2 * len(RATES)]
    weights = (times[:, None] > times) * np.exp(-RATES[:, None, None] * (moments[:, None] - moments))
    sums = [(weights * (edges[:, None] == way).all(axis=2)).sum(axis=2) for way in (edges, edges[:, ::-1])]
    np.testing.assert_allclose(found, np.log1p(np.transpose(sums, (2, 1, 0)).reshape(len(edges), -1)) / 2, atol=1e-5)


@given(SEEDS)
def test_the_ranks_of_recency_are_those_of_the_protocol(seed):
    (edges, times, _), expected = stream(seed), []
    for (source, target), time in zip(edges.tolist(), times, strict=True):
        past, past_times = edges[times < time], times[times < time]

        def latest(is_chosen, past_times=past_times):
            return past_times[is_chosen].max(initial=-1)

        own = [latest((past == [source, node]).all(axis=1)) for node in range(NODES)]
        scores = {
            node: (own[node] >= 0, own[node] if own[node] >= 0 else latest(past[:, 1] == node)) for node in past.ravel()
        }
        scores = {node: score for node, score in scores.items() if node != source or score[0]}
        others = [scores[node] for node in scores.keys() - set(edges[(times == time) & (edges[:, 0] == source), 1])]
        mine = scores.get(target)
        expected.append(1 + sum((each > mine) + (each == mine) / 2 for each in others) if mine else np.inf)

    batches = batches_of(edges, times)
    ranks = batches.all_targets(np.arange(len(edges))).ranks(lambda asked: [batches.to_rank.rules(asked)["recency"]])
    np.testing.assert_array_equal(ranks[0], expected)


def test_the_weights_of_drawn_targets_stand_for_all_the_wrong_ones():
    random = np.random.default_rng(0)
    edges = np.column_stack([random.integers(60, size=900), random.zipf(1.3, 900) % 60])
    targets = EventBatches(GraphData(Graph.from_edges(edges, 60)), np.arange(900)).to_rank
    drawn = targets.drawn(np.tile([*edges[-1], 899], (4000, 1)), random)
    totals = np.bincount(drawn.asked[~drawn.is_true, 1], drawn.weights[~drawn.is_true], 60) / 4000
    np.testing.assert_allclose(np.delete(totals, edges[-1]), 1, atol=0.15)
    assert totals[edges[-1, 1]] == 0


def test_the_scores_of_ranks_and_of_lists():
    assert rank_scores(np.array([1, 2, 20, np.inf])) == {"mrr": 1.55 / 4, "hits_at_10": 0.5}
    recall, ndcg = list_scores(np.array([1, 11, 3]), np.array([7, 7, 9]))
    assert (recall, ndcg) == pytest.approx((0.75, (1 / (1 + 1 / np.log2(3)) + 0.5) / 2))


@pytest.mark.backend
def test_a_prediction_is_the_same_alone_and_among_others():
    edges, times, labels = stream(0)
    batches, model = batches_of(edges, times, labels, fanout=(3, 2)), PairGAT(units=4, num_layers=2)
    model.build_for(batches)
    randomize(model)
    together = model.predict(batches, verbose=0)
    alone = [model.predict(batches.of_rows([row]), verbose=0)[0] for row in (3, 17, 40)]
    np.testing.assert_allclose(alone, together[[3, 17, 40]], rtol=1e-4, atol=1e-4)


def test_mistakes_are_named():
    edges, times, labels = stream(0)
    data = GraphData(Graph.from_edges(edges, NODES))
    overlapping = dataclasses.replace(data, edge_masks={"train": labels > 0, "test": labels <= 0})
    for message, make in {
        "Split the `edge_masks` by time": lambda: EventBatches(overlapping, times),
        "none missing": lambda: EventBatches(data, np.where(labels > 1, np.nan, times)),
        "needs `edge_labels`": lambda: EventBatches(data, times, label_delay=2),
        "timedelta64": lambda: batches_of(edges, times.astype("M8[D]"), labels, label_delay=2),
        "must be dates if": lambda: EventBatches(data, times).of_pairs([[0, 1]], np.datetime64("2024")),
    }.items():
        with pytest.raises(InputError, match=message):
            make()
