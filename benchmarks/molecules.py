"""A training epoch of `gat train --molecules` on four fifths of ESOL, on the CPU, in batches of 64."""

from pathlib import Path

import tyro

from benchmarks.harness import Contender, compare
from gat.datasets.locations import Source


def main(data: Path | None = None, optimizers: tuple[str, ...] = ("muon", "adam")) -> None:
    """`data` is MoleculeNet's delaney-processed.csv, by default in the folder moleculenet/ of the datasets."""
    data = data or Source("moleculenet", lambda name: [f"{name}.csv"]).find("delaney-processed")
    if not data or not data.is_file():
        raise SystemExit("error: Name MoleculeNet's delaney-processed.csv with --data.")
    for optimizer in optimizers:
        given, peer = {"data": str(data), "optimizer": optimizer}, "peers_on_molecules:esol_epoch"
        contenders = [
            Contender("ours", "ours:esol_epoch", given),
            Contender("PyG", peer, given | {"library": "pyg", "collated": False}),
            Contender("PyG, batches made once", peer, given | {"library": "pyg", "collated": True}),
            Contender("… and compiled", peer, given | {"library": "compiled", "collated": True}),
        ]
        compare(f"An epoch of three GATv2 blocks on ESOL, with {optimizer.title()}", contenders, "cpu", seconds=1)


if __name__ == "__main__":
    tyro.cli(main)
