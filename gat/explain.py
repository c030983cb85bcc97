"""Why a model gave an output: the share of each column, node and edge, by integrated gradients."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import scipy.sparse
from keras import ops

from gat.data.batch import FIELD_LEVELS, Batch, as_dict
from gat.data.graph import Tensor, to_host
from gat.data.sparse import SparseFeatures
from gat.engine import entry
from gat.engine.feed import indexed
from gat.engine.model import GraphModel
from gat.errors import InputError, check_count
from gat.models.compiled_parts import CompiledParts

__all__ = ["Attribution", "attribute"]

USUAL_FIELDS = "features", "edge_features", "positions", "graph_features"


@dataclasses.dataclass(frozen=True)
class Attribution:
    """What each number in a model's inputs added to one output. Together they make up `value − baseline_value`.

    Attributes:
        value: The output that is explained.
        baseline_value: The same output on the baseline, which is the same graph with blank features.
        fields: For each input that was varied, an array of its shape. Sparse features give a SciPy matrix.
        columns: (F,): the contribution of each column of the features, summed over the nodes.
        nodes: (N,): the contribution of each node's own inputs, and of the features of the edges that it sends along.
    """

    value: float
    baseline_value: float
    fields: dict[str, Any]
    columns: np.ndarray
    nodes: np.ndarray


def attribute(
    model: GraphModel,
    inputs: Any,
    row: int = 0,
    output: Any = None,
    *,
    baseline: Mapping[str, Any] | None = None,
    steps: int = 64,
) -> Attribution:
    """Attributes one output of any `GraphModel` to its inputs, by integrated gradients (Sundararajan et al. 2017).

    An input x with the baseline b contributes (x − b) times the mean gradient on the straight path from b to x. The
    edges stay as they are. Unlike attention, this follows every way by which an input reaches the output.

    Args:
        model: A trained model with one output. It runs without dropout.
        inputs: One graph, in any form that the model takes.
        row: The node, edge or graph whose output to explain.
        output: The column of that row, by default its largest. Or a weight for each column, such as `[-1, 1]` for the
            margin of the second class over the first.
        baseline: By field, what to compare with, which is broadcast to the field's shape. A field of your own is varied
            only if it is named here. By default it is 0 for `features`, `edge_features`, `positions` and
            `graph_features`.
        steps: Points on the path. With more, the contributions add up more exactly.

    Examples:
        >>> import gat
        >>> data = gat.GraphData(gat.Graph.from_edges([[0, 1], [1, 2]], 4), np.eye(4))
        >>> found: Attribution = attribute(gat.models.GAT(2, units=8, num_layers=1), data, row=2)
        >>> (found.nodes != 0).tolist()
        [False, True, True, False]
    """
    if not isinstance(model, GraphModel):
        raise InputError(
            "`attribute` takes a `gat.models.GraphModel`. Make yours one, with the same inputs and layers."
        )
    check_count("steps", steps)
    batch = indexed(entry.prepared(model, inputs))
    outputs = model.predict_on_batch(batch)
    weights = _weights(outputs, row, output)
    ends, starts = _ends_of_path(batch, baseline or {})

    def at(share: float) -> dict[str, np.ndarray]:
        return {name: starts[name] + share * (ends[name] - starts[name]) for name in ends}

    def gradient(given: dict[str, Any]) -> Tensor:
        return _gradient(model, given["batch"], given["varied"], given["weights"])

    # A normalised layer changes fastest near a blank input, so the points lie closer together there.
    cuts, total = np.linspace(0, 1, steps + 1) ** 2, np.zeros(sum(each.size for each in ends.values()))
    model.engine.parts = model.engine.parts or CompiledParts()
    for share, length in zip(((cuts[1:] + cuts[:-1]) / 2).tolist(), np.diff(cuts), strict=True):
        given = {"batch": batch, "varied": at(share), "weights": weights}
        total += length * model.engine.parts.run(model, "gradient", gradient, given)

    means = np.split(total, np.cumsum([each.size for each in ends.values()])[:-1])
    fields = {
        name: mean.reshape(ends[name].shape) * (ends[name] - starts[name])
        for name, mean in zip(ends, means, strict=True)
    }
    if isinstance(batch.features, SparseFeatures):
        fields["features"] = batch.features._replace(values=fields["features"]).to_scipy()
    value, baseline_value = (
        float((each * weights).sum()) for each in (outputs, model.predict_on_batch(_with_arrays(batch, at(0.0))))
    )
    return Attribution(value, baseline_value, fields, *_totals(batch, fields))


def _weights(outputs: Any, row: int, output: Any) -> np.ndarray:
    """Returns a weight for each of the model's outputs. Their weighted sum is what is explained."""
    if not isinstance(outputs, np.ndarray) or outputs.ndim > 2:
        raise InputError("`attribute` needs a model with one output of shape (rows, columns).")
    check_count("row", row, least=0)
    if row >= len(outputs):
        raise InputError(f"`row` must be from 0 to {len(outputs) - 1}; got {row}.")
    table = outputs.reshape(len(outputs), -1)
    weights, output = np.zeros(table.shape, np.float32), np.asarray(table[row].argmax() if output is None else output)
    if output.shape == table.shape[1:]:
        weights[row] = output
    elif output.ndim == 0 and output.dtype.kind in "iu" and 0 <= output < table.shape[1]:
        weights[row, output] = 1
    else:
        raise InputError(
            f"`output` must be a column from 0 to {table.shape[1] - 1}, or a weight for each; got {output}."
        )
    return weights.reshape(outputs.shape)


