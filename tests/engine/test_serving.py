"""Predicting on one graph after another, and from several threads."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import scipy.sparse
from keras import ops

from gat import Graph, GraphData, layers
from gat.models import GAT, GraphModel
from tests.helpers import BACKEND, assert_close, normal, random_edges

pytestmark = pytest.mark.backend


def graph(nodes, degree=3):
    edges = random_edges(nodes, degree * nodes)
    fields = {"edge_features": normal(len(edges), 2), "graph_features": normal(2, seed=nodes)}
    return GraphData(Graph.from_edges(edges, nodes), normal(nodes, 3), **fields)


class Own(GraphModel):
    def __init__(self, last=lambda x: x):
        super().__init__()
        self.attention, self.last = layers.MultiHeadGraphAttention(2, 1), last

    def call(self, batch):
        return self.last(self.attention(batch))


@pytest.mark.skipif(BACKEND != "jax", reason="only JAX compiles for each shape by default")
@pytest.mark.parametrize("new_model", [lambda: GAT(2, 4, 1, 1), Own], ids=["ours", "a subclass"])
@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: [data, data]], ids=["alone", "in a list"])
def test_a_hundred_graphs_of_many_sizes_compile_at_most_ten_times(new_model, wrap, caplog):
    import jax

    random, model = np.random.default_rng(0), new_model()
    graphs = [graph(nodes, random.integers(2, 12)) for nodes in random.integers(50, 601, 100)]
    model.build_for(graphs[0])
    with jax.log_compiles():
        for data in graphs:
            model.predict(wrap(data))
    assert 1 <= caplog.text.count("Finished XLA compilation") <= 10


@pytest.mark.parametrize("head", ["node", "edge", "graph"])
def test_a_graph_of_a_new_size_gets_its_own_rows(head):
    model, data = GAT(2, 4, 1, 1, head=head), graph(9)
    model.predict(graph(5))
    expected = model.predict_on_batch(data)
    assert_close(model.predict(data), expected)
    assert_close(model.predict(dataclasses.replace(data, features=scipy.sparse.csr_array(data.features))), expected)
    assert_close(np.reshape(model.predict([data]), expected.shape), expected)


@pytest.mark.parametrize(
    "last",
    [
        lambda x: ops.ones(2),
        lambda x: x - ops.mean(x, axis=0),
        lambda x: ops.matmul(x, ops.transpose(x)),
        lambda x: ops.reshape(x, (-1, 3, 2)),
    ],
    ids=["two numbers", "a mean of all nodes", "a row and a column for each", "in threes"],
)
def test_a_model_that_padding_would_change_gets_none(last):
    model = Own(last)
    for nodes in (6, 9, 12):
        assert_close(model.predict(graph(nodes)), model.predict_on_batch(graph(nodes)))


def test_a_model_that_sees_the_padded_edges_gets_none_whatever_graph_it_is_tried_on():
    class ByHighestDegree(GraphModel):
        def call(self, batch):
            degrees = ops.segment_sum(ops.ones_like(batch.graph.senders), batch.graph.receivers, batch.graph.num_nodes)
            return batch.features / ops.cast(ops.max(degrees) + 1, "float32")

    model = ByHighestDegree()
    for data in (graph(5), graph(4, degree=0), graph(30, degree=20), graph(9)):
        assert_close(model.predict(data), model.predict_on_batch(data))


def test_four_threads_share_a_model_that_is_not_built_yet():
    model, graphs = GAT(2, 4, 1, 1), [graph(nodes) for nodes in range(5, 9)] * 10

    def serve(data):
        outputs = model.predict(data)
        assert model.get_weights()
        return outputs

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(serve, graphs))
    for actual, data in zip(results, graphs[:4] * 10, strict=True):
        assert_close(actual, model.predict_on_batch(data))


def test_predictions_follow_the_weights_when_other_layers_are_frozen():
    model, data = GAT(2, 4, 2, 1, dropout_rate=0), graph(5)
    model.build_for(data)
    expected = model(data)
    for frozen in model.blocks:
        for block in model.blocks:
            block.trainable = block is not frozen
        assert_close(model.predict(data), expected)


def test_callbacks_hear_of_each_batch():
    class Listening(keras.callbacks.Callback):
        def on_predict_batch_end(self, batch, logs=None):
            heard.append(batch)

    heard = []
    GAT(2, 4, 1, 1).predict([graph(5)] * 5, batch_size=2, callbacks=[Listening()], verbose=1)
    assert heard == [0, 1, 2]
