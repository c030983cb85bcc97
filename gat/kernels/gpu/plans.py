"""The kernel calls of each pass: their order, sizes, tiles and grids."""

from collections.abc import Iterator
from typing import Any

from gat.data.graph import MAX_SIZE
from gat.kernels import hashing
from gat.kernels.expressions.terms import size_of
from gat.kernels.expressions.walks import Walk, inputs_of
from gat.kernels.gpu import attention, generated, hubs, sizes
from gat.kernels.gpu.calls import Call, Operand, Operands

Arguments = dict[str, Any]


def attention_forward(settings: Any, operands: Operands) -> list[Call]:
    arguments = _attention_arguments(settings, operands, "incoming")
    return [
        _on_every_task(attention.forward, arguments),
        *_joins(arguments, "out", alpha=operands["alpha"]),
        *_joins(arguments, "edge_sums"),
    ]


def attention_backward(settings: Any, operands: Operands) -> list[Call]:
    incoming, outgoing = (_attention_arguments(settings, operands, each) for each in ("incoming", "outgoing"))
    tasks, pieces = _count_tasks(incoming), incoming["num_pieces"]
    rows = operands["d_vector"].shape[0] if "d_vector" in operands else tasks
    return [
        _to_receivers(incoming, tasks, rows, finish_hubs=False),
        _to_receivers(incoming, pieces, min(rows, pieces), finish_hubs=True),
        *_joins(incoming, "d_queries", "d_edge_queries"),
        *([Call(attention.backward_to_edges, tasks, incoming)] if "d_edge_features" in operands else []),
        _on_every_task(attention.backward_to_senders, outgoing),
        *_joins(outgoing, "d_keys", "d_values"),
    ]


def weighted_sum(settings: Any, operands: Operands) -> list[Call]:
    arguments = _arguments(settings, operands, operands["values"].shape)
    return [_on_every_task(attention.forward, arguments), *_joins(arguments, "out")]


def weight_gradients(settings: Any, operands: Operands) -> list[Call]:
    arguments = _arguments(settings, operands, operands["values"].shape)
    tasks = _count_tasks(arguments)
    return [_to_receivers(arguments, tasks, tasks, finish_hubs=False)]


def generated_walk(walk: Walk, operands: Operands) -> list[Call]:
    kernel, num_edges = generated.kernel_of(walk), operands["pairs"].shape[0]
    others = [operands[each.name].shape[0] for each in inputs_of(walk) if each.place not in (walk.by, "edge", "shared")]
    arguments: Arguments = operands | _walk_sizes(operands, min(others, default=MAX_SIZE))
    tasks = _count_tasks(arguments)
    partial_sums = [operands[each.array.name].shape[0] for each in walk.outputs if each.array.place == "shared"]
    rows: int = min(partial_sums, default=tasks)
    more = {"num_tasks": tasks, "num_programs": rows, "EXACT": walk.is_exact}
    calls = [Call(kernel.function, rows * kernel.groups, arguments | more)]
    for array, _, is_maximum in walk.outputs:
        if array.place == walk.by:
            joining: Arguments = arguments | {
                "rows": operands[array.name],
                "piece_rows": operands[f"piece_{array.name}"],
            }
            joining |= _tiling(size_of(array.axes[:-1]), size_of(array.axes[-1:]))
            join = hubs.join_maxima if is_maximum else hubs.join_pieces
            calls.append(Call(join, sizes.num_pieces(num_edges) * joining["GROUPS"], joining))
    return calls


def _attention_arguments(settings: Any, operands: Operands, direction: str) -> Arguments:
    others = operands["keys" if direction == "incoming" else "queries"].shape[0]
    _, heads, width = operands.get("values", operands["keys"]).shape
    key_width = operands["keys"].shape[2]
    walk = {"pairs": operands[direction], "starts": operands[f"{direction}_starts"]}
    score = {"K": key_width, "K_LANES": sizes.lanes(key_width), "slope": float(settings.slope)}
    edge_width = operands["edge_features"].shape[1] if "edge_features" in operands else 1
    score |= {"D": edge_width, "D_LANES": sizes.lanes(edge_width)} | _tiling(heads, width, key_width, edge_width)
    return _arguments(settings, operands | walk, (others, heads, width)) | score


def _arguments(settings: Any, operands: Operands, gathered: tuple[int, ...]) -> Arguments:
    """Returns the arguments that all kernels take. `gathered` is the shape of the rows at the edges' other ends."""
    num_others, heads, width = gathered
    dropout = {"threshold": hashing.threshold(settings.rate), "gain": 1 / (1 - float(settings.rate))}
    return operands | _tiling(heads, width) | _walk_sizes(operands, num_others) | dropout


def _walk_sizes(operands: Operands, num_others: int) -> Arguments:
    num_edges = operands["pairs"].shape[0]
    return {
        "num_nodes": operands["starts"].shape[0] - 1,
        "num_others": num_others,
        "num_edges": num_edges,
        "num_pieces": sizes.num_pieces(num_edges),
        "piece_size": sizes.piece_size(num_edges),
    }


def _tiling(heads: int, width: int, *other_widths: int) -> Arguments:
    tile = sizes.tile(heads, max((width, *other_widths)))
    lanes = sizes.lanes(width)
    return {"H": heads, "U": width, "U_LANES": lanes, "EDGES": tile.edges, "HEADS": tile.heads, "GROUPS": tile.groups}


def _count_tasks(arguments: Arguments) -> int:
    return arguments["num_pieces"] + arguments["num_nodes"]


def _on_every_task(kernel: Any, arguments: Arguments) -> Call:
    return Call(kernel, _count_tasks(arguments) * arguments["GROUPS"], arguments)


def _to_receivers(arguments: Arguments, tasks: int, rows: int, finish_hubs: bool) -> Call:
    more = {"num_tasks": tasks, "num_programs": rows, "FINISH_HUBS": finish_hubs}
    return Call(attention.backward_to_receivers, rows * arguments["GROUPS"], arguments | more)


def _joins(arguments: Arguments, *names: str, alpha: Operand | None = None) -> Iterator[Call]:
    """Yields a call that joins the hubs' pieces, for each of these outputs that the pass has."""
    for name in filter(arguments.__contains__, names):
        rows = {"rows": arguments[name], "piece_rows": arguments[f"piece_{name}"], "alpha": alpha}
        joining = arguments | rows | _tiling(*arguments[name].shape[1:])
        yield Call(hubs.join_pieces, joining["num_pieces"] * joining["GROUPS"], joining)
