"""Backends with no bridge, such as NumPy and OpenVINO, take the portable path."""

import keras
import numpy as np

from gat.data.graph import Tensor


def device() -> str:
    return "cpu"


def obstacle() -> str | None:
    return f"the {keras.backend.backend()} backend has no fused kernels"


def is_exporting() -> bool:
    return False


def is_concrete(tensor: Tensor) -> bool:
    return isinstance(tensor, np.ndarray)
