"""Preparing a batch's arrays for the device."""

from typing import Any

import keras
import numpy as np

from gat.data.graph import Tensor


def in_floatx(array: Any) -> Any:
    """Returns a NumPy array of float64 in Keras's default precision, and anything else as it is."""
    is_double = isinstance(array, np.ndarray) and array.dtype == np.float64
    return array.astype(keras.config.floatx(), copy=False) if is_double else array


def on_device(batch: Any) -> Any:
    """Moves a batch to the device once, so that it stays there between epochs."""

    def move(array: Tensor) -> Tensor:
        # TensorFlow's input pipeline starts from the host in any case.
        array = in_floatx(array)
        return array if keras.backend.backend() == "tensorflow" else keras.ops.convert_to_tensor(array)

    return keras.tree.map_structure(move, batch)
