"""Why a model made one prediction, and what its network attended to."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from gat import plots
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.plots.attention import Trace, entering, is_nearly_uniform, mean_attention
from gat.plots.reasons import reasons
from gat.predictor import columns as result_columns
from gat.predictor.inputs.base import Shares
from gat.predictor.objective import Prediction
from gat.runs import report
from gat.tables.targets import Target
from gat.tables.texts import quoted

ONE_LAYER = " That is the mean of all layers, and --layer shows one."
MAX_BARS = 30


class Listing(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Seen(NamedTuple):
    """A whole graph as the model saw it."""

    data: GraphData
    trace: Trace
    labels: Any = None  # to colour the nodes by
    label_name: str = ""


class Attended(NamedTuple):
    """What the first network attended to: as a table, in words, as a picture, and over the whole graph."""

    edges: pa.Table
    lines: Sequence[str | Listing]
    draw: Callable[[], Figure]
    whole: Callable[[], Seen]


class Reasons(NamedTuple):
    """The shares in one prediction, with all that is needed to show them."""

    shares: Shares
    title: str
    unit: str  # what the shares add to
    names: Sequence[str]  # of the nodes
    ids_of: Callable[[np.ndarray], pa.Array]
    top: int
    data: GraphData | None = None  # of a whole graph, all of whose nodes are listed
    types_of: Callable[[np.ndarray], pa.Array] | None = None  # where there are several types of node

    def columns(self) -> pa.Table:
        ranked = sorted(self.shares.columns.items(), key=lambda each: -abs(each[1]))
        return pa.table({"column": [name for name, _ in ranked], "contribution": [value for _, value in ranked]})

    def nodes(self) -> pa.Table:
        types = {"type": self.types_of(self._ranked)} if self.types_of else {}
        return pa.table(types | {"id": self.ids_of(self._ranked), "contribution": self.shares.nodes[self._ranked]})

    def lines(self) -> list[str | Listing]:
        columns = [(each["column"], each["contribution"]) for each in self.columns().to_pylist()[: self.top]]
        nodes = [(self.names[node], self.shares.nodes[node]) for node in self._ranked[: self.top].tolist()]
        kind = "atom" if self.data is not None and "smiles" in self.data.graph_data else "node"
        return [
            f"What was added to {self.unit}, against blank inputs:",
            *(
                Listing([name, "added"], [[text, f"{value:+.3g}"] for text, value in rows])
                for name, rows in (("column", columns), (kind, nodes))
            ),
            "What the network attended to, which is no measure of cause:",
        ]

    def figure(self) -> Figure:
        shown = np.arange(len(self.names)) if self.data is not None else self._ranked[: self.top]
        names, values = [self.names[node] for node in shown.tolist()], self.shares.nodes[shown]
        return reasons(self.shares.columns, names, values, self.title, self.unit, min(self.top, MAX_BARS), self.data)

    @property
    def _ranked(self) -> np.ndarray:
        values = self.shares.nodes
        listed = np.flatnonzero(values) if self.data is None else np.arange(len(values))
        return listed[np.argsort(-np.abs(values[listed]), kind="stable")]


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """A prediction, what the served model owes it to, and what the network attended to. Printing it gives the largest.

    A contribution is what was added to the amount, to the predicted class's probability, or to a link's logit, against
    blank inputs. `columns` divide the whole change. `nodes` divide the part that comes from nodes, which leaves out the
    columns of an edge or a graph itself. Attention only says how a layer mixes a node's neighbours.

    Attributes:
        prediction: One row, with the columns of `predict`.
        columns: Each `column` and its `contribution`, the largest first. A name in brackets is a group of features that
            come from the graph.
        nodes: The `id` and the `contribution` of the node itself and of those around it, or of each atom. With
            several types of node, the `type` is there too.
        edges: The `source`, `target` and `attention` of each edge into the node or the two ends, or of a whole graph.
    """

    prediction: Any
    columns: Any
    nodes: Any
    edges: Any
    _lines: Sequence[str | Listing]
    _reasons: Reasons | None
    _draw: Callable[[], Figure]
    _whole: Callable[[], Seen]

    @classmethod
    def of(
        cls, prediction: pa.Table, opening: Sequence[str], reasons: Reasons | None, attended: Attended
    ) -> "Explanation":
        """There are no `reasons` for a node of a type that has no label."""
        tables = (reasons.columns(), reasons.nodes()) if reasons else (pa.table({}), pa.table({}))
        lines = [*opening, *(reasons.lines() if reasons else ()), *attended.lines]
        return cls(prediction, *tables, attended.edges, lines, reasons, attended.draw, attended.whole)

    def reasons_figure(self) -> Figure:
        """Draws the largest contributions of the columns, beside those of the nodes or the molecule's atoms."""
        if self._reasons is None:
            raise InputError("This node's type has no label, so there is no prediction to give reasons for.")
        return self._reasons.figure()

    def figure(self) -> Figure:
        """Draws the attention in the node's neighbourhood, in the pair's, or in the molecule or graph."""
        return self._draw()

    def entropy_figure(self) -> Figure:
        """Draws how evenly each head attends, over the whole graph."""
        seen = self._whole()
        return plots.attention_entropy(seen.data.graph, seen.trace.attention)

    def embeddings_figure(self) -> Figure:
        """Draws all nodes' embeddings."""
        seen = self._whole()
        return plots.embeddings(seen.trace.embeddings[-1], seen.labels, label_name=seen.label_name)

    def __repr__(self) -> str:
        return "\n".join(
            report.printable(each) if isinstance(each, str) else report.rendered(report.listing_table(*each))
            for each in self._lines
        )


