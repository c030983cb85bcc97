"""A training epoch of four layers of width 128 on a sample of QM9, on the CPU, in batches of 96."""

import tyro

from benchmarks.harness import Contender, compare


def main(molecules: int = 1920, cases: tuple[str, ...] = ("lspe-geom on bonds", "geom on full")) -> None:
    """Each case is geom or lspe-geom, on bonds or full."""
    for case in cases:
        variant, _, connectivity = case.split()
        given = {"variant": variant, "connectivity": connectivity, "molecules": molecules}
        contenders = [
            Contender("ours", "ours:qm9_epoch", given),
            Contender("PyG", "peers_on_batches:qm9_epoch", given | {"library": "pyg", "by_node": False}),
            Contender(
                "PyG, first layer by node", "peers_on_batches:qm9_epoch", given | {"library": "pyg", "by_node": True}
            ),
            Contender("… and compiled", "peers_on_batches:qm9_epoch", given | {"library": "compiled", "by_node": True}),
        ]
        compare(f"An epoch of {case}, on {molecules:,} molecules of QM9", contenders, "cpu", seconds=1, rounds=3)


if __name__ == "__main__":
    tyro.cli(main)
