"""Writes the tables of results.md from the records that `gat reproduce` reads, and adds a run to those records.

python docs/make_results.py
python docs/make_results.py --name cora --result cora.json --minutes 12 --hardware "two cores of an AMD EPYC"
"""

import itertools
import json
import re
import sys
from pathlib import Path
from statistics import fmean

import tyro

from gat.cli.reproduce import records
from gat.cli.reproduce.records import Figure, Record, Value
from gat.system.files import write_text

PAGE = Path(__file__).with_name("results.md")
BLOCK = re.compile(r"(<!-- records: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def page() -> str:
    known = records.load()
    return BLOCK.sub(
        lambda match: f"{match[1]}\n{_block([known[name] for name in match[2].split()])}\n\n{match[3]}",
        PAGE.read_text(encoding="utf-8"),
    )


def _block(chosen: list[Record]) -> str:
    """One list of all the plain figures, and then each experiment's tables."""
    rows = []
    for record in chosen:
        first = [f"`{record.name}`", f"`{record.line}`", record.cost]
        for each in (each for each in record.figures if not each.row):
            rows.append([first[0], each.label, each.text(record.values.get(each.key)), each.published, *first[1:]])
            first = ["", "", ""]
    parts = [_markdown(["Name", "Score", "Ours", "Published", "Command", "Cost"], rows)] if rows else []
    for record in (each for each in chosen if any(figure.row for figure in each.figures)):
        parts.append(f"`{record.name}` is `{record.line}` ({record.cost}).")
        tables = itertools.groupby((each for each in record.figures if each.row and record.values), lambda x: x.label)
        parts += [_grid(label, list(cells), record) for label, cells in tables]
    return "\n\n".join(parts)


def _grid(label: str, cells: list[Figure], record: Record) -> str:
    rows, columns = [], list(dict.fromkeys(each.column for each in cells))
    for row, own in ((row, list(own)) for row, own in itertools.groupby(cells, lambda each: each.row)):
        rows.append([row, *(each.text(record.values.get(each.key)) for each in own)])
        if any(each.published for each in own):
            rows.append(["… published", *(each.published for each in own)])
    if cells[0].averaged:
        means = (fmean(record.values[each.key].mean for each in cells if each.column == column) for column in columns)
        rows.append(["Mean", *(cells[0].text(Value(mean, None)) for mean in means)])
    return _markdown([label, *columns], rows)


def _markdown(headings: list[str], rows: list[list[str]]) -> str:
    """Less its empty columns."""
    columns = [each for each in zip(headings, *rows, strict=True) if any(each[1:])]
    lines = ["| " + " | ".join(each) + " |" for each in zip(*columns, strict=True)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def record_run(name: str, result: Path, minutes: float | None, hardware: str) -> None:
    record, content = records.load()[name], json.loads(result.read_bytes())
    task, *words = record.command.split()
    asked = dict(re.findall(r"--(runs|epochs|recipe|train-size) (\S+)", " ".join(words))) | {"seed": "0"}
    ran = {flag: str(content["settings"][flag.replace("-", "_")]) for flag in asked}
    if (content["task"], ran) != (task, asked):
        sys.exit(f"{result} is not from `{record.line}`.")
    found = records.values_in(content)
    values = {
        each.key: [number and float(f"{number:.6g}") for number in found[each.key]]
        for each in record.figures
        if each.key in found
    }
    measured = json.loads(records.MEASURED.read_bytes())
    measured[name] = {"command": record.command, "hardware": hardware, "minutes": minutes, "values": values}
    lines = (f"  {json.dumps(name)}: {json.dumps(each)}" for name, each in sorted(measured.items()))
    write_text(records.MEASURED, "{\n" + ",\n".join(lines) + "\n}\n")


def main(name: str = "", result: Path = Path(), minutes: float | None = None, hardware: str = "") -> None:
    """With a name, `result` is the JSON that the experiment's command wrote."""
    if name and not hardware:
        sys.exit("Say what it ran on, with --hardware.")
    if name:
        record_run(name, result, minutes, hardware)
    write_text(PAGE, page())


if __name__ == "__main__":
    tyro.cli(main)
