"""Reads node tables and edge tables, finds their columns of ids, and has them joined."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from gat.errors import InputError
from gat.tables import sources
from gat.tables.end_types import choose_types, distinct_names
from gat.tables.ends import IsNode, end_columns, read_edges
from gat.tables.id_columns import check_has_rows, check_ids, choose_ids, named_ids, possible_ids
from gat.tables.ids import IdIndex, joined
from gat.tables.joining import join, node_set, relation_notes
from gat.tables.linked import Layout, Linked, NodeSet
from gat.tables.reading import Reading
from gat.tables.sources import Frame, Source
from gat.tables.table import Column, Table, read_table
from gat.tables.texts import listed, quoted
from gat.tables.two_sided import check_one_type
from gat.tables.unknown_ends import report_unknown_ends

MAX_TABLES = 32  # of nodes, and again of edges


def link(
    edges: Sequence[Source | None],
    nodes: Sequence[Source | None],
    reading: Reading,
    directed: bool = False,
    bipartite: bool | None = None,
    wanted: Sequence[str] = (),
    usual: Layout | None = None,
    earlier: Sequence[NodeSet] | None = None,
) -> Linked:
    """Reads the tables of one graph, and joins them by their ids.

    Args:
        edges: The edge tables. The flags that name an edge table's columns mean the first one's.
        nodes: A table for each type of node that has one. With none, a GraphML file gives its own nodes.
        reading: The flags that say how to read them.
        directed: Whether an edge leads one way only.
        bipartite: Whether the first edge table's ends are two types of node. With None the file may say so, and
            tables that seem to hold two types are refused.
        wanted: Names in a node table's header, which help to tell it from a title.
        usual: How the tables of the training were linked. These are linked alike.
        earlier: Each type's nodes so far, where rows are added to a loaded graph. It needs `usual`. Any table may then
            be None, the earlier ids come first, and a type's `rows` are only the new ones.
    """
    if not nodes and not earlier and edges and edges[0] and sources.holds_nodes(edges[0]):
        nodes = edges[:1]
    _check_counts(edges, nodes, usual, earlier)
    if usual:
        nodes = in_order_of(_types_with_tables(usual), nodes) if nodes else nodes
        edges = in_order_of(usual.edge_names, edges)
    node_tables = _read_nodes(nodes, reading, wanted, may_be_empty=bool(earlier))
    named = _named_ids(node_tables, reading, usual)
    is_header_sure = bool(wanted) and len(nodes) == 1
    possible = {
        number: possible_ids(table, is_header_sure) for number, table in node_tables.items() if number not in named
    }

    known = [key.cells for key in itertools.chain(named.values(), *possible.values())]
    known += [each.ids for each in earlier or ()]
    is_node = IdIndex(joined(known)).has if known and not bipartite else None
    all_known = all(each.rows for each in earlier or ())
    tables, ends = _read_edges(edges, reading, usual, is_node, all_known)

    names = distinct_names(sources.stem(source) if source else "" for source in nodes)
    with_tables: list[NodeSet | None] = [None] * len(nodes)
    for number, table in node_tables.items():
        key = named.get(number) or choose_ids(table, possible[number], [*itertools.chain(*ends)])
        check_ids(table, key, "id", "Keep one row for each node, or name another column with --id-column.")
        with_tables[number] = node_set(names[number], table, key, reading)

    if usual:
        end_types, type_names = usual.end_types, usual.types
    else:
        end_types, type_names = _types([*filter(None, with_tables)], tables, ends, bipartite)
    linked = join(with_tables, tables, ends, end_types, type_names, reading, directed, usual, earlier)
    linked.notes.extend(dict.fromkeys(note for table in linked.tables for note in table.notes))
    for number in range(len(tables)):
        linked.notes.extend(report_unknown_ends(linked, number, reading.drop_unknown))
    linked.notes.extend(relation_notes(linked, reading))
    return linked


def read_pairs(
    source: Source, linked: Linked, reading: Reading, may_be_new: bool = False
) -> tuple[list[Column], np.ndarray, Table]:
    """Reads pairs to score. Returns their two columns, their (P, 2) nodes with −1 for an unknown one, and the table.

    The table's notes tell of pairs with an unknown end, and a table with no other pairs is refused, unless
    the ends `may_be_new`.
    """
    # The flags that name columns are about the edge table.
    reading = dataclasses.replace(reading, sender_column=None, receiver_column=None, relation=None)
    table = read_edges(source, reading, linked.has)
    ends = end_columns(table, reading, linked.has, linked.layout.end_columns[0])
    types = linked.layout.end_types[0]
    pairs = np.stack([linked.find(end.cells, each) for end, each in zip(ends, types, strict=True)], axis=1)
    unknown = (pairs < 0).any(axis=1)
    if unknown.any() and not may_be_new:
        row = int(unknown.argmax())
        first = f"{quoted(ends[int(pairs[row, 0] >= 0)].cells[row].as_py())} ({table.place(row)})"
        if unknown.all():
            raise InputError(f"No pair in {source} names two nodes of the tables: see {first}. Check its columns.")
        table.notes.append(f"{unknown.sum():,} pairs get no score, since the tables lack an end, such as {first}.")
    return ends, pairs, table


def _check_counts(
    edges: Sequence[Source | None],
    nodes: Sequence[Source | None],
    usual: Layout | None,
    earlier: Sequence[NodeSet] | None,
) -> None:
    if not edges:
        raise InputError("A graph needs a table of edges. Name one with --edges.")
    if max(len(edges), len(nodes)) > MAX_TABLES:
        raise InputError(f"At most {MAX_TABLES} tables of nodes and {MAX_TABLES} of edges can be read. Join some.")
    if usual is None:
        return
    if len(edges) != len(usual.end_columns):
        raise InputError(f"The model was trained on {len(usual.end_columns)} --edges tables; got {len(edges)}.")
    if earlier:
        names = [each.name for each in earlier if each.rows]
    elif len(usual.types) > 1:
        names = _types_with_tables(usual)
    elif len(nodes) > 1:
        raise InputError(f"The model was trained on one type of node, so it takes one of --nodes; got {len(nodes)}.")
    else:
        return  # one type may gain or lose its table
    if len(nodes) != len(names):
        which = f": {listed(names)}" if names else ""
        raise InputError(f"The model takes {len(names)} --nodes tables{which}.")


def _types_with_tables(layout: Layout) -> list[str]:
    return [name for name, column in zip(layout.types, layout.id_columns, strict=True) if column is not None]


def in_order_of(names: Sequence[str], tables: Sequence[Source | None]) -> list[Source | None]:
    """Returns a table or None for each of the training's `names`. Those of other names fill the gaps in turn."""
    stems = [source and sources.stem(source) for source in tables]
    named = {name: tables[stems.index(name)] for name in names if stems.count(name) == 1}
    others = [source for source, name in zip(tables, stems, strict=True) if name not in named]
    if len(tables) > len(names) or (len(tables) < len(names) and any(others)):
        return list(tables)  # nothing says which are missing
    rest = iter(others)
    return [named[name] if name in named else next(rest, None) for name in names]


