"""This library's contenders in `benchmarks.functions`, written as a user would write them."""

from typing import Any

import numpy as np
from keras import ops

from benchmarks import workloads
from benchmarks.harness import Run
from benchmarks.ours import passes
from gat import Graph
from gat.data.graph import Tensor
from gat.ops import attention, edge_softmax, map_edges, reduce_edges


def _attend(score: Any, graph: Graph, queries: Tensor, keys: Tensor, values: Tensor, shared: Any = None) -> Tensor:
    alpha = edge_softmax(map_edges(score, graph, keys, queries, shared=shared), graph)
    return reduce_edges(lambda sender, edge: edge[..., None] * sender, graph, senders=values, edges=alpha)


def score_step(device: str, kind: str, by: str, data: str | None) -> Run:
    edges, rows, _ = workloads.walk_inputs("ResGatedGraphConv", data)
    queries, keys, values = (each.reshape(-1, 4, 64) for each in rows.values())

    def additive(sender: Tensor, receiver: Tensor, shared: Tensor) -> Tensor:
        return ops.sum(shared * ops.leaky_relu(sender + receiver, 0.2), axis=-1)

    def gatv2(graph: Graph, queries: Tensor, keys: Tensor, vector: Tensor) -> Tensor:
        if by == "a user":
            return _attend(additive, graph, queries, keys, keys, vector)
        return attention.fused(attention.Terms(queries, keys, keys, vector), graph, 0.2, None, False)[0]

    def dot(graph: Graph, *rows: Tensor) -> Tensor:
        if by == "a user":
            return _attend(lambda sender, receiver: ops.sum(sender * receiver, axis=-1), graph, *rows)
        return attention.fused(attention.Terms(*rows), graph, 0.2, None, False)[0]

    graph = Graph.from_edges(edges, len(queries))
    if kind == "gatv2":
        return passes(gatv2, graph, queries, keys, values[:1] / np.float32(10))
    return passes(dot, graph, queries / np.float32(8), keys, values)


def _cosine(graph: Graph, x: Tensor, beta: Tensor) -> Tensor:
    directions = ops.normalize(x, axis=-1, epsilon=1e-12)

    def score(sender: Tensor, receiver: Tensor, shared: Tensor) -> Tensor:
        return shared * ops.sum(sender * receiver, axis=-1)

    return _attend(score, graph, directions, directions, x, beta)


def _gated(graph: Graph, keys: Tensor, queries: Tensor, values: Tensor) -> Tensor:
    def message(sender: Any, receiver: Tensor) -> Tensor:
        return ops.sigmoid(receiver + sender[0]) * sender[1]

    return reduce_edges(message, graph, (queries, values), keys)


def _gine(graph: Graph, x: Tensor, kernel: Tensor, features: Tensor) -> Tensor:
    def message(sender: Tensor, edge: Tensor, shared: Tensor) -> Tensor:
        return ops.relu(sender + ops.matmul(edge, shared))

    return reduce_edges(message, graph, x, edges=features, shared=kernel)


def _wide_gine(graph: Graph, x: Tensor, rows: Tensor) -> Tensor:
    return reduce_edges(lambda sender, edge: ops.relu(sender + edge), graph, x, edges=rows)


def _crystal(graph: Graph, **rows: Tensor) -> Tensor:
    def message(sender: Any, receiver: Any) -> Tensor:
        return ops.sigmoid(receiver[0] + sender[0]) * ops.softplus(receiver[1] + sender[1])

    return reduce_edges(message, graph, (rows["gate_j"], rows["value_j"]), (rows["gate_i"], rows["value_i"]))


def _four_aggregators(graph: Graph, senders: Tensor, receivers: Tensor) -> Tensor:
    parts = [
        reduce_edges(lambda sender, receiver: sender + receiver, graph, senders, receivers, reduce=reduce)
        for reduce in ("mean", "min", "max", "std")
    ]
    return ops.concatenate(parts, axis=1)


WALKS = {
    "AGNN": _cosine,
    "ResGatedGraphConv": _gated,
    "GINE": _gine,
    "GINE with wide edges": _wide_gine,
    "CGConv": _crystal,
    "PNA": _four_aggregators,
}


def walk_step(device: str, walk: str, data: str | None) -> Run:
    edges, arrays, upstream = workloads.walk_inputs(walk, data)
    fixed = {"features": arrays.pop("features")} if "features" in arrays else {}

    def function(given: Any, *tensors: Tensor) -> Tensor:
        graph, constants = given
        return WALKS[walk](graph, **dict(zip(arrays, tensors, strict=True)), **constants)

    return passes(function, (Graph.from_edges(edges, len(upstream)), fixed), *arrays.values(), upstream=upstream)
