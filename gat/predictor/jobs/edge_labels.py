"""A label for each row of the first edge table. Further tables only carry messages."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gat.batching import EventBatches
from gat.errors import InputError
from gat.pairs.negatives import codes_of
from gat.predictor import columns
from gat.predictor.inputs import history
from gat.predictor.inputs.edge_labels import FOLDS, LabelledEdges, TableBatches, shown_labels
from gat.predictor.inputs.event_rows import EventInputs
from gat.predictor.inputs.pair_rows import VIEW, PairInputs
from gat.predictor.inputs.view_rows import ViewInputs
from gat.predictor.jobs import pairs, replays
from gat.predictor.jobs.base import TREES, LabelledJob, PreparedWithLabels
from gat.predictor.rivals import trees
from gat.predictor.rivals.rival import Contender, Rows, View
from gat.predictor.settings import Settings, flat
from gat.predictor.stored import KNOWN_EDGES, MODEL, SIMILARITY
from gat.runs.trainer import Experiment
from gat.tables.choosing import named_columns
from gat.tables.encoded import Encoded
from gat.tables.labels import Labels
from gat.tables.linked import Linked
from gat.tables.splits import Masks
from gat.tables.table import Column
from gat.tables.texts import quoted
from gat.tables.times import read_duration

STEPS, REPLAY_STEPS = 240, 600


class EdgeLabelJob(LabelledJob):
    rows, unusable = "edges", "with an unknown end"

    def __init__(self, settings: Settings) -> None:
        linked = pairs.read_tables(settings)
        table, label_columns = linked.edges[0], _label_columns(linked, flat(settings.edge_label))
        self.labels, self.is_usable = Labels.read(table.rows, label_columns, settings.label_kind), table.known
        self.settings, self.tables = settings, pairs.PairTables(linked, settings, label_columns)
        self.splitter, self.names, self.notes = self.tables.splitter, columns.of_ends(table.ends), []
        self.is_replayed = self.splitter.times is not None and not settings.from_format_2
        if settings.label_delay is not None:
            if self.splitter.clock is None:
                raise InputError("--label-delay is for edges that are split by time. Add --time, or drop it.")
            delay = read_duration(settings.label_delay, "--label-delay", self.splitter.clock)
            self.splitter = dataclasses.replace(self.splitter, delay=delay)
        elif self.is_replayed:
            self.notes.append(
                "Each edge is predicted from all the earlier ones and their labels, as if a label were known at once. "
                "If labels come later, say how much with --label-delay, or the scores will be too good."
            )

        # By time, a pair that meets again is a new event. In the user's own parts, its rows still hide their labels.
        codes = codes_of(table.pairs, linked.num_nodes, settings.directed)
        self.twins = np.where(table.known, codes, -1 - np.arange(len(codes)))
        if not self.splitter.column and (repeats := len(codes) - len(np.unique(self.twins))):
            self.notes.append(
                f"{repeats:,} rows join the same two nodes as an earlier row. Such rows are split together, and do not "
                "see each other's labels."
            )
            if not settings.directed and not linked.nodes[1:]:
                self.notes[-1] += " If the edge back is another edge, give --directed."

    @property
    def groups(self) -> np.ndarray:
        if self.splitter.times is not None:
            return super().groups
        groups = self.splitter.keeping_together(self.twins).groups
        assert groups is not None
        return groups

    def deal(self, seed: int) -> list[np.ndarray]:
        if self.splitter.column:
            return super().deal(seed)
        labelled, classes = self.labelled, self.labels.classes
        if self.splitter.groups is not None:
            return self.splitter.keeping_together(self.twins).deal(labelled, classes, seed, self.shares)
        _, firsts, members = np.unique(self.twins[labelled], return_index=True, return_inverse=True)
        dealt = self.splitter.deal(np.ones(len(firsts), bool), classes[labelled][firsts], seed, self.shares)
        found = np.full((len(dealt), len(labelled)), -1)
        found[:, labelled] = np.array(dealt)[:, members]
        return list(found)

    def prepare(self, parts: np.ndarray, seed: int) -> "PreparedEdgeLabels":
        return (ReplayedEdgeLabels if self.is_replayed else PreparedEdgeLabels)(self, parts)


class PreparedEdgeLabels(PreparedWithLabels):
    def __init__(self, job: EdgeLabelJob, parts: np.ndarray) -> None:
        super().__init__(job, parts)
        self.encoded, self.basis, notes = job.tables.encode(self.is_fitted_on, self.labels, not job.is_replayed)
        self.splitter, self.known = job.splitter, job.tables.linked.edges[0].known
        self.edges = LabelledEdges.of(self.encoded, self.labels.learnable)
        self.shown = shown_labels(self.labels.values[self.is_fitted_on], self.targets)
        self.feature_columns, self._inputs = self.encoded.plan.columns, list[PairInputs]()
        self.rows = np.where(self.known, np.cumsum(self.known) - 1, -1)
        self.notes = [*job.tables.linked.summary(False), *self.labels.notes, *notes, *job.notes]
        count = max(int(job.labelled.sum() * job.shares[0]), 1)
        self.load = pairs.Load(self.encoded, count, FOLDS, 2 + 2 * len(self.shown), STEPS)

    def arrays(self) -> list[Any]:
        encoded = self.encoded
        of_rows = [encoded.pairs, encoded.row_features, encoded.row_relations, self.labels.values]
        return [*of_rows, encoded.x, self.splitter.parts, self.edges.times]

    def resolved(self, settings: Settings) -> Settings:
        """What held in the past holds less well later, so a model of format 2 by time is kept simpler."""
        if self.edges.times is not None:
            return self.load.resolved(settings, dropout=0.3, weight_decay=1.0)
        return self.load.resolved(settings, dropout=0.1, weight_decay=0.1)

    def inputs(self, settings: Settings, variant: str = MODEL) -> PairInputs:
        if not self._inputs:
            self._inputs.append(ViewInputs(self.encoded, lambda encoded: self._batches(encoded, settings, 0)))
        return self._inputs[0]

    def experiment(self, settings: Settings, seed: int, variant: str = MODEL) -> Experiment:
        batches = self._batches(self.encoded, settings, seed)
        return Experiment(
            title="with the graph",
            new_model=lambda: pairs.new_model(sum(each.width for each in self.targets), settings),
            compile=self.compile(settings, len(batches)),
            train=batches,
            watch=[EdgeLabelJob.watch],
            score=self.network_scores(settings),
        )

    def contenders(self, inputs: Any, needed: Collection[str] = ()) -> dict[str, Contender]:
        return {TREES: Contender(trees.boosted, VIEW)}

    def to_learn(self, inputs: Any, view: View, seed: int) -> Rows:
        table, edges = inputs.to_learn(pairs.most_of_a_fold(inputs, FOLDS), seed)
        return Rows(table, self.edges.labels[edges])

    def candidates(self, inputs: PairInputs) -> list[str]:
        return inputs.all_sources

    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        plan = dataclasses.asdict(self.encoded.plan)
        return super().record(variants) | {
            "plan": plan,
            "shown": self.shown,
            "similarity": bool(self.basis),
            "fixed_folds": True,
            "fanout": None,
            "replay": None,
        }

    def archives(self) -> dict[str, dict[str, np.ndarray]]:
        return {KNOWN_EDGES: history.as_arrays(self.edges)} | ({SIMILARITY: self.basis.arrays()} if self.basis else {})

    def _batches(self, encoded: Encoded, settings: Settings, seed: int) -> TableBatches | EventBatches:
        masks = self._of_edges(self.masks)
        options = self.load.options(settings) | {"seed": seed, "similarity_basis": self.basis}
        return LabelledEdges.of(encoded, self.labels.learnable).batches(self.targets, self.shown, masks, **options)

    def _of_edges(self, masks: Masks) -> Masks:
        further = len(self.edges.labels) - int(self.known.sum())  # the rows of the other tables
        return {name: np.pad(mask[self.known], (0, further)) for name, mask in masks.items()}


class ReplayedEdgeLabels(PreparedEdgeLabels):
    """Each edge sees all the earlier ones, held out or not, with the labels that are known by its time."""

    has_plain_twin = True

    def __init__(self, job: EdgeLabelJob, parts: np.ndarray) -> None:
        super().__init__(job, parts)
        masks = self._of_edges({name: mask for name, mask in self.masks.items() if name != "test"})
        self._events = self.edges.events(self.targets, self.shown, masks, label_delay=job.splitter.delay)
        self._fanout = job.settings.batching.fanout or replays.FANOUT

    def resolved(self, settings: Settings) -> Settings:
        count = int(np.count_nonzero(self.parts == 0))
        return replays.resolved(settings, count, REPLAY_STEPS, learning_rate=0.005, dropout=0.3, weight_decay=1.0)

    def inputs(self, settings: Settings, variant: str = MODEL) -> PairInputs:
        if not self._inputs:
            self._inputs.append(EventInputs(self.encoded, lambda _: replays.sized(self._events, settings)))
        return self._inputs[0]

    def to_learn(self, inputs: Any, view: View, seed: int) -> Rows:
        return PreparedWithLabels.to_learn(self, inputs, view, seed)

    def stretches(self) -> dict[str, np.ndarray]:
        return replays.stretches(self.splitter, self.parts)

    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        return super().record(variants) | {"replay": {"fanout": self._fanout, "label_delay": self.splitter.delay}}

    def _batches(self, encoded: Encoded, settings: Settings, seed: int) -> EventBatches:
        return replays.sized(self._events, settings)


def _label_columns(linked: Linked, names: list[str]) -> list[Column]:
    edges = linked.edges[0]
    for name in (each for each in names if not edges.rows.table.has(each)):
        if any(each.rows.table.has(name) for each in linked.edges):
            raise InputError(
                f"The labels must be in the first of the --edges. Name the table with {quoted(name)} first."
            )
        if any(table.has(name) for table in linked.tables):
            raise InputError(f"{quoted(name)} is a column of a node table. To predict it, give --label instead.")
    found = named_columns(edges.rows.table, names, "--edge-label")
    for column in set(found) - set(edges.columns):
        raise InputError(f"Column {quoted(column.name)} is an end of the edges or their --relation, so it is no label.")
    return found
