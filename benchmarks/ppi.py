"""The GAT paper's PPI model: the attention step alone, and a training epoch."""

import importlib.util
from typing import Any, Literal

import tyro

from benchmarks.harness import Contender, compare


def contenders(function: str, device: str, **arguments: Any) -> list[Contender]:
    ours = [("fused", "jax")] if device == "cpu" else [("fused", "jax"), ("fused", "torch"), ("portable", "jax")]
    peers = {"PyG": "pyg", "PyG, compiled": "compiled"}
    if device == "cpu" and importlib.util.find_spec("dgl"):  # its PyPI build has no GPU kernels
        peers["DGL"] = "dgl"
    return [
        *(
            Contender(f"{kind}, {on}", f"ours:{function}", arguments | {"implementation": kind}, on)
            for kind, on in ours
        ),
        *(Contender(label, f"peers:{function}", arguments | {"library": name}) for label, name in peers.items()),
    ]


def main(data: str | None = None, attention: tuple[Literal["gatv2", "gat"], ...] = ("gatv2", "gat")) -> None:
    """On the CPU. `data` is the PPI archive."""
    for kind in attention:
        step = contenders("attention_step", "cpu", size="ppi", attention=kind, data=data)
        compare(f"{kind}: attention alone on two PPI graphs, forward and backward", step, "cpu", seconds=0.5)
        epoch = contenders("ppi_epoch", "cpu", attention=kind, data=data)
        compare(f"{kind}: a training epoch", epoch, "cpu", seconds=1, together=False)


if __name__ == "__main__":
    tyro.cli(main)
