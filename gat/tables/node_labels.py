"""Tables with labels on the nodes: their split and their encoding, for `gat.Predictor` and `load_tables` alike."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from gat.errors import InputError
from gat.tables import encoder, giveaways
from gat.tables.choosing import Choice, named_among
from gat.tables.encoded import Encoded, Plan, Training
from gat.tables.features import Feature
from gat.tables.labels import Labels
from gat.tables.linked import EdgeSet, Linked
from gat.tables.splits import Splitter, Splitting
from gat.tables.table import Column
from gat.tables.texts import listed, quoted
from gat.tables.timeline import Timeline, times_of


class LabelledNodes:
    """The labelled type of node is the one whose table has the label columns, or else the first."""

    def __init__(
        self,
        linked: Linked,
        label: Sequence[str],
        label_kind: str,
        splitting: Splitting,
        features: Sequence[str] | None,
        ignore: Sequence[str],
        folds: int | None = None,
        plain: bool = False,
    ) -> None:
        self.linked, (self.type, columns) = linked, _label_columns(linked, label)
        self.span, rows = linked.span(self.type), linked.nodes[self.type].rows
        assert rows is not None
        self.labels = Labels.read(rows, columns, label_kind)
        self.splitter = Splitter.read(rows, splitting, folds=folds)
        self.timeline, dated, self.notes = Timeline.choose(linked, self.splitter, splitting.other_times, columns, True)
        self.choice = Choice.of(linked.tables, features, ignore, [*columns, *dated, *self.splitter.reserved], plain)

    def training(self, is_trained_on: np.ndarray) -> Training:
        """Returns the rows to learn an encoding from. Of the other tables, those are all but the later ones."""
        linked, training = self.linked, Training.on_all(self.linked)
        if self.timeline and self.splitter.times is not None:
            last = self.splitter.times[is_trained_on].max()
            for number, (nodes, dated) in enumerate(zip(linked.nodes, self.timeline.nodes, strict=True)):
                training.nodes[number] = times_of([nodes], [dated], [len(nodes.ids)]) <= last
            for number, (edges, dated) in enumerate(zip(linked.edges, self.timeline.edges, strict=True)):
                training.edges[number] = times_of([edges], [dated], [len(edges.pairs)]) <= last
        training.nodes[self.type] = is_trained_on
        if self.timeline:  # an edge is no earlier than its ends, whether or not it has a time
            is_early = np.concatenate(training.nodes)
            for mask, edges in zip(training.edges, linked.edges, strict=True):
                mask &= is_early[edges.pairs].all(axis=1)
        return training

    def encode(self, training: Training) -> tuple[Encoded, list[str]]:
        """Returns the tables in an encoding that is learned from these rows, and notes on the features."""
        linked, labels = self.linked, self.labels
        values = labels.to_screen(training.nodes[self.type], self.splitter.groups)
        plan, notes = Plan.choose(linked, self.choice, training, self.timeline)
        of_nodes, of_edges, named = [*plan.node_features], [*plan.edge_features], self.choice.is_named
        if labels.targets and (rows := linked.nodes[self.type].rows):
            x = encoder.encode(rows, of_nodes[self.type])
            of_nodes[self.type], more = giveaways.screened(x, of_nodes[self.type], values, labels.targets, named)
            notes += more
        for number, edges in enumerate(linked.edges if labels.targets else ()):
            for end in edges.pairs.T:
                of_edges[number], more = self._screened_edges(edges, of_edges[number], end, values)
                notes += more
        plan = dataclasses.replace(plan, node_features=of_nodes, edge_features=of_edges)
        encoded = plan.encode(linked).with_form_of(training)
        return encoded, [*self.notes, *plan.describe(linked), *notes, *encoded.notes]

    def _screened_edges(
        self, edges: EdgeSet, features: list[Feature], end: np.ndarray, values: np.ndarray
    ) -> tuple[list[Feature], list[str]]:
        """A join often copies a node's label to each of its edges. Such a column is the same on all of them."""
        if not features and edges.kinds is None:
            return features, []
        own, targets = np.flatnonzero((end >= self.span.start) & (end < self.span.stop)), self.labels.targets
        nodes, firsts, members = np.unique(end[own], return_index=True, return_inverse=True)
        values = values[nodes - self.span.start]

        def is_copied(codes: np.ndarray) -> bool:
            return bool((codes[own] == codes[own[firsts]][members]).all())

        if edges.kinds is not None and is_copied(edges.kinds):
            giveaways.check_relation(edges, own[firsts], values, targets)
        copied = [each for each in features if is_copied(edges.rows.table.column(each.column, "a feature").codes)]
        x = encoder.encode(edges.rows, copied)[own[firsts]]
        kept, notes = giveaways.screened(x, copied, values, targets, self.choice.is_named)
        return [each for each in features if each in kept or each not in copied], notes


def _label_columns(linked: Linked, names: Sequence[str]) -> tuple[int, list[Column]]:
    """Returns the type of node that has them, and the columns."""
    tables, edges = [each.rows.table for each in linked.nodes if each.rows], linked.edges[0].rows.table
    if on_edges := [name for name in names if edges.has(name) and not any(table.has(name) for table in tables)]:
        raise InputError(
            f"{quoted(on_edges[0])} is a column of the edge table. To predict it, give --edge-label instead."
        )
    if not tables:
        raise InputError("--label is a column of the node table, so give --nodes. For an edge's, give --edge-label.")
    columns = list(dict.fromkeys(named_among(tables, names, "--label")))
    owners = [number for number, table in enumerate(tables) if not set(columns).isdisjoint(table.columns)] or [0]
    if owners[1:]:
        holders = listed([str(tables[number].path) for number in owners])
        raise InputError(f"The labels must be in one node table, but {holders} have such columns. Rename the others.")
    for column in set(columns) - set(linked.nodes[owners[0]].columns):
        raise InputError(f"Column {quoted(column.name)} holds the ids. If another does, name it with --id-column.")
    return owners[0], columns
