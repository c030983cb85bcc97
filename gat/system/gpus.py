"""The machine's NVIDIA GPUs, and which builds of JAX and Triton their age and their driver allow."""

import functools
import importlib.util
import os
from typing import NamedTuple

from gat.errors import InputError
from gat.system import cuda

# The oldest compute capability that JAX's build for each CUDA runs on, and the oldest driver that runs that CUDA.
OLDEST_CARD = {12: 52, 13: 75}
OLDEST_DRIVER = {12: 525, 13: 580}
HOPPER, BLACKWELL = 90, 100


class Gpu(NamedTuple):
    name: str
    capability: int  # as in 80 for sm_80
    newest_cuda: int  # the major version that its driver runs


@functools.cache
def visible() -> list[Gpu]:
    """Returns the GPUs that this process may use, as the driver numbers them. It takes none of their memory."""
    try:
        cuda.start()
        newest_cuda, _ = cuda.driver_version()
        return [Gpu(cuda.name(number), cuda.capability(number), newest_cuda) for number in range(cuda.count())]
    except (OSError, RuntimeError):  # there is no driver, or it finds no GPU
        return []


def default_gpu() -> Gpu | None:
    """Returns the GPU that a backend takes unless it is told otherwise. It needs no backend to be imported."""
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return None
    return next(iter(visible()), None)


@functools.cache
def installed_cuda() -> int | None:
    """Returns the CUDA version of the build that JAX will load, which is the newer one if both are installed."""
    return next((version for version in (13, 12) if importlib.util.find_spec(f"jax_cuda{version}_plugin")), None)


def check_build(backend: str) -> None:
    """Raises before JAX touches a GPU that its build cannot run on, where it would fail with a traceback."""
    if mismatch := wrong_build(backend):
        raise InputError(mismatch)


def wrong_build(backend: str) -> str | None:
    """Returns one line with the cause and the cure, if JAX's installed CUDA build cannot run on this machine."""
    version = installed_cuda() if backend == "jax" else None
    gpu = default_gpu() if version else None
    if version is None or gpu is None or _can_run(version, gpu):
        return None
    if gpu.capability < OLDEST_CARD[version]:
        cause = f"JAX for CUDA {version} cannot run on this card ({gpu.name})."
    else:
        cause = f"JAX for CUDA {version} needs driver {OLDEST_DRIVER[version]}, and this GPU's ({gpu.name}) is older."
    return f"{cause} JAX_PLATFORMS=cpu runs without it. {_how_to_install_jax(gpu)}"


def unused_gpu_hint(backend: str) -> str | None:
    """For a backend that is running on the CPU, returns a line about the GPU that it is missing, if there is one."""
    gpu = default_gpu()
    if gpu is None:
        return None
    if backend == "torch":
        cure = "Install a CUDA build of PyTorch."
    elif backend == "tensorflow":
        cure = 'Run: pip install "tensorflow[and-cuda]"'
    elif installed_cuda():
        cure = "Its CUDA build is installed but did not start. JAX_PLATFORMS=cuda makes it say why."
    else:
        cure = _how_to_install_jax(gpu)
    return f"This machine has a GPU ({gpu.name}) that {backend} cannot see. {cure}"


def first_unusable_triton(gpu: Gpu) -> tuple[int, int] | None:
    """Returns the first version of Triton that needs a newer driver on this GPU, or None if all will run."""
    if gpu.newest_cuda >= 13 or gpu.capability < HOPPER:
        return None
    return (3, 7) if gpu.capability >= BLACKWELL else (3, 9)


def _can_run(cuda_version: int, gpu: Gpu) -> bool:
    return gpu.capability >= OLDEST_CARD[cuda_version] and gpu.newest_cuda >= cuda_version


def _how_to_install_jax(gpu: Gpu) -> str:
    if _can_run(13, gpu):
        return 'In the project folder: pip install ".[gpu]"'
    if gpu.capability < OLDEST_CARD[12]:
        return "No build of JAX runs on a card this old."
    command = 'pip install ".[gpu-cuda12]"'
    if first_unusable_triton(gpu) == (3, 7):
        command += ' "triton<3.7"'
    if installed_cuda() == 13:
        command = f"pip uninstall -y jax-cuda13-plugin jax-cuda13-pjrt && {command}"
    if gpu.newest_cuda < 12:
        return f"Update the driver to {OLDEST_DRIVER[12]} or newer. Then, in the project folder: {command}"
    return f"In the project folder: {command}"
