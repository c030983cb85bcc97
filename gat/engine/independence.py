"""Refusing a model whose answer for one graph depends on a batch's padding, or on the other graphs in it.

No reading of a model's code can tell that, so the model is tried: on a batch, on the same batch with other values
outside its first graph, and on that graph alone.
"""

import contextlib
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from gat.batching.padding import Shape, repeated
from gat.data.batch import LEVELS, Batch, Levels
from gat.data.graph import Graph, real_sizes, to_host
from gat.data.sparse import SparseFeatures
from gat.engine.interface import Model
from gat.engine.nans import explain_nan
from gat.errors import InputError
from gat.system import keras_hooks
from gat.system.built_in import is_built_in

BATCHES_TRIED = 4  # in search of one whose first graph has many edges
# As shares of the largest value. Another shape changes the order of sums, and a GPU may then round products otherwise.
SAME_SHAPE_TOLERANCE, OTHER_SHAPE_TOLERANCE, HALF_PRECISION_TOLERANCE = 1e-4, 5e-3, 5e-2

UNLESS_MEANT = "If the model means to do so, set its `mixes_graphs = True`."
COUNTS_PADDING = (
    "The batches' padding changes this model's results, so something in it looks across all the rows. Leave the "
    "padding out with `graph.real_nodes` and `graph.real_edges`, or use the pooling layers of `gat.layers`. Replace "
    f"`BatchNormalization` with `GraphBatchNormalization`, and drop any `activity_regularizer`. {UNLESS_MEANT}"
)
MIXES_GRAPHS = (
    "This model mixes the graphs of a batch: a graph's output differs from what it gets alone. Keep any mean, "
    f"attention or search for neighbours within each graph, by `graph.graph_ids`. {UNLESS_MEANT}"
)


def check(model: Model, batches: Iterable[Batch], levels: Levels, training: bool) -> None:
    """Tries a user's model once on each kind of batch. With `training`, it also tries a training pass."""
    if is_built_in(model) or model.mixes_graphs:
        return
    candidates = (keras.tree.map_structure(to_host, each) for each in itertools.islice(batches, BATCHES_TRIED))
    for kind, alike in itertools.groupby(sorted(candidates, key=_kind), key=_kind):
        if (*kind, training) in model.engine.trials_passed:
            continue
        batch = max(alike, key=lambda each: _first_graph_size(each.graph)[::-1])
        if is_worth_trying(batch, levels):
            if fault := _Trial(model, batch, levels).fault(training):
                raise InputError(fault)
            model.engine.trials_passed |= {(*kind, training), (*kind, False)}


def passes(model: Model, batch: Batch, levels: Levels) -> bool:
    """Whether the model predicts the same on this padded batch as on its graphs alone."""
    try:
        check(model, [batch], levels, training=False)
    except Exception:  # noqa: BLE001, since a model that needs its graph's exact size may fail in any way
        return False
    return True


def is_worth_trying(batch: Batch, levels: Levels) -> bool:
    """Whether the batch holds more than its first graph, and that graph can be cut out of it."""
    graph = batch.graph
    if graph.num_graphs == 1 or not levels.keys() >= {"features", *batch._fields[2:]}:
        return False
    size = _first_graph_size(graph)
    return size.node > 0 and bool((to_host(graph.edges)[: size.edge] < size.node).all())


def _kind(batch: Batch) -> tuple[bool, bool]:
    """Returns whether a batch is padded, and whether it has several real graphs."""
    padding = int(batch.graph.padding_graphs[0])
    return padding > 0, batch.graph.num_graphs - padding > 1


def _first_graph_size(graph: Graph) -> Shape:
    nodes = int(graph.graph_starts[1])
    return Shape(nodes, int(graph.incoming_starts[nodes]), 1)


class _Results(NamedTuple):
    outputs: list[np.ndarray]
    state: list[np.ndarray]  # the variables that are not trained, after the pass
    penalties: list[np.ndarray]


