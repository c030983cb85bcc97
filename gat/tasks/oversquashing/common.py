"""The flags, layers and outputs that the three studies share."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar, Literal

import keras
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from gat import layers
from gat.training import figures, sweep
from gat.training.comparison import SweepFlags
from gat.training.report import say

Model = Literal["gcn", "gat", "sage", "gin"]
MODELS: dict[Model, str] = {"gcn": "GCN", "gat": "GAT", "sage": "GraphSAGE", "gin": "GIN"}
WITH_LOOPS = ("gcn", "gat")  # the others have a term for the node itself


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study(SweepFlags):
    name: ClassVar[str]

    plot: Path | None = None
    """Write the figure here, and not in the folder."""

    @property
    def task(self) -> str:
        return f"oversquashing-{self.name}"

    def checked_folder(self) -> Path:
        return self.folder_for(self.task, self.plot)

    def conclude(self, place: Path, table: Table, summary: list[dict[str, Any]], figure: Figure) -> None:
        figures.save(figure, picture := self.plot or place / f"{self.name}.png")
        self.write_json(self.task, summary)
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
