"""How many relations and types of node some data has, for a model that learns a row for each."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gat.batching.epochs import GraphDataset
from gat.batching.inputs import Inputs, as_data

NAMES = {"relations": "relation_names", "node_types": "node_type_names"}  # the fields that number types


def count_types(data: Any) -> dict[str, int]:
    """By field: the number of names, or else one more than the highest number. Only arrays on the host count."""
    counts: dict[str, int] = {}
    for field, count in _counts(as_data(data)):
        counts[field] = max(count, counts.get(field, 1))
    return counts


def _counts(data: Any) -> Iterator[tuple[str, int]]:
    if isinstance(data, GraphDataset):
        inputs = data._inputs
        data = getattr(inputs, "_inputs", inputs)
    if isinstance(data, list):
        for each in data:
            yield from _counts(as_data(each))
        return
    for field, names in NAMES.items():
        arrays = data.arrays if isinstance(data, Inputs) else data
        numbers = arrays.get(field) if isinstance(arrays, dict) else getattr(data, field, None)
        if isinstance(numbers, np.ndarray):
            yield field, len(getattr(data, names, None) or ()) or int(numbers.max(initial=0)) + 1