class _Trial:
    """One model on one batch. It changes no variable."""

    def __init__(self, model: Model, batch: Batch, levels: Levels) -> None:
        keras_hooks.build_on(model, batch)
        self.model, self.batch = model, batch
        self.levels = {name: level for name, level in levels.items() if name in batch._fields and level in LEVELS}
        self.trainable = [_not_all_zero(ops.convert_to_numpy(each)) for each in model.trainable_variables]
        self.others = [ops.convert_to_numpy(each) for each in model.non_trainable_variables]
        self.run = self._pass
        if keras.backend.backend() == "jax" and model.jit_compile:
            import jax

            self.run = jax.jit(self._pass, static_argnums=3)
        dtypes = {layer.compute_dtype for layer in keras_hooks.all_layers(model)}
        self.least_tolerance = HALF_PRECISION_TOLERANCE if dtypes & {"float16", "bfloat16"} else 0

    def fault(self, training: bool) -> str | None:
        """Returns what is wrong with the model, or None."""
        graph, (is_padded, has_several) = self.batch.graph, _kind(self.batch)
        first = _first_graph_size(graph)
        real = Shape(*real_sizes(graph), graph.num_graphs - int(graph.padding_graphs[0]))
        together, again = (self._results(self.batch, False) for _ in range(2))
        explain_nan(self.model, together.outputs, [self.batch])
        alone = self._results(self._cut_to(first), False)
        self.rows = [len(each) if each.ndim else None for each in alone.outputs]  # those of the first graph

        if has_several and self._notices_rows_after(first, training=False):
            return MIXES_GRAPHS
        if is_padded and any(self._notices_rows_after(real, mode) for mode in {False, training}):
            return COUNTS_PADDING
        draws_noise = not all(map(np.array_equal, together.state, self.others))  # which another shape would change
        usual, repeat, cut_out = map(self._of_first_graph, (together, again, alone))
        if not draws_noise and self._differs(usual, repeat, cut_out, OTHER_SHAPE_TOLERANCE):
            return MIXES_GRAPHS if has_several else COUNTS_PADDING
        return None

    def _notices_rows_after(self, kept: Shape, training: bool) -> bool:
        """Whether other values beyond the `kept` rows change the first graph's outputs.

        Where all the real rows are kept, the running statistics and the penalties must not change either.
        """
        keeps_all = kept.node == real_sizes(self.batch.graph)[0]

        def compared(batch: Batch) -> list[np.ndarray]:
            results = self._results(batch, training)
            return self._of_first_graph(results) + (results.state + results.penalties if keeps_all else [])

        usual, again = compared(self.batch), compared(self.batch)
        changed = (self._with_other_rows(kept, near) for near in (True, False))
        return any(self._differs(usual, again, compared(batch), SAME_SHAPE_TOLERANCE) for batch in changed)

    def _of_first_graph(self, results: _Results) -> list[np.ndarray]:
        return [each[:rows] if each.ndim else each for each, rows in zip(results.outputs, self.rows, strict=True)]

    def _differs(self, usual: list[Any], again: list[Any], other: list[Any], tolerance: float) -> bool:
        """Whether `other` is further from `usual` than rounding explains, or the noise that `again` shows."""
        for expected, repeat, actual in zip(usual, again, other, strict=True):
            finite = np.isfinite(expected) & np.isfinite(repeat)
            scale, noise = (
                np.abs(each).max(initial=0) for each in (expected[finite], expected[finite] - repeat[finite])
            )
            bound = max(tolerance, self.least_tolerance) * scale + 10 * noise + 1e-7
            if actual.shape != expected.shape or not np.allclose(actual, expected, 0, bound, equal_nan=True):
                return True
        return False

    def _cut_to(self, size: Shape) -> Batch:
        arrays: dict[str, Any] = {"graph": Graph.from_edges(self.batch.graph.edges[: size.edge], size.node)}
        for name, level in self.levels.items():
            array, rows = getattr(self.batch, name), getattr(size, level)
            is_sparse = isinstance(array, SparseFeatures)
            arrays[name] = SparseFeatures.from_matrix(array.to_scipy()[:rows]) if is_sparse else array[:rows]
        return self.batch._replace(**arrays)

    def _with_other_rows(self, kept: Shape, near: bool) -> Batch:
        """Replaces the rows beyond those `kept`: by values that are `near` to those, or else by large ones."""
        arrays: dict[str, Any] = {}
        for name, level in self.levels.items():
            array, rows = getattr(self.batch, name), getattr(kept, level)
            if isinstance(array, SparseFeatures):
                arrays[name] = array._replace(values=array.values + (array.pattern.receivers >= rows))
            elif rows:
                arrays[name] = changed = repeated(array[:rows], len(array))
                if not near:
                    changed[rows:] = array.max(axis=0)
                if array.dtype.kind == "f":
                    changed[rows:] += (1e-3 if near else 1) * (array.std() or 1)
        return self.batch._replace(**arrays)

    def _pass(self, trainable: list[Any], others: list[Any], batch: Batch, training: bool) -> Any:
        return self.model.stateless_call(trainable, others, batch, training=training, return_losses=True)

    def _results(self, batch: Batch, training: bool) -> _Results:
        with _same_dropout() if training else contextlib.nullcontext():
            groups = self.run(self.trainable, self.others, batch, training)
        return _Results(*([_in_float64(each) for each in keras.tree.flatten(group)] for group in groups))


def _not_all_zero(weights: np.ndarray) -> np.ndarray:
    """Gives values to weights that start at zero, which would hide whatever they multiply."""
    return weights if weights.any() else np.random.default_rng(0).normal(0, 0.1, weights.shape).astype(weights.dtype)


def _in_float64(tensor: Any) -> np.ndarray:
    return np.asarray(ops.convert_to_numpy(tensor), np.float64)


def _same_dropout() -> contextlib.AbstractContextManager[None]:
    """Restores PyTorch's global generator afterwards, since Keras's dropout draws from that one."""
    if keras.backend.backend() != "torch":
        return contextlib.nullcontext()
    import torch

    return torch.random.fork_rng(devices=range(torch.cuda.device_count()))
