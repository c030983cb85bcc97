"""Recording the `keras.ops` that a function applies to symbolic tensors. It relies on Keras's private side.

Keras tells the operation that made a tensor of each call that reads the tensor. A `Recording` stands in for that
operation, and so hears of every call in order, even if the function then fails.
"""

from typing import Any, NamedTuple

import keras
from keras.src.activations.activations import ReLU
from keras.src.ops import core, linalg, math, nn, numpy

from gat.errors import InputError


class Call(NamedTuple):
    operation: Any  # one of Keras's operations, or a layer
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    outputs: list["Recorded"]

    @property
    def name(self) -> str | None:
        """The name of the operation's class, if it is one of `keras.ops`."""
        kind = type(self.operation)
        is_known = any(getattr(module, kind.__name__, None) is kind for module in (numpy, nn, math, core, linalg))
        return kind.__name__ if is_known or kind is ReLU else None

    @property
    def recorded_inputs(self) -> list["Recorded"]:
        return [each for each in keras.tree.flatten((self.arguments, self.keywords)) if isinstance(each, Recorded)]


class Recorded(keras.KerasTensor):
    """A symbolic tensor whose uses are recorded."""

    recording: "Recording"
    number: int  # in the order of making
    is_argument = False

    def __eq__(self, other: object) -> Any:
        return keras.ops.equal(self, other)  # Keras's own would be False, whatever the values

    __hash__ = object.__hash__

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__((key,) if isinstance(key, slice) else key)  # Keras takes a slice only in a tuple

    def _in_place(self, _: Any) -> Any:
        if self.is_argument and keras.backend.backend() == "torch":
            raise InputError(
                "On PyTorch, `x += y` and the like would overwrite the function's input. Write `x = x + y`."
            )
        return NotImplemented  # so Python makes a new tensor

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _in_place

    @property
    def _keras_history(self) -> Any:
        return _History(self.recording)

    @_keras_history.setter
    def _keras_history(self, _: Any) -> None:
        """Ignores the operation that made the tensor."""


class _History(NamedTuple):
    operation: "Recording"


class Recording:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._count, self._last_node = 0, None

    def new_tensor(self, shape: tuple[int | None, ...], dtype: str) -> Recorded:
        tensor = self._adopt(keras.KerasTensor(shape, dtype, name="row"))
        tensor.is_argument = True
        return tensor

    def _adopt(self, tensor: Any) -> Recorded:
        tensor.__class__ = Recorded
        tensor.recording, tensor.number = self, self._count
        self._count += 1
        return tensor

    @property
    def _outbound_nodes(self) -> "Recording":
        return self

    def append(self, node: Any) -> None:
        """Keras calls this once for each of a call's tensors."""
        if node is not self._last_node:
            self._last_node = node
            node.operation._inbound_nodes.remove(node)  # or a layer would keep one for each step of training
            outputs = [each if isinstance(each, Recorded) else self._adopt(each) for each in node.outputs]
            self.calls.append(Call(node.operation, node.arguments.args, node.arguments.kwargs, outputs))
