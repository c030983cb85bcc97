"""Refusing a model whose answer for one graph depends on a batch's padding, or on the other graphs in it.

No reading of a model's code can tell that, so the model is tried on a batch in two ways. With other values outside
some graphs, those graphs' outputs must stay exactly as they are. With those graphs cut out, they must stay so to within
rounding.
"""

import itertools
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from gat.data.batch import LEVELS, Batch, Levels
from gat.data.graph import Graph, to_host
from gat.data.sparse import SparseFeatures
from gat.engine.interface import Model
from gat.engine.nans import explain_nan
from gat.engine.trial import Results, Trial
from gat.errors import InputError
from gat.kernels import bridges
from gat.system import keras_hooks
from gat.system.built_in import is_built_in

Rows = dict[str, slice]  # by level: the rows of some consecutive graphs of a batch

BATCHES_TRIED = 4  # in search of a graph with many edges
# As shares of the largest value. Another shape changes the order of sums, and a GPU changes it from run to run.
SAME_SHAPE_TOLERANCE, GPU_TOLERANCE, OTHER_SHAPE_TOLERANCE, HALF_PRECISION_TOLERANCE = 5e-7, 1e-4, 5e-3, 5e-2

UNLESS_MEANT = "If the model means to do so, set its `mixes_graphs = True`."
COUNTS_PADDING = (
    "The batches' padding changes this model's results, so something in it looks across all the rows. Leave the "
    "padding out with `graph.real_nodes`, `real_edges` or `real_graphs`. Give `BatchNormalization` one of those as its "
    f"`mask`, or replace it with `GraphBatchNormalization`, and drop any `activity_regularizer`. {UNLESS_MEANT}"
)
MIXES_GRAPHS = (
    "This model mixes the graphs of a batch: a graph's output differs from what it gets alone. Keep any mean, "
    "attention or search for neighbours within each graph, by `graph.graph_ids`. Only the edges are renumbered in a "
    f"batch, and not nodes' numbers in other fields. {UNLESS_MEANT}"
)


def check(model: Model, batches: Iterable[Batch], levels: Levels, training: bool) -> None:
    """Tries a user's model once on each kind of batch. With `training`, it also tries a training pass."""
    if is_built_in(model) or model.mixes_graphs:
        return
    several = (batch for batch in itertools.islice(batches, BATCHES_TRIED) if batch.graph.num_graphs > 1)
    candidates = [keras.tree.map_structure(to_host, batch) for batch in several]
    candidates = [batch for batch in candidates if _can_be_cut(batch, levels)]
    for kind in sorted(set(map(_kind, candidates)), reverse=True):
        if (*kind, training) not in model.engine.trials_passed:
            batch = max((each for each in candidates if _kind(each) == kind), key=lambda each: _subjects(each)[0])
            if fault := _Comparison(model, batch, levels).fault(training):
                raise InputError(fault)
            model.engine.trials_passed |= {(*kind, training), (*kind, False)}


def tolerates_padding(model: Model, batch: Batch, levels: Levels) -> bool | None:
    """Whether the model predicts on this padded batch as on its graphs alone, with rows that can be cut back.

    It returns None if the batch is too plain to tell.
    """
    batch = keras.tree.map_structure(to_host, batch)
    if batch.graph.num_graphs == 1 or not _can_be_cut(batch, levels) or not batch.graph.real_edges.any():
        return None
    try:
        comparison = _Comparison(model, batch, levels)
        is_sound = comparison.fault(training=False) is None and all(comparison.output_levels)
    except Exception:  # noqa: BLE001, since a model that needs its graph's exact size may fail in any way
        return False
    if is_sound:
        model.engine.trials_passed.add((*_kind(batch), False))
    return is_sound


def _can_be_cut(batch: Batch, levels: Levels) -> bool:
    """Whether each field's level is known, and each graph's edges lie together."""
    graph = batch.graph
    in_order = (np.diff(graph.graph_ids[graph.receivers[graph.real_edges]]) >= 0).all()
    return bool(in_order and graph.real_nodes.any()) and levels.keys() >= {"features", *batch._fields[2:]}


