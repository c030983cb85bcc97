"""The GAT paper's PPI model: attention alone and a whole layer, forward and backward on two graphs, and an epoch."""

import importlib.util
from typing import Any, Literal

import tyro

from benchmarks.harness import Contender, compare
from gat.system.backend import BACKENDS

SHAPES = {"ppi": "4 × 256", "narrow": "8 × 8"}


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


def main(
    data: str | None = None,
    attention: tuple[Literal["gatv2", "gat"], ...] = ("gatv2", "gat"),
    parts: tuple[Literal["attention", "layer", "epoch"], ...] = ("attention", "layer", "epoch"),
    steps: int = 10,
    only_dgl: bool = False,
) -> None:
    """On the CPU.

    Args:
        data: The PPI archive.
        attention: The kinds whose epoch to time. The other parts take GATv2.
        parts: Attention alone, the whole layer on each backend, and a training epoch.
        steps: How many of an epoch's ten steps to run. The peers need minutes for them all.
        only_dgl: Leave PyG out of the epoch, for which it needs over 10 GB and many minutes.
    """
    for size, shape in SHAPES.items():
        given = {"size": size, "attention": "gatv2", "data": data}
        if "attention" in parts:
            compare(f"GATv2 attention alone, {shape}", contenders("attention_step", "cpu", **given), "cpu", seconds=0.5)
        if "layer" in parts:
            ours, *peers = contenders("attention_step", "cpu", whole=True, **given)
            backends = [
                ours._replace(label=f"fused, {on}", backend=on) for on in BACKENDS if importlib.util.find_spec(on)
            ]
            compare(f"A GATv2 layer, {shape}", [*backends, peers[0]], "cpu", seconds=0.5)

    for kind in attention if "epoch" in parts else ():
        given = {"attention": kind, "data": data, "steps": steps}
        ours, *peers = contenders("ppi_epoch", "cpu", **given)
        peers = [peer for peer in peers if peer.label == "DGL" or not only_dgl]
        fastest = peers[-1]  # DGL, where it is installed
        untuned = [each._replace(label=f"untuned {each.label}", tuned=False) for each in (ours, fastest)]
        if importlib.util.find_spec("k3_node"):
            # Its GATv2 needs over 23 GiB if the allocator keeps what is freed.
            peers.append(Contender("k3-node", "peers_in_keras:ppi_epoch", given, tuned=kind == "gat"))
        half = ours._replace(label="fused, bfloat16", arguments=ours.arguments | {"precision": "mixed_bfloat16"})
        products = Contender("its matrix products alone", "ours:ppi_products", {"data": data, "steps": steps})
        compare(
            f"{steps} PPI training steps, {kind}",
            [ours, products, half, *peers, *untuned],
            "cpu",
            seconds=1,
            rounds=3,
            together=False,
        )


if __name__ == "__main__":
    tyro.cli(main)
