"""Our Numba functions as machine code with one calling convention, loaded from a cache without Numba.

Every function takes the address of a block of 64-bit words and returns one word. An array takes a word for its address
and one for each size, a number takes one, and a tile takes none.
"""

import ctypes
import functools
import hashlib
import os
import threading
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np
from llvmlite import binding as llvm

from gat.kernels import cache, hashing

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
ENTRY = "gat_entry"
INTEGER, FLOAT, ADDRESS = "integer", "float", "address"  # the last is the block's own address
FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)  # calling one releases the GIL


class Array(NamedTuple):
    dtype: str
    rank: int


class Tile(NamedTuple):
    """An argument that arrives as a `simd` tile of zeros, and so fixes a shape at compile time."""

    heads: int
    width: int


class Spec(NamedTuple):
    """An array whose address is not known yet."""

    shape: tuple[int, ...]
    dtype: str


Kind = Array | Tile | str


class Variant(NamedTuple):
    """A function, compiled for some kinds of arguments. Those that it has no kind for are None, and compiled out."""

    name: str  # "module.function", in this package
    kinds: tuple[tuple[str, Kind], ...]  # in the order of their words

    @classmethod
    def of(cls, name: str, arguments: dict[str, Any]) -> "Variant":
        return cls(name, tuple((key, _kind_of(value)) for key, value in arguments.items()))

    @classmethod
    def from_json(cls, record: Any) -> "Variant":
        def kind_of(stored: Any) -> Kind:
            if isinstance(stored, str):
                return stored
            return Array(*stored) if isinstance(stored[0], str) else Tile(*stored)

        name, kinds = record
        return cls(name, tuple((key, kind_of(stored)) for key, stored in kinds))

    @property
    def file_name(self) -> str:
        return f"{self.label}-{_processor()}.o"

    @property
    def label(self) -> str:
        """The same in every process, and different whenever the code or the meaning of its arguments is."""
        return f"gat_{self.name.replace('.', '_')}_{hashlib.sha256(repr(self).encode() + _sources()).hexdigest()[:16]}"


# What XLA calls for any kernel: see `xla_handler`.
XLA_HANDLE = Variant("xla_handler.handle", (("frame", INTEGER), ("kernel", INTEGER), ("task", INTEGER)))
XLA_TASK = Variant("xla_handler.task", (("job", ADDRESS),))


def _kind_of(value: Any) -> Kind:
    if isinstance(value, Spec | np.ndarray):
        return Array(str(value.dtype), len(value.shape))
    return value if isinstance(value, Tile) else FLOAT if isinstance(value, float) else INTEGER


def words_of(value: Any) -> list[int]:
    if isinstance(value, Spec | np.ndarray):
        return [0 if isinstance(value, Spec) else value.ctypes.data, *value.shape]
    if isinstance(value, Tile):
        return []
    return [int(np.float32(value).view(np.int32) if isinstance(value, float) else value)]


def call(name: str, **arguments: Any) -> int:
    """Runs a function on this thread. Its arrays must be C-contiguous, and it checks no index."""
    if not all(value.flags.c_contiguous for value in arguments.values() if isinstance(value, np.ndarray)):
        raise ValueError(f"{name} takes C-contiguous arrays.")
    block = np.array([word for value in arguments.values() for word in words_of(value)], np.int64)
    return FUNCTION(address_of(Variant.of(name, arguments)))(block.ctypes.data)


@functools.cache
def address_of(variant: Variant) -> int:
    return link(object_code=object_code(variant))


def object_code(variant: Variant) -> bytes:
    def compile_now() -> bytes:
        from gat.kernels.cpu import compiler

        return compiler.object_code(variant)

    return cache.remembered(variant.file_name, compile_now)


_linking = threading.Lock()


def link(assembly: str = "", object_code: bytes | None = None) -> int:
    """The address of `ENTRY`, from LLVM assembly or from object code."""
    with _linking:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=0, jit=True)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(assembly), machine)
        if object_code is not None:
            engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        engine.finalize_object()
        address = engine.get_function_address(ENTRY)
        engine.detach()  # never freed: XLA may hold the address until the process ends
        return address


@functools.cache
def _sources() -> bytes:
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(hashing.__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


@functools.cache
def has_wide_registers() -> bool:
    return "+avx512f" in _features().split(",")


def _features() -> str:
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on some systems, and then goes by the processor's name
        return ""


@functools.cache
def _processor() -> str:
    """Machines that share a home folder may differ in their instructions."""
    chosen = [os.environ.get(f"NUMBA_{name}") for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")]
    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), _features()
    return hashlib.sha256(repr((llvmlite.__version__, chosen, host)).encode()).hexdigest()[:8]
