"""`gat train`: the flags of `gat.Predictor`, and a folder for its model."""

from gat.predictor.keywords import as_keywords
from gat.predictor.predictor import Predictor
from gat.predictor.settings import TABLES, Settings
from gat.predictor.stored import TASK
from gat.runs import folder
from gat.runs.command_line import CommandLine


def run(command: CommandLine) -> None:
    settings = command.parse_recipe({"default": Settings()})
    keywords = as_keywords(settings)
    if settings.run.out is None:
        keywords["out"] = folder.latest(TASK) if settings.saving.resume else folder.next_free(TASK)
    tables = {name: keywords.pop(name) for name in TABLES}
    Predictor(verbose=True, **keywords).fit(**tables)
