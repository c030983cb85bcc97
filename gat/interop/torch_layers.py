"""Our layers in a plain PyTorch program."""

from typing import Any

import keras

from gat.errors import InputError, check_count
from gat.layers import GraphLayer
from gat.layers import inputs as checks
from gat.system import keras_hooks


def to_torch(layer: GraphLayer, features: int | None = None, **widths: int) -> Any:
    """Returns a graph layer as an ordinary `torch.nn.Module`. Keras must run on PyTorch: set `KERAS_BACKEND=torch`.

    Call the module as `module(x, edge_index)`, with PyG's (2, E) edges. Edge features may come third, and the layer's
    other arguments by name. A layer that pools or attends within each graph also needs PyG's `batch`.

    The module follows `train()` and `eval()`, draws its dropout from PyTorch's generator, and compiles with
    `fullgraph=True`. Its parameters are the layer's own, and its `state_dict` loads into one that was made alike.
    It indexes an `edge_index` once, and recognises it afterwards.

    Args:
        layer: One of `gat.layers`, or your own `GraphLayer`.
        features: The width of x, if the layer is not built yet.
        **widths: The widths of the other arrays that it will get, such as `edge_features=3`.

    Examples:
        ```py
        conv = gat.interop.to_torch(gat.layers.MultiHeadGraphAttention(8, attention="gatv2"), features=16)
        y = conv(data.x, data.edge_index)
        ```
    """
    if keras.backend.backend() != "torch":
        raise InputError(
            f"Keras is running on {keras.backend.backend()}. Set `KERAS_BACKEND=torch` before you import gat or Keras."
        )
    if not isinstance(layer, GraphLayer):
        raise InputError(
            f"Expected a graph layer; got a {type(layer).__name__}. `gat.layers.Sequential` joins several."
        )
    if features is not None:
        _build(layer, {"x": features} | widths)
    elif not all(each.built for each in keras_hooks.all_layers(layer)):
        raise InputError("The layer has no weights yet. Give the width of its input: `to_torch(layer, features=16)`.")
    has_penalty = any(each.activity_regularizer for each in keras_hooks.all_layers(layer))
    if has_penalty or any(each.regularizer or each.constraint for each in layer.weights):
        raise InputError("PyTorch would ignore the layer's regularizers and constraints. Use its `weight_decay`.")

    from gat.interop.torch_module import GraphModule

    return GraphModule(layer)


def _build(layer: GraphLayer, widths: dict[str, int]) -> None:
    for name, width in widths.items():
        check_count("features" if name == "x" else name, width)
    count = checks.SYMBOLIC_ROWS
    arrays = {name: keras.KerasTensor((count, width)) for name, width in widths.items()}
    if "relations" in layer.fields_taken():
        arrays["relations"] = keras.KerasTensor((count,), "int32")
    inputs = arrays.pop("x"), keras.KerasTensor((count, 2), "int32")
    keras_hooks.traced_output(lambda inputs, arrays: layer(inputs, **arrays), inputs, arrays)
