"""Kernels under JAX: an XLA custom call on a CPU, and on a GPU a callback that borrows XLA's buffers and stream."""

from typing import Any

import jax
from jax.experimental.buffer_callback import buffer_callback

from gat.data.graph import Tensor
from gat.kernels.bridges import jax_rules
from gat.kernels.cpu import plans, xla
from gat.kernels.launch import Blank, DeviceArray, Launch, Operation, Tensors
from gat.system import keras_hooks


def device() -> str:
    chosen = jax.config.jax_default_device or jax.default_backend()
    first = jax.devices(chosen)[0] if isinstance(chosen, str) else chosen
    return "cuda" if str(first).startswith("cuda") else first.platform


def obstacle() -> str | None:
    return xla.obstacle()


def is_exporting() -> bool:
    return keras_hooks.is_exporting()  # any other exporter is noticed when the step is lowered


def is_concrete(tensor: Tensor) -> bool:
    return not isinstance(tensor, jax.core.Tracer)


def run_on_cpu(launch: Launch, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    outputs = {name: jax.ShapeDtypeStruct(*blank) for name, blank in blanks.items()}
    plan = plans.plan_for(launch, inputs | outputs)
    flat_outputs = [each.update(shape=_flat(each.shape)) for each in outputs.values()]
    call = jax.ffi.ffi_call(xla.target(plan.variant), flat_outputs)
    results = call(*(each.reshape(_flat(each.shape)) for each in inputs.values()), plan=plan.words)
    return {name: result.reshape(blank.shape) for (name, blank), result in zip(outputs.items(), results, strict=True)}


def _flat(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Returns the shape with its heads side by side. An XLA loop that mixes both shapes divides for each index."""
    return (shape[0], shape[1] * shape[2]) if len(shape) == 3 else shape


def run(launch: Launch, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    def callback(context: Any, outputs: Tensors, inputs: Tensors) -> None:
        launch({name: _device_array(buffer, context.stream) for name, buffer in (inputs | outputs).items()})

    return buffer_callback(callback, {name: jax.ShapeDtypeStruct(*blank) for name, blank in blanks.items()})(inputs)


def _device_array(buffer: Any, stream: int) -> DeviceArray:
    address, _ = buffer.__cuda_array_interface__["data"]
    return DeviceArray(address, tuple(buffer.shape), buffer.dtype.name, stream)


def apply(operation: Operation, inputs: Tensors) -> Tensors:
    if any(jax.export.is_symbolic_dim(size) for each in inputs.values() for size in each.shape):
        return operation.portable(inputs)  # the model is being exported for any size, and a plan needs one
    return jax_rules.Forward(operation, device()).bind(inputs)[0]
