"""A graph with several types of node or edge, as one graph with relations."""

from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError
from gat.graph_data import GraphData
from gat.interop.attributes import Arrays, as_numpy, gather, is_numeric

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
    """Types that lack an attribute get zeros, or −1 for labels. Widths that differ are set side by side."""
    joined = {}
    for name in dict.fromkeys(name for group in groups for name in group):
        parts = [as_numpy(group[name]) if name in group else None for group in groups]
        parts = [part.toarray() if scipy.sparse.issparse(part) else part for part in parts]  # type: ignore[union-attr]
        present = [part for part in parts if part is not None]
        if len({part.shape[1:] for part in present}) > 1:
            blocks = [
                np.zeros((count, 0), np.float32) if part is None else part.reshape(count, int(np.prod(part.shape[1:])))
                for part, count in zip(parts, counts, strict=True)
            ]
            width, firsts = sum(b.shape[1] for b in blocks), np.cumsum([0, *(b.shape[1] for b in blocks)])
            parts = [
                np.pad(b, [(0, 0), (first, width - first - b.shape[1])])
                for b, first in zip(blocks, firsts, strict=False)
            ]
        model = next(part for part in parts if part is not None)
        blank = (
            None
            if not is_numeric(model)
            else -1
            if name in ("y", "label", "labels") and model.dtype.kind in "if"
            else 0
        )
        joined[name] = np.concatenate(
            [
                np.full((count, *model.shape[1:]), blank, model.dtype) if part is None else part
                for part, count in zip(parts, counts, strict=True)
            ]
        )
    return joined
