"""To and from SciPy's sparse matrices, in which entry (i, j) is the edge i → j."""

from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError
from gat.graph import Graph
from gat.graph_data import GraphData
from gat.interop.attributes import as_data


def from_scipy(adjacency: Any, features: Any = None, labels: Any = None, **fields: Any) -> GraphData:
    """A square matrix, sparse or dense, whose entries other than zero are the edges and their weights.

    A list of matrices gives a relation for each. `fields` are further fields of `GraphData`, such as `masks`.

    >>> data = from_scipy(scipy.sparse.csr_array([[0, 3], [0, 0]]))
    >>> data.graph.edges.tolist(), data.edge_weights.tolist()
    ([[0, 1]], [3])
    """
    several = isinstance(adjacency, list | tuple) and len(adjacency) > 0 and np.ndim(adjacency[0]) == 2
    matrices = list(adjacency) if several else [adjacency]
    shapes = sorted({np.shape(matrix) for matrix in matrices})
    if len(shapes) > 1 or len(shapes[0]) != 2 or shapes[0][0] != shapes[0][1]:
        raise InputError(f"An adjacency matrix must be square, and several of one size; got {str(shapes)[1:-1]}.")
    parts = [_entries(matrix) for matrix in matrices]
    edges = np.concatenate([np.stack([part.row, part.col], axis=1) for part in parts])
    if several:
        fields["relations"] = np.repeat(np.arange(len(parts)), [part.nnz for part in parts])
    fields.setdefault("edge_weights", np.concatenate([part.data for part in parts]))
    return GraphData(Graph.from_edges(edges, shapes[0][0]), features, labels, **fields)


def to_scipy(data: GraphData | Graph, by_relation: bool = False) -> Any:
    """An N × N CSR array of the edge weights, or of ones, with repeated edges added up; or a list, by relation."""
    data = as_data(data)
    edges, size = np.asarray(data.graph.edges), data.graph.num_nodes
    weights = np.ones(len(edges), np.float32) if data.edge_weights is None else data.edge_weights
    if not by_relation:
        return scipy.sparse.csr_array((weights, edges.T), (size, size))
    if data.relations is None:
        raise InputError("`by_relation` needs a graph with `relations`.")
    count = len(data.relation_names or ()) or data.relations.max(initial=-1) + 1
    chosen = (data.relations == relation for relation in range(count))
    return [scipy.sparse.csr_array((weights[rows], edges[rows].T), (size, size)) for rows in chosen]


def _entries(matrix: Any) -> scipy.sparse.coo_array:
    rows = scipy.sparse.csr_array(matrix, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows.tocoo()
