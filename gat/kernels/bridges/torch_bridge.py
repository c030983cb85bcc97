"""Kernels under PyTorch, as an autograd function over the tensors' own memory."""

from typing import Any

import keras
import torch
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from torch.autograd.function import once_differentiable

from gat.graph import Tensor
from gat.kernels.launch import Blank, DeviceArray, Launch, Operation, Tensors


@torch.compiler.disable
def device() -> str:
    # Keras has no public getter for its device scope, so see where it puts a tensor.
    kind = keras.ops.empty((0,)).device.type
    return "cpu" if kind == "meta" else kind


def obstacle() -> str | None:
    return "the model is being exported" if torch.jit.is_tracing() or torch.compiler.is_exporting() else None


def is_concrete(tensor: Tensor) -> bool:
    return not (torch.compiler.is_compiling() or tensor.is_meta or in_symbolic_scope())


@torch.compiler.disable
def run(launch: Launch, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    place = next(iter(inputs.values())).device
    outputs = {
        name: torch.empty(blank.shape, dtype=getattr(torch, blank.dtype), device=place)
        for name, blank in blanks.items()
    }
    if in_symbolic_scope():  # Keras is inferring shapes from made-up values, which are no graph
        return {name: output.zero_() for name, output in outputs.items()}
    tensors = {name: tensor.detach().contiguous() for name, tensor in inputs.items()} | outputs
    if place.type == "cpu":
        launch({name: tensor.numpy() for name, tensor in tensors.items()})
    else:
        with torch.cuda.device(place):
            stream = torch.cuda.current_stream().cuda_stream
            launch({name: _device_array(tensor, stream) for name, tensor in tensors.items()})
    return outputs


def _device_array(tensor: Tensor, stream: int) -> DeviceArray:
    return DeviceArray(tensor.data_ptr(), tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."), stream)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operation: Operation, names: list[str], output_names: list[str], *tensors: Tensor) -> Any:
        inputs = dict(zip(names, tensors, strict=True))
        outputs, kept = operation.forward(inputs)
        output_names.extend(outputs)
        context.layout = operation, names, list(inputs | kept), output_names
        context.save_for_backward(*(inputs | kept).values())
        return tuple(outputs.values())

    @staticmethod
    @once_differentiable
    def backward(context: Any, *output_gradients: Tensor) -> Any:
        operation, names, saved_names, output_names = context.layout
        gradients = operation.backward(
            dict(zip(saved_names, context.saved_tensors, strict=True)),
            dict(zip(output_names, output_gradients, strict=True)),
            [name for name, needed in zip(names, context.needs_input_grad[3:], strict=True) if needed],
        )
        return None, None, None, *map(gradients.get, names)


@torch.compiler.disable
def apply(operation: Operation, inputs: Tensors) -> Tensors:
    output_names: list[str] = []  # autograd passes tuples only, so the forward pass fills this in
    outputs = _Function.apply(operation, list(inputs), output_names, *inputs.values())
    return dict(zip(output_names, outputs, strict=True))
