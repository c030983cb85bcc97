"""Each function makes a kernel's plan from its arrays' shapes. Kernels check no bounds, so sizes are checked here."""

import math
from typing import Any

from gat.data.graph import MAX_SIZE
from gat.errors import InputError
from gat.kernels import hashing
from gat.kernels.cpu import plans, tiling
from gat.kernels.cpu.plans import PADDING_ZEROED, SUMMED, ZEROED, Plan, Rows, Walk
from gat.kernels.cpu.variants import Spec, Tile
from gat.kernels.expressions import walks
from gat.kernels.expressions.terms import all_axes, size_of

Arrays = dict[str, Spec]

PER_EDGE_INPUTS = ("edge_features", "edge_rows", "score_bias", "weights", "head_weights", "gates")


def index_edges(_: None, arrays: Arrays) -> Plan:
    senders, receivers = (arrays[f"{direction}_starts"].shape[0] - 1 for direction in ("outgoing", "incoming"))
    message = (
        f"Edge % (% → %) has an end that does not exist. A sender must be at least 0 and less than {senders}, "
        f"and a receiver less than {receivers}."
    )
    treatments = {"incoming_starts": ZEROED, "outgoing_starts": ZEROED}
    return plans.make("indexing.index_edges", arrays, {}, None, treatments, message)


def first_of_relation(_: None, arrays: Arrays) -> Plan:
    return plans.make("indexing.first_of_relation", arrays, {}, None, {"seen": ZEROED})


def attention_forward(settings: Any, arrays: Arrays) -> Plan:
    return _attention("forward", settings, arrays, ("incoming", "queries", "keys"), {"alpha": PADDING_ZEROED})


def backward_to_receivers(settings: Any, arrays: Arrays) -> Plan:
    treatments = {"notes": PADDING_ZEROED, "d_weights": ZEROED, "d_gates": ZEROED}
    treatments |= {"d_edge_features": ZEROED, "d_edge_rows": ZEROED}
    treatments |= {"d_vector": SUMMED, "d_edge_kernel": SUMMED}
    return _attention("backward_to_receivers", settings, arrays, ("incoming", "queries", "keys"), treatments)


def backward_to_senders(settings: Any, arrays: Arrays) -> Plan:
    return _attention("backward_to_senders", settings, arrays, ("outgoing", "keys", "d_out"), {"d_vector": SUMMED})


def _attention(kernel: str, settings: Any, arrays: Arrays, ends: tuple[str, ...], treatments: dict[str, int]) -> Plan:
    direction, nodes, others = ends
    _, heads, width = arrays.get("values", arrays.get("d_out", arrays["keys"])).shape
    walk = _walk(arrays, direction, f"{direction}_starts", arrays[nodes], arrays[others], heads * width)
    constants = tiling.tiles(arrays["keys"].shape[2], heads, width) | _dropout(settings.rate)
    if "edge_rows" in arrays:
        constants["per_edge"] = Tile(constants["per_head"].heads, arrays["edge_rows"].shape[2])
    arrays = {name: tiling.in_strips(array) for name, array in arrays.items()}
    return plans.make(f"attention.{kernel}", arrays, constants | {"slope": float(settings.slope)}, walk, treatments)


def weighted_sum(settings: Any, arrays: Arrays) -> Plan:
    return _sum("weighted_sum", settings, arrays, "out", {})


def weight_gradients(settings: Any, arrays: Arrays) -> Plan:
    return _sum("weight_gradients", settings, arrays, "d_out", {"d_weights": ZEROED, "d_head_weights": PADDING_ZEROED})


def _sum(kernel: str, settings: Any, arrays: Arrays, nodes: str, treatments: dict[str, int]) -> Plan:
    _, heads, width = arrays["values"].shape
    walk = _walk(arrays, "pairs", "starts", arrays[nodes], arrays["values"], heads * width)
    constants = tiling.tiles(1, heads, width, strips=False) | _dropout(settings.rate)
    return plans.make(f"sums.{kernel}", arrays, constants, walk, treatments)


def edge_products(_: None, arrays: Arrays) -> Plan:
    return _multiply("edge_products", arrays, ("incoming", "matrices", "rows"), "matrices", {})


def node_gradients(_: None, arrays: Arrays) -> Plan:
    return _multiply("node_gradients", arrays, ("outgoing", "out", "matrices"), "matrices", {})


def matrix_gradients(_: None, arrays: Arrays) -> Plan:
    return _multiply("matrix_gradients", arrays, ("incoming", "out", "rows"), "d_out", {"out": ZEROED})


