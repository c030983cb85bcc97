"""Variants, which are our kernels as compiled for certain kinds of arguments, and their calling convention.

Every variant takes the address of a block of 64-bit words and returns one word. An array takes a word for its address
and one for each size, a number takes one, and a tile takes none.
"""

import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gat.kernels import gates, hashing
from gat.kernels.cpu import processor

ENTRY = "gat_entry"  # the name of the one function that a variant's object code exports
INTEGER, FLOAT, ADDRESS = "integer", "float", "address"  # the last is the block's own address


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
    """A function, compiled for some kinds of arguments. An argument that has no kind is None, and is compiled out."""

    name: str  # "module.function", in this package
    kinds: tuple[tuple[str, Kind], ...]  # in the order of their words
    walk: Any = None  # an `expressions.walks.Walk`, if the function is generated from one

    @classmethod
    def of(cls, name: str, arguments: dict[str, Any], walk: Any = None) -> "Variant":
        return cls(name, tuple((key, _kind_of(value)) for key, value in arguments.items()), walk)

    @classmethod
    def from_json(cls, record: Any) -> "Variant":
        def kind_of(stored: Any) -> Kind:
            if isinstance(stored, str):
                return stored
            return Array(*stored) if isinstance(stored[0], str) else Tile(*stored)

        name, kinds, _ = record
        return cls(name, tuple((key, kind_of(stored)) for key, stored in kinds))

    @property
    def file_name(self) -> str:
        return f"{self.label}-{processor.fingerprint()}.o"

    @property
    def label(self) -> str:
        """Returns a name that is the same in every process, and changes with the source or the arguments' kinds."""
        return f"gat_{self.name.replace('.', '_')}_{hashlib.sha256(repr(self).encode() + _sources()).hexdigest()[:16]}"


# What XLA calls for any kernel: see `xla_handler`.
XLA_HANDLE = Variant("xla_handler.handle", (("frame", INTEGER), ("kernel", INTEGER), ("task", INTEGER)))
XLA_TASK = Variant("xla_handler.task", (("job", ADDRESS),))
# The version of XLA's foreign function interface that those two speak. To declare a newer one than XLA's own would
# stop its whole CPU backend.
XLA_MAJOR, XLA_MINOR = 0, 3


def _kind_of(value: Any) -> Kind:
    if isinstance(value, Spec | np.ndarray):
        return Array(str(value.dtype), len(value.shape))
    if isinstance(value, Tile):
        return value
    return FLOAT if isinstance(value, float) else INTEGER


def words_of(value: Any) -> list[int]:
    """Returns the words by which an argument is passed. A `Spec` has 0 for its address."""
    if isinstance(value, Spec | np.ndarray):
        return [0 if isinstance(value, Spec) else value.ctypes.data, *value.shape]
    if isinstance(value, Tile):
        return []
    return [int(np.float32(value).view(np.int32) if isinstance(value, float) else value)]


@functools.cache
def _sources() -> bytes:
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(hashing.__file__), Path(gates.__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()
