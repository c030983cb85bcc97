"""Where a table comes from: a file, or a pandas, Polars or Arrow table in memory."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

GRAPH_SUFFIXES = (".graphml", ".gml")


class Frame:
    """A table in memory. Its name stands in messages, and names a type of node, as a file's name does."""

    def __init__(self, name: str, data: Any) -> None:
        self.name, self.data = name, data

    def __str__(self) -> str:
        return f"the table {self.name!r}"


Source = Path | Frame


def as_source(table: Any, name: str) -> Source:
    """Returns a path as a `Path`, and anything else as a `Frame` with this name."""
    if isinstance(table, Frame):
        return table
    if isinstance(table, str | os.PathLike):
        return Path(table).expanduser()
    return Frame(name, table)


def as_sources(tables: Any, name: str) -> list[Any]:
    """Returns one table or several as sources. Several come in a list, or in a dictionary whose keys name them.

    A None in a list stays None.
    """
    if isinstance(tables, Mapping) and all(map(_is_table, tables.values())):
        return [as_source(table, str(key)) for key, table in tables.items()]
    if not isinstance(tables, list | tuple) or not all(each is None or _is_table(each) for each in tables):
        return [as_source(tables, name)]
    names = [f"{name}-{number + 1}" for number in range(len(tables))] if tables[1:] else [name] * len(tables)
    return [None if each is None else as_source(each, own) for each, own in zip(tables, names, strict=True)]


def stem(source: Source) -> str:
    """Returns a frame's name, or a file's name without its suffixes."""
    if isinstance(source, Frame):
        return source.name
    return source.name.partition(".")[0] or source.name


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    """Returns the suffix that names a file's format, in lower case: the last, or the one before `.gz`."""
    return (Path(path.stem) if is_gzip(path) else path).suffix.lower()


def holds_nodes(source: Source) -> bool:
    """Returns whether this source of edges has a table of nodes too, as a GraphML file does."""
    return isinstance(source, Path) and format_suffix(source) in GRAPH_SUFFIXES


def _is_table(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Mapping | Frame) or hasattr(type(value), "columns")
