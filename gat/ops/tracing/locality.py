"""Refusing a function that mixes the rows of different edges. Its result would depend on the batch and its padding."""

from collections.abc import Iterable

import keras

from gat.errors import InputError
from gat.system.keras_recording import Call, Recorded

# Operations that keep the shape, or nearly, while they mix the entries along their `axis`.
ALONG_AN_AXIS = """
    Argsort Concatenate Cumprod Cumsum Diff Flip LayerNorm LogSoftmax Normalize RMSNorm Roll Softmax Sort Sparsemax
"""
PRODUCTS = ("Dot", "Einsum", "Inner", "Matmul", "Outer", "Tensordot")
BROADCASTING = ("Add", "Divide", "Maximum", "Minimum", "Multiply", "Power", "Subtract", "TrueDivide", "Where")


def across_edges(culprit: str) -> InputError:
    return InputError(
        f"The function reaches across edges, with {culprit}. Axis 0 has a row for each edge, and each row of the "
        "result may depend on that row alone. Use `gat.ops.reduce_edges` or `gat.ops.edge_softmax` to combine edges."
    )


def check(calls: Iterable[Call], num_edges: int | None) -> None:
    for call in calls:
        by_edge = [each for each in call.recorded_inputs if None in each.shape]
        if by_edge and _reaches_across(call, by_edge[0], num_edges):
            raise across_edges(f"`{type(call.operation).__name__}`")
        if call.name in BROADCASTING and len({each.shape[::-1].index(None) for each in by_edge}) > 1:
            shapes = " and ".join(str(each.shape).replace("None", "edges") for each in by_edge)
            raise InputError(
                f"The function's `{call.name}` lines up the edges with another axis, as it meets the shapes {shapes}. "
                "Give them as many axes, for example with `x[..., None]`."
            )


def _reaches_across(call: Call, x: Recorded, num_edges: int | None) -> bool:
    shape = call.outputs[0].shape
    if call.name in ("Take", "TakeAlongAxis") and call.arguments[0] is x:
        return call.operation.axis is None or x.shape[call.operation.axis] is None
    if None not in shape:
        # An array from outside the function may have fixed the number of edges, by broadcasting.
        return not (call.name in BROADCASTING or (shape[:1] == (num_edges,) and call.name not in PRODUCTS))
    if call.name in PRODUCTS:
        return shape.count(None) > 1
    if call.name == "GetItem" and call.arguments[0] is x and x.shape[0] is None:
        key = call.arguments[1] if isinstance(call.arguments[1], tuple) else (call.arguments[1],)
        return isinstance(key[0], slice) and key[0] != slice(None)
    if call.name in ALONG_AN_AXIS.split() or isinstance(call.operation, keras.layers.Softmax):
        axes = keras.tree.flatten(call.operation.axis)
        return any(axis is None or x.shape[axis] is None for axis in axes)
    return isinstance(call.operation, keras.layers.BatchNormalization) and call.keywords.get("training") is not False
