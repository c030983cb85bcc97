"""Reading `.keras` files of format 1, in which a model's inputs could be a tuple, a dictionary or a `Batch`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

EDGE_ROW = {"shape": [2], "dtype": "int32"}
# The earliest files lack these arguments, and were made when they had other values than today's defaults.
FORMER_ARGUMENTS = {
    "gat>GeometricNetwork": {"update_coordinates": True},
    "gat>CIGA": {"detach_spurious": False},
    "gat>GAT": {"balance_relations": False},
}


def upgraded_build_config(config: dict[str, Any], input_fields: Sequence[str] | None) -> dict[str, Any]:
    """Gives each input its field's name. A tuple's further items are the model's `input_fields`, in order."""
    if "format" in config:
        return config
    rows = list(config["rows"])
    if "keys" in config:
        names = _field_names(dict(zip(config["keys"], rows, strict=True)))
    else:
        rows.insert(1, EDGE_ROW)
        unnamed = [f"input_{number}" for number in range(2, len(rows))]
        further = [*(input_fields or ()), *unnamed[len(input_fields or ()) :]]
        names = config.get("fields") or ["features", "graph", *further[: len(unnamed)]]
    named = [row | {"name": name} for name, row in zip(names, rows, strict=True)]
    named.sort(key=lambda row: {"features": 0, "graph": 1}.get(row["name"], 2))
    return config | {"rows": named, "from_format_1": True}


def upgraded_functional_config(config: dict[str, Any]) -> dict[str, Any]:
    """Gives the features and the graph their fields' names, in a Functional model whose inputs are a dictionary."""
    inputs = config.get("input_layers")
    if not isinstance(inputs, Mapping) or "class_name" in inputs:
        return config
    layers = {layer["name"]: layer["config"] for layer in config["layers"]}
    declared = {key: layers[name] for key, (name, *_) in inputs.items()}
    rows = {key: {"shape": list(each["batch_shape"][1:]), "dtype": each["dtype"]} for key, each in declared.items()}
    return config | {"input_layers": dict(zip(_field_names(rows), inputs.values(), strict=True))}


def with_former_arguments(registered_name: str, config: dict[str, Any]) -> dict[str, Any]:
    return FORMER_ARGUMENTS.get(registered_name, {}) | config


def restore_former_defaults(layers: Iterable[Any]) -> None:
    """Gives the layers that a user's model makes in its constructor the defaults that they were trained with."""
    for layer in layers:
        if getattr(layer, "softmax_is_default", False):
            layer.softmax = "across"
        if hasattr(layer, "balances_relations"):
            layer.balances_relations = False


def _field_names(rows: Mapping[str, dict[str, Any]]) -> list[str]:
    """Returns a dictionary's keys, with "graph" and "features" in place of the two that stood for those."""
    like_edges = [key for key, row in rows.items() if row["shape"] == [2] and "int" in row["dtype"]]
    graph = next(key for key in ("graph", "edges", *like_edges, *rows) if key in rows)
    features = next(key for key in ("features", "x", *rows) if key in rows and key != graph)
    return [{graph: "graph", features: "features"}.get(key, key) for key in rows]
