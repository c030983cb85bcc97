"""What a model is called on: one graph or several joined, with its arrays under their names."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

from gat.data.graph import Graph, Tensor
from gat.errors import InputError

# What each standard field has a row for, in the order in which a batch holds them.
FIELD_LEVELS = {
    "features": "node",
    "edge_features": "edge",
    "edge_weights": "edge",
    "relations": "edge",
    "positions": "node",
    "coordinates": "node",
    "graph_features": "graph",
    "node_types": "node",
    "edge_gates": "edge",
}
LEVELS = ("node", "edge", "graph")
Levels = dict[str, str]  # for each field but the graph itself, one of `LEVELS`


class Batch(tuple):
    """A model's inputs by name. Whatever a `GraphModel` is given, its `call` gets one of these.

    It always has `features` and `graph`. The other standard fields are `edge_features`, `edge_weights`, `relations`,
    `positions`, `coordinates`, `graph_features`, `node_types` and `edge_gates`, and each is None where the data lacks
    it. A batch is also
    a named tuple of the fields that it has, so Keras passes it through `fit` on every backend.

    You may make one with plain (E, 2) edges as its graph. Inside `call`, the graph is always a `Graph`.

    Examples:
        >>> batch = Batch([[1.0], [2.0]], Graph.from_edges([[0, 1]], 2), edge_weights=[0.5])
        >>> batch.edge_weights, batch.edge_features, len(batch)
        ([0.5], None, 3)
    """

    __slots__ = ()
    _fields: tuple[str, ...]
    _replace: Callable[..., Batch]
    features: Tensor
    graph: Graph
    edge_features: Tensor = None
    edge_weights: Tensor = None
    relations: Tensor = None
    positions: Tensor = None
    coordinates: Tensor = None
    graph_features: Tensor = None
    node_types: Tensor = None
    edge_gates: Tensor = None

    def __new__(cls, features: Any, graph: Any, **fields: Any) -> Batch:
        present = {name: array for name, array in fields.items() if array is not None}
        return _batch_type(("features", "graph", *present))(features, graph, *present.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Batch, **as_dict(self)), ()


def as_dict(batch: Batch) -> dict[str, Any]:
    return dict(zip(batch._fields, batch, strict=True))


def with_field(batch: Batch, name: str, array: Any) -> Batch:
    """Returns the batch with this array, or with None without that field."""
    return batch if array is None and name not in batch._fields else Batch(**as_dict(batch) | {name: array})


def further_fields(batch: Batch) -> dict[str, Any]:
    """Returns the arrays besides the features and the graph, by name."""
    return dict(zip(batch._fields[2:], batch[2:], strict=True))


@functools.cache
def _batch_type(names: tuple[str, ...]) -> Any:
    """Makes a type for each set of fields, since TensorFlow's input pipeline and JAX's exporter cannot carry a None."""
    try:
        fields = collections.namedtuple("Batch", names)  # type: ignore[misc]
    except ValueError as error:
        raise InputError(f"A batch's fields need names that Python allows for attributes. {error}") from None
    return type("Batch", (fields, Batch), {"__slots__": (), "__doc__": Batch.__doc__})
