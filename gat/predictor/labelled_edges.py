"""Edges with the label columns of a table: their batches, and the copy of them that a run folder keeps."""

import dataclasses
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from gat.batching import EdgeLabelBatches
from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.pairs.known_labels import MAX_COLUMNS
from gat.predictor import objective
from gat.system.files import atomic
from gat.tables.splits import Masks
from gat.tables.targets import Target

KNOWN_EDGES = "known-edges.npz"
OF_EDGES = "edge_features", "relations"

Shown = Sequence[Sequence[int]]  # the labels that are inputs: a target's number, and a class's number or 0


def shown_labels(labels: np.ndarray, targets: Sequence[Target]) -> list[list[int]]:
    """Each target's amount, or its commonest classes; of two classes, the second. The targets take turns."""
    found = []
    for number, (values, target) in enumerate(zip(labels.T, targets, strict=True)):
        sizes = np.bincount(values[np.isfinite(values)].astype(int), minlength=2) if target.width > 2 else None
        classes = [target.width - 1] if sizes is None else np.argsort(-sizes, kind="stable").tolist()
        found += [(turn, number, each) for turn, each in enumerate(classes)]
    return [[number, each] for _, number, each in sorted(found)[:MAX_COLUMNS]]


class _TableBatches(EdgeLabelBatches):
    """Its labels are those of `objective.as_goals`, which do not serve as inputs."""

    def __init__(self, data: GraphData, columns: np.ndarray, **options: Any) -> None:
        self._columns = columns
        super().__init__(data, **options)

    def _label_inputs(self, labels: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
        return np.where(is_shown[:, None], self._columns, np.nan)


class LabelledEdges(NamedTuple):
    data: GraphData
    labels: np.ndarray  # (E, targets), NaN for none
    times: np.ndarray | None
    names: list[str]  # of the nodes

    def batches(self, targets: Sequence[Target], shown: Shown, masks: Masks, **options: Any) -> EdgeLabelBatches:
        goals = objective.as_goals(self.labels, targets)
        columns = [goals[:, each] == kind if targets[each].classes else goals[:, each] for each, kind in shown]
        known = np.isfinite(self.labels[:, [each for each, _ in shown]])
        data = dataclasses.replace(self.data, edge_labels=goals, edge_masks=masks)
        inputs = np.where(known, np.column_stack(columns), np.nan).astype(np.float32)
        return _TableBatches(data, inputs, times=self.times, **options)

    def save(self, folder: Path) -> None:
        data, names = self.data, np.frombuffer(json.dumps(self.names).encode(), np.uint8)
        arrays = {name: getattr(data, name) for name in (*OF_EDGES, "node_types")}
        arrays |= {"edges": data.graph.edges, "labels": self.labels, "times": self.times, "names": names}
        with atomic(folder / KNOWN_EDGES) as scratch, scratch.open("wb") as stream:
            np.savez_compressed(stream, **{name: each for name, each in arrays.items() if each is not None})

    def with_saved(self, folder: Path, has_features: Sequence[bool]) -> Self:
        """With the training's labels on the edges that it had, and its other edges and nodes after these.

        `has_features` is by type of node. A node that needs features cannot be added, and nor can its edges.
        """
        try:
            with np.load(folder / KNOWN_EDGES) as archive:
                return self._joined(dict(archive), np.array(has_features))
        except (OSError, EOFError, zipfile.BadZipFile, LookupError, ValueError):
            raise InputError(
                f"{folder / KNOWN_EDGES} is missing or damaged. Restore it, or give a table with the known labels."
            ) from None

    def _joined(self, old: dict[str, np.ndarray], has_features: np.ndarray) -> Self:
        data, names = self.data, json.loads(old["names"].tobytes())
        numbers, types = {name: number for number, name in enumerate(self.names)}, old.get("node_types")
        nodes = np.array([numbers.get(name, -1) for name in names])
        added = np.flatnonzero((nodes < 0) & ~has_features[0 if types is None else types])
        nodes[added] = len(numbers) + np.arange(len(added))

        edges, count = np.concatenate([data.graph.edges, nodes[old["edges"]]]), data.graph.num_edges
        times = None if self.times is None else np.concatenate([self.times, old["times"]])
        keys = np.column_stack([edges, *([] if times is None else [times])])
        same = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        # Rows that repeat an edge are matched in their order.
        turns = np.concatenate([_turns(same[:count]), _turns(same[count:])])
        codes = same * len(edges) + turns
        _, own, theirs = np.intersect1d(codes[:count], codes[count:], return_indices=True)
        labels = np.concatenate([self.labels, old["labels"]])
        labels[own] = old["labels"][theirs]
        kept = edges.min(axis=1) >= 0
        kept[count + theirs] = False

        blank = np.zeros((len(added), data.features.shape[1]), np.float32)
        is_sparse = scipy.sparse.issparse(data.features)
        of_edges: Any = {
            name: np.concatenate([getattr(data, name), old[name]])[kept] for name in OF_EDGES if name in old
        }
        joined = dataclasses.replace(
            data,
            graph=Graph.from_edges(edges[kept], len(numbers) + len(added)),
            features=scipy.sparse.vstack([data.features, blank], "csr")
            if is_sparse
            else np.vstack([data.features, blank]),
            node_types=None if types is None else np.concatenate([data.node_types, types[added]]),
            **of_edges,
        )
        more = [names[node] for node in added]
        return type(self)(joined, labels[kept], None if times is None else times[kept], self.names + more)


def _turns(keys: np.ndarray) -> np.ndarray:
    """How many earlier rows have each row's key."""
    order, turns = np.argsort(keys, kind="stable"), np.zeros(len(keys), np.int64)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns
