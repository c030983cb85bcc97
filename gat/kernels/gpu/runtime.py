"""Launching a pass on the GPU that holds its arrays, and on the backend's own stream.

Triton's launcher needs PyTorch and a C compiler, and a JAX installation has neither. So Triton only
compiles here, and the CUDA driver launches: one route for both backends.
"""

import ctypes
import dataclasses
import functools
import math
import struct
import threading
from typing import Any, NamedTuple

import numpy as np

from gat.kernels.gpu import compiler
from gat.kernels.gpu.calls import Operand, Plan
from gat.kernels.launch import DeviceArray
from gat.system import cuda

_WORD = 8  # bytes for each parameter, whatever its type
_compiling = threading.Lock()  # each GPU's steps run in a thread of their own


class _Launch(NamedTuple):
    function: ctypes.c_void_p
    shared_bytes: int
    programs: int
    first_parameter: int


class _Prepared(NamedTuple):
    """A pass's parameters lie in one table: a word for each array's address, and then the `numbers`."""

    launches: list[_Launch]
    numbers: bytes
    offsets: np.ndarray  # into that table, for each parameter of each launch


@dataclasses.dataclass(frozen=True)
class Driver:
    """A `Launch`'s driver, which queues a plan's calls and does not wait for them."""

    plan: Plan

    def __call__(self, settings: Any, arrays: dict[str, DeviceArray]) -> None:
        _queue(self.plan, settings, arrays)


def _queue(plan: Plan, settings: Any, arrays: dict[str, DeviceArray]) -> None:
    located = next(array for array in arrays.values() if math.prod(array.shape))  # an empty one is on no GPU
    gpu = cuda.gpu_of(located.address)
    layout = tuple(
        [(name, array.shape, array.dtype, array.address % compiler.ALIGNMENT == 0) for name, array in arrays.items()]
    )
    with cuda.current(gpu):
        launches, numbers, offsets = _prepare(gpu, plan, settings, layout)
        addresses = struct.pack(f"<{len(arrays)}Q", *[array.address for array in arrays.values()])
        table = np.frombuffer(addresses + numbers, np.uint64)
        pointers = offsets + np.uint64(table.ctypes.data)
        base = pointers.ctypes.data
        for function, shared_bytes, programs, first in launches:
            cuda.launch(function, programs, compiler.THREADS, shared_bytes, located.stream, base + _WORD * first)


@functools.lru_cache(maxsize=1024)
def _prepare(gpu: int, plan: Plan, settings: Any, layout: tuple[tuple[Any, ...], ...]) -> _Prepared:
    operands = {each[0]: Operand(*each) for each in layout}
    address_offsets = {name: _WORD * index for index, name in enumerate(operands)}
    null = _WORD * len(operands)
    launches: list[_Launch] = []
    offsets: list[int] = []
    numbers = bytes(_WORD)
    for call in plan(settings, operands):
        if call.programs == 0:
            continue
        variant = compiler.variant_of(call)
        launches.append(_Launch(*_load(gpu, call.kernel, variant), call.programs, len(offsets)))
        for name, (kind, _) in zip(call.kernel.arg_names, variant, strict=True):
            if kind.startswith("*"):
                offsets.append(address_offsets[call.arguments[name].name])
            elif kind != "constexpr":
                offsets.append(null + len(numbers))
                numbers += struct.pack("<f4x" if kind == "fp32" else "<i4x", call.arguments[name])
        offsets += [null] * len(compiler.SCRATCH)
    return _Prepared(launches, numbers, np.array(offsets, np.uint64))


@functools.cache
def _load(gpu: int, kernel: Any, variant: compiler.Variant) -> tuple[ctypes.c_void_p, int]:
    # Loading is outside the lock: it can wait for this GPU, which can be waiting for another GPU's thread.
    with _compiling:
        compiled = compiler.compile_for(cuda.capability(gpu), kernel, variant)
    shared_bytes = compiled.metadata.shared
    return cuda.load_function(compiled.asm["cubin"], compiled.metadata.name, shared_bytes), shared_bytes
