"""Each operation's passes on a GPU: the outputs that a launch fills, and the sums that are left to the backend.

Those sums use the tensors' own methods, since `keras.ops` on PyTorch would move them to Keras's default device.
"""

from collections.abc import Collection
from typing import Any

from keras import ops

from gat.data.graph import INCOMING, OUTGOING, Tensor
from gat.errors import InputError
from gat.kernels import bridges
from gat.kernels.expressions.terms import size_of
from gat.kernels.expressions.walks import Walk
from gat.kernels.gpu import compiler, plans, runtime, sizes
from gat.kernels.gpu.calls import Plan
from gat.kernels.launch import Blank, Launch, Tensors, like, only

TERMS = ("queries", "keys", "values", "vector", "edge_queries", "weights", "dropout_key")


def _run(plan: Plan, settings: Any, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    compiler.check_triton()  # here, since an error inside a running step is hard to read
    return bridges.active().run(Launch(runtime.Driver(plan), settings), inputs, blanks)


def index_edges(edges: Tensor, num_senders: int, num_receivers: int) -> tuple[Tensors, Tensor]:
    """Returns a `Graph`'s indices, and a number to add to the results: NaN if an edge is out of range, else 0."""
    senders = ops.maximum(ops.minimum(edges[:, 0], num_senders - 1), 0)
    receivers = ops.maximum(ops.minimum(edges[:, 1], num_receivers - 1), 0)
    in_range = ops.all(ops.logical_and(senders == edges[:, 0], receivers == edges[:, 1]))
    groups = *_group(receivers, senders, num_receivers), *_group(senders, receivers, num_senders)
    return dict(zip(INCOMING + OUTGOING, groups, strict=True)), ops.where(in_range, 0.0, float("nan"))


def _group(ends: Tensor, other_ends: Tensor, num_nodes: int) -> tuple[Tensor, Tensor]:
    """Returns (other end, edge number) pairs sorted by `ends`, and where each node's pairs start."""
    order = ops.cast(ops.argsort(ends), "int32")
    starts = ops.searchsorted(ops.take(ends, order), ops.arange(num_nodes + 1, dtype="int32"))
    return ops.stack([ops.take(other_ends, order), order], axis=1), ops.cast(starts, "int32")


def attention_forward(settings: Any, inputs: Tensors) -> Tensors:
    """Returns `out`, `alpha`, and `edge_sums` if the settings ask for them."""
    messages = like(inputs.get("values", inputs["keys"]))
    num_edges, (_, heads, width) = inputs["incoming"].shape[0], messages.shape
    _check_nodes(inputs["incoming_starts"], inputs["queries"])
    _check_nodes(inputs["outgoing_starts"], *only(inputs, "keys", "values").values())
    _check_edges(inputs, num_edges, heads)

    num_receivers = inputs["queries"].shape[0]
    blanks = {"out": Blank((num_receivers, heads, width), messages.dtype)}
    if settings.edge_sums:
        blanks["edge_sums"] = Blank((num_receivers, heads, inputs["edge_features"].shape[1]))
    blanks |= _piece_blanks(blanks, num_edges) | {"alpha": Blank((num_edges, heads))}
    blanks |= dict.fromkeys(("piece_top", "piece_total"), Blank((sizes.num_pieces(num_edges), heads)))
    given = only(inputs, *INCOMING, *TERMS, "score_bias", "gates") | _edge_inputs(settings, inputs)
    return only(_run(plans.attention_forward, settings, given, blanks), "out", "alpha", "edge_sums")


def attention_backward(settings: Any, tensors: Tensors, wanted: Collection[str]) -> Tensors:
    """Returns at least the `wanted` inputs' gradients. `tensors` has the inputs, `alpha` and the outputs' gradients."""
    given = only(tensors, *INCOMING, *OUTGOING, *TERMS, "alpha", "d_out", "d_edge_sums", "d_alpha")
    given |= _edge_inputs(settings, tensors)
    if "gates" in tensors:
        given |= {"alpha": tensors["alpha"] * tensors["gates"][:, None], "ungated": tensors["alpha"]}
    results = _run(plans.attention_backward, settings, given, _backward_blanks(given, wanted))

    gradients = {name: results[f"d_{name}"] for name in given if f"d_{name}" in results}
    gradients["score_bias"] = results["d_scores"]
    if "vector" in gradients:
        gradients["vector"] = gradients["vector"].sum(0)[None]
    if "weights" in gradients:
        gradients["weights"] = gradients["weights"].sum(1)
    if "d_gates" in results:
        gradients["gates"] = results["d_gates"].sum(1)
    if "edge_kernel" in gradients:
        gradients["edge_kernel"] = gradients["edge_kernel"].sum(0)
    if "edge_terms" in gradients:
        d_terms, kernel = _as_matrix(gradients.pop("edge_terms")), tensors["edge_kernel"]
        gradients["edge_kernel"] = (tensors["edge_features"].T @ d_terms).reshape(kernel.shape)
        if "edge_features" in wanted:
            gradients["edge_features"] = d_terms @ _as_matrix(kernel).T + gradients.get("edge_features", 0.0)
    return gradients


def _backward_blanks(given: Tensors, wanted: Collection[str]) -> dict[str, Blank]:
    (num_edges, heads), (num_receivers, _, key_width) = given["alpha"].shape, given["queries"].shape
    edge_width = given["edge_kernel"].shape[0] if "edge_kernel" in given else 0
    rows = sizes.partial_sums(num_receivers, num_edges, edge_width)

    per_node = only(given, "queries", "keys", "values", "edge_queries")
    blanks = {f"d_{name}": like(tensor) for name, tensor in per_node.items()}
    blanks |= _piece_blanks(blanks, num_edges) | {"piece_mean": Blank((sizes.num_pieces(num_edges), heads))}
    blanks["d_scores"] = Blank((num_edges, heads))
    if "vector" in given:
        blanks["d_vector"] = Blank((rows, heads, key_width))
    if "edge_kernel" in given:
        blanks["d_edge_kernel"] = Blank((rows, edge_width, heads, key_width))
    if "edge_terms" in given:
        blanks["d_edge_terms"] = like(given["edge_terms"])
    blanks |= {f"d_{name}": Blank((num_edges, heads)) for name in ("weights", "gates") if name in wanted}
    if "edge_features" in wanted and "edge_features" in given:
        blanks["d_edge_features"] = like(given["edge_features"])
    return blanks


def weighted_sum(settings: Any, inputs: Tensors) -> Tensor:
    num_edges, (_, heads, width) = inputs["pairs"].shape[0], inputs["values"].shape
    _check_edges(inputs, num_edges, heads)
    blanks = {"out": Blank((inputs["starts"].shape[0] - 1, heads, width))}
    return _run(plans.weighted_sum, settings, inputs, blanks | _piece_blanks(blanks, num_edges))["out"]


def weight_gradients(settings: Any, inputs: Tensors) -> Tensor:
    """Returns the gradient of `weights` or of `head_weights`, whichever is among the inputs."""
    given = only(inputs, "pairs", "starts", "values", "d_out", "dropout_key")
    blanks = {"d_weights": Blank((inputs["pairs"].shape[0], inputs["values"].shape[1]))}
    by_head = _run(plans.weight_gradients, settings, given, blanks)["d_weights"]
    return by_head if "head_weights" in inputs else by_head.sum(1)


def generated(walk: Walk, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    """Runs a generated walk. Each program sums its own share of a shared output, and the backend adds those up."""
    num_edges, num_nodes = inputs["pairs"].shape[0], inputs["starts"].shape[0] - 1
    by_node = [each.array.name for each in walk.outputs if each.array.place == walk.by]
    shared = [each.array for each in walk.outputs if each.array.place == "shared"]
    rows = sizes.partial_sums(num_nodes, num_edges, sum(size_of(each.axes) for each in shared) // (2 * sizes.ROW_SIZE))
    partial = {each.name: Blank((rows, *each.shape)) for each in shared}
    results = _run(
        plans.generated_walk, walk, inputs, blanks | partial | _piece_blanks(only(blanks, *by_node), num_edges)
    )
    return only(results, *blanks) | {name: results[name].sum(0)[None] for name in partial}


def _piece_blanks(blanks: dict[str, Blank], num_edges: int) -> dict[str, Blank]:
    """Returns a blank for each of these per-node outputs, in which a hub's pieces leave their partial results."""
    return {f"piece_{name}": Blank((sizes.num_pieces(num_edges), *blank.shape[1:])) for name, blank in blanks.items()}


def _edge_inputs(settings: Any, tensors: Tensors) -> Tensors:
    """Returns what the kernels read of the edge features. For an additive score, wide ones are projected first.

    That product is (E, H, K). With edge messages it is made only where K is 1, so that no vector is kept for each head
    of each edge.
    """
    if "edge_kernel" not in tensors:
        return only(tensors, "edge_features")
    features, kernel = tensors["edge_features"], tensors["edge_kernel"]
    edge_width, heads, key_width = kernel.shape
    if edge_width <= min(key_width, sizes.MAX_EDGE_WIDTH) or (settings.edge_sums and key_width > 1):
        return {"edge_features": features, "edge_kernel": kernel}
    product = {"edge_terms": (features @ _as_matrix(kernel)).reshape(features.shape[0], heads, key_width)}
    return product | {"edge_features": features} if settings.edge_sums else product


def _as_matrix(tensor: Tensor) -> Tensor:
    rows, heads, width = tensor.shape
    return tensor.reshape(rows, heads * width)


def _check_nodes(starts: Tensor, *arrays: Tensor) -> None:
    """Checks that each array has a row for each node, since a kernel checks the edges' ends but trusts the shapes."""
    for array in arrays:
        if array.shape[0] != starts.shape[0] - 1:
            raise InputError(f"The graph has {starts.shape[0] - 1} nodes, but their features have {len(array)} rows.")


def _check_edges(inputs: Tensors, num_edges: int, heads: int) -> None:
    for name, array in only(inputs, "edge_features", "score_bias", "weights", "head_weights", "gates").items():
        if array.shape[0] != num_edges:
            raise InputError(f"The graph has {num_edges} edges, but a per-edge input has {array.shape[0]} rows.")
        if name in ("score_bias", "head_weights") and array.shape[1] != heads:
            raise InputError(f"There are {heads} heads, but `{name}` has {array.shape[1]} columns.")
