"""Reads node tables and edge tables, and finds the type of node at each end of the edges."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import headers, joining
from gat.tables.ends import end_columns, read_edges
from gat.tables.linked import EdgeSet, Layout, Linked, NodeSet
from gat.tables.meaning import Interpreter
from gat.tables.reading import Reading
from gat.tables.table import Column, Table, read_table
from gat.tables.texts import listed, quoted

MAX_TABLES = 32  # of nodes, and again of edges


def link(
    edges: Sequence[Path],
    nodes: Sequence[Path],
    reading: Reading,
    directed: bool = False,
    bipartite: bool = False,
    wanted: Sequence[str] = (),
    usual: Layout | None = None,
) -> Linked:
    """The flags that name an edge table's columns mean the first one's.

    `wanted` are names in a node table's header. `usual` is how earlier tables were linked.
    """
    if max(len(edges), len(nodes)) > MAX_TABLES:
        raise InputError(f"At most {MAX_TABLES} tables of nodes and {MAX_TABLES} of edges can be read. Join some.")
    if usual and len(edges) != len(usual.end_columns):
        raise InputError(f"The model was trained on {len(usual.end_columns)} --edges tables; got {len(edges)}.")
    if len(edges) == 1 and (len(usual.types) == 1 if usual else len(nodes) <= 1 and not bipartite):
        if nodes[1:]:
            raise InputError(
                f"The model was trained on one type of node, so it takes one of --nodes; got {len(nodes)}."
            )
        return _one_type(edges[0], nodes[0] if nodes else None, reading, directed, wanted, usual)
    if usual:
        nodes = _in_usual_order(nodes, usual)
    return _several_types(edges, nodes, reading, directed, bipartite, wanted, usual)


def _one_type(
    edges: Path, nodes: Path | None, reading: Reading, directed: bool, wanted: Sequence[str], usual: Layout | None
) -> Linked:
    joined = joining.join(edges, nodes, reading, directed, wanted, _as_reading(usual, 0, 0))
    rows, read = Interpreter(joined.edge_table, reading.missing, reading.decimal, "edges"), joined.reading
    return Linked(
        [NodeSet("nodes", joined.ids, joined.nodes, tuple(joined.node_columns))],
        [EdgeSet("edges", rows, joined.pairs, tuple(joined.edge_columns), joined.kinds, joined.relation_names)],
        Layout(directed, ["nodes"], [read.id_column], [[read.sender_column, read.receiver_column]], [[0, 0]]),
        joined.summary,
    )


def _several_types(
    edges: Sequence[Path],
    nodes: Sequence[Path],
    reading: Reading,
    directed: bool,
    bipartite: bool,
    wanted: Sequence[str],
    usual: Layout | None,
) -> Linked:
    tables = [read_table(path, reading.header, wanted, reading.encoding) for path in nodes]
    if reading.id_column and tables and not any(each.has(reading.id_column) for each in tables):
        tables[0].column(reading.id_column, "the ids")
    possible = [_possible_ids(table, reading, _as_reading(usual, n, 0)) for n, table in enumerate(tables)]
    known = pa.concat_arrays([key.cells for keys in possible for key in keys]) if tables and not bipartite else None
    unnamed = dataclasses.replace(reading, sender_column=None, receiver_column=None, relation=None)
    edge_tables, ends = [], []
    for number, path in enumerate(edges):
        own = unnamed if number else reading
        edge_tables.append(table := read_edges(path, own, known))
        own = joining.as_usual(own, _as_reading(usual, 0, number), table, "sender_column", "receiver_column")
        ends.append(end_columns(table, own, known))

    keys = [_ids(table, each, [*itertools.chain(*ends)]) for table, each in zip(tables, possible, strict=True)]
    sets = [
        NodeSet(name, key.cells, Interpreter(table, reading.missing, reading.decimal), _but(table, [key]))
        for name, table, key in zip(_distinct(map(_stem, nodes)), tables, keys, strict=True)
    ]
    if usual:
        types, names = usual.end_types, usual.types
    else:
        types, names = _choose_types(sets, keys, ends, edge_tables, bipartite)
    for number in range(len(sets), len(names)):  # the types without a table
        cells = [
            end.values for pair in zip(ends, types, strict=True) for end, n in zip(*pair, strict=True) if n == number
        ]
        ids = pa.concat_arrays(cells).unique()
        sets.append(NodeSet(names[number], ids.filter(pc.not_equal(ids, ""))))
    sets = [each._replace(name=name) for each, name in zip(sets, names, strict=True)]

    lines = [f"Read {', '.join(f'{len(each.ids):,} nodes of the type {quoted(each.name)}' for each in sets)}."]
    edge_sets: list[EdgeSet] = []
    for name, table, pair, kinds in zip(_distinct(map(_stem, edges)), edge_tables, ends, types, strict=True):
        pairs = np.stack([_numbers(end, kind, sets) for end, kind in zip(pair, kinds, strict=True)], axis=1)
        sides = [
            f"{quoted(end.name)} ({'any type' if kind is None else names[kind]})"
            for end, kind in zip(pair, kinds, strict=True)
        ]
        lines.append(f"Read {len(pairs):,} {'un' * (not directed)}directed edges from {' to '.join(sides)}.")
        if pairs.min(initial=0) < 0:
            lines.append(_unknown_ends(table, pair, kinds, pairs, sets, reading.drop_unknown))
        typing = [table.column(reading.relation, "--relation")] if reading.relation and not edge_sets else []
        kind_names, relations = joining.read_relations(table, typing[0], pair) if typing else (None, None)
        rows = Interpreter(table, reading.missing, reading.decimal, "edges")
        edge_sets.append(EdgeSet(name, rows, pairs, _but(table, pair + typing), relations, kind_names))
    lines += [note for table in (*tables, *edge_tables) for note in table.notes]
    id_columns = [key.name for key in keys] + [None] * (len(sets) - len(keys))
    layout = Layout(directed, names, id_columns, [[end.name for end in pair] for pair in ends], types)
    return Linked(sets, edge_sets, layout, lambda _: lines)


def _choose_types(
    sets: list[NodeSet], keys: list[Column], ends: list[list[Column]], tables: list[Table], bipartite: bool
) -> tuple[list[list[int | None]], list[str]]:
    """The type at each end of each edge table, and the types' names. --bipartite is about the first edge table."""
    sets, types = list(sets), list[list[int | None]]()
    words = [{_word(each.name), _word(key.name)} for each, key in zip(sets, keys, strict=True)]
    every = pa.concat_arrays([each.ids for each in sets]) if sets else None
    are_distinct = every is not None and len(every.unique()) == len(every)
    if not sets and not bipartite:
        return [[0, 0] for _ in ends], ["nodes"]
    for pair, table in zip(ends, tables, strict=True):
        fits = [
            [_fit(end, each.ids, _word(end.name) in own - {""}) for each, own in zip(sets, words, strict=True)]
            for end in pair
        ]
        best = [max(range(len(sets)), key=each.__getitem__, default=None) for each in fits]
        if bipartite and not types and len(sets) < 2:
            if sets and fits[0] == fits[1]:
                raise _either_way(table, pair, sets)
            with_table = max((0, 1), key=fits.__getitem__) if sets else None
            chosen: list[int | None] = []
            for side, end in enumerate(pair):
                chosen.append(0 if side == with_table else len(sets))
                if side != with_table:
                    sets.append(NodeSet(_word(end.name) or end.name, end.values))
                    words.append({_word(end.name)})
        elif len(sets) == 2 == len(ends) + 1 and (bipartite or not are_distinct):  # both tables must have edges
            ways = {way: tuple(np.add(fits[0][way[0]], fits[1][way[1]])) for way in ((0, 1), (1, 0))}
            chosen = [*max(ways, key=ways.__getitem__)]
            if ways[0, 1] == ways[1, 0]:
                table.notes.append(f"Both node tables fit both ends of {table.path}, so they are taken in their order.")
        elif are_distinct and len(sets) == len(keys):
            chosen = [kind if each[kind or 0][1] == 1 else None for kind, each in zip(best, fits, strict=True)]
        elif any(each.count(max(each)) > 1 for each in fits):
            raise _either_way(table, pair, sets)
        else:
            chosen = best
        types.append(chosen)
    return types, _distinct(each.name for each in sets)


