"""To and from SciPy's sparse matrices, in which entry (i, j) is the edge i → j."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from gat.data.graph import Graph
from gat.data.graph_data import PER_EDGE, GraphData, checked_rows, rows_at
from gat.errors import InputError
from gat.interop.attributes import as_data


def from_scipy(adjacency: Any, features: Any = None, labels: Any = None, **fields: Any) -> GraphData:
    """Converts a square matrix, sparse or dense, whose entries other than zero are the edges and their weights.

    A list of matrices gives a relation for each. `fields` are further fields of `GraphData`, such as `masks`.

    The edges are sorted, and repeated entries are added up. Give a per-edge array, such as `edge_features`, a row for
    each entry in the order of `matrix.tocoo()`, or row by row for a dense matrix. Each row stays with its entry, and
    repeated entries that have rows of their own stay apart.

    Examples:
        >>> data = from_scipy(scipy.sparse.csr_array([[0, 3], [0, 0]]))
        >>> data.graph.edges.tolist(), data.edge_weights.tolist()
        ([[0, 1]], [3])
    """
    several = isinstance(adjacency, list | tuple) and len(adjacency) > 0 and np.ndim(adjacency[0]) == 2
    matrices = list(adjacency) if several else [adjacency]
    shapes = sorted({np.shape(matrix) for matrix in matrices})
    if len(shapes) > 1 or len(shapes[0]) != 2 or shapes[0][0] != shapes[0][1]:
        raise InputError(f"An adjacency matrix must be square, and several of one size; got {str(shapes)[1:-1]}.")
    if several and fields.get("relations") is not None:
        raise InputError("A list of matrices gives the relations. Leave `relations` out, or pass one matrix.")
    per_edge = {name: fields[name] for name in PER_EDGE if fields.get(name) is not None}
    count = _length(per_edge)
    stored = [] if count is None else [scipy.sparse.coo_array(matrix) for matrix in matrices]
    nonzero = np.concatenate([np.zeros(0, bool), *(part.data != 0 for part in stored)])
    if count is not None and count in (len(nonzero), nonzero.sum()):
        parts, rows = _sorted_entries(stored)
        rows = rows if count == len(nonzero) else (np.cumsum(nonzero) - 1)[rows]  # the stored zeros have no rows
        fields |= {name: rows_at(checked_rows(name, each, count, "edge"), rows) for name, each in per_edge.items()}
    else:
        parts = [_entries(matrix) for matrix in matrices]
    edges = np.concatenate([np.stack([part.row, part.col], axis=1) for part in parts])
    if several:
        fields["relations"] = np.repeat(np.arange(len(parts)), [part.nnz for part in parts])
    fields.setdefault("edge_weights", np.concatenate([part.data for part in parts]))
    return GraphData(Graph.from_edges(edges, shapes[0][0]), features, labels, **fields)


def to_scipy(data: GraphData | Graph, by_relation: bool = False) -> Any:
    """Returns an N × N CSR array of the edge weights or of ones, with repeats added up; or a list, by relation.

    Gates multiply the weights, and a closed edge has no entry. A padded batch loses its padded nodes and edges.
    """
    data = as_data(data)
    edges, size = np.asarray(data.graph.edges), data.graph.num_nodes
    weights = np.ones(len(edges), np.float32) if data.edge_weights is None else data.edge_weights
    is_open = np.ones(len(edges), bool)
    if data.edge_gates is not None:
        weights, is_open = weights * data.edge_gates, data.edge_gates > 0
    if not by_relation:
        return scipy.sparse.csr_array((weights[is_open], edges[is_open].T), (size, size))
    if data.relations is None:
        raise InputError("`by_relation` needs a graph with `relations`.")
    count = max(len(data.relation_names or ()), data.relations.astype(np.int64).max(initial=-1) + 1)
    chosen = (is_open & (data.relations == relation) for relation in range(count))
    return [scipy.sparse.csr_array((weights[rows], edges[rows].T), (size, size)) for rows in chosen]


def _entries(matrix: Any) -> scipy.sparse.coo_array:
    rows = scipy.sparse.csr_array(matrix, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows.tocoo()


def _sorted_entries(stored: list[scipy.sparse.coo_array]) -> tuple[list[scipy.sparse.coo_array], np.ndarray]:
    """Returns each matrix's entries other than zero, row by row, and their places among all that were stored."""
    parts, places, first = [], [], 0
    for matrix in stored:
        order = np.lexsort([matrix.col, matrix.row])
        order = order[matrix.data[order] != 0]
        parts.append(scipy.sparse.coo_array((matrix.data[order], (matrix.row[order], matrix.col[order])), matrix.shape))
        places.append(first + order)
        first += matrix.nnz
    return parts, np.concatenate(places)


def _length(arrays: Any) -> int | None:
    """Returns the number of rows in the first of some arrays by name."""
    if isinstance(arrays, Mapping):
        return next((length for length in map(_length, arrays.values()) if length is not None), None)
    return len(arrays) if isinstance(arrays, list | tuple) else next(iter(np.shape(arrays)), None)
