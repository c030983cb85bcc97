"""The one conversion from what a caller passes to a `Batch`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.data.batch import FIELD_LEVELS, Batch, Levels
from gat.data.gated import check_gates
from gat.data.graph import Graph, to_host
from gat.data.graph_data import GraphData
from gat.data.sparse import SparseFeatures
from gat.errors import InputError

STANDARD_FIELDS = tuple(FIELD_LEVELS)[1:]  # those beside the features and the graph


def to_batch(source: Any, fields: Sequence[str] | None = None) -> Batch:
    """Names the arrays of a `GraphData`, a `Batch`, a dictionary of a batch's fields, or a pair `(x, graph)`.

    From a `GraphData` it takes `fields`, or by default all the standard ones that the data has.
    """
    if isinstance(source, Batch):
        check_gates(source.edge_gates)
        return source
    if isinstance(source, GraphData):
        return _from_data(source, STANDARD_FIELDS if fields is None else fields)
    if isinstance(source, Mapping):
        return _from_dictionary(source, fields)
    if is_list_of_graphs(source):
        raise InputError("This takes one graph. For several, use `fit`, `evaluate` or `predict`.")
    if not is_plain_tuple(source) or len(source) < 2:
        raise InputError("Pass a `GraphData`, a `Batch`, or the node features and the graph as one pair: `(x, graph)`.")
    if len(source) > 2:
        raise InputError(
            "A tuple holds only `(x, graph)`. Name the further arrays, as in "
            "`gat.Batch(x, graph, edge_features=…)` or in a `GraphData`."
        )
    return Batch(*source)


def levels_of(source: Any, batch: Batch) -> Levels:
    """Says what each of the batch's fields has a row for. It leaves out a field of which nothing says so."""
    levels = {name: FIELD_LEVELS[name] for name in batch._fields if name in FIELD_LEVELS}
    if isinstance(source, GraphData):
        levels |= {name: _own_field(source, name)[0] for name in batch._fields[2:] if name not in levels}
    return levels


def more_fields(chosen: Sequence[str] | None, wanted: Sequence[str] | None) -> list[str] | None:
    """Returns the fields that a batcher must read to have a model's `wanted` ones, or None if it need read no more.

    A batcher whose fields the caller has `chosen` keeps to those.
    """
    own = [name for name in wanted or () if name not in STANDARD_FIELDS]
    return [*STANDARD_FIELDS, *own] if own and chosen is None else None


def is_plain_tuple(source: Any) -> bool:
    """Whether this is a tuple or a list, and not one of our own named tuples."""
    return isinstance(source, tuple | list) and not isinstance(source, Batch | Graph | SparseFeatures)


def is_list_of_graphs(source: Any) -> bool:
    """Whether this is many graphs, in any form, and not the arrays of one."""
    if not is_plain_tuple(source):
        return False
    pairs_in_a_list = isinstance(source, list) and all(type(each) is tuple for each in source)
    return pairs_in_a_list or all(isinstance(each, GraphData | Batch | Mapping) for each in source)


def _from_data(data: GraphData, fields: Sequence[str]) -> Batch:
    features = data.features
    if features is None and data.node_types is not None and "node_types" in fields:
        features = np.ones((data.graph.num_nodes, 1), np.float32)  # the types are all that tells nodes apart
    if features is None:
        raise InputError(
            "This graph has no node features. Make some, as in "
            "`dataclasses.replace(data, features=gat.encodings.walk_counts(data.graph, 4))`."
        )
    arrays = {}
    for name in dict.fromkeys([*fields, "edge_gates"]):  # gates act on any model, whatever else it reads
        level, array = (FIELD_LEVELS[name], getattr(data, name)) if name in FIELD_LEVELS else _own_field(data, name)
        if array is None:
            continue
        array = array.toarray() if scipy.sparse.issparse(array) else to_host(array)
        if level == "graph" and data.graph.num_graphs == 1:
            array = array[None]
        elif level == "graph" and array.shape[:1] != (data.graph.num_graphs,):
            raise InputError(f"`{name}` must have a row for each of the {data.graph.num_graphs} graphs.")
        arrays[name] = array
    return Batch(features, data.graph, **arrays)


def _own_field(data: GraphData, name: str) -> tuple[str, Any]:
    """Returns the level and the array of a field that is not a standard one."""
    groups = {"node": data.node_data, "edge": data.edge_data, "graph": data.graph_data}
    found = [(level, group[name]) for level, group in groups.items() if name in group]
    if len(found) != 1:
        raise InputError(
            f"The model reads a field {name!r}, which must be in one of `node_data`, `edge_data` and `graph_data`. "
            'In a Functional model, name each further `keras.Input` after its field, as in `name="edge_features"`.'
        )
    return found[0]


def _from_dictionary(source: Mapping[str, Any], fields: Sequence[str] | None) -> Batch:
    if not {"features", "graph"} <= source.keys():
        raise InputError(f'A dictionary of inputs needs the keys "features" and "graph"; got {list(source)}.')
    if fields is not None and (unknown := source.keys() - {"graph", *FIELD_LEVELS, *fields}):
        raise InputError(f"This model has no input {min(unknown)!r}. It takes {['features', 'graph', *fields]}.")
    check_gates(source.get("edge_gates"))
    return Batch(**source)
