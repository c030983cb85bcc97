"""Any number of node tables and edge tables, with their nodes numbered in one sequence."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gat.tables.meaning import Interpreter
from gat.tables.table import Column, Table


class NodeSet(NamedTuple):
    """One type of node."""

    name: str
    ids: pa.Array
    rows: Interpreter | None = None  # its table, if it has one
    columns: tuple[Column, ...] = ()  # all but the ids


class EdgeSet(NamedTuple):
    """One edge table."""

    name: str
    rows: Interpreter
    pairs: np.ndarray  # (rows, 2): the ends as nodes, or −1 where --drop-unknown has let an unknown one pass
    columns: tuple[Column, ...]  # all but the ends and the --relation
    kinds: np.ndarray | None = None  # (rows,): positions in `kind_names`, which are the values of the --relation
    kind_names: list[str] | None = None

    @property
    def known(self) -> Any:
        """A mask of the rows whose ends are both nodes."""
        return (self.pairs >= 0).all(axis=1)


@dataclasses.dataclass(frozen=True)
class Layout:
    """How tables were linked, which a run folder keeps so that later ones are linked alike."""

    directed: bool
    types: list[str]  # their names. Those with a table come first
    id_columns: list[str | None]  # of each type's table
    end_columns: list[list[str | None]]  # of each edge table
    end_types: list[list[int | None]]  # likewise. None is a column whose ids are of any type


@dataclasses.dataclass(frozen=True)
class Linked:
    nodes: list[NodeSet]
    edges: list[EdgeSet]
    layout: Layout
    summary: Callable[[bool], list[str]]  # given whether rows that repeat an edge are merged

    @functools.cached_property
    def ids(self) -> list[str]:
        return [each for nodes in self.nodes for each in nodes.ids.to_pylist()]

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
        """Where one type's nodes lie."""
        start = sum(len(each.ids) for each in self.nodes[:node_type])
        return slice(start, start + len(self.nodes[node_type].ids))

    @property
    def tables(self) -> list[Table]:
        return [each.rows.table for each in self.nodes if each.rows] + [each.rows.table for each in self.edges]
