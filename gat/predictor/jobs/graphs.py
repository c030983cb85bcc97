"""A label for each of many graphs, whose nodes and edges are in tables."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse

from gat.encodings import structure
from gat.errors import InputError
from gat.predictor import applying, node_inputs, stored, whole_graphs_applied
from gat.predictor.explain import tidied
from gat.predictor.job import Trial
from gat.predictor.node_inputs import Structure
from gat.predictor.settings import Settings, flat
from gat.predictor.whole_graphs import Graphs, WholeGraphJob
from gat.tables import features, giveaways, targets
from gat.tables.choosing import Choice, named_columns
from gat.tables.encoded import Encoded, Plan, as_dense
from gat.tables.many_graphs import ManyGraphs, join_graphs
from gat.tables.splits import Splitter
from gat.tables.texts import listed, quoted


def read(settings: Settings) -> "GraphsJob":
    return GraphsJob(settings)


class GraphsJob(WholeGraphJob):
    rows, baseline_name = "graphs", "linear model on counts"

    def __init__(self, settings: Any) -> None:
        if not settings.graph_id:
            raise InputError("Name the column that says which graph a row belongs to, with --graph-id.")
        label = flat(settings.label)
        many = _join(settings, settings.graph_id, settings.reading, settings.directed, label)
        rows, self.graph_id, self.names = many.rows, many.graph_id, {"id": many.key.cells.to_pylist()}
        if many.key in (columns := named_columns(rows.table, label, "--label")):
            raise InputError(f"Column {quoted(many.key.name)} holds the graphs' ids, so it cannot be the --label.")
        self.targets, self.labels, label_notes = targets.read_all(rows, columns, settings.label_kind)
        self.splitter = Splitter.read(rows, settings.splitting.split, settings.splitting.time)

        reserved = [*columns, *filter(None, [self.splitter.column])]
        choice = Choice.of([rows.table, *many.linked.tables], settings.chosen_features, flat(settings.ignore), reserved)
        self.plan, plan_notes = Plan.choose(many.linked, choice)
        self.features, left_out = choice.features(rows, [each for each in rows.table.columns if each is not many.key])
        self.feature_columns = [*(each.column for each in self.features), *self.plan.columns]
        inputs = _Inputs(many, self.plan, self.features, later=False)
        self.scalings = {"nodes": Structure.of(inputs.counts), "graphs": Structure.of(inputs.sizes)}
        self.graphs = inputs.graphs(self.scalings)
        self.unlabel_rows_without_a_graph()

        self.notes = [*inputs.summary, *label_notes, *plan_notes, *features.describe(self.features, " of the graphs")]
        self.notes += [*left_out, "Structural features: degrees, triangles, and each graph's size.", *inputs.notes]
        of_nodes, of_edges = _totals(inputs.x, many.owners, len(self.graphs)), inputs.edge_totals()
        described = [
            (inputs.own_x, self.features),
            (of_nodes[1], self.plan.node_features[0]),
            (of_edges[1], self.plan.edge_features[0]),
        ]
        for x, own in described:  # a graph's label is often copied into the rows of its nodes
            self.notes += giveaways.warnings(x, own, self.labels, self.targets)
        of_structure = _totals(inputs.counts, many.owners, len(self.graphs))
        self.baseline_x = _scaled([*of_nodes, *of_edges, *of_structure, inputs.sizes, inputs.own_x])

    def predictor(self, first: Trial) -> dict[str, Any]:
        return super().predictor(first) | {
            "graph_id": self.graph_id,
            "plan": dataclasses.asdict(self.plan),
            "features": [dataclasses.asdict(each) for each in self.features],
            "structure": {name: dataclasses.asdict(each) for name, each in self.scalings.items()},
        }


def predict(flags: Any, saved: dict[str, Any]) -> applying.Output:
    ids, graphs = _read_again(flags, saved)
    return whole_graphs_applied.predict(flags, saved, {"id": ids}, graphs)


def explain(flags: Any, saved: dict[str, Any]) -> None:
    ids, graphs = _read_again(flags, saved)
    if (name := tidied(flags.graph)) not in ids:
        raise InputError(f"No graph has the id {quoted(name)}. The ids are {listed(ids, 3)}.")
    if (data := graphs[ids.index(name)]) is None:
        raise InputError(f"Graph {quoted(name)} has no node, so there is nothing to explain.")
    whole_graphs_applied.explain(flags, saved, f"Graph {quoted(name)}", data)


class _Inputs:
    """All the graphs as one, before the structural features are scaled."""

    def __init__(self, many: ManyGraphs, plan: Plan, own: list[features.Feature], later: bool) -> None:
        encoded: Encoded = plan.encode(many.linked, later)
        self.many, self.x, count = many, encoded.x[many.node_rows], len(many.rows.table)
        self.union = dataclasses.replace(encoded, x=self.x).graph()
        edges = self.union.graph.edges
        self.counts = structure.local_counts(edges, len(many.owners), plan.layout.directed)
        sizes = np.stack([np.bincount(each, minlength=count) for each in (many.owners, many.owners[edges[:, 0]])], 1)
        self.sizes = np.hstack([sizes, np.log1p(sizes)])
        own_x, warnings = features.encode(many.rows, own, later)
        self.own_x, self.notes = as_dense(own_x), [*encoded.notes, *many.rows.notes(), *warnings]
        empty = many.key.cells.filter(sizes[:, 0] == 0).to_pylist()
        self.summary = [*encoded.summary, *[f"Graphs without a node are left out: {listed(empty)}."] * bool(empty)]

    def graphs(self, scalings: dict[str, Structure]) -> Graphs:
        union = node_inputs.for_network(self.union, scalings["nodes"].added_to(self.x, self.counts))
        return self.many.separate(union, scalings["graphs"].added_to(self.own_x, self.sizes))

    def edge_totals(self) -> tuple[Any, Any]:
        union = node_inputs.for_network(self.union, self.x)
        x = np.zeros((union.graph.num_edges, 0)) if union.edge_features is None else union.edge_features
        return _totals(x, self.many.owners[union.graph.senders], len(self.sizes))


def _join(flags: Any, graph_id: str, *more: Any) -> ManyGraphs:
    edges, nodes = flat(flags.edges), flat(flags.nodes)
    if edges[1:] or nodes[1:]:
        raise InputError("--graphs takes one table of --edges and one of --nodes. Put the others' rows into those.")
    return join_graphs(flags.graphs, graph_id, nodes[0] if nodes else None, edges[0], *more)


def _read_again(flags: Any, saved: dict[str, Any]) -> tuple[list[str], Graphs]:
    if not flags.graphs:
        raise InputError(
            f"{flags.folder} was trained with --graphs. Name the table of the graphs to predict with that."
        )
    with stored.reading_manifest(flags.folder):
        plan, own = Plan.from_dict(saved["plan"]), [features.Feature(**each) for each in saved["features"]]
        scalings = {name: Structure(**saved["structure"][name]) for name in ("nodes", "graphs")}
        graph_id = flags.graph_id or saved["graph_id"]
    many = _join(flags, graph_id, flags.tables, plan.layout.directed, [each.column for each in own], plan.layout)
    inputs = _Inputs(many, plan, own, later=True)
    applying.note([*inputs.summary, *inputs.notes])
    return many.key.cells.to_pylist(), inputs.graphs(scalings)


def _totals(x: Any, owners: np.ndarray, count: int) -> tuple[Any, Any]:
    """The sum and the mean of each graph's rows."""
    shares = 1 / np.bincount(owners, minlength=count)[owners]
    places, shape = (owners, np.arange(len(owners))), (count, len(owners))
    return tuple(scipy.sparse.csr_array((each, places), shape) @ x for each in (np.ones(len(owners)), shares))


def _scaled(blocks: list[Any]) -> Any:
    """Side by side, with dense columns standardised. Sparse ones stay sparse, with their other values near 1."""

    def scaled(x: Any) -> Any:
        if scipy.sparse.issparse(x):
            return x / np.sqrt(np.maximum(x.power(2).sum(axis=0), 1e-9) / np.maximum((x != 0).sum(axis=0), 1))
        return (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-3)

    return scipy.sparse.hstack([scipy.sparse.csr_array(scaled(each)) for each in blocks], "csr", np.float64)
