"""From a Numba function to object code. Only a process that finds no cached copy imports this, and Numba."""

import importlib
import inspect
from collections.abc import Iterator
from itertools import count
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gat.kernels.cpu import jit, variants
from gat.kernels.cpu.simd import TileType

WORD = ir.IntType(64)


@global_compiler_lock
def object_code(variant: variants.Variant) -> bytes:
    """Returns object code that holds one function, `variants.ENTRY`, which runs the variant."""
    module_name, function_name = variant.name.split(".")
    function = getattr(importlib.import_module(f"{__package__}.{module_name}"), function_name)
    kinds = dict(variant.kinds)
    parameters = {name: _numba_type(kinds.get(name)) for name in inspect.signature(function).parameters}

    context = cpu_target.target_context
    library = context.codegen().create_library(variant.name)
    library.enable_object_caching()
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), jit.OPTIONS | {"nopython": True})
    flags.no_compile = True  # the entry has yet to join the library
    signature = tuple(parameters.values())
    compiled = compiler.compile_extra(
        cpu_target.typing_context, context, function, signature, None, flags, {}, library=library
    )

    module = context.create_module("entry")
    entry = ir.Function(module, ir.FunctionType(WORD, [WORD]), variants.ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    block = builder.inttoptr(entry.args[0], WORD.as_pointer())
    words = (builder.load(builder.gep(block, [WORD(index)])) for index in count())
    values = {name: _unpack(context, builder, kind, entry.args[0], words) for name, kind in kinds.items()}
    arguments = [values.get(name, context.get_dummy_value()) for name in parameters]
    callee, returned = context.declare_function(module, compiled.fndesc), compiled.signature.return_type
    _, result = context.call_conv.call_function(builder, callee, returned, signature, arguments)
    builder.ret(WORD(0) if returned == types.none else context.cast(builder, result, returned, types.int64))
    library.add_ir_module(module)
    library.finalize()
    return library.serialize_using_object_code()[2][0]


def _numba_type(kind: variants.Kind | None) -> Any:
    if isinstance(kind, variants.Array):
        return types.Array(types.uint16 if kind.dtype == "bfloat16" else getattr(types, kind.dtype), kind.rank, "C")
    if isinstance(kind, variants.Tile):
        return TileType(kind.heads, kind.width)
    if kind is None:
        return types.none
    return types.float32 if kind == variants.FLOAT else types.int64


def _unpack(context: Any, builder: Any, kind: variants.Kind, address: Any, words: Iterator[Any]) -> Any:
    """Emits code that reads one argument from its words. It is the inverse of `variants.words_of`."""
    wanted = _numba_type(kind)
    if isinstance(kind, variants.Tile):
        return ir.Constant(context.get_value_type(wanted), None)
    if isinstance(kind, variants.Array):
        array = context.make_array(wanted)(context, builder)
        data, shape = builder.inttoptr(next(words), array.data.type), [next(words) for _ in range(kind.rank)]
        strides = [WORD(wanted.dtype.bitwidth // 8)]
        for size in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
        return array._getvalue()
    if kind == variants.FLOAT:
        return builder.bitcast(builder.trunc(next(words), ir.IntType(32)), ir.FloatType())
    return address if kind == variants.ADDRESS else next(words)
