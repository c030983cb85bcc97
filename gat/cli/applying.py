"""What `gat predict` and `gat explain` share: a trained model's folder, and the flags that name new tables."""

from pathlib import Path
from typing import Annotated, Any

import tyro

from gat.predictor.keywords import as_keywords
from gat.predictor.loaded.base import LoadedTables
from gat.predictor.predictor import Predictor
from gat.predictor.settings import Tables, tables_in
from gat.runs import folder
from gat.runs.command_line import CommandLine
from gat.runs.options import Backend
from gat.runs.settings import group
from gat.system.files import check_not_an_input


@group
class Flags:
    folder: Annotated[Path, tyro.conf.Positional]
    """What `gat train` wrote. The tables are read as they were then, but for any flags that you give."""
    tables: Tables = Tables()
    backend: Backend = None


def parse_flags(command: CommandLine, kind: type[Flags]) -> Any:
    return CommandLine(command.task, _with_folder_first(command.arguments)).parse(kind)


def check_nothing_is_lost(flags: Flags, outputs: list[Path | None], *further_inputs: Path | None) -> None:
    for path in outputs:
        check_not_an_input(path, *tables_in(flags.tables), *further_inputs)
        folder.check_not_a_part(path, flags.folder)


def load_tables(command: CommandLine, flags: Flags) -> LoadedTables:
    """Only the flags that were typed are passed on, since the others default to the training's."""
    typed = {name.removeprefix("no_") for name in command.given}
    keywords = {name: each for name, each in as_keywords(flags.tables).items() if name in typed}
    return Predictor.load(flags.folder, verbose=True).on(**keywords)


def _with_folder_first(words: list[str]) -> list[str]:
    """After --edges or --nodes, a run's folder would be taken for one more table."""
    for at in range(1, len(words)):
        if not words[at - 1].startswith("--") and Path(words[at], folder.MANIFEST).is_file():
            return [words[at], *words[:at], *words[at + 1 :]]
    return words
