"""A training epoch of `gat links --data pubmed`, on the CPU: five steps on the whole graph, each with 22,600 pairs.

Both sides get the same folds, negatives and pair features. Those are made ahead, as they are after the recipe's first
eight epochs.
"""

from benchmarks.harness import Contender, compare


def main() -> None:
    contenders = [
        Contender("ours", "ours:link_epoch", {"implementation": "auto"}),
        Contender("ours, portable", "ours:link_epoch", {"implementation": "portable"}),
    ]
    contenders += [
        Contender(f"{label}, {kind} features", "peers_on_links:link_epoch", {"library": library, "features": kind})
        for label, library in (("PyG", "pyg"), ("PyG compiled", "compiled"))
        for kind in ("dense", "sparse")
    ]
    compare("An epoch of link prediction on PubMed", contenders, "cpu", seconds=1)


if __name__ == "__main__":
    main()
