"""To and from DGL."""

from typing import Any

import numpy as np

from gat.datasets.through_dgl import import_dgl
from gat.graph import Graph
from gat.graph_data import GraphData
from gat.interop import typed
from gat.interop.attributes import Naming, as_data, as_numpy, check_kind, for_torch, gather, is_numeric, spread

ROW = "gat_row"  # from 2, since DGL gives 0 or 1 to the nodes and edges that it adds
NAMES = "gat_names"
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

    if len(graph.ntypes) > 1 or graph.etypes != ["_E"]:
        nodes = {kind: (graph.num_nodes(kind), dict(graph.nodes[kind].data)) for kind in graph.ntypes}
        edges = {kind: (pairs(kind), dict(graph.edges[kind].data)) for kind in graph.canonical_etypes}
        return typed.flatten(nodes, edges, chosen)
    more = dict(getattr(graph, "gat_data", {}))
    nodes, links = dict(graph.ndata), dict(graph.edata)
    for arrays, texts in ((nodes, more.pop("nodes", {})), (links, more.pop("edges", {}))):
        if ROW in arrays:
            rows = as_numpy(arrays.pop(ROW))
            arrays |= {
                name: np.concatenate([np.full((2, *text.shape[1:]), None), text])[rows] for name, text in texts.items()
            }
    return gather(pairs(), graph.num_nodes(), nodes, links, chosen, node_names=nodes.pop(NAMES, None), **more)


def to_dgl(data: GraphData | Graph) -> Any:
    """A `DGLGraph` with `feat`, `label` and the masks in `ndata`, and `feat`, `weight` and `etype` in `edata`.

    DGL stores only numbers, so names and text go into the graph's `gat_data`, a dict that `from_dgl` reads.
    The attribute `gat_row` then ties them to their nodes and edges, whatever is added or removed.
    """
    data, dgl = as_data(data), import_dgl("`to_dgl`")
    tensor = dgl.backend.tensor
    ends = tuple(tensor(np.array(end, np.int64)) for end in data.graph.edges.T)
    graph = dgl.graph(ends, num_nodes=data.graph.num_nodes)
    graph.gat_data = {"relation_names": data.relation_names, "graph_data": data.graph_data}
    nodes, links = spread(data, NAMING)
    nodes |= {} if data.node_names is None else {NAMES: np.fromiter(data.node_names, object)}
    for kind, store, arrays in (("nodes", graph.ndata, nodes), ("edges", graph.edata, links)):
        store.update({name: tensor(for_torch(a, name in NAMING)) for name, a in arrays.items() if is_numeric(a)})
        graph.gat_data[kind] = {name: array for name, array in arrays.items() if not is_numeric(array)}
        if graph.gat_data[kind]:
            store[ROW] = tensor(np.arange(getattr(data.graph, f"num_{kind}")) + 2)
    return graph