def _fit(end: Column, ids: pa.Array, is_named_so: bool) -> tuple[bool, float, float]:
    """How well an end suits a type: by its name, by the share of its ids that the type has, and the reverse share."""
    shared = pc.is_in(end.values, ids).true_count
    return is_named_so, shared / max(len(end.values), 1), shared / max(len(ids), 1)


def _either_way(table: Table, ends: list[Column], sets: list[NodeSet]) -> InputError:
    return InputError(
        f"The ids do not show which of {listed([each.name for each in sets])} the columns "
        f"{listed([end.name for end in ends])} of {table.path} refer to. Name each such column as its node table's ids "
        "are named, such as user_id."
    )


def _numbers(end: Column, kind: int | None, sets: list[NodeSet]) -> np.ndarray:
    ids = pa.concat_arrays([each.ids for each in sets]) if kind is None else sets[kind].ids
    if kind is None and len(ids.unique()) < len(ids):
        raise InputError(f"Column {quoted(end.name)} holds nodes of any type, so no two node tables may share an id.")
    start = sum(len(each.ids) for each in sets[: kind or 0])
    found = pc.index_in(end.values, ids).fill_null(-1).to_numpy()
    return np.where(found < 0, -1, found + start).astype(np.int32)[end.codes]


def _unknown_ends(
    table: Table, ends: list[Column], kinds: list[int | None], pairs: np.ndarray, sets: list[NodeSet], allowed: bool
) -> str:
    """A note of the edges that are dropped, or an error if that is not `allowed`."""
    unknown = (pairs < 0).any(axis=1)
    row = int(unknown.argmax())
    end, kind = next((end, kind) for end, kind, node in zip(ends, kinds, pairs[row], strict=True) if node < 0)
    text = quoted(end.cells[row].as_py())
    if allowed and not unknown.all():
        return f"Dropped {unknown.sum():,} edges with an unknown end, such as {text} ({table.place(row)})."
    raise InputError(
        f"{table.place(row)}: {text} in column {quoted(end.name)} is not an id of "
        f"{'any node table' if kind is None else quoted(sets[kind].name)}. --drop-unknown leaves out such edges, "
        f"{unknown.sum():,} of {len(pairs):,}."
    )


