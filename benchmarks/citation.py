"""An epoch of the GAT paper's citation recipe, validation included, on the CPU."""

import importlib.util

import tyro

from benchmarks.harness import Contender, compare


def main(datasets: tuple[str, ...] = ("cora", "citeseer", "pubmed")) -> None:
    """Pruned contenders leave out the nodes that cannot affect the labelled ones."""
    for dataset in datasets:

        def peer(label: str, library: str, sparse: bool, prune: bool, dataset: str = dataset) -> Contender:
            arguments = {"dataset": dataset, "library": library, "sparse": sparse, "prune": prune}
            return Contender(label, "peers:citation_epoch", arguments)

        contenders = [
            Contender("ours", "ours:citation_epoch", {"dataset": dataset, "prune": True}),
            Contender("ours, --no-prune", "ours:citation_epoch", {"dataset": dataset, "prune": False}),
            peer("PyG, compiled", "compiled", sparse=False, prune=False),
            peer("PyG, sparse features", "pyg", sparse=True, prune=False),
            peer("PyG, sparse features, pruned like ours", "pyg", sparse=True, prune=True),
        ]
        untuned = [
            Contender("ours, `model.fit(data)`", "ours:citation_fit", {"dataset": dataset}),
            peer("PyG", "pyg", sparse=False, prune=False),
        ]
        if importlib.util.find_spec("dgl"):
            contenders.append(peer("DGL, sparse features", "dgl", sparse=True, prune=False))
            untuned.append(peer("DGL", "dgl", sparse=False, prune=False))
        if importlib.util.find_spec("k3_node"):
            in_keras = "peers_in_keras:citation_epoch"
            contenders.append(Contender("k3-node, sparse features", in_keras, {"dataset": dataset, "sparse": True}))
            untuned.append(Contender("k3-node", in_keras, {"dataset": dataset, "sparse": False}))
        compare(f"An epoch on {dataset}", contenders, "cpu", seconds=0.5)
        untuned = [each._replace(tuned=False) for each in untuned]
        compare(f"An epoch on {dataset}, with default settings", untuned, "cpu", seconds=0.5)


if __name__ == "__main__":
    tyro.cli(main)
