"""A table of graphs, joined with the nodes and the edges of them all."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.tables import headers, joining
from gat.tables.ends import end_columns, read_edges
from gat.tables.linked import EdgeSet, Layout, Linked, NodeSet
from gat.tables.meaning import Interpreter
from gat.tables.reading import Reading
from gat.tables.table import Column, Table, read_table
from gat.tables.texts import flags, listed, quoted


class ManyGraphs(NamedTuple):
    """The nodes are numbered through all the graphs, one graph after another."""

    rows: Interpreter  # the table of graphs
    key: Column  # its ids
    graph_id: str  # the name of the column that refers to those, in the other tables
    linked: Linked  # its edges' ends are those numbers
    node_rows: np.ndarray  # (N,): each node's row among the nodes in `linked`
    owners: np.ndarray  # (N,): each node's row in the table of graphs

    def separate(self, union: GraphData, graph_features: np.ndarray) -> list[GraphData | None]:
        """A graph for each row of the table, from all of them as one. A row without a node has None."""
        edges, names = union.graph.edges, self.linked.nodes[0].ids.take(self.node_rows).to_pylist()
        bounds = np.arange(len(self.rows.table) + 1)
        order = np.argsort(self.owners[edges[:, 0]], kind="stable")
        node_starts, edge_starts = (
            np.searchsorted(each, bounds) for each in (self.owners, self.owners[edges[order, 0]])
        )

        def graph(row: int) -> GraphData | None:
            (first, last), own = node_starts[row : row + 2].tolist(), order[edge_starts[row] : edge_starts[row + 1]]
            if first == last:
                return None
            return GraphData(
                Graph.from_edges(edges[own] - first, last - first),
                union.features[first:last],
                edge_features=None if union.edge_features is None else union.edge_features[own],
                relations=None if union.relations is None else union.relations[own],
                relation_names=union.relation_names,
                graph_features=graph_features[row],
                node_names=names[first:last],
            )

        return [graph(row) for row in bounds[:-1]]


def join_graphs(
    graphs: Path,
    graph_id: str,
    nodes: Path | None,
    edges: Path,
    reading: Reading,
    directed: bool,
    wanted: Sequence[str] = (),
    usual: Layout | None = None,
) -> ManyGraphs:
    """The column `graph_id` says in the nodes' table, the edges' or both which graph a row belongs to.

    Where both have that column, a node's id need only be unique in its graph. Where only the edges have it, a graph's
    nodes are those that its edges touch, and graphs may share nodes. `wanted` are names in the graphs' header.
    """
    table = read_table(graphs, reading.header, wanted, reading.encoding)
    has_own_name = not table.has(graph_id) and not graph_id.isdigit() and table.has("id")
    key = table.column("id" if has_own_name else graph_id, "--graph-id")
    name = graph_id if has_own_name else key.name
    _check_ids(table, key, key.codes, "graph", "Keep one row for each graph.")
    earlier = None
    if usual:
        [id_column], [(sender, receiver)] = usual.id_columns, usual.end_columns
        earlier = Reading(id_column=id_column, sender_column=sender, receiver_column=receiver)
    of_nodes = _read_nodes(nodes, name, reading, earlier) if nodes else None
    of_edges = _read_edges(edges, name, reading, earlier, of_nodes and of_nodes.keys[0].values)
    if not (of_edges.graph or (of_nodes and of_nodes.graph)):
        raise InputError(f"Nothing says which graph a node belongs to. Give {nodes or edges} a column {quoted(name)}.")
    ends, parts = of_edges.keys, [*filter(None, [of_nodes]), of_edges]
    ids = of_nodes.keys[0].values if of_nodes else pa.concat_arrays([end.values for end in ends]).unique()
    ids = ids.filter(pc.not_equal(ids, ""))
    notes = [*table.notes, *(note for part in parts for note in part.table.notes)]

    def owners(part: _Part) -> np.ndarray:
        return _owners(part, table, key, reading.drop_unknown, notes)

    named = np.stack([_positions(end.cells, ids) for end in ends], axis=1)
    if of_nodes and not (of_nodes.graph and of_edges.graph):
        cure = f"If ids start again in each graph, give both {nodes} and {edges} the column {quoted(name)}."
        _check_ids(of_nodes.table, of_nodes.keys[0], of_nodes.keys[0].codes, "node", cure)
    # A node is known by its code: its graph's row times the number of ids, plus its id's position among those.
    if of_nodes and of_nodes.graph:
        node_owners, own_ids = owners(of_nodes), of_nodes.keys[0]
        within = of_nodes.graph.codes.astype(np.int64) * len(ids) + own_ids.codes
        _check_ids(of_nodes.table, own_ids, within, "node", "Keep one row for each node of a graph.")
        edge_owners = owners(of_edges) if of_edges.graph else np.append(node_owners, -1)[named[:, 0]]
        node_rows = np.argsort(node_owners, kind="stable")[np.count_nonzero(node_owners < 0) :]
        codes = node_owners[node_rows] * len(ids) + own_ids.codes[node_rows]
    else:
        edge_owners = owners(of_edges)
        codes = np.unique((edge_owners[:, None] * len(ids) + named)[(named >= 0).all(axis=1) & (edge_owners >= 0)])
        if not len(codes):
            raise InputError(f"{edges} has no edge between two known nodes, so the graphs are empty.")
        node_rows = codes % len(ids)

    end_codes = np.where(named >= 0, edge_owners[:, None] * len(ids) + named, -1)
    pairs = _positions(pa.array(end_codes.ravel()), pa.array(codes)).reshape(-1, 2).astype(np.int32)
    is_dropped = (edge_owners < 0) & (bool(of_edges.graph) | (named >= 0).all(axis=1))  # with its graph
    if (unknown := (pairs < 0).any(axis=1) & ~is_dropped).any():
        notes.append(_unknown_ends(of_edges.table, ends, named, pairs, unknown, reading.drop_unknown))
    summary = (
        f"Read {len(table):,} graphs with {len(codes):,} nodes and {np.count_nonzero(pairs.min(axis=1) >= 0):,} rows "
        f"of {'un' * (not directed)}directed edges ({' → '.join(quoted(end.name) for end in ends)})."
    )
    linked = _linked(of_nodes, of_edges, ids, pairs, reading, directed, [summary, *notes])
    rows = Interpreter(table, reading.missing, reading.decimal, "graphs")
    return ManyGraphs(rows, key, name, linked, node_rows, codes // len(ids))


class _Part(NamedTuple):
    """The table of nodes, or that of edges."""

    table: Table
    graph: Column | None
    keys: list[Column]  # the ids, or the two ends

    @property
    def others(self) -> tuple[Column, ...]:
        return tuple(each for each in self.table.columns if each not in (self.graph, *self.keys))


def _read_nodes(path: Path, name: str, reading: Reading, earlier: Reading | None) -> _Part:
    table = read_table(path, reading.header, [name], reading.encoding)
    part = _Part(table, table.column(name, "--graph-id") if table.has(name) else None, [])
    if not len(table) or not part.others:
        raise InputError(f"{path} needs a row for each node, and a column of their ids.")
    if chosen := joining.as_usual(reading, earlier, table, "id_column").id_column:
        return part._replace(keys=[table.column(chosen, "the ids")])
    called = [each for each in part.others if headers.plain_name(each.name) in headers.ID_NAMES]
    return part._replace(keys=[*called, *part.others][:1])


def _read_edges(path: Path, name: str, reading: Reading, earlier: Reading | None, ids: pa.Array | None) -> _Part:
    table = read_table(path, reading.header and reading.edge_header, [name], reading.encoding)
    graph = table.column(name, "--graph-id") if table.has(name) else None
    table = table if graph else read_edges(path, reading, ids)  # without that name it may have no header
    reading = joining.as_usual(reading, earlier, table, "sender_column", "receiver_column")
    # The ends are sought among the other columns, but a position counts in the whole table.
    given = {field: getattr(reading, field) for field in ("sender_column", "receiver_column", "relation")}
    names: Any = {field: table.column(each, "the edges").name for field, each in given.items() if each}
    others = dataclasses.replace(table, columns=list(_Part(table, graph, []).others))
    return _Part(table, graph, end_columns(others, dataclasses.replace(reading, **names), ids))


def _linked(
    nodes: _Part | None,
    edges: _Part,
    ids: pa.Array,
    pairs: np.ndarray,
    reading: Reading,
    directed: bool,
    notes: list[str],
) -> Linked:
    node_set = NodeSet("nodes", ids)
    if nodes:
        rows = Interpreter(nodes.table, reading.missing, reading.decimal)
        node_set = NodeSet("nodes", nodes.keys[0].cells, rows, nodes.others)
    relation = edges.table.column(reading.relation, "--relation") if reading.relation else None
    kind_names, kinds = joining.read_relations(edges.table, relation, edges.keys) if relation else (None, None)
    if relation and kind_names:
        notes = [*notes, f"{len(kind_names):,} relations in {quoted(relation.name)}: {listed(kind_names)}."]
    rows = Interpreter(edges.table, reading.missing, reading.decimal, "edges")
    columns = tuple(each for each in edges.others if each is not relation)
    ends: list[str | None] = [end.name for end in edges.keys]
    layout = Layout(directed, ["nodes"], [nodes.keys[0].name if nodes else None], [ends], [[0, 0]])
    return Linked([node_set], [EdgeSet("edges", rows, pairs, columns, kinds, kind_names)], layout, lambda _: notes)


def _check_ids(table: Table, key: Column, codes: np.ndarray, thing: str, cure: str) -> None:
    """No id may be empty, and no two rows may have one of the `codes`."""
    if not len(table):
        raise InputError(f"{table.path} has no rows under its header.")
    if key.has(""):
        place = table.first(key, flags(pc.equal(key.values, "")))[0]
        raise InputError(f"{place} has no id in column {quoted(key.name)}. Fill or delete it.")
    if len(again := np.setdiff1d(np.arange(len(table)), np.unique(codes, return_index=True)[1])):
        text = quoted(key.cells[again[0]].as_py())
        raise InputError(f"{table.place(again[0])} repeats the {thing} {text} in column {quoted(key.name)}. {cure}")


def _positions(cells: pa.Array, ids: pa.Array) -> np.ndarray:
    """Each cell's position among the ids, or −1."""
    return pc.index_in(cells, ids).fill_null(-1).to_numpy().astype(np.int64)


