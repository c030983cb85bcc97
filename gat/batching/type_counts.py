"""How many relations and types of node some data has, for a model that learns a row for each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gat.batching.epochs import GraphDataset
from gat.batching.inputs import Inputs, as_data
from gat.data.batch import Batch
from gat.data.graph_data import NAMED_BY, GraphData
from gat.errors import InputError

MAX_UNNAMED = 2**24


def count_types(data: Any) -> dict[str, int]:
    """By field: the number of names, or else one more than the highest number. Only arrays on the host count."""
    counts: dict[str, int] = {}
    for inputs in _inputs_by_graph(as_data(data)):
        for field, names in inputs.type_names.items():
            if isinstance(numbers := inputs.arrays[field], np.ndarray | list):
                count = len(names) if names else _highest(field, np.asarray(numbers)) + 1
                counts[field] = max(count, counts.get(field, 1))
    return counts


def _highest(field: str, numbers: np.ndarray) -> int:
    if numbers.size and numbers.dtype.kind not in "iu":
        raise InputError(f"`{field}` must be integers; got {numbers.dtype}. Put any names in `{NAMED_BY[field]}`.")
    if (highest := int(numbers.max(initial=0))) >= MAX_UNNAMED:
        raise InputError(f"`{field}` has {highest:,}, but must stay below {MAX_UNNAMED:,}. Number the types from 0.")
    return highest


def _inputs_by_graph(data: Any) -> list[Inputs]:
    """Only of graphs whose arrays have names, which those in a plain tuple do not."""
    if isinstance(data, GraphDataset):
        return data._inputs_by_graph()
    graphs = map(as_data, data) if type(data) in (list, tuple) else [data]
    return [Inputs.read(each, list(NAMED_BY)) for each in graphs if isinstance(each, GraphData | Batch | Mapping)]
