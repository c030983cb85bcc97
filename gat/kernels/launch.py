"""What a bridge needs to know in order to run a kernel, whatever the backend and device."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Protocol

from gat.graph import Tensor

Tensors = dict[str, Tensor]


class Blank(NamedTuple):
    """An output for the backend to allocate and the kernel to fill."""

    shape: tuple[Any, ...]
    dtype: str = "float32"


class DeviceArray(NamedTuple):
    """A C-contiguous array in GPU memory."""

    address: int
    shape: tuple[int, ...]
    dtype: str
    stream: int


class Launch(NamedTuple):
    """A kernel driver with its settings. Equal launches share compiled code.

    The driver takes inputs and outputs by name: NumPy arrays on a CPU, `DeviceArray`s on a GPU.
    """

    driver: Callable[[Any, dict[str, Any]], None]
    settings: Any = None

    def __call__(self, arrays: dict[str, Any]) -> None:
        self.driver(self.settings, arrays)


class Operation(Protocol):
    """A differentiable function whose two passes are launches."""

    def forward(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
        """The outputs, and whatever the backward pass needs besides the inputs."""

    def backward(self, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        """Gradients by input name. Those not `wanted` may be left out."""
