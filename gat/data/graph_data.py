"""A graph with all that came with it: what the loaders and converters return, and the models train on."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gat.data import by_type, reverse
from gat.data.blocks import with_one_hot_columns
from gat.data.gated import check_gates
from gat.data.graph import Graph, missing_loops, real_sizes, to_host, with_edges
from gat.data.loops import loop_features, loop_relation
from gat.data.rows import blank, checked_rows, rows_at, unlabelled
from gat.errors import InputError

PER_NODE = "features", "labels", "positions", "coordinates", "node_types", "masks", "node_data"
PER_EDGE = "edge_features", "edge_weights", "edge_gates", "relations", "edge_labels", "edge_masks", "edge_data"
NAMED_BY = {"relations": "relation_names", "node_types": "node_type_names"}  # the fields that number types


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GraphData:
    """A graph with its features, labels and masks, as arrays on the host. A field that it lacks is None or empty.

    A model's `fit`, `evaluate` and `predict` take it as it is. A missing label is NaN, or −1 among class numbers. For
    a model with several outputs, give the labels as a dictionary with an entry for each output. Rows are taken by
    position, whatever their index in pandas. A batch converted from another library keeps its graphs apart, and has a
    row of `graph_features` and of `graph_labels` for each.

    Attributes:
        graph: The `Graph`, with N nodes and E edges. Every array with a row for each edge follows `graph.edges`.
        features: (N, F) features of the nodes, as a NumPy array or a SciPy sparse matrix; or (N, T, F) signals.
        labels: A row for each node, to learn or to score.
        masks: (N,) booleans under the names "train", "validation" and "test", which say whose labels count.
        edge_features: (E, D) features of the edges.
        edge_weights: (E,) weights, which scale the messages.
        relations: (E,) integers that give each edge's type.
        relation_names: What each of those integers stands for.
        node_names: What the source calls each node, or None if it numbers them.
        node_data: Any other arrays with a row for each node, by their own names.
        edge_data: Any other arrays with a row for each edge.
        graph_data: Any other facts about the whole graph.
        positions: (N, K) positional encodings.
        coordinates: (N, D) places of the nodes in space.
        graph_features: (F,) features of the whole graph.
        edge_labels: A row for each edge, to learn or to score.
        edge_masks: (E,) booleans by name, as `masks` are for the nodes.
        graph_labels: One number or one row, to learn for the whole graph.
        node_types: (N,) integers that give each node's type.
        node_type_names: What each of those integers stands for.
        edge_gates: (E,) numbers from 0 to 1, which every model applies. A gate of 0 removes its edge.

    Examples:
        >>> data = GraphData(Graph.from_edges([[0, 1]], 2), edge_weights=[0.5], node_names=["a", "b"])
        >>> data.with_self_loops().edge_weights.tolist()
        [0.5, 1.0, 1.0]
    """

    graph: Graph
    features: Any = None
    labels: Any = None
    _: dataclasses.KW_ONLY
    masks: dict[str, Any] = dataclasses.field(default_factory=dict)
    edge_features: Any = None
    edge_weights: Any = None
    relations: Any = None
    relation_names: Sequence[Any] | None = None
    node_names: Sequence[Any] | None = None
    node_data: dict[str, Any] = dataclasses.field(default_factory=dict)
    edge_data: dict[str, Any] = dataclasses.field(default_factory=dict)
    graph_data: dict[str, Any] = dataclasses.field(default_factory=dict)
    positions: Any = None
    coordinates: Any = None
    graph_features: Any = None
    edge_labels: Any = None
    edge_masks: dict[str, Any] = dataclasses.field(default_factory=dict)
    graph_labels: Any = None
    node_types: Any = None
    node_type_names: Sequence[Any] | None = None
    edge_gates: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.graph, Graph) or self.graph.num_nodes != self.graph.num_receivers:
            raise InputError("`graph` must come from `Graph.from_edges(edges, num_nodes)`, and not be bipartite.")
        for row, count, fields in (("node", self.graph.num_nodes, PER_NODE), ("edge", self.graph.num_edges, PER_EDGE)):
            for name in fields:
                object.__setattr__(self, name, checked_rows(name, getattr(self, name), count, row))
        check_gates(self.edge_gates)
        if (count := self.graph.num_graphs) > 1:
            for name in ("graph_features", "graph_labels"):
                object.__setattr__(self, name, checked_rows(name, getattr(self, name), count, "graph"))
        if self.graph_features is not None:
            shape = (count, -1) if count > 1 else (-1,)
            object.__setattr__(self, "graph_features", to_host(self.graph_features).reshape(shape))
        for name in ("node_names", *NAMED_BY.values()):
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, names.tolist() if hasattr(names, "tolist") else list(names))
        if self.node_names is not None and len(self.node_names) != self.graph.num_nodes:
            raise InputError(f"`node_names` must name all {self.graph.num_nodes} nodes; got {len(self.node_names)}.")
        object.__setattr__(self, "node_types", by_type.checked_types(self.node_types, self.node_type_names))

    @classmethod
    def from_types(
        cls,
        nodes: Mapping[str, Any],
        edges: Mapping[tuple[str, str, str], Any],
        *,
        labels: Mapping[str, Any] | None = None,
        masks: Mapping[str, Mapping[str, Any]] | None = None,
        edge_features: Mapping[tuple[str, str, str], Any] | None = None,
        edge_weights: Mapping[tuple[str, str, str], Any] | None = None,
    ) -> GraphData:
        """Makes one graph from several types of node and of edge. Types, relations and rows follow the sorted names.

        Each type of node has columns of its own in `features`, so one linear map projects each type apart. The matrix
        is sparse where that is smaller. Messages follow the edges one way only: see `with_reverse_edges`.

        Args:
            nodes: For each type, its (n, width) features, dense or sparse; or its number of nodes if it has none.
            edges: For each (sender's type, relation, receiver's type), (E, 2) pairs numbered within those types.
            labels: By type of node. The other types get NaN, for "no label", so whole numbers become floats.
            masks: By name and then by type, as in `{"train": {"author": mask}}`. They are False for the other types.
            edge_features: By type of edge, with zeros for the others. If their widths differ, each has its own columns.
            edge_weights: By type of edge. The other edges weigh 1.

        Examples:
            >>> data = GraphData.from_types(
            ...     nodes={"paper": [[1.0], [2.0]], "author": 1},
            ...     edges={("author", "wrote", "paper"): [[0, 1]]},
            ...     labels={"author": [3]},
            ... )
            >>> data.graph.edges.tolist(), data.labels.tolist(), data.nodes_of("paper").tolist()
            ([[0, 2]], [3.0, nan, nan], [1, 2])
        """
        return cls(**by_type.joined_fields(nodes, edges, labels, masks, edge_features, edge_weights))

    def nodes_of(self, node_type: Any) -> np.ndarray:
        """Returns the rows of one type's nodes, in the source's order. A type without a name goes by its number."""
        if self.node_types is None:
            raise InputError("This graph has no `node_types`. Make one that has with `GraphData.from_types`.")
        names = self.node_type_names or range(int(self.node_types.max(initial=-1)) + 1)
        by_type.check_known("type of node", [node_type], names)
        return np.flatnonzero(self.node_types[: real_sizes(self.graph)[0]] == names.index(node_type))

    def with_identities(self, *node_types: Any) -> GraphData:
        """Appends a one-hot column to `features` for each node of these types, so that each learns a vector.

        By default they are the types whose features are absent or all zero; in a graph without types, all nodes. A
        model that is trained on these columns suits this graph alone.

        Examples:
            >>> GraphData.from_types({"paper": [[5.0]], "venue": 2}, {}).with_identities().features.tolist()
            [[5.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
        """
        nodes = np.arange(real_sizes(self.graph)[0])
        if node_types:
            nodes = np.unique(np.concatenate([self.nodes_of(each) for each in node_types]))
        elif self.node_types is not None and self.features is not None:
            nodes = nodes[~np.isin(self.node_types[nodes], self.node_types[self.features.nonzero()[0]])]
        if not len(nodes):
            return self
        return dataclasses.replace(self, features=with_one_hot_columns(self.features, nodes, self.graph.num_nodes))

    def with_reverse_edges(self, *relations: Any) -> GraphData:
        """Appends a reversed copy of each edge of these relations, under a new relation for each.

        The reverse of ("author", "wrote", "paper") is ("paper", "rev_wrote", "author"), and that of "cites" is
        "rev_cites". By default all relations are reversed but "self" and those that have such a partner already. The
        copies keep their features and weights, have no label, and lie in no mask. A batch loses any padded edges.

        Examples:
            >>> data = GraphData.from_types({"a": 1, "b": 1}, {("a", "to", "b"): [[0, 0]]}).with_reverse_edges()
            >>> data.graph.edges.tolist(), data.relation_names
            ([[0, 1], [1, 0]], [('a', 'to', 'b'), ('b', 'rev_to', 'a')])
        """
        if self.relations is None or self.relation_names is None:
            raise InputError("Reversed edges become relations of their own. Give `relations` and `relation_names`.")
        real = np.arange(real_sizes(self.graph)[1])
        names, numbers = reverse.new_relations(self.relations[real], self.relation_names, relations)
        copied = np.flatnonzero(numbers >= 0)
        rows = {name: rows_at(getattr(self, name), np.concatenate([real, copied])) for name in PER_EDGE}
        rows["relations"] = np.concatenate([self.relations[real].astype(np.int32), numbers[copied]])
        rows["edge_labels"] = unlabelled(rows_at(self.edge_labels, real), len(copied))
        rows["edge_masks"] = {name: blank(mask[real], len(copied)) for name, mask in self.edge_masks.items()}
        edges = to_host(self.graph.edges)
        edges = np.concatenate([edges[real], edges[copied, ::-1]])
        graph = with_edges(self.graph, edges)
        return dataclasses.replace(self, graph=graph, relation_names=names, **rows)

    def with_self_loops(
        self, *, fill_value: Any = 0, num_relations: int | None = None, replace: bool = False
    ) -> GraphData:
        """Appends the missing loops, and a row for each to every per-edge array.

        The loops have weight and gate 1, a new relation named "self", no label, and zeros or None for all else. A loop
        with a gate of 0 counts as missing. A batch keeps its graphs apart, and loses any padded edges.

        Args:
            fill_value: The loops' `edge_features`: a number, a row, or the "mean", "sum", "min", "max" or "mul" of
                those of the node's open incoming edges. PyG's attention layers take the "mean".
            num_relations: The number of relations in the whole dataset, which becomes the loops' relation. Relations
                without `relation_names` need it.
            replace: Drop the loops that the graph has, so that every node gets a new one, as in PyG's attention layers.
        """
        num_nodes, num_edges = real_sizes(self.graph)
        edges = to_host(self.graph.edges)[:num_edges]
        kept = np.flatnonzero(edges[:, 0] != edges[:, 1]) if replace else slice(num_edges)
        edges = edges[kept]
        gates = None if self.edge_gates is None else self.edge_gates[kept]
        loops = missing_loops(edges if gates is None else edges[gates > 0], num_nodes)
        if not len(loops) and len(edges) == self.graph.num_edges:
            return self

        rows = {name: rows_at(getattr(self, name), kept) for name in PER_EDGE}
        names = self.relation_names
        if rows["edge_features"] is not None:
            rows["edge_features"] = loop_features(rows["edge_features"], edges[:, 1], loops[:, 0], fill_value, gates)
        if rows["relations"] is not None:
            number = loop_relation(rows["relations"], names, num_relations)
            rows["relations"] = blank(rows["relations"].astype(np.int32), len(loops), number)
        if names and "self" not in names:
            names = [*names, "self"]
        rows |= {name: blank(rows[name], len(loops), 1) for name in ("edge_weights", "edge_gates")}
        rows["edge_labels"] = unlabelled(rows["edge_labels"], len(loops))
        for group in ("edge_masks", "edge_data"):
            rows[group] = {name: blank(array, len(loops)) for name, array in rows[group].items()}
        graph = with_edges(self.graph, np.concatenate([edges, loops]))
        return dataclasses.replace(self, graph=graph, relation_names=names, **rows)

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
