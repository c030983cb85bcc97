"""The kernel calls of each pass: their order, sizes, tiles and grids."""

from typing import Any

from gat.kernels import hashing
from gat.kernels.gpu import attention, hubs, sizes
from gat.kernels.gpu.calls import Call, Operands

Arguments = dict[str, Any]


def attention_forward(settings: Any, operands: Operands) -> list[Call]:
    arguments = _attention_arguments(settings, operands, "incoming")
    softmax = {name: operands[name] for name in ("alpha", "piece_top", "piece_total")}
    return [_on_every_task(attention.forward, arguments), _join(arguments, "out", **softmax)]


def attention_backward(settings: Any, operands: Operands) -> list[Call]:
    incoming, outgoing = (_attention_arguments(settings, operands, each) for each in ("incoming", "outgoing"))
    rows, pieces = operands["d_vector"].shape[0], incoming["num_pieces"]
    return [
        _to_receivers(incoming, _count_tasks(incoming), rows, finish_hubs=False),
        _to_receivers(incoming, pieces, min(rows, pieces), finish_hubs=True),
        _join(incoming, "d_queries"),
        _on_every_task(attention.backward_to_senders, outgoing),
        *(_join(outgoing, name) for name in ("d_keys", "d_values") if name in operands),
    ]


def weighted_sum(settings: Any, operands: Operands) -> list[Call]:
    arguments = _arguments(settings, operands, operands["values"].shape)
    return [_on_every_task(attention.forward, arguments), _join(arguments, "out")]


def weight_gradients(settings: Any, operands: Operands) -> list[Call]:
    arguments = _arguments(settings, operands, operands["values"].shape)
    tasks = _count_tasks(arguments)
    return [_to_receivers(arguments, tasks, tasks, finish_hubs=False)]


def _attention_arguments(settings: Any, operands: Operands, direction: str) -> Arguments:
    others = operands["keys" if direction == "incoming" else "queries"].shape[0]
    _, heads, width = operands.get("values", operands["keys"]).shape
    key_width = operands["keys"].shape[2]
    walk = {"pairs": operands[direction], "starts": operands[f"{direction}_starts"]}
    score = {"K": key_width, "K_LANES": sizes.lanes(key_width), "slope": float(settings.slope)}
    score |= _tiling(heads, width, key_width)
    if "edge_features" in operands:
        score["D"] = operands["edge_features"].shape[1]
    return _arguments(settings, operands | walk, (others, heads, width)) | score


def _arguments(settings: Any, operands: Operands, gathered: tuple[int, ...]) -> Arguments:
    """`gathered` is the shape of the rows at the edges' other ends."""
    num_others, heads, width = gathered
    num_edges = operands["pairs"].shape[0]
    return {
        **operands,
        **_tiling(heads, width),
        "D": 0,
        "num_nodes": operands["starts"].shape[0] - 1,
        "num_others": num_others,
        "num_edges": num_edges,
        "num_pieces": sizes.num_pieces(num_edges),
        "piece_size": sizes.piece_size(num_edges),
        "threshold": hashing.threshold(settings.rate),
        "gain": 1 / (1 - float(settings.rate)),
    }


def _tiling(heads: int, width: int, key_width: int = 1) -> Arguments:
    tile = sizes.tile(heads, max(width, key_width))
    lanes = sizes.lanes(width)
    return {"H": heads, "U": width, "U_LANES": lanes, "EDGES": tile.edges, "HEADS": tile.heads, "GROUPS": tile.groups}


def _count_tasks(arguments: Arguments) -> int:
    return arguments["num_pieces"] + arguments["num_nodes"]


def _on_every_task(kernel: Any, arguments: Arguments) -> Call:
    return Call(kernel, _count_tasks(arguments) * arguments["GROUPS"], arguments)


def _to_receivers(arguments: Arguments, tasks: int, rows: int, finish_hubs: bool) -> Call:
    more = {"num_tasks": tasks, "num_programs": rows, "FINISH_HUBS": finish_hubs}
    return Call(attention.backward_to_receivers, rows * arguments["GROUPS"], arguments | more)


def _join(arguments: Arguments, name: str, **softmax: Any) -> Call:
    rows = {"rows": arguments[name], "piece_rows": arguments[f"piece_{name}"], "alpha": None}
    arguments = arguments | rows | softmax | _tiling(*arguments[name].shape[1:])
    return Call(hubs.join_pieces, arguments["num_pieces"] * arguments["GROUPS"], arguments)
