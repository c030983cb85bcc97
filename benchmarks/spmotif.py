"""A training epoch of the GCN classifier on SPMotif, on the CPU: 9,000 graphs in batches of 32."""

from benchmarks.harness import Contender, compare


def main() -> None:
    contenders = [
        Contender("ours", "ours:spmotif_epoch", {"implementation": "auto"}),
        Contender("ours, portable", "ours:spmotif_epoch", {"implementation": "portable"}),
        Contender("PyG", "peers_on_batches:spmotif_epoch", {"library": "pyg", "collated": False}),
        Contender("PyG, batches made once", "peers_on_batches:spmotif_epoch", {"library": "pyg", "collated": True}),
        Contender("… and compiled", "peers_on_batches:spmotif_epoch", {"library": "compiled", "collated": True}),
    ]
    compare("An epoch of the GCN classifier on SPMotif", contenders, "cpu", seconds=1)


if __name__ == "__main__":
    main()
