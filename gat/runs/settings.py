"""Settings: frozen dataclasses whose fields are flags, or groups of flags.

A group adds no prefix, so the flags and their JSON are flat. A field's type says what values it takes, as `Count`
does, and how a run treats it, as `Adjustable[Count]` does.
"""

import dataclasses
import enum
import math
import operator
import shlex
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, dataclass_transform

from gat.errors import InputError

T = TypeVar("T")


@dataclass_transform(frozen_default=True, kw_only_default=True)
def group(cls: type[T]) -> type[T]:
    """Makes a class of settings. It may have a method `check`, to refuse flags that do not go together."""
    return dataclasses.dataclass(frozen=True, kw_only=True)(cls)


@dataclasses.dataclass(frozen=True)
class Range:
    """The values that a number, or each number of a tuple, may take."""

    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    less_than: float | None = None

    def check(self, name: str, value: float) -> None:
        limits = zip(
            ("at least", "above", "at most", "less than"),
            (operator.ge, operator.gt, operator.le, operator.lt),
            dataclasses.astuple(self),
            strict=True,
        )
        holds = {f"{words} {limit}": test(value, limit) for words, test, limit in limits if limit is not None}
        if not all(holds.values()):
            closed = self.at_least is not None and self.at_most is not None
            bounds = f"from {self.at_least} to {self.at_most}" if closed else " and ".join(holds)
            raise InputError(f"{flag(name)} must be {bounds}; got {value}.")
        if not value < (largest := 2**31 if isinstance(value, int) else math.inf):
            raise InputError(f"{flag(name)} must be less than {largest}; got {value}.")


class Mark(enum.Enum):
    ADJUSTABLE = enum.auto()  # it may change when a run is resumed or evaluated
    UNSAVED = enum.auto()  # it is not stored with a run
    PER_PROCESS = enum.auto()  # it may differ among the processes of a distributed run
    NOT_EMPTY = enum.auto()  # it is a tuple with at least one value


Count = Annotated[int, Range(at_least=1)]
Whole = Annotated[int, Range(at_least=0)]
Amount = Annotated[float, Range(at_least=0)]
Rate = Annotated[float, Range(at_least=0, less_than=1)]
Several = Annotated[tuple[T, ...], Mark.NOT_EMPTY]
Adjustable = Annotated[T, Mark.ADJUSTABLE]
Unsaved = Annotated[T, Mark.ADJUSTABLE, Mark.UNSAVED]
PerProcess = Annotated[T, Mark.PER_PROCESS]


class Flag(NamedTuple):
    value: Any
    declared: list[Any]  # the field's type, and all the types, ranges and marks inside it


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(values: Mapping[str, Any]) -> str:
    """Returns the words of a command line that gives these values."""
    words = []
    for name, value in values.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        else:
            words += [flag(name), *map(str, value if isinstance(value, list) else [value])]
    return shlex.join(words)


def flags(settings: Any) -> dict[str, Flag]:
    """Returns the flags of some settings and of the groups in them, by name."""
    found: dict[str, Flag] = {}
    types = typing.get_type_hints(type(settings), include_extras=True)
    for name, value in vars(settings).items():
        is_group = dataclasses.is_dataclass(value)
        found |= flags(value) if is_group else {name: Flag(value, list(_parts(types[name])))}
    return found


def values(settings: Any) -> dict[str, Any]:
    return {name: each.value for name, each in flags(settings).items()}


def changed(settings: T, **changes: Any) -> T:
    """Returns a copy with other values for some flags, in whichever groups they are."""
    if unknown := changes.keys() - flags(settings).keys():
        raise TypeError(f"{type(settings).__name__} has no flags {sorted(unknown)}.")
    fields = {}
    for name, value in vars(settings).items():
        if dataclasses.is_dataclass(value):
            fields[name] = changed(value, **{each: changes[each] for each in changes.keys() & flags(value).keys()})
        else:
            fields[name] = changes.get(name, value)
    return type(settings)(**fields)


def check(settings: Any) -> None:
    """Refuses a value outside its field's range, and then whatever the groups' own `check` methods refuse."""
    for name, (value, declared) in flags(settings).items():
        if value == () and Mark.NOT_EMPTY in declared:
            raise InputError(f"{flag(name)} needs at least one value.")
        for allowed in (each for each in declared if isinstance(each, Range) and value is not None):
            for number in value if isinstance(value, tuple) else [value]:
                allowed.check(name, number)
    for each in (*vars(settings).values(), settings):
        if hasattr(each, "check"):
            each.check()


def to_json(settings: Any, without: Mark | None = None) -> dict[str, Any]:
    """Returns a flat dictionary of plain values, leaving out the flags that have the mark `without`."""

    def plain(value: Any) -> Any:
        if isinstance(value, Path):
            return str(value.expanduser().resolve())
        if isinstance(value, list):  # a flag that can be repeated has a list for each time it was given
            every = [each for repetition in value for each in repetition]
            return plain(every[0]) if len(every) == 1 and isinstance(every[0], Path) else list(map(plain, every))
        return list(value) if isinstance(value, tuple) else value

    return {name: plain(each.value) for name, each in flags(settings).items() if without not in each.declared}


def from_json(defaults: T, saved: dict[str, Any]) -> T:
    """Returns the defaults, overridden by what a run stored. `saved` may lack some flags, and hold unknown ones."""

    def typed(value: Any, declared: list[Any]) -> Any:
        if list[Path] in declared:
            return [[Path(each)] for each in ([value] if isinstance(value, str) else value)]
        if isinstance(value, list) and list[str] in declared:  # a flag that can be repeated
            return [value] if value else []
        if isinstance(value, list):
            return tuple(value)
        return Path(value) if isinstance(value, str) and Path in declared else value

    stored = {name: each for name, each in flags(defaults).items() if Mark.UNSAVED not in each.declared}
    return changed(defaults, **{name: typed(saved[name], stored[name].declared) for name in saved.keys() & stored})


def _parts(annotation: Any) -> Iterator[Any]:
    """Yields a type, and all the types, ranges and marks inside it."""
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _parts(argument)
