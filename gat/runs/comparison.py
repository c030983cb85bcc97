"""A sweep's scores as Markdown tables."""

from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markdown import Markdown

from gat.runs.outputs import write_all
from gat.runs.report import printable, say, write_record
from gat.runs.sweep import RESULTS, TABLE, Row
from gat.system.files import write_text

Cells = dict[tuple[str, str], str]  # by row and column


def conclude(task: str, settings: Any, out: Path, summary: list[Row], tables: dict[str, Cells]) -> None:
    """Prints the tables under their headings, and writes them and the JSON."""
    runs = settings.run.runs
    blocks = [f"Mean ± deviation of {runs} seeds." if runs > 1 else "One seed."]
    blocks += [f"{heading}.\n\n{_markdown(cells)}" for heading, cells in tables.items() if cells]
    Console().print(Markdown(text := "\n\n".join(blocks) + "\n"))
    write_all(
        lambda: write_text(out / TABLE, text), lambda: write_record(settings.run.json, task, settings, summary=summary)
    )
    say(f"The runs are in {out / RESULTS}, and the tables in {out / TABLE}")


def _markdown(cells: Cells) -> str:
    rows, columns = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[_as_text(row), *(cells.get((row, column), "") for column in columns)] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _as_text(name: str) -> str:
    return "".join(each if each.isalnum() or each in " -./," else f"&#{ord(each)};" for each in printable(name))
