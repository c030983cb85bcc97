"""The few functions of the CUDA driver that are needed. A GPU is named by its number among the visible ones."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any

LIBRARY = "libcuda.so.1"

_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _MAX_DYNAMIC_SHARED_BYTES, _POINTER_DEVICE = 75, 76, 8, 9


def start() -> None:
    """Starts the driver, as a backend would. It makes no context, and so takes no memory on any GPU."""
    _call("cuInit", 0)


def count() -> int:
    return _get("cuDeviceGetCount", ctypes.c_int).value


def name(gpu: int) -> str:
    text = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", text, len(text), _device(gpu))
    return text.value.decode()


def gpu_of(address: int) -> int:
    return _get("cuPointerGetAttribute", ctypes.c_int, _POINTER_DEVICE, ctypes.c_void_p(address)).value


@contextlib.contextmanager
def current(gpu: int) -> Iterator[None]:
    """Makes this GPU current in this thread, since a backend's worker may have none, or another."""
    _call("cuCtxPushCurrent_v2", _primary_context(gpu))
    try:
        yield
    finally:
        _get("cuCtxPopCurrent_v2", ctypes.c_void_p)


def capability(gpu: int) -> int:
    """Returns the compute capability, as in 80 for sm_80."""
    major = _get("cuDeviceGetAttribute", ctypes.c_int, _CAPABILITY_MAJOR, _device(gpu)).value
    return 10 * major + _get("cuDeviceGetAttribute", ctypes.c_int, _CAPABILITY_MINOR, _device(gpu)).value


def driver_version() -> tuple[int, int]:
    """Returns the newest CUDA that the driver runs, as a major and a minor version."""
    number = _get("cuDriverGetVersion", ctypes.c_int).value
    return number // 1000, number % 1000 // 10


def free_bytes(gpu: int) -> int:
    with current(gpu):
        return _get("cuMemGetInfo_v2", ctypes.c_size_t, ctypes.byref(ctypes.c_size_t())).value


def load_function(binary: bytes, name: str, shared_bytes: int) -> ctypes.c_void_p:
    """Loads a compiled kernel onto the current GPU, and returns its handle."""
    module = _get("cuModuleLoadData", ctypes.c_void_p, binary)
    function = _get("cuModuleGetFunction", ctypes.c_void_p, module, name.encode())
    _call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes)
    return function


def launch(function: Any, programs: int, threads: int, shared_bytes: int, stream: int, parameters: int) -> None:
    """Queues a kernel. `parameters` is the address of an array, which holds the address of each parameter."""
    shape = programs, 1, 1, threads, 1, 1
    _call("cuLaunchKernel", function, *shape, shared_bytes, ctypes.c_void_p(stream), ctypes.c_void_p(parameters), None)


def _device(gpu: int) -> ctypes.c_int:
    return _get("cuDeviceGet", ctypes.c_int, gpu)


@functools.cache
def _primary_context(gpu: int) -> ctypes.c_void_p:
    return _get("cuDevicePrimaryCtxRetain", ctypes.c_void_p, _device(gpu))


@functools.cache
def _function(name: str) -> Any:
    return getattr(ctypes.CDLL(LIBRARY), name)


def _call(name: str, *arguments: Any) -> None:
    if status := _function(name)(*arguments):
        message = ctypes.c_char_p()
        _function("cuGetErrorString")(status, ctypes.byref(message))
        cause = (message.value or b"unknown error").decode()
        raise RuntimeError(f'{name} failed: {cause} ({status}). `implementation="portable"` avoids the GPU kernels.')


def _get(name: str, kind: Any, *arguments: Any) -> Any:
    """Calls a driver function that answers through its first argument."""
    answer = kind()
    _call(name, ctypes.byref(answer), *arguments)
    return answer
