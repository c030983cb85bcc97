"""Choosing Keras's backend, which has to happen before Keras is imported."""

import contextlib
import importlib.util
import json
import os
import sys
from pathlib import Path

from gat.errors import InputError, check_choice

BACKENDS = ("jax", "tensorflow", "torch")


def fall_back_to_jax() -> None:
    """Selects JAX only where Keras would otherwise fail for want of TensorFlow, its own default."""
    if os.environ.get("KERAS_BACKEND") or "keras" in sys.modules or importlib.util.find_spec("tensorflow"):
        return
    configured = "tensorflow"
    with contextlib.suppress(OSError, ValueError):
        home = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser()
        configured = json.loads((home / "keras.json").read_bytes()).get("backend", configured)
    if configured == "tensorflow":
        os.environ["KERAS_BACKEND"] = "jax"


def select(requested: str | None) -> str:
    """Sets and returns a command's backend: the requested one, else `KERAS_BACKEND`, else JAX.

    `keras.json` is no sign of a choice here, because Keras writes TensorFlow into it unasked.
    """
    backend = requested or os.environ.get("KERAS_BACKEND") or "jax"
    check_choice("--backend", backend, BACKENDS)
    if importlib.util.find_spec(backend) is None:
        raise InputError(f'The {backend} backend is not installed. In the project folder: pip install ".[{backend}]"')
    if "keras" in sys.modules and sys.modules["keras"].backend.backend() != backend:
        raise InputError(f"Keras is already running on another backend. Start a new process to use {backend}.")
    os.environ["KERAS_BACKEND"] = backend
    return backend