def _owners(part: _Part, graphs: Table, key: Column, may_drop: bool, notes: list[str]) -> np.ndarray:
    """Each row's graph, or −1."""
    table, column = part.table, part.graph
    assert column is not None
    owners = _positions(column.cells, key.cells)
    if len(unknown := np.flatnonzero(owners < 0)):
        text = quoted(column.cells[unknown[0]].as_py())
        if not may_drop or len(unknown) == len(owners):
            raise InputError(
                f"{table.place(unknown[0])}: {text} is not an id in column {quoted(key.name)} of {graphs.path}. "
                f"Ids are compared as text. --drop-unknown leaves out such rows, {len(unknown):,} of {len(owners):,}."
            )
        notes.append(f"Dropped {len(unknown):,} rows of {table.path} with an unknown graph, such as {text}.")
    return owners


def _unknown_ends(
    table: Table, ends: list[Column], named: np.ndarray, pairs: np.ndarray, unknown: np.ndarray, may_drop: bool
) -> str:
    """A note of the edges that are dropped, or an error."""
    row, count = int(unknown.argmax()), int(unknown.sum())
    side = int((named[row] if named[row].min() < 0 else pairs[row]).argmin())
    text = quoted(ends[side].cells[row].as_py())
    if may_drop and count < len(pairs):
        return f"Dropped {count:,} edges with an unknown end, such as {text} ({table.place(row)})."
    fault = "is not the id of a node" if named[row, side] < 0 else "is a node of another graph than this edge's"
    raise InputError(
        f"{table.place(row)}: {text} in column {quoted(ends[side].name)} {fault}. --drop-unknown leaves out such "
        f"edges, {count:,} of {len(pairs):,}."
    )
