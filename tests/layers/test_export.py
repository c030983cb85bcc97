"""A plain Keras model that holds our layers: its export serves in a new process, or is refused with the cure."""

import keras
import numpy as np
import pytest

from gat import Graph, layers
from gat.errors import InputError
from gat.models import GAT
from gat.system import keras_hooks
from tests.helpers import BACKEND, assert_close, host, normal, python, random_edges

pytestmark = pytest.mark.backend

SEEN, OTHER = (normal(6, 3), random_edges(6, 9)), (normal(4, 3), random_edges(4, 11))
OPEN = [(keras.InputSpec("float32", (None, 3)), keras.InputSpec("int32", (None, 2)))]
FIXED = [tuple(keras.InputSpec(str(each.dtype), each.shape) for each in OTHER)]
APART = {"jax2tf_kwargs": {"polymorphic_shapes": [("(n, 3)", "(e, 2)")]}} if BACKEND == "jax" else {}


def only_on(*backends):
    return pytest.mark.skipif(BACKEND not in backends, reason=f"an export from {' or '.join(backends)}")


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow", reason="needs the `tensorflow` extra")


def functional():
    inputs = keras.Input((3,)), keras.Input((2,), dtype="int32")
    return keras.Model(inputs, layers.GCN(2)(inputs))


class Subclass(keras.Model):
    def __init__(self):
        super().__init__()
        self.attention = layers.MultiHeadGraphAttention(2, 2)
        self(SEEN)

    def call(self, inputs):
        return self.attention(inputs)


SERVE = """
import sys, numpy as np, tensorflow as tf
for folder in sys.argv[1:]:
    *inputs, expected = np.load(folder + ".npz").values()
    served = tf.saved_model.load(folder)
    function = served.signatures["serving_default"]
    by_type = {each.dtype.name: each for each in inputs}
    specs = function.structured_input_signature[1]
    (actual,) = function(**{name: by_type[spec.dtype.name] for name, spec in specs.items()}).values()
    np.testing.assert_allclose(actual, expected, atol=1e-4)
assert "gat" not in sys.modules
"""


@only_on("jax", "tensorflow")
def test_a_saved_model_serves_in_a_new_process(tf, tmp_path):
    folders = []

    def folder(model, inputs):
        """The prediction comes first, so that the model has run its kernels before it is exported."""
        folders.append(path := str(tmp_path / str(len(folders))))
        np.savez(path + ".npz", *keras.tree.flatten(inputs), host(model.predict_on_batch(inputs)))
        return path

    model = functional()
    model.export(folder(model, OTHER), verbose=False, **APART)

    archive = keras.export.ExportArchive()
    archive.track_and_add_endpoint("serve", model, FIXED)
    archive.write_out(folder(model, OTHER), verbose=False)

    if BACKEND == "tensorflow":
        tf.saved_model.save(model, folder(model, OTHER))

    model = Subclass()
    model.export(folder(model, OTHER), verbose=False, input_signature=OPEN, **APART)

    model = keras.Sequential([keras.Input((6, 3)), layers.FixedGraph(layers.GCN(2), Graph.from_edges(SEEN[1], 6))])
    model.export(folder(model, normal(5, 6, 3)), verbose=False)

    done = python("-c", SERVE, *folders)
    assert done.returncode == 0, done.stderr


@only_on("jax", "tensorflow")
def test_a_subclass_is_asked_for_its_signature(tf, tmp_path):
    with pytest.raises(InputError, match=r'input_signature=\[\(keras.InputSpec\("float32", \(None, 3\)\)'):
        Subclass().export(tmp_path / "served", verbose=False)


@only_on("jax")
def test_nodes_and_edges_never_share_one_open_size(tf, tmp_path):
    with pytest.raises(InputError, match=r'as many edges as nodes.*"\(n, 3\)", "\(e, 2\)"'):
        functional().export(tmp_path / "served", verbose=False)


@only_on("jax")
def test_a_step_that_has_run_its_kernels_is_exported_without_them():
    import jax

    step = jax.jit(functional())
    assert "custom_call" in step.lower(OTHER).as_text()
    assert_close(jax.export.export(step)(OTHER).call(OTHER), step(OTHER))


@only_on("tensorflow")
def test_a_function_that_ran_the_kernels_is_traced_again_or_refused(tf, tmp_path):
    module = tf.Module()
    module.model = model = functional()
    module.serve = tf.function(lambda x, edges: model((x, edges)))
    module.serve(*(inputs := [tf.constant(each) for each in SEEN]))
    tf.saved_model.save(module, tmp_path / "served")
    assert b"PyFunc" not in (tmp_path / "served" / "saved_model.pb").read_bytes()
    with pytest.raises(ValueError, match='implementation="portable"'):
        tf.saved_model.save(module, tmp_path / "refused", module.serve.get_concrete_function(*inputs))


@only_on("tensorflow")
def test_the_signature_of_floats_that_keras_gives_a_subclass_serves(tf, tmp_path):
    tf.saved_model.save(model := Subclass(), tmp_path / "served")
    served, (x, edges) = tf.saved_model.load(tmp_path / "served"), SEEN
    whole, halves = (
        served.signatures["serving_default"](inputs=x, inputs_1=each.astype("float32"))["output_0"]
        for each in (edges, edges / 2)
    )
    assert_close(whole, model(SEEN))
    assert np.isnan(halves).all()


@only_on("tensorflow")
def test_an_exported_block_holds_no_erfc_which_onnx_lacks(tf, tmp_path):
    expected = (model := GAT(2, 4, 1, 2))(SEEN)
    model.export(tmp_path / "served", verbose=False)
    assert b"Erfc" not in (tmp_path / "served" / "saved_model.pb").read_bytes()
    served = tf.saved_model.load(tmp_path / "served")
    assert_close(served.serve(SEEN), expected)
    assert not keras_hooks.is_exporting()


@only_on("torch")
def test_a_pytorch_program_serves_the_sizes_that_it_was_given(tmp_path):
    import torch

    model, path = functional(), tmp_path / "model.pt2"
    with pytest.raises(RuntimeError, match="one node and one edge"):
        model.export(path, "torch", verbose=False)
    model.export(path, "torch", verbose=False, input_signature=FIXED)
    assert_close(torch.export.load(path).module()(tuple(map(torch.tensor, OTHER))), model(OTHER))


@only_on("torch")
@pytest.mark.parametrize(("new_model", "signature"), [(functional, OPEN), (functional, FIXED), (lambda: GAT(2), None)])
def test_onnx_is_refused_on_pytorch_in_a_few_words(new_model, signature, tmp_path, capfd):
    (model := new_model())(SEEN)
    with pytest.raises(InputError, match="not supported on the PyTorch backend"):
        model.export(tmp_path / "model.onnx", "onnx", input_signature=signature)
    assert "aten::" not in "".join(capfd.readouterr())
    assert not (tmp_path / "model.onnx").exists()
