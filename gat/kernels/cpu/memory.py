"""Raw memory, atomics and calls by address, for Numba code that works with C structures. Addresses are integers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gat.kernels.cpu.plans import MAX_BLOCK_WORDS

BYTE, HALF_WORD, WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def _on_words(count: int, emit: Callable[..., Any], result: Any = types.int64) -> Any:
    """Returns a Numba intrinsic that takes `count` integers, and whose code `emit` writes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = (context.cast(builder, *each, types.int64) for each in zip(values, signature.args, strict=True))
        answer = emit(builder, *words)
        return context.get_dummy_value() if result is types.void else answer

    typers = (
        lambda _: (result(), generate),
        lambda _, a: (result(a), generate),
        lambda _, a, b: (result(a, b), generate),
        lambda _, a, b, c: (result(a, b, c), generate),
    )
    return intrinsic(typers[count])


def _at(builder: Any, address: Any, kind: Any = WORD) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


def _libc(builder: Any, name: str, result: Any, argument: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [argument.type]), name)
    return builder.call(function, [argument])


def _array_of(dtype: Any) -> Any:
    """Returns an intrinsic that views an address and a length as an array. `numba.carray` needs Numba's runtime."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, step = context.make_array(signature.return_type)(context, builder), WORD(dtype.bitwidth // 8)
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(array, data=data, shape=[values[1]], strides=[step], itemsize=step, meminfo=None)
        return array._getvalue()

    return intrinsic(lambda _, address, length: (dtype[::1](types.int64, types.int64), generate))


load = _on_words(1, lambda b, address: b.load(_at(b, address)))
load32 = _on_words(1, lambda b, address: b.sext(b.load(_at(b, address, HALF_WORD)), WORD))
store = _on_words(2, lambda b, address, value: b.store(value, _at(b, address)), types.void)
store32 = _on_words(2, lambda b, at, value: b.store(b.trunc(value, HALF_WORD), _at(b, at, HALF_WORD)), types.void)
fetch_add = _on_words(2, lambda b, address, value: b.atomic_rmw("add", _at(b, address), value, "acq_rel"))
call = _on_words(2, lambda b, function, word: b.call(_at(b, function, ir.FunctionType(WORD, [WORD])), [word]))
on_stack = _on_words(0, lambda b: b.ptrtoint(cgutils.alloca_once(b, WORD, MAX_BLOCK_WORDS), WORD))
malloc = _on_words(1, lambda b, size: b.ptrtoint(_libc(b, "malloc", BYTE.as_pointer(), size), WORD))
free = _on_words(1, lambda b, address: _libc(b, "free", ir.VoidType(), _at(b, address, BYTE)), types.void)
clear = _on_words(2, lambda b, address, size: cgutils.memset(b, _at(b, address, BYTE), size, 0), types.void)
copy = _on_words(
    3, lambda b, to, at, size: cgutils.raw_memcpy(b, _at(b, to, BYTE), _at(b, at, BYTE), size, 1), types.void
)
floats, unsigned, characters = _array_of(types.float32), _array_of(types.uint32), _array_of(types.uint8)
