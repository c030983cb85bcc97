"""A table of graphs, joined with the nodes and the edges of them all."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.tables import headers, sources
from gat.tables.ends import IsNode, end_columns, read_edges
from gat.tables.id_columns import check_has_rows, check_ids, named_ids
from gat.tables.ids import IdIndex, positions, respelled
from gat.tables.joining import join, node_set, relation_notes
from gat.tables.linked import EdgeSet, Layout, Linked, NodeSet
from gat.tables.meaning import Interpreter
from gat.tables.reading import Reading
from gat.tables.sources import Source
from gat.tables.table import Column, Table, encode, read_table
from gat.tables.texts import quoted
from gat.tables.unknown_ends import report_unknown_ends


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


class _LinkedGraphs(Linked):
    """Here an id may stand for a node in each graph, so the summary is made with the join."""

    def summary(self, merged: bool, count: int | None = None) -> list[str]:
        return self.notes


def join_graphs(
    graphs: Source,
    graph_id: str,
    nodes: Source | None,
    edges: Source,
    reading: Reading,
    directed: bool,
    wanted: Sequence[str] = (),
    usual: Layout | None = None,
) -> ManyGraphs:
    """The column `graph_id` says in the nodes' table, the edges' or both which graph a row belongs to.

    Where both have that column, a node's id need only be unique in its graph. Where only the edges have it, a graph's
    nodes are those that its edges touch, and graphs may share nodes. `wanted` are names in the graphs' header.
    """
    table = read_table(graphs, reading, wanted)
    has_own_name = not table.has(graph_id) and not graph_id.isdigit() and table.has("id")
    key = table.column("id" if has_own_name else graph_id, "--graph-id")
    name = graph_id if has_own_name else key.name
    check_has_rows(table)
    check_ids(table, key, "graph", "Keep one row for each graph.")

    if nodes is None and sources.holds_nodes(edges):
        nodes = edges
    of_nodes, node_graphs = _read_nodes(nodes, name, reading, usual) if nodes else (None, None)
    is_node = IdIndex(of_nodes.ids).has if of_nodes else None
    edge_table, ends, edge_graphs = _read_edges(edges, name, reading, usual, is_node)
    if not (node_graphs or edge_graphs):
        raise InputError(f"Nothing says which graph a node belongs to. Give {nodes or edges} a column {quoted(name)}.")
    if of_nodes and of_nodes.rows and of_nodes.key and not (node_graphs and edge_graphs):
        cure = f"If ids start again in each graph, give both {nodes} and {edges} the column {quoted(name)}."
        check_ids(of_nodes.rows.table, of_nodes.key, "node", cure)

    linked = join([of_nodes] if of_nodes else [], [edge_table], [ends], [[0, 0]], ["nodes"], reading, directed, usual)
    notes = [*table.notes, *(note for each in linked.tables for note in each.notes)]

    def owners(part: Table, column: Column) -> np.ndarray:
        return _owners(part, column, table, key, reading.drop_unknown, notes)

    # A node is known by its code: its graph's row times `width`, plus a number for its id.
    id_rows, width = linked.edges[0].pairs, max(linked.num_nodes, 1)
    is_known = linked.edges[0].known
    if node_graphs:
        node_owners = owners(linked.tables[0], node_graphs)
        id_numbers = _id_numbers(linked.nodes[0], node_graphs, node_owners)
        edge_owners = owners(edge_table, edge_graphs) if edge_graphs else np.append(node_owners, -1)[id_rows[:, 0]]
        end_codes = edge_owners[:, None] * width + id_numbers[id_rows]
        node_rows = np.argsort(node_owners, kind="stable")[np.count_nonzero(node_owners < 0) :]
        codes = node_owners[node_rows] * width + id_numbers[node_rows]
    else:
        assert edge_graphs is not None
        edge_owners = owners(edge_table, edge_graphs)
        end_codes = edge_owners[:, None] * width + id_rows
        codes = np.unique(end_codes[is_known & (edge_owners >= 0)])
        if not len(codes):
            raise InputError(f"{edges} has no edge between two known nodes, so the graphs are empty.")
        node_rows = codes % width

    found = pc.index_in(pa.array(end_codes.ravel()), pa.array(codes)).fill_null(-1).to_numpy()
    edge_set = linked.edges[0]._replace(pairs=np.where(id_rows < 0, -1, found.reshape(-1, 2)))
    is_dropped = (edge_owners < 0) & (is_known | bool(edge_graphs))  # with its graph
    notes += report_unknown_ends(linked, 0, reading.drop_unknown, excused=is_dropped)
    notes += _report_strays(edge_set, is_known & ~edge_set.known & ~is_dropped, reading.drop_unknown)
    notes += relation_notes(linked, reading)
    sizes = (
        f"Read {len(table):,} graphs with {len(codes):,} nodes and {np.count_nonzero(edge_set.known):,} rows of "
        f"{'directed' if directed else 'undirected'} edges ({' → '.join(quoted(end.name) for end in ends)})."
    )
    edge_set = edge_set._replace(columns=tuple(each for each in edge_set.columns if each is not edge_graphs))
    linked = _LinkedGraphs(linked.nodes, [edge_set], linked.layout, [sizes, *notes])
    rows = Interpreter.of(table, reading, "graphs")
    return ManyGraphs(rows, key, name, linked, node_rows, codes // width)


def _read_nodes(source: Source, name: str, reading: Reading, usual: Layout | None) -> tuple[NodeSet, Column | None]:
    """Returns the nodes, and the column of their graphs if there is one."""
    table = read_table(source, reading, [name])
    graphs = table.column(name, "--graph-id") if table.has(name) else None
    others = [column for column in table.columns if column is not graphs]
    if not len(table) or not others:
        raise InputError(f"{source} needs a row for each node, and a column of their ids.")
    called = [column for column in others if headers.plain_name(column.name) in headers.ID_NAMES]
    key = named_ids(table, reading.id_column, usual.id_columns[0] if usual else None) or [*called, *others][0]
    nodes = node_set("nodes", table, key, reading)
    return nodes._replace(columns=tuple(column for column in others if column is not key)), graphs


def _read_edges(
    source: Source, name: str, reading: Reading, usual: Layout | None, is_node: IsNode | None
) -> tuple[Table, list[Column], Column | None]:
    """Returns the edge table, its two ends, and the column of its graphs if there is one."""
    table = read_table(source, reading, [name], of_edges=True)
    graphs = table.column(name, "--graph-id") if table.has(name) else None
    if graphs is None:  # so it may have no header
        table = read_edges(source, reading, is_node)
    # The ends are sought among the other columns, but a position counts in the whole table.
    given = {field: getattr(reading, field) for field in ("sender_column", "receiver_column", "relation")}
    names: Any = {field: table.column(each, "the edges").name for field, each in given.items() if each}
    others = dataclasses.replace(table, columns=[column for column in table.columns if column is not graphs])
    ends = end_columns(others, dataclasses.replace(reading, **names), is_node, usual.end_columns[0] if usual else None)
    return table, ends, graphs


def _id_numbers(nodes: NodeSet, graphs: Column, owners: np.ndarray) -> np.ndarray:
    """Returns a number for each row's id, and refuses an id that one graph lists twice."""
    assert nodes.rows is not None and nodes.key is not None
    table = nodes.rows.table
    starts = np.where(owners < 0, -1 - graphs.codes, owners) * len(table)  # unknown graphs stay apart
    numbers = encode(respelled(nodes.ids, ""))[1]
    if len(np.unique(starts + numbers)) < len(table):  # 3 and 3.0 differ if one graph lists both
        numbers = nodes.key.codes
    check_ids(table, nodes.key, "node", "Keep one row for each node of a graph.", starts + numbers)
    return numbers


