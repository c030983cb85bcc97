"""A training step of relational attention on a whole graph, on the CPU."""

import tyro

from benchmarks.harness import Contender, compare


def main(datasets: tuple[str, ...] = ("aifb", "mutag", "generated")) -> None:
    """Embeddings, two layers and a linear map, all of width 64. "generated" has the size of BGS, and no peer."""
    for dataset in datasets:
        contenders = [Contender("ours", "ours:relational_step", {"dataset": dataset, "implementation": "fused"})]
        if dataset != "generated":
            contenders += [
                Contender("ours, portable", "ours:relational_step", {"dataset": dataset, "implementation": "portable"}),
                Contender("PyG", "peers:relational_step", {"dataset": dataset, "library": "pyg"}),
                Contender("PyG, compiled", "peers:relational_step", {"dataset": dataset, "library": "compiled"}),
            ]
        compare(f"A relational training step on {dataset}", contenders, "cpu", seconds=1, rounds=3, together=False)


if __name__ == "__main__":
    tyro.cli(main)
