"""On tolokers: dot-product attention alone, forward and backward, and an epoch of `gat heterophilous`."""

import importlib.util
from typing import Any, Literal

import tyro

from benchmarks.harness import Contender, compare
from gat.runs.settings import changed, values


def contenders(function: str, with_dgl: bool, **arguments: Any) -> list[Contender]:
    peers = {"PyG": "pyg", "PyG, compiled": "compiled"}
    if with_dgl and importlib.util.find_spec("dgl"):
        peers["DGL"] = "dgl"
    return [
        Contender("ours", f"ours:{function}", arguments),
        *(
            Contender(label, f"peers_on_tolokers:{function}", arguments | {"library": name})
            for label, name in peers.items()
        ),
    ]


def recipe_shape() -> dict[str, Any]:
    """The settings that the peers' model copies from the recipe."""
    from gat.recipes import heterophilous

    recipe = changed(heterophilous.RECIPES["tolokers"], data="tolokers")
    flags, names = values(recipe), ("layers", "heads", "units", "dropout", "input_dropout", "self_loops")
    features = heterophilous.prepare(recipe, range(1)).train[0][0].features.shape[1]
    return {name: flags[name] for name in names} | {"features": features}


def main(
    parts: tuple[Literal["attention", "epoch"], ...] = ("attention", "epoch"),
    heads: int = 4,
    units: int = 16,
    edge_width: int = 8,
) -> None:
    """On the CPU.

    Args:
        parts: Attention alone, with and without edge features; and a training step with its validation pass.
        heads: In attention alone. The epoch takes the recipe's.
        units: The width of each of those heads.
        edge_width: How many random features each edge gets. They enter the scores and the messages.
    """
    for width in (0, edge_width) if "attention" in parts else ():
        title = f"Dot-product attention alone, {heads} × {units}" + f", {width} edge features" * bool(width)
        entrants = contenders("dot_step", True, heads=heads, units=units, edge_width=width)
        compare(title, entrants, "cpu", seconds=0.5)
    if "epoch" in parts:
        entrants = contenders("tolokers_epoch", False, shape=recipe_shape())
        compare("A tolokers epoch", entrants, "cpu", seconds=1, rounds=3, together=False)


if __name__ == "__main__":
    tyro.cli(main)
