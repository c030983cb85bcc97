"""Each private part of Keras that `gat.system.keras_hooks` relies on. A failure names the one that has changed."""

import inspect
import re
from pathlib import Path

import keras
import pytest

import gat
from tests.helpers import BACKEND

pytestmark = pytest.mark.backend

# For each: who has it, and a method's first arguments.
HOOKS = {
    "_assert_input_compatibility": ("model", ""),
    "_call_has_training_arg": ("model", None),
    "_get_metrics_result_or_logs": ("model", "logs"),
    "_default_save_signature": ("tensorflow model", None),
    "_flatten_layers": ("model", ""),
    "_layers": ("model", None),
    "_modules": ("torch model", None),
    "_trainable_variables": ("model", None),
    "_non_trainable_variables": ("model", None),
    "_symbolic_build": ("model", "iterator data_batch"),
    "_initial_epoch": ("model", None),
    "_update_metrics_variables": ("jax model", "metrics_variables unscaled_loss x y y_pred sample_weight"),
    "_compile_loss": ("model", None),
    "_flat_losses": ("loss", None),
    "_standardize_inputs": ("model", "inputs"),
    "_run_through_graph": ("model", "inputs operation_fn call_fn"),
    "_get_variable_index": ("optimizer", "variable"),
    "_use_weight_decay": ("optimizer", "variable"),
    "_apply_weight_decay": ("optimizer", "variables"),
    "_backend_update_step": ("optimizer", "grads trainable_variables learning_rate"),
    "_direction": ("metric", None),
    "_value": ("variable", None),
    "_fn": ("metric", None),
}
SOURCES = {path: path.read_text(encoding="utf-8") for path in Path(gat.__file__).parent.rglob("*.py")}


@pytest.mark.parametrize("name", HOOKS)
def test_keras_still_has(name):
    (*backend, kind), arguments = HOOKS[name][0].split(), HOOKS[name][1]
    if backend not in ([], [BACKEND]):
        pytest.skip(f"only {backend[0]} has it")
    model = keras.Model(x := keras.Input((1,)), keras.layers.Identity()(x))
    model.compile("sgd", "mse")
    owners = {"model": model, "optimizer": model.optimizer, "metric": keras.metrics.MeanSquaredError()}
    owners["variable"] = model.optimizer.variables[0]
    owner = owners.get(kind, model._compile_loss)
    assert name in dir(owner), f"Keras's {kind} no longer has {name}"
    if arguments:
        assert list(inspect.signature(getattr(owner, name)).parameters)[: len(arguments.split())] == arguments.split()


def test_no_other_file_uses_them_and_none_is_missing_from_the_list():
    pattern = rf"keras\.src|\.({'|'.join(HOOKS)})\b"
    users = {path.name for path, text in SOURCES.items() if re.search(pattern, text)}
    assert users == {"keras_hooks.py", "keras_recording.py"}  # every test of a compiled function rests on the second
    (hooks,) = (text for path, text in SOURCES.items() if path.name == "keras_hooks.py")
    assert set(re.findall(r"(?:\.|def |\")(_[a-z]\w+)", hooks)) == set(HOOKS)
