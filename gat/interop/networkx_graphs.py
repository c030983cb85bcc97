"""To and from NetworkX."""

import collections
import json
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.interop.arrays import Arrays, stacked
from gat.interop.attributes import EDGE_FIELDS, Naming, as_data, check_kind, from_attributes, names_of, to_attributes
from gat.interop.batches import Owners
from gat.interop.extra_fields import MASKS, TYPE_NAMES

NAMING = Naming("features", "label", "features", "weight", "relation")
NOTES, COUNT = "gat_notes", "gat_num_graphs"  # of the graph. The notes are text, which every file format can hold
OWNER = "gat_graph"  # of each node of a batch


def from_networkx(
    graph: nx.Graph,
    *,
    features: Any = None,
    labels: Any = None,
    edge_features: Any = None,
    edge_weights: Any = None,
    relations: Any = None,
    relation_names: Sequence[Any] | None = None,
) -> GraphData:
    """Converts any NetworkX graph. Nodes keep their order, and `node_names` lists them.

    An undirected edge becomes two, each with its attributes; the reversed ones come after all the others.
    An attribute that a node or an edge lacks is NaN or None, except that a weight is 1.
    Each argument names the attribute for that field, where it is not the usual one. Features may name several.
    Relations that are text are numbered in sorted order. To number them alike in all the graphs of a dataset, list
    them in `relation_names`.

    Examples:
        >>> data = from_networkx(nx.Graph([("b", "a", {"weight": 2.0})]))
        >>> data.node_names, data.graph.edges.tolist(), data.edge_weights.tolist()
        (['b', 'a'], [[0, 1], [1, 0]], [2.0, 2.0])
    """
    check_kind(graph, "networkx", ("Graph",), "a NetworkX graph")
    numbers = {name: number for number, name in enumerate(graph)}
    links = list(graph.edges(data=True))
    if graph.is_multigraph() and not all(isinstance(key, int) for *_, key in graph.edges(keys=True)):
        links = [(a, b, {"key": key} | attributes) for a, b, key, attributes in graph.edges(keys=True, data=True)]
    if not graph.is_directed():
        links += [(receiver, sender, attributes) for sender, receiver, attributes in links if sender != receiver]
    pairs = np.array([(numbers[sender], numbers[receiver]) for sender, receiver, _ in links], np.int64).reshape(-1, 2)

    of_nodes, of_edges = [each for _, each in graph.nodes(data=True)], [each for *_, each in links]
    nodes = _columns(of_nodes, {})
    usual = (name for name in EDGE_FIELDS["edge_weights"] if any(name in each for each in of_edges))
    weights = names_of(edge_weights, ()) or [next(usual, "weight"), "weight"]
    edges = _columns(of_edges, dict.fromkeys(weights, 1.0))
    chosen = {"features": features, "labels": labels, "edge_features": edge_features}
    chosen |= {"edge_weights": edge_weights, "relations": relations}
    if all(name in nodes and nodes[name].ndim == 1 for name in "xy"):
        chosen["not"] = ("x", "y")  # coordinates
    whole = dict(graph.graph)
    own_names, count = whole.pop("relation_names", None), whole.pop(COUNT, None)
    more: Arrays = {"node_names": list(graph), "notes": json.loads(whole.pop(NOTES, "[]"))}
    more["relation_names"] = own_names if relation_names is None else relation_names
    more["node_type_names"] = whole.pop(TYPE_NAMES, None)
    more["owners"] = _owners(nodes.pop(OWNER), count) if count and OWNER in nodes else None
    data = from_attributes(pairs, len(numbers), {"node": nodes, "edge": edges, "graph": whole}, chosen, **more)
    if relation_names is not None and (unlisted := (data.relation_names or [])[len(relation_names) :]):
        raise InputError(f"An edge has the relation {unlisted[0]!r}. Add it to `relation_names`.")
    return data


def to_networkx(data: GraphData | Graph, directed: bool = True) -> nx.Graph:
    """Returns a `DiGraph` whose nodes are the `node_names`, or a multigraph if an edge repeats.

    Nodes have `features`, `label`, `node_type` and the masks, and edges `features`, `weight` and `relation`.
    With `directed=False`, an edge and its reverse of the same relation become one, with the attributes of the first.

    Examples:
        >>> list(to_networkx(Graph.from_edges([[0, 1], [1, 0], [1, 2]], 3), directed=False).edges)
        [(0, 1), (1, 2)]
    """
    data = as_data(data)
    names = list(range(data.graph.num_nodes) if data.node_names is None else data.node_names)
    if len(set(names)) < len(names):
        raise InputError("NetworkX would merge the nodes that share a name. Make `node_names` distinct.")
    pairs = data.graph.edges
    groups, notes = to_attributes(data, NAMING)
    nodes, links, whole = groups["node"], groups["edge"], groups["graph"]
    whole |= {"relation_names": data.relation_names} if data.relation_names else {}
    whole |= {TYPE_NAMES: data.node_type_names} if data.node_type_names else {}
    whole |= {NOTES: json.dumps(notes)} if notes else {}
    if data.graph.num_graphs > 1:
        nodes[OWNER], whole[COUNT] = Owners.of(data.graph)
    edges = list(zip(pairs.tolist(), _records(links, len(pairs)), strict=True))
    edges = edges if directed else _one_way(edges)
    repeats = len({tuple(pair if directed else sorted(pair)) for pair, _ in edges}) < len(edges)
    simple, multiple = (nx.DiGraph, nx.MultiDiGraph) if directed else (nx.Graph, nx.MultiGraph)
    graph = multiple() if repeats else simple()
    graph.graph.update(whole)
    graph.add_nodes_from(zip(names, _records(nodes, len(names)), strict=True))
    graph.add_edges_from((names[sender], names[receiver], attributes) for (sender, receiver), attributes in edges)
    return graph


def _one_way(edges: list[Any]) -> list[Any]:
    """Drops each edge that is the reverse of an earlier one of the same relation."""
    kept, unanswered = [], collections.Counter[Any]()
    for (sender, receiver), attributes in edges:
        relation = attributes.get(NAMING.relations)
        if sender != receiver and unanswered[receiver, sender, relation]:
            unanswered[receiver, sender, relation] -= 1
        else:
            unanswered[sender, receiver, relation] += 1
            kept.append(((sender, receiver), attributes))
    return kept


def _columns(records: list[Arrays], defaults: Arrays) -> Arrays:
    names = dict.fromkeys(name for record in records for name in record)
    blanks: Arrays = {name: False for name in names if _is_mask(name, records)} | defaults
    return {
        name: stacked([blanks.get(name) if each.get(name) is None else each[name] for each in records])
        for name in names
    }


def _is_mask(name: Any, records: list[Arrays]) -> bool:
    """Returns whether an attribute is a mask. One such as "subnet_mask" is not, since it holds text."""
    if any(name in names for names in MASKS.values()):
        return True
    values = (record[name] for record in records if record.get(name) is not None)
    return str(name).endswith("_mask") and all(isinstance(each, Integral | np.bool_) for each in values)


def _owners(column: np.ndarray, count: int) -> Owners:
    if column.dtype.kind != "i":
        raise InputError(f"This graph is a batch, and some nodes lack {OWNER!r}. Give each the number of its graph.")
    return Owners(column, count)


def _records(columns: Arrays, count: int) -> list[dict[str, Any]]:
    rows = {name: array.tolist() if array.ndim == 1 else array.copy() for name, array in columns.items()}
    return [{name: row[index] for name, row in rows.items() if row[index] is not None} for index in range(count)]
