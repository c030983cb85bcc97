"""To and from PyTorch Geometric's `Data`."""

import itertools
from typing import Any

import numpy as np

from gat.errors import InputError, import_extra
from gat.graph import Graph
from gat.graph_data import GraphData
from gat.interop import typed
from gat.interop.attributes import Arrays, Naming, as_data, as_numpy, check_kind, for_torch, gather, is_numeric, spread

NAMING = Naming("x", "y", "edge_attr", "edge_weight", "edge_type")
NAMES = ("node_names", "relation_names")
OWN = ("edge_index", "num_nodes", "gat_edge_keys", *NAMES)


def from_pyg(
    data: Any,
    *,
    features: Any = None,
    labels: str | None = None,
    edge_features: Any = None,
    edge_weights: str | None = None,
    relations: str | None = None,
) -> GraphData:
    """A `Data`, or a `HeteroData`, whose types of edge become relations.

    A graph's own `y` becomes `graph_labels`, and is also `graph_data["y"]`. Each argument names the attribute for
    that field, where it is not the usual one. Features may name several.
    """
    check_kind(data, "torch_geometric", ("Data", "HeteroData"), "PyTorch Geometric's Data or HeteroData")
    chosen = {"features": features, "labels": labels, "edge_features": edge_features}
    chosen |= {"edge_weights": edge_weights, "relations": relations}
    if hasattr(type(data), "node_types"):
        nodes = {kind: (data[kind].num_nodes or 0, _rows(data[kind], data[kind].num_nodes)) for kind in data.node_types}
        edges = {kind: (_pairs(data[kind]), _rows(data[kind], data[kind].num_edges)) for kind in data.edge_types}
        if unknown := {end for sender, _, receiver in edges for end in (sender, receiver)} - nodes.keys():
            raise InputError(f"The node type {min(unknown)!r} has no size. Set its `num_nodes`.")
        rest = {name: value for name, value in data.stores[0].to_dict().items() if name not in OWN}
        for kind, (_, used) in (nodes | edges).items():
            rest |= {(kind, name): value for name, value in data[kind].to_dict().items() if name not in {*OWN, *used}}
        return typed.flatten(nodes, edges, chosen, graph_data=_on_host(rest))

    pairs, count = _pairs(data), data.num_nodes or 0
    per_node, per_edge = _rows(data, count), _rows(data, len(pairs))
    of_edges = {*np.ravel(getattr(data, "gat_edge_keys", ())), *filter(None, (edge_weights, relations))}
    of_edges |= {edge_features} if isinstance(edge_features, str) else set(edge_features or ())
    # With as many edges as nodes, only the name tells, as it does for PyG itself.
    links = {k: v for k, v in per_edge.items() if k not in per_node or k in of_edges or "edge" in k}
    per_node = {name: value for name, value in per_node.items() if name not in links}
    rest = {name: value for name, value in data.to_dict().items() if name not in {*OWN, *per_node, *links}}
    names = {name: data[name] for name in NAMES if name in data}
    if "ptr" in data:  # a batch keeps a list for each of its graphs
        names = {name: [*itertools.chain(*each)] if name == "node_names" else each[0] for name, each in names.items()}
    rest = _on_host(rest)
    if "y" in rest and len(own := np.atleast_1d(rest["y"])) == 1:
        names["graph_labels"] = own[0]
    return gather(pairs, count, per_node, links, chosen, graph_data=rest, **names)


def to_pyg(data: GraphData | Graph) -> Any:
    """A `Data` with `x`, `y`, the masks, `edge_attr`, `edge_weight` and `edge_type`. Names and text become lists."""
    data = as_data(data)
    torch, pyg = (import_extra(module, "pyg", "`to_pyg`") for module in ("torch", "torch_geometric.data"))
    nodes, links = spread(data, NAMING)
    links = {f"edge_{name}" if name in nodes else name: array for name, array in links.items()}
    fields = {name: array if is_numeric(array) else array.tolist() for name, array in (nodes | links).items()}
    fields = (
        ({} if data.graph_labels is None else {"y": np.asarray(data.graph_labels)[None]})
        | {str(name): value for name, value in data.graph_data.items()}
        | fields
        | {name: list(getattr(data, name)) for name in NAMES if getattr(data, name)}
    )
    fields = {
        name: torch.from_numpy(for_torch(v, name in NAMING)) if isinstance(v, np.ndarray) and is_numeric(v) else v
        for name, v in fields.items()
    }
    if data.graph.num_nodes == data.graph.num_edges and (unclear := [name for name in links if "edge" not in name]):
        fields["gat_edge_keys"] = unclear
    edge_index = torch.from_numpy(np.array(data.graph.edges.T, np.int64, order="C"))
    return pyg.Data.from_dict(fields | {"edge_index": edge_index, "num_nodes": data.graph.num_nodes})


def _pairs(store: Any) -> np.ndarray:
    if "edge_index" in store:
        return as_numpy(store["edge_index"]).T
    if "adj_t" in store or "adj" in store:
        raise InputError("This graph has a sparse adjacency and no `edge_index`. Convert it before `ToSparseTensor`.")
    return np.zeros((0, 2), np.int32)


def _rows(store: Any, count: int | None) -> Arrays:
    """The attributes that have `count` rows. Those of link prediction belong to other pairs, whatever their number."""

    def length(value: Any) -> int | None:
        return (
            next(iter(value.shape), None)
            if hasattr(value, "shape")
            else len(value)
            if isinstance(value, list)
            else None
        )

    own = {name for name in store.keys() if name in OWN or "edge_label" in name or name == "ptr"}  # noqa: SIM118
    return {name: value for name, value in store.to_dict().items() if name not in own and length(value) == count}


def _on_host(values: dict[Any, Any]) -> dict[Any, Any]:
    return {name: as_numpy(value) if hasattr(value, "layout") else value for name, value in values.items()}
