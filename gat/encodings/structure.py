"""Features that come from the graph itself. Saved models depend on these exact values.

Structural features, such as degrees and triangle counts, mean the same in any graph. Positional features tell
the parts of one graph apart, and mean nothing in another.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from gat.data.graph import Graph
from gat.encodings.positional import walk_counts

WALK_STEPS = 3
POSITION_WIDTH, POSITION_STEPS = 128, 8
SAMPLED_EDGES = 512
TRIANGLE_ROWS = 1 << 15


def local_counts(edges: np.ndarray, num_nodes: int, directed: bool) -> np.ndarray:
    """Returns structural features: logs of each node's degree and its neighbours', its triangles and clustering."""
    ways = [edges, edges[:, ::-1]] if directed else [edges]
    growth = [np.diff(walk_counts(Graph.from_edges(way, num_nodes), WALK_STEPS), prepend=0) for way in ways]
    adjacency = _adjacency(edges, num_nodes)
    degrees, triangles = adjacency.sum(axis=1), _triangles(adjacency)
    clustering = 2 * triangles / np.maximum(degrees * (degrees - 1), 1)
    return np.column_stack([*growth, np.log1p(triangles), clustering]).astype(np.float32)


def positions(edges: np.ndarray, ids: Sequence[str]) -> np.ndarray:
    """Returns positional features: each id is hashed to a random vector, and those are averaged along the edges.

    The rows have about unit variance, and move little when a graph gains a few nodes or edges.
    """
    digests = b"".join(hashlib.blake2b(each.encode(), digest_size=POSITION_WIDTH // 8).digest() for each in ids)
    blend = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(len(ids), -1).astype(np.float32) - 0.5
    adjacency = _adjacency(edges, len(ids)) + scipy.sparse.eye_array(len(ids), dtype=np.float32)
    for _ in range(POSITION_STEPS):
        blend = adjacency @ blend
        blend *= POSITION_WIDTH**0.5 / np.maximum(np.linalg.norm(blend, axis=1, keepdims=True), 1e-9)
    return blend


def sample_edges(edges: np.ndarray, ids: Sequence[str]) -> list[int]:
    """Returns hashes of a few edges by their ids, from which `overlap` knows the graph again."""
    return np.sort(_edge_hashes(edges, ids))[:SAMPLED_EDGES].tolist()


def overlap(sample: Sequence[int], edges: np.ndarray, ids: Sequence[str]) -> float:
    """Returns about what share of the sampled graph's edges this graph has."""
    hashes = _edge_hashes(edges, ids)
    wanted = np.array(sample, np.uint64)
    return float(np.isin(wanted, hashes[hashes <= wanted.max()]).mean()) if len(sample) else 0.0


def _edge_hashes(edges: np.ndarray, ids: Sequence[str]) -> np.ndarray:
    digests = b"".join(hashlib.blake2b(each.encode(), digest_size=16).digest() for each in ids)
    halves = np.frombuffer(digests, "<u8").reshape(-1, 2)
    return halves[edges[:, 0], 0] ^ halves[edges[:, 1], 1]


def _adjacency(edges: np.ndarray, num_nodes: int) -> scipy.sparse.csr_array:
    """Returns the symmetric adjacency matrix of zeros and ones, without loops."""
    edges = edges[edges[:, 0] != edges[:, 1]]
    matrix = scipy.sparse.csr_array((np.ones(len(edges), np.float32), edges.T), (num_nodes, num_nodes))
    return (matrix + matrix.T).sign().tocsr()


def _triangles(adjacency: scipy.sparse.csr_array) -> np.ndarray:
    """Counts each node's triangles. Edges point to the higher degree, so no hub's pairs of neighbours are listed."""
    rank = np.argsort(np.argsort(adjacency.sum(axis=1), kind="stable"))
    entries = adjacency.tocoo()
    rising = rank[entries.row] < rank[entries.col]
    up = scipy.sparse.csr_array((entries.data[rising], (entries.row[rising], entries.col[rising])), adjacency.shape)
    down, counts = up.T.tocsr(), np.zeros(len(rank))
    for start in range(0, len(rank), TRIANGLE_ROWS):
        rows = slice(start, start + TRIANGLE_ROWS)
        closed = (up[rows] @ up).multiply(up[rows])  # by a triangle's lowest and highest corners
        counts += closed.sum(axis=0)
        counts[rows] += closed.sum(axis=1) + (down[rows] @ up).multiply(up[rows]).sum(axis=1)
    return counts
