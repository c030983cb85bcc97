"""A pass as a list of kernel calls. The list depends on shapes alone, so it is made once and launched many times."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Operand(NamedTuple):
    """All that is known of an array before its address is."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    aligned: bool = True  # so that it can be read with wide loads


class Call(NamedTuple):
    kernel: Any
    programs: int
    arguments: dict[str, Any]  # operands and numbers by name. Those in capitals become constants


Operands = dict[str, Operand]
Plan = Callable[[Any, Operands], list[Call]]  # its first argument is an operation's settings
