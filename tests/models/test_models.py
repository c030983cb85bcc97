"""The models under Keras's own `fit`, `evaluate`, `predict` and saving."""

import importlib.util

import keras
import numpy as np
import pytest
import scipy.sparse

from gat import Batch, Graph
from gat.batching.receptive_field import receptive_field
from gat.layers import MultiHeadGraphAttention
from gat.losses import MeanAbsoluteScaledError
from gat.metrics import MicroF1
from gat.models import (
    GraphAttentionNetworkDiffusion,
    GraphAttentionNetworkInductive,
    GraphAttentionNetworkTransductive,
    GraphAttentionNetworkTransductive2,
    GraphModel,
)
from gat.optimizers import Adan
from tests.helpers import BACKEND, assert_close, column, host, normal, python, random_edges

pytestmark = pytest.mark.backend

MODELS = {
    "transductive": lambda: GraphAttentionNetworkTransductive(2, num_heads=2),
    "transductive2": lambda: GraphAttentionNetworkTransductive2(2, num_heads=2, attention="gatv2"),
    "inductive": lambda: GraphAttentionNetworkInductive(2, units_per_head=2, num_layers=1, dropout_rate=0.1),
    "diffusion": lambda: GraphAttentionNetworkDiffusion(2, units=8, hops=2),
}


class Echo(GraphModel):
    def call(self, inputs):
        return inputs[0]


@pytest.mark.parametrize(("name", "sparse"), [("transductive", True), ("inductive", False), ("diffusion", True)])
@pytest.mark.slow
def test_two_communities_are_learned_from_a_few_labels(name, sparse):
    labels, known = np.arange(60) % 2, np.arange(60) < 20
    edges = random_edges(60, 500)
    graph = Graph.from_edges(edges[labels[edges[:, 0]] == labels[edges[:, 1]]], 60, self_loops=True)
    x = normal(60, 4) + 1.5 * labels[:, None] - 0.75
    inputs = scipy.sparse.csr_array(x) if sparse else x, graph

    model = MODELS[name]()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss, metrics=["accuracy"])
    stop = keras.callbacks.EarlyStopping(patience=10, restore_best_weights=True)
    hidden, validation = np.where(known, labels, -1), (inputs, labels, ~known)
    model.fit(inputs, hidden, sample_weight=known, validation_data=validation, epochs=20, callbacks=[stop], verbose=0)
    accuracy = model.evaluate(inputs, labels, sample_weight=~known, verbose=0, return_dict=True)["accuracy"]
    assert accuracy > 0.9
    assert accuracy == pytest.approx((model.predict(inputs, verbose=0).argmax(1) == labels)[~known].mean())


def test_a_masked_node_counts_for_nothing():
    model = Echo()
    model.compile(loss="mae", metrics=["mse"])
    for masked in (5, np.nan):
        scores = model.evaluate((column(0, 0), []), column(masked, 1), sample_weight=[0, 1], verbose=0)
        assert scores == pytest.approx([1, 1])


@pytest.mark.parametrize("name", MODELS)
def test_predict_takes_the_graph_whole_when_nodes_and_edges_are_equal_in_number(name):
    model, inputs = MODELS[name](), (normal(70, 3), random_edges(70, 70))
    assert_close(model.predict(inputs, verbose=0), model(inputs))


def test_the_authors_weights_are_drawn_head_by_head():
    options = {"residual": True, "project_residual": True, "initialize_by_head": True}
    model = GraphAttentionNetworkTransductive(3, units_per_head=16, num_layers=3, **options)
    model.build(((None, 50), (None, 2)))
    first, middle, _ = model.attention_layers
    for weights, fans in ((first.kernel, 50 + 16), (first.sender_vector, 16 + 1), (middle.residual_kernel, 128 + 16)):
        assert 0.9 < np.abs(host(weights)).max() / (6 / fans) ** 0.5 <= 1
    assert first.residual_kernel is None
    assert not np.array_equal(host(first.sender_vector), host(first.receiver_vector))


