"""An edge table and a node table, joined by their ids."""

import dataclasses
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import headers
from gat.tables.ends import end_columns, read_edges, share_known
from gat.tables.meaning import Interpreter
from gat.tables.numbers import is_number
from gat.tables.reading import Reading
from gat.tables.repeats import first_listings, without_repeats
from gat.tables.table import Column, Table, encode, read_table
from gat.tables.texts import flags, listed, quoted

MAX_RELATIONS = 2000


class Joined(NamedTuple):
    ids: pa.Array  # of the nodes
    edges: np.ndarray  # (E, 2), no repeats
    pairs: np.ndarray  # (rows, 2): the edge table's ends as nodes, −1 where unknown
    known: Any  # an index of the rows whose ends are both nodes
    directed: bool
    nodes: Interpreter | None
    node_columns: list[Column]  # all but the ids
    edge_table: Table
    edge_columns: list[Column]
    reading: Reading  # with the id columns named
    notes: list[str]
    kinds: np.ndarray | None = None  # (rows,): the edge table's relations
    relations: np.ndarray | None = None  # (E,)
    relation_names: list[str] | None = None

    def summary(self, merged: bool = True) -> list[str]:
        """`merged` says that rows which repeat an edge count once."""
        pairs = self.pairs[self.known]
        count = len(self.edges) if self.directed else np.count_nonzero(self.edges[:, 0] <= self.edges[:, 1])
        columns = [quoted(name) for name in (self.reading.sender_column or "", self.reading.receiver_column or "")]
        edges = f"{count:,} {'un' * (not self.directed)}directed edges ({' → '.join(columns)})"
        repeats = f"{len(pairs) - count:,} rows that repeat an edge"
        notes = [f"Merged {repeats}." if merged else f"Kept {repeats}, each with its features."] * bool(
            len(pairs) > count
        )
        linked = np.zeros(len(self.ids), bool)
        linked[pairs] = True
        if len(alone := np.flatnonzero(~linked)):
            notes.append(f"Nodes with no edge: {len(alone):,}, such as {quoted(self.ids[alone[-1]].as_py())}.")
        return [f"Read {len(self.ids):,} nodes and {edges}.", *self.notes, *notes]

    def edge_rows(self) -> np.ndarray:
        """(E,): the first row that lists each edge, in its own direction if any does."""
        kinds = None if self.kinds is None else self.kinds[self.known]
        return np.arange(len(self.pairs))[self.known][first_listings(self.pairs[self.known], self.directed, kinds)[1]]


def join(
    edges: Path,
    nodes: Path | None,
    reading: Reading,
    directed: bool,
    wanted: Sequence[str] = (),
    usual: Reading | None = None,
) -> Joined:
    """`wanted` are names in the node table, which help to tell its header from a title.

    `usual` names the id columns of earlier tables. They are taken where these have them and `reading` names none.
    """
    header_names = [*wanted, *filter(None, [reading.id_column])]
    node_table = read_table(nodes, reading.header, header_names, reading.encoding) if nodes else None
    keys = id_columns(node_table, reading, usual, bool(wanted)) if node_table is not None else []
    possible = pa.concat_arrays([key.cells for key in keys]) if keys else None
    table = read_edges(edges, reading, possible)
    ends = end_columns(table, as_usual(reading, usual, table, "sender_column", "receiver_column"), possible)
    key = choose_ids(node_table, keys, ends) if node_table else None
    notes = [*(node_table.notes if node_table else ()), *table.notes]

    ids, pairs = _number(ends, key)
    known: Any = slice(None)
    if pairs.min(initial=0) < 0:
        known = (pairs >= 0).all(axis=1)
        notes.append(unknown_ends(table, ends, pairs, node_table, key, reading.drop_unknown and known.any()))
    elif key and all(re.search(r"\w(Id|_id|ID)$", end.name) for end in ends):  # as in userId and movieId
        other = [end for end in ends if end.name != key.name]
        notes += [_two_kinds(other[0])] if len(other) == 1 and not headers.names_ids(key.name) else []

    kinds = relations = relation_names = None
    typing = [table.column(reading.relation, "--relation")] if reading.relation else []
    if typing:
        relation_names, kinds = read_relations(table, typing[0], ends)
        unique, rows = first_listings(pairs[known], directed, kinds[known])
        relations = kinds[known][rows]
        notes.append(f"{len(relation_names):,} relations in {quoted(typing[0].name)}: {listed(relation_names)}.")
    else:
        unique = without_repeats(pairs[known], directed)
    names = {"id_column": key and key.name, "sender_column": ends[0].name, "receiver_column": ends[1].name}
    return Joined(
        ids,
        unique,
        pairs,
        known,
        directed,
        node_table if node_table is None else Interpreter(node_table, reading.missing, reading.decimal),
        [column for column in node_table.columns if column is not key] if node_table else [],
        table,
        [column for column in table.columns if column not in ends + typing],
        dataclasses.replace(reading, **names),  # type: ignore[arg-type]
        notes,
        kinds,
        relations,
        relation_names,
    )


def as_usual(reading: Reading, usual: Reading | None, table: Table, *fields: str) -> Reading:
    names = {field: getattr(usual, field) for field in fields if usual and not getattr(reading, field)}
    return dataclasses.replace(reading, **names) if all(n and table.has(n) for n in names.values()) else reading


