"""Any number of node tables and edge tables, with their nodes numbered in one sequence."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.tables.ids import IdIndex, joined
from gat.tables.meaning import Interpreter
from gat.tables.repeats import count_distinct
from gat.tables.table import Column, Table
from gat.tables.texts import TEXT, quoted


class NodeSet(NamedTuple):
    """One type of node."""

    name: str
    ids: pa.Array
    rows: Interpreter | None = None  # its table, if it has one
    columns: tuple[Column, ...] = ()  # all but the ids
    key: Column | None = None  # where the ids came from, as they were written. Without a table it is an end


class EdgeSet(NamedTuple):
    """One edge table."""

    name: str
    rows: Interpreter
    pairs: np.ndarray  # (rows, 2): the ends as nodes, or −1 where --drop-unknown has let an unknown one pass
    columns: tuple[Column, ...]  # all but the ends and the --relation
    ends: tuple[Column, Column]
    kinds: np.ndarray | None = None  # (rows,): positions in `kind_names`, which are the values of the --relation
    kind_names: list[str] | None = None

    @property
    def known(self) -> Any:
        """A mask of the rows whose ends are both nodes."""
        return (self.pairs[:, 0] >= 0) & (self.pairs[:, 1] >= 0)


@dataclasses.dataclass(frozen=True)
class Layout:
    """How tables were linked, which a run folder keeps so that later ones are linked alike."""

    directed: bool
    types: list[str]  # their names. Those with a table come first
    id_columns: list[str | None]  # of each type's table
    end_columns: list[list[str | None]]  # of each edge table
    end_types: list[list[int | None]]  # likewise. None is a column whose ids are of any type
    # What each type's whole-number ids end in: "" or ".0". With None, or no entry, they stay as they are written.
    id_suffixes: list[str | None] = dataclasses.field(default_factory=list)
    edge_names: list[str] = dataclasses.field(default_factory=list)  # of the edge tables, if they are known


@dataclasses.dataclass(frozen=True)
class Linked:
    """The nodes of one type follow those of another, in the order of `nodes`."""

    nodes: list[NodeSet]
    edges: list[EdgeSet]
    layout: Layout
    notes: list[str]  # on what was skipped or guessed

    @property
    def num_nodes(self) -> int:
        return sum(len(each.ids) for each in self.nodes)

    @functools.cached_property
    def ids(self) -> list[str]:
        return joined([each.ids for each in self.nodes]).to_pylist()

    @functools.cached_property
    def node_types(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.nodes), dtype=np.int32), [len(each.ids) for each in self.nodes])

    @functools.cached_property
    def names(self) -> list[str]:
        """The ids, after their type where there are several: users:1 is not films:1."""
        if len(self.nodes) == 1:
            return self.ids
        return [f"{nodes.name}:{each}" for nodes in self.nodes for each in nodes.ids.to_pylist()]

    def span(self, node_type: int) -> slice:
        """Returns where one type's nodes lie."""
        start = sum(len(each.ids) for each in self.nodes[:node_type])
        return slice(start, start + len(self.nodes[node_type].ids))

    @property
    def tables(self) -> list[Table]:
        return [each.rows.table for each in self.nodes if each.rows] + [each.rows.table for each in self.edges]

    @functools.cached_property
    def _indices(self) -> list[IdIndex]:
        return [IdIndex(each.ids) for each in self.nodes]

    def find(self, ids: pa.Array, node_type: int | None) -> np.ndarray:
        """Returns each id's node, or −1. With no `node_type` it may be of any type, but not of two.

        After the first call, the time depends only on the number of ids that are asked for.
        """
        if isinstance(ids, pa.ChunkedArray):
            ids = ids.combine_chunks()
        ids = ids.cast(TEXT).fill_null("")
        if node_type is not None:
            found = self._indices[node_type].find(ids)
            if start := self.span(node_type).start:
                found[found >= 0] += start
            return found

        by_type = np.stack([self.find(ids, each) for each in range(len(self.nodes))])
        is_shared = (by_type >= 0).sum(axis=0) > 1
        if is_shared.any():
            row = int(is_shared.argmax())
            first, second = (quoted(self.nodes[each].name) for each in np.flatnonzero(by_type[:, row] >= 0)[:2])
            raise InputError(
                f"{quoted(ids[row].as_py())} is an id of both {first} and {second}. Where ids may be of any type, no "
                "two node tables may share one."
            )
        return by_type.max(axis=0)

    def has(self, ids: pa.Array) -> np.ndarray:
        """Returns a mask of the ids that some type of node has."""
        return np.any([index.has(ids) for index in self._indices], axis=0)

    def summary(self, merged: bool, count: int | None = None) -> list[str]:
        """Returns lines on what was read. `merged` says that rows which repeat an edge count once.

        `count` is the number of different edges, with an undirected one counted once. It spares a sort.
        """
        directed = self.layout.directed
        known = [_known_rows(each) for each in self.edges]
        if count is None:
            count = sum(count_distinct(pairs, directed, kinds) for pairs, kinds in known)
        lines = [*self._sizes(count), *self.notes]
        if repeats := sum(len(pairs) for pairs, _ in known) - count:
            rows = f"{repeats:,} rows that repeat an edge"
            lines.append(f"Merged {rows}." if merged else f"Kept {rows}, each with its features.")
        if len(alone := _without_edges(self.num_nodes, [pairs for pairs, _ in known])):
            lines.append(f"Nodes with no edge: {len(alone):,}, such as {quoted(self.names[alone[-1]])}.")
        return lines

    def _sizes(self, count: int) -> list[str]:
        direction = "directed" if self.layout.directed else "undirected"
        if len(self.nodes) == len(self.edges) == 1:
            ends = " → ".join(quoted(end.name) for end in self.edges[0].ends)
            return [f"Read {self.num_nodes:,} nodes and {count:,} {direction} edges ({ends})."]
        lines = [
            f"Read {', '.join(f'{len(each.ids):,} nodes of the type {quoted(each.name)}' for each in self.nodes)}."
        ]
        for edges, types in zip(self.edges, self.layout.end_types, strict=True):
            names = ["any type" if each is None else self.nodes[each].name for each in types]
            ends = " to ".join(f"{quoted(end.name)} ({name})" for end, name in zip(edges.ends, names, strict=True))
            lines.append(f"Read {len(edges.pairs):,} {direction} edges from {ends}.")
        return lines


def _known_rows(edges: EdgeSet) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the pairs and the kinds of the rows whose ends are both nodes."""
    if edges.pairs.min(initial=0) >= 0:
        return edges.pairs, edges.kinds
    known = edges.known
    return edges.pairs[known], None if edges.kinds is None else edges.kinds[known]


def _without_edges(num_nodes: int, tables: Sequence[np.ndarray]) -> np.ndarray:
    is_alone = np.ones(num_nodes, bool)
    for pairs in tables:
        is_alone[pairs] = False
    return np.flatnonzero(is_alone)
