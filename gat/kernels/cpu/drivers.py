"""From named NumPy arrays to kernel calls. Numba checks no bounds, so every size is checked here."""

import functools
from typing import Any

import numpy as np

from gat.errors import InputError
from gat.graph import check_edge_range
from gat.kernels import hashing
from gat.kernels.cpu import attention, indexing
from gat.kernels.cpu.runtime import chunks, kernel, share_out
from gat.kernels.cpu.simd import Zeros

Arrays = dict[str, np.ndarray]

# Narrow heads are taken together, up to this many floats: a few registers' worth.
TILE_SIZE = 128
PER_EDGE_INPUTS = ("edge_features", "score_bias", "weights")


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
    for name in arrays.keys() & {"d_weights", "d_edge_features"}:
        arrays[name][...] = 0

    # Each chunk adds to its own copy of the gradients that all nodes share.
    ranges = chunks(starts, arguments["row_size"])
    shared = arrays.keys() & {"d_vector", "d_edge_kernel"}
    parts = {name: np.zeros((len(ranges), *arrays[name].shape), np.float32) for name in shared}

    def run_chunk(index: int) -> None:
        attention.backward_to_receivers(*ranges[index], arguments | {name: parts[name][index] for name in shared})

    share_out(run_chunk, len(ranges))
    for name in shared:
        parts[name].sum(axis=0, out=arrays[name])
    _run(attention.backward_to_senders, arrays["outgoing_starts"], arguments)


def weighted_sum(settings: Any, arrays: Arrays) -> None:
    _check_groups(arrays, arrays["pairs"], arrays["starts"], len(arrays["out"]), len(arrays["values"]))
    _run(attention.weighted_sum, arrays["starts"], arrays | _constants(settings.rate, 1, *arrays["values"].shape[1:]))


def weight_gradients(settings: Any, arrays: Arrays) -> None:
    arrays["d_weights"][...] = 0
    arguments = arrays | _constants(settings.rate, 1, *arrays["values"].shape[1:])
    _run(attention.weight_gradients, arrays["starts"], arguments)


def _run(function: kernel, starts: np.ndarray, arguments: dict[str, Any]) -> None:
    ranges = chunks(starts, arguments["row_size"])
    share_out(lambda index: function(*ranges[index], arguments), len(ranges))


def _attention_arguments(settings: Any, arrays: Arrays) -> dict[str, Any]:
    keys = arrays["keys"]
    constants = _constants(settings.rate, keys.shape[2], *arrays.get("values", keys).shape[1:])
    return arrays | constants | {"slope": np.float32(settings.slope)}


@functools.cache
def _constants(rate: float, key_width: int, heads: int, width: int) -> dict[str, Any]:
    together = max(
        count for count in range(1, heads + 1) if heads % count == 0 and count * width <= max(TILE_SIZE, width)
    )
    return {
        "threshold": hashing.threshold(rate),
        "gain": np.float32(1 / (1 - rate)),
        "row_size": heads * width,
        "per_head": Zeros(together, 1),
        "per_key": Zeros(together, key_width),
        "per_value": Zeros(together, width),
    }


def _check_groups(arrays: Arrays, pairs: np.ndarray, starts: np.ndarray, nodes: int, others: int) -> None:
    laid_out = pairs.dtype == np.int32 and pairs.shape[1:] == (2,) and len(starts) == nodes + 1
    if not laid_out or not indexing.is_sound(pairs, starts, others):
        raise InputError("The graph does not match the features. Make it with `Graph.from_edges`, and pass it whole.")
    for name in PER_EDGE_INPUTS:
        if name in arrays and len(arrays[name]) != len(pairs):
            raise InputError(f"The graph has {len(pairs)} edges, but a per-edge input has {len(arrays[name])} rows.")
