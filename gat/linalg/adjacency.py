"""A graph as a SciPy matrix."""

from typing import Any

import numpy as np
import scipy.sparse

from gat.data.graph import Graph, to_host
from gat.errors import InputError


def adjacency_matrix(graph: Graph, edge_weights: Any) -> scipy.sparse.csr_array:
    """Returns the matrix A[sender, receiver] of the edges' weights, in float64."""
    if not isinstance(graph, Graph) or graph.num_nodes != graph.num_receivers:
        raise InputError("This takes a graph that is not bipartite, from `Graph.from_edges(edges, num_nodes)`.")
    weights = np.ones(graph.num_edges) if edge_weights is None else to_host(edge_weights).astype(np.float64)
    if weights.shape != (graph.num_edges,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"`edge_weights` must be {graph.num_edges} finite numbers, none negative: one for each edge.")
    real = int(graph.incoming_starts[-1])
    senders, receivers = to_host(graph.edges)[:real].T
    adjacency = scipy.sparse.csr_array((weights[:real], (senders, receivers)), shape=(graph.num_nodes,) * 2)
    adjacency.eliminate_zeros()
    return adjacency
