"""Telling the models, losses and metrics that this library tests from those that it has to try out first."""

import weakref
from typing import Any, TypeVar

T = TypeVar("T")

_marked = weakref.WeakValueDictionary[int, Any]()  # by id, since a user's loss may be unhashable


def built_in(thing: T) -> T:
    """Marks a class or a function as tested to leave out padding and masked rows, and to keep graphs apart.

    A subclass does not inherit the mark, since it may do anything.
    """
    _marked[id(thing)] = thing
    return thing


def is_built_in(thing: Any) -> bool:
    """Whether this, or its own class, has the mark."""
    return id(thing) in _marked or id(type(thing)) in _marked


def overrides(instance: Any, method: str) -> bool:
    """Whether this method comes from a class without the mark."""
    return not is_built_in(next(cls for cls in type(instance).__mro__ if method in vars(cls)))
