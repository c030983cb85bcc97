"""Many graphs whose nodes and edges are in tables."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.predictor import columns
from gat.predictor.inputs.blanks import widened
from gat.predictor.inputs.nodes import NodeGraph, Structure
from gat.predictor.inputs.whole_graphs import GraphInputs
from gat.predictor.settings import flat
from gat.tables import encoder
from gat.tables.encoded import Plan
from gat.tables.features import Feature, columns_of, usual_row
from gat.tables.linked import Layout
from gat.tables.many_graphs import ManyGraphs, join_graphs
from gat.tables.shifts import Shifts
from gat.tables.texts import listed

SIZE = "(size of the graph)"


def read_graphs(flags: Any, graph_id: str, directed: bool, wanted: Sequence[str], usual: Layout | None) -> ManyGraphs:
    """Joins the three tables that the flags name."""
    edges, nodes = flat(flags.edges), flat(flags.nodes)
    if edges[1:] or nodes[1:]:
        raise InputError("--graphs takes one table of --edges and one of --nodes. Put the others' rows into those.")
    node_table = nodes[0] if nodes else None
    return join_graphs(flags.graphs, graph_id, node_table, edges[0], flags.reading, directed, wanted, usual)


def names_of(many: ManyGraphs) -> pa.Table:
    return pa.table({"id": columns.typed(many.key.cells, [many.key])})


class Union:
    """All the graphs as one, encoded. `own` are the features in the table of graphs."""

    def __init__(self, many: ManyGraphs, plan: Plan, own: Sequence[Feature], shifts: Shifts | None = None) -> None:
        encoded = plan.encode(many.linked, shifts)
        self.many, self.whole = many, NodeGraph(dataclasses.replace(encoded, x=encoded.x[many.node_rows]))
        self.edge_owners, count = many.owners[self.whole.data.graph.edges[:, 0]], len(many.rows.table)
        sizes = np.stack([np.bincount(each, minlength=count) for each in (many.owners, self.edge_owners)], axis=1)
        self.sizes = np.hstack([sizes, np.log1p(sizes)])
        self.own = own
        self.graph_sources = [*columns_of(own), *[SIZE] * self.sizes.shape[1]]
        self.own_x = encoder.as_dense(encoder.encode(many.rows, own, shifts))
        self.summary, self.notes = encoded.summary, [*encoded.notes, *many.rows.notes()]
        if empty := many.key.cells.filter(sizes[:, 0] == 0).to_pylist():
            self.summary = [*self.summary, f"Graphs without a node are left out: {listed(empty)}."]

    def inputs(self, scalings: Mapping[str, Structure]) -> GraphInputs:
        """`scalings` are those of the "nodes" and of the "graphs"."""
        of_graphs, whole = scalings["graphs"].added_to(self.own_x, self.sizes), self.whole
        sources = {"features": whole.node_sources, "edge_features": whole.edge_sources}
        graphs = self.many.separate(whole.inputs(scalings["nodes"]), of_graphs)
        inputs = GraphInputs(graphs, sources | {"graph_features": self.graph_sources}, self.own)
        inputs.plan, inputs.typical = whole.encoded.plan, widened(usual_row(self.own)[None], of_graphs.shape[1])
        return inputs
