"""To PyTorch Geometric's `Data`."""

import itertools
import json
from typing import Any

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import import_extra
from gat.interop.arrays import Arrays, for_torch, is_numeric
from gat.interop.attributes import Naming, as_data, to_attributes
from gat.interop.batches import Owners, graph_by_graph
from gat.interop.extra_fields import TYPE_NAMES, Groups, Note, unused
from gat.interop.pyg_graphs import NAMES, NOTES, OWN
from gat.interop.pyg_levels import level_by_name, num_rows

NAMING = Naming("x", "y", "edge_attr", "edge_weight", "edge_type")


def to_pyg(data: GraphData | Graph) -> Any:
    """Returns a `Data` with `x`, `y`, the masks, `edge_attr`, `edge_weight` and `edge_type`. Text becomes lists.

    `y` is the graph's label if the nodes have none. A batch becomes a `Batch`, with its edges graph by graph.
    Types of node become `node_type`, and the text `gat_notes` tells `from_pyg` what the other attributes belong to.
    """
    data = graph_by_graph(as_data(data))
    torch, pyg = (import_extra(module, "pyg", "`to_pyg`") for module in ("torch", "torch_geometric.data"))
    groups, notes = _in_one_namespace(data, *to_attributes(data, NAMING))
    inputs = {*NAMING, *(name for _, name, *_ in notes)}

    def converted(level: str, name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray) and is_numeric(value):
            return torch.from_numpy(for_torch(value, name in inputs))
        return value if level == "graph" else value.tolist()

    groups = {level: {k: converted(level, k, v) for k, v in group.items()} for level, group in groups.items()}
    levels = {name: level for level, group in groups.items() for name in group if level_by_name(name) != level}
    levels = {name: level for name, level in levels.items() if (name, level) != ("y", "graph")}
    shared: Arrays = {NOTES: json.dumps({"levels": levels, "fields": notes})} if levels or notes else {}
    shared |= {NAMES[1]: list(data.relation_names)} if data.relation_names else {}
    shared |= {TYPE_NAMES: list(data.node_type_names)} if data.node_type_names else {}
    groups["node"] |= {NAMES[0]: list(data.node_names)} if data.node_names else {}
    edge_index = torch.from_numpy(np.array(data.graph.edges.T, np.int64, order="C"))
    if data.graph.num_graphs > 1:
        return _batch(pyg, data.graph, edge_index, groups, shared)
    fields = groups["graph"] | groups["node"] | groups["edge"] | shared
    return pyg.Data.from_dict(fields | {"edge_index": edge_index, "num_nodes": data.graph.num_nodes})


def _in_one_namespace(data: GraphData, groups: Groups, notes: list[Note]) -> tuple[Groups, list[Note]]:
    """Renames the attributes that clash, since PyG has one set of names for all levels. The nodes' keep theirs."""
    taken, count = set(OWN), data.graph.num_graphs
    if count > 1:  # PyG makes these afresh
        taken |= {"batch", "ptr"}
        if np.array_equal(groups["node"].get("batch", ()), Owners.of(data.graph).of_nodes):
            groups["node"].pop("batch", None)
        groups["graph"] = {name: each for name, each in groups["graph"].items() if name not in ("ptr", "_num_nodes")}
    ours = {(level, name) for level, name, *_ in notes}
    wanted = {(level, name): f"edge_{name}" for level, name in ours if level == "edge"}
    if ("edge", "y") in ours and "edge_label_index" not in groups["graph"]:
        wanted["edge", "y"] = "edge_label"

    renamed: Groups = {level: {} for level in groups}
    names = {}
    for level, group in groups.items():
        for name, value in group.items():
            new = wanted.get((level, name), str(name))
            names[level, name] = new = unused(f"{level}_{new}" if new in taken else new, taken)
            taken.add(new)
            is_own_row = level == "graph" and count == 1 and (level, name) in ours
            renamed[level][new] = np.asarray(value)[None] if is_own_row else value
    return renamed, [(level, names[level, name], field, key) for level, name, field, key in notes]


def _batch(pyg: Any, graph: Graph, edge_index: Any, groups: Groups, shared: Arrays) -> Any:
    owners = Owners.of(graph)
    counts = owners.row_counts(graph.edges)
    parts = [dict(shared) for _ in range(owners.count)]
    whole = {}
    for level, group in groups.items():
        rows = [slice(*ends) for ends in itertools.pairwise(np.cumsum([0, *counts[level]]).tolist())]
        for name, value in group.items():
            # PyG would add offsets to the values of an attribute with such a name.
            if "index" in name or "batch" in name or name == "face" or num_rows("", value) != rows[-1].stop:
                whole[name] = value
                continue
            for part, own in zip(parts, rows, strict=True):
                part[name] = value[own.start] if level == "graph" and not hasattr(value, "layout") else value[own]
    for number, edges in enumerate(edge_index.split(counts["edge"].tolist(), dim=1)):
        first, size = int(graph.graph_starts[number]), int(counts["node"][number])
        parts[number] |= {"edge_index": edges - first, "num_nodes": size}
    batch = pyg.Batch.from_data_list([pyg.Data.from_dict(part) for part in parts])
    for name, value in whole.items():
        batch[name] = value
    return batch
