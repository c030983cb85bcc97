"""The layer as an ordinary Keras layer, in models that users write."""

import keras
import numpy as np
import pytest

from gat import Graph
from gat.batching import WholeGraph
from gat.kernels import operations
from gat.layers import MultiHeadGraphAttention
from gat.models import GraphModel
from tests.helpers import BACKEND, assert_close, host, normal, random_edges

pytestmark = pytest.mark.backend


def functional(**options):
    x, edges = keras.Input((4,)), keras.Input((2,), dtype="int32")
    hidden = MultiHeadGraphAttention(3, 2, attention="gatv2", activation="elu", **options)((x, edges))
    return keras.Model((x, edges), MultiHeadGraphAttention(1, 2, "avg", **options)((hidden, edges)))


class Batches(keras.utils.PyDataset):
    def __init__(self, sizes):
        super().__init__()
        self.batches = [((normal(nodes, 4), random_edges(nodes, edges)), normal(nodes, 1)) for nodes, edges in sizes]

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


@pytest.fixture
def fused_calls(monkeypatch):
    calls, forward = [], operations.Attention.forward
    monkeypatch.setattr(operations.Attention, "forward", lambda *given: calls.append(1) or forward(*given))
    return calls


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.slow
def test_a_functional_model_trains_on_graphs_of_changing_size(implementation, policy, fused_calls):
    keras.config.set_dtype_policy(policy)
    model = functional(implementation=implementation, attention_dropout=0.1)
    assert model.output.shape == (None, 1)
    model.compile(keras.optimizers.Adam(0.02), "mse")
    losses = model.fit(Batches([(5, 4), (5, 4), (6, 5)]), epochs=20, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < 0.8 * losses[0]
    assert bool(fused_calls) == (implementation == "fused")


def test_auto_takes_the_fused_kernels_for_raw_edges(fused_calls):
    functional().predict_on_batch((normal(5, 4), random_edges(5, 9)))
    assert len(fused_calls) >= 2


@pytest.mark.filterwarnings("ignore")
def test_compiled_training_equals_eager_training(monkeypatch):
    if BACKEND == "torch":  # tracing is what is at stake, and this needs no C++ compiler
        import torch

        compile_model = torch.compile
        monkeypatch.setattr(torch, "compile", lambda function, **_: compile_model(function, backend="aot_eager"))

    def train(**options):
        keras.utils.set_random_seed(0)
        model = functional()
        model.compile(keras.optimizers.SGD(0.1), "mse", **options)
        model.fit(Batches([(5, 9)]), epochs=2, verbose=0)
        assert model.jit_compile == options.get("jit_compile", False)
        return model.get_weights()

    for compiled, eager in zip(train(jit_compile=True), train(run_eagerly=True), strict=True):
        assert_close(compiled, eager)


def test_dropout_acts_under_a_model_whose_call_omits_training(implementation):
    class Forgetful(GraphModel):
        def __init__(self):
            super().__init__()
            self.layer = MultiHeadGraphAttention(1, 1, value_dropout=0.5, implementation=implementation)

        def call(self, inputs):
            return self.layer(inputs)

    model, inputs = Forgetful(), (np.ones((50, 1), "float32"), Graph.from_edges([], 50, self_loops=True))
    data = WholeGraph(inputs, host(model(inputs)))
    model.compile(keras.optimizers.SGD(0.0), "mae")
    assert model.evaluate(data, verbose=0) == pytest.approx(0, abs=1e-6)
    assert model.fit(data, verbose=0).history["loss"][0] == pytest.approx(abs(host(model(inputs))[0, 0]), rel=1e-4)


def test_every_option_and_input_survives_saving(tmp_path):
    options = {"attention": "gatv2", "residual": True, "negative_slope": 0.1, "input_dropout": 0.1, "seed": 3}
    layer = MultiHeadGraphAttention(3, 2, "avg", kernel_regularizer="l2", implementation="fused", **options)
    x, features, positions = (keras.Input((size,)) for size in (4, 3, 5))
    edges = keras.Input((2,), dtype="int32")
    outputs = layer((x, edges), edge_features=features, positions=positions, return_attention_scores=True)
    model = keras.Model((x, edges, features, positions), outputs)
    model.save(tmp_path / "model.keras")

    loaded = keras.saving.load_model(tmp_path / "model.keras")
    inputs = normal(6, 4), random_edges(6, 11), normal(11, 3), normal(6, 5)
    for actual, expected in zip(loaded(inputs), model(inputs), strict=True):
        assert_close(actual, expected)
    assert loaded.layers[-1].get_config() == layer.get_config()
    assert loaded.layers[-1].implementation == "auto"


def test_one_initializer_gives_each_weight_its_own_values():
    layer = MultiHeadGraphAttention(4, 2, attention="gatv2", kernel_initializer=keras.initializers.HeNormal())
    layer((normal(3, 4), []))
    assert not np.allclose(host(layer.kernel), host(layer.receiver_kernel))


def test_regularizers_reach_their_weights():
    layer = MultiHeadGraphAttention(4, 2, kernel_regularizer=keras.regularizers.L2(1), attention_regularizer="l1")
    layer((normal(3, 4), []))
    vectors = np.abs(host(layer.sender_vector)).sum() + np.abs(host(layer.receiver_vector)).sum()
    assert_close(sum(layer.losses), (host(layer.kernel) ** 2).sum() + 0.01 * vectors)


def test_what_the_kernels_cannot_serve_falls_back_or_says_why():
    inputs = normal(3, 2), [[0, 1]]
    layer = MultiHeadGraphAttention(1025, 1)
    assert (layer(inputs).shape[1], layer.choose_implementation()) == (1025, "portable")
    with pytest.raises(ValueError, match="at most 1024 units"):
        MultiHeadGraphAttention(1025, 1, implementation="fused")(inputs)


@pytest.mark.skipif(BACKEND != "tensorflow", reason="the other backends have GPU kernels")
def test_tensorflow_on_a_gpu_takes_the_portable_path(monkeypatch):
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: [kind])
    assert MultiHeadGraphAttention(2, 1).choose_implementation() == "portable"
    with pytest.raises(ValueError, match="TensorFlow has no fused GPU kernels"):
        MultiHeadGraphAttention(2, 1, implementation="fused").choose_implementation()


@pytest.mark.parametrize("index", [-1, 5, 2**31 - 1])
def test_a_bad_index_inside_compiled_code_is_an_error_or_nan(implementation, index):
    edges = np.array([[0, 1], [index, 1]], "int32")
    try:
        y = functional(implementation=implementation).predict_on_batch((normal(5, 4), edges))
    except Exception as error:  # noqa: BLE001 (each backend wraps it in its own class)
        assert f"Edge 1 ({index} → 1)" in str(error).replace(r"\u2192", "→")
    else:
        assert np.isnan(y).all()
