"""Parsing a command's arguments into its settings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import tyro

from gat.runs import folder, settings

T = TypeVar("T")


class CommandLine:
    def __init__(self, task: str, arguments: list[str]) -> None:
        self.task, self.arguments = task, arguments
        words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
        # Each flag that was typed, with the word after it. A few flags decide the defaults of the others.
        self.given = {
            word[2:].replace("-", "_"): following
            for word, following in zip(words, [*words[1:], ""], strict=False)
            if word.startswith("--")
        }

    def parse(self, kind: Any, default: Any = tyro.MISSING_NONPROP) -> Any:
        """Returns checked settings of the class `kind`. The defaults are the class's own, or those in `default`."""
        naming = {"prog": f"gat {self.task}", "description": "All the flags:", "config": (tyro.conf.OmitArgPrefixes,)}
        parsed = tyro.cli(kind, default=default, args=self.arguments, **naming)  # type: ignore[call-overload]
        settings.check(parsed)
        return parsed

    def parse_recipe(
        self,
        recipes: Mapping[str, T],
        chosen_by: str = "recipe",
        usual: str = "",
        reopens: bool = False,
        name_of: Callable[[str], str] = str,
    ) -> T:
        """Returns a run's settings: a recipe, overridden by what a reopened run stored, and then by the flags.

        `name_of` turns the value of the flag `chosen_by` into the recipe's name. Without that flag the recipe is
        `usual`, or else the first. A stored run is reopened on --resume and --evaluate, and if `reopens` is set.
        """
        saved = {}
        if reopens or self.given.keys() & {"resume", "evaluate"}:
            out = Path(self.given["out"]) if self.given.get("out") else folder.latest(self.task)
            saved = folder.saved_settings(out, self.task)
        name = name_of((saved or self.given).get(chosen_by, usual))
        recipe = recipes.get(name) or next(iter(recipes.values()))  # an unknown name is reported with the other flags
        saved = {name: value for name, value in saved.items() if name not in self.given}
        return self.parse(type(recipe), settings.from_json(recipe, saved))
