"""The batches from which links are learned and predicted."""

import dataclasses
from typing import Any

import numpy as np

from gat.batching import LinkBatches
from gat.tables.encoded import Encoded
from gat.tables.splits import as_masks


def link_batches(
    encoded: Encoded, rows: np.ndarray, parts: np.ndarray | None = None, keeps_tables_apart: bool = True, **options: Any
) -> LinkBatches:
    """Returns the batches of these rows of the edge tables, which are all known unless `parts` hold some out.

    The first table's rows are the links, and those of further tables only carry messages. Unless the model
    `keeps_tables_apart`, a pair that several tables join has one edge.
    """
    masks = {} if parts is None else {name: mask for name, mask in as_masks(parts).items() if mask.any()}
    data = dataclasses.replace(encoded.graph_of(rows), edge_masks=masks)
    return LinkBatches(
        data,
        directed=encoded.plan.layout.directed,
        times=None if encoded.row_times is None else encoded.row_times[rows],
        context=rows >= encoded.table_sizes[0] if keeps_tables_apart and encoded.table_sizes[1:] else None,
        **options,
    )
