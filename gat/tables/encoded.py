"""Linked tables as a model's inputs, and the plan of that encoding, which a run folder keeps."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.tables import features
from gat.tables.choosing import Choice
from gat.tables.features import Feature
from gat.tables.linked import Layout, Linked
from gat.tables.repeats import first_listings
from gat.tables.texts import listed, quoted

MAX_EDGE_CATEGORIES = 32  # of a column. Edge features are dense, so they are kept narrow


@dataclasses.dataclass(frozen=True)
class Plan:
    layout: Layout
    node_features: list[list[Feature]]  # for each type of node
    edge_features: list[list[Feature]]  # for each edge table
    kind_names: list[str] | None  # the values of the --relation

    @classmethod
    def choose(cls, linked: Linked, choice: Choice) -> tuple["Plan", list[str]]:
        """The plan, and notes on it."""
        notes, of_nodes, of_edges = list[str](), [], []
        for nodes in linked.nodes:
            used, left_out = choice.features(nodes.rows, nodes.columns) if nodes.rows else ([], [])
            of_nodes.append(used)
            notes += features.describe(used, f" of {quoted(nodes.name)}" * (len(linked.nodes) > 1)) + left_out
        for edges in linked.edges:
            used, left_out = choice.features(edges.rows, edges.columns, most=MAX_EDGE_CATEGORIES)
            of_edges.append(used)
            notes += (
                features.describe(used, f" of {quoted(edges.name) if linked.edges[1:] else 'the edges'}") + left_out
            )
        return cls(linked.layout, of_nodes, of_edges, linked.edges[0].kind_names), notes

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Plan":
        """The inverse of `dataclasses.asdict`."""
        groups = [[[Feature(**each) for each in own] for own in saved[f"{of}_features"]] for of in ("node", "edge")]
        return cls(Layout(**saved["layout"]), groups[0], groups[1], saved["kind_names"])

    @property
    def columns(self) -> list[str]:
        return [each.column for own in (*self.node_features, *self.edge_features) for each in own]

    @property
    def relation_names(self) -> list[str] | None:
        """The first edge table's relations, and then one for each further table."""
        further = [f"table {number}" for number in range(2, len(self.edge_features) + 1)]
        return self.kind_names if not further else [*(self.kind_names or ["table 1"]), *further]

    def encode(self, linked: Linked, later: bool = False) -> "Encoded":
        """`later` tables, which the plan was not made from, get warnings where they are unlike those."""
        notes: list[str] = []

        def matrix(rows: Any, own: list[Feature], count: int) -> Any:
            if own and rows is None:
                names = listed([each.column for each in own])
                raise InputError(f"The model needs {names} from a node table. Name one with --nodes.")
            if not own or not count:
                return np.zeros((count, sum(len(each.names) for each in own)), np.float32)
            x, warnings = features.encode(rows, own, later)
            notes.extend(rows.notes() + warnings)
            return x

        of_nodes = [matrix(n.rows, own, len(n.ids)) for n, own in zip(linked.nodes, self.node_features, strict=True)]
        of_edges = [matrix(e.rows, own, len(e.pairs)) for e, own in zip(linked.edges, self.edge_features, strict=True)]
        row_features = as_dense(_side_by_side(of_edges))
        pairs = np.concatenate([each.pairs for each in linked.edges])
        x = _side_by_side(of_nodes)
        return Encoded(
            self, linked, x, pairs, row_features if row_features.shape[1] else None, self._kinds(linked), notes
        )

    def _kinds(self, linked: Linked) -> np.ndarray | None:
        """Each row's relation, numbered as in training."""
        first, *further = linked.edges
        if (first.kind_names is None) != (self.kind_names is None):
            raise InputError(
                f"The model was trained with{'out' * (self.kind_names is None)} a --relation. Do the same."
            )
        if self.relation_names is None:
            return None
        numbers = {name: number for number, name in enumerate(self.kind_names or [""])}
        if new := [name for name in first.kind_names or () if name not in numbers]:
            raise InputError(f"The model has not seen the relations {listed(new)}. Delete those edges, or train again.")
        own = np.array([numbers[name] for name in first.kind_names or [""]], np.int32)
        kinds = [np.zeros(len(first.pairs), np.int32) if first.kinds is None else own[first.kinds]]
        kinds += [np.full(len(each.pairs), len(numbers) + number, np.int32) for number, each in enumerate(further)]
        return np.concatenate(kinds)


@dataclasses.dataclass(frozen=True)
class Encoded:
    """A "row" is one of an edge table. They are numbered through all those tables, the first one's first."""

    plan: Plan
    linked: Linked
    x: Any  # (N, F), dense or sparse. Each type of node has its own columns, and there may be none
    pairs: np.ndarray  # (rows, 2), with −1 for an unknown end
    row_features: np.ndarray | None  # (rows, D)
    row_relations: np.ndarray | None  # (rows,)
    notes: list[str]

    @property
    def summary(self) -> list[str]:
        return self.linked.summary(self.row_features is None)

    def graph(self, kept: np.ndarray | None = None) -> GraphData:
        """The graph of the rows in the mask `kept`, or of all. `edge_data["row"]` says which row made each edge.

        Unless the graph is directed, a row gives an edge each way. Rows that repeat an edge count once, unless they
        have features.
        """
        usable = (self.pairs >= 0).all(axis=1)
        rows, directed = np.flatnonzero(usable if kept is None else usable & kept), self.plan.layout.directed
        edges, kinds = self.pairs[rows].astype(np.int32), self.row_relations
        if self.row_features is None:
            edges, firsts = first_listings(edges, directed, None if kinds is None else kinds[rows])
            rows = rows[firsts]
        elif not directed:
            is_link = edges[:, 0] != edges[:, 1]
            edges, rows = np.concatenate([edges, edges[is_link, ::-1]]), np.concatenate([rows, rows[is_link]])
        is_typed = len(self.linked.nodes) > 1
        return GraphData(
            Graph.from_edges(edges, self.x.shape[0]),
            self.x,
            edge_features=None if self.row_features is None else self.row_features[rows],
            relations=None if kinds is None else kinds[rows],
            relation_names=self.plan.relation_names,
            node_types=self.linked.node_types if is_typed else None,
            node_type_names=self.plan.layout.types if is_typed else None,
            edge_data={"row": rows},
        )

    def features_of(self, node_type: int) -> Any:
        """One type's rows and columns of `x`."""
        widths = [sum(len(each.names) for each in own) for own in self.plan.node_features]
        start = sum(widths[:node_type])
        return self.x[self.linked.span(node_type), start : start + widths[node_type]]


def as_dense(x: Any) -> np.ndarray:
    return x.toarray() if scipy.sparse.issparse(x) else x


def with_columns(x: Any, more: np.ndarray) -> Any:
    more = more.astype(np.float32)
    return scipy.sparse.hstack([x, more], "csr") if scipy.sparse.issparse(x) else np.hstack([x, more])


def _side_by_side(blocks: Sequence[Any]) -> Any:
    """Each block has rows and columns of its own."""
    if len(blocks) == 1:
        return blocks[0]
    matrix = scipy.sparse.block_diag([scipy.sparse.coo_array(each) for each in blocks], "csr", np.float32)
    return matrix if matrix.nnz < features.MAX_SPARSE_DENSITY * np.prod(matrix.shape) else matrix.toarray()
