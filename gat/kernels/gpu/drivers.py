"""From named device arrays to kernel launches: sizes, tile shapes and grids."""

import functools
from typing import Any

import triton

from gat.kernels import hashing
from gat.kernels.gpu import attention, runtime

Arrays = dict[str, Any]

# One warp to a program, so that sums over a tile need no waiting on other warps.
WARPS = 1
ROW_SIZE = 128  # narrow heads are taken together, up to this many floats
BLOCK_EDGES = 4  # at full rows: fewer wait on memory, and more spill out of the registers
MAX_TILE_SIZE = 1024  # floats in a block of edges
CLEAR_BLOCK = 4096


def attention_forward(settings: Any, arrays: Arrays) -> None:
    arguments = _arguments(settings, arrays)
    _clear_padding(arguments, "alpha")
    _launch(attention.forward, arguments["num_receivers"], arguments)


def attention_backward(settings: Any, arrays: Arrays) -> None:
    arguments = _arguments(settings, arrays) | {"num_programs": arrays["d_vector"].shape[0]}
    _clear_padding(arguments, "d_scores", "d_weights")
    _launch(attention.backward_to_receivers, arguments["num_programs"], arguments)
    _launch(attention.backward_to_senders, arguments["num_senders"], arguments)


def _arguments(settings: Any, arrays: Arrays) -> dict[str, Any]:
    num_senders, heads, key_width = arrays["keys"].shape
    return (
        arrays
        | _tiling(heads, key_width, arrays["values" if "values" in arrays else "keys"].shape[2])
        | {
            "num_senders": num_senders,
            "num_receivers": arrays["queries"].shape[0],
            "num_edges": arrays["incoming"].shape[0],
            "threshold": hashing.threshold(settings.rate),
            "gain": 1 / (1 - settings.rate),
            "slope": settings.slope,
        }
    )


@functools.cache
def _tiling(heads: int, key_width: int, width: int) -> dict[str, int]:
    lanes = triton.next_power_of_2(width)
    together = min(triton.next_power_of_2(heads), max(1, ROW_SIZE // lanes))
    row = together * lanes
    tile = min(BLOCK_EDGES * max(row, ROW_SIZE), MAX_TILE_SIZE)
    return {
        "H": heads,
        "K": key_width,
        "U": width,
        "EDGES": min(32, max(1, tile // row)),
        "HEADS": together,
        "K_LANES": triton.next_power_of_2(key_width),
        "U_LANES": lanes,
        "num_warps": WARPS,
    }


def _launch(kernel: Any, rows: int, arguments: dict[str, Any]) -> None:
    runtime.launch(kernel, rows * -(-arguments["H"] // arguments["HEADS"]), arguments)


def _clear_padding(arguments: dict[str, Any], *names: str) -> None:
    programs = -(-arguments["num_edges"] * arguments["H"] // CLEAR_BLOCK)
    for name in names:
        if name in arguments:
            more = {"per_edge": arguments[name], "BLOCK": CLEAR_BLOCK, "num_warps": 4}
            runtime.launch(attention.clear_padding, programs, arguments | more)
