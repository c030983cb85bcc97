"""The batches from which links are learned and predicted."""

import dataclasses
from typing import Any

import numpy as np

from gat.batching import LinkBatches
from gat.batching.recommendations import RecommendationBatches
from gat.data.graph_data import GraphData
from gat.predictor import hashing
from gat.tables.encoded import Encoded
from gat.tables.splits import as_masks


def link_batches(
    encoded: Encoded, rows: np.ndarray, parts: np.ndarray | None = None, keeps_tables_apart: bool = True, **options: Any
) -> LinkBatches:
    """Returns the batches of these rows of the edge tables, which are all known unless `parts` hold some out.

    The first table's rows are the links, and those of further tables only carry messages. Unless the model
    `keeps_tables_apart`, a pair that several tables join has one edge.
    """
    times = None if encoded.row_times is None else encoded.row_times[rows]
    context = _context(encoded, rows) if keeps_tables_apart else None
    return LinkBatches(
        _data(encoded, rows, parts), directed=encoded.plan.layout.directed, times=times, context=context, **options
    )


def recommendation_batches(
    encoded: Encoded, rows: np.ndarray, parts: np.ndarray | None, penalty: float, by_source: bool, **options: Any
) -> RecommendationBatches:
    """Returns the same for links from one type of node to another."""
    times, keys = None, hashing.of_names(encoded.linked.names)
    if encoded.row_times is not None:
        order = np.argsort(encoded.row_times[rows], kind="stable")
        rows, parts, times = rows[order], None if parts is None else parts[order], encoded.row_times[rows[order]]
    data = _data(encoded, rows, parts)
    return RecommendationBatches(data, keys, penalty, by_source, times, context=_context(encoded, rows), **options)


def _context(encoded: Encoded, rows: np.ndarray) -> np.ndarray | None:
    return rows >= encoded.table_sizes[0] if encoded.table_sizes[1:] else None


def _data(encoded: Encoded, rows: np.ndarray, parts: np.ndarray | None) -> GraphData:
    masks = {} if parts is None else {name: mask for name, mask in as_masks(parts).items() if mask.any()}
    return dataclasses.replace(encoded.graph_of(rows), edge_masks=masks)
