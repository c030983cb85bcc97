"""Models with a row for each graph, and layers on many signals."""

import keras
import numpy as np
import pytest
import scipy.special

from gat import Batch, Graph, layers, losses
from gat.batching import GraphBatches
from gat.errors import InputError
from gat.models import GraphAttentionNetworkInductive, GraphModel
from tests.helpers import BACKEND, assert_close, graph_data, host, normal, padded_batches, random_edges

pytestmark = pytest.mark.backend

GRAPHS = [(normal(size, 3) - 2, random_edges(size, 2 * size) if size else []) for size in (4, 0, 7, 2, 5)]
POOLS = {
    "SumPooling": lambda x, _: x.sum(axis=0),
    "MeanPooling": lambda x, _: x.mean(axis=0),
    "MaxPooling": lambda x, _: x.max(axis=0),
    "AttentionPooling": lambda x, layer: scipy.special.softmax(x @ host(layer.gate)[:, 0]) @ x,
}


@keras.saving.register_keras_serializable(package="tests")
class Pooled(GraphModel):
    def __init__(self, kind, **kwargs):
        super().__init__(**kwargs)
        self.kind, self.dense, self.pool = kind, keras.layers.Dense(3, bias_initializer="ones"), getattr(layers, kind)()

    def call(self, inputs):
        return self.pool((self.dense(inputs[0]), inputs[1]))

    def get_config(self):
        return super().get_config() | {"kind": self.kind}


def labelled(labels):
    return [graph_data(*graph, graph_labels=own) for graph, own in zip(GRAPHS, labels, strict=True)]


@pytest.mark.parametrize("kind", POOLS)
def test_pooling_ignores_padding_trains_and_saves(kind, tmp_path):
    model, labels = Pooled(kind), normal(5, 3)
    batches = padded_batches(labelled(labels), 3)
    model.compile("sgd", "mse")
    model.fit(batches, verbose=0)
    expected = np.array([POOLS[kind](host(model.dense(x)), model.pool) if len(x) else np.zeros(3) for x, _ in GRAPHS])
    assert_close(model.predict(batches), expected)
    assert model.evaluate(batches, verbose=0) == pytest.approx(np.square(expected - labels).mean(), rel=1e-5)
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(GRAPHS[2]), expected[2:3])


def test_the_scaled_error_of_pooled_rows_is_over_the_batch():
    model, labels = Pooled("SumPooling"), normal(5, 3)
    model.compile("sgd", losses.MeanAbsoluteScaledError())
    batches = GraphBatches(labelled(labels), 6)
    errors = np.abs(model.predict(batches) - labels).sum(axis=0) / np.abs(labels - labels.mean(axis=0)).sum(axis=0)
    assert model.evaluate(batches, verbose=0) == pytest.approx(errors.mean(), rel=1e-5)


def test_without_labels_the_models_own_rows_tell_its_level():
    assert Pooled("SumPooling").predict(GraphBatches([graph_data(*each) for each in GRAPHS], 5)).shape == (5, 3)


def test_many_signals_equal_one_at_a_time(implementation, tmp_path):
    graph, x = Graph.from_edges(random_edges(6, 12), 6), normal(5, 6, 3)
    given = {"edge_weights": normal(12), "edge_features": normal(12, 2)}
    inner = layers.MultiHeadGraphAttention(4, 2, attention_dropout=0.5, implementation=implementation)
    model = keras.Sequential([keras.Input((6, 3)), layers.FixedGraph(inner, graph, given)])
    model.compile("sgd", "mse")
    model.fit(x, normal(5, 6, 8), batch_size=3, verbose=0)
    expected = np.stack([host(inner((signal, graph), **given)) for signal in x])
    assert np.abs(host(model(x, training=True)) - expected).max() > 0.01
    assert_close(inner((x, graph), **given), expected)
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(x), expected)
    with pytest.raises(InputError, match="got no `edge_features`"):
        inner((x, graph))


@pytest.mark.skipif(BACKEND == "torch", reason="Keras writes a SavedModel from JAX and TensorFlow")
def test_an_exported_model_serves_other_graphs_without_python(tmp_path):
    tf = pytest.importorskip("tensorflow", reason="needs the `tensorflow` extra")
    model = GraphAttentionNetworkInductive(2, units_per_head=4, num_heads=2, num_layers=1)
    model(Batch(*GRAPHS[0], positions=normal(4, 2)))
    model.export(tmp_path / "served", verbose=False)
    inputs = Batch(*GRAPHS[2], positions=normal(7, 2))
    served = tf.saved_model.load(tmp_path / "served")
    assert_close(served.serve(tuple(inputs)).numpy(), model(inputs))
    assert b"PyFunc" not in (tmp_path / "served" / "saved_model.pb").read_bytes()
