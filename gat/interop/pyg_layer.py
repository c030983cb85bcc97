"""PyTorch Geometric's attention layers as Keras layers."""

from typing import Any

import numpy as np

from gat.errors import InputError
from gat.layers import MultiHeadGraphAttention
from gat.layers.self_loop_attention import SelfLoopAttention

# The methods that make up what a PyG layer computes.
STEPS = ("forward", "edge_updater", "edge_update", "propagate", "message", "aggregate", "update")
LINEAR_MAPS = (
    *("lin", "lin_src", "lin_dst", "lin_l", "lin_r", "lin_edge", "res"),
    *("lin_query", "lin_key", "lin_value", "lin_skip", "lin_beta"),
)

Weights = dict[str, np.ndarray | None]  # by our names. None where PyG's layer has no such weight


def from_pyg_layer(conv: Any) -> MultiHeadGraphAttention:
    """Returns a built layer with the settings and weights of a `GATConv`, `GATv2Conv` or `TransformerConv`.

    Call it as `layer((x, edge_index.T))`. If `conv` adds self-loops, so does the layer that is returned, and the
    outputs are PyG's on any graph. A subclass that changes what the layer computes is refused.
    """
    pygs = [each.__name__ for each in type(conv).__mro__ if each.__module__.startswith("torch_geometric.")]
    kind = next((name for name in pygs if name in _READERS), None)
    if kind is None:
        raise InputError(
            f"Expected PyTorch Geometric's GATConv, GATv2Conv or TransformerConv; got {type(conv).__name__}."
        )
    if changed := _changes(conv):
        raise InputError(
            f"This {type(conv).__name__} has its own `{changed[0]}`, which would be lost. If it computes the same, "
            f"load its `state_dict()` into a plain {kind} and convert that."
        )
    if conv.flow != "source_to_target" or conv.aggr not in ("add", "sum"):
        raise InputError(f"Only the default `flow` and `aggr` convert; got {conv.flow!r} and {conv.aggr!r}.")
    options, found = _READERS[kind](conv)
    layer_class = MultiHeadGraphAttention
    if kind != "TransformerConv" and conv.add_self_loops:
        layer_class = SelfLoopAttention
        if conv.lin_edge is not None:
            fill_value = conv.fill_value.tolist() if hasattr(conv.fill_value, "tolist") else conv.fill_value
            options["fill_value"] = 1.0 if fill_value is None else fill_value

    weights = {name: value for name, value in found.items() if value is not None}
    layer = layer_class(
        conv.out_channels,
        conv.heads,
        "concat" if conv.concat else "avg",
        use_bias=any(name.endswith("bias") for name in weights),
        residual="residual_kernel" in weights,
        project_residual="residual_kernel" in weights,
        attention_dropout=conv.dropout,
        **options,
    )
    shapes = {name: (None, len(value)) for name, value in weights.items()}
    layer.build(
        (shapes["kernel"], (None, 2)),
        edge_features_shape=shapes.get("edge_kernel"),
        receiver_features_shape=shapes.get("receiver_kernel"),
    )
    for variable in layer.weights:
        if variable.name in weights or not variable.name.endswith("bias"):  # a bias that PyG lacks stays at zero
            variable.assign(weights[variable.name].reshape(variable.shape))
    return layer


def _changes(conv: Any) -> list[str]:
    """Returns the names of the steps and linear maps that are not PyG's own."""
    subclasses = [kind for kind in type(conv).__mro__ if not kind.__module__.startswith(("torch_geometric.", "torch."))]
    found = [(name, vars(owner)[name]) for owner in (conv, *subclasses) for name in STEPS if name in vars(owner)]
    steps = [name for name, step in found if not _is_pygs(name, step)]
    maps = {name: each for name, each in conv.named_children() if name in LINEAR_MAPS}
    return steps + [name for name, each in maps.items() if not type(each).__name__.endswith("Linear")]


def _is_pygs(name: str, step: Any) -> bool:
    """Returns whether PyG wrote this step. It generates some for each subclass, in modules named after them."""
    module = getattr(step, "__module__", None) or ""
    return module.startswith("torch_geometric.") or module.endswith(f"_{name}")


def _read_gat(conv: Any) -> tuple[dict[str, Any], Weights]:
    edge_kernel = _kernel(conv.lin_edge)
    if edge_kernel is not None:  # PyG's edge matrix and edge vector only ever act as their product
        edge_kernel = (edge_kernel.reshape(-1, conv.heads, conv.out_channels) * _array(conv.att_edge)).sum(axis=-1)
    return {"attention": "gat", "negative_slope": conv.negative_slope}, {
        "kernel": _kernel(conv.lin_src if conv.lin is None else conv.lin),
        "receiver_kernel": _kernel(conv.lin_dst),
        "sender_vector": _array(conv.att_src),
        "receiver_vector": _array(conv.att_dst),
        "edge_kernel": edge_kernel,
        "residual_kernel": _kernel(conv.res),
        "bias": _array(conv.bias),
    }


def _read_gatv2(conv: Any) -> tuple[dict[str, Any], Weights]:
    weights = {
        "kernel": _kernel(conv.lin_l),
        "kernel_bias": _array(conv.lin_l.bias),
        "attention_vector": _array(conv.att),
        "edge_kernel": _kernel(conv.lin_edge),
        "residual_kernel": _kernel(conv.res),
        "bias": _array(conv.bias),
    }
    if not conv.share_weights:
        weights |= {"receiver_kernel": _kernel(conv.lin_r), "receiver_bias": _array(conv.lin_r.bias)}
    return {"attention": "gatv2", "negative_slope": conv.negative_slope, "share_weights": conv.share_weights}, weights


def _read_transformer(conv: Any) -> tuple[dict[str, Any], Weights]:
    weights = {
        "kernel": _kernel(conv.lin_value),
        "kernel_bias": _array(conv.lin_value.bias),
        "receiver_kernel": _kernel(conv.lin_query),
        "receiver_bias": _array(conv.lin_query.bias),
        "key_kernel": _kernel(conv.lin_key),
        "key_bias": _array(conv.lin_key.bias),
        "edge_kernel": _kernel(conv.lin_edge),
    }
    if conv.root_weight:  # without it, PyG still makes `lin_skip` and never uses it
        weights |= {"residual_kernel": _kernel(conv.lin_skip), "bias": _array(conv.lin_skip.bias)}
        weights["gate_kernel"] = _kernel(conv.lin_beta)
    return {"attention": "dot", "gated_residual": weights.get("gate_kernel") is not None}, weights


_READERS = {"GATConv": _read_gat, "GATv2Conv": _read_gatv2, "TransformerConv": _read_transformer}


def _kernel(linear: Any) -> np.ndarray | None:
    return None if linear is None else _array(linear.weight, transposed=True)


def _array(parameter: Any, transposed: bool = False) -> np.ndarray | None:
    if parameter is None:
        return None
    if "Uninitialized" in type(parameter).__name__:
        raise InputError("This layer's sizes are still lazy. Call it once in PyTorch, then convert it.")
    return (parameter.T if transposed else parameter).detach().float().cpu().numpy().copy()
