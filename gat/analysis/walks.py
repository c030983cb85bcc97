"""How much one node's input can move another's output: the bound's factor, and a model's own figure."""

from typing import Any

import numpy as np
import scipy.sparse

from gat.analysis.resistance import COLUMNS, MAX_ALL_PAIRS
from gat.data.graph import Graph, check_edge_range, host_edges, to_host
from gat.data.graph_data import GraphData
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_amount, check_count
from gat.linalg.adjacency import adjacency_matrix


def topological_factor(
    graph: Graph,
    steps: int,
    pairs: Any = None,
    *,
    edge_weights: Any = None,
    residual: float = 0.0,
    aggregation: float = 1.0,
) -> np.ndarray:
    """S^steps, for S = residual · I + aggregation · D^(−1/2) A D^(−1/2), with A and D as `GCN` has them.

    With weights of at most w, width p and an activation of slope at most c, the `sensitivity` of that many
    layers is at most (c · w · p)^steps times this (Di Giovanni et al., 2023). Self-loops count if the graph has them.

    Returns:
        (P,) for (P, 2) `pairs` of sender and receiver, or else N × N with the senders as rows.

    Examples:
        >>> topological_factor(Graph.from_edges([[0, 1], [1, 0]], 2, self_loops=True), 3, [[0, 1]]).round(6).tolist()
        [0.5]
    """
    check_count("steps", steps, least=0)
    check_amount("residual", residual)
    check_amount("aggregation", aggregation)
    adjacency, size = adjacency_matrix(graph, edge_weights), graph.num_nodes
    degrees = adjacency.sum(axis=0)
    scale = scipy.sparse.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5)
    step = (residual * scipy.sparse.eye_array(size) + aggregation * scale @ adjacency @ scale).T.tocsr()

    def spread(senders: np.ndarray) -> np.ndarray:
        reached = np.equal.outer(np.arange(size), senders).astype(float)
        for _ in range(steps):
            reached = step @ reached
        return reached.T

    if pairs is None:
        if size > MAX_ALL_PAIRS:
            raise InputError(f"All pairs are given for up to {MAX_ALL_PAIRS:,} nodes, not {size:,}. Name some `pairs`.")
        return spread(np.arange(size))
    pairs = host_edges(pairs)
    check_edge_range(pairs, size, size)
    senders, which = np.unique(pairs[:, 0], return_inverse=True)
    factors = np.zeros(len(pairs))
    for start in range(0, len(senders), COLUMNS):
        rows = np.flatnonzero(which // COLUMNS == start // COLUMNS)
        factors[rows] = spread(senders[start : start + COLUMNS])[which[rows] - start, pairs[rows, 1]]
    return factors


def sensitivity(model: Any, inputs: Any, pairs: Any, **kwargs: Any) -> np.ndarray:
    """‖∂ output[receiver] / ∂ x[sender]‖₁ for each pair: the largest sum over the outputs, for any one feature.

    Args:
        model: Any model or layer that maps `inputs` to a row per node. It runs without dropout.
        inputs: A `GraphData`, a `Batch` or `(x, graph)`, with dense x.
        pairs: (P, 2): sender, receiver. The cost is a backward pass for each output of each distinct receiver.
        **kwargs: Further arguments of the model's call.
    """
    from gat.engine.model import GraphModel
    from gat.layers.inputs import as_tensors
    from gat.ops.gradients import pullback

    if isinstance(inputs, GraphData):
        inputs = model.prepare(inputs) if isinstance(model, GraphModel) else (inputs.features, inputs.graph)
    if not isinstance(inputs, tuple | list) or isinstance(inputs, Graph) or len(inputs) < 2:
        raise InputError("Give the model's inputs as `(x, graph)`.")
    if scipy.sparse.issparse(inputs[0]) or isinstance(inputs[0], SparseFeatures):
        raise InputError("Sensitivity takes dense features. Convert a SciPy matrix with `toarray()`.")
    form = getattr(inputs, "_make", tuple)  # a `Batch` keeps its names
    x, pairs = to_host(inputs[0]).astype(np.float32), host_edges(pairs)
    shape = tuple(model(form((x, *inputs[1:])), **kwargs).shape)  # which checks the inputs, and builds the model
    if len(shape) != 2 or shape[0] != len(x):
        raise InputError(f"The model must give a row for each of the {len(x)} nodes; got shape {shape}.")
    check_edge_range(pairs, len(x), len(x))
    others, kwargs = as_tensors(([np.asarray(each) if isinstance(each, list) else each for each in inputs[1:]], kwargs))
    backward = pullback(lambda x: model(form((x, *others)), **kwargs), x)

    sums = np.zeros((len(pairs), x.shape[1]))
    for receiver in np.unique(pairs[:, 1]):
        rows = np.flatnonzero(pairs[:, 1] == receiver)
        for output in range(shape[1]):
            upstream = np.zeros(shape, np.float32)
            upstream[receiver, output] = 1
            sums[rows] += np.abs(backward(upstream)[pairs[rows, 0]])
    return sums.max(axis=1)
