"""To and from DGL."""

from typing import Any

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import NAMED_BY, GraphData
from gat.datasets.through_dgl import import_dgl
from gat.errors import InputError
from gat.interop import typed
from gat.interop.arrays import as_numpy, for_torch, is_numeric
from gat.interop.attributes import Naming, as_data, check_kind, from_attributes, to_attributes
from gat.interop.batches import Owners, graph_by_graph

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
    split: int | None = None,
) -> GraphData:
    """Converts a `DGLGraph`, with its edges in order, or a dataset's `(graph, label)`.

    A heterograph's types become `node_types` and `relations`, and a batch keeps its graphs apart. Each argument names
    the attribute for that field, where it is not the usual one. Features may name several. `split` is the column to
    take from masks that hold several splits.
    """
    label = None
    if isinstance(graph, tuple | list) and len(graph) == 2 and not hasattr(graph[1], "ntypes"):
        graph, label = graph[0], as_numpy(graph[1])
    check_kind(graph, "dgl", ("DGLGraph", "DGLHeteroGraph"), "a DGL graph")
    if graph.is_block:
        raise InputError("A block numbers its senders and its receivers apart. Convert `dgl.block_to_graph(block)`.")
    chosen = {"features": features, "labels": labels, "edge_features": edge_features}
    chosen |= {"edge_weights": edge_weights, "relations": relations, "split": split}
    more: dict[str, Any] = {}
    if graph.batch_size > 1:
        parts = [Owners.from_sizes(as_numpy(graph.batch_num_nodes(kind))).of_nodes for kind in sorted(graph.ntypes)]
        more["owners"] = Owners(np.concatenate(parts), graph.batch_size)
    if label is not None:  # a loader gives a row for each graph, even if there is only one
        more["graph_labels"] = label[0] if graph.batch_size == 1 and label.shape[:1] == (1,) else label[()]

    def pairs(kind: Any = None) -> np.ndarray:
        return np.stack([as_numpy(end) for end in graph.edges(order="eid", etype=kind)], axis=1)

    if len(graph.ntypes) > 1 or graph.etypes != ["_E"]:
        nodes = {kind: (graph.num_nodes(kind), dict(graph.nodes[kind].data)) for kind in graph.ntypes}
        edges = {kind: (pairs(kind), dict(graph.edges[kind].data)) for kind in graph.canonical_etypes}
        return typed.flatten(nodes, edges, {}, chosen, **more)

    ours = getattr(graph, "gat_data", {})
    if ours.get("num_graphs", graph.batch_size) != graph.batch_size:
        raise InputError(
            f"This was a batch of {ours['num_graphs']} graphs, and DGL dropped their bounds in an edit. "
            "Edit the graphs before batching them, or restore the bounds with `set_batch_num_nodes`."
        )
    groups = {"node": dict(graph.ndata), "edge": dict(graph.edata), "graph": ours.get("graph_data", {})}
    for level in ("node", "edge"):
        if ROW in groups[level]:
            rows = as_numpy(groups[level].pop(ROW))
            for name, text in ours.get(f"{level}s", {}).items():
                groups[level][name] = np.concatenate([np.full((2, *text.shape[1:]), None), text])[rows]
    more |= {"node_names": groups["node"].pop(NAMES, None)} | {name: ours.get(name) for name in NAMED_BY.values()}
    notes = [note for note in ours.get("notes", ()) if label is None or note[2] != "graph_labels"]
    return from_attributes(pairs(), graph.num_nodes(), groups, chosen, notes=notes, **more)


def to_dgl(data: GraphData | Graph) -> Any:
    """Returns a `DGLGraph` with `feat`, `label` and the masks in `ndata`, and `feat`, `weight`, `etype` in `edata`.

    DGL stores only numbers, and nothing for a whole graph, so the rest goes into the graph's `gat_data`, a dict that
    `from_dgl` reads. The attribute `gat_row` ties names and text to their nodes and edges, whatever is added or
    removed. Types of node become `node_type`, and a batch becomes one of DGL's, with its edges graph by graph.
    """
    data, dgl = graph_by_graph(as_data(data)), import_dgl("`to_dgl`")
    tensor = dgl.backend.tensor
    ends = tuple(tensor(np.array(end, np.int64)) for end in data.graph.edges.T)
    graph = dgl.graph(ends, num_nodes=data.graph.num_nodes)
    groups, notes = to_attributes(data, NAMING)
    graph.gat_data = {name: getattr(data, name) for name in NAMED_BY.values()}
    graph.gat_data |= {"graph_data": groups["graph"], "notes": notes}
    if data.graph.num_graphs > 1:
        owners = Owners.of(data.graph)
        graph.set_batch_num_nodes(tensor(owners.node_counts()))
        graph.set_batch_num_edges(tensor(owners.row_counts(data.graph.edges)["edge"]))
        graph.gat_data["num_graphs"] = owners.count
    groups["node"] |= {} if data.node_names is None else {NAMES: np.fromiter(data.node_names, object)}
    inputs = {*NAMING, *(name for _, name, *_ in notes)}
    for kind, store, arrays in (("nodes", graph.ndata, groups["node"]), ("edges", graph.edata, groups["edge"])):
        store.update({name: tensor(for_torch(a, name in inputs)) for name, a in arrays.items() if is_numeric(a)})
        graph.gat_data[kind] = {name: array for name, array in arrays.items() if not is_numeric(array)}
        if graph.gat_data[kind]:
            store[ROW] = tensor(np.arange(getattr(data.graph, f"num_{kind}")) + 2)
    return graph
