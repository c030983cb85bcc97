"""The one place that reads a model's inputs: a `GraphData`, a `Batch`, a dictionary or a tuple."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
import scipy.sparse

from gat.data.batch import FIELD_LEVELS, Batch, as_dict
from gat.data.graph import Graph, to_host
from gat.data.graph_data import NAMED_BY, GraphData
from gat.data.sparse import SparseFeatures
from gat.errors import InputError
from gat.layers import inputs as checks

Key = str | int  # a name, or an item's index in a tuple

OTHER_NAMES = {"x": "features", "edges": "graph"}  # that a dictionary may use


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Arrays by name, the "features" and the "graph" among them, with what each has a row for."""

    arrays: dict[Key, Any]
    levels: dict[Key, str]  # "node", "edge" or "graph", for all but the graph itself
    form: Callable[[dict[Any, Any]], Any]  # gives the arrays back as the caller had them
    type_names: dict[str, Sequence[Any] | None]  # what the numbers in `relations` and `node_types` stand for

    @classmethod
    def read(cls, source: Any, fields: Sequence[str] | None = None, edge_inputs: Sequence[Key] = ()) -> Self:
        """`fields` are the arrays to take from a `GraphData`; by default, all its standard ones."""
        source = as_data(source)
        arrays: dict[Any, Any]
        form: Callable[[dict[Any, Any]], Any]
        levels: dict[Any, str] = dict(FIELD_LEVELS)
        if isinstance(source, GraphData):
            arrays, form = _fields_of(source, fields, levels), _as_batch
        elif isinstance(source, Batch):
            arrays, form = dict[Any, Any](as_dict(source)), _as_batch
        elif isinstance(source, Mapping):
            arrays, form = _from_dictionary(source)
        elif isinstance(source, tuple | list) and not isinstance(source, Graph | SparseFeatures) and source[1:]:
            arrays, form = {"features": source[0], "graph": source[1], **dict(enumerate(source[2:], 2))}, _as_tuple
        else:
            raise InputError(
                "Pass a `GraphData`, or the node features and the graph as one pair: `(x, graph)` or `(x, edges)`."
            )
        if not set(edge_inputs) <= arrays.keys() - {"features", "graph"}:
            raise InputError(f"`edge_inputs` must be positions after the graph's, which is 1; got {list(edge_inputs)}.")
        levels |= dict.fromkeys(edge_inputs, "edge")
        names = {field: getattr(source, name, None) for field, name in NAMED_BY.items() if field in arrays}
        return cls(arrays, {key: levels.get(key, "node") for key in arrays if key != "graph"}, form, names)

    @property
    def further(self) -> dict[Key, Any]:
        """The arrays besides the features and the graph."""
        return {key: array for key, array in self.arrays.items() if key not in ("features", "graph")}

    def changed(self, arrays: Mapping[Any, Any]) -> Self:
        return dataclasses.replace(self, arrays=self.arrays | dict(arrays))

    def given_form(self) -> Any:
        return self.form(self.arrays)

    def checked(self) -> Self:
        """As a layer takes them, with the edges checked as far as their values are known."""
        arrays = {key: checks.as_array(array) for key, array in self.further.items()}
        if {"features", "graph"} <= self.arrays.keys():
            arrays["features"], arrays["graph"] = checks.standardize((self.arrays["features"], self.arrays["graph"]))
        elif "features" in self.arrays:
            arrays["features"] = checks.as_features("x", self.arrays["features"])
        return self.changed(arrays)

    def check_complete(self) -> None:
        if not {"features", "graph"} <= self.arrays.keys():
            raise InputError(f'To be batched, a dictionary needs "features" and a "graph"; got {list(self.arrays)}.')

    def as_batch(self, fields: Sequence[str]) -> Batch:
        """With those of `fields` that are here. A tuple's further items are those fields in order."""
        self.check_complete()
        unnamed = [array for key, array in self.arrays.items() if isinstance(key, int)]
        if len(unnamed) > len(fields):
            raise InputError(f"This model takes `({', '.join(('x', 'graph', *fields))})`, and no more than those.")
        known = {"graph", *FIELD_LEVELS, *fields}
        if isinstance(self.form, _AsDictionary) and (strange := [key for key in self.arrays if key not in known]):
            raise InputError(f"This model has no input {strange[0]!r}. It takes {['features', 'graph', *fields]}.")
        found = self.arrays | dict(zip(fields, unnamed, strict=False))
        return Batch(found["features"], found["graph"], **{name: found.get(name) for name in fields})


def as_data(source: Any) -> Any:
    """A loader's own record as a `GraphData`, or as a list of them. Anything else stays as it is."""
    return source.to_data() if hasattr(source, "to_data") else source


def in_floatx(array: Any) -> Any:
    is_double = isinstance(array, np.ndarray) and array.dtype == np.float64
    return array.astype(keras.config.floatx(), copy=False) if is_double else array


def title(key: Key) -> str:
    return f"inputs[{key}]" if isinstance(key, int) else key


def _fields_of(data: GraphData, fields: Sequence[str] | None, levels: dict[str, str]) -> dict[Key, Any]:
    """It notes in `levels` where it found the arrays that are not standard."""
    features = data.features
    if features is None and data.node_types is not None and (fields is None or "node_types" in fields):
        features = np.ones((data.graph.num_nodes, 1), np.float32)  # the types are all that tells nodes apart
    if features is None:
        raise InputError(
            "This graph has no node features. Make some, as in "
            "`dataclasses.replace(data, features=gat.encodings.walk_counts(data.graph, 4))`."
        )
    arrays: dict[Key, Any] = {"features": features, "graph": data.graph}
    for name in list(FIELD_LEVELS)[1:] if fields is None else fields:
        if name in FIELD_LEVELS:
            array = getattr(data, name)
        else:
            groups = {"node": data.node_data, "edge": data.edge_data, "graph": data.graph_data}
            if len(holders := [level for level, group in groups.items() if name in group]) != 1:
                raise InputError(f"The field {name!r} must be in one of `node_data`, `edge_data` and `graph_data`.")
            levels[name], array = holders[0], groups[holders[0]][name]
        if array is not None:
            array = array.toarray() if scipy.sparse.issparse(array) else to_host(array)
            if levels[name] == "graph":
                count = checks.count_graphs(data.graph)
                array = array[None] if count == 1 else array
                checks.check_rows(name, array, array.ndim or 1, count, "graph")
            arrays[name] = array
    return arrays


def _from_dictionary(source: Mapping[str, Any]) -> tuple[dict[Key, Any], Callable[[dict[Any, Any]], Any]]:
    ours = {key: name for key, name in OTHER_NAMES.items() if name not in source}
    if "graph" not in source and (graphs := [key for key, value in source.items() if isinstance(value, Graph)]):
        ours = {key: name for key, name in ours.items() if name != "graph"} | {graphs[0]: "graph"}
    names = {key: ours.get(key, key) for key, value in source.items() if value is not None}
    return {name: source[key] for key, name in names.items()}, _AsDictionary(names)


@dataclasses.dataclass(frozen=True)
class _AsDictionary:
    names: dict[str, str]  # ours, by the caller's keys

    def __call__(self, arrays: dict[Any, Any]) -> dict[str, Any]:
        return {key: arrays[name] for key, name in self.names.items()}


def _as_batch(arrays: dict[Any, Any]) -> Batch:
    return Batch(**arrays)


def _as_tuple(arrays: dict[Any, Any]) -> tuple[Any, ...]:
    return tuple(arrays.values())
