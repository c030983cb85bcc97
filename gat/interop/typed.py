"""A graph with several types of node or edge, as one graph with `node_types` and `relations`."""

from collections.abc import Container
from typing import Any

import numpy as np

from gat.data.graph_data import GraphData
from gat.data.rows import able_to_hold_nan
from gat.errors import InputError
from gat.interop.arrays import Arrays, as_numpy, dense, is_numeric
from gat.interop.attributes import EDGE_FIELDS, NODE_FIELDS, from_attributes, names_of
from gat.interop.extra_fields import USUAL

EdgeType = tuple[str, str, str]  # sender's type, relation, receiver's type
DGL_UNTYPED = "_N"  # its name for nodes that were given no type


def flatten(
    nodes: dict[str, tuple[int, Arrays]],
    edges: dict[EdgeType, tuple[np.ndarray, Arrays]],
    of_graph: Arrays,
    chosen: Arrays,
    **more: Any,
) -> GraphData:
    """Numbers the nodes type by type, in the sorted order of the names, within each graph of a batch.

    With several types, a node's name is its type and its number in it.
    """
    nodes, edges = dict(sorted(nodes.items())), dict(sorted(edges.items()))
    counts = {kind: count for kind, (count, _) in nodes.items()}
    firsts = dict(zip(counts, np.cumsum([0, *counts.values()]), strict=False))
    for (sender, relation, receiver), (pairs, _) in edges.items():
        if ((pairs < 0) | (pairs >= [counts[sender], counts[receiver]])).any():
            raise InputError(f"An edge of {relation!r} has an end that does not exist. Check each type's `num_nodes`.")
    pairs = np.concatenate(
        [np.zeros((0, 2), int), *(np.add(each, [firsts[s], firsts[r]]) for (s, _, r), (each, _) in edges.items())]
    )
    sizes = [len(each) for each, _ in edges.values()]

    labels = [*NODE_FIELDS["labels"], *names_of(chosen["labels"], ())]
    weights = [*EDGE_FIELDS["edge_weights"], *names_of(chosen["edge_weights"], ())]
    node_data = _joined([arrays for _, arrays in nodes.values()], list(counts.values()), labels, weights)
    edge_data = _joined([arrays for _, arrays in edges.values()], sizes, USUAL["edge_labels"][1], weights)
    types = np.repeat(np.arange(len(nodes)), list(counts.values()))
    if list(nodes) not in ([], [DGL_UNTYPED]):
        more |= {"node_types": types, "node_type_names": list(nodes)}
    if len(nodes) > 1:
        more["node_names"] = [(kind, number) for kind, count in counts.items() for number in range(count)]
    if chosen["relations"] is None:
        edge_data["_relation"] = np.repeat(np.arange(len(edges)), sizes)
        chosen, more["relation_names"] = chosen | {"relations": "_relation"}, list(edges)
    elif lacking := [kind for kind, (_, arrays) in edges.items() if chosen["relations"] not in arrays]:
        raise InputError(
            f"`relations` names {chosen['relations']!r}, which the edges of {lacking[0]} lack. "
            "Leave it out, and the types of edge become the relations."
        )
    return from_attributes(
        pairs, sum(counts.values()), {"node": node_data, "edge": edge_data, "graph": of_graph}, chosen, **more
    )


def _joined(groups: list[Arrays], counts: list[int], labels: Container[Any], weights: list[Any]) -> Arrays:
    """Joins each attribute across the types. A type that lacks it gets zeros, or 1 for weights and NaN for labels."""
    joined = {}
    for name in dict.fromkeys(name for group in groups for name in group):
        parts = {number: dense(as_numpy(group[name])) for number, group in enumerate(groups) if name in group}
        ragged = len({part.shape[1:] for part in parts.values()}) > 1
        blank: Any = int(name in weights) if all(map(is_numeric, parts.values())) else None
        if name in labels and blank is not None and (ragged or len(parts) < len(groups)):
            blank, parts = np.nan, {number: able_to_hold_nan(part) for number, part in parts.items()}
        dtype = np.result_type(*parts.values())
        parts = {number: part.astype(dtype, copy=False) for number, part in parts.items()}
        parts = _side_by_side(parts, blank) if ragged else parts
        shape = next(iter(parts.values())).shape[1:]
        rows = [parts[i] if i in parts else np.full((count, *shape), blank, dtype) for i, count in enumerate(counts)]
        joined[name] = np.concatenate(rows)
    return joined


def _side_by_side(parts: dict[int, np.ndarray], blank: Any) -> dict[int, np.ndarray]:
    """Pads each type's array with `blank`, so that each has columns of its own."""
    widths = [int(np.prod(part.shape[1:])) for part in parts.values()]
    margins = [[(0, 0), (sum(widths[:i]), sum(widths[i + 1 :]))] for i in range(len(widths))]
    return {
        number: np.pad(part.reshape(len(part), width), margin, constant_values=blank)
        for (number, part), width, margin in zip(parts.items(), widths, margins, strict=True)
    }
