"""Refusing an export whose file could not serve a graph. Keras takes every input for rows of one batch."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.errors import InputError
from gat.kernels import bridges
from gat.system import keras_hooks


def check_format(format: str | None = None) -> None:
    """Refuses ONNX on PyTorch, where Keras makes no valid file. With no `format`, it checks any export under way."""
    if keras.backend.backend() == "torch":
        import torch

        if format == "onnx" or (bridges.active().is_exporting() and torch.onnx.is_in_onnx_export()):
            raise InputError(
                "ONNX export of graph layers is not supported on the PyTorch backend. "
                'Save the model and export it with KERAS_BACKEND=tensorflow, or use `format="torch"`.'
            )


def checked_edges(nodes: Any, width: int, edges: Tensor) -> Tensor:
    """Returns a layer's traced edges, or refuses an export under way that would misread them."""
    if len(edges.shape) != 2 or not bridges.active().is_exporting():
        return edges
    backend, dtype = keras.backend.backend(), keras.backend.standardize_dtype(edges.dtype)
    count = edges.shape[0]
    if "float" in dtype:
        if backend == "tensorflow" and keras_hooks.in_default_signature():
            return _as_integers(edges, dtype)
        raise InputError(
            "The exporter takes this model's edges for floats. Derive from `gat.models.GraphModel`, or export with "
            f'`input_signature=[(keras.InputSpec("float32", (None, {width})), keras.InputSpec("int32", (None, 2)))]`.'
        )
    if backend == "jax" and str(nodes) == str(count) == "batch":
        raise InputError(
            "This export would serve only graphs with as many edges as nodes. Use a `gat.models.GraphModel`, or export "
            f'a SavedModel with `jax2tf_kwargs={{"polymorphic_shapes": [("(n, {width})", "(e, 2)")]}}`.'
        )
    if backend == "torch" and isinstance(nodes, int) and nodes == count == 1:
        raise InputError(
            "This export would serve only graphs of one node and one edge. "
            "Give an `input_signature` with the numbers of nodes and edges to serve."
        )
    return edges


def _as_integers(edges: Tensor, dtype: str) -> Tensor:
    """Casts edges to integers. One that may have been rounded becomes -1, which makes the output NaN."""
    exact_below = {"bfloat16": 2**8, "float16": 2**11}.get(dtype, 2**24)
    return ops.cast(ops.where((edges == ops.floor(edges)) & (edges < exact_below), edges, -1), "int32")
