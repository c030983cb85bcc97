"""Running a part of a model, such as one layer or its head, as a compiled step of its own."""

from collections.abc import Callable, Hashable
from typing import Any

import keras
import numpy as np

from gat.data.graph import Tensor
from gat.engine import prediction
from gat.engine.interface import Model


class CompiledParts:
    """Keeps a model's compiled parts for as long as the model. It is no Keras object, so none of them is saved."""

    def __init__(self) -> None:
        self._parts: dict[Hashable, _Part] = {}

    def run(self, model: Model, name: Hashable, function: Callable[[Any], Tensor], inputs: Any) -> np.ndarray:
        """Returns `function(inputs)` with the model's present weights. A name must always mean the same function."""
        with model.engine.lock:
            if name not in self._parts:
                self._parts[name] = _Part(model, function)
            return prediction.step(self._parts[name], inputs)


class _Part(Model):
    """It holds the whole model, so that the weights are arguments of the compiled step and not constants."""

    def __init__(self, model: Model, function: Callable[[Any], Tensor]) -> None:
        super().__init__(name="part", autocast=False, dtype=model.dtype_policy)
        self.model, self.function, self.built = model, function, True

    def call(self, inputs: Any) -> Tensor:
        return keras.ops.cast(self.function(inputs), self.variable_dtype)
