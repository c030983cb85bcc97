"""`gat predict`: a CSV with a row for each node, edge, link, molecule or graph."""

import dataclasses
import sys
from pathlib import Path

import numpy as np

from gat.predictor import applying, stored
from gat.predictor.job import beside, module_of
from gat.predictor.settings import JOBS
from gat.runs.command_line import CommandLine
from gat.runs.folder import MANIFEST
from gat.runs.outputs import check_outputs
from gat.runs.settings import Count
from gat.system.files import check_not_an_input, write_text
from gat.tables.writing import apostrophe_notes, as_csv

TAKEN_BY = {"pairs": {"links"}, "top": {"links"}, "probabilities": JOBS.keys() - {"links"}}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(applying.Flags):
    pairs: Path | None = None
    """For a model of links: a table of the pairs of nodes to score."""
    top: Count | None = None
    """For a model of links: list so many of each node's likeliest new links."""
    probabilities: bool = False
    """Add a column with each class's probability."""
    embeddings: Path | None = None
    """Also write the vector that the model has for each node, molecule or graph, to this CSV file."""
    out: Path | None = None
    """Write the CSV to this file, instead of printing it."""
    exact_text: bool = False
    """Write ids and classes such as @ada as they are, without the apostrophe that keeps them text in a spreadsheet."""


def run(command: CommandLine) -> None:
    flags, saved = applying.parse_flags(command, Flags, TAKEN_BY)
    kept = [*flags.folder.glob("*.keras"), *(flags.folder / name for name in (MANIFEST, stored.SPLIT, stored.HELD_OUT))]
    for path in (flags.out, flags.embeddings):
        check_outputs(path)
        check_not_an_input(path, *flags.input_files, flags.pairs, *kept)
    check_not_an_input(flags.embeddings, flags.out)

    output: applying.Output = module_of(saved["job"]).predict(flags, saved)
    if flags.embeddings:
        names, vectors = output.embed()
        cells = np.where(np.isnan(vectors), "", np.char.mod("%.6g", vectors)).T.tolist()
        table = beside(names, {f"embedding_{number}": each for number, each in enumerate(cells)})
        write_text(flags.embeddings, as_csv(table, flags.exact_text))
    text = as_csv(output.columns, flags.exact_text)
    applying.note([] if flags.exact_text else apostrophe_notes(output.columns))
    if flags.out:
        write_text(flags.out, text)
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
