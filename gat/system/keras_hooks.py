"""What we use of Keras's private side, apart from `keras_recording`. Its tests name any part that has changed."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import keras
from keras.src.backend import compute_output_spec
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from keras.src.models.functional import Functional as _Functional

Tensor = Any  # of the active backend

__all__ = ["in_symbolic_scope"]


class Model(keras.Model):
    """A model without three of Keras's defaults that do not suit graphs."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._call_has_training_arg = True  # or `fit` would not tell the layers inside that it is training

    def _get_metrics_result_or_logs(self, logs: Any) -> Any:
        # The last step has just returned every metric's result. Keras would compute them again
        # outside compiled code, which costs a tenth of an epoch on a small graph.
        return logs

    @property
    def _default_save_signature(self) -> None:
        return None  # on TensorFlow, Keras would trace one of its own, with edges of floats


class Functional(_Functional):
    def _assert_input_compatibility(self, *args: Any) -> None:
        """Checks nothing, since Keras would take the arrays of a `Graph` for several inputs."""


class _Indexed(keras.optimizers.Optimizer):
    def index_of(self, variable: keras.Variable) -> int:
        return self._get_variable_index(variable)


class UpdatesTogether(_Indexed):
    """The base of an optimizer that sees all the gradients at once, in `update_together`."""

    def _backend_update_step(self, grads: list[Tensor], trainable_variables: list[Any], learning_rate: Tensor) -> None:
        self.update_together(grads, trainable_variables, learning_rate)


class Optimizer(_Indexed):
    """The base of an optimizer whose `update_step` decays the weights itself."""

    def decays(self, variable: keras.Variable) -> bool:
        return bool(self.weight_decay) and self._use_weight_decay(variable)

    def _apply_weight_decay(self, variables: list[keras.Variable]) -> None:
        """Does nothing, or the weights would decay twice."""


def is_exporting() -> bool:
    """Whether `keras.Model.export` or an `ExportArchive` is among our callers. Keras tells a layer in no other way."""
    frame = inspect.currentframe()
    while frame and not str(frame.f_globals.get("__name__")).startswith("keras.src.export."):
        frame = frame.f_back
    return frame is not None


def in_default_signature() -> bool:
    """Whether TensorFlow is tracing the function of floats that Keras adds to every export of a subclass."""
    import tensorflow as tf

    return getattr(tf.compat.v1.get_default_graph(), "name", None) == "serving_default"


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Returns a layer and those inside it, at any depth, each before its own parts."""
    return layer._flatten_layers()


def parts_of(layer: keras.Layer) -> tuple[list[keras.Variable], dict[str, keras.Layer]]:
    """Returns a layer's own weights, and the layers directly inside it by their attributes' names or their places."""
    attributes = {id(value): name for name, value in (vars(layer) | vars(layer).get("_modules", {})).items()}
    parts = {attributes.get(id(part), f"layer_{number}"): part for number, part in enumerate(layer._layers)}
    return [*layer._trainable_variables, *layer._non_trainable_variables], parts


def traced_output(function: Callable[..., Any], *arrays: Any, **kwargs: Any) -> Any:
    """Runs a function on stand-ins for these arrays, which builds its layers, and returns its symbolic output."""

    def symbolic(array: Any) -> Any:
        return None if array is None else keras.KerasTensor(array.shape, keras.backend.standardize_dtype(array.dtype))

    specs = keras.tree.map_structure(symbolic, arrays)
    if keras.backend.backend() != "torch":
        return compute_output_spec(function, *specs, **kwargs)
    import torch

    # Keras would first try PyTorch's "meta" device, where segment sums fail and each unbuilt layer warns of that.
    ones = keras.tree.map_structure(
        lambda spec: None if spec is None else keras.ops.ones(spec.shape, spec.dtype), specs
    )
    with keras.StatelessScope(), keras.SymbolicScope(), torch.no_grad():
        return keras.tree.map_structure(symbolic, function(*ones, **kwargs))


def build_on(model: keras.Model, inputs: Any) -> None:
    """Makes any of a model's weights that do not exist yet, and computes nothing."""
    if not all(layer.built for layer in all_layers(model)):
        traced_output(model, inputs, training=False)


def calling_plain_model() -> tuple[keras.Model | None, str]:
    """Returns the model whose `fit`, `evaluate` or `predict` is running, unless it is ours, and that method's name.

    Keras tells a dataset neither.
    """
    frame = inspect.currentframe()
    while frame:
        name = frame.f_code.co_name
        if name in ("fit", "evaluate", "predict") and isinstance(owner := frame.f_locals.get("self"), keras.Model):
            return None if isinstance(owner, Model) else owner, name
        frame = frame.f_back
    return None, ""


def build_for_training(model: keras.Model, batch: Any) -> None:
    """Makes the variables of a compiled model, of its metrics and of its optimizer."""
    # From JAX 0.12 on, NumPy's 64-bit labels would draw a warning here, though a step takes them in silence.
    tensors = keras.tree.map_structure(lambda each: None if each is None else keras.ops.convert_to_tensor(each), batch)
    model._symbolic_build(data_batch=tensors)


def restored_epoch(model: keras.Model) -> int | None:
    """Returns the epoch where `keras.callbacks.BackupAndRestore` wants training to go on."""
    return model._initial_epoch


def held_values(groups: Iterable[Iterable[keras.Variable]]) -> list[Tensor]:
    """Returns what the variables hold. Reading each `value` would cost a twentieth of an epoch on a small graph."""
    return [variable._value for group in groups for variable in group]


def hold_values(variables: Iterable[keras.Variable], values: Iterable[Tensor]) -> None:
    """Assigns arrays that already have their variables' shapes and types, and spares them the checks of `assign`."""
    for variable, value in zip(variables, values, strict=True):
        variable._value = value


def updated_metrics(model: keras.Model, values: list[Tensor], loss: Tensor, *batch_and_outputs: Any) -> list[Tensor]:
    """Returns, on JAX, the values of the metrics' variables after `x, y, y_pred, sample_weight`."""
    return model._update_metrics_variables(values, loss, *batch_and_outputs)[1]


def output_losses(model: keras.Model) -> list[tuple[Any, keras.Loss, str]]:
    """Returns each output's key, its loss and that loss's name in the logs, if the model has several outputs."""
    compiled = model._compile_loss
    pairs = zip(compiled._flat_losses, compiled.metrics, strict=True) if compiled and compiled.metrics else ()
    return [(each.path[0], each.loss, mean.name) for each, mean in pairs if each.path]


def direction(metric: keras.Metric) -> str | None:
    """Returns "up" or "down", which callbacks in mode "auto" go by."""
    return getattr(metric, "_direction", None)


def set_direction(metric: keras.Metric, value: str | None) -> None:
    if value:
        metric._direction = value


def wrapped_function(loss_or_metric: Any) -> Any:
    """Returns the function inside one of Keras's wrappers, or else the thing itself."""
    return getattr(loss_or_metric, "fn", None) or getattr(loss_or_metric, "_fn", loss_or_metric)


def flat_inputs(model: Functional, inputs: Any) -> list[Tensor]:
    """Returns a Functional model's inputs, checked and converted, in the order of `model.inputs`."""
    return model._standardize_inputs(inputs)


def run_layers(model: Functional, inputs: list[Any], call: Callable[..., Any]) -> Any:
    """Returns a Functional model's outputs, with `call(operation, *args, **kwargs)` in place of each of its calls."""
    outputs = model._run_through_graph(inputs, call_fn=call)
    return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs
