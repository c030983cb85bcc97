"""The join itself. It numbers the nodes, and finds the node at each end of the edges."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import sources
from gat.tables.end_types import EndTypes, distinct_names
from gat.tables.ids import check_not_rounded, distinct, has_both_spellings, joined, positions, respelled, suffix_of
from gat.tables.linked import EdgeSet, Layout, Linked, NodeSet
from gat.tables.meaning import Interpreter
from gat.tables.reading import Reading
from gat.tables.table import Column, Table
from gat.tables.texts import listed, quoted

MAX_RELATIONS = 2000


def node_set(name: str, table: Table, key: Column, reading: Reading) -> NodeSet:
    """Returns a table's nodes, with their ids as they are written."""
    columns = tuple(column for column in table.columns if column is not key)
    return NodeSet(name, key.cells, Interpreter.of(table, reading), columns, key)


def join(
    with_tables: Sequence[NodeSet | None],
    tables: Sequence[Table],
    ends: Sequence[list[Column]],
    end_types: list[EndTypes],
    type_names: list[str],
    reading: Reading,
    directed: bool,
    usual: Layout | None = None,
    earlier: Sequence[NodeSet] | None = None,
) -> Linked:
    """Joins edge tables to the nodes, with −1 for an unknown end.

    The first types are those `with_tables`. Each further one has the ids that its ends hold, in their order of
    appearance. Any `earlier` nodes of a type come before these.
    """
    typed_ends = [each for pair, types in zip(ends, end_types, strict=True) for each in zip(pair, types, strict=True)]
    nodes, suffixes = [], []
    for number, name in enumerate(type_names):
        if number < len(with_tables):
            own = with_tables[number] or NodeSet(name, joined([]))
        else:
            is_only_type = len(type_names) == 1
            own = _from_ends([end for end, node_type in typed_ends if node_type == number or is_only_type])
            if usual is None:
                check_not_rounded(own.ids)
        ids, suffix = _spelled(own, number, usual)
        own = own._replace(name=name, ids=ids)
        nodes.append(_after(earlier[number], own) if earlier else own)
        suffixes.append(suffix)

    id_columns = [
        each.key.name if each.key and number < len(with_tables) else None for number, each in enumerate(nodes)
    ]
    names = distinct_names(sources.stem(table.path) for table in tables)
    if len(nodes) == len(tables) == 1:
        names = ["edges"]
    end_names: list[list[str | None]] = [[end.name for end in pair] for pair in ends]
    linked = Linked(
        nodes,
        [],
        Layout(directed, type_names, id_columns, end_names, end_types, suffixes, usual.edge_names if usual else names),
        [],
    )
    for number, (table, pair, types) in enumerate(zip(tables, ends, end_types, strict=True)):
        pairs = np.stack([linked.find(end.cells, each) for end, each in zip(pair, types, strict=True)], axis=1)
        relation = table.column(reading.relation, "--relation") if reading.relation and number == 0 else None
        linked.edges.append(_edge_set(names[number], table, pair, pairs, relation, reading))
    return linked


def relation_notes(linked: Linked, reading: Reading) -> list[str]:
    """Returns a note on the values of the --relation, if there is one."""
    edges = linked.edges[0]
    if not reading.relation or not edges.kind_names:
        return []
    column = edges.rows.table.column(reading.relation, "--relation")
    return [f"{len(edges.kind_names):,} relations in {quoted(column.name)}: {listed(edges.kind_names)}."]


def _from_ends(ends: list[Column]) -> NodeSet:
    ids = distinct([end.cells for end in ends])
    key = next((end for end in ends if len(end.cells)), ends[0])
    return NodeSet("", ids.filter(pc.not_equal(ids, "")), key=key)


def _spelled(nodes: NodeSet, number: int, usual: Layout | None) -> tuple[pa.Array, str | None]:
    """Returns a type's ids with all whole numbers spelled one way, which is the training's, and their suffix."""
    suffix = None
    if usual is None:
        suffix = suffix_of(nodes.ids)
    elif usual.id_suffixes:
        suffix = usual.id_suffixes[number]
    if has_both_spellings(nodes.ids):
        if nodes.rows:  # a row each for 3 and 3.0 says that they are two nodes
            return nodes.ids, None
        return respelled(nodes.ids, suffix or "").unique(), suffix
    return nodes.ids if suffix is None else respelled(nodes.ids, suffix), suffix


def _after(earlier: NodeSet, new: NodeSet) -> NodeSet:
    """Returns the new nodes of a type, with the earlier ids before their own."""
    is_there = positions(new.ids, earlier.ids) >= 0
    if new.rows and is_there.any():
        row = int(is_there.argmax())
        raise InputError(
            f"{new.rows.table.place(row)}: the graph already has the node {quoted(new.ids[row].as_py())}. Add only "
            "new nodes, or load the graph again to change one."
        )
    return new._replace(ids=joined([earlier.ids, new.ids.filter(~is_there)]), key=new.key if new.rows else earlier.key)


def _edge_set(
    name: str, table: Table, ends: list[Column], pairs: np.ndarray, relation: Column | None, reading: Reading
) -> EdgeSet:
    rows = Interpreter.of(table, reading, "edges")
    columns = tuple(column for column in table.columns if column not in (*ends, relation))
    edges = EdgeSet(name, rows, pairs, columns, (ends[0], ends[1]))
    if relation is None:
        return edges
    if relation in ends:
        raise InputError(f"Column {quoted(relation.name)} cannot be both the --relation and an end of the edges.")
    if len(relation.values) > MAX_RELATIONS:
        raise InputError(
            f"Column {quoted(relation.name)} of {table.path} has {len(relation.values):,} different values. "
            f"Choose a --relation with at most {MAX_RELATIONS:,}."
        )
    # An empty cell is a relation like any other.
    names, kinds = np.unique(np.array(relation.values.to_pylist(), object), return_inverse=True)
    return edges._replace(kinds=kinds.astype(np.int32)[relation.codes], kind_names=names.tolist())