@dataclasses.dataclass(frozen=True)
class Attention:
    """The attention on one graph's edges, in one layer or as the mean of all."""

    data: GraphData
    layers: Any  # as `gat.plots` takes them
    names: Sequence[str]  # of the nodes

    @classmethod
    def of(cls, data: GraphData, trace: Trace, layer: int | None, names: Sequence[str]) -> "Attention":
        if layer is not None and not 1 <= layer <= len(trace.attention):
            raise InputError(f"--layer must be from 1 to {len(trace.attention)}; got {layer}.")
        return cls(data, trace.attention[layer - 1] if layer else trace.attention, names)

    @property
    def is_mean_of_layers(self) -> bool:
        return isinstance(self.layers, list) and len(self.layers) > 1

    def by_edge(self) -> tuple[np.ndarray, np.ndarray]:
        return mean_attention(self.data.graph, self.layers)

    def table(self, rows: np.ndarray, ids_of: Callable[[np.ndarray], pa.Array]) -> pa.Table:
        edges, weights = self.by_edge()
        found = {"source": ids_of(edges[rows, 0]), "target": ids_of(edges[rows, 1]), "attention": weights[rows]}
        if self.data.relation_names is not None:
            found["relation"] = pa.array(self.data.relation_names).take(np.asarray(self.data.relations)[rows])
        return pa.table(found)

    def into(self, node: int) -> np.ndarray:
        """Returns the rows of the edges into a node, the strongest first."""
        return entering(*self.by_edge(), node)

    def describe(self, node: int, top: int, title: str, about: Callable[[int], str]) -> list[str | Listing]:
        """Lists the strongest edges into a node, with a further column `about` each sender."""
        (edges, weights), rows, name = self.by_edge(), self.into(node), self.names[node]
        if not len(rows):
            return [f"No edge enters {name}, so the model has only that node's own features."]
        lines: list[str | Listing] = []
        if is_nearly_uniform(weights[rows]):
            hint = ONE_LAYER if self.is_mean_of_layers else ""
            lines.append(
                f"Attention is nearly uniform over the {len(rows):,} edges into {name}: none stands out.{hint}"
            )
            rows = np.sort(rows)
        relations, listing = self.data.relation_names, Listing(["edge from", "attention", title], [])
        if relations is not None:
            listing.header.append("relation")
        for edge in rows[:top]:
            sender = int(edges[edge, 0])
            cells = [
                f"{name} (itself)" if sender == node else self.names[sender],
                f"{weights[edge]:.3f}",
                about(sender),
            ]
            listing.rows.append(cells if relations is None else [*cells, str(relations[self.data.relations[edge]])])
        return [*lines, listing]


def predicted(name: str, prediction: Prediction, targets: Sequence[Target]) -> list[str]:
    """Returns a sentence for each label, on the prediction's first row."""
    lines = []
    for target, value, chances in zip(targets, prediction.values[0], prediction.probabilities, strict=True):
        sure = f" (confidence {chances[0, int(value)]:.2f})" if target.classes else ""
        lines.append(f"{name}: {target.column} is predicted as {result_columns.as_text(value, target)}{sure}.")
    return lines


def unit_of(prediction: Prediction, targets: Sequence[Target], number: int) -> str:
    """Returns what the contributions to one label of the prediction's first row add to."""
    target = targets[number]
    if target.classes:
        return f"the probability of {quoted(target.classes[int(prediction.values[0, number])])}"
    return quoted(target.column)