def _possible_ids(table: Table, reading: Reading, usual: Reading | None) -> list[Column]:
    named = reading.id_column and (reading.id_column.isdigit() or table.has(reading.id_column))
    return joining.id_columns(table, reading if named else dataclasses.replace(reading, id_column=None), usual, False)


def _ids(table: Table, possible: list[Column], ends: list[Column]) -> Column:
    """A column that an end is named after holds the ids, if it can."""
    names = {headers.plain_name(end.name) for end in ends if _word(end.name)}
    if not any(headers.plain_name(each.name) in names for each in possible):
        called = [each for each in table.columns if headers.plain_name(each.name) in names]
        own = [
            each for each in called if _word(each.name) == _word(_stem(table.path)) and len(each.values) == len(table)
        ]
        possible = own[:1] or possible
    return joining.choose_ids(table, possible, ends)


def _in_usual_order(nodes: Sequence[Path], usual: Layout) -> list[Path]:
    """Files with the names that they had in training may come in any order."""
    names = [name for name, column in zip(usual.types, usual.id_columns, strict=True) if column is not None]
    if len(nodes) != len(names):
        raise InputError(f"The model takes {len(names)} --nodes tables{': ' * bool(names)}{listed(names)}.")
    by_name = {_stem(path): path for path in nodes}
    return [by_name[name] for name in names] if by_name.keys() == set(names) else list(nodes)


def _as_reading(layout: Layout | None, node_type: int, edge_table: int) -> Reading | None:
    if layout is None:
        return None
    sender, receiver = layout.end_columns[edge_table]
    return Reading(id_column=layout.id_columns[node_type], sender_column=sender, receiver_column=receiver)


def _but(table: Table, columns: list[Column]) -> tuple[Column, ...]:
    return tuple(each for each in table.columns if each not in columns)


def _stem(path: Path) -> str:
    return path.name.partition(".")[0] or path.name


def _word(name: str) -> str:
    """What users.csv, user and userId have in common. It is empty for a bare `id`."""
    return re.sub(r"s?(id)?s?$", "", re.sub(r"[\W_]+", "", name).casefold())


def _distinct(names: Iterable[str]) -> list[str]:
    names = list(names)
    return [f"{name}-{number + 1}" if names.count(name) > 1 else name for number, name in enumerate(names)]
