"""Kernels under TensorFlow, as a NumPy function: on a CPU, in eager or graph mode, but not in XLA."""

from typing import Any

import numpy as np
import tensorflow as tf

from gat.graph import Tensor
from gat.kernels.launch import Blank, Launch, Operation, Tensors


def device() -> str:
    return "cuda" if tf.config.get_visible_devices("GPU") else "cpu"


def obstacle() -> str | None:
    if device() != "cpu":
        return "TensorFlow has no fused GPU kernels"
    if tf.__internal__.get_enclosing_xla_context() is not None:
        return "TensorFlow's XLA (`jit_compile=True`) cannot call fused kernels"
    return None


def is_concrete(tensor: Tensor) -> bool:
    return not tf.is_symbolic_tensor(tensor)


def run(launch: Launch, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    input_names, dtypes = list(inputs), {name: blank.dtype for name, blank in blanks.items()}

    def fill(*arrays: np.ndarray) -> list[np.ndarray]:
        shapes, given = arrays[: len(dtypes)], arrays[len(dtypes) :]
        outputs = {name: np.empty(shape, dtypes[name]) for name, shape in zip(dtypes, shapes, strict=True)}
        launch(dict(zip(input_names, given, strict=True)) | outputs)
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
    output_names: list[str] = []

    @tf.custom_gradient
    def function(*tensors: Tensor) -> Any:
        given = inputs | dict(zip(floats, tensors, strict=True))
        outputs, kept = operation.forward(given)
        output_names.extend(outputs)

        def backward(*upstream: Tensor) -> list[Tensor]:
            # A later gather hands back `IndexedSlices`, and an unused output None.
            output_gradients = {
                name: tf.zeros_like(outputs[name]) if gradient is None else tf.convert_to_tensor(gradient)
                for name, gradient in zip(outputs, upstream, strict=True)
            }
            gradients = operation.backward(given | kept, output_gradients, floats)
            return [gradients.get(name) for name in floats]

        return list(outputs.values()), backward

    results = function(*(inputs[name] for name in floats))
    return dict(zip(output_names, results, strict=True))
