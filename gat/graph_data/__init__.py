"""A graph with all that came with it: what the loaders and converters return, and the models train on."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError, check_count
from gat.graph import Graph, missing_loops, num_graphs, real_sizes, to_host, with_graph_starts
from gat.graph_data.loops import blank, loop_features, unlabelled

PER_NODE = "features", "labels", "positions", "coordinates", "masks", "node_data"
PER_EDGE = "edge_features", "edge_weights", "relations", "edge_labels", "edge_masks", "edge_data"
_GROUPS = "masks", "node_data", "edge_masks", "edge_data"  # arrays by name, as in a dictionary or a data frame


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GraphData:
    """A graph with its features, labels and masks, as arrays on the host. A field that it lacks is None or empty.

    A model's `fit`, `evaluate` and `predict` take it as it is. A missing label is NaN, or −1 among class numbers. For
    a model with several outputs, give the labels as a dictionary with an entry for each output. Rows are taken by
    position, whatever their index in pandas. A batch converted from another library keeps its graphs apart, and has a
    row of `graph_features` and of `graph_labels` for each.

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
        for row, count, fields in (("node", self.graph.num_nodes, PER_NODE), ("edge", self.graph.num_edges, PER_EDGE)):
            for name in fields:
                object.__setattr__(self, name, checked_rows(name, getattr(self, name), count, row))
        if (count := num_graphs(self.graph)) > 1:
            for name in ("graph_features", "graph_labels"):
                object.__setattr__(self, name, checked_rows(name, getattr(self, name), count, "graph"))
        if self.graph_features is not None:
            shape = (count, -1) if count > 1 else (-1,)
            object.__setattr__(self, "graph_features", to_host(self.graph_features).reshape(shape))
        for name in ("node_names", "relation_names"):
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, names.tolist() if hasattr(names, "tolist") else list(names))
        if self.node_names is not None and len(self.node_names) != self.graph.num_nodes:
            raise InputError(f"`node_names` must name all {self.graph.num_nodes} nodes; got {len(self.node_names)}.")

    def with_self_loops(
        self, *, fill_value: Any = 0, num_relations: int | None = None, replace: bool = False
    ) -> GraphData:
        """With the missing loops appended, and a row for each in every per-edge array.

        The loops have weight 1, a new relation named "self", no label, and zeros or None for all else. A batch keeps
        its graphs apart, and loses any padded edges.

        Args:
            fill_value: The loops' `edge_features`: a number, a row, or the "mean", "sum", "min", "max" or "mul" of
                those of the node's incoming edges. PyG's attention layers take the "mean".
            num_relations: The number of relations in the whole dataset, which becomes the loops' relation. Relations
                without `relation_names` need it: else the loops take the number after this graph's highest, with a
                warning, and that may differ from graph to graph.
            replace: Drop the loops that the graph has, so that every node gets a new one, as in PyG's attention layers.
        """
        num_nodes, num_edges = real_sizes(self.graph)
        edges = to_host(self.graph.edges)[:num_edges]
        kept = np.flatnonzero(edges[:, 0] != edges[:, 1]) if replace else slice(num_edges)
        edges = edges[kept]
        loops = missing_loops(edges, num_nodes)
        if not len(loops) and len(edges) == self.graph.num_edges:
            return self

        rows = {name: rows_at(getattr(self, name), kept) for name in PER_EDGE}
        names = self.relation_names
        if rows["edge_features"] is not None:
            rows["edge_features"] = loop_features(rows["edge_features"], edges[:, 1], loops[:, 0], fill_value)
        if rows["relations"] is not None:
            number = _loop_relation(rows["relations"], names, num_relations)
            rows["relations"] = blank(rows["relations"].astype(np.int32), len(loops), number)
        rows["edge_weights"] = blank(rows["edge_weights"], len(loops), 1)
        rows["edge_labels"] = unlabelled(rows["edge_labels"], len(loops))
        for group in ("edge_masks", "edge_data"):
            rows[group] = {name: blank(array, len(loops)) for name, array in rows[group].items()}
        graph = with_graph_starts(np.concatenate([edges, loops]), self.graph.num_nodes, self.graph.graph_starts)
        return dataclasses.replace(self, graph=graph, relation_names=names and [*names, "self"], **rows)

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


def checked_rows(name: str, array: Any, count: int, row: str) -> Any:
    """A field's array, or arrays by name, on the host. This is where pandas loses its index, and position decides."""
    if array is None:
        return None
    if isinstance(array, Mapping) or (name in _GROUPS and hasattr(array, "items")):
        return {key: _array(key, each, count, row) for key, each in array.items()}
    return _array(name, array, count, row)


def _array(name: str, array: Any, count: int, row: str) -> Any:
    if array is None or isinstance(array, Mapping):
        return checked_rows("", array, count, row)
    array = array if scipy.sparse.issparse(array) else to_host(array)
    if array.shape[:1] != (count,):
        raise InputError(f"`{name}` must have a row for each of the {count} {row}s; got shape {array.shape}.")
    return array


def rows_at(field: Any, rows: Any) -> Any:
    """These rows of a checked field."""
    if field is None or isinstance(field, dict):
        return field and {name: rows_at(each, rows) for name, each in field.items()}
    return (field.tocsr() if scipy.sparse.issparse(field) else field)[rows]


def _loop_relation(relations: np.ndarray, names: Sequence[Any] | None, num_relations: int | None) -> int:
    least = int(relations.max()) + 1 if len(relations) else 0
    if num_relations is not None:
        check_count("num_relations", num_relations, least)
        if names and len(names) != num_relations:
            raise InputError(f"`num_relations` is {num_relations}, but there are {len(names)} names. Leave it out.")
        return num_relations
    if names and len(names) < least:
        raise InputError(f"There is a relation {least - 1}, but only {len(names)} `relation_names`. Name them all.")
    if not names:
        warnings.warn(
            "The relations have no names, so the loops take the number after this graph's highest, which may differ "
            "in another graph. Pass the dataset's count: `with_self_loops(num_relations=…)`.",
            stacklevel=3,
        )
    return len(names) if names else least
