"""Listening to the attention layers inside any model, during one eager call."""

import contextlib
import threading
from collections.abc import Iterator

from gat.graph import Tensor

_current = threading.local()


@contextlib.contextmanager
def listening() -> Iterator[list[tuple[Tensor, Tensor]]]:
    """Yields a list, which gains the attention and the output of each layer that is called."""
    _current.heard = []
    try:
        yield _current.heard
    finally:
        del _current.heard


def is_on() -> bool:
    return hasattr(_current, "heard")


def note(attention: Tensor, output: Tensor) -> None:
    if is_on():
        _current.heard.append((attention, output))
