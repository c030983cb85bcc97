"""What `implementation="auto"` takes, against the path that it leaves, from one molecule to a million nodes."""

import importlib.util

import tyro

from benchmarks.harness import Contender, compare
from gat.system.backend import BACKENDS

SIZES = {"one molecule": (20, 2), "32 molecules": (640, 2), "20,000 nodes": (20_000, 5), "a million nodes": (10**6, 3)}


def main(
    backends: tuple[str, ...] = BACKENDS,
    kinds: tuple[str, ...] = ("gat", "gatv2", "gcn"),
    sizes: tuple[str, ...] = tuple(SIZES),
) -> None:
    """One layer of width 64, forward and backward, on the CPU."""
    for backend in filter(importlib.util.find_spec, backends):
        for size in sizes:
            nodes, degree = SIZES[size]
            contenders = [
                Contender(
                    f"{kind}, {implementation}",
                    "ours:layer_step",
                    {"kind": kind, "implementation": implementation, "nodes": nodes, "degree": degree},
                    backend,
                )
                for kind in kinds
                for implementation in ("auto", "portable", *["fused"] * (backend == "tensorflow" and nodes < 1000))
            ]
            compare(f"A layer on {size}, {backend}", contenders, "cpu", seconds=0.2, rounds=3, together=nodes < 10**6)


if __name__ == "__main__":
    tyro.cli(main)
