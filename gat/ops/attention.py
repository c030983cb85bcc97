"""Score, normalise and sum: graph attention between projected nodes."""

from typing import NamedTuple

from keras import ops

from gat.data.graph import Graph, Tensor
from gat.data.repeated import is_checked
from gat.kernels import bridges, operations
from gat.kernels.gates import MOST_EXCESS
from gat.kernels.launch import Tensors, only
from gat.ops import kernel_inputs
from gat.ops.dropout import Dropout
from gat.ops.edges import as_divisor, poison, safe_ends
from gat.ops.products import dense
from gat.ops.sums import summing_dtype

MAX_BLOCK_DIAGONAL = 64  # up to this width, one product with a block-diagonal matrix beats one for each head


class Terms(NamedTuple):
    """For the edge e = j → i with features f, each of H heads has an additive score or a dot product:

        score  = vector · LeakyReLU(queries[i] + keys[j] + f · edge_kernel) + score_bias[e]
        score  = queries[i] · (keys[j] + f · edge_kernel) + score_bias[e]          where there is no `vector`
        share  = softmax(score + log gates[e]) · dropout · weights[e]
        out[i] = Σ share · (values[j] + f · message_kernel)

    GATv2 has K = U. GAT is the case K = 1, with a vector of ones.

    Where a term in f is linear, its matrix is applied once a node and not once an edge. So a dot product's comes to
    the kernels as `edge_queries[i] = edge_kernel · queries[i]`, and they give `edge_sums[i] = Σ share · f`.
    """

    queries: Tensor  # (receivers, H, K)
    keys: Tensor  # (senders, H, K)
    values: Tensor  # (senders, H, U)
    vector: Tensor | None = None  # (1, H, K)
    edge_features: Tensor | None = None  # (E, D)
    edge_kernel: Tensor | None = None  # (D, H, K)
    score_bias: Tensor | None = None  # (E, H)
    weights: Tensor | None = None  # (E,)
    message_kernel: Tensor | None = None  # (D, H, U)
    gates: Tensor | None = None  # (E,)


def portable(terms: Terms, graph: Graph, slope: float, dropout: Dropout | None) -> tuple[Tensor, Tensor]:
    """Returns the (receivers, H, U) messages and the (E, H) attention, by gathering and scattering."""
    operation, inputs = _operation(terms, slope, dropout, return_alpha=True, fused=False)
    results = _gathered(operation, inputs, graph, dropout)
    return _messages(terms, results, fused=False), results["alpha"]


def fused(
    terms: Terms, graph: Graph, slope: float, dropout: Dropout | None, return_alpha: bool
) -> tuple[Tensor, Tensor | None]:
    """Returns the same as `portable`, from kernels that walk each node's edges."""
    operation, inputs = _operation(terms, slope, dropout, return_alpha, fused=True)
    results = bridges.active().apply(operation, inputs | kernel_inputs.pack(graph, dropout))
    return _messages(terms, results, fused=True), results.get("alpha")


def _operation(
    terms: Terms, slope: float, dropout: Dropout | None, return_alpha: bool, fused: bool
) -> tuple[operations.Attention, Tensors]:
    """Returns the operation that walks the edges, and its inputs."""
    if terms.edge_features is not None and terms.edge_features.shape[1] == 0:
        terms = terms._replace(edge_features=None, edge_kernel=None, message_kernel=None)
    inputs = {name: term for name, term in terms._asdict().items() if term is not None}
    if terms.values is terms.keys and terms.vector is not None:
        del inputs["values"]
    if terms.vector is None and terms.edge_kernel is not None:
        inputs["edge_queries"] = _by_head(terms.queries, ops.transpose(inputs.pop("edge_kernel"), (2, 1, 0)), fused)
    edge_sums = inputs.pop("message_kernel", None) is not None
    return operations.Attention(_twin, slope, dropout.rate if dropout else 0.0, return_alpha, edge_sums), inputs


def _messages(terms: Terms, results: Tensors, fused: bool) -> Tensor:
    if "edge_sums" not in results:
        return results["out"]
    return results["out"] + ops.cast(_by_head(results["edge_sums"], terms.message_kernel, fused), results["out"].dtype)


def _by_head(rows: Tensor, matrices: Tensor, fused: bool) -> Tensor:
    """Multiplies (N, H, A) rows by (A, H, B) matrices, head by head, in float32 or better."""
    exact = summing_dtype(rows.dtype)
    rows, matrices = ops.cast(rows, exact), ops.cast(matrices, exact)
    before, heads, after = matrices.shape
    if heads * min(before, after) > MAX_BLOCK_DIAGONAL:
        return ops.einsum("nha,ahb->nhb", rows, matrices)
    blocks = ops.transpose(matrices, (1, 0, 2))[:, :, None] * ops.eye(heads, dtype=exact)[:, None, :, None]
    count = ops.shape(rows)[0]
    blocks, rows = ops.reshape(blocks, (heads * before, heads * after)), ops.reshape(rows, (count, heads * before))
    return ops.reshape(dense(rows, blocks, None, fused), (count, heads, after))


