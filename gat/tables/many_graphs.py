"""A table of graphs, joined with the nodes and the edges of them all."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.graph import Graph
from gat.graph_data import GraphData
from gat.tables import headers, joining
from gat.tables.ends import end_columns, read_edges
from gat.tables.linked import EdgeSet, Layout, Linked, NodeSet
from gat.tables.meaning import Interpreter
from gat.tables.reading import Reading
from gat.tables.table import Column, Table, read_table
from gat.tables.texts import flags, quoted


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
    earlier = usual and Reading(
        id_column=usual.id_columns[0], sender_column=usual.end_columns[0][0], receiver_column=usual.end_columns[0][1]
    )

    node_table = read_table(nodes, reading.header, [name], reading.encoding) if nodes else None
    of_nodes, node_rest = _set_aside(node_table, name) if node_table is not None else (None, None)
    node_key = None if node_rest is None else _node_ids(node_rest, reading, earlier)
    ids = None if node_key is None else node_key.values
    edge_table = read_table(edges, reading.header and reading.edge_header, [name], reading.encoding)
    edge_table = edge_table if edge_table.has(name) else read_edges(edges, reading, ids)
    of_edges, edge_rest = _set_aside(edge_table, name)
    if of_nodes is None and of_edges is None:
        raise InputError(
            f"Nothing says which graph a node belongs to. Give {nodes or edges} a column {quoted(name)}, as in {graphs}."
        )
    own = joining.as_usual(reading, earlier, edge_rest, "sender_column", "receiver_column")
    ends = end_columns(edge_rest if own.sender_column is None else edge_table, own, ids)
    if ids is None:
        ids = pa.concat_arrays([end.values for end in ends]).unique()
        ids = ids.filter(pc.not_equal(ids, ""))

    notes = [note for each in (table, node_table, edge_table) if each is not None for note in each.notes]
    named = np.stack([_positions(end, ids) for end in ends], axis=1)
    edge_owners = of_edges and _owners(edge_table, of_edges, table, key, reading.drop_unknown, notes)
    if node_table is not None and node_key and of_nodes:
        owners = _owners(node_table, of_nodes, table, key, reading.drop_unknown, notes)
        if edge_owners is None:
            cure = f"If ids start again in each graph, give {edges} the column {quoted(name)} too."
            _check_ids(node_table, node_key, node_key.codes, "node", cure)
            edge_owners = np.append(owners, -1)[named[:, 0]]
        within = of_nodes.codes.astype(np.int64) * len(ids) + node_key.codes
        _check_ids(node_table, node_key, within, "node", "Keep one row for each node of a graph.")
        node_rows = np.flatnonzero(owners >= 0)
        node_rows = node_rows[np.argsort(owners[node_rows], kind="stable")]
        codes = owners[node_rows] * len(ids) + node_key.codes[node_rows]
    else:
        if node_table is not None and node_key:
            _check_ids(node_table, node_key, node_key.codes, "node", f"Or give it the column {quoted(name)}.")
        assert edge_owners is not None
        touched = (edge_owners[:, None] * len(ids) + named)[(named >= 0).all(axis=1) & (edge_owners >= 0)]
        codes = np.unique(touched)
        node_rows = codes % len(ids)

    if not len(codes):
        raise InputError(f"{edges} has no edge between two known nodes, so the graphs are empty.")
    wanted_codes = np.where(named >= 0, edge_owners[:, None] * len(ids) + named, -1)
    pairs = _positions(Column("", pa.array(wanted_codes.ravel())), pa.array(codes)).reshape(-1, 2)
    in_a_graph = (edge_owners >= 0) | ((named < 0).any(axis=1) & (of_edges is None))
    if (unknown := (pairs < 0).any(axis=1) & in_a_graph).any():
        notes.append(_unknown_ends(edge_table, ends, named, pairs, unknown, reading.drop_unknown))

    typing = [edge_table.column(reading.relation, "--relation")] if reading.relation else []
    kind_names, kinds = joining.read_relations(edge_table, typing[0], ends) if typing else (None, None)
    edge_rows = Interpreter(edge_table, reading.missing, reading.decimal, "edges")
    columns = tuple(each for each in edge_rest.columns if each not in ends + typing)
    edge_set = EdgeSet("edges", edge_rows, pairs.astype(np.int32), columns, kinds, kind_names)
    node_set = NodeSet("nodes", ids)
    if node_table is not None and node_rest is not None and node_key:
        columns = tuple(each for each in node_rest.columns if each is not node_key)
        node_set = NodeSet("nodes", node_key.cells, Interpreter(node_table, reading.missing, reading.decimal), columns)
    layout = Layout(directed, ["nodes"], [node_key and node_key.name], [[end.name for end in ends]], [[0, 0]])
    summary = (
        f"Read {len(table):,} graphs with {len(codes):,} nodes and {np.count_nonzero(edge_set.known):,} rows of "
        f"{'un' * (not directed)}directed edges ({' → '.join(quoted(end.name) for end in ends)})."
    )
    linked = Linked([node_set], [edge_set], layout, lambda _: [summary, *notes])
    rows = Interpreter(table, reading.missing, reading.decimal, "graphs")
    return ManyGraphs(rows, key, name, linked, node_rows, codes // len(ids))


def _set_aside(table: Table, name: str) -> tuple[Column | None, Table]:
    """The column of that name if there is one, and the table without it."""
    column = table.column(name, "--graph-id") if table.has(name) else None
    return column, dataclasses.replace(table, columns=[each for each in table.columns if each is not column])


def _node_ids(table: Table, reading: Reading, earlier: Reading | None) -> Column:
    if not len(table) or not table.columns:
        raise InputError(f"{table.path} needs a row for each node, and a column of their ids.")
    if name := joining.as_usual(reading, earlier, table, "id_column").id_column:
        return table.column(name, "the ids")
    return next((each for each in table.columns if headers.plain_name(each.name) in headers.ID_NAMES), table.columns[0])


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


def _positions(column: Column, ids: pa.Array) -> np.ndarray:
    """Each cell's position among the ids, or −1."""
    return pc.index_in(column.cells, ids).fill_null(-1).to_numpy().astype(np.int64)


def _owners(table: Table, column: Column, graphs: Table, key: Column, may_drop: bool, notes: list[str]) -> np.ndarray:
    owners = _positions(column, key.cells)
    if len(unknown := np.flatnonzero(owners < 0)):
        text = quoted(column.cells[unknown[0]].as_py())
        if not may_drop or len(unknown) == len(owners):
            raise InputError(
                f"{table.place(unknown[0])}: {text} is not an id in column {quoted(key.name)} of {graphs.path}. Ids are "
                f"compared as text. --drop-unknown leaves out such rows, {len(unknown):,} of {len(owners):,}."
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
