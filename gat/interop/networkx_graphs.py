"""To and from NetworkX."""

import collections
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np

from gat.errors import InputError
from gat.graph import Graph
from gat.graph_data import GraphData
from gat.interop.attributes import Arrays, Naming, as_data, check_kind, gather, spread, stacked

NAMING = Naming("features", "label", "features", "weight", "relation")


def from_networkx(
    graph: nx.Graph,
    *,
    features: Any = None,
    labels: str | None = None,
    edge_features: Any = None,
    edge_weights: str | None = None,
    relations: str | None = None,
) -> GraphData:
    """Any NetworkX graph. Nodes keep their order, and `node_names` lists them.

    An undirected edge becomes two, each with its attributes; the reversed ones come after all the others.
    An attribute that a node or an edge lacks is NaN or None, except that a weight is 1 and a class −1.
    Each argument names the attribute for that field, where it is not the usual one. Features may name several.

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

    nodes = _columns([attributes for _, attributes in graph.nodes(data=True)], {}, [labels or "label", "labels"])
    edges = _columns([attributes for *_, attributes in links], {edge_weights or "weight": 1.0})
    chosen = {"features": features, "labels": labels, "edge_features": edge_features}
    chosen |= {"edge_weights": edge_weights, "relations": relations}
    if all(name in nodes and nodes[name].ndim == 1 for name in "xy"):
        chosen["not"] = ("x", "y")  # coordinates
    rest = dict(graph.graph)
    names = {"node_names": list(graph), "relation_names": rest.pop("relation_names", None)}
    return gather(pairs, len(numbers), nodes, edges, chosen, graph_data=rest, **names)


def to_networkx(data: GraphData | Graph, directed: bool = True) -> nx.Graph:
    """A `DiGraph` whose nodes are the `node_names`, or a multigraph if an edge repeats.

    Nodes have `features`, `label` and the masks, and edges `features`, `weight` and `relation`.
    With `directed=False`, an edge and its reverse of the same relation become one, with the attributes of the first.
    """
    data = as_data(data)
    names = list(range(data.graph.num_nodes) if data.node_names is None else data.node_names)
    if len(set(names)) < len(names):
        raise InputError("NetworkX would merge the nodes that share a name. Make `node_names` distinct.")
    pairs = np.asarray(data.graph.edges)
    nodes, links = spread(data, NAMING)
    edges = list(zip(pairs.tolist(), _records(links, len(pairs)), strict=True))
    edges = edges if directed else _one_way(edges)
    repeats = len({tuple(pair if directed else sorted(pair)) for pair, _ in edges}) < len(edges)
    graph = {(1, 0): nx.DiGraph, (1, 1): nx.MultiDiGraph, (0, 0): nx.Graph, (0, 1): nx.MultiGraph}[directed, repeats]()
    graph.graph.update(data.graph_data | ({"relation_names": data.relation_names} if data.relation_names else {}))
    graph.add_nodes_from(zip(names, _records(nodes, len(names)), strict=True))
    graph.add_edges_from((names[sender], names[receiver], attributes) for (sender, receiver), attributes in edges)
    return graph


def _one_way(edges: list[Any]) -> list[Any]:
    kept, unanswered = [], collections.Counter[Any]()
    for (sender, receiver), attributes in edges:
        relation = attributes.get(NAMING.relations)
        if sender != receiver and unanswered[receiver, sender, relation]:
            unanswered[receiver, sender, relation] -= 1
        else:
            unanswered[sender, receiver, relation] += 1
            kept.append(((sender, receiver), attributes))
    return kept


def _columns(records: list[dict[str, Any]], defaults: dict[str, Any], labels: Sequence[str] = ()) -> Arrays:
    names = dict.fromkeys(name for record in records for name in record)
    blanks = {name: False for name in names if str(name).endswith("_mask")} | defaults
    for name in labels:
        if all(isinstance(record.get(name), Integral | None) for record in records):
            blanks[name] = -1
    return {
        name: stacked([blanks.get(name) if each.get(name) is None else each[name] for each in records])
        for name in names
    }


def _records(columns: Arrays, count: int) -> list[dict[str, Any]]:
    rows = {name: array.tolist() if array.ndim == 1 else array.copy() for name, array in columns.items()}
    return [{name: row[index] for name, row in rows.items() if row[index] is not None} for index in range(count)]
