"""Padded batches: padding changes nothing, and there are few shapes."""

import dataclasses

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gat import Graph, GraphData
from gat.batching import GraphBatches
from gat.batching.thinned import ThinnedBatches
from gat.losses import MeanAbsoluteScaledError
from gat.metrics import MicroF1
from gat.models import GraphAttentionNetworkInductive
from tests.helpers import BACKEND, assert_close, graph_data, host, normal, padded_batches, random_edges

pytestmark = pytest.mark.backend


def unlabelled(nodes, edges):
    return graph_data(normal(nodes, 3), random_edges(nodes, edges), positions=normal(nodes, 2))


def labelled(graphs, labels):
    return [dataclasses.replace(data, labels=own) for data, own in zip(graphs, labels, strict=True)]


SIZES = [(4, 9), (9, 0), (6, 20), (3, 4), (7, 11)]
GRAPHS = [unlabelled(nodes, edges) for nodes, edges in SIZES]
LABELS = [(normal(nodes, 4) > 0).astype("float32") for nodes, _ in SIZES]


def new_model(loss, **options):
    keras.utils.set_random_seed(0)
    model = GraphAttentionNetworkInductive(4, units_per_head=2, num_heads=2, num_layers=1, **options)
    model(GRAPHS[0])
    model.compile(keras.optimizers.SGD(0.1), loss, metrics=[MicroF1(), MeanAbsoluteScaledError(name="mase")])
    return model


def test_predictions_come_per_graph_in_order(implementation):
    model = new_model("mse", implementation=implementation)
    predictions = model.predict(padded_batches(GRAPHS, 2, shuffle=True))
    for actual, inputs in zip(predictions, GRAPHS, strict=True):
        assert_close(actual, model(inputs))


@pytest.mark.parametrize("batch_size", [1, 3])
def test_scores_equal_those_computed_by_hand(batch_size):
    model = new_model("mse")
    outputs = [host(model(inputs)) for inputs in GRAPHS]
    y, logits = np.concatenate(LABELS), np.concatenate(outputs)
    targets = [normal(len(each), 4, seed=5) for each in LABELS]
    errors = [(abs(t - out).sum(0) / abs(t - t.mean(0)).sum(0)).mean() for t, out in zip(targets, outputs, strict=True)]

    def evaluate(labels):
        return model.evaluate(padded_batches(labelled(GRAPHS, labels), batch_size), verbose=0, return_dict=True)

    scores = evaluate(LABELS)
    assert scores["loss"] == pytest.approx(((y - logits) ** 2).mean(), rel=1e-5)
    assert scores["micro_f1"] == pytest.approx(2 * (y * (logits > 0)).sum() / (y.sum() + (logits > 0).sum()))
    assert evaluate(targets)["mase"] == pytest.approx(np.mean(errors), rel=1e-5)


@pytest.mark.parametrize("loss", ["mse", MeanAbsoluteScaledError()], ids=["mse", "mase"])
def test_padding_changes_no_gradient(implementation, loss):
    targets = [normal(nodes, 4) for nodes, _ in SIZES[:3]]
    padded, plain = (new_model(loss, implementation=implementation) for _ in range(2))
    padded.fit(padded_batches(labelled(GRAPHS[:3], targets), shuffle=False), verbose=0)
    for inputs, labels in zip(GRAPHS, targets, strict=False):
        plain.fit(inputs, labels, verbose=0)
    for actual, expected in zip(padded.get_weights(), plain.get_weights(), strict=True):
        assert_close(actual, expected)


