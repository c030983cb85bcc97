"""Loading a variant's machine code and calling it. Numba is imported only if the code is not in the cache."""

import ctypes
import functools
import threading
from typing import Any

import numpy as np
from llvmlite import binding as llvm

from gat.kernels import cache
from gat.kernels.cpu.variants import ENTRY, Variant, words_of

FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)  # calling one releases the GIL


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
        from gat.kernels.cpu import compiler, generated

        return compiler.object_code(variant) if variant.walk is None else generated.object_code(variant)

    return cache.remembered(variant.file_name, compile_now)


_linking = threading.Lock()


def link(assembly: str = "", object_code: bytes | None = None) -> int:
    """Loads LLVM assembly or object code into this process, and returns the address of its `ENTRY`."""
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
