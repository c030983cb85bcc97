"""From PyTorch Geometric's `Data`."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gat.data.batch import LEVELS
from gat.data.graph import check_edge_range, host_edges
from gat.data.graph_data import GraphData
from gat.errors import InputError, check_choice
from gat.interop import typed
from gat.interop.arrays import Arrays, as_numpy, is_numeric
from gat.interop.attributes import check_kind, from_attributes, names_of, sorted_names
from gat.interop.batches import Owners
from gat.interop.extra_fields import MASKS, TYPE_NAMES, USUAL, Groups, Notes
from gat.interop.pyg_levels import check_levels, level_by_name, num_rows, sort_levels

NAMES = ("node_names", "relation_names")
NOTES = "gat_notes"  # text, which PyG's batching and transforms leave alone
OWN = ("edge_index", "num_nodes", NOTES, TYPE_NAMES, *NAMES)


def from_pyg(
    data: Any,
    *,
    features: Any = None,
    labels: str | None = None,
    edge_features: Any = None,
    edge_weights: str | None = None,
    relations: str | None = None,
    split: int | None = None,
    levels: Mapping[str, str] | None = None,
) -> GraphData:
    """Converts a `Data`, a `Batch`, or a `HeteroData`, whose types become `node_types` and `relations`.

    A graph's own `y` becomes `graph_labels`.

    Args:
        features, labels, edge_features, edge_weights, relations: The attribute for that field, where it is not the
            usual one. Features may name several.
        split: The column to take from masks that hold several splits.
        levels: "node", "edge" or "graph", for the attributes whose number of rows leaves it open, as in a graph with
            as many edges as nodes. A `y` of one row is the graph's, unless its only node has a mask.
    """
    check_kind(data, "torch_geometric", ("Data", "HeteroData"), "PyTorch Geometric's Data or HeteroData")
    chosen = {"features": features, "labels": labels, "edge_features": edge_features}
    chosen |= {"edge_weights": edge_weights, "relations": relations, "split": split}
    for level in (levels := levels or {}).values():
        check_choice("levels", level, LEVELS)
    if hasattr(type(data), "node_types"):
        if levels:
            raise InputError("A `HeteroData` says what each attribute belongs to. Leave `levels` out.")
        return _from_typed(data, chosen)

    pairs, count = host_edges(_pairs(data)), data.num_nodes or 0
    check_edge_range(pairs, count, count)
    owners, is_batch = _owners(data, count), hasattr(data, "to_data_list")
    sizes = owners.row_counts(pairs)
    ours = json.loads(np.ravel(data[NOTES])[0]) if NOTES in data else {}
    known = ours.get("levels", {})
    for level, fields in (("node", (features, labels)), ("edge", (edge_features, edge_weights, relations))):
        known |= {name: level for given in fields for name in names_of(given, ())}
    known |= levels

    values = {name: value for name, value in data.to_dict().items() if name not in OWN}
    slices = dict(getattr(data, "_slice_dict", {}))
    for name, value in values.items() if is_batch else ():
        level = known.get(name) or level_by_name(name) or "graph"
        if level != "graph" and _lengths(value) == sizes[level].tolist():  # a list for each graph
            values[name], known[name] = [*itertools.chain(*value)], level
    masks = {} if is_batch else _listed_masks(values, count, len(pairs))
    groups = sort_levels(values, sizes, known | {name: "graph" for name, _ in masks.values()}, slices)
    check_levels(levels, groups)
    groups["graph"] = _on_host(groups["graph"])

    more = {"masks": {key: mask for key, (_, mask) in masks.items()}} | _names(data, groups, owners, pairs, is_batch)
    more |= _graph_fields(groups["graph"], owners.count, notes := ours.get("fields", []))
    noted = [name for _, name, field, *_ in notes if field == "edge_labels"]
    for name in _edge_labels(groups["graph"], len(pairs), noted):
        groups["edge"][name] = groups["graph"].pop(name)
    return from_attributes(
        pairs, count, groups, chosen, owners=owners, notes=[n for n in notes if n[0] != "graph"], **more
    )


def _from_typed(data: Any, chosen: Arrays) -> GraphData:
    nodes = {kind: (data[kind].num_nodes or 0, _rows(data[kind], data[kind].num_nodes)) for kind in data.node_types}
    edges = {kind: (_pairs(data[kind]), _rows(data[kind], data[kind].num_edges)) for kind in data.edge_types}
    if unknown := {end for sender, _, receiver in edges for end in (sender, receiver)} - nodes.keys():
        raise InputError(f"The node type {min(unknown)!r} has no size. Set its `num_nodes`.")
    rest = {name: value for name, value in data.stores[0].to_dict().items() if name not in OWN}
    for kind, (_, used) in (nodes | edges).items():
        rest |= {(kind, name): value for name, value in data[kind].to_dict().items() if name not in {*OWN, *used}}
    parts = [_owners(data[kind], count) for kind, (count, _) in sorted(nodes.items())]
    count = max((part.count for part in parts), default=1)
    owners = Owners(np.concatenate([part.of_nodes for part in parts]), count) if count > 1 else None
    rest = _on_host(rest)
    of_graphs = _graph_fields(rest, count, ())
    return typed.flatten(nodes, edges, rest, chosen, owners=owners, **of_graphs)


def _pairs(store: Any) -> np.ndarray:
    if "edge_index" in store:
        return as_numpy(store["edge_index"]).T
    if "adj_t" in store or "adj" in store:
        raise InputError("This graph has a sparse adjacency and no `edge_index`. Convert it before `ToSparseTensor`.")
    return np.zeros((0, 2), np.int32)


def _owners(store: Any, count: int) -> Owners:
    """Returns each node's graph. Without `ptr`, an attribute named `batch` may mean anything, and is not used."""
    if "batch" not in store or "ptr" not in store:
        return Owners(np.zeros(count, int), 1)
    if len(of_nodes := as_numpy(store["batch"])) != count:
        raise InputError(f"`batch` has {len(of_nodes)} rows for {count} nodes. Edit the graphs before batching them.")
    return Owners(of_nodes, max(len(store["ptr"]) - 1, int(of_nodes.max(initial=0)) + 1))