def test_blocks_leave_a_true_identity_path():
    model = GraphAttentionNetworkInductive(2, units_per_head=2, num_layers=2)
    x = normal(5, 3)
    model((x, []))
    for block in model.blocks:
        for variable in (*block.attention.weights, *block.boom.weights):
            variable.assign(np.zeros(variable.shape))
    assert_close(model((x, random_edges(5, 9))), model.readout(model.final_norm(model.embedding(x))))


def test_boom_sums_the_slices_of_a_wide_gelu():
    model = GraphAttentionNetworkInductive(2, units_per_head=2, num_heads=2, num_layers=1, expansion=3)
    model((normal(5, 3), []))
    boom, x = model.blocks[0].boom, normal(5, 4)
    wide = x @ host(boom.kernel)
    gelu = wide / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3)))
    assert_close(boom(x), gelu.reshape(5, 3, 4).sum(axis=1))


@pytest.mark.parametrize(
    "option", [{"use_layer_norm": False}, {"use_dense": False}, {"residual": False}, {"attention": "gat"}]
)
def test_each_part_of_a_block_is_an_option(option):
    def output(**options):
        keras.utils.set_random_seed(0)
        model = GraphAttentionNetworkInductive(2, units_per_head=2, num_layers=1, **options)
        return host(model((normal(5, 3), random_edges(5, 9))))

    assert not np.allclose(output(**option), output(), atol=1e-3)


def test_the_receptive_field_gives_its_targets_the_same_outputs():
    x, edges, targets = normal(80, 3), random_edges(80, 120), np.arange(80) < 6
    nodes, kept = receptive_field(edges, targets, hops=2)
    assert len(nodes) < 50
    model = MODELS["transductive"]()
    assert_close(host(model((x[nodes], kept)))[targets[nodes]], host(model((x, edges)))[targets])


RELOAD = """
import sys, keras, numpy as np, gat.models
from tests.helpers import assert_close, normal, random_edges
for path in sys.argv[1:]:
    model, stored = keras.saving.load_model(path), np.load(path + ".npz")
    assert model.jit_compile == (keras.backend.backend() == "jax")
    assert_close(model.predict((normal(5, 3), random_edges(5, 8)), verbose=0), stored["y"])
    assert len(model.optimizer.variables) == len(stored) - 1
    for number, variable in enumerate(model.optimizer.variables):
        assert_close(variable, stored[f"arr_{number}"])
    model.fit((normal(5, 3), random_edges(5, 8)), normal(5, 2), verbose=0)
    assert int(model.optimizer.iterations) == 3
"""


def test_saved_models_open_in_a_new_process_on_another_backend(tmp_path):
    other = {"jax": "torch", "torch": "tensorflow", "tensorflow": "jax"}[BACKEND]
    if not importlib.util.find_spec(other):
        pytest.skip(f"needs the `{other}` extra")
    paths = [tmp_path / f"{name}.keras" for name in MODELS]
    for path, make in zip(paths, MODELS.values(), strict=True):
        model = make()
        model.compile(Adan(weight_decay=0.1), MeanAbsoluteScaledError(), metrics=[MicroF1(), MeanAbsoluteScaledError()])
        model.fit((normal(3, 3), Graph.from_edges([[0, 1]], 3, self_loops=True)), normal(3, 2), epochs=2, verbose=0)
        model.save(path)
        y = model.predict((normal(5, 3), random_edges(5, 8)), verbose=0)
        np.savez(f"{path}.npz", *map(host, model.optimizer.variables), y=y)
    done = python("-c", RELOAD, *paths, KERAS_BACKEND=other)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("options", "saved"), [({}, "auto"), ({"jit_compile": False}, False)])