def _twin(operation: operations.Attention, inputs: Tensors) -> Tensors:
    arrays = only(inputs, *Terms._fields, "edge_queries")
    results = _gathered(
        operation, arrays, *kernel_inputs.unpack(inputs, operation.rate, inputs["keys"], inputs["queries"])
    )
    return results if operation.return_alpha else only(results, "out", "edge_sums")


def _gathered(operation: operations.Attention, inputs: Tensors, graph: Graph, dropout: Dropout | None) -> Tensors:
    inputs = {"values": inputs["keys"]} | inputs
    dtype = inputs["values"].dtype
    inputs = {name: ops.cast(tensor, summing_dtype(dtype)) for name, tensor in inputs.items()}
    count = ops.shape(inputs["queries"])[0]
    senders, receivers, valid = safe_ends(graph)

    scores = _scores(inputs, senders, receivers, operation.slope)  # (E, H)
    if isinstance(count, int) and count == 0:  # Keras on PyTorch takes 0 segments to mean "count them"
        sums = {"edge_sums": scores[:, :, None] * inputs["edge_features"][:, None]} if operation.edge_sums else {}
        return {"out": ops.cast(inputs["values"][:0], dtype), "alpha": scores} | sums
    alpha = segment_softmax(
        scores, receivers, count, graph.real_edges if is_checked(graph) else None, inputs.get("gates")
    )

    shares = dropout(alpha) if dropout else alpha
    if "weights" in inputs:
        shares = shares * inputs["weights"][:, None]

    def summed(rows: Tensor) -> Tensor:
        return poison(ops.segment_sum(shares[:, :, None] * rows, receivers, count), valid)

    out = ops.cast(summed(ops.take(inputs["values"], senders, axis=0)), dtype)
    results = {"out": out, "alpha": poison(alpha, valid)}
    return results | {"edge_sums": summed(inputs["edge_features"][:, None])} if operation.edge_sums else results


def _scores(inputs: Tensors, senders: Tensor, receivers: Tensor, slope: float) -> Tensor:
    queries, keys = ops.take(inputs["queries"], receivers, axis=0), ops.take(inputs["keys"], senders, axis=0)
    if "vector" in inputs:
        hidden = queries + keys  # (E, H, K)
        if "edge_kernel" in inputs:
            hidden = hidden + ops.einsum("ed,dhk->ehk", inputs["edge_features"], inputs["edge_kernel"])
        scores = ops.sum(inputs["vector"] * ops.where(hidden > 0, hidden, slope * hidden), axis=-1)
    else:
        scores = ops.sum(queries * keys, axis=-1)
    if "edge_queries" in inputs:
        edge_queries = ops.take(inputs["edge_queries"], receivers, axis=0)  # (E, H, D)
        scores = scores + ops.sum(edge_queries * inputs["edge_features"][:, None], axis=-1)
    return scores + inputs["score_bias"] if "score_bias" in inputs else scores


def segment_softmax(
    scores: Tensor, segments: Tensor, count: Tensor, mask: Tensor | None = None, gates: Tensor | None = None
) -> Tensor:
    """Returns the softmax of (E, H) scores within each segment. Rows outside `mask` get 0."""
    if gates is not None:
        return _gated_softmax(scores, segments, count, gates if mask is None else ops.where(mask, gates, 0.0))
    if mask is not None:
        scores = ops.where(mask[:, None], scores, -3e38)
    highest = ops.segment_max(ops.stop_gradient(scores), segments, count)
    shares = ops.exp(scores - ops.take(highest, segments, axis=0))
    shares = shares / ops.take(ops.segment_sum(shares, segments, count), segments, axis=0)
    return shares if mask is None else ops.where(mask[:, None], shares, 0.0)


def _gated_softmax(scores: Tensor, segments: Tensor, count: Tensor, gates: Tensor) -> Tensor:
    """`kernels.gates` has the equation."""
    gates = ops.cast(gates, scores.dtype)[:, None]
    highest = ops.segment_max(ops.where(gates > 0, ops.stop_gradient(scores), -3e38), segments, count)
    excess = scores - ops.take(highest, segments, axis=0)
    shares = gates * ops.exp(ops.where(excess > MOST_EXCESS, MOST_EXCESS, excess))
    mass = ops.segment_sum(shares, segments, count)
    return shares * ops.take(ops.where(mass == 0, 0.0, 1 / as_divisor(mass)), segments, axis=0)


def position_affinity(positions: Tensor, graph: Graph) -> Tensor:
    """Returns the dot product of the positional encodings at each edge's ends."""
    senders, receivers, _ = safe_ends(graph)
    return ops.sum(ops.take(positions, senders, axis=0) * ops.take(positions, receivers, axis=0), axis=-1)
