"""`gat predict`: a CSV with a row for each node."""

import dataclasses
import sys
from pathlib import Path

from gat.system.files import check_not_an_input, write_text
from gat.tables.writing import apostrophe_notes, as_csv
from gat.tasks.own_graph import applying, objective
from gat.training.command_line import CommandLine
from gat.training.folder import MANIFEST
from gat.training.outputs import check_outputs

MAX_EDGES_AT_ONCE = 5_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(applying.Flags):
    out: Path | None = None
    """Write the CSV to this file, instead of printing it."""
    exact_text: bool = False
    """Write ids and classes such as @ada as they are, without the apostrophe that keeps them text in a spreadsheet."""


def run(command: CommandLine) -> None:
    flags, predictor = applying.parse_flags(command, Flags)
    check_outputs(flags.out)
    check_not_an_input(flags.out, flags.edges, flags.nodes, *flags.folder.glob("*.keras"), flags.folder / MANIFEST)
    model, data, ids = applying.apply(flags, predictor)
    predict = model.predict_by_layer if data.graph.num_edges > MAX_EDGES_AT_ONCE else model.predict_on_batch
    prediction = objective.decode(predict(data), predictor.targets)
    columns = objective.as_columns(ids, prediction, predictor.targets)
    text = as_csv(columns, flags.exact_text)
    for note in [] if flags.exact_text else apostrophe_notes(columns):
        print(note, file=sys.stderr)
    if flags.out:
        write_text(flags.out, text)
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
