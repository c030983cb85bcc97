"""A small network on each edge, and the sum of its outputs at each node."""

from typing import NamedTuple

from keras import ops

from gat.data.graph import Tensor
from gat.kernels import bridges, operations
from gat.kernels.cpu.tiling import NETWORK_STRIP
from gat.kernels.launch import Tensors
from gat.ops import kernel_inputs
from gat.ops.messages import Links


class Terms(NamedTuple):
    """The edge e = j → i has the message

        h = σ(senders_j + receivers_i + distances_e · distance_kernel + edge_features_e · edge_kernel)
        m = σ(h · kernel + bias)

    times sigmoid(m · gate_kernel + gate_bias). σ is SiLU or tanh. A term that is None is left out.
    """

    senders: Tensor  # (N, U)
    kernel: Tensor  # (U, U)
    bias: Tensor | None = None  # (U,)
    receivers: Tensor | None = None  # (N, U)
    distances: Tensor | None = None  # (E, 1), in float32 or better
    distance_kernel: Tensor | None = None  # (1, U)
    edge_features: Tensor | None = None  # (E, D)
    edge_kernel: Tensor | None = None  # (D, U)
    gate_kernel: Tensor | None = None  # (U, 1)
    gate_bias: Tensor | None = None  # (1,)


def dense(x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """Applies a dense layer in the precision of x."""
    y = ops.matmul(x, ops.cast(kernel, x.dtype))
    return y if bias is None else y + ops.cast(bias, x.dtype)


def by_edge(terms: Terms, links: Links, activation: str) -> Tensor:
    """Returns each edge's message, as (E, U)."""
    squash, hidden = getattr(ops, activation), links.at_senders(terms.senders)
    if terms.receivers is not None:
        hidden = hidden + links.at_receivers(terms.receivers)
    if terms.distances is not None:
        hidden += ops.cast(terms.distances * ops.cast(terms.distance_kernel, terms.distances.dtype), hidden.dtype)
    if terms.edge_features is not None:
        hidden = hidden + dense(terms.edge_features, terms.edge_kernel)
    messages = squash(dense(squash(hidden), terms.kernel, terms.bias))
    if terms.gate_kernel is None:
        return messages
    return messages * ops.sigmoid(dense(messages, terms.gate_kernel, terms.gate_bias))


def summed(terms: Terms, links: Links, activation: str, fused: bool) -> Tensor:
    """Sums the messages that enter each node by their edges' weights, to (N, U)."""
    if not fused:
        return links.sum(by_edge(terms, links, activation))
    width = terms.kernel.shape[0]
    inputs = _in_whole_strips(terms, -width % NETWORK_STRIP) | kernel_inputs.pack(links.graph, None, walks_copies=False)
    if links.is_weighted:
        inputs["weights"] = links.weights[:, 0]
    out = bridges.active().apply(operations.MessageNetwork(_twin, activation), inputs)["out"]
    return ops.cast(out[:, :width], terms.senders.dtype)


def _in_whole_strips(terms: Terms, spare: int) -> Tensors:
    """Returns the kernel's inputs in float32, with the distances among the edge features and `spare` units of 0."""
    given = {name: ops.cast(each, "float32") for name, each in terms._asdict().items() if each is not None}
    for name, other, axis in (("edge_features", "distances", 1), ("edge_kernel", "distance_kernel", 0)):
        if parts := [given.pop(each) for each in (other, name) if each in given]:
            given[name] = ops.concatenate(parts, axis=axis)
    given.setdefault("bias", ops.zeros(terms.kernel.shape[:1], "float32"))
    if "gate_kernel" in given:
        given.setdefault("gate_bias", ops.zeros((1,), "float32"))

    rows, columns = [(0, spare), (0, 0)], [(0, 0), (0, spare)]
    pads = {"kernel": [(0, spare)] * 2, "bias": [(0, spare)], "gate_kernel": rows}
    pads |= dict.fromkeys(("senders", "receivers", "edge_kernel"), columns)
    return {name: ops.pad(each, pads[name]) if spare and name in pads else each for name, each in given.items()}


def _twin(operation: operations.MessageNetwork, inputs: Tensors) -> Tensors:
    graph, _ = kernel_inputs.unpack(inputs, 0.0, inputs["senders"], inputs["senders"])
    links = Links.of(graph, inputs.get("weights"), "float32")
    terms = Terms(**{name: inputs[name] for name in Terms._fields if name in inputs})
    return {"out": summed(terms, links, operation.activation, fused=False)}
