"""`gat qm9-sweep`: ToGePi's two comparisons, under one budget."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, Literal

from gat.errors import InputError
from gat.tasks import qm9
from gat.tasks.qm9.settings import VARIANTS, Budget, Settings
from gat.training import comparison
from gat.training.experiment import Trainer
from gat.training.sweep import Row, sweep

TASK, KEYS = "qm9-sweep", ("connectivity", "variant", "messages", "layers")

Layout = dict[tuple[str, str], tuple[Any, ...]]  # a table's rows and columns, and the KEYS of the model in that cell


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(Budget, comparison.TableFlags):
    tables: tuple[Literal["variants", "depth"], ...] = ("variants", "depth")
    """The twelve variants on bonds; and distances with and without encodings, by depth and connectivity."""
    layers: int = 4
    """In the table of variants."""
    depths: tuple[int, ...] = (1, 4, 7)
    """In the other."""
    train_size: int | None = 25_000
    """Train on a fixed random sample of the 100,000, and validate on as large a share. The test set stays whole."""
    epochs: int = 16
    """The length of the cosine schedule."""
    units: int = 32
    """The width of every layer. In a short run, more steps gain more than width does."""
    batch_size: int = 16
    """Molecules in a step."""
    learning_rate: float = 0.003
    """Adam's, at the start."""


def run(parse: Callable[..., Any]) -> None:
    flags = parse(Flags)
    place, budget = flags.folder_for(TASK), {name: getattr(flags, name) for name in vars(Budget())}
    if min(flags.depths) < 1:
        raise InputError("--depths must each be at least 1.")
    layouts: dict[str, Layout] = {
        "variants": {
            (variant, messages): ("bonds", variant, messages, flags.layers)
            for variant, messages in itertools.product(list(VARIANTS)[:-1], ("standard", "isotropic"))
        },
        "depth": {
            (f"{depth} layer{'s' * (depth > 1)}", f"{connectivity}, {variant}"): (
                connectivity,
                variant,
                "standard",
                depth,
            )
            for depth, connectivity, variant in itertools.product(flags.depths, ("bonds", "full"), ("geom", "pe-geom"))
        },
    }
    models = sorted({model for name in flags.tables for model in layouts[name].values()})

    @functools.lru_cache(maxsize=1)
    def trainer(*model: Any) -> Trainer:
        settings = Settings(**budget, **dict(zip(KEYS, model, strict=True)), data=flags.data)
        return Trainer(qm9.prepare("qm9", settings), settings)

    def work(seed: int, **model: Any) -> tuple[list[Row], str]:
        row = {name: scores["mae"] for name, scores in trainer(*model.values()).run(seed).scores.items()}
        return [row], f"test MAE {row['test']:.3g}"

    jobs = [dict(zip(KEYS, model, strict=True), seed=seed) for model in models for seed in flags.seeds]
    rows = sweep(place, TASK, budget, jobs, ("validation", "test"), work)
    summary = comparison.summarise(rows, KEYS, ("validation", "test"))
    texts = {tuple(row[key] for key in KEYS): flags.cell(row, "test", "{:#.3g}".format) for row in summary}
    setting = f"{flags.epochs} epochs on {flags.train_size or 'all'} molecules at width {flags.units}"
    headings = {"variants": f"On bonds, with {flags.layers} layers", "depth": "With standard messages"}
    tables = {
        f"{headings[name]}: test MAE of {qm9.title(flags)}, after {setting}": {
            cell: texts[model] for cell, model in layouts[name].items()
        }
        for name in flags.tables
    }
    flags.conclude(TASK, place, summary, tables)