def _ends_of_path(batch: Batch, baseline: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Returns the arrays to vary and their baselines, in the order of their names. Of sparse features, the values."""
    arrays = as_dict(batch)
    if isinstance(batch.features, SparseFeatures):
        if np.any(baseline.get("features", 0)):
            raise InputError("Sparse features have a baseline of 0. For another, make them dense.")
        arrays["features"] = batch.features.values
    names = sorted({*baseline, *USUAL_FIELDS} & arrays.keys() - {"graph"})
    ends = {name: to_host(arrays[name]) for name in names if to_host(arrays[name]).dtype.kind == "f"}
    for name in sorted({*baseline, "features"} - ends.keys()):
        raise InputError(f"The model reads no `{name}` of floats from these inputs, so there is nothing to vary there.")
    starts = {}
    for name, end in ends.items():
        try:
            starts[name] = np.broadcast_to(np.asarray(baseline.get(name, 0), end.dtype), end.shape)
        except ValueError:
            raise InputError(f"The baseline of `{name}` must fit the shape {end.shape}.") from None
    return ends, starts


def _with_arrays(batch: Batch, arrays: Mapping[str, Tensor]) -> Batch:
    if isinstance(batch.features, SparseFeatures):
        arrays = {**arrays, "features": batch.features._replace(values=arrays["features"])}
    return batch._replace(**arrays)


def _gradient(model: GraphModel, batch: Batch, varied: dict[str, Tensor], weights: Tensor) -> Tensor:
    """Returns the gradients by the varied arrays, end to end in the order of their names."""

    def explained(arrays: dict[str, Tensor]) -> Tensor:
        outputs = model(_with_arrays(batch, arrays), training=False)
        return ops.sum(ops.cast(outputs, "float32") * weights)

    gradients = keras.ops.grad(explained)(varied)
    return ops.concatenate([ops.ravel(gradients[name]) for name in sorted(gradients)])


def _totals(batch: Batch, fields: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the contributions by column of the features, and by node."""
    features, count = fields["features"], batch.graph.num_nodes
    columns = (
        features.sum(axis=0) if scipy.sparse.issparse(features) else features.reshape(-1, features.shape[-1]).sum(0)
    )
    nodes = np.zeros(count)
    for name, values in fields.items():
        by_row = values.sum(axis=tuple(range(1, values.ndim))) if values.ndim > 2 else values
        by_row = by_row.sum(axis=1) if by_row.ndim == 2 else by_row
        if FIELD_LEVELS.get(name) == "node":
            nodes += by_row
        elif FIELD_LEVELS.get(name) == "edge":
            nodes += np.bincount(to_host(batch.graph.edges)[:, 0], by_row, count)[:count]
    return columns, nodes
