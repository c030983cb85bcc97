"""Predictions on padded batches, as rows in the data's own order."""

from typing import Any

import keras
import numpy as np

from gat.batching import GraphBatches, SampledBatches
from gat.errors import InputError


def by_graph(model: Any, batches: GraphBatches) -> Any:
    """For each output: a list with an array for each graph, or one array if it has a row for each graph."""
    found = []
    for inputs, kinds in batches._for_prediction():
        outputs = model.predict_on_batch(inputs)
        if any(len(rows) not in kinds for rows in keras.tree.flatten(outputs)):
            raise InputError("The model gives a row neither for each node, nor for each edge, nor for each graph.")
        found.append([(kinds[len(rows)], rows) for rows in keras.tree.flatten(outputs)])

    results: list[Any] = []
    for output in zip(*found, strict=True):
        parts = [part for (_, counts), rows in output for part in np.split(rows, np.cumsum(counts))[:-1]]
        results.append(np.concatenate(parts) if output[0][0][0] == "graph" else parts)
    return keras.tree.pack_sequence_as(outputs, results) if keras.tree.is_nested(outputs) else results[0]


def by_seed(model: Any, batches: SampledBatches) -> Any:
    model._check_large(batches._whole_inputs())
    parts = [
        keras.tree.map_structure(lambda rows, count=count: rows[:count].copy(), model.predict_on_batch(inputs))
        for inputs, (count,) in batches._for_prediction().in_order()
    ]
    return keras.tree.map_structure(lambda *rows: np.concatenate(rows), *parts)
