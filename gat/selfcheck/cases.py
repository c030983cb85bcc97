"""The layers and inputs that the check runs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gat.batching.padding import Shape, padded_union
from gat.data.graph import Graph
from gat.data.sparse import SparseFeatures
from gat.layers import AGNN, GCN, CGConv, MultiHeadGraphAttention
from gat.system import cuda

NODES, EDGES, HUB_EDGES, PADDING, FEATURES = 300, 4000, 1000, 100, 8
TIMED_HEADS, TIMED_UNITS, TIMED_DEGREE = 8, 32, 25  # as in `ppi.py`
GPU_EDGES, CPU_EDGES = 2**19, 2**14
PORTABLE_BYTES_PER_EDGE = 3 * 4 * TIMED_HEADS * TIMED_UNITS  # XLA plans for a little over two copies of the messages


class Case(NamedTuple):
    new_layer: Callable[..., Any]  # takes `implementation`
    graph: Graph
    arrays: dict[str, np.ndarray]  # `x`, and the call's arguments. All get gradients
    sparse_x: SparseFeatures | None = None


def random_eighths(*shape: int, seed: int = 0) -> np.ndarray:
    """Returns random multiples of ⅛, from −½ to ½.

    Their short sums of products are exact in any order, so the two paths cannot land on opposite sides of LeakyReLU's
    kink, where the gradient jumps.
    """
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(np.float32) / 8


def _awkward_graph() -> Graph:
    """Returns a graph with a hub in each direction, repeated edges, nodes that have none, and padding."""
    edges = np.random.default_rng(0).integers(NODES - 5, size=(EDGES, 2))
    edges[:HUB_EDGES, 1], edges[-HUB_EDGES:, 0] = 7, 11
    graph = Graph.from_edges(edges, NODES - 3)
    return padded_union([graph], Shape(NODES, EDGES + PADDING, 2))


def _attention(units: int, heads: int, attention: str, **options: Any) -> Callable[..., Any]:
    return functools.partial(MultiHeadGraphAttention, units, heads, attention=attention, seed=0, **options)


def _per_edge() -> dict[str, np.ndarray]:
    return {"edge_features": random_eighths(EDGES + PADDING, 3), "edge_weights": 1 + random_eighths(EDGES + PADDING)}


def _gatv2() -> Case:
    return Case(_attention(TIMED_UNITS, TIMED_HEADS, "gatv2"), _awkward_graph(), {"x": random_eighths(NODES, FEATURES)})


def _gatv2_with_everything() -> Case:
    arrays = {"x": random_eighths(NODES, FEATURES), "positions": random_eighths(NODES, 2)} | _per_edge()
    arrays["edge_gates"] = 0.5 + random_eighths(EDGES + PADDING, seed=1)
    return Case(_attention(50, 3, "gatv2", attention_dropout=0.4), _awkward_graph(), arrays)


def _gat_on_sparse_features() -> Case:
    layer = _attention(8, 8, "gat", attention_dropout=0.4, input_dropout=0.5, dropout_per_head=True, edge_messages=True)
    return Case(layer, _awkward_graph(), _per_edge(), SparseFeatures.from_matrix(random_eighths(NODES, FEATURES)))


def _dot_products() -> Case:
    """Leaves out the bias, because the keys' bias has a gradient of zero, and only rounding would be compared."""
    layer = _attention(24, 6, "dot", attention_dropout=0.4, use_bias=False)
    return Case(layer, _awkward_graph(), {"x": random_eighths(NODES, FEATURES)} | _per_edge())


def _weighted_sum() -> Case:
    arrays = {"x": random_eighths(NODES, FEATURES), "edge_weights": 1 + random_eighths(EDGES + PADDING)}
    return Case(functools.partial(GCN, 128, normalize=False), _awkward_graph(), arrays)


def _generated_score() -> Case:
    arrays = {"x": random_eighths(NODES, 40), "edge_weights": 1 + random_eighths(EDGES + PADDING)}
    return Case(functools.partial(AGNN, beta=4.0, trainable=False), _awkward_graph(), arrays)


def _generated_message() -> Case:
    return Case(functools.partial(CGConv, 48), _awkward_graph(), {"x": random_eighths(NODES, FEATURES)} | _per_edge())


COMPARED = {
    "GATv2": _gatv2,
    "GATv2 with dropout, edge features, weights, gates and positions": _gatv2_with_everything,
    "GAT with dropout, edge messages and sparse features": _gat_on_sparse_features,
    "dot products with dropout, edge messages and weights": _dot_products,
    "the weighted sum": _weighted_sum,
    "a generated score, by cosines": _generated_score,
    "a generated message, with gates and edge features": _generated_message,
}


def edges_to_time(kind: str) -> int | None:
    """Returns how many edges to time, or None if the portable path has no room for them.

    There is no smaller size to fall back on, because with one a GPU would time only the launching.
    """
    if kind != "cuda":
        return CPU_EDGES
    return GPU_EDGES if cuda.free_bytes(0) >= GPU_EDGES * PORTABLE_BYTES_PER_EDGE else None


def timed(num_edges: int) -> Case:
    nodes = num_edges // TIMED_DEGREE
    graph = Graph.from_edges(np.random.default_rng(0).integers(nodes, size=(num_edges, 2)), nodes)
    return Case(_attention(TIMED_UNITS, TIMED_HEADS, "gatv2"), graph, {"x": random_eighths(nodes, FEATURES)})
