"""`gat predict`: a table with a row for each node, edge, link, molecule or graph."""

import sys
from pathlib import Path
from typing import Annotated, Any

import tyro

from gat.cli import applying
from gat.predictor.loaded.base import ASKING
from gat.predictor.settings import Coverage
from gat.runs import report
from gat.runs.command_line import CommandLine
from gat.runs.outputs import check_distinct, check_outputs
from gat.runs.settings import Count, group
from gat.tables.writing import apostrophe_notes, check_table_path, csv_text, escaped, write_table


@group
class Flags(applying.Flags):
    ids: tuple[str, ...] = ()
    """Predict only these nodes or graphs. With --top, list targets for only these sources."""
    pairs: Path | None = None
    """For a model of links, events or edge labels: a table of the pairs of nodes to predict."""
    top: Count | None = None
    """List so many of each source's likeliest new links, or for events of its likeliest next targets."""
    at: Annotated[str | None, tyro.conf.arg(metavar="TIME")] = None
    """For a model of events: see only those before this time. By default all are seen."""
    probabilities: bool = False
    """Add a column with each class's probability."""
    coverage: Coverage | None = None
    """The share of the labels that the intervals or sets should hold. By default the training's."""
    embeddings: Path | None = None
    """Also write the vector that the model has for each node, molecule or graph, to this file."""
    out: Path | None = None
    """Write to this .csv, .tsv, .parquet or .xlsx file, instead of printing CSV."""
    exact_text: bool = False
    """Write ids and classes such as @ada as they are, without the apostrophe that keeps them text in a spreadsheet."""


def run(command: CommandLine) -> None:
    flags = applying.parse_flags(command, Flags)
    applying.check_nothing_is_lost(flags, [flags.out, flags.embeddings], flags.pairs)
    for path in filter(None, (flags.out, flags.embeddings)):
        check_table_path(path)
        check_outputs(path)
    check_distinct(flags.out, flags.embeddings)

    loaded = applying.load_tables(command, flags)
    asked: dict[str, Any] = {name: getattr(flags, name) for name in ASKING} | {"ids": flags.ids or None}
    table = loaded.predict(**asked)
    report.note(loaded.notes)
    if flags.embeddings:
        write_table(loaded.embed(), flags.embeddings, flags.exact_text)
    if not flags.exact_text:
        report.note(apostrophe_notes(table, flags.out))
    if flags.out:
        write_table(table, flags.out, flags.exact_text)
    else:
        sys.stdout.buffer.write(csv_text(escaped(table) if sys.stdout.isatty() else table, flags.exact_text).encode())
        sys.stdout.flush()
