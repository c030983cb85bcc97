"""To and from DGL."""

from typing import Any

import numpy as np

from gat.datasets.through_dgl import import_dgl
from gat.graph import Graph
from gat.graph_data import GraphData
from gat.interop import typed
from gat.interop.attributes import Naming, as_data, as_numpy, check_kind, for_torch, gather, is_numeric, spread

NAMING = Naming("feat", "label", "feat", "weight", "etype")


def from_dgl(
    graph: Any,
    *,
    features: Any = None,
    labels: str | None = None,
    edge_features: Any = None,
    edge_weights: str | None = None,
    relations: str | None = None,
) -> GraphData:
    """A `DGLGraph`, with its edges in order. Several types of edge become relations.

    Each argument names the attribute for that field, where it is not the usual one. Features may name several.
    """
    check_kind(graph, "dgl", ("DGLGraph", "DGLHeteroGraph"), "a DGL graph")
    chosen = {"features": features, "labels": labels, "edge_features": edge_features}
    chosen |= {"edge_weights": edge_weights, "relations": relations}

    def pairs(kind: Any = None) -> np.ndarray:
        return np.stack([as_numpy(end) for end in graph.edges(order="eid", etype=kind)], axis=1)

    if len(graph.ntypes) > 1 or len(graph.etypes) > 1:
        nodes = {kind: (graph.num_nodes(kind), dict(graph.nodes[kind].data)) for kind in graph.ntypes}
        edges = {kind: (pairs(kind), dict(graph.edges[kind].data)) for kind in graph.canonical_etypes}
        return typed.flatten(nodes, edges, chosen)
    more = dict(getattr(graph, "gat_data", {}))
    if more.pop("size", None) != (graph.num_nodes(), graph.num_edges()):  # DGL hands it on to graphs that it derives
        more = {name: more[name] for name in more.keys() & {"relation_names", "graph_data"}}
    node_text, edge_text = more.pop("nodes", {}), more.pop("edges", {})
    return gather(
        pairs(), graph.num_nodes(), {**graph.ndata, **node_text}, {**graph.edata, **edge_text}, chosen, **more
    )


def to_dgl(data: GraphData | Graph) -> Any:
    """A `DGLGraph` with `feat`, `label` and the masks in `ndata`, and `feat`, `weight` and `etype` in `edata`.

    DGL stores only numbers, so names and text go into the graph's `gat_data`, a dict that `from_dgl` reads.
    """
    data, dgl = as_data(data), import_dgl("`to_dgl`")
    tensor = dgl.backend.tensor
    ends = tuple(tensor(np.array(end, np.int64)) for end in data.graph.edges.T)
    graph = dgl.graph(ends, num_nodes=data.graph.num_nodes)
    graph.gat_data = {name: getattr(data, name) for name in ("node_names", "relation_names", "graph_data")}
    graph.gat_data["size"] = data.graph.num_nodes, data.graph.num_edges
    for kind, store, arrays in zip(("nodes", "edges"), (graph.ndata, graph.edata), spread(data, NAMING), strict=True):
        store.update({name: tensor(for_torch(array)) for name, array in arrays.items() if is_numeric(array)})
        graph.gat_data[kind] = {name: array for name, array in arrays.items() if not is_numeric(array)}
    return graph