def _kind(batch: Batch) -> tuple[int, ...]:
    """Returns whether a batch is padded, and whether none, one or several of its graphs have nodes, and have edges."""
    subjects = _subjects(batch)
    with_edges = sum(edges > 0 for edges, *_ in subjects)
    return not batch.graph.real_graphs.all(), min(len(subjects), 2), min(with_edges, 2)


def _subjects(batch: Batch) -> list[tuple[int, int, int]]:
    """Returns the edges, nodes and number of each real graph that has nodes, the most telling first.

    The first graph comes last, because a model that forgets where a graph starts is right on that one.
    """
    graph = batch.graph
    nodes, edges = np.diff(graph.graph_starts), np.diff(graph.incoming_starts[graph.graph_starts])
    sizes = [(int(edges[number]), int(nodes[number]), int(number)) for number in np.flatnonzero(nodes)]
    return sorted(sizes, key=lambda size: (size[0] > 0, size[2] > 0, size), reverse=True)


def _rows_of(graph: Graph, first: int, end: int) -> Rows:
    nodes = graph.graph_starts[[first, end]]
    return {"node": slice(*nodes), "edge": slice(*graph.incoming_starts[nodes]), "graph": slice(first, end)}


class _Comparison:
    """One model on one batch, and on its variants."""

    def __init__(self, model: Model, batch: Batch, levels: Levels) -> None:
        self.batch, self.trial = batch, Trial(model, batch)
        self._usual_by_mode: dict[bool, tuple[Results, Results]] = {}
        self.levels = {name: level for name, level in levels.items() if name in batch._fields and level in LEVELS}
        is_half = any(layer.compute_dtype in ("float16", "bfloat16") for layer in keras_hooks.all_layers(model))
        self.loose = HALF_PRECISION_TOLERANCE if is_half else OTHER_SHAPE_TOLERANCE
        on_gpu = HALF_PRECISION_TOLERANCE if is_half else GPU_TOLERANCE
        self.tight = SAME_SHAPE_TOLERANCE if bridges.active().device() == "cpu" else on_gpu

        graph, outputs = batch.graph, self._usual(False)[0].outputs
        explain_nan(model, outputs, [batch])
        self.subjects = [_rows_of(graph, number, number + 1) for *_, number in _subjects(batch)]
        alone = self.trial.results(self._cut_to(self.subjects[0])).outputs
        totals = {"node": graph.num_nodes, "edge": graph.num_edges, "graph": graph.num_graphs}
        counts = {level: ((totals[level],), (rows.stop - rows.start,)) for level, rows in self.subjects[0].items()}
        # For each output, the levels that its numbers of rows allow. With none, it is compared whole.
        self.output_levels = [
            [level for level in LEVELS if counts[level] == (together.shape[:1], apart.shape[:1])]
            for together, apart in zip(outputs, alone, strict=True)
        ]

    def fault(self, training: bool) -> str | None:
        """Returns what is wrong with the model, or None.

        In training, the real graphs of a model that keeps running statistics may share those.
        """
        is_padded, has_several = not self.batch.graph.real_graphs.all(), len(self.subjects) > 1
        real = _rows_of(self.batch.graph, 0, int(self.batch.graph.real_graphs.sum()))
        modes = [False, True] if training and not self._usual(True)[0].moved_statistics else [False]
        tried = itertools.product((self.subjects[0], self.subjects[-1]), modes)
        if has_several and any(self._notices_other_values(rows, mode) for rows, mode in tried):
            return MIXES_GRAPHS
        if is_padded and self._notices_other_values(real, training, with_totals=True):
            return COUNTS_PADDING
        if self._notices_cutting(self.subjects[0]):
            return MIXES_GRAPHS if has_several else COUNTS_PADDING
        has_totals = bool(self._usual(False)[0].totals)
        if is_padded and (training or has_totals) and self._notices_cutting(real, training, with_totals=True):
            return COUNTS_PADDING
        return None

    def _usual(self, training: bool) -> tuple[Results, Results]:
        """Returns the results of two passes over the batch as it is, which differ only by the model's own noise."""
        if training not in self._usual_by_mode:
            usual, again = (self.trial.results(self.batch, training) for _ in range(2))
            self._usual_by_mode[training] = usual, again
        return self._usual_by_mode[training]

    def _notices_other_values(self, rows: Rows, training: bool = False, with_totals: bool = False) -> bool:
        usual, again = self._usual(training)
        for near in (True, False):
            other = self.trial.results(self._with_other_values(rows, near), training)
            if self._differs(usual, again, other, rows, with_totals, is_cut=False):
                return True
        return False

    def _notices_cutting(self, rows: Rows, training: bool = False, with_totals: bool = False) -> bool:
        usual, again = self._usual(training)
        if usual.drew_noise:  # which another shape would change
            return False
        other = self.trial.results(self._cut_to(rows), training)
        return self._differs(usual, again, other, rows, with_totals, is_cut=True)

    def _differs(self, usual: Results, again: Results, other: Results, rows: Rows, totals: bool, is_cut: bool) -> bool:
        """Whether these rows' outputs differ, or with `totals` the penalties and the running statistics."""
        tolerance = self.loose if is_cut else self.tight
        outputs = zip(self.output_levels, usual.outputs, again.outputs, other.outputs, strict=True)
        for levels, expected, repeat, actual in outputs:
            choices: list[Any] = [rows[level] for level in levels] or [...]
            if not any(_agree(expected[at], repeat[at], actual if is_cut else actual[at], tolerance) for at in choices):
                return True
        pairs = zip(usual.totals, again.totals, other.totals, strict=True)
        return totals and not all(_agree(expected, repeat, actual, tolerance) for expected, repeat, actual in pairs)

    def _cut_to(self, rows: Rows) -> Batch:
        graph, nodes, graphs = self.batch.graph, rows["node"], rows["graph"]
        cut = Graph.from_edges(graph.edges[rows["edge"]] - nodes.start, int(nodes.stop - nodes.start))
        starts = graph.graph_starts[graphs.start : graphs.stop + 1] - nodes.start
        arrays: dict[str, Any] = {"graph": cut._replace(graph_starts=starts)}
        for name, level in self.levels.items():
            array = getattr(self.batch, name)
            is_sparse = isinstance(array, SparseFeatures)
            arrays[name] = SparseFeatures.from_matrix(array.to_scipy()[nodes]) if is_sparse else array[rows[level]]
        return self.batch._replace(**arrays)

    def _with_other_values(self, rows: Rows, near: bool) -> Batch:
        """Replaces the values outside these rows: by ones that are `near` to those inside, or else by large ones.

        With the large ones, all the padded edges also meet at one node.
        """
        graph = self.batch.graph
        edges = np.where(graph.real_edges[:, None] | near, graph.edges, graph.num_nodes - 1).astype(np.int32)
        arrays: dict[str, Any] = {"graph": graph._replace(edges=edges)}
        for name, level in self.levels.items():
            array, kept = getattr(self.batch, name), rows[level]
            if isinstance(array, SparseFeatures):
                is_outside = (array.pattern.receivers < kept.start) | (array.pattern.receivers >= kept.stop)
                arrays[name] = array._replace(values=array.values + is_outside)
            elif kept.stop > kept.start:
                values = np.resize(array[kept] if near else array.max(axis=0), array.shape)
                if array.dtype.kind == "f":
                    values += (1e-3 if near else 1) * (array.std() or 1)
                if name == "edge_gates":
                    values[values > 1] = 1
                values[kept] = array[kept]
                arrays[name] = values
        return self.batch._replace(**arrays)


def _agree(expected: np.ndarray, repeat: np.ndarray, actual: np.ndarray, tolerance: float) -> bool:
    """Whether `actual` is as near to `expected` as rounding explains, or the noise that a `repeat` of it shows."""
    finite = np.isfinite(expected) & np.isfinite(repeat)
    scale, noise = (np.abs(each).max(initial=0) for each in (expected[finite], expected[finite] - repeat[finite]))
    bound = tolerance * scale + 10 * noise + 1e-6
    return actual.shape == expected.shape and np.allclose(actual, expected, 0, bound, equal_nan=True)
