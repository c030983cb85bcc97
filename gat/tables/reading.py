"""The flags that say how to read the tables."""

import dataclasses
from typing import Literal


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
    drop_unknown: bool = False
    """Leave out edges with an end that is empty or is not in the node table."""
    missing: tuple[str, ...] = ()
    """Further texts that stand for an empty label or feature, such as NA or -1."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. It is needed only where a table can be read both ways."""
    encoding: str = "utf-8"
    """The encoding of the text files, such as cp1252 or utf-16."""

    def reading(self) -> "Reading":
        """These fields alone, out of a command's flags."""
        return Reading(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Reading)})
