"""`gat qm9-sweep`: ToGePi's comparisons, under one budget."""

import functools
import itertools
from typing import Any, Literal

from gat.ops import choice
from gat.recipes import qm9
from gat.recipes.flags import DataPath
from gat.recipes.qm9.settings import VARIANTS, Budget, Settings
from gat.runs.command_line import CommandLine
from gat.runs.options import Runs
from gat.runs.scores import MAE, mean_and_deviation
from gat.runs.settings import Count, Several, changed, group, values
from gat.runs.sweep import Row, checked_folder, over_seeds, sweep, write_tables
from gat.runs.trainer import Trainer
from gat.system.wording import counted

TASK, KEYS = "qm9-sweep", ("connectivity", "variant", "messages", "layers")

Layout = dict[tuple[str, str], tuple[Any, ...]]  # a table's rows and columns, and the KEYS of the model in that cell


@group
class Flags:
    tables: Several[Literal["variants", "depth", "findings"]] = ("variants", "depth")
    """`variants` has the twelve variants on bonds. `depth` varies the depth and the connectivity. `findings` has the
    seven models that test ToGePi's two main findings."""
    layers: Count = 4
    """The number of layers in `variants` and `findings`."""
    depths: Several[Count] = (1, 4, 7)
    """The numbers of layers in `depth`."""
    epochs: Count = 16
    """The length of the cosine schedule."""
    data: DataPath = None
    budget: Budget = Budget(train_size=25_000, units=32, batch_size=16, learning_rate=0.003)
    """The defaults favour steps over width, which gains more in a short run."""
    run: Runs = Runs()


def run(command: CommandLine) -> None:
    flags = command.parse(Flags)
    out, budget = checked_folder(TASK, flags), flags.budget
    choice.choose_early("auto")
    shared = {"epochs": flags.epochs, **values(budget)}
    layouts: dict[str, Layout] = {
        "variants": {
            (variant, messages): ("bonds", variant, messages, flags.layers)
            for variant, messages in itertools.product(list(VARIANTS)[:-1], ("standard", "isotropic"))
        },
        "depth": {
            (counted(depth, "layer"), f"{connectivity}, {variant}"): (connectivity, variant, "standard", depth)
            for depth, connectivity, variant in itertools.product(flags.depths, ("bonds", "full"), ("geom", "pe-geom"))
        },
        "findings": {
            (f"{connectivity}, {variant}", "standard"): (connectivity, variant, "standard", flags.layers)
            for connectivity, variant in [*(("bonds", each) for each in list(VARIANTS)[:-1]), ("full", "geom")]
        },
    }
    models = sorted({model for name in flags.tables for model in layouts[name].values()})

    @functools.lru_cache(maxsize=1)
    def trainer(*model: Any) -> Trainer:
        settings = changed(Settings(), **shared, **dict(zip(KEYS, model, strict=True)), data=flags.data)
        return Trainer(qm9.prepare("qm9", settings), settings.training)

    def work(seed: int, **model: Any) -> tuple[list[Row], str]:
        row = {name: scores[MAE] for name, scores in trainer(*model.values()).run(seed).scores.items()}
        return [row], f"test MAE {row['test']:.3g}"

    jobs = [dict(zip(KEYS, model, strict=True), seed=seed) for model in models for seed in flags.run.seeds]
    scores = "validation", "test"
    summary = over_seeds(sweep(out, TASK, shared, jobs, scores, work), KEYS, scores)
    texts = {
        tuple(row[key] for key in KEYS): mean_and_deviation(row, "test", "{:#.3g}".format, flags.run.runs)
        for row in summary
    }
    setting = f"{counted(flags.epochs, 'epoch')} on {budget.train_size or 'all'} molecules at width {budget.units}"
    layers = counted(flags.layers, "layer")
    headings = {"variants": f"On bonds, with {layers}", "depth": "With standard messages", "findings": f"With {layers}"}
    tables = {
        f"{headings[name]}: test MAE of {qm9.title(budget)}, after {setting}": {
            cell: texts[model] for cell, model in layouts[name].items()
        }
        for name in flags.tables
    }
    write_tables(TASK, flags, out, summary, tables)
