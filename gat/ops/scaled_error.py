"""The mean absolute scaled error of each graph in a batch."""

import contextlib
import contextvars
from collections.abc import Iterator

from keras import ops

from gat.data.graph import Graph, Tensor
from gat.errors import InputError
from gat.ops.pooling import weights_by_graph

LEAST_SCALE = 1e-7

_batch = contextvars.ContextVar[Graph | None]("batch", default=None)


@contextlib.contextmanager
def within(graph: Graph | None) -> Iterator[None]:
    """Tells the graph to a scaled error inside a user's own loss or metric, which has no argument for it."""
    token = _batch.set(graph)
    try:
        yield
    finally:
        _batch.reset(token)


def scaled_errors(y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None, dtype: str) -> tuple[Tensor, Tensor]:
    """Returns each graph's error, and for each graph 1 if it has any node that counts, else 0.

    The weights are (N,) for one graph, or (N, graphs) with a column for each.
    """
    y_true, y_pred = (ops.convert_to_tensor(y) for y in (y_true, y_pred))
    y_true, y_pred = (ops.cast(y if len(y.shape) == 2 else ops.expand_dims(y, -1), dtype) for y in (y_true, y_pred))
    if len(y_pred.shape) != 2 or tuple(y_true.shape[1:]) != tuple(y_pred.shape[1:]):
        raise InputError(
            "Targets and predictions must both have shape (nodes,) or (nodes, columns), with equal columns."
        )

    weights = ops.ones_like(y_true[:, 0]) if sample_weight is None else ops.convert_to_tensor(sample_weight)
    if (graph := _batch.get()) is not None and tuple(weights.shape[1:]) in ((), (1,)):
        weights = weights_by_graph(ops.reshape(ops.cast(weights, dtype), (-1,)), graph)
    weights = ops.cast(ops.transpose(weights) if len(weights.shape) == 2 else ops.reshape(weights, (1, -1)), dtype)
    counted = ops.any(weights != 0, axis=0)[:, None]
    y_true, y_pred = ops.where(counted, y_true, 0.0), ops.where(counted, y_pred, 0.0)

    def graph_sums(values: Tensor) -> Tensor:  # not a matrix product, which a GPU would round to TF32
        return ops.sum(weights[:, :, None] * values, axis=1)

    mass = ops.sum(weights, axis=1, keepdims=True)
    means = ops.divide_no_nan(graph_sums(y_true), mass)  # (graphs, columns)
    scales = graph_sums(ops.abs(y_true - means[:, None]))
    errors = graph_sums(ops.abs(y_true - y_pred)) / ops.maximum(scales, LEAST_SCALE)
    return ops.mean(errors, axis=1), ops.cast(mass[:, 0] > 0, dtype)
