"""The error for bad input, and the checks that several modules share."""

import contextlib
import importlib
import math
from collections.abc import Collection, Iterator
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Something that the user can put right. The command line prints it with no traceback."""


class KeywordError(InputError):
    """An error that names Python's keywords. The command line prints it `with_flags` instead."""

    def __init__(self, message: str, with_flags: str = "") -> None:
        super().__init__(message)
        self.with_flags = with_flags or message


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number, {least} or more; got {value!r}.")


def check_amount(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"`{name}` must be 0 or more; got {value!r}.")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"`{name}` must be above 0; got {value!r}.")


def check_rate(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise InputError(f"`{name}` must be at least 0 and less than 1; got {value!r}.")


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """A backend reports a Ctrl-C that lands in a kernel's callback as an error of its own."""
    try:
        yield
    except Exception as error:
        if "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        raise


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f'{purpose} needs an extra. In the project folder: pip install ".[{extra}]"') from None
