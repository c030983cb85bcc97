"""Score, normalise and sum: graph attention between projected nodes."""

from typing import NamedTuple

from keras import ops

from gat.graph import Graph, Tensor
from gat.kernels import bridges, operations
from gat.kernels.launch import Tensors, only
from gat.ops import kernel_inputs
from gat.ops.dropout import Dropout
from gat.ops.edges import poison, real_edges, safe_ends
from gat.ops.sums import summing_dtype


class Terms(NamedTuple):
    """For the edge e = j → i and each of H heads:

        score  = vector · LeakyReLU(queries[i] + keys[j] + edge_features[e] · edge_kernel) + score_bias[e]
        out[i] = Σ softmax(score) · dropout · weights[e] · values[j]

    GATv2 has K = U. GAT is the case K = 1, with a vector of ones.
    """

    queries: Tensor  # (receivers, H, K)
    keys: Tensor  # (senders, H, K)
    values: Tensor  # (senders, H, U)
    vector: Tensor  # (1, H, K)
    edge_features: Tensor | None = None  # (E, D)
    edge_kernel: Tensor | None = None  # (D, H, K)
    score_bias: Tensor | None = None  # (E, H)
    weights: Tensor | None = None  # (E,)


def portable(terms: Terms, graph: Graph | Tensor, slope: float, dropout: Dropout | None) -> tuple[Tensor, Tensor]:
    """Messages (receivers, H, U) and attention (E, H), by gathering and scattering."""
    dtype = terms.values.dtype
    exact = summing_dtype(dtype)
    terms = Terms(*(None if term is None else ops.cast(term, exact) for term in terms))
    count = ops.shape(terms.queries)[0]
    senders, receivers, valid = safe_ends(graph, ops.shape(terms.keys)[0], count)

    hidden = ops.take(terms.queries, receivers, axis=0) + ops.take(terms.keys, senders, axis=0)  # (E, H, K)
    if terms.edge_features is not None:
        hidden = hidden + ops.einsum("ed,dhk->ehk", terms.edge_features, terms.edge_kernel)
    scores = ops.sum(terms.vector * ops.where(hidden > 0, hidden, slope * hidden), axis=-1)  # (E, H)
    if terms.score_bias is not None:
        scores = scores + terms.score_bias

    if isinstance(count, int) and count == 0:  # Keras on PyTorch takes 0 segments to mean "count them"
        return ops.cast(terms.values[:0], dtype), scores
    alpha = segment_softmax(scores, receivers, count, real_edges(graph) if isinstance(graph, Graph) else None)

    shares = dropout(alpha) if dropout else alpha
    if terms.weights is not None:
        shares = shares * terms.weights[:, None]
    out = ops.segment_sum(shares[:, :, None] * ops.take(terms.values, senders, axis=0), receivers, count)
    return ops.cast(poison(out, valid), dtype), poison(alpha, valid)


def segment_softmax(scores: Tensor, segments: Tensor, count: Tensor, mask: Tensor | None = None) -> Tensor:
    """The softmax of (E, H) scores within each segment. Rows outside `mask` get 0."""
    if mask is not None:
        scores = ops.where(mask[:, None], scores, -3e38)
    highest = ops.segment_max(ops.stop_gradient(scores), segments, count)
    shares = ops.exp(scores - ops.take(highest, segments, axis=0))
    shares = shares / ops.take(ops.segment_sum(shares, segments, count), segments, axis=0)
    return shares if mask is None else ops.where(mask[:, None], shares, 0.0)


def fused(
    terms: Terms, graph: Graph | Tensor, slope: float, dropout: Dropout | None, return_alpha: bool
) -> tuple[Tensor, Tensor | None]:
    """The same as `portable`, from kernels that walk each node's edges."""
    inputs = {name: term for name, term in terms._asdict().items() if term is not None}
    if terms.values is terms.keys:
        del inputs["values"]
    operation = operations.Attention(_twin, slope, dropout.rate if dropout else 0.0, return_alpha)
    results = bridges.active().apply(operation, inputs | kernel_inputs.pack(graph, dropout))
    return results["out"], results.get("alpha")


def _twin(operation: operations.Attention, inputs: Tensors) -> Tensors:
    terms = Terms(**{"values": inputs["keys"]} | only(inputs, *Terms._fields))
    graph, dropout = kernel_inputs.unpack(inputs, operation.rate)
    out, alpha = portable(terms, graph, operation.slope, dropout)
    return {"out": out, "alpha": alpha} if operation.return_alpha else {"out": out}


def position_affinity(positions: Tensor, graph: Graph | Tensor) -> Tensor:
    """(E,): the dot product of the positional encodings at each edge's ends."""
    count = ops.shape(positions)[0]
    senders, receivers, _ = safe_ends(graph, count, count)
    return ops.sum(ops.take(positions, senders, axis=0) * ops.take(positions, receivers, axis=0), axis=-1)
