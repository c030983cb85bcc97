"""Each operation's passes on a CPU: what a kernel is given, and the outputs that it fills."""

from collections.abc import Collection
from typing import Any

from keras import ops

from gat.data.graph import INCOMING, OUTGOING, Tensor
from gat.kernels import bridges
from gat.kernels.cpu import drivers, tiling
from gat.kernels.launch import Blank, Launch, Tensors, count_copies, like, only

TERMS = ("queries", "keys", "values", "vector", "weights", "gates", "dropout_key", "signals")


def _run(driver: Any, settings: Any, inputs: Tensors, **blanks: Blank) -> Tensors:
    return bridges.active().run_on_cpu(Launch(driver, settings), inputs, blanks)


def _gradient_blanks(tensors: Tensors, *names: str) -> dict[str, Blank]:
    return {f"d_{name}": like(tensor) for name, tensor in only(tensors, *names).items()}


def index_edges(edges: Tensor, num_senders: Tensor, num_receivers: Tensor) -> tuple[Tensors, None]:
    """Returns a `Graph`'s indices, and None: an edge out of range raises, so there is no NaN to add to the results."""
    starts = {
        "incoming_starts": Blank((num_receivers + 1,), "int32"),
        "outgoing_starts": Blank((num_senders + 1,), "int32"),
    }
    return _run(drivers.index_edges, None, {"edges": edges}, incoming=like(edges), outgoing=like(edges), **starts), None