def id_columns(table: Table, reading: Reading, usual: Reading | None, named: bool) -> list[Column]:
    """The node table's one or two columns that may hold the ids. `named` says that other names vouch for the header."""
    if not len(table) or not table.columns:
        raise InputError(f"{table.path} has no rows under its header.")
    if name := as_usual(reading, usual, table, "id_column").id_column:
        return [table.column(name, "the ids")]
    first = table.columns[0]
    if table.separator and table.has_header and not named and not headers.names_ids(first.name):
        if is_number(first.name):
            raise InputError(f"{table.path} starts with {quoted(first.name)}, which looks like an id. Add --no-header.")
        if any(is_number(column.name) or column.has(column.name) for column in table.columns[:100]):
            table.notes.append(f"The first row of {table.path} is taken as names. If it is a node, add --no-header.")
    called = [column for column in table.columns if headers.plain_name(column.name) in headers.ID_NAMES][:1]
    if called in ([], [first]) or first.cells.equals(called[0].cells):
        return [first]
    return [first, *called] if len(first.values) == len(table) else called


def choose_ids(table: Table, keys: list[Column], ends: list[Column]) -> Column:
    """The column that the edges refer to, checked to name each node once."""
    key = keys[0]
    if len(keys) > 1:
        first, called = (share_known(ends, each.cells) for each in keys)
        numbered = headers.plain_name(key.name) in headers.ROW_NUMBER_NAMES  # those fit any small ids by chance
        if called > first or not first:
            key = keys[1]
        elif called and (numbered or called == first):
            raise InputError(
                f"The edges fit both {quoted(key.name)} and {quoted(keys[1].name)} in {table.path}, and either may be "
                "mere row numbers. Name the ids with --id-column."
            )
    if key.has(""):
        place = table.first(key, flags(pc.equal(key.values, "")))[0]
        raise InputError(f"{place} has no id in column {quoted(key.name)}. Fill or delete it.")
    if len(key.values) < len(table):
        again = int((key.codes != np.arange(len(table))).argmax())
        raise InputError(
            f"{table.place(again)} repeats the id {quoted(key.values[key.codes[again]].as_py())} of "
            f"{table.place(key.codes[again]).rpartition(', ')[2]}. Keep one row for each node, or name another "
            "column with --id-column."
        )
    return key


def _number(ends: list[Column], key: Column | None) -> tuple[pa.Array, np.ndarray]:
    """The ids, and each row's ends as positions among them, or −1."""

    def positions(cells: pa.Array) -> np.ndarray:
        return pc.index_in(cells, ids).fill_null(-1).to_numpy()

    # Hashing the ids is most of the work on a long table, and Arrow does it without the GIL.
    with ThreadPoolExecutor(2) as pool:
        cells = [end.cells for end in ends]
        if key:
            ids = key.cells
            return ids, np.stack([*pool.map(positions, cells)], axis=1)
        values, codes = zip(*pool.map(encode, cells), strict=True)
        ids = pa.concat_arrays(values).unique()
        ids = ids.filter(pc.not_equal(ids, ""))
        return ids, np.stack([*map(np.take, pool.map(positions, values), codes)], axis=1)


def read_relations(table: Table, column: Column, ends: list[Column]) -> tuple[list[str], np.ndarray]:
    """The sorted names, and each row's position among them. An empty cell is a relation like any other."""
    if column in ends:
        raise InputError(f"Column {quoted(column.name)} cannot be both the --relation and an end of the edges.")
    if len(column.values) > MAX_RELATIONS:
        raise InputError(
            f"Column {quoted(column.name)} of {table.path} has {len(column.values):,} different values. "
            f"Choose a --relation with at most {MAX_RELATIONS:,}."
        )
    names, positions = np.unique(np.array(column.values.to_pylist(), object), return_inverse=True)
    return names.tolist(), positions.astype(np.int32)[column.codes]


def _two_kinds(end: Column) -> str:
    return (
        f"If {quoted(end.name)} holds another kind of node, as users are to films, ids that match by chance are taken "
        "for one node. Add --bipartite, or give a node table for each kind."
    )


def unknown_ends(
    table: Table, ends: list[Column], pairs: np.ndarray, nodes: Table | None, key: Column | None, allowed: bool
) -> str:
    """A note of the edges that are dropped, or an error if that is not `allowed`."""
    unknown = (pairs < 0).any(axis=1)
    row, count = int(unknown.argmax()), int(unknown.sum())
    end = ends[int(pairs[row, 0] >= 0)]
    text = end.cells[row].as_py()
    one_sided = bool(text) and count > 1 and not (pairs < 0).any(axis=0).all()
    hint = f" All are in one column. {_two_kinds(end)}" * one_sided
    if allowed:
        return f"Dropped {count:,} edges with an unknown end, such as {quoted(text)} ({table.place(row)}).{hint}"
    cure = f"--drop-unknown leaves out such edges, {count:,} of {len(pairs):,}.{hint}"
    if not text or nodes is None or key is None:
        raise InputError(f"{table.place(row)} has nothing in column {quoted(end.name)}. {cure}")

    def loosely(each: str) -> str:
        return each.casefold().removesuffix(".0").lstrip("0")

    if text == key.name and nodes.has_header:
        cure = f"That is the first row of {nodes.path}: if it has no header, add --no-header."
    elif alike := next((each for each in key.values.to_pylist() if loosely(each) == loosely(text)), None):
        cure = f"Ids are compared as text, and the table has {quoted(alike)}. Spell them alike."
    elif count == len(pairs):
        cure = "No edge fits: name the right columns with --id-column, --sender-column and --receiver-column."
    elif row == 0 and (pairs[0] < 0).all():
        cure = (
            f"If that is the header, {'delete the title above it' if table.has_header else 'drop --no-header'}. {cure}"
        )
    raise InputError(
        f"{table.place(row)}: {quoted(text)} is not an id in column {quoted(key.name)} of {nodes.path}. {cure}"
    )
