"""Kernels under JAX. `buffer_callback` lends XLA's buffers without a copy, inside `jit` too."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from gat.graph import Tensor
from gat.kernels.launch import Blank, DeviceArray, Launch, Operation, Tensors


def device() -> str:
    chosen = jax.config.jax_default_device or jax.default_backend()
    first = jax.devices(chosen)[0] if isinstance(chosen, str) else chosen
    return "cuda" if str(first).startswith("cuda") else first.platform


def obstacle() -> str | None:
    return None


def is_concrete(tensor: Tensor) -> bool:
    return not isinstance(tensor, jax.core.Tracer)


def run(launch: Launch, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    return _callback(launch, tuple(blanks.items()), device())(inputs)


@functools.lru_cache(maxsize=1024)
def _callback(launch: Launch, blanks: tuple[tuple[str, Blank], ...], platform: str) -> Callable[[Tensors], Tensors]:
    def on_cpu(context: Any, outputs: Tensors, inputs: Tensors) -> None:
        launch({name: np.asarray(buffer) for name, buffer in (inputs | outputs).items()})

    def on_gpu(context: Any, outputs: Tensors, inputs: Tensors) -> None:
        launch({name: _device_array(buffer, context.stream) for name, buffer in (inputs | outputs).items()})

    specs = {name: jax.ShapeDtypeStruct(*blank) for name, blank in blanks}
    return jax.jit(buffer_callback(on_cpu if platform == "cpu" else on_gpu, specs, vmap_method="sequential"))


def _device_array(buffer: Any, stream: int) -> DeviceArray:
    address, _ = buffer.__cuda_array_interface__["data"]
    return DeviceArray(address, tuple(buffer.shape), buffer.dtype.name, stream)


def apply(operation: Operation, inputs: Tensors) -> Tensors:
    # Indices are arguments like any other: a custom gradient cannot close over traced values.
    @jax.custom_vjp
    def function(inputs: Tensors) -> Tensors:
        return operation.forward(inputs)[0]

    def forward(inputs: Tensors) -> tuple[Tensors, Tensors]:
        outputs, kept = operation.forward(inputs)
        return outputs, inputs | kept

    def backward(saved: Tensors, output_gradients: Tensors) -> tuple[Tensors]:
        gradients = operation.backward(saved, output_gradients, names)  # XLA prunes the unused ones
        return ({name: gradients.get(name) for name in names},)

    names = tuple(inputs)
    function.defvjp(forward, backward)
    return function(inputs)
