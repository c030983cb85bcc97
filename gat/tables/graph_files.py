"""A GraphML or GML file as a table of edges and a table of nodes. NetworkX reads it."""

import collections
import functools
import io
import re
import warnings
import xml.parsers.expat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gat.errors import InputError
from gat.tables import csv_cells
from gat.tables.frame_columns import NamedColumns, as_arrow
from gat.tables.headers import unused_name
from gat.tables.sources import format_suffix

MAX_BYTES = 2**28  # NetworkX needs about twenty times the file's size in memory
_Part = tuple[NamedColumns, list[str]]  # columns, and notes


def read_columns(path: Path, encoding: str, of_edges: bool) -> _Part:
    """Returns the edges as `source`, `target` and their attributes, or the nodes as `id` and theirs; and notes."""
    status = path.stat()
    nodes, edges = _read(path, encoding, (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size))
    columns, notes = edges if of_edges else nodes
    return list(columns), list(notes)


@functools.lru_cache(1)
def _read(path: Path, encoding: str, version: tuple[int, ...]) -> tuple[_Part, _Part]:
    """The last file is remembered, since its nodes and its edges are asked for in turn. `version` tells a change."""
    import networkx as nx

    is_gml = format_suffix(path) == ".gml"
    data = csv_cells.read_bytes(path, MAX_BYTES)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about ports, and keys without a type
            graph = _parse_gml(csv_cells.decoded(data, encoding, path)) if is_gml else _parse_graphml(data, path)
    except InputError:
        raise
    except (
        *(nx.NetworkXError, xml.parsers.expat.ExpatError, RecursionError),
        *(SyntaxError, ValueError, LookupError, TypeError, AttributeError),  # NetworkX checks little
    ) as error:
        name = "GML" if is_gml else "GraphML"
        raise InputError(f"{path} is damaged or is not {name}: {str(error)[:200]!r}. Export it again.") from None

    ids, notes = {node: node for node in graph}, []
    labels = [label for _, label in graph.nodes(data="label")]
    if is_gml and all(isinstance(label, str) and label for label in labels) and len(set(labels)) == len(labels):
        ids = {node: attributes.pop("label") for node, attributes in graph.nodes(data=True)}
        notes.append(f"The nodes of {path} go by their labels.")
    if graph.is_directed():
        notes.append(f"{path} says that its edges are directed. They are read so only with --directed.")

    edges = list(graph.edges(data=True))
    ends = {"source": [ids[edge[0]] for edge in edges], "target": [ids[edge[1]] for edge in edges]}
    node_defaults = {} if is_gml else graph.graph["node_default"]
    edge_defaults = {} if is_gml else graph.graph["edge_default"]
    node_columns = _columns({"id": list(ids.values())}, list(graph.nodes.values()), node_defaults)
    return (node_columns, []), (_columns(ends, [edge[2] for edge in edges], edge_defaults), notes)


def _parse_gml(text: bytes) -> Any:
    import networkx as nx

    # NetworkX refuses a repeated edge unless the file declares a multigraph, which few programs do.
    declared = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", text.decode(), count=1)
    return nx.parse_gml(declared, label=None)


def _parse_graphml(data: bytes, path: Path) -> Any:
    import networkx as nx

    def refuse_entity(*_: Any) -> None:
        raise InputError(f"{path} declares XML entities, which can unfold to any size. Export it without them.")

    elements: collections.Counter[str] = collections.Counter()
    parser = xml.parsers.expat.ParserCreate()
    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler = lambda name, _: elements.update([name])
    parser.Parse(data, True)

    graph = nx.read_graphml(io.BytesIO(data), force_multigraph=True)
    if graph.number_of_nodes() < elements["node"] or graph.number_of_edges() < elements["edge"]:
        raise InputError(f"{path} has several graphs, nested graphs or repeated ids. Export one flat graph.")
    return graph


def _columns(ids: dict[str, list[Any]], rows: Sequence[Mapping[str, Any]], defaults: Mapping[str, Any]) -> NamedColumns:
    """Returns the columns of ids, and then one for each attribute that any row has."""
    names = dict.fromkeys([*(name for row in rows for name in row), *defaults])
    if len(names) * len(rows) > csv_cells.MAX_EMPTY_CELLS:
        raise InputError(f"A graph's {len(names):,} attributes would fill too many cells. Keep fewer of them.")
    columns = [(name, as_arrow(cells)) for name, cells in ids.items()]
    for name in names:
        cells = [row.get(name, defaults.get(name)) for row in rows]
        columns.append((unused_name(str(name), list(ids)), as_arrow(cells)))
    return columns
