"""A full-graph training step on a million nodes, on a tenth of that, and with a hub; and what locality is worth."""

import tyro

from benchmarks.harness import Contender, compare


def main(nodes: int = 1_000_000) -> None:
    """Two GATv2 layers of 4 × 16 on random graphs, with 20 edges a node."""

    def step(label: str, nodes: int, ordered: bool, hub_edges: int = 0) -> Contender:
        return Contender(label, "ours:full_graph_step", {"nodes": nodes, "ordered": ordered, "hub_edges": hub_edges})

    for ordered, order in ((True, "sorted by receiver"), (False, "in no order")):
        contenders = [step(f"{count:,} nodes", count, ordered) for count in (nodes // 10, nodes)]
        if ordered:
            contenders.append(step(f"… with a hub of {nodes:,} edges", nodes, ordered, hub_edges=nodes))
        compare(f"A full-graph training step, edges {order}", contenders, "cpu", seconds=0.5, rounds=3)

    layer = {"kind": "gatv2", "implementation": "auto", "nodes": nodes, "degree": 20}
    orders = [
        Contender(each, "ours:layer_step", layer | {"order": each}) for each in ("random", "recovered", "planted")
    ]
    compare("A layer on a graph with communities, by the order of its nodes", orders, "cpu", seconds=0.5, rounds=3)


if __name__ == "__main__":
    tyro.cli(main)