def generated(walk: Any, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    return _run(drivers.generated, walk, inputs, **blanks)


def first_of_relation(indices: Tensors, num_relations: int) -> Tensor:
    blanks = {
        "firsts": Blank((ops.shape(indices["incoming"])[0],), "int32"),
        "seen": Blank((num_relations, 2), "int32"),
    }
    return _run(drivers.first_of_relation, None, only(indices, *INCOMING), **blanks)["firsts"]


def attention_forward(settings: Any, inputs: Tensors) -> Tensors:
    """Returns `out`, `alpha`, and `edge_sums` if the settings ask for them."""
    messages = like(inputs.get("values", inputs["keys"]))
    _, heads, width = messages.shape
    nodes, edges = ops.shape(inputs["queries"])[0], count_copies(inputs) * ops.shape(inputs["incoming"])[0]
    given = only(inputs, *INCOMING, *TERMS, "score_bias") | _edge_inputs(settings, inputs)
    blanks = {"out": Blank((nodes, heads, width), messages.dtype), "alpha": Blank((edges, heads))}
    if settings.edge_sums:
        _, strips, strip = given["edge_rows"].shape
        blanks["edge_sums"] = Blank((nodes, strips * heads, strip))
    results = _run(drivers.attention_forward, settings, given, **blanks)
    if settings.edge_sums:
        results["edge_sums"] = _from_strips(results["edge_sums"], heads, inputs["edge_features"].shape[1])
    return results


def attention_backward(settings: Any, tensors: Tensors, wanted: Collection[str]) -> Tensors:
    """Returns at least the `wanted` inputs' gradients. `tensors` has the inputs, `alpha` and the outputs' gradients."""
    _, heads, width = tensors["d_out"].shape
    columns = tiling.note_columns(tensors["keys"].shape[2], heads, width, "vector" in tensors)
    given = only(tensors, *INCOMING, *TERMS, "alpha", "d_out", "d_alpha") | _edge_inputs(settings, tensors)
    blanks = _gradient_blanks(given, "queries", "vector", "edge_kernel", "edge_queries", "weights")
    if "gates" in wanted:
        blanks |= _gradient_blanks(given, "gates")
    if "edge_features" in wanted:
        blanks |= _gradient_blanks(given, "edge_features", "edge_rows")
    notes = Blank((ops.shape(tensors["alpha"])[0], columns))
    first = _run(drivers.backward_to_receivers, settings, given, notes=notes, **blanks)

    given = only(tensors | first, *OUTGOING, "queries", "keys", "vector", "d_out", "notes", "signals")
    second = _run(drivers.backward_to_senders, settings, given, **_gradient_blanks(tensors, "keys", "values", "vector"))

    gradients = {name.removeprefix("d_"): gradient for name, gradient in (first | second).items()}
    if "vector" in tensors:
        gradients["vector"] = first["d_vector"] + second["d_vector"]
    if "score_bias" in tensors:
        gradients["score_bias"] = first["notes"][:, :heads]
    if "edge_queries" in tensors:
        gradients["edge_queries"] = _from_strips(gradients["edge_queries"], heads, tensors["edge_features"].shape[1])
    if "edge_rows" in gradients:
        through_rows = _from_strips(gradients["edge_rows"], 1, tensors["edge_features"].shape[1])[:, 0]
        gradients["edge_features"] = through_rows + gradients.get("edge_features", 0.0)
    return gradients


def _edge_inputs(settings: Any, tensors: Tensors) -> Tensors:
    """Returns the edge features, and the nodes' rows that multiply them, in the forms that the kernels read."""
    given = only(tensors, "edge_features", "edge_kernel") if "edge_kernel" in tensors else {}
    if settings.edge_sums or "edge_queries" in tensors:
        given["edge_rows"] = _to_strips(tensors["edge_features"][:, None])
    return given | {name: _to_strips(rows) for name, rows in only(tensors, "edge_queries", "d_edge_sums").items()}


def _to_strips(rows: Tensor) -> Tensor:
    """Reshapes (rows, H, D) to (rows, strips · H, width of a strip), padding it with zeros."""
    (_, heads, width), count, strip = rows.shape, ops.shape(rows)[0], tiling.EDGE_STRIP
    if width <= strip:
        return rows
    strips = -(-width // strip)
    rows = ops.pad(rows, ((0, 0), (0, 0), (0, -width % strip))) if width % strip else rows
    rows = ops.transpose(ops.reshape(rows, (count, heads, strips, strip)), (0, 2, 1, 3))
    return ops.reshape(rows, (count, strips * heads, strip))


def _from_strips(rows: Tensor, heads: int, width: int) -> Tensor:
    """Undoes `_to_strips`."""
    count, strips, strip = ops.shape(rows)[0], rows.shape[1] // heads, rows.shape[2]
    if strips == 1:
        return rows
    rows = ops.transpose(ops.reshape(rows, (count, strips, heads, strip)), (0, 2, 1, 3))
    return ops.reshape(rows, (count, heads, strips * strip))[:, :, :width]


def weighted_sum(settings: Any, inputs: Tensors) -> Tensor:
    out = Blank((count_copies(inputs) * (ops.shape(inputs["starts"])[0] - 1), *inputs["values"].shape[1:]))
    return _run(drivers.weighted_sum, settings, inputs, out=out)["out"]


def weight_gradients(settings: Any, inputs: Tensors) -> Tensor:
    """Returns the gradient of `weights` or of `head_weights`, whichever is among the inputs."""
    blanks = _gradient_blanks(inputs, "weights", "head_weights")
    (gradient,) = _run(drivers.weight_gradients, settings, inputs, **blanks).values()
    return gradient


def edge_products(inputs: Tensors) -> Tensor:
    out = Blank((ops.shape(inputs["incoming"])[0], inputs["matrices"].shape[2]))
    given = only(inputs, *INCOMING, "matrices") | {"rows": inputs["x"]}
    return _run(drivers.edge_products, None, given, out=out)["out"]


def matrix_gradients(saved: Tensors, d_out: Tensor) -> Tensor:
    given = only(saved, *INCOMING) | {"rows": saved["x"], "d_out": d_out}
    return _run(drivers.matrix_gradients, None, given, out=like(saved["matrices"]))["out"]


def node_gradients(saved: Tensors, d_out: Tensor) -> Tensor:
    given = only(saved, *OUTGOING) | {"rows": d_out, "matrices": ops.transpose(saved["matrices"], (0, 2, 1))}
    return _run(drivers.node_gradients, None, given, out=like(saved["x"]))["out"]


def dropped_products(settings: Any, inputs: Tensors) -> Tensor:
    out = Blank((ops.shape(inputs["x"])[0], *inputs["kernel"].shape[1:]))
    return _run(drivers.dropped_products, settings, _factors(inputs), out=out)["out"]


def dropped_gradients(settings: Any, saved: Tensors, d_out: Tensor, to_x: bool) -> Tensors:
    given = _factors(saved) | {"d_out": d_out}
    blanks = _gradient_blanks(given, "matrices")
    if to_x:
        blanks |= _gradient_blanks(given, "x")
    rows = {
        name: ops.reshape(each, (ops.shape(each)[0], each.shape[1] * each.shape[2]))[:, : settings.features]
        for name, each in _run(drivers.dropped_gradients, settings, given, **blanks).items()
    }
    return {"kernel": ops.reshape(ops.transpose(rows["d_matrices"]), saved["kernel"].shape), "x": rows.get("d_x")}


def _factors(inputs: Tensors) -> Tensors:
    """Returns x and the transposed kernel, each padded and cut into whole strips, and the dropout key."""
    features = inputs["kernel"].shape[0]
    width = min(tiling.TILE_SIZE, features)
    strips = -(-features // width)

    def cut(matrix: Tensor) -> Tensor:
        padded = ops.pad(matrix, ((0, 0), (0, strips * width - features))) if features % width else matrix
        return ops.reshape(padded, (ops.shape(matrix)[0], strips, width))

    matrices = ops.transpose(ops.reshape(inputs["kernel"], (features, -1)))
    return {"x": cut(inputs["x"]), "matrices": cut(matrices), "dropout_key": inputs["dropout_key"]}


def normalize(settings: Any, inputs: Tensors) -> Tensor:
    given = _as_one_head(inputs)
    return _run(drivers.normalize, settings, given, out=like(given["x"]))["out"][:, 0]


def normalize_backward(settings: Any, saved: Tensors, d_out: Tensor) -> Tensors:
    given = _as_one_head(only(saved, "x", "scale") | {"d_out": d_out})
    blanks = _gradient_blanks(given, "x", "scale") | {"d_shift": like(given["scale"])}
    results = _run(drivers.normalize_backward, settings, given, **blanks)
    return {name: ops.reshape(results[f"d_{name}"], ops.shape(saved[name])) for name in ("x", "scale", "shift")}


def _as_one_head(tensors: Tensors) -> Tensors:
    return {name: ops.reshape(tensor, (-1, 1, tensor.shape[-1])) for name, tensor in tensors.items()}


def transposed(matrix: Tensor) -> Tensor:
    blank = like(matrix)
    return _run(drivers.transpose, None, {"x": matrix}, out=blank._replace(shape=blank.shape[::-1]))["out"]


def message_forward(settings: Any, inputs: Tensors) -> Tensors:
    """Returns `out`, and `mapped` for the backward pass."""
    width = inputs["kernel"].shape[0]
    given = _network_inputs(inputs) | {"kernel": inputs["kernel"], "bias": inputs["bias"][None]}
    blanks = {"out": like(inputs["senders"]), "mapped": Blank((ops.shape(inputs["incoming"])[0], width))}
    blanks |= dict.fromkeys(("hidden", "second"), Blank((tiling.NETWORK_BLOCK, width)))
    return _run(drivers.message_forward, settings, given, **blanks)


def message_backward(settings: Any, tensors: Tensors, wanted: Collection[str]) -> Tensors:
    """Returns the `wanted` inputs' gradients but the senders', which the caller sums from that of `first_layer`."""
    width = tensors["kernel"].shape[0]
    given = _network_inputs(tensors) | only(tensors, "mapped", "d_out")
    given["transposed_kernel"] = ops.transpose(tensors["kernel"])
    blanks = dict.fromkeys(("hidden", "slopes", "upstream"), Blank((tiling.NETWORK_BLOCK, width)))
    blanks |= _gradient_blanks(tensors, "receivers", "edge_kernel", "kernel")
    if "weights" in wanted:
        blanks |= _gradient_blanks(tensors, "weights")
    blanks |= {"d_first_layer": like(tensors["mapped"]), "d_bias": Blank((1, width))}
    if "gate_kernel" in tensors:
        blanks |= dict.fromkeys(("d_gate_kernel", "d_gate_bias"), Blank((1, width)))
    results = _run(drivers.message_backward, settings, given, **blanks)

    gradients = {name.removeprefix("d_"): each for name, each in results.items() if name.startswith("d_")}
    gradients["bias"] = gradients["bias"][0]
    if "gate_kernel" in tensors:
        gradients |= {
            "gate_kernel": ops.transpose(results["d_gate_kernel"]),
            "gate_bias": results["d_gate_bias"][0, :1],
        }
    if "edge_features" in wanted:
        gradients["edge_features"] = ops.matmul(gradients["first_layer"], ops.transpose(tensors["edge_kernel"]))
    return gradients


def _network_inputs(tensors: Tensors) -> Tensors:
    given = only(tensors, *INCOMING, "senders", "receivers", "edge_kernel", "gate_bias", "weights")
    if "edge_features" in tensors:
        given["edge_features"] = ops.take(tensors["edge_features"], tensors["incoming"][:, 1], axis=0)
    return given | {name: ops.transpose(each) for name, each in only(tensors, "gate_kernel").items()}
