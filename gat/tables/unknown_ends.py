"""What to say of edges whose ends are no nodes."""

import numpy as np

from gat.errors import InputError
from gat.tables.linked import EdgeSet, Linked, NodeSet
from gat.tables.texts import quoted


def report_unknown_ends(linked: Linked, number: int, may_drop: bool, excused: np.ndarray | None = None) -> list[str]:
    """Refuses such rows of one edge table, or returns a note if it `may_drop` them. The `excused` rows do not count."""
    edges = linked.edges[number]
    if edges.pairs.min(initial=0) >= 0:
        return []
    unknown = ~edges.known if excused is None else ~edges.known & ~excused
    if not unknown.any():
        return []
    table, row, count = edges.rows.table, int(unknown.argmax()), int(unknown.sum())
    side = int(edges.pairs[row, 0] >= 0)
    end, node_type = edges.ends[side], linked.layout.end_types[number][side]
    text, place = end.cells[row].as_py(), table.place(row)

    hint = ""
    if len(linked.nodes) == 1 and text and count > 1 and edges.pairs[:, 1 - side].min() >= 0:
        hint = (
            f" All are in one column. If {quoted(end.name)} holds another kind of node, as users are to films, ids "
            "that match by chance are taken for one node. Add --bipartite, or give a node table for each kind."
        )
    if may_drop and count < len(table):
        return [f"Dropped {count:,} edges with an unknown end, such as {quoted(text)} ({place}).{hint}"]

    cure = f"--drop-unknown leaves out such edges, {count:,} of {len(table):,}.{hint}"
    if not text:
        raise InputError(f"{place} has nothing in column {quoted(end.name)}. {cure}")
    candidates = linked.nodes if node_type is None else [linked.nodes[node_type]]
    cure = _misread_id(text, candidates) or _misread_edges(edges, count, cure)
    nodes = candidates[0]
    cure += nodes.rows.table.sheet_hint if nodes.rows else ""
    if len(linked.nodes) > 1:
        owner = "any node table" if node_type is None else quoted(nodes.name)
        raise InputError(f"{place}: {quoted(text)} in column {quoted(end.name)} is not an id of {owner}. {cure}")
    if nodes.rows and nodes.key and len(nodes.rows.table) == len(nodes.ids):
        where = f"in column {quoted(nodes.key.name)} of {nodes.rows.table.path}"
    else:
        where = "of a node in the graph"
    raise InputError(f"{place}: {quoted(text)} is not an id {where}. {cure}")


def _misread_id(text: str, candidates: list[NodeSet]) -> str | None:
    """Returns a cure if a node table has this id in another spelling, or as its header."""

    def loosely(each: str) -> str:
        return each.casefold().removesuffix(".0").lstrip("0")

    wanted = loosely(text)
    for nodes in candidates:
        if nodes.rows and nodes.key and nodes.rows.table.has_header and text == nodes.key.name:
            return f"That is the first row of {nodes.rows.table.path}: if it has no header, add --no-header."
        if alike := next((each for each in nodes.ids.to_pylist() if loosely(each) == wanted), None):
            return f"Ids are compared as text, and the table has {quoted(alike)}. Spell them alike."
    return None


def _misread_edges(edges: EdgeSet, count: int, cure: str) -> str:
    """Returns the usual `cure`, or a better one if the wrong columns or the header seem to be read as edges."""
    table = edges.rows.table
    if count == len(table):
        return "No edge fits: name the right columns with --id-column, --sender-column and --receiver-column."
    if table.separator and (edges.pairs[0] < 0).all():
        return (
            f"If that is the header, {'delete the title above it' if table.has_header else 'drop --no-header'}. {cure}"
        )
    return cure
