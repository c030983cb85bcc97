"""The inputs that a network's prediction is explained against."""

from typing import Any

import numpy as np
import scipy.linalg

from gat.data.batch import Batch
from gat.data.graph import to_host
from gat.data.sparse import SparseFeatures
from gat.tables.encoded import Plan
from gat.tables.features import usual_row

MAX_CELLS = 20_000_000  # of sparse features that are made dense


def with_blanks(batch: Batch, plan: Plan) -> tuple[Batch, dict[str, Any]]:
    """Returns the batch, and a baseline for `explain.attribute` in which each node and edge is a usual one.

    A network has never seen rows without any category, so against zeros a column of noise can seem to matter much.
    Only sparse features that are too large to be made dense keep zeros.
    """
    blanks, x = {}, batch.features
    of_types = scipy.linalg.block_diag(*(usual_row(own)[None] for own in plan.node_features))
    is_sparse = isinstance(x, SparseFeatures)
    if of_types.any() and not (is_sparse and x.shape[0] * x.shape[1] > MAX_CELLS):
        batch = batch._replace(features=x.to_scipy().toarray()) if is_sparse else batch
        blanks["features"] = widened(of_types, x.shape[1])[0 if batch.node_types is None else to_host(batch.node_types)]
    if batch.edge_features is not None and len(plan.edge_features) == 1:
        blanks["edge_features"] = widened(usual_row(plan.of_edges)[None], batch.edge_features.shape[1])
    return batch, blanks


def widened(rows: np.ndarray, width: int) -> np.ndarray:
    """Returns the rows with zeros for the features that follow the user's own."""
    return np.pad(rows, [(0, 0), (0, width - rows.shape[1])])
