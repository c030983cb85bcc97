"""Kernels under TensorFlow, as a NumPy function: on a CPU, in eager or graph mode, but not in XLA."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import forwardprop_util
from tensorflow.python.saved_model import save_context

from gat.data.graph import Tensor
from gat.errors import InputError
from gat.kernels.cpu import threads
from gat.kernels.launch import Blank, Launch, Operation, Tensors
from gat.system import keras_hooks

_UNSAVEABLE = (
    "It was traced with gat's fused kernels, which a SavedModel cannot hold. "
    'Save the `tf.function` in place of its concrete function, or make the layers with `implementation="portable"`.'
)


def device() -> str:
    return "cuda" if tf.config.get_visible_devices("GPU") else "cpu"


def obstacle() -> str | None:
    if device() != "cpu":
        return "TensorFlow has no fused GPU kernels"
    if tf.__internal__.get_enclosing_xla_context() is not None:
        return "TensorFlow's XLA (`jit_compile=True`) cannot call fused kernels"
    return None


def is_exporting() -> bool:
    return tf.inside_function() and (save_context.in_save_context() or keras_hooks.is_exporting())


def is_concrete(tensor: Tensor) -> bool:
    return not tf.is_symbolic_tensor(tensor)


def run_on_cpu(launch: Launch, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    if tf.inside_function():
        tf.compat.v1.get_default_graph().mark_as_unsaveable(_UNSAVEABLE)
    input_names, dtypes = list(inputs), {name: blank.dtype for name, blank in blanks.items()}

    def fill(*arrays: np.ndarray) -> list[np.ndarray]:
        shapes, given = arrays[: len(dtypes)], arrays[len(dtypes) :]
        outputs = {name: np.empty(shape, dtypes[name]) for name, shape in zip(dtypes, shapes, strict=True)}
        threads.run(launch, dict(zip(input_names, given, strict=True)) | outputs)
        return list(outputs.values())

    shapes = [tf.stack(blank.shape) for blank in blanks.values()]
    results = tf.numpy_function(fill, [*shapes, *inputs.values()], list(dtypes.values()), stateful=False)
    outputs = dict(zip(blanks, tf.nest.flatten(results), strict=True))
    for name, blank in blanks.items():
        outputs[name].set_shape([size if isinstance(size, int) else None for size in blank.shape])
    return outputs


@tf.autograph.experimental.do_not_convert
def apply(operation: Operation, inputs: Tensors) -> Tensors:
    floats = [name for name, tensor in inputs.items() if tensor.dtype.is_floating]
    if not floats:
        return operation.forward("cpu", inputs)[0]
    if forwardprop_util.pack_tangents([inputs[name] for name in floats])[1]:  # forward mode
        return operation.portable(inputs)
    output_names: list[str] = []

    @tf.custom_gradient
    def function(*tensors: Tensor) -> Any:
        given = inputs | dict(zip(floats, tensors, strict=True))
        outputs, kept = operation.forward("cpu", given)
        output_names.extend(outputs)

        def backward(*upstream: Tensor) -> list[Tensor]:
            output_gradients = dict(zip(outputs, _dense(upstream, outputs.values()), strict=True))
            return _gradients(operation, given, floats, kept, output_gradients)

        return list(outputs.values()), backward

    results = function(*(inputs[name] for name in floats))
    return dict(zip(output_names, results, strict=True))


def _gradients(operation: Operation, inputs: Tensors, floats: list[str], kept: Tensors, upstream: Tensors) -> Any:
    """Runs the fused backward pass, whose own gradient comes from the portable twin."""
    # The gradient of a `tf.function` is a graph of its own, and the gradient of that can reach only its tensors.
    inputs = {name: tf.identity(tensor) for name, tensor in inputs.items()}

    @tf.custom_gradient
    def function(*tensors: Tensor) -> Any:
        sources, output_gradients = list(tensors[: len(floats)]), list(tensors[len(floats) :])
        given = inputs | dict(zip(floats, sources, strict=True))
        fused = operation.backward("cpu", given | kept, dict(zip(upstream, output_gradients, strict=True)), floats)

        @forwardprop_util.push_forwardprop_state()  # or, in forward mode, the tapes would record nothing
        def backward(*second: Tensor) -> list[Tensor]:
            copies = [tf.identity(each) for each in tensors]  # or one tensor under two names would count twice
            with tf.GradientTape() as outer:
                outer.watch(copies)
                with tf.GradientTape() as inner:
                    inner.watch(copies)
                    outputs = operation.portable(inputs | dict(zip(floats, copies, strict=False)))
                first = inner.gradient(
                    [outputs[name] for name in upstream], copies[: len(floats)], copies[len(floats) :]
                )
                if all(each is None for each in first):
                    raise InputError(
                        'TensorFlow cannot take this derivative of a kernel. Use `implementation="portable"`.'
                    )
                first = _dense(first, sources)
            return _dense(outer.gradient(first, copies, _dense(second, sources)), tensors)

        return [fused[name] for name in floats], backward

    return function(*(inputs[name] for name in floats), *upstream.values())


def _dense(gradients: Iterable[Any], tensors: Iterable[Tensor]) -> list[Tensor]:
    """Returns the gradients as dense tensors. A gather's arrives as `IndexedSlices`, and an unused tensor's as None."""
    return [
        tf.zeros_like(tensor) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, tensor in zip(gradients, tensors, strict=True)
    ]
