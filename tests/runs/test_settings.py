"""Settings that are composed of groups, and are flat as flags and as JSON."""

import dataclasses
import typing
from pathlib import Path
from typing import Annotated

import pytest

from gat import cli
from gat.errors import InputError
from gat.runs.command_line import CommandLine
from gat.runs.settings import Count, Mark, Range, Rate, Several, Unsaved, changed, check, from_json, group, to_json
from gat.system import hardware


@group
class Inner:
    dropout: Rate | None = None
    depths: Several[Count] = (1,)
    table: Path | None = None


@group
class Outer:
    share: Annotated[float, Range(above=0, at_most=1)] = 1.0
    verbose: Unsaved[bool] = False
    inner: Inner = Inner()


def test_settings_are_flat_and_return_from_their_json(tmp_path):
    arguments = ["--depths", "2", "3", f"--table={tmp_path}", "--verbose"]
    settings = CommandLine("task", arguments).parse(Outer)
    assert settings == Outer(verbose=True, inner=Inner(depths=(2, 3), table=tmp_path))
    saved = to_json(settings, without=Mark.UNSAVED)
    assert saved == {"share": 1.0, "dropout": None, "depths": [2, 3], "table": str(tmp_path)}
    assert from_json(Outer(), saved | {"verbose": True, "retired": 1}) == changed(settings, verbose=False)
    with pytest.raises(TypeError, match="depth"):
        changed(settings, depth=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"share": 0.0}, "--share must be above 0 and at most 1; got 0.0"),
        ({"share": float("nan")}, "--share must be above 0"),
        ({"dropout": 1.0}, "--dropout must be at least 0 and less than 1"),
        ({"depths": (2, 0)}, "--depths must be at least 1; got 0"),
        ({"depths": ()}, "--depths needs at least one value"),
    ],
)
def test_a_field_refuses_what_is_outside_its_range(flags, message):
    with pytest.raises(InputError, match=message):
        check(changed(Outer(), **flags))


def unranged(annotation, name="", ranged=False):
    """The fields, in any group, that take a number and declare no range for it."""
    if dataclasses.is_dataclass(annotation) and isinstance(annotation, type):
        fields = dataclasses.fields(annotation)
        return [found for each in fields for found in unranged(each.type, each.name)]
    parts = typing.get_args(annotation)
    ranged = ranged or any(isinstance(each, Range) for each in parts)
    own = [name] if annotation in (int, float) and not ranged else []
    return own + [found for each in parts for found in unranged(each, name, ranged)]


@pytest.mark.parametrize("command", [*cli.COMMANDS, "cora --recipe best"])
def test_every_number_of_every_command_declares_its_range(command, monkeypatch):
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.setattr("tyro.cli", lambda kind, **_: pytest.exit(str(unranged(kind))))
    with pytest.raises(pytest.exit.Exception, match=r"^\[\]$"):
        cli.main(command.split())
