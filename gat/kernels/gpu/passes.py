"""Each operation's passes on a GPU: the outputs that a launch fills, and the sums that are left to the backend."""

from typing import Any

from keras import ops

from gat.graph import Tensor
from gat.kernels import bridges
from gat.kernels.gpu import drivers
from gat.kernels.launch import Blank, Launch, Tensors, like, only
from gat.ops.edges import safe_ends, sort_edges

# This many programs each sum their own share of the attention vector's gradient.
PARTIAL_SUMS = 8192


def index_edges(edges: Tensor, num_senders: int, num_receivers: int) -> tuple[Tensors, Tensor]:
    """A `Graph`'s indices, and NaN to add to the results if an edge is out of range, else 0."""
    senders, receivers, valid = safe_ends(edges, num_senders, num_receivers)
    return sort_edges(senders, receivers, num_senders, num_receivers), ops.where(valid, 0.0, float("nan"))


def attention_forward(settings: Any, inputs: Tensors) -> Tensors:
    """`out` and `alpha`."""
    messages = like(inputs.get("values", inputs["keys"]))
    _, heads, width = messages.shape
    blanks = {
        "out": Blank((inputs["queries"].shape[0], heads, width), messages.dtype),
        "alpha": Blank((inputs["incoming"].shape[0], heads)),
    }
    needed = {name: tensor for name, tensor in inputs.items() if not name.startswith("outgoing")}
    return bridges.active().run(Launch(drivers.attention_forward, settings), needed, blanks)


def attention_backward(settings: Any, tensors: Tensors) -> Tensors:
    """Every input's gradient by name, from the inputs, `alpha`, `d_out` and perhaps `d_alpha`."""
    sources = only(tensors, "queries", "keys", "values", "vector", "weights")
    blanks = {f"d_{name}": like(tensor) for name, tensor in sources.items()} | {"d_scores": like(tensors["alpha"])}
    blanks["d_vector"] = Blank((min(tensors["queries"].shape[0], PARTIAL_SUMS), *tensors["vector"].shape[1:]))
    if "weights" in tensors:
        blanks["d_weights"] = blanks["d_scores"]

    results = bridges.active().run(Launch(drivers.attention_backward, settings), tensors, blanks)
    gradients = {name: results[f"d_{name}"] for name in sources}
    gradients["vector"] = ops.sum(gradients["vector"], axis=0, keepdims=True)
    if "weights" in tensors:
        gradients["weights"] = ops.sum(gradients["weights"], axis=1)
    return gradients | {"score_bias": results["d_scores"]}