def _owners(table: Table, column: Column, graphs: Table, key: Column, may_drop: bool, notes: list[str]) -> np.ndarray:
    """Returns each row's graph, or −1."""
    owners = positions(column.values, key.cells).astype(np.int64)[column.codes]
    if len(unknown := np.flatnonzero(owners < 0)):
        text = quoted(column.cells[unknown[0]].as_py())
        if not may_drop or len(unknown) == len(owners):
            raise InputError(
                f"{table.place(unknown[0])}: {text} is not an id in column {quoted(key.name)} of {graphs.path}. "
                f"Ids are compared as text. --drop-unknown leaves out such rows, {len(unknown):,} of {len(owners):,}."
            )
        notes.append(f"Dropped {len(unknown):,} rows of {table.path} with an unknown graph, such as {text}.")
    return owners


def _report_strays(edges: EdgeSet, is_stray: np.ndarray, may_drop: bool) -> list[str]:
    """Refuses edges with an end in another graph, or returns a note if it `may_drop` them."""
    if not is_stray.any():
        return []
    row, count = int(is_stray.argmax()), int(is_stray.sum())
    end, place = edges.ends[int(edges.pairs[row, 0] >= 0)], edges.rows.table.place(row)
    text = quoted(end.cells[row].as_py())
    if may_drop and edges.known.any():
        return [f"Dropped {count:,} edges with an end in another graph, such as {text} ({place})."]
    raise InputError(
        f"{place}: {text} in column {quoted(end.name)} is a node of another graph than this edge's. --drop-unknown "
        f"leaves out such edges, {count:,} of {len(is_stray):,}."
    )
