"""The flags, layers and outputs that the three studies share."""

import dataclasses
import json
from pathlib import Path
from typing import Any, ClassVar, Literal

import keras
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from gat import layers
from gat.datasets.locations import weights_folder
from gat.errors import InputError
from gat.files import check_not_an_input, write_text
from gat.training import figures, folder, sweep
from gat.training.experiment import check_outputs
from gat.training.options import check_ranges, flag, plain_values
from gat.training.report import say

Model = Literal["gcn", "gat", "sage", "gin"]
MODELS: dict[Model, str] = {"gcn": "GCN", "gat": "GAT", "sage": "GraphSAGE", "gin": "GIN"}
WITH_LOOPS = ("gcn", "gat")  # the others have a term for the node itself


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study:
    name: ClassVar[str]

    runs: int = 1
    """How many consecutive seeds."""
    seed: int = 0
    """The first of them."""
    out: Path | None = None
    """The folder for the CSV and the figure; by default under weights/. The same command continues a sweep there."""
    json: Path | None = None
    """Write the settings and the summary to this file."""
    plot: Path | None = None
    """Write the figure here, and not in the folder."""
    backend: Literal["jax", "tensorflow", "torch"] | None = None
    """Keras's backend. By default KERAS_BACKEND, or else JAX."""

    def __post_init__(self) -> None:
        check_ranges(vars(self))
        for name, value in vars(self).items():
            if value == ():
                raise InputError(f"{flag(name)} needs at least one value.")

    @property
    def task(self) -> str:
        return f"oversquashing-{self.name}"

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.runs)

    def checked_folder(self) -> Path:
        place = self.out or weights_folder() / self.task
        check_outputs(self.json, self.plot)
        check_not_an_input(self.json, place / folder.MANIFEST, place / sweep.RESULTS)
        return place

    def conclude(self, place: Path, table: Table, summary: list[dict[str, Any]], figure: Figure) -> None:
        figures.save(figure, picture := self.plot or place / f"{self.name}.png")
        if self.json:
            record = {"task": self.task, "backend": keras.backend.backend(), "settings": plain_values(vars(self))}
            write_text(self.json, json.dumps(record | {"summary": summary}, indent=2) + "\n")
        Console(markup=False, emoji=False).print(table)
        say(f"The results are in {place / sweep.RESULTS}, and the figure in {picture}")


def new_layer(model: Model, units: int, root_weight: bool = True, **options: Any) -> keras.Layer:
    """Portable, since on graphs this small a fused kernel's call costs more than its work."""
    options["implementation"] = "portable"
    if model == "gat":
        return layers.MultiHeadGraphAttention(
            units, 1, attention_regularizer=options.get("kernel_regularizer"), **options
        )
    if model == "sage":
        return layers.GraphSAGE(units, root_weight=root_weight, **options)
    return {"gcn": layers.GCN, "gin": layers.GIN}[model](units, **options)
