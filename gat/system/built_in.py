"""Telling the models, losses and metrics that this library tests from those that it has to try out first."""

from typing import Any, TypeVar

T = TypeVar("T")

_marked: list[Any] = []


def built_in(thing: T) -> T:
    """Marks a class or a function as tested to leave out padding and masked rows, and to keep graphs apart.

    A subclass does not inherit the mark, since it may do anything.
    """
    _marked.append(thing)
    return thing


def is_built_in(thing: Any) -> bool:
    """Whether this, or its own class, has the mark."""
    return any(each is thing or each is type(thing) for each in _marked)


def overrides(instance: Any, method: str) -> bool:
    """Whether this method comes from a class without the mark."""
    return not is_built_in(next(cls for cls in type(instance).__mro__ if method in vars(cls)))
