"""A graph with several types of node or edge, as one graph with relations."""

from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError
from gat.graph_data import GraphData
from gat.interop.attributes import EDGE_FIELDS, NODE_FIELDS, Arrays, as_numpy, gather, is_numeric

EdgeType = tuple[str, str, str]  # sender's type, relation, receiver's type


def flatten(
    nodes: dict[str, tuple[int, Arrays]], edges: dict[EdgeType, tuple[np.ndarray, Arrays]], chosen: Arrays, **more: Any
) -> GraphData:
    """Numbers the nodes type by type. With several types, a node's name is its type and its number in it."""
    counts = {kind: count for kind, (count, _) in nodes.items()}
    firsts = dict(zip(counts, np.cumsum([0, *counts.values()]), strict=False))
    for (sender, relation, receiver), (pairs, _) in edges.items():
        if ((pairs < 0) | (pairs >= [counts[sender], counts[receiver]])).any():
            raise InputError(f"An edge of {relation!r} has an end that does not exist. Check each type's `num_nodes`.")
    pairs = np.concatenate(
        [np.zeros((0, 2), int), *(np.add(each, [firsts[s], firsts[r]]) for (s, _, r), (each, _) in edges.items())]
    )
    sizes = [len(each) for each, _ in edges.values()]

    node_data = _joined([arrays for _, arrays in nodes.values()], list(counts.values()))
    edge_data = _joined([arrays for _, arrays in edges.values()], sizes)
    edge_data["_relation"] = np.repeat(np.arange(len(edges)), sizes)
    if len(nodes) > 1:
        node_data["node_type"] = np.repeat(np.arange(len(nodes)), list(counts.values()))
        more["node_names"] = [(kind, number) for kind, count in counts.items() for number in range(count)]
    chosen = chosen | {"relations": "_relation"}
    return gather(pairs, sum(counts.values()), node_data, edge_data, chosen, relation_names=list(edges), **more)


def _joined(groups: list[Arrays], counts: list[int]) -> Arrays:
    """Types that lack an attribute get zeros, or −1 for labels and 1 for weights."""
    joined = {}
    for name in dict.fromkeys(name for group in groups for name in group):
        parts = {number: _dense(as_numpy(group[name])) for number, group in enumerate(groups) if name in group}
        if len({part.shape[1:] for part in parts.values()}) > 1:
            parts = _side_by_side(parts)
        model = next(iter(parts.values()))
        blank = (
            -1
            if name in NODE_FIELDS["labels"] and model.dtype.kind in "if"
            else int(name in EDGE_FIELDS["edge_weights"])
        )
        blanks = (
            np.full((count, *model.shape[1:]), blank if is_numeric(model) else None, model.dtype) for count in counts
        )
        joined[name] = np.concatenate([parts.get(number, filler) for number, filler in enumerate(blanks)])
    return joined


def _side_by_side(parts: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """Each type gets columns of its own."""
    widths = [int(np.prod(part.shape[1:])) for part in parts.values()]
    return {
        number: np.pad(part.reshape(len(part), widths[i]), [(0, 0), (sum(widths[:i]), sum(widths[i + 1 :]))])
        for i, (number, part) in enumerate(parts.items())
    }


def _dense(array: Any) -> np.ndarray:
    return array.toarray() if scipy.sparse.issparse(array) else array
