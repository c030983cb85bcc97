"""A label for each row of the first edge table. Further tables only carry messages."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np
import scipy.sparse

from gat.errors import InputError
from gat.pairs.negatives import codes_of
from gat.predictor import objective, pair_inputs
from gat.predictor.job import MODEL, LabelledJob, Split, Trial, fit
from gat.predictor.jobs.edge_labels_applied import FOLDS, edges_of, explain, predict, row_names, spread
from gat.predictor.labelled_edges import shown_labels
from gat.predictor.settings import Settings, flat
from gat.runs.trainer import Experiment
from gat.tables import giveaways, targets
from gat.tables.choosing import named_columns
from gat.tables.linked import Linked
from gat.tables.splits import Splitter
from gat.tables.table import Column
from gat.tables.texts import quoted

__all__ = ["explain", "predict", "read"]

MEANS, SUMMED = "the two ends' mean labels", "the two ends' leanings, added"
STEPS = 240


def read(settings: Settings) -> "EdgeLabelJob":
    return EdgeLabelJob(settings)


class EdgeLabelJob(LabelledJob):
    rows = "edges"

    def __init__(self, settings: Settings) -> None:
        linked, self.directed, self.time = pair_inputs.read_tables(settings), settings.directed, settings.splitting.time
        table, columns = linked.edges[0], _label_columns(linked, flat(settings.edge_label))
        self.targets, self.labels, label_notes = targets.read_all(table.rows, columns, settings.label_kind)
        self.labels[~table.known] = np.nan
        self.splitter = Splitter.read(table.rows, settings.splitting.split, self.time)
        self.encoded, notes = pair_inputs.encode(linked, settings, self.splitter, columns)
        self.edges, self.known = edges_of(self.encoded, self.labels, self.time), table.known
        self.names, self.shown = row_names(linked), shown_labels(self.labels, self.targets)
        self.feature_columns = self.encoded.plan.columns
        self.notes = [*linked.summary(False), *label_notes, *notes]
        if self.encoded.row_features is not None:
            own = self.encoded.row_features[: len(self.labels)]
            self.notes += giveaways.warnings(own, self.encoded.plan.edge_features[0], self.labels, self.targets)

        codes = codes_of(table.pairs, len(linked.ids), self.directed)
        self.twins = np.unique(np.where(table.known, codes, -1), return_inverse=True)[1]
        repeats = table.known.sum() - len(np.unique(self.twins[table.known]))
        if repeats and self.splitter.column is None:
            self.notes.append(
                f"{repeats:,} rows join the same two nodes as an earlier row. Such rows are split together, and do not "
                "see each other's labels."
                + " If the edge back is another edge, give --directed."
                * (not self.directed and not linked.nodes[1:])
            )
        labelled = int(np.isfinite(self.labels).any(axis=1).sum() * self.shares[0])
        self.load = pair_inputs.Load(self.edges.data, max(labelled, 1), FOLDS, 2 + 2 * len(self.shown), STEPS)

    def arrays(self) -> list[Any]:
        encoded = self.encoded
        of_rows = [encoded.pairs, encoded.row_features, encoded.row_relations, self.labels]
        return [*of_rows, encoded.x, self.splitter.parts, self.edges.times]

    def resolved(self, settings: Settings) -> Settings:
        """What held in the past holds less well later, so a model by time is kept simpler."""
        return self.load.resolved(settings, dropout=0.3 if self.time else 0.1, weight_decay=1.0 if self.time else 0.1)

    def split(self, seed: int) -> Split:
        if self.splitter.column is not None:
            return super().split(seed)
        labelled = np.isfinite(self.labels).any(axis=1)
        _, firsts, twins = np.unique(self.twins[labelled], return_index=True, return_inverse=True)
        masks = self.splitter.masks(self.labels[labelled][firsts], self.targets, seed, self.shares)
        return Split(
            seed, self.splitter.how, {n: spread(m[twins], labelled, False) for n, m in masks.items()}, self.names
        )

    def experiment(self, settings: Settings, split: Split) -> Experiment:
        return self._experiment(settings, split)[0]

    def _experiment(self, settings: Settings, split: Split) -> tuple[Experiment, Any]:
        """And the function from a model to its prediction for all rows but those in training that have every label."""
        count, further = int(self.known.sum()), (0, len(self.edges.labels) - int(self.known.sum()))
        masks = {name: np.pad(mask[self.known], further) for name, mask in split.masks.items()}
        options = self.load.options(settings) | {"directed": self.directed, "seed": split.seed}
        batches = self.edges.batches(self.targets, self.shown, masks, **options)
        wanted = self.known & ~(split.masks["train"] & np.isfinite(self.labels).all(axis=1))

        @functools.cache
        def predict(model: keras.Model) -> objective.Prediction:
            outputs = model.predict(batches.of_rows(np.arange(count)[wanted[self.known]]))
            return objective.decode(spread(outputs, wanted, np.nan), self.targets)

        experiment = Experiment(
            title="with the graph",
            new_model=lambda: pair_inputs.new_model(sum(target.width for target in self.targets), settings),
            compile=self.compile(settings, len(batches)),
            train=batches,
            watch=[self.watch],
            score=lambda model: self.scores(predict(model), split),
        )
        return experiment, predict

    def trial(self, settings: Settings, split: Split, out: Path | None) -> Trial:
        self.fanout, (experiment, predict) = settings.batching.fanout, self._experiment(settings, split)
        fitted = fit(experiment, settings, split.seed, out)
        return self.concluded(split, {MODEL: fitted}, fitted.run, predict(fitted.model), self._means(split))

    def _means(self, split: Split) -> dict[str, objective.Prediction]:
        """From the mean training label that the source gives, and the mean that the target gets."""
        labels, by_end = np.where(split.masks["train"][:, None], self.labels, np.nan), []
        for end in np.maximum(self.encoded.pairs[: len(labels)], 0).T:
            members = scipy.sparse.csr_array((np.ones(len(end)), (end, np.arange(len(end)))))
            by_end.append(objective.pooled(labels, self.targets, members.dot).at(end))
        halves, sums = [], []
        for number, target in enumerate(self.targets):
            first, second = (e.probabilities[number] if target.classes else e.values[:, [number]] for e in by_end)
            known = labels[np.isfinite(labels[:, number]), number]
            halves.append((first + second) / 2)
            is_amount = not target.classes and len(known)
            sums.append(np.clip(first + second - known.mean(), known.min(), known.max()) if is_amount else halves[-1])
        found = {MEANS: halves} | ({} if all(target.classes for target in self.targets) else {SUMMED: sums})
        return {name: objective.Prediction.of(each, self.targets) for name, each in found.items()}

    def save(self, out: Path) -> None:
        self.edges.save(out)

    def predictor(self, first: Trial) -> dict[str, Any]:
        return {
            "plan": dataclasses.asdict(self.encoded.plan),
            "targets": [dataclasses.asdict(each) for each in self.targets],
            **{"shown": self.shown, "time": self.time, "fanout": self.fanout},
        }


def _label_columns(linked: Linked, names: list[str]) -> list[Column]:
    edges = linked.edges[0]
    for name in (each for each in names if not edges.rows.table.has(each)):
        if any(each.rows.table.has(name) for each in linked.edges):
            raise InputError(
                f"The labels must be in the first of the --edges. Name the table with {quoted(name)} first."
            )
        if any(table.has(name) for table in linked.tables):
            raise InputError(f"{quoted(name)} is a column of a node table. To predict it, give --label instead.")
    columns = named_columns(edges.rows.table, names, "--edge-label")
    for column in set(columns) - set(edges.columns):
        raise InputError(f"Column {quoted(column.name)} is an end of the edges or their --relation, so it is no label.")
    return columns
