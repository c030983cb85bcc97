"""A graph with all that came with it: what the converters and the table reader return."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError
from gat.graph import Graph, to_host


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GraphData:
    """Arrays on the host. A field that the source lacks is None or empty.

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

    def __post_init__(self) -> None:
        if not isinstance(self.graph, Graph) or self.graph.num_nodes != self.graph.num_receivers:
            raise InputError("`graph` must come from `Graph.from_edges(edges, num_nodes)`, and not be bipartite.")
        for row, count, fields, groups in (
            ("node", self.graph.num_nodes, ("features", "labels"), ("masks", "node_data")),
            ("edge", self.graph.num_edges, ("edge_features", "edge_weights", "relations"), ("edge_data",)),
        ):
            for name in fields:
                object.__setattr__(self, name, _rows(name, getattr(self, name), count, row))
            for name in groups:
                arrays = {key: _rows(key, array, count, row) for key, array in getattr(self, name).items()}
                object.__setattr__(self, name, arrays)
        for name in ("node_names", "relation_names"):
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, names.tolist() if hasattr(names, "tolist") else list(names))
        if self.node_names is not None and len(self.node_names) != self.graph.num_nodes:
            raise InputError(f"`node_names` must name all {self.graph.num_nodes} nodes; got {len(self.node_names)}.")

    def with_self_loops(self) -> GraphData:
        """With the missing loops appended, and a row for each in every per-edge array.

        The loops have weight 1, a new relation named "self", and zeros or None for all else.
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
            edge_data={name: extended(array) for name, array in self.edge_data.items()},
        )

    def __repr__(self) -> str:
        parts = [repr(self.graph)]
        for name, value in list(vars(self).items())[1:]:
            if hasattr(value, "shape"):
                parts.append(f"{name}={value.shape}")
            elif value is not None and len(value):
                listed = list(value)
                parts.append(f"{name}={listed if len(listed) <= 8 else f'[{len(listed):,} in all]'}")
        return f"GraphData({', '.join(parts)})"


def _rows(name: str, array: Any, count: int, row: str) -> Any:
    if array is None:
        return None
    array = array if scipy.sparse.issparse(array) else to_host(array)
    if array.shape[:1] != (count,):
        raise InputError(f"`{name}` must have a row for each of the {count} {row}s; got shape {array.shape}.")
    return array
