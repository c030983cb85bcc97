"""A program written against a release keeps working. `saved/signatures.txt` is edited by hand, and only grows."""

import ast
import dataclasses
import functools
import inspect
from inspect import Parameter
from pathlib import Path

import pytest

import gat

LINES = (Path(__file__).parent / "saved" / "signatures.txt").read_text(encoding="utf-8").splitlines()
RELEASED = dict(line.partition("(")[::2] for line in LINES)
BY_PLACE = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
ANY_NUMBER = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def parameters(thing):
    """With the options that a class hands on to its bases in this library."""
    found = {name: each for name, each in inspect.signature(thing).parameters.items() if name != "self"}
    if inspect.isclass(thing) and any(each.kind == Parameter.VAR_KEYWORD for each in found.values()):
        for base in (each for each in thing.__mro__[1:] if each.__module__.startswith("gat.")):
            inherited = inspect.signature(base.__init__).parameters.values()
            found = found | {p.name: p for p in inherited if p.kind == Parameter.KEYWORD_ONLY and p.name not in found}
    return found


def breaks(released, current):
    """How a call that suits the `released` parameters could now fail, or mean something else."""
    places = [[name for name, each in given.items() if each.kind in BY_PLACE] for given in (released, current)]
    if places[1][: len(places[0])] != places[0]:
        yield f"the positional arguments were {places[0]}"
    for name, was in released.items():
        if was.kind in ANY_NUMBER:
            if was.kind not in [each.kind for each in current.values()]:
                yield f"{was} is gone"
        elif name not in current:
            yield f"{name} is gone"
        elif was.default is not Parameter.empty and repr(current[name].default) != repr(was.default):
            yield f"the default of {name} was {was.default!r}"
    for name, now in current.items():
        if name not in released and now.default is Parameter.empty and now.kind not in ANY_NUMBER:
            yield f"{name} is new and has no default"


def written(text):
    """The parameters in `a, b=1)`. A dataclass's fresh value is written `...`."""
    found = parameters(eval(compile(ast.parse(f"lambda {text[:-1]}: 0", mode="eval"), "signatures.txt", "eval")))
    fresh = parameters(dataclasses.make_dataclass("Fresh", [("a", dict, dataclasses.field(default_factory=dict))]))
    return {name: p.replace(default=fresh["a"].default) if p.default is ... else p for name, p in found.items()}


@pytest.mark.parametrize("path", RELEASED)
def test_a_released_name_takes_what_it_took(path):
    thing = functools.reduce(getattr, path.split(".")[1:], gat)
    if RELEASED[path]:
        assert list(breaks(written(RELEASED[path]), parameters(thing))) == []


def test_every_public_name_is_listed():
    modules = [name for name in gat.__all__ if name.islower()]
    public = {f"gat.{module}.{name}" for module in modules for name in getattr(gat, module).__all__}
    assert public | {f"gat.{name}" for name in gat.__all__ if name not in modules} <= RELEASED.keys()


@pytest.mark.parametrize(
    ("now", "fault"),
    [
        ("b, a, *, c=1, **more)", "positional"),
        ("a, *, b, c=1, **more)", "positional"),
        ("a, b, *, c=2, **more)", "default of c"),
        ("a, b, **more)", "c is gone"),
        ("a, b, *, c=1)", "more is gone"),
        ("a, b, *, c=1, d, **more)", "d is new"),
        ("a, b=0, c=1, d=2, **more)", None),
    ],
)
def test_each_kind_of_break_is_noticed(now, fault):
    found = list(breaks(written("a, b, *, c=1, **more)"), written(now)))
    assert [fault in each for each in found] == [True] if fault else found == []
