"""Naming the device that a verdict is about, and all that the verdict depends on."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import platform
import re
from pathlib import Path
from typing import Any, NamedTuple

import keras

from gat.system import cuda

PACKAGES = {"jax": ("jax", "jaxlib"), "torch": ("torch",), "tensorflow": ("tensorflow", "tensorflow-cpu")}
SOURCE_FOLDERS = ("kernels", "selfcheck")  # a verdict lapses when a file in one of these changes
_GAT = Path(__file__).parents[2]


class Device(NamedTuple):
    kind: str  # as the bridges name it
    number: int  # among the visible ones of its kind
    name: str


def current(kind: str) -> Device:
    """Returns the device of this kind on which the backend computes by default."""
    if kind == "cuda":
        return current_gpu()
    return Device(kind, 0, _processor() if kind == "cpu" else kind)


def current_gpu() -> Device:
    """Returns the GPU that the running backend has been told to use. Raises a `RuntimeError` if it has none.

    `gpus.default_gpu` asks the driver instead, so it works before a backend is imported but cannot know that choice.
    """
    backend = keras.backend.backend()
    if backend == "torch":
        import torch

        if not torch.cuda.is_available():
            raise RuntimeError("PyTorch sees no GPU")
        return _torch_gpu(torch.cuda.current_device())
    if backend == "jax":
        import jax

        return _jax_gpu(jax.config.jax_default_device)
    return Device("cuda", 0, "the GPU")


@functools.cache
def _torch_gpu(number: int) -> Device:
    import torch

    return Device("cuda", number, torch.cuda.get_device_name(number))


@functools.cache
def _jax_gpu(default: Any) -> Device:
    import jax

    gpus = jax.local_devices(backend="cuda")
    gpu = default if default in gpus else gpus[0]
    return Device("cuda", gpu.local_hardware_id, gpu.device_kind)


def describe(device: Device) -> dict[str, str]:
    """Returns the setup, which is all that a verdict depends on. GPUs of one model have the same setup."""
    backend = keras.backend.backend()
    setup = {"backend": backend, "device": device.name, "python": platform.python_version()}
    compilers = ("triton", "pytorch-triton") if device.kind == "cuda" else ("numba",)
    for package in ("keras-graph-attention", "keras", *PACKAGES.get(backend, ()), *compilers):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            setup[package] = importlib.metadata.version(package)
    if device.kind == "cuda":
        setup |= _driver()
        if "TRITON_INTERPRET" in os.environ:
            setup["TRITON_INTERPRET"] = os.environ["TRITON_INTERPRET"]
    return setup | {"kernel sources": _digest_of_sources()}


def _driver() -> dict[str, str]:
    versions = {}
    with contextlib.suppress(OSError, RuntimeError):  # the check will say what is wrong with it
        versions["CUDA"] = "{}.{}".format(*cuda.driver_version())
    with contextlib.suppress(OSError):
        if release := re.search(r"\d+\.[\d.]+", Path("/proc/driver/nvidia/version").read_text()):
            versions["NVIDIA driver"] = release[0]
    return versions


def _digest_of_sources() -> str:
    files = sorted(path for folder in SOURCE_FOLDERS for path in (_GAT / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def _processor() -> str:
    with contextlib.suppress(OSError):
        if model := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return model[1]
    return platform.processor() or platform.machine()