def _multiply(kernel: str, arrays: Arrays, ends: tuple[str, ...], factor: str, treatments: dict[str, int]) -> Plan:
    (direction, groups, others), width = ends, arrays["out"].shape[-1]
    work = arrays["rows"].shape[1] * max(width, 8) // 8
    walk = _walk(arrays, direction, f"{direction}_starts", arrays[groups], arrays[others], work)
    strip = max(size for size in range(1, min(width, tiling.TILE_SIZE) + 1) if width % size == 0)
    cut = {
        name: arrays[name]._replace(shape=(math.prod(arrays[name].shape[:-1]), width // strip, strip))
        for name in ("out", factor)
    }
    return plans.make(f"relations.{kernel}", arrays | cut, {"tile": Tile(1, strip)}, walk, treatments)


def dropped_products(settings: Any, arrays: Arrays) -> Plan:
    return _project("dropped_products", settings, arrays, {"out": ZEROED})


def dropped_gradients(settings: Any, arrays: Arrays) -> Plan:
    return _project("dropped_gradients", settings, arrays, {"d_matrices": SUMMED})


def _project(kernel: str, settings: Any, arrays: Arrays, treatments: dict[str, int]) -> Plan:
    nodes, strips, width = arrays["x"].shape
    constants = {"features": settings.features, "tile": Tile(1, width)} | _dropout(settings.rate)
    rows = Rows(nodes, strips * width * arrays["matrices"].shape[0] // 4)
    return plans.make(f"projection.{kernel}", arrays, constants, rows, treatments)


def normalize(settings: Any, arrays: Arrays) -> Plan:
    return _normalize("normalize", settings, arrays, {})


def normalize_backward(settings: Any, arrays: Arrays) -> Plan:
    return _normalize("normalize_backward", settings, arrays, {"d_scale": SUMMED, "d_shift": SUMMED})


def _normalize(kernel: str, settings: Any, arrays: Arrays, treatments: dict[str, int]) -> Plan:
    nodes, _, width = arrays["x"].shape
    if any(array.shape[2] != width for array in arrays.values()):
        raise InputError(f"The normalisation has {arrays['scale'].shape[2]} units, but its input has {width} columns.")
    arrays = {name: tiling.in_strips(array) for name, array in arrays.items()}
    constants = {"epsilon": float(settings.epsilon), "tile": Tile(1, arrays["x"].shape[2])}
    return plans.make(f"rows.{kernel}", arrays, constants, Rows(nodes, width), treatments)


def transpose(_: None, arrays: Arrays) -> Plan:
    return plans.make("rows.transpose", arrays, {}, Rows(*arrays["x"].shape))


def message_forward(settings: Any, arrays: Arrays) -> Plan:
    return _messages("forward", settings, arrays, {"out": ZEROED})


def message_backward(settings: Any, arrays: Arrays) -> Plan:
    treatments = dict.fromkeys(("d_edge_kernel", "d_kernel", "d_bias", "d_gate_kernel", "d_gate_bias"), SUMMED)
    treatments |= {"d_first_layer": PADDING_ZEROED, "d_receivers": ZEROED, "d_weights": ZEROED}
    return _messages("backward", settings, arrays, treatments)


def _messages(kernel: str, settings: Any, arrays: Arrays, treatments: dict[str, int]) -> Plan:
    nodes, width = arrays["senders"], arrays["senders"].shape[1]
    walk = _walk(arrays, "incoming", "incoming_starts", nodes, nodes, 2 * width)
    constants = {"tile": tiling.network_tile(width)} | ({"tanh": 1} if settings.activation == "tanh" else {})
    scratch = dict.fromkeys(("hidden", "second", "slopes", "upstream"), SUMMED)  # so each chunk has its own
    return plans.make(f"messages.{kernel}", arrays, constants, walk, treatments | scratch)


def generated(walk: walks.Walk, arrays: Arrays) -> Plan:
    """Plans a generated kernel. It knows the shape of a row, and so takes each array flat."""
    inputs, outputs = walks.inputs_of(walk), [each.array for each in walk.outputs]
    edges, nodes, copies = arrays["pairs"].shape[0], arrays["starts"].shape[0] - 1, _count_copies(arrays, "pairs")
    rows, others = {walk.by: copies * nodes, "edge": copies * edges, "shared": 1}, MAX_SIZE
    for array in (*inputs, *outputs):
        count = arrays[array.name].shape[0]
        if arrays[array.name] != Spec((rows.get(array.place, count), *array.shape), "float32"):
            raise InputError(plans.MISMATCH)
        if array.place not in rows:
            others = min(others, count // max(copies, 1))
    if (arrays["pairs"], arrays["starts"].dtype) != (Spec((edges, 2), "int32"), "int32"):
        raise InputError(plans.MISMATCH)

    flat = {each.name: Spec((math.prod(arrays[each.name].shape),), "float32") for each in (*inputs, *outputs)}
    treatments = {each.name: PADDING_ZEROED for each in outputs if each.place == "edge"}
    treatments |= {each.name: SUMMED for each in outputs if each.place == "shared"}
    work = max(map(size_of, all_axes(walks.terms_of(walk), *outputs)))
    return plans.make(
        "generated.walk",
        arrays | flat,
        {},
        Walk("pairs", "starts", others, work, copies),
        treatments,
        generated_from=walk,
    )


def _dropout(rate: float) -> dict[str, Any]:
    return {"threshold": hashing.threshold(rate), "gain": 1 / (1 - rate)}


def _walk(arrays: Arrays, pairs: str, starts: str, nodes: Spec, others: Spec, work: int) -> Walk:
    """Checks the arrays against the graph. `nodes` has a row for each node walked, `others` for each other end."""
    edges, nodes_of_one, copies = arrays[pairs].shape[0], arrays[starts].shape[0] - 1, _count_copies(arrays, pairs)
    is_indexed = (arrays[pairs], arrays[starts]) == (Spec((edges, 2), "int32"), Spec((nodes_of_one + 1,), "int32"))
    if not is_indexed or nodes.shape[0] != copies * nodes_of_one:
        raise InputError(plans.MISMATCH)
    for name in PER_EDGE_INPUTS:
        if name in arrays and (rows := arrays[name].shape[0]) != copies * edges:
            raise InputError(f"The graph has {copies * edges} edges, but a per-edge input has {rows} rows.")
    return Walk(pairs, starts, others.shape[0] // max(copies, 1), work, copies)


def _count_copies(arrays: Arrays, pairs: str) -> int:
    """Returns how many signals there are, each of which takes a walk over the same edges."""
    if "signals" not in arrays:
        return 1
    copies = arrays["signals"].shape[0]
    if copies * arrays[pairs].shape[0] > MAX_SIZE:
        raise InputError(f"{copies:,} signals on this graph have over {MAX_SIZE:,} edges. Take fewer at a time.")
    return copies
