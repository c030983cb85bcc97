"""What is saved or exported comes back as it was."""

import keras
import numpy as np
import pytest

from gat import Batch, layers
from gat.models import GAT, GraphAttentionNetworkInductive, GraphAttentionNetworkTransductive, GraphModel
from tests.helpers import BACKEND, assert_close, host, normal, python, random_edges

pytestmark = pytest.mark.backend

INPUTS = normal(5, 3), random_edges(5, 8)


@keras.saving.register_keras_serializable(package="tests")
class WithoutConfig(GraphModel):
    def __init__(self, widths, activation="tanh", last=None):
        super().__init__()
        self.steps = [layers.GCN(width, activation=activation) for width in widths]
        self.last = last

    def call(self, inputs):
        x, graph = inputs
        for step in self.steps:
            x = step((x, graph))
        return self.last(x)


@keras.saving.register_keras_serializable(package="tests")
class OfOurs(GraphAttentionNetworkTransductive):
    def __init__(self, shift=0.0, **kwargs):
        super().__init__(2, num_heads=2, **kwargs)
        self.shift = shift

    def call(self, inputs, training=None):
        x, graph = inputs
        return super().call((x + self.shift, graph), training)


@keras.saving.register_keras_serializable(package="tests")
class WithConfig(GraphAttentionNetworkTransductive):
    def __init__(self, output_dim, scale, **kwargs):
        super().__init__(output_dim, **kwargs)
        self.scale = scale

    def call(self, inputs, training=None):
        return self.scale * super().call(inputs, training)

    def get_config(self):
        return super().get_config() | {"scale": self.scale}


@pytest.mark.parametrize(
    "new_model",
    [
        lambda: WithoutConfig((3, 2), activation="relu", last=keras.layers.Dense(2, "sigmoid")),
        lambda: OfOurs(2.0, activation=keras.activations.sigmoid),
        lambda: WithConfig(2, 3.0, activation="relu"),
    ],
    ids=["no config", "a subclass of ours", "its own config"],
)
def test_a_subclass_comes_back_with_its_arguments(new_model, tmp_path):
    expected = (model := new_model())(INPUTS)
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(INPUTS), expected)


@pytest.mark.parametrize("kind", [GAT, GraphAttentionNetworkInductive])
def test_frozen_layers_stay_frozen_and_the_optimizer_keeps_its_state(kind, tmp_path):
    model = kind(2, num_layers=2, num_heads=1)
    model.build_for(INPUTS)
    model.blocks[0].trainable = False
    model.blocks[0].attention_norm.trainable = True
    model.compile("adam", "mse", metrics=["mae"], weighted_metrics=["mae"])
    model.fit(INPUTS, normal(5, 2), verbose=0)
    model.save(tmp_path / "model.keras")
    opened = keras.saving.load_model(tmp_path / "model.keras")
    assert [each.trainable for each in opened.weights] == [each.trainable for each in model.weights]
    for actual, expected in zip(opened.optimizer.variables, model.optimizer.variables, strict=True):
        assert_close(actual, expected)
    assert opened.get_compile_config() == model.get_compile_config()


def test_a_frozen_part_of_a_block_stays_frozen_in_a_functional_model(tmp_path):
    inputs, block = (keras.Input((3,)), keras.Input((2,), dtype="int32")), layers.ResidualBlock(3, 1)
    model = keras.Model(inputs, block(inputs))
    block.attention.trainable = False
    model.save(tmp_path / "model.keras")
    assert len(keras.saving.load_model(tmp_path / "model.keras").trainable_weights) == 2  # those of the normalisation


class WithEdgeFeatures(GraphModel):
    def __init__(self):
        super().__init__()
        self.attention = layers.MultiHeadGraphAttention(2, 2)

    def call(self, inputs):
        x, graph, of_edges, of_nodes = inputs
        return self.attention((x + of_nodes, graph), edge_features=of_edges)


SERVE = """
import sys, numpy as np, tensorflow as tf
for folder in sys.argv[1:]:
    *inputs, expected = np.load(folder + ".npz").values()
    served = tf.saved_model.load(folder)
    np.testing.assert_allclose(served.serve(tuple(inputs)), expected, atol=1e-4)
assert "gat" not in sys.modules
"""


@pytest.mark.skipif(BACKEND == "torch", reason="a SavedModel needs JAX or TensorFlow")
def test_an_export_serves_graphs_of_other_sizes_in_a_new_process(tmp_path):
    pytest.importorskip("tensorflow", reason="needs the `tensorflow` extra")

    def cases(nodes, count):
        x, edges, of_edges = normal(nodes, 3), random_edges(nodes, count), normal(count, 2)
        return [
            Batch(x, edges, edge_features=of_edges, graph_features=normal(1, 2)),
            Batch(x, edges, of_edges=of_edges, of_nodes=normal(nodes, 3, seed=1)),
            (x, edges, of_edges),
        ]

    inputs = keras.Input((3,)), keras.Input((2,), dtype="int32"), keras.Input((2,))
    functional = GraphModel(inputs, layers.MultiHeadGraphAttention(2, 2)(inputs[:2], edge_features=inputs[2]))
    models = GAT(2, 4, 1, 2), WithEdgeFeatures(), functional
    for number, (model, first, other) in enumerate(zip(models, cases(6, 6), cases(4, 11), strict=True)):
        model(first)
        model.export(tmp_path / str(number), verbose=False)
        np.savez(tmp_path / f"{number}.npz", *other, host(model(other)))
    done = python("-c", SERVE, *(tmp_path / str(number) for number in range(3)))
    assert done.returncode == 0, done.stderr
