"""From a command's arguments to its settings."""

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
        # The word after each flag, for the few that decide the defaults of the others.
        self.given = {
            word[2:].replace("-", "_"): following
            for word, following in zip(words, [*words[1:], ""], strict=False)
            if word.startswith("--")
        }

    def parse(self, kind: Any, default: Any = tyro.MISSING_NONPROP) -> Any:
        """The checked settings of a class, with its own defaults or with those of an instance."""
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
        """The settings of a run: a recipe, then what the run stored if it is being reopened, then the flags.

        The flag `chosen_by` names the recipe, through `name_of`. Without it the recipe is `usual`, or else the first.
        """
        saved = {}
        if reopens or self.given.keys() & {"resume", "evaluate"}:
            out = Path(self.given["out"]) if self.given.get("out") else folder.latest(self.task)
            saved = folder.saved_settings(out, self.task)
        name = name_of((saved or self.given).get(chosen_by, usual))
        recipe = recipes.get(name) or next(iter(recipes.values()))  # an unknown name is reported with the other flags
        saved = {name: value for name, value in saved.items() if name not in self.given}
        return self.parse(type(recipe), settings.from_json(recipe, saved))