def _read_nodes(
    nodes: Sequence[Source | None], reading: Reading, wanted: Sequence[str], may_be_empty: bool
) -> dict[int, Table]:
    """Returns the tables that have rows, by the number of their type."""
    if reading.id_column and len(nodes) == 1:
        wanted = [*wanted, reading.id_column]
    tables = {number: read_table(source, reading, wanted) for number, source in enumerate(nodes) if source}
    if may_be_empty:
        return {number: table for number, table in tables.items() if len(table)}
    for table in tables.values():
        check_has_rows(table)
    return tables


def _named_ids(tables: dict[int, Table], reading: Reading, usual: Layout | None) -> dict[int, Column]:
    """Returns the columns of ids that are known by name. --id-column is about the tables that have such a column."""
    given = reading.id_column
    meant = [number for number, table in tables.items() if given and table.has(given)]
    if not meant or (given and given.isdigit()):
        meant = list(tables)
    named = {}
    for number, table in tables.items():
        if key := named_ids(table, given if number in meant else None, usual.id_columns[number] if usual else None):
            named[number] = key
    return named


def _read_edges(
    edges: Sequence[Source | None], reading: Reading, usual: Layout | None, is_node: IsNode | None, all_known: bool
) -> tuple[list[Table], list[list[Column]]]:
    """Returns the edge tables, and the two ends of each."""
    tables, ends = [], []
    for number, source in enumerate(edges):
        usual_names = usual.end_columns[number] if usual else []
        if source is None:
            columns = [Column(name or "", joined([])) for name in usual_names]
            ends.append(columns[:2])
            if reading.relation:
                columns.append(Column(reading.relation, joined([])))
            tables.append(Table(Frame("edges", None), columns, np.zeros(0, int), None, True, []))
        else:
            tables.append(read_edges(source, reading, is_node, all_known))
            ends.append(end_columns(tables[-1], reading, is_node if all_known else None, usual_names))
        reading = dataclasses.replace(reading, sender_column=None, receiver_column=None, relation=None)
    return tables, ends


def _types(
    nodes: list[NodeSet], tables: list[Table], ends: list[list[Column]], bipartite: bool | None
) -> tuple[list[list[int | None]], list[str]]:
    """Returns the types at each edge table's ends, and the types' names, where there was no training to follow."""
    if bipartite is None and tables[0].two_sided:
        tables[0].notes.append(
            f"{tables[0].path} says that its edges join two types of node, so they are read as with --bipartite."
        )
        bipartite = True
    if bipartite is None and len(nodes) < 2:
        for table, pair in zip(tables, ends, strict=True):
            check_one_type(table, pair, nodes[0].key if nodes else None, is_first=table is tables[0])
    return choose_types(nodes, tables, ends, bool(bipartite))
