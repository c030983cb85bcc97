"""Kernels under PyTorch, as an autograd function over the tensors' own memory."""

import ctypes
import functools
from typing import Any

import keras
import numpy as np
import torch
from torch._C import _functorch
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad

from gat.data.graph import Tensor
from gat.kernels.bridges import torch_operators
from gat.kernels.cpu import threads
from gat.kernels.launch import Blank, DeviceArray, Launch, Operation, Tensors
from gat.kernels.verdicts import has_kernels
from gat.system.keras_hooks import in_symbolic_scope


@torch.compiler.disable
def device() -> str:
    # Keras has no public getter for its device scope, so see where it puts a tensor.
    kind = keras.ops.empty((0,)).device.type
    return "cpu" if kind == "meta" else kind


def obstacle() -> str | None:
    return None


def is_exporting() -> bool:
    return torch.jit.is_tracing() or torch.compiler.is_exporting()


def is_concrete(tensor: Tensor) -> bool:
    is_traced = torch.compiler.is_compiling() or _is_stand_in(tensor)
    return not (is_traced or tensor.is_meta or in_symbolic_scope() or _is_transformed(tensor))


def _is_stand_in(tensor: Tensor) -> bool:
    """Returns whether this is one of the tensors without memory on which `torch.compile` traces."""
    return type(tensor) is not torch.Tensor and is_fake(tensor)


def _is_transformed(*tensors: Tensor) -> bool:
    """Returns whether a tensor is more than its memory: under `torch.func`, forward mode or a batched gradient."""
    return torch._C._are_functorch_transforms_active() or any(
        _functorch.is_legacy_batchedtensor(tensor) or forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    )


@torch.compiler.disable
def run(launch: Launch, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    if any(map(_is_stand_in, inputs.values())):
        return torch_operators.as_operator(run, launch, inputs, blanks)
    place = next(iter(inputs.values())).device
    outputs = {
        name: torch.empty(blank.shape, dtype=getattr(torch, blank.dtype), device=place)
        for name, blank in blanks.items()
    }
    if in_symbolic_scope():  # Keras is inferring shapes from made-up values, which are no graph
        return {name: output.zero_() for name, output in outputs.items()}
    tensors = {name: tensor.detach().contiguous() for name, tensor in inputs.items()} | outputs
    if place.type == "cpu":
        threads.run(launch, {name: _host_array(tensor) for name, tensor in tensors.items()}, _team())
    else:
        with torch.cuda.device(place):
            stream = torch.cuda.current_stream().cuda_stream
            launch({name: _device_array(tensor, stream) for name, tensor in tensors.items()})
    return outputs


run_on_cpu = run


@functools.cache
def _team() -> threads.Team | None:
    """Returns PyTorch's OpenMP threads. They spin for milliseconds after its operations, and would hold up others."""
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel  # from the runtime that PyTorch itself has loaded
    except (OSError, AttributeError):
        return None
    parallel.argtypes, parallel.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint), None

    def team(function: Any, job: int, count: int) -> None:
        parallel(function, job, min(count, torch.get_num_threads()), 0)

    return team


def _host_array(tensor: Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:  # PyTorch has no NumPy type for it, and Keras has
        return tensor.view(torch.int16).numpy().view("bfloat16")
    return tensor.numpy()


def _device_array(tensor: Tensor, stream: int) -> DeviceArray:
    return DeviceArray(tensor.data_ptr(), tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."), stream)


def _device_of(inputs: Tensors) -> str:
    kind = next(iter(inputs.values())).device.type
    return "cpu" if kind == "meta" else kind


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operation: Operation, names: list[str], output_names: list[str], *tensors: Tensor) -> Any:
        inputs = dict(zip(names, tensors, strict=True))
        outputs, kept = operation.forward(_device_of(inputs), inputs)
        output_names.extend(outputs)
        context.layout = operation, names, list(inputs | kept), output_names
        context.save_for_backward(*(inputs | kept).values())
        return tuple(outputs.values())

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> Any:
        operation, names, saved_names, output_names = context.layout
        saved = dict(zip(saved_names, context.saved_tensors, strict=True))
        upstream = dict(zip(output_names, output_gradients, strict=True))
        wanted = [name for name, needed in zip(names, context.needs_input_grad[3:], strict=True) if needed]
        if torch.is_grad_enabled() or _is_transformed(*output_gradients):  # the first means `create_graph=True`
            gradients = _through_twin(operation, {name: saved[name] for name in names}, upstream, wanted)
        else:
            gradients = operation.backward(_device_of(saved), saved, upstream, wanted)
        return None, None, None, *map(gradients.get, names)


def _through_twin(operation: Operation, inputs: Tensors, upstream: Tensors, wanted: list[str]) -> Tensors:
    """Returns the `wanted` inputs' gradients by differentiating the portable twin."""
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        views = {name: inputs[name].view_as(inputs[name]) for name in wanted}  # one tensor may have two names
        outputs = operation.portable(inputs | views)
    with_gradient = [name for name in upstream if outputs[name].requires_grad]
    ends, starts = [outputs[name] for name in with_gradient], list(views.values())
    gradients = torch.autograd.grad(
        ends, starts, [upstream[name] for name in with_gradient], create_graph=differentiable, allow_unused=True
    )
    return dict(zip(wanted, gradients, strict=True))


@torch.compiler.disable
def apply(operation: Operation, inputs: Tensors) -> Tensors:
    if _is_transformed(*inputs.values()) or not has_kernels(operation, _device_of(inputs), device()):
        return operation.portable(inputs)
    output_names: list[str] = []  # autograd passes tuples only, so the forward pass fills this in
    outputs = _Function.apply(operation, list(inputs), output_names, *inputs.values())
    return dict(zip(output_names, outputs, strict=True))
