"""Whether an attribute of PyG's `Data` has a row for each node, for each edge, or belongs to the whole graph.

PyG does not record it. The number of rows tells, unless two levels have as many. Then the caller's word decides, or
how a batch was put together, or PyG's own names. Where none of those does, it is an error.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gat.data.graph import to_host
from gat.errors import InputError
from gat.interop.arrays import Arrays
from gat.interop.extra_fields import MASKS, USUAL

OF_NODES = {"x", "z", "feat", "features", "batch", "n_id", "normal", *USUAL["positions"][1], *USUAL["coordinates"][1]}
OF_NODES |= {name for names in MASKS.values() for name in names}
NAMED = dict.fromkeys(OF_NODES, "node") | {"e_id": "edge", "etype": "edge"}
OF_GRAPHS = {"graph_features", "graph_attr", "graph_label", "graph_labels"}  # with or without an axis of graphs
LABELS = ("y", "label", "labels")


def level_by_name(name: str) -> str | None:
    """Returns the level that a name implies, by whole words: "edge_length" is an edge's, and "knowledge" is not."""
    if name in NAMED:
        return NAMED[name]
    words = name.split("_")
    return next((level for level in ("edge", "node", "graph") if level in words or f"{level}s" in words), None)


def num_rows(name: str, value: Any) -> int | None:
    """Returns the length of the first axis, or None if it cannot count nodes, edges or graphs, as in an index."""
    shape = (len(value),) if isinstance(value, list) else tuple(getattr(value, "shape", ()))
    in_columns = len(shape) == 2 and (name == "face" or (name.endswith("_index") and shape[0] == 2))
    is_other = name in ("ptr", "_num_nodes") or re.search("(^|_)edge_label", name)
    return None if not shape or in_columns or is_other else shape[0]


def sort_levels(
    values: Arrays, sizes: Mapping[str, np.ndarray], known: Mapping[str, str], slices: Mapping[str, Any]
) -> dict[str, Arrays]:
    """Returns the attributes of each level.

    Args:
        sizes: For each level, its number of rows in each graph.
        known: The levels of some attributes.
        slices: In a batch, where each graph's rows start in each attribute.
    """
    groups: dict[str, Arrays] = {level: {} for level in sizes}
    for name, value in values.items():
        rows = num_rows(name, value)
        fitting = [level for level, counts in sizes.items() if counts.sum() == rows]
        if hasattr(slices.get(name), "shape") and known.get(name) not in fitting:
            counts = np.diff(to_host(slices[name]))
            fitting = [level for level in fitting if np.array_equal(counts, sizes[level])] or fitting
        if known.get(name) in (*fitting, "graph"):
            fitting = [known[name]]
        elif name in LABELS and len(fitting) > 1:
            has_masks = any(each in values for names in MASKS.values() for each in names)
            if "graph" in fitting and not (has_masks and "node" in fitting):
                fitting = ["graph"]
            elif name == "y" or has_masks:  # PyG's `y` never labels edges
                fitting = ["node"]
        elif level_by_name(name) in fitting:
            fitting = [str(level_by_name(name))]
        elif name in OF_GRAPHS:
            fitting = []
        if len(fitting) > 1:
            raise InputError(
                f"{name!r} could have a row for each {' or for each '.join(fitting)}. "
                f"Say which it is, as in `from_pyg(data, levels={{{name!r}: {fitting[-1]!r}}})`."
            )
        groups[fitting[0] if fitting else "graph"][name] = value
    return groups


def check_levels(levels: Mapping[str, str], groups: Mapping[str, Arrays]) -> None:
    for name, level in levels.items():
        if name not in groups[level]:
            raise InputError(f"`levels` names {name!r}, but no such attribute has a row for each {level}. Correct it.")
