"""A full-graph training step on a million nodes, on a tenth of that, and with a hub."""

import tyro

from benchmarks.harness import Contender, compare


def main(nodes: int = 1_000_000) -> None:
    """Two GATv2 layers of 4 × 16 on random graphs, with 20 edges a node."""
    contenders = [
        Contender(f"{nodes // 10:,} nodes", "ours:full_graph_step", {"nodes": nodes // 10}),
        Contender(f"{nodes:,} nodes", "ours:full_graph_step", {"nodes": nodes}),
        Contender(f"… with a hub of {nodes:,} edges", "ours:full_graph_step", {"nodes": nodes, "hub_edges": nodes}),
    ]
    compare("A full-graph training step", contenders, "cpu", seconds=1, rounds=3)


if __name__ == "__main__":
    tyro.cli(main)
