"""Python's keywords as the flags of a command, and errors about flags in Python's words."""

import contextlib
import datetime
import difflib
import numbers
import os
import re
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from gat.errors import InputError, KeywordError
from gat.predictor.settings import TABLES, Settings, Tables, flat
from gat.runs.settings import changed, flags, values
from gat.tables.sources import as_source, as_sources

T = TypeVar("T")

OF_METHODS = dict.fromkeys(("pairs", "top", "at", "ids", "node", "pair", "row", "graph", "layer")) | {
    "probabilities": False
}
USUAL = values(Settings()) | values(Tables()) | OF_METHODS
CHOICES = "random|scaffold|none|classes|numbers"  # the values that follow a flag in our messages


def with_keywords(settings: T, keywords: Mapping[str, Any]) -> T:
    """Returns the settings with these values, each checked against its flag's type. None keeps a flag's default."""
    known, found = flags(settings), {}
    for name, value in keywords.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            raise InputError(f"There is no keyword `{name}`." + (f" Did you mean `{close[0]}`?" if close else ""))
        if value is not None:
            found[name] = _converted(name, value, known[name].declared)
    return changed(settings, **found)


def as_keywords(settings: Any) -> dict[str, Any]:
    """The inverse of `with_keywords`, for the settings that a command has parsed."""
    return {name: (flat(each) or None) if isinstance(each, list) else each for name, each in values(settings).items()}


@contextlib.contextmanager
def in_keywords() -> Iterator[None]:
    """Rewords an error's flags as keywords: `--drop-unknown` becomes `drop_unknown=True`."""
    try:
        yield
    except KeywordError:
        raise
    except InputError as error:
        raise KeywordError(_reworded(str(error)), str(error)) from None


def _reworded(message: str) -> str:
    def keyword(match: re.Match[str]) -> str:
        name, value = (match["name"] or "").replace("-", "_"), match["value"]
        if name.removeprefix("no_") in USUAL and name.startswith("no_"):
            return f"`{name.removeprefix('no_')}=False`{match['rest'] or ''}"
        if name not in USUAL:
            return match[0]
        if USUAL[name] is False or name == "bipartite":
            return f"`{name}=True`{match['rest'] or ''}"
        return f"`{name}={value.strip(chr(39))!r}`" if value else f"`{name}`"

    # The first two branches pass over a whole command and over the user's own quoted text.
    value = rf"(?P<rest>(?:=| (?=(?:{CHOICES})\b|[.,]`|%))(?P<value>'[^']*'|[.,](?=`)|[^\s,`]*[^\s.,`]))?"
    return re.sub(rf"gat [a-z]+ --.*|(?<!\w)'[^']*'|`?--(?P<name>[a-z][a-z-]*){value}`?", keyword, message)


def _converted(name: str, value: Any, declared: list[Any]) -> Any:
    if name in TABLES:
        return [as_sources(value, name)] if name in ("edges", "nodes") else as_source(value, name)
    if name == "label_delay" and isinstance(value, datetime.timedelta | np.timedelta64):
        return f"{np.timedelta64(value) / np.timedelta64(1, 's')}s"
    several = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if list[str] in declared:
        if not several and name == "features":
            several = ["none"]
        return [[_one(name, each, [str]) for each in several]] if several else []
    if any(typing.get_origin(each) is tuple for each in declared):
        return tuple(_one(name, each, declared) for each in several)
    return _one(name, value, declared)


def _one(name: str, value: Any, declared: list[Any]) -> Any:
    choices = [choice for each in declared if typing.get_origin(each) is Literal for choice in typing.get_args(each)]
    is_flag = isinstance(value, bool) or type(value).__name__ == "bool"  # NumPy's too
    if choices:
        wanted, found = f"one of {', '.join(map(repr, choices))}", value if value in choices else None
    elif bool in declared:
        wanted, found = "True or False", bool(value) if is_flag else None
    elif int in declared:
        wanted, found = "a whole number", int(value) if isinstance(value, numbers.Integral) and not is_flag else None
    elif float in declared:
        wanted, found = "a number", float(value) if isinstance(value, numbers.Real) and not is_flag else None
    elif Path in declared:
        wanted, found = "a path", Path(value).expanduser() if isinstance(value, str | os.PathLike) else None
    else:
        wanted, found = "a name", str(value) if is_flag or isinstance(value, str | numbers.Real) else None
    if found is None:
        raise InputError(f"`{name}` must be {wanted}; got {value!r:.60}.")
    return found
