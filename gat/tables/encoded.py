"""Linked tables as a model's inputs, and the plan of that encoding, which a run folder keeps."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.tables import encoder, features
from gat.tables.choosing import Choice
from gat.tables.features import Feature, Limits, width_of
from gat.tables.linked import Layout, Linked, NodeSet
from gat.tables.meaning import Interpreter
from gat.tables.repeats import first_listings, merged_graph
from gat.tables.shifts import Shifts
from gat.tables.texts import listed, quoted
from gat.tables.timeline import Timeline, times_of

OF_NODES, OF_EDGES = (
    Limits(words=features.MAX_WORDS),
    Limits(32, 32),
)  # edge features are dense, so they are kept narrow


class Training(NamedTuple):
    """Masks of the rows that an encoding is learned from."""

    nodes: list[np.ndarray]  # for each type of node
    edges: list[np.ndarray]  # for each edge table

    @classmethod
    def on_all(cls, linked: Linked) -> Self:
        nodes = [np.ones(len(each.ids), bool) for each in linked.nodes]
        return cls(nodes, [np.ones(len(each.pairs), bool) for each in linked.edges])


@dataclasses.dataclass(frozen=True)
class Plan:
    layout: Layout
    node_features: list[list[Feature]]  # for each type of node
    edge_features: list[list[Feature]]  # for each edge table
    kind_names: list[str] | None  # the values of the --relation
    timeline: Timeline | None = None
    sparse: bool | None = None  # the form of the nodes' features. None leaves it to each graph's share of zeros

    @classmethod
    def choose(
        cls, linked: Linked, choice: Choice, training: Training, timeline: Timeline | None = None
    ) -> tuple[Self, list[str]]:
        """Returns the plan, and notes on the columns that it leaves out."""
        notes, of_nodes, of_edges = list[str](), [], []
        for nodes, mask in zip(linked.nodes, training.nodes, strict=True):
            used, left_out = choice.features(nodes.rows, nodes.columns, mask, OF_NODES) if nodes.rows else ([], [])
            of_nodes.append(used)
            notes += left_out
        for edges, mask in zip(linked.edges, training.edges, strict=True):
            used, left_out = choice.features(edges.rows, edges.columns, mask, OF_EDGES)
            of_edges.append(used)
            notes += left_out
        return cls(linked.layout, of_nodes, of_edges, linked.edges[0].kind_names, timeline), notes

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        nodes, edges = (
            [[Feature(**each) for each in own] for own in saved[f"{of}_features"]] for of in ("node", "edge")
        )
        timeline = saved["timeline"] and Timeline.from_dict(saved["timeline"])
        return cls(Layout(**saved["layout"]), nodes, edges, saved["kind_names"], timeline, saved["sparse"])

    @property
    def columns(self) -> list[str]:
        return [each.column for each in (*self.of_nodes, *self.of_edges)]

    @property
    def of_nodes(self) -> list[Feature]:
        """The features of all types of node, in the order of their encoded columns."""
        return [each for own in self.node_features for each in own]

    @property
    def of_edges(self) -> list[Feature]:
        """The features of all edge tables, likewise."""
        return [each for own in self.edge_features for each in own]

    @property
    def relation_names(self) -> list[str] | None:
        """The first edge table's relations, and then one for each further table."""
        further = [f"table {number}" for number in range(2, len(self.edge_features) + 1)]
        return self.kind_names if not further else [*(self.kind_names or ["table 1"]), *further]

    @property
    def node_header(self) -> list[str]:
        """Names that a later node table must have, which help to tell its header from a title."""
        return [each.column for each in self.node_features[0]] if len(self.node_features) == 1 else []

    def describe(self, linked: Linked) -> list[str]:
        notes = []
        for nodes, own in zip(linked.nodes, self.node_features, strict=True):
            notes += features.describe(own, f" of {quoted(nodes.name)}" if linked.nodes[1:] else "")
        for edges, own in zip(linked.edges, self.edge_features, strict=True):
            notes += features.describe(own, f" of {quoted(edges.name) if linked.edges[1:] else 'the edges'}")
        return notes

    def encode(self, linked: Linked, shifts: Shifts | None = None, earlier: Sequence[NodeSet] = ()) -> "Encoded":
        """Later tables, which the plan was not made from, come with `shifts` to check their columns.

        If the tables add to `earlier` nodes, the arrays over nodes have a row for each new one alone.
        """
        notes: list[str] = []

        def matrix(rows: Interpreter | None, own: list[Feature], count: int) -> Any:
            if not own or not count:
                return np.zeros((count, width_of(own)), np.float32)
            if rows is None:
                names = listed([each.column for each in own])
                raise InputError(f"The model needs {names} from a node table. Name one with --nodes.")
            x = encoder.encode(rows, own, shifts)
            notes.extend(rows.notes())
            return x

        held = [len(each.ids) for each in earlier] or [0] * len(linked.nodes)
        counts = [len(each.ids) - before for each, before in zip(linked.nodes, held, strict=True)]
        sizes = [len(each.pairs) for each in linked.edges]
        x = _side_by_side([*map(matrix, [each.rows for each in linked.nodes], self.node_features, counts)])
        of_rows = _side_by_side([*map(matrix, [each.rows for each in linked.edges], self.edge_features, sizes)])
        return Encoded(
            plan=self,
            linked=linked,
            x=x if self.sparse is None else encoder.in_form(x, self.sparse),
            pairs=np.concatenate([each.pairs for each in linked.edges]) if sizes[1:] else linked.edges[0].pairs,
            table_sizes=sizes,
            row_features=encoder.as_dense(of_rows) if of_rows.shape[1] else None,
            row_relations=self._kinds(linked),
            node_times=self.timeline and times_of(linked.nodes, self.timeline.nodes, counts),
            row_times=self.timeline and times_of(linked.edges, self.timeline.edges, sizes),
            notes=notes,
        )

    def _kinds(self, linked: Linked) -> np.ndarray | None:
        """Returns each row's relation, numbered as in training."""
        first, *further = linked.edges
        if len(first.pairs) and (first.kind_names is None) != (self.kind_names is None):
            how = "without" if self.kind_names is None else "with"
            raise InputError(f"The model was trained {how} a --relation. Do the same.")
        if self.relation_names is None:
            return None
        names, kinds = self.kind_names or [""], np.zeros(len(first.pairs), np.int32)
        if first.kind_names and first.kinds is not None:
            own = encoder.positions_among(names, first.kind_names)
            if new := [name for name, number in zip(first.kind_names, own, strict=True) if number < 0]:
                raise InputError(
                    f"The model has not seen the relations {listed(new)}. Delete those edges, or train again."
                )
            kinds = own[first.kinds]
        others = [np.full(len(each.pairs), len(names) + number, np.int32) for number, each in enumerate(further)]
        return np.concatenate([kinds, *others])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoded:
    """A "row" is one of an edge table. They are numbered through all those tables, the first one's first."""

    plan: Plan
    linked: Linked
    x: Any  # (N, F), dense or sparse. Each type of node has its own columns, and there may be none
    pairs: np.ndarray  # (rows, 2), with −1 for an unknown end
    table_sizes: list[int]  # the rows of each edge table
    row_features: np.ndarray | None  # (rows, D)
    row_relations: np.ndarray | None  # (rows,)
    node_times: Any  # (N,), or None unless the split is by time
    row_times: Any  # (rows,), likewise
    notes: list[str]

    @property
    def summary(self) -> list[str]:
        return self.linked.summary(self.row_features is None)

    @property
    def known(self) -> np.ndarray:
        """A mask of the rows whose ends are both nodes."""
        return (self.pairs[:, 0] >= 0) & (self.pairs[:, 1] >= 0)

    def with_form_of(self, training: Training) -> Self:
        """Returns a copy whose plan keeps the nodes' features sparse or dense, as suits the training rows."""
        sparse = encoder.is_mostly_zeros(self.x[np.concatenate(training.nodes)])
        plan = dataclasses.replace(self.plan, sparse=sparse)
        return dataclasses.replace(self, plan=plan, x=encoder.in_form(self.x, sparse))

    def graph_of(self, rows: np.ndarray, edges: np.ndarray | None = None) -> GraphData:
        """Returns the graph with an edge for each of these rows, which is the row's own unless `edges` are given."""
        return self._with_nodes(
            Graph.from_edges(self.pairs[rows] if edges is None else edges, self.x.shape[0]),
            edge_features=None if self.row_features is None else self.row_features[rows],
            relations=None if self.row_relations is None else self.row_relations[rows],
        )

    def _with_nodes(self, graph: Graph, **of_edges: Any) -> GraphData:
        is_typed = len(self.linked.nodes) > 1
        return GraphData(
            graph,
            self.x,
            **of_edges,
            relation_names=self.plan.relation_names,
            node_types=self.linked.node_types if is_typed else None,
            node_type_names=self.plan.layout.types if is_typed else None,
        )

    def messages(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the edges that carry messages between nodes, as the rows that made them and their two ends.

        Unless the graph is directed, a row gives an edge each way. Rows that repeat an edge count once, unless they
        have features. With times, a node hears only of nodes and edges that are no later than itself. That holds at
        every hop, so nothing later reaches it by way of other nodes.
        """
        rows, directed = np.flatnonzero(self.known), self.plan.layout.directed
        if self.row_times is not None and self.row_features is None:  # of repeats, the earliest counts
            rows = rows[np.argsort(self.row_times[rows], kind="stable")]
        edges, kinds = self.pairs[rows].astype(np.int32), self.row_relations
        if not directed and (self.row_features is not None or self.row_times is not None):
            is_link = edges[:, 0] != edges[:, 1]
            edges, rows = np.concatenate([edges, edges[is_link, ::-1]]), np.concatenate([rows, rows[is_link]])
            directed = True
        if self.row_times is not None:
            kept = np.maximum(self.node_times[edges[:, 0]], self.row_times[rows]) <= self.node_times[edges[:, 1]]
            edges, rows = edges[kept], rows[kept]
        if self.row_features is None:
            edges, firsts = first_listings(edges, directed, None if kinds is None else kinds[rows])
            rows = rows[firsts]
        return rows, edges

    def graph(self) -> GraphData:
        """Returns the graph of `messages`."""
        if not self.has_bare_edges:
            return self.graph_of(*self.messages())
        pairs = self.pairs if self.pairs.min(initial=0) >= 0 else self.pairs[self.known]
        return self._with_nodes(merged_graph(pairs, self.x.shape[0], self.plan.layout.directed))

    @property
    def has_bare_edges(self) -> bool:
        """Whether nothing tells a row from one that repeats it, so that repeats can be merged the quick way."""
        return all(each is None for each in (self.row_features, self.row_relations, self.row_times))

    def features_of(self, node_type: int) -> Any:
        """Returns one type's rows and columns of `x`."""
        widths = [width_of(own) for own in self.plan.node_features]
        start = sum(widths[:node_type])
        return self.x[self.linked.span(node_type), start : start + widths[node_type]]

    def extended(self, more: "Encoded") -> Self:
        """Returns these tables with the rows of `more` after their own. That was encoded with these nodes `earlier`."""
        sets = [old._replace(ids=new.ids) for old, new in zip(self.linked.nodes, more.linked.nodes, strict=True)]
        added = [len(new.ids) - len(old.ids) for old, new in zip(self.linked.nodes, sets, strict=True)]
        types = np.concatenate([self.linked.node_types, np.repeat(np.arange(len(sets)), added)])
        tables = np.concatenate([np.repeat(np.arange(len(e.table_sizes)), e.table_sizes) for e in (self, more)])
        node_order, row_order = np.argsort(types, kind="stable"), np.argsort(tables, kind="stable")
        renumbered = np.append(np.argsort(node_order), -1).astype(np.int32)

        def joined(name: str, order: np.ndarray) -> Any:
            own = getattr(self, name)
            return None if own is None else np.concatenate([own, getattr(more, name)])[order]

        return dataclasses.replace(
            self,
            linked=dataclasses.replace(more.linked, nodes=sets),
            x=encoder.with_rows(self.x, more.x)[node_order],
            pairs=np.concatenate([renumbered[self.pairs], more.pairs])[row_order],
            table_sizes=np.add(self.table_sizes, more.table_sizes).tolist(),
            row_features=joined("row_features", row_order),
            row_relations=joined("row_relations", row_order),
            node_times=joined("node_times", node_order),
            row_times=joined("row_times", row_order),
            notes=more.notes,
        )


def _side_by_side(blocks: Sequence[Any]) -> Any:
    """Each block has rows and columns of its own."""
    if len(blocks) == 1:
        return blocks[0]
    matrix = scipy.sparse.block_diag([scipy.sparse.coo_array(each) for each in blocks], "csr", np.float32)
    return encoder.in_form(matrix, encoder.is_mostly_zeros(matrix))
