"""The labels of a model's outputs, and the weights that say which of them count."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gat.batching.device import in_floatx
from gat.batching.padding import Shape
from gat.data.graph import to_host
from gat.data.graph_data import GraphData
from gat.data.masks import standard_name, with_standard_names
from gat.errors import InputError

Output = str | int | None  # an output's name or index; None for the only one
LABEL_FIELDS = {"node": "labels", "graph": "graph_labels", "edge": "edge_labels"}  # the first present is the default


class Column(NamedTuple):
    """One output's labels."""

    level: str
    labels: np.ndarray
    weights: np.ndarray | None  # for each row, or for each label
    masks: Mapping[str, np.ndarray]
    skips_nan: bool = False  # a `GraphData`'s do; with other labels, that depends on the loss
    skips_negatives: bool = False
    skips_whole_rows: bool = False  # those with any missing label

    def missing(self) -> np.ndarray | None:
        """Marks the labels that are missing. It returns None if none is."""
        missing: Any = np.isnan(self.labels) if self.skips_nan and self.labels.dtype.kind == "f" else np.False_
        missing = missing | (self.labels < 0) if self.skips_negatives else missing
        if not missing.any():
            return None
        return missing.reshape(len(missing), -1).any(axis=1) if self.skips_whole_rows else missing


@dataclasses.dataclass(frozen=True)
class Targets:
    columns: dict[Output, Column]  # empty where there are no labels
    stray_masks: str | None = None  # the field that splits the data, if it is of another level than all the labels

    @classmethod
    def read(cls, source: Any, labels: Any, weights: Any, level: str | None, size: Shape | None = None) -> "Targets":
        """Reads the labels of a `GraphData` at this level, or the `labels` that take their place.

        `size` is that of the inputs, and is needed only with `labels`.
        """
        data = source if isinstance(source, GraphData) else None
        num_nodes = size.node if size else None
        if labels is None:
            found = _labels_of(data, level) if data else {}
        else:
            found = {key: (level or "node", each) for key, each in _by_output(labels, num_nodes).items()}
        if isinstance(weights, Mapping) and found and not weights.keys() <= found.keys():
            raise InputError(f"`sample_weight` has the keys {list(weights)}, but the labels have {list(found)}.")

        columns = {}
        for key, (own_level, array) in found.items():
            own_weights = _by_output(weights, num_nodes) if isinstance(key, int) else weights
            own_weights = own_weights.get(key, own_weights.get(None)) if isinstance(own_weights, Mapping) else weights
            if labels is None:
                is_one_graphs = own_level == "graph" and source.graph.num_graphs == 1
            else:
                is_one_graphs = to_host(array).ndim == 0
            if is_one_graphs:
                own_level, array = "graph", to_host(array)[None]
                own_weights = None if own_weights is None else to_host(own_weights)[None]
            elif labels is not None and level and size:
                _check_rows(to_host(array), level, getattr(size, level, None))
            masks = {"node": data.masks, "edge": data.edge_masks}.get(own_level, {}) if data else {}
            column = _column(own_level, array, own_weights, with_standard_names(masks))
            columns[key] = column._replace(skips_nan=data is not None)
        is_split = weights is not None or any(each.masks or each.level == "graph" for each in columns.values())
        fields = [
            name for name in ("masks", "edge_masks") if data and "train" in with_standard_names(getattr(data, name))
        ]
        return cls(columns, fields[0] if columns and fields and not is_split else None)

    @classmethod
    def joined(cls, parts: Sequence["Targets"]) -> "Targets":
        """Joins the labels of several graphs, end to end."""
        for number, part in enumerate(parts):
            if _layout(part) != _layout(parts[0]):
                raise InputError(f"Graph {number} has other labels or masks than graph 0. All graphs must agree.")
        columns = {key: _joined([part.columns[key] for part in parts]) for key in parts[0].columns}
        return cls(columns, parts[0].stray_masks)

    def has_mask(self, name: str | None = None) -> bool:
        """Whether there is a mask of this name, or any mask."""
        return any(name in each.masks if name else each.masks for each in self.columns.values())

    def mask_named(self, name: str | None) -> str | None:
        """Returns the name under which the columns keep this mask, such as "validation" for "val"."""
        return name if name is None or self.has_mask(name) else standard_name(name)

    def weights(self, mask: str | None) -> dict[Output, np.ndarray]:
        """Returns the caller's weights for each output, but 0 outside the mask and where a label is missing."""
        mask = self.mask_named(mask)
        if mask is not None and self.columns and not self.has_mask(mask):
            names = sorted({name for each in self.columns.values() for name in each.masks})
            raise InputError(
                f"The data has no mask named {mask!r}, only {names}. Rename one, or choose one with `mask=`, which "
                "`fit`, `evaluate` and the batchers take."
            )
        return {key: _weights(column, mask) for key, column in self.columns.items()}

    def packed(self, arrays: dict[Output, Any]) -> Any:
        """Arranges an array for each output as Keras takes them."""
        if None in arrays:
            return arrays[None]
        return tuple(arrays.values()) if 0 in arrays else arrays


