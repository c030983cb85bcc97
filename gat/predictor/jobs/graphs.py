"""A label for each of many graphs, whose nodes and edges are in tables."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gat.errors import InputError
from gat.predictor.copies import copies_among
from gat.predictor.inputs.base import averaging
from gat.predictor.inputs.graphs import Union, names_of, read_graphs
from gat.predictor.inputs.nodes import Structure
from gat.predictor.jobs.base import TREES
from gat.predictor.jobs.whole_graphs import PreparedGraphs, WholeGraphJob
from gat.predictor.rivals import rival, trees
from gat.predictor.rivals.rival import Contender, View
from gat.predictor.settings import Settings, flat
from gat.tables import encoder, features, giveaways
from gat.tables.choosing import Choice, named_columns
from gat.tables.encoded import Plan, Training
from gat.tables.features import Feature
from gat.tables.labels import Labels
from gat.tables.splits import Splitter
from gat.tables.texts import quoted


class GraphsJob(WholeGraphJob):
    rows, unusable = "graphs", "without a node"

    def __init__(self, settings: Settings) -> None:
        if not settings.graph_id:
            raise InputError("Name the column that says which graph a row belongs to, with --graph-id.")
        label = flat(settings.label)
        self.many = many = read_graphs(settings, settings.graph_id, settings.directed, label, None)
        rows, self.settings, self.names = many.rows, settings, names_of(many)
        if many.key in (label_columns := named_columns(rows.table, label, "--label")):
            raise InputError(f"Column {quoted(many.key.name)} holds the graphs' ids, so it cannot be the --label.")
        self.labels = Labels.read(rows, label_columns, settings.label_kind)
        self.splitter = Splitter.read(rows, settings.splitting, folds=settings.folds)
        tables, reserved = [rows.table, *many.linked.tables], label_columns + self.splitter.reserved
        self.choice = Choice.of(
            tables, settings.chosen_features, flat(settings.ignore), reserved, settings.from_format_2
        )
        self.is_usable = np.bincount(many.owners, minlength=len(rows.table)) > 0

        # Copies are found before there is a split, in an encoding of all rows that no model sees.
        plan, own, _ = self.choose(np.ones(len(rows.table), bool))
        self.keep_copies_together(copies_among(Union(many, plan, own)))

    def choose(self, is_fitted_on: np.ndarray) -> tuple[Plan, list[Feature], list[str]]:
        """Learns an encoding from these graphs. Returns it with the features in the table of graphs, and notes."""
        many, training = self.many, Training.on_all(self.many.linked)
        if not is_fitted_on.all():
            is_own_node = is_fitted_on[many.owners]
            training.nodes[0] = np.isin(np.arange(len(training.nodes[0])), many.node_rows[is_own_node])
            training.edges[0] = many.linked.edges[0].known & is_own_node[many.linked.edges[0].pairs[:, 0]]
        plan, notes = Plan.choose(many.linked, self.choice, training)
        columns = [each for each in many.rows.table.columns if each is not many.key]
        own, more = self.choice.features(many.rows, columns, is_fitted_on)
        return plan, own, notes + more

    def prepare(self, parts: np.ndarray, seed: int) -> "PreparedTableGraphs":
        return PreparedTableGraphs(self, parts)


class PreparedTableGraphs(PreparedGraphs):
    job: GraphsJob

    def __init__(self, job: GraphsJob, parts: np.ndarray) -> None:
        super().__init__(job, parts)
        self.job, many = job, job.many
        self.plan, self.features, notes = job.choose(self.is_fitted_on)
        notes += self._drop_giveaways()
        self.union = Union(many, self.plan, self.features)
        self.scalings = {
            "nodes": Structure.of(self.union.whole.counts[self.is_fitted_on[many.owners]]),
            "graphs": Structure.of(self.union.sizes[self.is_fitted_on]),
        }
        self.graph_inputs = self.union.inputs(self.scalings)
        self.feature_columns = [*(each.column for each in self.features), *self.plan.columns]
        self.notes = [*self.union.summary, *self.labels.notes, *self.plan.describe(many.linked)]
        self.notes += [*features.describe(self.features, " of the graphs"), *notes]
        self.notes += ["Structural features: degrees, triangles, and each graph's size.", *self.union.notes]
        self.notes += job.notes_on_copies(parts)

    def _drop_giveaways(self) -> list[str]:
        """A graph's label is often copied into the rows of its nodes or edges, where their mean shows it."""
        many, [of_nodes], [of_edges] = self.job.many, self.plan.node_features, self.plan.edge_features
        encoded, count = self.plan.encode(many.linked), len(self.parts)
        known = encoded.known
        of_rows = np.zeros((len(known), 0)) if encoded.row_features is None else encoded.row_features
        tables = [
            (encoder.encode(many.rows, self.features), self.features),
            (_means(encoded.x[many.node_rows], many.owners, count), of_nodes),
            (_means(of_rows[known], many.owners[encoded.pairs[known, 0]], count), of_edges),
        ]
        labels, named = self.labels_to_screen, self.job.choice.is_named
        # Rounding undoes the errors of the sums, so that equal means are equal.
        found = [giveaways.screened(x.astype(np.float32), own, labels, self.targets, named) for x, own in tables]
        self.features = found[0][0]
        self.plan = dataclasses.replace(self.plan, node_features=[found[1][0]], edge_features=[found[2][0]])
        return [note for _, notes in found for note in notes]

    def contenders(self, inputs: Any, needed: Collection[str] = ()) -> dict[str, Contender]:
        return {TREES: Contender(trees.boosted, View("totals", rival.strongest(self.strengths, 200, 400)))}

    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        return super().record(variants) | {
            "graph_id": self.job.many.graph_id,
            "plan": dataclasses.asdict(self.plan),
            "features": [dataclasses.asdict(each) for each in self.features],
            "structure": {name: dataclasses.asdict(each) for name, each in self.scalings.items()},
        }


def _means(x: Any, owners: np.ndarray, count: int) -> Any:
    """Returns the mean of each graph's rows."""
    return averaging(owners, np.arange(len(owners)), (count, len(owners))) @ x
