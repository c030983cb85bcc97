"""One module per Keras backend, each with the same functions.

- `device()`: where tensors go by default: "cpu", "cuda", or another platform's name.
- `obstacle()`: why no kernel can be launched from the code being run or traced, or None.
- `is_exporting()`: whether the code is being traced for a file, which will have no copy of the kernels.
- `is_concrete(tensor)`: whether its values can be read now.
- `run_on_cpu(launch, inputs, blanks)`, and `run` for a GPU: allocate the blanks, run the launch, and return them.
- `apply(operation, inputs)`: the operation's outputs, on the device that the step runs on, with all their derivatives.
"""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import keras

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def active() -> ModuleType:
    """Returns the bridge of the backend that Keras runs on."""
    backend = keras.backend.backend()
    name = backend if backend in ("jax", "tensorflow", "torch") else "other"
    return importlib.import_module(f"{__name__}.{name}_bridge")


def outside_torch_compile(function: Function) -> Function:
    """Makes `torch.compile` call this function as it stands, and not look inside it."""
    if keras.backend.backend() != "torch":
        return function
    import torch

    return torch.compiler.disable(function)