def _layout(targets: Targets) -> list[Any]:
    return [(key, each.level, each.labels.shape[1:], sorted(each.masks)) for key, each in targets.columns.items()]


def label_levels_of(source: Any) -> list[str]:
    """Returns the levels at which a `GraphData` has labels to choose from. Labels by name are all used together."""
    present = {level: getattr(source, name) for level, name in LABEL_FIELDS.items() if isinstance(source, GraphData)}
    if any(isinstance(labels, Mapping) for labels in present.values()):
        return []
    return [level for level, labels in present.items() if labels is not None]


def _labels_of(data: GraphData, level: str | None) -> dict[Output, tuple[str, Any]]:
    """Returns each output's level and labels."""
    if levels := label_levels_of(data):
        chosen = level if level in levels else levels[0]
        return {None: (chosen, getattr(data, LABEL_FIELDS[chosen]))}
    named = {each: labels for each, name in LABEL_FIELDS.items() if isinstance(labels := getattr(data, name), Mapping)}
    return {name: (each, array) for each, labels in named.items() for name, array in labels.items()}


def _by_output(given: Any, num_nodes: int | None) -> dict[Output, Any]:
    """Splits a dictionary or a list of arrays by output. A list with an item for each node is one array."""
    if isinstance(given, Mapping):
        return dict(given)
    several = isinstance(given, list | tuple) and len(given) not in (0, num_nodes)
    return dict(enumerate(given)) if several and all(getattr(each, "shape", ()) for each in given) else {None: given}


def _check_rows(labels: np.ndarray, level: str, rows: int | None) -> None:
    if rows is not None and len(labels) != rows:
        raise InputError(f"`labels` must have shape ({rows}, …), a row per {level}; got {labels.shape}.")


def _column(level: str, labels: Any, weights: Any, masks: Mapping[str, np.ndarray]) -> Column:
    labels, weights = to_host(labels), None if weights is None else to_host(weights).astype(np.float32)
    if labels.dtype.kind not in "biuf":
        raise InputError("The labels must be numbers. Number classes from 0, with `np.unique(…, return_inverse=True)`.")
    for name, array in {"sample_weight": weights, **{f"masks[{name!r}]": each for name, each in masks.items()}}.items():
        if array is not None and array.shape not in (labels.shape[:1], labels.shape):
            hint = " If its columns are several splits, keep one, as `from_pyg(…, split=0)` does."
            raise InputError(
                f"`{name}` must have shape {labels.shape[:1]}, a row per {level}, or the labels' own shape; got "
                f"{array.shape}.{hint if array.ndim == 2 else ''}"
            )
    return Column(level, in_floatx(labels), weights, masks)


def _joined(columns: list[Column]) -> Column:
    def joined(arrays: list[Any]) -> np.ndarray:
        arrays = [np.ones(len(own.labels), bool) if a is None else a for a, own in zip(arrays, columns, strict=True)]
        if len({array.ndim for array in arrays}) > 1:
            arrays = [_like(array, own.labels) for array, own in zip(arrays, columns, strict=True)]
        return np.concatenate(arrays)

    weights = [each.weights for each in columns]
    return Column(
        columns[0].level,
        in_floatx(np.concatenate([each.labels for each in columns])),
        None if all(each is None for each in weights) else joined(weights),
        {name: joined([each.masks[name] for each in columns]) for name in columns[0].masks},
        columns[0].skips_nan,
    )


def _weights(column: Column, mask: str | None) -> np.ndarray:
    labels = column.labels
    factors = [each for each in (column.weights, column.masks.get(mask or "")) if each is not None]
    if (missing := column.missing()) is not None:
        factors.append(~missing)
    weights = np.full(len(labels), not (mask and column.masks and mask not in column.masks), np.float32)
    for factor in factors:
        weights = weights * factor if factor.ndim == weights.ndim else _like(weights, labels) * _like(factor, labels)
    by_row = weights.reshape(len(weights), math.prod(weights.shape[1:]))
    if (by_row == by_row[:, :1]).all():
        weights = by_row[:, 0]  # a weight for each row suits every loss, and one for each label only some
    return weights.astype(np.float32)


def _like(array: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.broadcast_to(array.reshape(array.shape + (1,) * (labels.ndim - array.ndim)), labels.shape)