@given(st.lists(st.tuples(st.integers(2, 30), st.integers(0, 60)), min_size=1, max_size=12), st.integers(1, 4))
def test_every_epoch_holds_every_graph_once_in_at_most_four_shapes(sizes, batch_size):
    graphs = [
        graph_data(np.full((nodes, 1), i + 1.0), random_edges(nodes, edges)) for i, (nodes, edges) in enumerate(sizes)
    ]
    batches, shapes = GraphBatches(graphs, batch_size=batch_size, shuffle=True), set()
    for _ in range(3):
        seen = []
        for index in range(len(batches)):
            ((x, graph),) = batches[index]
            graph = Graph(*(host(field).astype(int) for field in graph))
            real = graph.incoming_starts[-1]
            indexed = Graph.from_edges(graph.edges[:real], len(x))
            for name in ("incoming", "incoming_starts", "outgoing", "outgoing_starts"):
                expected = getattr(indexed, name)
                np.testing.assert_array_equal(getattr(graph, name)[: len(expected)], expected)
            seen += host(x)[graph.senders[:real], 0].tolist()
            shapes.add((len(x), graph.num_edges))
        assert sorted(seen) == [i + 1 for i, (_, edges) in enumerate(sizes) for _ in range(edges)]
        batches.on_epoch_end()
    assert len(shapes) <= 4


@pytest.mark.skipif(BACKEND != "jax", reason="only JAX compiles for each shape by default")
def test_the_training_step_is_traced_once_for_each_shape():
    graphs = [unlabelled(nodes, 3 * nodes) for nodes in range(3, 23)]
    model, traces = new_model("mse"), []
    step = model.train_step
    model.train_step = lambda *given: traces.append(1) or step(*given)
    labels = [normal(data.graph.num_nodes, 4) for data in graphs]
    model.fit(GraphBatches(labelled(graphs, labels), batch_size=2, shuffle=True), epochs=5, verbose=0)
    assert 1 <= len(traces) <= 4


@pytest.mark.parametrize(
    ("graphs", "options", "message"),
    [
        ([], {}, "no graphs"),
        ([(normal(2, 3), [[0, 1]])], {}, "Make each graph a `GraphData`"),
        (GRAPHS, {"batch_size": LABELS[:1]}, "with its own `labels`"),
        (GRAPHS, {"sample_weights": LABELS[1:]}, "each of the 5 graphs"),
        (labelled(GRAPHS[:2], LABELS[:2]), {"sample_weights": LABELS[1:3]}, "Graph 0: .* a row per node"),
        ([GRAPHS[0], dataclasses.replace(GRAPHS[1], features=None)], {}, "Graph 1: .* no node features"),
        ([GRAPHS[0], dataclasses.replace(GRAPHS[1], positions=None)], {}, "Graph 1 has other inputs"),
    ],
)
def test_bad_input_names_the_graph(graphs, options, message):
    with pytest.raises(ValueError, match=message):
        GraphBatches(graphs, **options)[0]


class TestThinning:
    NODES = 40

    def batches(self, **options):
        complete = np.argwhere(np.ones((self.NODES, self.NODES)))
        data = GraphData(Graph.from_edges(complete, self.NODES), normal(self.NODES, 3), labels=normal(self.NODES, 4))
        return ThinnedBatches([data] * 2, 0.25, **options)

    def adjacency(self, batches, index=0):
        graph = batches[index][0][1]
        edges, count = host(graph.edges).astype(int), int(host(graph.incoming_starts)[-1])
        matrix = np.zeros((self.NODES, self.NODES), int)
        np.add.at(matrix, tuple(edges[:count].T), 1)
        return matrix

    def test_a_share_of_the_links_goes_and_the_loops_stay(self):
        matrix = self.adjacency(self.batches())
        assert (matrix == matrix.T).all() and (matrix.diagonal() == 1).all()
        assert matrix[np.triu_indices(self.NODES, 1)].mean() == pytest.approx(0.75, abs=0.05)

    def test_the_draw_follows_the_seed_the_epoch_and_the_graph(self):
        batches = self.batches()
        draws = [self.adjacency(batches), self.adjacency(batches, 1), self.adjacency(self.batches(seed=1))]
        batches.set_epoch(1)
        draws.append(self.adjacency(batches))
        assert len({each.tobytes() for each in draws}) == 4
        batches.set_epoch(0)
        assert (self.adjacency(batches) == draws[0]).all()

    def test_a_model_sees_just_the_edges_that_stay(self, implementation):
        batches = self.batches()
        model = GraphAttentionNetworkInductive(4, units_per_head=2, num_layers=1, implementation=implementation)
        inputs = batches[0][0]
        assert_close(model(inputs), model((inputs[0], np.argwhere(self.adjacency(batches)))))