def test_compilation_is_saved_as_it_was_asked_for(options, saved):
    model = MODELS["transductive"]()
    model.compile("adam", "mse", **options)
    assert model.get_compile_config()["jit_compile"] == saved


@pytest.mark.parametrize("name", ["transductive", "inductive"])
def test_a_model_inside_a_functional_model_is_saved_with_it(name, tmp_path):
    inputs = keras.Input((3,)), keras.Input((2,), dtype="int32")
    outer, graph = keras.Model(inputs, MODELS[name]()(inputs)), (normal(5, 3), random_edges(5, 8))
    outer.save(tmp_path / "outer.keras")
    assert_close(keras.saving.load_model(tmp_path / "outer.keras")(graph), outer(graph))


@keras.saving.register_keras_serializable(package="tests")
class WithNodeTypes(GraphModel):
    def build(self, input_shape):
        self.types, self.attention = keras.layers.Embedding(3, input_shape[0][-1]), MultiHeadGraphAttention(2)
        self.types.build()
        self.attention.build(input_shape[:2])

    def call(self, inputs):
        x, graph, types = inputs
        return self.attention((x + self.types(types), graph))


def test_a_subclass_with_its_own_build_and_integer_inputs_is_saved(tmp_path):
    model, inputs = (
        WithNodeTypes(),
        Batch(normal(5, 3), random_edges(5, 8), node_types=np.arange(5, dtype=np.int32) % 3),
    )
    model.build([each.shape for each in inputs])
    expected = model(inputs)
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(inputs), expected)


def test_single_steps_take_sparse_features_and_boolean_masks():
    model = GraphAttentionNetworkTransductive(1, num_heads=1, dropout_rate=0.0, weight_decay=0.0)
    model.compile("sgd", "mae", metrics=["mse"])
    inputs, mask = (scipy.sparse.csr_array(normal(4, 3)), random_edges(4, 8)), np.arange(4) < 2
    expected = np.abs(model.predict_on_batch(inputs))[mask].mean()
    assert_close(model.train_on_batch(inputs, np.zeros((4, 1)), mask)[0], expected)


@pytest.mark.parametrize("wrap", [lambda loss: loss, lambda loss: [loss]])
def test_a_summed_loss_is_not_rescaled_by_the_mask(wrap):
    model = Echo()
    model.compile(loss=wrap(keras.losses.MeanAbsoluteError(reduction="sum")))
    assert model.evaluate((column(0, 0, 0), []), column(1, 2, 9), sample_weight=[1, 1, 0], verbose=0) == 3


def test_an_interrupt_that_a_backend_wrapped_is_still_an_interrupt():
    def wrapped(*_):
        raise ValueError("INTERNAL: CpuCallback error calling callback: KeyboardInterrupt")

    model = MODELS["transductive"]()
    model.compile("sgd", "mse")
    with pytest.raises(KeyboardInterrupt):
        model.fit((normal(4, 3), []), normal(4, 2), callbacks=[keras.callbacks.LambdaCallback(wrapped)], verbose=0)


@pytest.mark.parametrize(
    ("misuse", "cure"),
    [
        (lambda model: model.evaluate((normal(4, 3), [])), "needs labels"),
        (lambda model: model.fit([(normal(4, 3), [])] * 2, [normal(4, 3)] * 2), "each `GraphData` its own `labels`"),
        (lambda model: model.compile(loss="mae", metrics="mse"), "as a list"),
    ],
)
def test_a_misuse_names_its_cure(misuse, cure):
    model = Echo()
    model.compile(loss="mae")
    with pytest.raises(ValueError, match=cure):
        misuse(model)


@pytest.mark.parametrize("name", ["transductive", "inductive"])
def test_the_summary_gives_every_output_shape(name, capsys):
    model = MODELS[name]()
    model.build(((None, 3), (None, 2)))
    model.summary()
    summary = capsys.readouterr().out
    assert "(None, 16)" in summary
    assert "?" not in summary