def _names(data: Any, groups: Groups, owners: Owners, pairs: np.ndarray, is_batch: bool) -> Arrays:
    """Returns the names of nodes, types and relations. Where graphs number relations differently, it renumbers."""
    names = {name: data[name] for name in NAMES if name in data}
    if TYPE_NAMES in data:
        names["node_type_names"], *others = data[TYPE_NAMES] if is_batch else [data[TYPE_NAMES]]
        if any(list(each) != list(names["node_type_names"]) for each in others):
            raise InputError("The graphs of this batch have different `node_type_names`. Number their types alike.")
    if is_batch and "node_names" in names:
        names["node_names"] = [*itertools.chain(*names["node_names"])]
    if "relation_names" not in names and hasattr(data, "_edge_type_names"):  # from `HeteroData.to_homogeneous`
        lists, renumber = [data._edge_type_names], True
    elif "relation_names" in names and is_batch:
        lists = names["relation_names"]
        names["relation_names"], renumber = lists[0], any(list(each) != list(lists[0]) for each in lists)
    else:
        return names
    if renumber and "edge_type" in groups["edge"]:
        names["relation_names"] = sorted_names(itertools.chain(*lists))
        numbers = np.array([names["relation_names"].index(name) for name in itertools.chain(*lists)], int)
        firsts = np.cumsum([0, *map(len, lists)])[owners.of_nodes[pairs[:, 1]]]
        groups["edge"]["edge_type"] = numbers[firsts + as_numpy(groups["edge"]["edge_type"])]
    return names


def _graph_fields(values: Arrays, count: int, notes: Notes) -> Arrays:
    """Removes the graph's own labels and features from `values`, and returns them as fields."""

    def take(name: str) -> Any:
        array = as_numpy(values.pop(name))  # PyG gives even a lone graph's a first axis of graphs
        return array[0] if count == 1 and array.shape[:1] == (1,) else array[()]

    def fits(name: str) -> bool:
        return name in values and (count == 1 or num_rows("", values[name]) == count)

    fields: Arrays = {}
    for level, name, field, key, *_ in notes:
        if level == "graph" and fits(name):
            fields[field] = take(name) if key is None else fields.get(field, {}) | {key: take(name)}
    for field in ("graph_features", "graph_labels"):
        names = [name for name in USUAL[field][1] if fits(name) and is_numeric(as_numpy(values[name]))]
        if names and field not in fields:
            fields[field] = take(names[0])
    return fields


def _listed_masks(values: Arrays, num_nodes: int, num_edges: int) -> dict[str, tuple[str, np.ndarray]]:
    """Returns the masks that are given as lists of nodes, each as its attribute's name and its booleans."""
    masks = {}
    for key, name in ((key, name) for key, names in MASKS.items() for name in names if name in values):
        nodes = as_numpy(values[name])
        if nodes.ndim != 1 or nodes.dtype.kind not in "iu" or nodes.max(initial=0) >= num_nodes:
            continue
        is_flags = len(nodes) in (num_nodes, num_edges) and nodes.max(initial=0) <= 1
        if not is_flags and len(np.unique(nodes)) == len(nodes):
            masks[key] = name, np.isin(np.arange(num_nodes), nodes)
    return masks


def _lengths(value: Any) -> list[int | None] | None:
    return [num_rows("", each) for each in value] if isinstance(value, list) else None


def _rows(store: Any, count: int | None) -> Arrays:
    """Returns the attributes that have a row for each of one type's nodes or edges."""
    values = {name: value for name, value in store.to_dict().items() if name not in OWN}
    rows = {name: value for name, value in values.items() if num_rows(name, value) == (count or 0)}
    return rows | _edge_labels(values, count or 0)


def _edge_labels(values: Arrays, num_edges: int, noted: Sequence[str] = ()) -> Arrays:
    """Returns the attributes that label the edges. Labels with an index of their own belong to other pairs."""
    names = [name for name in ("edge_label", "edge_labels", *noted) if f"{name.removesuffix('s')}_index" not in values]
    return {name: values[name] for name in names if num_rows("", values.get(name)) == num_edges}


def _on_host(values: Arrays) -> Arrays:
    return {name: as_numpy(value) if hasattr(value, "layout") else value for name, value in values.items()}
