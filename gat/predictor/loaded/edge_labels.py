"""A loaded graph, for a model of edge labels. The known labels are inputs, each for the other edges."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from gat.batching import EdgeLabelBatches
from gat.errors import InputError
from gat.formats.predictor_folders import pasts_of_format_2
from gat.pairs.negatives import LinkIndex, codes_of
from gat.predictor import columns, explanation, hashing
from gat.predictor.explanation import Explanation, Reasons
from gat.predictor.inputs.edge_labels import LabelledEdges
from gat.predictor.inputs.event_rows import EventInputs
from gat.predictor.inputs.history import beside_history, same_rows
from gat.predictor.inputs.pair_rows import PairInputs
from gat.predictor.loaded.base import Asked
from gat.predictor.loaded.one_graph import as_pairs
from gat.predictor.loaded.pairs import LoadedPairs, attended
from gat.predictor.serving import reasons
from gat.predictor.stored import KNOWN_EDGES
from gat.tables import targets as labelling
from gat.tables.encoded import Encoded
from gat.tables.linking import read_pairs
from gat.tables.sources import Frame
from gat.tables.table import Column
from gat.tables.targets import Target
from gat.tables.texts import TEXT, quoted


class LoadedEdgeLabels(LoadedPairs):
    """Its `_edges` start with the first table's rows, less those with an unknown end."""

    _labels: np.ndarray  # of the first table's rows
    _ends: list[pa.Array]  # likewise, as that table has them
    _keys: tuple[Column, Column]  # the columns that those came from
    _index: LinkIndex | None
    _keeps_repeats = True
    _exact_inputs: Callable[[], PairInputs]

    def _hold(self, encoded: Encoded, new: Encoded) -> None:
        with self._stored.reading_record():
            targets, shown = [Target(**each) for each in self._stored.record["targets"]], self._stored.record["shown"]
        table = new.linked.edges[0]
        labels = np.column_stack([labelling.read_again(table.rows, each, self._shifts()) for each in targets])
        ends, keys = [end.cells for end in table.ends], table.ends
        if new is not encoded:
            labels, keys = np.concatenate([self._labels, labels]), self._keys
            ends = [pa.concat_arrays(both) for both in zip(self._ends, ends, strict=True)]
        known = encoded.known[: len(labels)]
        if not known.any() and not self._tables.history:
            raise InputError(f"{table.rows.table.path} has no edges under its header.")
        edges = self._with_history(LabelledEdges.of(encoded, labels), encoded)
        served = self._restored(encoded, targets)
        with self._stored.reading_record():
            is_replayed = bool(self._stored.record["replay"])
        if is_replayed:
            inputs = EventInputs(encoded, lambda _: edges.events(targets, shown, {}, **self._replay(served)))
            self._inputs, self._exact_inputs = inputs, lambda: inputs
        else:
            batches_of = functools.partial(self._batches_of, edges, targets, shown)
            self._inputs, self._exact_inputs = self._views(served, encoded, batches_of)
        self._served = served
        self._encoded, self._labels, self._ends, self._keys, self._known = encoded, labels, ends, keys, known
        self._edges, self._index = edges, None

    def _predict(self, pairs: Any = None, **options: Any) -> pa.Table:
        if pairs is None:
            return self._table(np.arange(len(self._known)), **options)
        ends, nodes, table = read_pairs(
            source := as_pairs(pairs), self._encoded.linked, self._tables.reading, may_be_new=True
        )
        plan, count = self._encoded.plan, len(self._known)
        if len(table.columns) > 2 and (plan.edge_features[0] or plan.timeline or plan.kind_names):
            return self._of_described(source, **options)
        rows = self._rows_joining(nodes)
        if not len(missing := np.flatnonzero(rows < 0)):
            return self._table(rows, **options)
        rows[missing], names = count + np.arange(len(missing)), plan.layout.end_columns[0]
        new = Frame("pairs", {name: end.cells.take(missing) for name, end in zip(names, ends, strict=True)})
        return self._with_rows(self._more_rows(new))._table(rows, **options)

    def _explain(self, subject: Any, asked: Asked) -> Explanation:
        edges, pair, own = self._edges, self._find_pair(subject), self._encoded.pairs[: len(self._known)]
        ways = [pair] if edges.directed else [pair, pair[::-1]]
        if not len(rows := np.concatenate([np.flatnonzero((own == way).all(axis=1)) for way in ways])):
            raise InputError(
                f"The table has no edge from {quoted(edges.names[pair[0]])} to {quoted(edges.names[pair[1]])}. Add a "
                "row for it, with an empty label."
            )
        served, inputs, edge, pair = (
            self._served,
            self._exact_inputs(),
            self._edge_numbers(rows[:1]),
            own[rows[0]].tolist(),
        )
        prediction, target = served.predict(inputs, edge), served.targets[asked.target]
        opening = explanation.predicted(" → ".join(edges.names[node] for node in pair), prediction, served.targets)
        if len(rows) > 1:
            opening.append(f"That is the first of {len(rows):,} rows that join them.")
        seen, ends = (
            np.where(inputs.hidden_from(edge[0]), np.nan, edges.labels[:, asked.target]),
            edges.data.graph.edges,
        )
        for side, verb in enumerate(("gives", "gets")):
            labels = seen[(ends[:, side] == pair[side]) & np.isfinite(seen)]
            opening.append(f"{edges.names[pair[side]]} {verb} {_summary(labels, target)}.")

        def ids_of(nodes: np.ndarray) -> pa.Array:
            keys = [] if self._encoded.linked.nodes[1:] else self._keys  # with several types, a name has its type
            return columns.typed(pa.array([edges.names[node] for node in nodes], TEXT), keys)

        attention = attended(served.networks[0], inputs, edge[0], pair, edges.names, ids_of, asked)
        shares, unit = (
            reasons.shares(served, inputs, edge[0], asked.target),
            explanation.unit_of(prediction, served.targets, asked.target),
        )
        found = Reasons(shares, opening[asked.target], unit, edges.names, ids_of, asked.top)
        return Explanation.of(self._table(rows[:1], prediction=prediction), opening, found, attention)

    def _with_history(self, edges: LabelledEdges, encoded: Encoded) -> LabelledEdges:
        if not self._tables.history:
            if np.isnan(edges.labels).all():
                raise InputError("With --no-history the table must have known labels, from which the others follow.")
            return edges
        if KNOWN_EDGES not in self._stored.files:
            raise InputError(
                f"{self._stored.place / KNOWN_EDGES} is missing, which holds the training's edges. Restore it, or give "
                "a table with the known labels and add --no-history."
            )
        with self._stored.arrays(KNOWN_EDGES) as old:
            edges, notes = beside_history(
                edges, old, [bool(each) for each in encoded.plan.node_features], self._tables.reading.drop_unknown
            )
        self.notes += notes
        return edges

    def _batches_of(
        self, edges: LabelledEdges, targets: list[Target], shown: Any, encoded: Encoded, **changes: Any
    ) -> EdgeLabelBatches:
        """Only a model of format 2 has times here."""
        masks = {"train": np.isfinite(edges.labels).any(axis=1)}
        batches = edges.batches(targets, shown, masks, **self._options() | changes)
        with self._stored.reading_record():
            fixed_folds = self._stored.record["fixed_folds"]
        if fixed_folds and edges.times is None:
            batches.fix_folds(hashing.of_names(edges.names), edges.directed)
        elif not fixed_folds and edges.times is not None:
            batches.see_pasts(pasts_of_format_2(edges.times))
        return batches

    def _of_described(self, source: Any, **options: Any) -> pa.Table:
        """Rows with features or times of their own are new edges, unless the table has just such a row already."""
        more, count = self._more_rows(source), len(self._known)
        both, size = self._encoded.extended(more), count + more.table_sizes[0]
        described = None if both.row_features is None else hashing.of_rows(both.row_features)
        keys = [*both.pairs.T, both.row_times, both.row_relations, described]
        own, asked = same_rows([None if each is None else each[:size] for each in keys], count)
        rows = np.full(size - count, -1)
        rows[asked] = np.where(self._known[own], own, -1)
        if (is_new := rows < 0).all():
            return self._with_rows(more)._table(np.arange(count, size), **options)
        if not is_new.any():
            return self._table(rows, **options)
        raise InputError(
            f"{np.count_nonzero(~is_new):,} of the pairs are rows of the edge table already, and would be counted "
            "twice. Ask for those apart from the new ones."
        )

    def _more_rows(self, source: Any) -> Encoded:
        return self._encode_more([source, *[None] * (len(self._encoded.table_sizes) - 1)], [])

    def _with_rows(self, more: Encoded) -> "LoadedEdgeLabels":
        """Returns a copy with more rows in the first table."""
        twin = copy.copy(self)
        twin._hold(self._encoded.extended(more), more)
        return twin

    def _rows_joining(self, pairs: np.ndarray) -> np.ndarray:
        """Returns the last row from each pair's source to its target, or −1."""
        if self._index is None:
            own, count = self._encoded.pairs, self._encoded.linked.num_nodes
            rows = np.flatnonzero(self._known)[::-1]
            lasts = np.unique(codes_of(own[rows], count, directed=True), return_index=True)[1]
            self._index = LinkIndex(own, count, rows[lasts], directed=True)
        return np.where((pairs >= 0).all(axis=1), self._index.rows_of(np.maximum(pairs, 0)), -1)

    def _edge_numbers(self, rows: np.ndarray) -> np.ndarray:
        return rows - np.searchsorted(np.flatnonzero(~self._known), rows)

    def _names(self, rows: np.ndarray) -> pa.Table:
        found = zip(("source", "target"), self._ends, self._keys, strict=True)
        return pa.table({name: columns.typed(cells.take(rows), [key]) for name, cells, key in found})

    def _table(self, rows: np.ndarray, **options: Any) -> pa.Table:
        edges = np.where(self._known[rows], self._edge_numbers(rows), -1)
        return columns.beside(self._names(rows), self._served.table(self._inputs, edges, **options))


def _summary(labels: np.ndarray, target: Target) -> str:
    if not len(labels):
        return f"no other known {target.column}"
    if not target.classes:
        return f"a mean {target.column} of {columns.as_text(labels.mean(), target)} on {len(labels):,} other edges"
    sizes = np.bincount(labels.astype(int))
    commonest = [each for each in np.argsort(-sizes, kind="stable")[:3] if sizes[each]]
    counts = ", ".join(f"{quoted(target.classes[each])} on {sizes[each]:,}" for each in commonest)
    return f"{target.column} {counts} of {len(labels):,} other edges"
