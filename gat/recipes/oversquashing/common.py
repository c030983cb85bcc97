"""The layers and outputs that the three studies share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import keras
import tyro
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from gat import layers
from gat.runs import figures, sweep
from gat.runs.outputs import write_all
from gat.runs.report import say, write_record

Model = Literal["gcn", "gat", "sage", "gin"]
MODELS: dict[Model, str] = {"gcn": "GCN", "gat": "GAT", "sage": "GraphSAGE", "gin": "GIN"}
WITH_LOOPS = ("gcn", "gat")  # the others have a term for the node itself
Plot = Annotated[Path | None, tyro.conf.arg(help="Write the figure here, and not in the folder.")]


def checked_folder(flags: Any) -> Path:
    """Returns the study's folder, once all that `conclude` will write has been checked."""
    return sweep.checked_folder(flags.task, flags, _picture_name(flags))


def _picture_name(flags: Any) -> str:
    return f"{flags.task.removeprefix('oversquashing-')}.png"


def conclude(flags: Any, out: Path, table: Table, summary: list[sweep.Row], figure: Figure) -> None:
    Console(markup=False, emoji=False).print(table)
    picture = flags.plot or out / _picture_name(flags)
    write_all(
        lambda: write_record(flags.run.json, flags.task, flags, summary=summary), lambda: figures.save(figure, picture)
    )
    say(f"The results are in {out / sweep.RESULTS}, and the figure in {picture}")


def new_layer(model: Model, units: int, root_weight: bool = True, **options: Any) -> keras.Layer:
    """Returns a portable layer, since on graphs this small a fused kernel's call costs more than its work."""
    options["implementation"] = "portable"
    if model == "gat":
        return layers.MultiHeadGraphAttention(
            units, 1, attention_regularizer=options.get("kernel_regularizer"), **options
        )
    if model == "sage":
        return layers.GraphSAGE(units, root_weight=root_weight, **options)
    return {"gcn": layers.GCN, "gin": layers.GIN}[model](units, **options)
