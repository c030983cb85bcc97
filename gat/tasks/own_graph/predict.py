"""`gat predict`: a CSV with a row for each node."""

import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gat.system.files import check_not_an_input, write_text
from gat.tables.writing import apostrophe_notes, as_csv
from gat.tasks.own_graph import applying, objective
from gat.training.folder import MANIFEST
from gat.training.outputs import check_outputs

MAX_EDGES_AT_ONCE = 5_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(applying.Flags):
    out: Path | None = None
    """Write the CSV to this file, instead of printing it."""
    exact_text: bool = False
    """Write ids and classes such as @ada as they are, without the apostrophe that keeps them text in a spreadsheet."""


def run(parse: Callable[..., Any]) -> None:
    flags, predictor = applying.parse_flags(parse, Flags)
    check_outputs(flags.out)
    check_not_an_input(flags.out, flags.edges, flags.nodes, *flags.folder.glob("*.keras"), flags.folder / MANIFEST)
    model, inputs, ids = applying.apply(flags, predictor)
    predict = model.predict_by_layer if inputs[1].num_edges > MAX_EDGES_AT_ONCE else model.predict_on_batch
    prediction = objective.decode(predict(inputs), predictor.targets)
    columns = objective.as_columns(ids, prediction, predictor.targets)
    text = as_csv(columns, flags.exact_text)
    for note in [] if flags.exact_text else apostrophe_notes(columns):
        print(note, file=sys.stderr)
    if flags.out:
        write_text(flags.out, text)
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
