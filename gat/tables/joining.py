"""An edge table and a node table, joined by their ids."""

import dataclasses
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables.headers import names_ids, plain_name
from gat.tables.meaning import Interpreter
from gat.tables.numbers import is_number
from gat.tables.repeats import first_listings, without_repeats
from gat.tables.rows import TEXT, Rows
from gat.tables.table import Column, Table, listed, open_table, quoted, read_table, skip_titles, tabulate

ROW_NUMBER_NAMES = ("", "unnamed: 0", "#")
MAX_RELATIONS = 2000
ID_NAMES = ("id", "node", "node id")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the tables. A column goes by its name, in any letter case, or by its position from 0."""

    id_column: str | None = None
    """The node table's ids. By default its first column."""
    sender_column: str | None = None
    """Where each edge starts. By default the edge table's first column."""
    receiver_column: str | None = None
    """Where each edge ends. By default the second."""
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

    def reading(self) -> "Reading":
        """These fields alone, out of a command's flags."""
        return Reading(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Reading)})


class Joined(NamedTuple):
    ids: pa.Array  # of the nodes
    edges: np.ndarray  # (E, 2), no repeats
    pairs: np.ndarray  # (rows, 2): the edge table's ends as nodes, −1 where unknown
    known_rows: int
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

    def summary(self) -> list[str]:
        count = len(self.edges) if self.directed else int((self.edges[:, 0] <= self.edges[:, 1]).sum())
        columns = [quoted(name) for name in (self.reading.sender_column or "", self.reading.receiver_column or "")]
        edges = f"{count:,} {'un' * (not self.directed)}directed edges ({' → '.join(columns)})"
        notes = [f"Merged {repeats:,} rows that repeat an edge."] if (repeats := self.known_rows - count) else []
        if len(alone := np.flatnonzero(np.bincount(self.edges.ravel(), minlength=len(self.ids)) == 0)):
            notes.append(f"Nodes with no edge: {len(alone):,}, such as {quoted(self.ids[alone[-1]].as_py())}.")
        return [f"Read {len(self.ids):,} nodes and {edges}.", *self.notes, *notes]

    def edge_rows(self) -> np.ndarray:
        """(E,): the first row that lists each edge, in its own direction if any does."""
        rows = np.flatnonzero((self.pairs >= 0).all(axis=1))
        return rows[
            first_listings(self.pairs[rows], self.directed, None if self.kinds is None else self.kinds[rows])[1]
        ]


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
    node_table, key = _read_nodes(nodes, reading, wanted, usual) if nodes else (None, None)
    table = _read_edges(edges, reading, key and key.values)
    ends = _encoded(_end_columns(table, _as_usual(reading, usual, table, "sender_column", "receiver_column")))
    notes = [*(node_table.notes if node_table else ()), *table.notes]

    ids = key.values if key else _ids_in_order(*ends)
    pairs = np.stack(_both(lambda end: pc.index_in(end.values, ids).fill_null(-1).to_numpy()[end.codes], ends), axis=1)
    known = pairs
    if pairs.min(initial=0) < 0:
        known = pairs[(pairs >= 0).all(axis=1)]
        notes.append(_unknown_ends(table, ends, pairs, node_table, key, reading.drop_unknown and len(known) > 0))

    kinds = relations = relation_names = None
    typing = [table.column(reading.relation, "--relation")] if reading.relation else []
    if typing:
        relation_names, kinds = _relations(table, typing[0], ends)
        known_kinds = kinds[(pairs >= 0).all(axis=1)]
        unique, rows = first_listings(known, directed, known_kinds)
        relations = known_kinds[rows]
        notes.append(f"{len(relation_names):,} relations in {quoted(typing[0].name)}: {listed(relation_names)}.")
    else:
        unique = without_repeats(known, directed)
    names = {"id_column": key and key.name, "sender_column": ends[0].name, "receiver_column": ends[1].name}
    return Joined(
        ids,
        unique,
        pairs,
        len(known),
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


def _relations(table: Table, column: Column, ends: list[Column]) -> tuple[list[str], np.ndarray]:
    """The sorted names, and each row's place among them. An empty cell is a relation like any other."""
    if column in ends:
        raise InputError(f"Column {quoted(column.name)} cannot be both the --relation and an end of the edges.")
    if len(column.values) > MAX_RELATIONS:
        raise InputError(
            f"Column {quoted(column.name)} of {table.path} has {len(column.values):,} different values. "
            f"Choose a --relation with at most {MAX_RELATIONS:,}."
        )
    names, places = np.unique(np.array(column.values.to_pylist(), object), return_inverse=True)
    return names.tolist(), places.astype(np.int32)[column.codes]


def _as_usual(reading: Reading, usual: Reading | None, table: Table, *fields: str) -> Reading:
    names = {field: getattr(usual, field) for field in fields} if usual else {}
    if any(getattr(reading, field) or not table.has(name) for field, name in names.items()):
        return reading
    return dataclasses.replace(reading, **names)


def _read_nodes(path: Path, reading: Reading, wanted: Sequence[str], usual: Reading | None) -> tuple[Table, Column]:
    table = read_table(path, reading.header, [*wanted, *filter(None, [reading.id_column])])
    if not len(table) or not table.columns:
        raise InputError(f"{path} has no rows under its header.")
    reading = _as_usual(reading, usual, table, "id_column")
    key = table.column(reading.id_column, "the ids") if reading.id_column else table.columns[0]
    if not reading.id_column and plain_name(key.name) in ROW_NUMBER_NAMES and any(map(table.has, ID_NAMES)):
        raise InputError(f"The first column of {path} looks like row numbers. Name the ids with --id-column.")
    if table.separator and table.has_header and is_number(key.name) and not wanted and not reading.id_column:
        raise InputError(f"{path} starts with {quoted(key.name)}, which looks like an id. Add --no-header.")
    if (empty := key.among([""])).any():
        raise InputError(f"{table.first(key, empty)[0]} has no id in column {quoted(key.name)}. Fill or delete it.")
    if len(key.values) < len(table):
        again = int((key.codes != np.arange(len(table))).argmax())
        raise InputError(
            f"{table.place(again)} repeats the id {quoted(key.values[key.codes[again]].as_py())} of "
            f"{table.place(key.codes[again]).rpartition(', ')[2]}. Keep one row for each node, or name another "
            "column with --id-column."
        )
    return table, key


def _read_edges(path: Path, reading: Reading, ids: pa.Array | None) -> Table:
    source = open_table(path)
    if not isinstance(source, Rows):
        return source
    header = reading.header and reading.edge_header
    named = [name for name in (reading.sender_column, reading.receiver_column, reading.relation) if name]
    rows, notes = skip_titles(source, path, header, named)
    table = tabulate(rows, path, header, notes)
    if not header or len(table.columns) < 2:
        return table

    ends = _end_columns(table, reading)
    first = [end.name for end in ends]
    if any(not name.isdigit() for name in named) or all(map(names_ids, first)):
        return table
    if ids is not None:
        known = pc.is_in(pa.array(first, TEXT), ids).true_count > 0
    else:
        known = all(map(is_number, first)) or any(end.among(first).any() for end in _encoded(ends))
    words_below = len(table) and not any(map(is_number, rows.row(1)[:2]))
    if not known and ids is None and rows.separator == " " and words_below:
        raise InputError(
            f"{path} starts with {listed(first)}, which could be an edge or the names of its columns. "
            "Add --no-edge-header if it is an edge, or else give those names as --sender-column and --receiver-column."
        )
    if not (known or all(map(is_number, first))):
        return table
    if rows.row(0) == [str(position) for position in range(rows.widths[0])] and rows.separator == ",":
        raise InputError(
            f"{path} starts with {','.join(first)}, which could be an edge or the names of its columns. "
            "Add --no-edge-header if it is an edge, or else rename the columns."
        )
    return tabulate(rows, path, False, [*notes, f"{path} has no header: its first row is read as an edge."])


def _end_columns(table: Table, reading: Reading) -> list[Column]:
    if len(table.columns) < 2:
        raise InputError(
            f"{table.path} has one column, and an edge needs two. Separate them with commas, tabs or spaces."
        )
    if not reading.sender_column and len(table.columns) > 2 and plain_name(table.columns[0].name) in ROW_NUMBER_NAMES:
        raise InputError(
            f"The first column of {table.path} looks like row numbers. Name the edges' ends with --sender-column "
            "and --receiver-column."
        )
    typing = reading.relation and len(table.columns) > 2 and table.column(reading.relation, "--relation")
    usual = [column for column in table.columns if column is not typing]  # as in head, relation, tail
    sender = table.column(reading.sender_column, "the senders") if reading.sender_column else usual[0]
    receiver = table.column(reading.receiver_column, "the receivers") if reading.receiver_column else usual[1]
    if sender is receiver:
        raise InputError(
            f"Column {quoted(sender.name)} cannot be both ends. Give --sender-column and --receiver-column."
        )
    return [sender, receiver]


def _both(function: Callable[[Column], Any], ends: list[Column]) -> list[Any]:
    """Hashing the ids is most of the work on a long table, and Arrow does it without the GIL."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, ends))


def _encoded(ends: list[Column]) -> list[Column]:
    _both(Column.encode, ends)
    return ends


def _ids_in_order(senders: Column, receivers: Column) -> pa.Array:
    ids = pa.concat_arrays([senders.values, receivers.values]).unique()
    return ids.filter(pc.not_equal(ids, ""))


def _unknown_ends(
    table: Table, ends: list[Column], pairs: np.ndarray, nodes: Table | None, key: Column | None, allowed: bool
) -> str:
    """A note of the edges that are dropped, or an error if that is not `allowed`."""
    unknown = (pairs < 0).any(axis=1)
    row, count = int(unknown.argmax()), int(unknown.sum())
    end = ends[int(pairs[row, 0] >= 0)]
    text = end.values[end.codes[row]].as_py()
    if allowed:
        return f"Dropped {count:,} edges with an unknown end, such as {quoted(text)} ({table.place(row)})."
    cure = f"--drop-unknown leaves out such edges, {count:,} of {len(pairs):,}."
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
