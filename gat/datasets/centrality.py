"""Exact centralities, with NetworkX's default normalisation and rustworkx's speed."""

import numpy as np
import rustworkx

from gat.datasets.networks import Network


def centrality(measure: str, network: Network) -> np.ndarray:
    """Returns each node's "closeness" or "betweenness"."""
    graph = rustworkx.PyGraph(multigraph=False)
    graph.add_nodes_from(range(network.num_nodes))
    graph.add_edges_from_no_data([(a, b) for a, b in network.edges.tolist() if a < b])
    values = getattr(rustworkx, f"{measure}_centrality")(graph)
    return np.array([values[node] for node in range(network.num_nodes)])
