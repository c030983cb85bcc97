"""The flags that say how to read the tables."""

import dataclasses
from pathlib import Path
from typing import Literal

import tyro


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the tables. A column goes by its name, in any letter case, or by its position from 0."""

    id_column: str | None = None
    """The node table's ids. By default its first column, or the one named `id` if the edges refer to that."""
    sender_column: str | None = None
    """Where each edge starts. By default the column with a name such as `source` or `from`, or else the first."""
    receiver_column: str | None = None
    """Where each edge ends. By default the column with a name such as `target` or `to`, or else the second."""
    relation: str | None = None
    """The edge table's column of edge types, which selects relational attention."""
    header: bool = True
    """--no-header is for tables whose first row holds no names."""
    edge_header: bool = True
    """--no-edge-header says so of the edge table alone."""
    sheet: str | None = None
    """The sheet of a workbook of nodes, molecules or graphs, by name or position. By default the first filled one."""
    edge_sheet: str | None = None
    """The sheet of a workbook of edges."""
    drop_unknown: bool = False
    """Leave out edges with an end that is empty or is not in the node table."""
    missing: tuple[str, ...] = ()
    """Further texts that stand for an empty label or feature, such as NA or -1."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. It is needed only where a table can be read both ways."""
    date_format: str | None = None
    """How dates are written, in the codes of strptime, where they can be read two ways or none. `numbers` says that
    times such as 2023.5 are numbers."""
    encoding: str = "utf-8"
    """The encoding of the text files, such as cp1252 or utf-16."""
    text_encoder: str | None = None
    """A pretrained sentence encoder for the columns of free text: a model on Hugging Face, or a folder. By default
    their words are weighted by TF-IDF, which needs no download."""
    duration_ticks: tyro.conf.Suppress[bool] = False  # models of earlier formats took durations in their stored unit

    def __post_init__(self) -> None:
        if self.text_encoder and (folder := Path(self.text_encoder).expanduser()).is_dir():
            object.__setattr__(self, "text_encoder", str(folder.resolve()))  # a saved model is used from anywhere
