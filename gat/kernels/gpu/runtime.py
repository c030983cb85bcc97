"""Compiling Triton kernels, and launching them on the backend's own stream.

Triton's launcher needs PyTorch and a C compiler, and a JAX installation has neither. So Triton only
compiles here, and the CUDA driver launches: one route for both backends.
"""

import contextlib
import ctypes
import functools
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from gat.kernels.launch import DeviceArray

_POINTER_TYPES = {"float32": "*fp32", "bfloat16": "*bf16", "float16": "*fp16", "int32": "*i32"}
_WARP = 32
_ALIGNMENT = 16  # bytes: an aligned array is read with wide loads
_SCRATCH_POINTERS = 2  # Triton appends these to a kernel's parameters; ours use neither
_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _MAX_DYNAMIC_SHARED_BYTES, _POINTER_DEVICE = 75, 76, 8, 9

Variant = tuple[Any, ...]


class _Loaded(NamedTuple):
    function: ctypes.c_void_p
    shared_bytes: int
    layout: struct.Struct  # the parameters, eight bytes apart
    offsets: range


def variant_of(kernel: Any, arguments: dict[str, Any]) -> Variant:
    """What is compiled in, for each parameter: a type and its alignment, or a constant. Absent ones are None."""
    return tuple(_describe(name, arguments.get(name)) for name in kernel.arg_names)


def _describe(name: str, value: Any) -> tuple[str, Any]:
    if value is None or name.isupper():
        return "constexpr", value
    if isinstance(value, DeviceArray):
        return _POINTER_TYPES[value.dtype], value.address % _ALIGNMENT == 0
    return "fp32" if isinstance(value, float) else "i32", False


def compile_for(capability: int, kernel: Any, variant: Variant, num_warps: int) -> Any:
    """Needs no GPU. Triton caches the result on disk."""
    described = dict(zip(kernel.arg_names, variant, strict=True))
    source = ASTSource(
        kernel,
        signature={name: kind for name, (kind, _) in described.items()},
        constexprs={name: value for name, (kind, value) in described.items() if kind == "constexpr"},
        attrs={
            (index,): [["tt.divisibility", _ALIGNMENT]]
            for index, (kind, aligned) in enumerate(variant)
            if kind.startswith("*") and aligned
        },
    )
    options = {"num_warps": num_warps, "num_stages": 1, "enable_fp_fusion": True}
    return triton.compile(source, GPUTarget("cuda", capability, _WARP), options)


def launch(kernel: Any, programs: int, arguments: dict[str, Any]) -> None:
    """Queues the kernel on its arrays' stream. It takes its arguments by name."""
    if programs == 0:
        return
    variant, warps = variant_of(kernel, arguments), arguments["num_warps"]
    values = [arguments[name] for name, (kind, _) in zip(kernel.arg_names, variant, strict=True) if kind != "constexpr"]
    array = next(value for value in values if isinstance(value, DeviceArray) and value.address)
    with _context_of(array.address) as device:
        loaded = _load(device, kernel, variant, warps)
        block = ctypes.create_string_buffer(loaded.layout.pack(*(getattr(value, "address", value) for value in values)))
        base = ctypes.addressof(block)
        pointers = (ctypes.c_void_p * len(loaded.offsets))(*(base + offset for offset in loaded.offsets))
        stream = ctypes.c_void_p(array.stream)
        shape = programs, 1, 1, warps * _WARP, 1, 1
        _cuda("cuLaunchKernel", loaded.function, *shape, loaded.shared_bytes, stream, pointers, None)


@functools.cache
def _load(device: int, kernel: Any, variant: Variant, num_warps: int) -> _Loaded:
    major = _get("cuDeviceGetAttribute", ctypes.c_int, _CAPABILITY_MAJOR, device).value
    minor = _get("cuDeviceGetAttribute", ctypes.c_int, _CAPABILITY_MINOR, device).value
    compiled = compile_for(10 * major + minor, kernel, variant, num_warps)
    module = _get("cuModuleLoadData", ctypes.c_void_p, compiled.asm["cubin"])
    handle = _get("cuModuleGetFunction", ctypes.c_void_p, module, compiled.metadata.name.encode())
    _cuda("cuFuncSetAttribute", handle, _MAX_DYNAMIC_SHARED_BYTES, compiled.metadata.shared)
    codes = "".join({"i32": "i4x", "fp32": "f4x"}.get(kind, "Q") for kind, _ in variant if kind != "constexpr")
    layout = struct.Struct(f"<{codes}{8 * _SCRATCH_POINTERS}x")
    return _Loaded(handle, compiled.metadata.shared, layout, range(0, layout.size, 8))


@contextlib.contextmanager
def _context_of(address: int) -> Iterator[int]:
    """Makes the GPU that holds this address current, since a backend's worker thread may have none."""
    device = _get("cuPointerGetAttribute", ctypes.c_int, _POINTER_DEVICE, ctypes.c_void_p(address)).value
    _cuda("cuCtxPushCurrent_v2", _primary_context(device))
    try:
        yield device
    finally:
        _get("cuCtxPopCurrent_v2", ctypes.c_void_p)


@functools.cache
def _primary_context(device: int) -> ctypes.c_void_p:
    return _get("cuDevicePrimaryCtxRetain", ctypes.c_void_p, device)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _cuda(name: str, *arguments: Any) -> None:
    if status := getattr(_driver(), name)(*arguments):
        message = ctypes.c_char_p()
        _driver().cuGetErrorString(status, ctypes.byref(message))
        raise RuntimeError(f'{name} failed: {message.value!r}. `implementation="portable"` avoids the GPU kernels.')


def _get(name: str, kind: Any, *arguments: Any) -> Any:
    """Calls a driver function that answers through its first argument."""
    answer = kind()
    _cuda(name, ctypes.byref(answer), *arguments)
    return answer
