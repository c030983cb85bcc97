"""Recognising a function that must do what it did before, so that it need not be traced at every step.

Tracing takes about a millisecond, which PyTorch and eager code would pay on each call. A function is recognised only
if all that it can reach is immutable. One that reads an object's attribute, say, is traced each time.
"""

import dis
import functools
from collections.abc import Hashable
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

CONSTANT_MODULES = ("keras", "keras.activations", "keras.ops", "math")
PURE_BUILT_INS = (
    *("abs", "enumerate", "float", "hasattr", "int", "isinstance", "len", "max", "min", "range", "str", "sum"),
    *("tuple", "type", "zip"),
)
MAX_DEPTH = 8


class _MayChangeError(Exception):
    pass


def identity_of(function: Any) -> Hashable | None:
    """Returns a value that is equal for two functions only if they compute alike, or None if there is no telling."""
    try:
        return _identity(function, MAX_DEPTH)
    except (_MayChangeError, ValueError):  # the second comes from a variable that is not yet assigned
        return None


def _identity(value: Any, depth: int) -> Hashable:
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if isinstance(value, ModuleType) and value.__name__ in CONSTANT_MODULES:
        return value
    if isinstance(value, type) and issubclass(value, Exception):
        return cast(Hashable, value)
    if type(value) is tuple:
        return tuple(_identity(each, depth) for each in value)
    if type(value) is not FunctionType or depth == 0:
        raise _MayChangeError
    if value.__globals__.get("__name__", "").partition(".")[0] == "keras":
        return value
    if vars(value):
        raise _MayChangeError
    names = [name for name in _globals_of(value.__code__) if name in value.__globals__ or name not in PURE_BUILT_INS]
    if any(name not in value.__globals__ for name in names):  # such as the built-in `globals`
        raise _MayChangeError
    reached = (
        value.__defaults__,
        tuple((value.__kwdefaults__ or {}).items()),
        tuple(cell.cell_contents for cell in value.__closure__ or ()),
        tuple(value.__globals__[name] for name in names),
    )
    return value.__code__, _identity(reached, depth - 1)


@functools.lru_cache(maxsize=256)
def _globals_of(code: CodeType) -> tuple[str, ...]:
    """Returns the global names that the code reads, in its inner functions too."""
    names: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("IMPORT_NAME", "STORE_GLOBAL", "STORE_DEREF") and not _is_own(instruction, code):
            raise _MayChangeError
        if instruction.opname == "LOAD_GLOBAL":
            names.append(instruction.argval)
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _globals_of(each))
    return *names, *inner


def _is_own(instruction: dis.Instruction, code: CodeType) -> bool:
    """Whether the instruction only sets a local variable that an inner function reads."""
    return instruction.opname == "STORE_DEREF" and instruction.argval in code.co_cellvars
