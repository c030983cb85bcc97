"""From named NumPy arrays to kernel calls. Numba checks no bounds, so every size is checked here."""

import functools
from typing import Any

import numpy as np

from gat.errors import InputError
from gat.graph import check_edge_range
from gat.kernels import hashing
from gat.kernels.cpu import attention, indexing, relations
from gat.kernels.cpu.runtime import chunks, kernel, share_out
from gat.kernels.cpu.simd import Zeros

Arrays = dict[str, np.ndarray]

# Floats in a tile: a few registers' worth. Narrow heads are taken together, and wide ones in strips.
TILE_SIZE = 64
PER_EDGE_INPUTS = ("edge_features", "score_bias", "weights", "head_weights")
# All nodes add to these gradients, so each chunk of nodes has a copy of its own.
SHARED_SUMS = ("d_vector", "d_edge_kernel")


def index_edges(_: None, arrays: Arrays) -> None:
    edges = arrays["edges"]
    check_edge_range(edges, len(arrays["outgoing_starts"]) - 1, len(arrays["incoming_starts"]) - 1)
    indexing.group(edges, 1, arrays["incoming"], arrays["incoming_starts"])
    indexing.group(edges, 0, arrays["outgoing"], arrays["outgoing_starts"])


def attention_forward(settings: Any, arrays: Arrays) -> None:
    starts = arrays["incoming_starts"]
    _check_groups(arrays, arrays["incoming"], starts, len(arrays["queries"]), len(arrays["keys"]))
    arrays["alpha"][starts[-1] :] = 0  # padding
    _run(attention.forward, starts, _attention_arguments(settings, arrays))


def attention_backward(settings: Any, arrays: Arrays) -> None:
    starts = arrays["incoming_starts"]
    _check_groups(arrays, arrays["outgoing"], arrays["outgoing_starts"], len(arrays["keys"]), len(arrays["queries"]))
    arguments = _attention_arguments(settings, arrays)
    arrays["d_scores"][starts[-1] :] = 0
    for name in arrays.keys() & {"d_weights", "d_edge_features", *SHARED_SUMS}:
        arrays[name][...] = 0
    _run(attention.backward_to_receivers, starts, arguments)
    _run(attention.backward_to_senders, arrays["outgoing_starts"], arguments)


def weighted_sum(settings: Any, arrays: Arrays) -> None:
    _check_groups(arrays, arrays["pairs"], arrays["starts"], len(arrays["out"]), len(arrays["values"]))
    _run(attention.weighted_sum, arrays["starts"], arrays | _constants(settings.rate, 1, *arrays["values"].shape[1:]))


def weight_gradients(settings: Any, arrays: Arrays) -> None:
    arrays["d_head_weights" if "head_weights" in arrays else "d_weights"][...] = 0
    arguments = arrays | _constants(settings.rate, 1, *arrays["values"].shape[1:])
    _run(attention.weight_gradients, arrays["starts"], arguments)


def first_of_relation(count: int, arrays: Arrays) -> None:
    pairs, starts = arrays["incoming"], arrays["incoming_starts"]
    _check_groups(arrays, pairs, starts, len(starts) - 1, count)
    indexing.first_of_relation(pairs, starts, count, arrays["firsts"])


def edge_products(_: None, arrays: Arrays) -> None:
    _multiply(relations.edge_products, "incoming", arrays, len(arrays["matrices"]), len(arrays["rows"]), "matrices")


def node_gradients(_: None, arrays: Arrays) -> None:
    _multiply(relations.node_gradients, "outgoing", arrays, len(arrays["out"]), len(arrays["matrices"]), "matrices")


def matrix_gradients(_: None, arrays: Arrays) -> None:
    arrays["out"][...] = 0
    _multiply(relations.matrix_gradients, "incoming", arrays, len(arrays["out"]), len(arrays["rows"]), "d_out")


def _multiply(function: kernel, direction: str, arrays: Arrays, groups: int, others: int, factor: str) -> None:
    starts, width = arrays[f"{direction}_starts"], arrays["out"].shape[-1]
    _check_groups(arrays, arrays[direction], starts, groups, others)
    strip = max(size for size in range(1, min(width, TILE_SIZE) + 1) if width % size == 0)
    cut = {name: arrays[name].reshape(-1, width // strip, strip) for name in ("out", factor)}
    _run(
        function,
        starts,
        arrays | cut | {"tile": _tile(strip), "row_size": arrays["rows"].shape[1] * max(width, 8) // 8},
    )


@functools.cache
def _tile(width: int) -> Zeros:
    return Zeros(1, width)


def _run(function: kernel, starts: np.ndarray, arguments: dict[str, Any]) -> None:
    ranges = chunks(starts, arguments["row_size"])
    if len(ranges) == 1:
        return function(*ranges[0], arguments)
    shared = [name for name in SHARED_SUMS if name in arguments and name in function.names]
    parts = [{name: np.zeros_like(arguments[name]) for name in shared} for _ in ranges]
    share_out(lambda index: function(*ranges[index], arguments | parts[index]), len(ranges))
    for name in shared:
        arguments[name] += sum(part[name] for part in parts)


def _attention_arguments(settings: Any, arrays: Arrays) -> dict[str, Any]:
    keys = arrays["keys"]
    constants = _constants(settings.rate, keys.shape[2], *arrays.get("values", keys).shape[1:], strips=True)
    return (
        {name: _in_strips(array) for name, array in arrays.items()} | constants | {"slope": np.float32(settings.slope)}
    )


def _strip_width(width: int) -> int:
    return width if width % TILE_SIZE else TILE_SIZE


def _in_strips(array: np.ndarray) -> np.ndarray:
    if array.ndim < 3 or (strip := _strip_width(array.shape[2])) == array.shape[2]:
        return array
    return array.reshape(len(array), array.shape[1] * array.shape[2] // strip, strip)


@functools.cache
def _constants(rate: float, key_width: int, heads: int, width: int, strips: bool = False) -> dict[str, Any]:
    key_strip, strip = map(_strip_width, (key_width, width)) if strips else (key_width, width)
    together = max(
        count for count in range(1, heads + 1) if heads % count == 0 and count * width <= max(TILE_SIZE, width)
    )
    return {
        "threshold": hashing.threshold(rate),
        "gain": np.float32(1 / (1 - rate)),
        "row_size": heads * width,
        "per_head": Zeros(together, 1),
        "per_key": Zeros(together, key_strip),
        "per_value": Zeros(together, strip),
        "key_strips": Zeros(key_width // key_strip, 1),
        "value_strips": Zeros(width // strip, 1),
    }


def _check_groups(arrays: Arrays, pairs: np.ndarray, starts: np.ndarray, nodes: int, others: int) -> None:
    laid_out = pairs.dtype == np.int32 and pairs.shape[1:] == (2,) and len(starts) == nodes + 1
    if not laid_out or not indexing.is_sound(pairs, starts, others):
        raise InputError("The graph does not match the features. Make it with `Graph.from_edges`, and pass it whole.")
    for name in PER_EDGE_INPUTS:
        if name in arrays and len(arrays[name]) != len(pairs):
            raise InputError(f"The graph has {len(pairs)} edges, but a per-edge input has {len(arrays[name])} rows.")
