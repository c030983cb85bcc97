"""One module per Keras backend, each with the same five functions.

- `device()`: "cpu", "cuda", or another platform's name.
- `obstacle()`: why no kernel can be launched from the code being run or traced, or None.
- `is_concrete(tensor)`: whether its values can be read now.
- `run(launch, inputs, blanks)`: allocates the blanks, runs the launch, and returns them.
- `apply(operation, inputs)`: the operation's outputs, tied to its backward pass.
"""

import functools
import importlib
from types import ModuleType

import keras


@functools.cache
def active() -> ModuleType:
    backend = keras.backend.backend()
    name = backend if backend in ("jax", "tensorflow", "torch") else "other"
    return importlib.import_module(f"{__name__}.{name}_bridge")
