"""To and from NetworkX."""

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
    An attribute that a node or an edge lacks is NaN or None, except that a weight is 1, as in NetworkX.
    Each argument names the attribute for that field, where it is not the usual one. Features may name several.

    >>> data = from_networkx(nx.Graph([("b", "a", {"weight": 2.0})]))
    >>> data.node_names, data.graph.edges.tolist(), data.edge_weights.tolist()
    (['b', 'a'], [[0, 1], [1, 0]], [2.0, 2.0])
    """
    check_kind(graph, "networkx", ("Graph",), "a NetworkX graph")
    numbers = {name: number for number, name in enumerate(graph)}
    links = list(graph.edges(data=True))
    if not graph.is_directed():
        links += [(receiver, sender, attributes) for sender, receiver, attributes in links if sender != receiver]
    pairs = np.array([(numbers[sender], numbers[receiver]) for sender, receiver, _ in links], np.int64).reshape(-1, 2)

    nodes = _columns([attributes for _, attributes in graph.nodes(data=True)], {})
    edges = _columns([attributes for *_, attributes in links], {edge_weights or "weight": 1.0})
    chosen = {"features": features, "labels": labels, "edge_features": edge_features}
    chosen |= {"edge_weights": edge_weights, "relations": relations}
    if all(name in nodes and nodes[name].ndim == 1 and nodes[name].dtype.kind == "f" for name in "xy"):
        chosen["not"] = ("x", "y")  # coordinates
    rest = dict(graph.graph)
    names = {"node_names": list(graph), "relation_names": rest.pop("relation_names", None)}
    return gather(pairs, len(numbers), nodes, edges, chosen, graph_data=rest, **names)


def to_networkx(data: GraphData | Graph, directed: bool = True) -> nx.Graph:
    """A `DiGraph` whose nodes are the `node_names`, or a multigraph if an edge repeats.

    Nodes have `features`, `label` and the masks, and edges `features`, `weight` and `relation`.
    With `directed=False`, an edge and its reverse become one, with the attributes of the first.
    """
    data = as_data(data)
    names = list(range(data.graph.num_nodes) if data.node_names is None else data.node_names)
    if len(set(names)) < len(names):
        raise InputError("NetworkX would merge the nodes that share a name. Make `node_names` distinct.")
    pairs = np.asarray(data.graph.edges)
    repeats = len(np.unique(pairs, axis=0)) < len(pairs)
    graph = {(1, 0): nx.DiGraph, (1, 1): nx.MultiDiGraph, (0, 0): nx.Graph, (0, 1): nx.MultiGraph}[directed, repeats]()
    graph.graph.update(data.graph_data | ({"relation_names": data.relation_names} if data.relation_names else {}))

    nodes, links = spread(data, NAMING)
    graph.add_nodes_from(zip(names, _records(nodes, len(names)), strict=True))
    unanswered: dict[tuple[int, int], int] = {}
    for (sender, receiver), attributes in zip(pairs.tolist(), _records(links, len(pairs)), strict=True):
        if not directed and sender != receiver and unanswered.get((receiver, sender)):
            unanswered[receiver, sender] -= 1
        else:
            unanswered[sender, receiver] = unanswered.get((sender, receiver), 0) + 1
            graph.add_edges_from([(names[sender], names[receiver], attributes)])
    return graph


def _columns(records: list[dict[str, Any]], defaults: dict[str, Any]) -> Arrays:
    names = dict.fromkeys(name for record in records for name in record)
    blanks = {name: False for name in names if str(name).endswith("_mask")} | defaults
    return {name: stacked([record.get(name, blanks.get(name)) for record in records]) for name in names}


def _records(columns: Arrays, count: int) -> list[dict[str, Any]]:
    rows = {name: array.tolist() if array.ndim == 1 else array.copy() for name, array in columns.items()}
    return [{name: row[index] for name, row in rows.items() if row[index] is not None} for index in range(count)]
