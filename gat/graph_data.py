"""A graph with all that came with it: what the loaders and converters return, and the models train on."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError
from gat.graph import Graph, to_host

_NODE_FIELDS = "features", "labels", "positions", "coordinates", "masks", "node_data"
_EDGE_FIELDS = "edge_features", "edge_weights", "relations", "edge_labels", "edge_masks", "edge_data"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GraphData:
    """A graph with its features, labels and masks, as arrays on the host. A field that it lacks is None or empty.

    A model's `fit`, `evaluate` and `predict` take it as it is. A missing label is NaN, or −1 among class numbers. For
    a model with several outputs, give the labels as a dictionary with an entry for each output.

    >>> data = GraphData(Graph.from_edges([[0, 1]], 2), edge_weights=[0.5], node_names=["a", "b"])
    >>> data.with_self_loops().edge_weights.tolist()
    [0.5, 1.0, 1.0]
    """

    graph: Graph
    features: Any = None  # (N, F): NumPy, or SciPy sparse
    labels: Any = None  # a row per node
    _: dataclasses.KW_ONLY
    masks: dict[str, Any] = dataclasses.field(default_factory=dict)  # "train", "validation", "test"
    edge_features: Any = None  # (E, D), in the order of `graph.edges`, like all per-edge arrays
    edge_weights: Any = None  # (E,)
    relations: Any = None  # (E,) integers
    relation_names: Sequence[Any] | None = None  # what each of those integers stands for
    node_names: Sequence[Any] | None = None  # node i is the source's `node_names[i]`; None if the source numbers them
    node_data: dict[str, Any] = dataclasses.field(default_factory=dict)  # all other attributes, by their own names
    edge_data: dict[str, Any] = dataclasses.field(default_factory=dict)
    graph_data: dict[str, Any] = dataclasses.field(default_factory=dict)
    positions: Any = None  # (N, K): positional encodings
    coordinates: Any = None  # (N, D): where each node lies in space
    graph_features: Any = None  # (F,): of the whole graph
    edge_labels: Any = None  # a row per edge
    edge_masks: dict[str, Any] = dataclasses.field(default_factory=dict)  # as `masks`, for those labels
    graph_labels: Any = None  # one number or one row, for the whole graph

    def __post_init__(self) -> None:
        if not isinstance(self.graph, Graph) or self.graph.num_nodes != self.graph.num_receivers:
            raise InputError("`graph` must come from `Graph.from_edges(edges, num_nodes)`, and not be bipartite.")
        for row, count, fields in (
            ("node", self.graph.num_nodes, _NODE_FIELDS),
            ("edge", self.graph.num_edges, _EDGE_FIELDS),
        ):
            for name in fields:
                object.__setattr__(self, name, _rows(name, getattr(self, name), count, row))
        if self.graph_features is not None:
            object.__setattr__(self, "graph_features", to_host(self.graph_features).reshape(-1))
        for name in ("node_names", "relation_names"):
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, names.tolist() if hasattr(names, "tolist") else list(names))
        if self.node_names is not None and len(self.node_names) != self.graph.num_nodes:
            raise InputError(f"`node_names` must name all {self.graph.num_nodes} nodes; got {len(self.node_names)}.")

    def with_self_loops(self) -> GraphData:
        """With the missing loops appended, and a row for each in every per-edge array.

        The loops have weight 1, a new relation named "self", no label, and zeros or None for all else.
        """
        graph = Graph.from_edges(self.graph.edges, self.graph.num_nodes, self_loops=True)
        added = graph.num_edges - self.graph.num_edges
        if not added:
            return self

        def extended(array: Any, value: Any = 0) -> Any:
            if array is None:
                return None
            value = None if array.dtype == object else "" if array.dtype.kind in "SU" else value
            return np.concatenate([array, np.full((added, *array.shape[1:]), value, array.dtype)])

        def unlabelled(labels: Any) -> Any:
            if labels is None or isinstance(labels, dict):
                return labels and {name: unlabelled(each) for name, each in labels.items()}
            return extended(labels, np.nan) if labels.dtype.kind == "f" else extended(labels.astype(np.int64), -1)

        relations, names = self.relations, self.relation_names
        if relations is not None:
            relations = extended(relations.astype(np.int32), len(names) if names else relations.max(initial=-1) + 1)
        return dataclasses.replace(
            self,
            graph=graph,
            edge_features=extended(self.edge_features),
            edge_weights=extended(self.edge_weights, 1),
            relations=relations,
            relation_names=names and [*names, "self"],
            edge_labels=unlabelled(self.edge_labels),
            edge_masks={name: extended(mask) for name, mask in self.edge_masks.items()},
            edge_data={name: extended(array) for name, array in self.edge_data.items()},
        )

    def __repr__(self) -> str:
        parts = [repr(self.graph)]
        for name, value in list(vars(self).items())[1:]:
            if getattr(value, "shape", ()):
                parts.append(f"{name}={value.shape}")
            elif value is not None and not isinstance(value, dict | list | tuple):
                parts.append(f"{name}={value}")
            elif value is not None and len(value):
                listed = list(value)
                parts.append(f"{name}={listed if len(listed) <= 8 else f'[{len(listed):,} in all]'}")
        return f"GraphData({', '.join(parts)})"


def _rows(name: str, array: Any, count: int, row: str) -> Any:
    if array is None:
        return None
    if isinstance(array, Mapping):
        return {key: _rows(key, each, count, row) for key, each in array.items()}
    array = array if scipy.sparse.issparse(array) else to_host(array)
    if array.shape[:1] != (count,):
        raise InputError(f"`{name}` must have a row for each of the {count} {row}s; got shape {array.shape}.")
    return array
