"""Edges with the label columns of a table, and the batches from which those labels are learned and predicted."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gat.batching import EdgeLabelBatches
from gat.data.graph_data import GraphData
from gat.pairs.known_labels import MAX_COLUMNS
from gat.predictor import objective
from gat.predictor.inputs.event_rows import TableEvents
from gat.tables.encoded import Encoded
from gat.tables.splits import Masks
from gat.tables.targets import Target

FOLDS = 8

Shown = Sequence[Sequence[int]]  # the labels that are inputs: a target's number, and a class's number or 0


def shown_labels(labels: np.ndarray, targets: Sequence[Target]) -> list[list[int]]:
    """Returns each target's amount, or its commonest classes; of two classes, the second. The targets take turns."""
    found = []
    for number, (values, target) in enumerate(zip(labels.T, targets, strict=True)):
        sizes = np.bincount(values[np.isfinite(values)].astype(int), minlength=2) if target.width > 2 else None
        classes = [target.width - 1] if sizes is None else np.argsort(-sizes, kind="stable").tolist()
        found += [(turn, number, each) for turn, each in enumerate(classes)]
    return [[number, each] for _, number, each in sorted(found)[:MAX_COLUMNS]]


class TableBatches(EdgeLabelBatches):
    """Its labels are those of `objective.as_goals`, which do not serve as inputs."""

    def __init__(self, data: GraphData, columns: np.ndarray, **options: Any) -> None:
        self._columns = columns
        super().__init__(data, **options)

    def see_pasts(self, pasts: np.ndarray) -> None:
        """Has each edge predicted from so many of the earliest edges."""
        self._splitter = dataclasses.replace(self._splitter, scoring=pasts)

    def _label_inputs(self, labels: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
        return np.where(is_shown[:, None], self._columns, np.nan)


class LabelledEdges(NamedTuple):
    data: GraphData
    labels: np.ndarray  # (E, targets), NaN for none
    times: np.ndarray | None
    names: list[str]  # of the nodes
    directed: bool

    @classmethod
    def of(cls, encoded: Encoded, labels: np.ndarray) -> Self:
        """Takes every table's rows whose ends are known. `labels` are those of the first table."""
        rows = np.flatnonzero(encoded.known)
        labels = np.pad(labels, [(0, len(encoded.pairs) - len(labels)), (0, 0)], constant_values=np.nan)[rows]
        times = None if encoded.row_times is None else encoded.row_times[rows]
        return cls(encoded.graph_of(rows), labels, times, encoded.linked.names, encoded.plan.layout.directed)

    def batches(self, targets: Sequence[Target], shown: Shown, masks: Masks, **options: Any) -> TableBatches:
        data, columns = self._labelled(targets, shown, masks)
        return TableBatches(data, columns, times=self.times, directed=self.directed, num_folds=FOLDS, **options)

    def events(self, targets: Sequence[Target], shown: Shown, masks: Masks, **options: Any) -> TableEvents:
        """Returns batches in which each edge sees all the earlier ones, with the labels that are known by then."""
        assert self.times is not None
        data, columns = self._labelled(targets, shown, masks)
        return TableEvents(data, self.times, self.names, columns, **options)

    def _labelled(self, targets: Sequence[Target], shown: Shown, masks: Masks) -> tuple[GraphData, np.ndarray]:
        """Returns the data with its labels as goals, and the same labels as inputs."""
        goals = objective.as_goals(self.labels, targets)
        columns = [goals[:, each] == kind if targets[each].classes else goals[:, each] for each, kind in shown]
        known = np.isfinite(self.labels[:, [each for each, _ in shown]])
        data = dataclasses.replace(self.data, edge_labels=goals, edge_masks=masks)
        return data, np.where(known, np.column_stack(columns), np.nan).astype(np.float32)
