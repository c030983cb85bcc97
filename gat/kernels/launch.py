"""What a bridge needs to know in order to run a kernel, whatever the backend and device."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import keras

from gat.data.graph import Tensor

Tensors = dict[str, Tensor]


class Blank(NamedTuple):
    """An output for the backend to allocate and the kernel to fill."""

    shape: tuple[Any, ...]
    dtype: str = "float32"


def like(tensor: Tensor) -> Blank:
    """Returns a blank with this tensor's shape and dtype."""
    return Blank(tuple(keras.ops.shape(tensor)), keras.backend.standardize_dtype(tensor.dtype))


def only(tensors: Tensors, *names: str) -> Tensors:
    """Returns the tensors that have these names, leaving out any that are absent."""
    return {name: tensors[name] for name in names if name in tensors}


def count_copies(inputs: Tensors) -> Any:
    """Returns how many copies of their graph these inputs have rows for. See `RepeatedGraph`."""
    return keras.ops.shape(inputs["signals"])[0] if "signals" in inputs else 1


def rows_of_one_copy(inputs: Tensors, array: Tensor) -> Any:
    copies = count_copies(inputs)
    return keras.ops.shape(array)[0] // (max(copies, 1) if isinstance(copies, int) else copies)


class DeviceArray(NamedTuple):
    """A C-contiguous array in GPU memory."""

    address: int
    shape: tuple[int, ...]
    dtype: str
    stream: int


@dataclass(frozen=True)
class Launch:
    """A kernel driver with its settings. Equal launches share compiled code.

    The driver takes inputs and outputs by name. A GPU driver takes `DeviceArray`s and launches its kernels. A CPU
    driver takes shapes and dtypes, and returns the `Plan` by which native code runs its kernel.
    """

    driver: Callable[[Any, dict[str, Any]], Any]
    settings: Any = None

    def __call__(self, arrays: dict[str, Any]) -> Any:
        return self.driver(self.settings, arrays)


class Operation(Protocol):
    """A hashable function of named tensors, with a fused first derivative and a portable twin for all others."""

    @property
    def devices(self) -> Collection[str]:
        """Returns the kinds of device that have kernels for this operation."""

    def portable(self, inputs: Tensors) -> Tensors:
        """Returns the outputs as the twin computes them, with `keras.ops`."""

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        """Returns the outputs, and what else the backward pass needs. Their shapes are alike on all devices."""

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        """Returns the gradients of the `wanted` inputs, by name."""
