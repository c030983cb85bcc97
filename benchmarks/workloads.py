"""The graphs and sizes that every contender is given."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse.csgraph

from gat import Graph, GraphData
from gat.datasets import load_heterophilous, load_los_loop, load_ppi, load_rdf

PPI_LAYERS = (4, 256), (4, 256), (6, 121)  # heads and units in the GAT paper's model
RELATIONAL_WIDTH = 64
ESOL_LABEL = "measured log solubility in mols per litre"
LARGE_NODES, LARGE_EDGES = 500_000, 10_000_000


def ppi_batches(data: str | None) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The training graphs with self-loops, joined in pairs: their features, edges and labels."""
    graphs = load_ppi(data)["train"]
    batches = []
    for first, second in zip(graphs[::2], graphs[1::2], strict=True):
        x = np.concatenate([first.features, second.features])
        edges = np.concatenate([first.graph.edges, second.graph.edges + len(first.features)])
        labels = np.concatenate([first.labels, second.labels]).astype(np.float32)
        batches.append((x, Graph.from_edges(edges, len(x), self_loops=True).edges, labels))
    return batches


def attention_inputs(size: str, data: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Projected nodes (N, heads, units) and edges.

    "ppi" and "narrow" are a batch of PPI at 4 × 256 and at 8 × 8. "large" is a random graph at 4 × 32.
    """
    random = np.random.default_rng(0)
    if size != "large":
        x, edges, _ = ppi_batches(data)[0]
        return random.standard_normal((len(x), *(PPI_LAYERS[0] if size == "ppi" else (8, 8))), np.float32), edges
    edges = random.integers(LARGE_NODES, size=(LARGE_EDGES, 2), dtype=np.int32)
    edges[:, 1].sort()  # as the peers like them
    return random.standard_normal((LARGE_NODES, 4, 32), np.float32), edges


def random_graph(nodes: int, ordered: bool, hub_edges: int) -> np.ndarray:
    """20 edges a node, `ordered` by receiver or not. `hub_edges` of them enter node 0, and as many others leave it."""
    edges = np.random.default_rng(0).integers(nodes, size=(20 * nodes, 2), dtype=np.int32)
    edges[:hub_edges, 1] = 0
    if ordered:
        edges[:, 1].sort()
    edges[np.linspace(hub_edges, len(edges) - 1, hub_edges, dtype=int), 0] = 0
    return edges


def local_graph(nodes: int, degree: int, order: str) -> np.ndarray:
    """Communities of a thousand nodes, which hold nine edges in ten.

    The nodes are numbered by community if `order` is "planted", and otherwise at "random". "recovered" then numbers
    them again by the reverse Cuthill–McKee method.
    """
    random, size = np.random.default_rng(0), min(nodes, 1000)
    receivers = np.arange(nodes).repeat(degree)
    near = np.minimum(receivers // size * size + random.integers(size, size=len(receivers)), nodes - 1)
    senders = np.where(random.random(len(near)) < 0.9, near, random.integers(nodes, size=len(near)))
    edges = np.stack([senders, receivers], axis=1)
    if order != "planted":
        edges = random.permutation(nodes)[edges]
    if order == "recovered":
        adjacency = scipy.sparse.csr_array((np.ones(len(edges), bool), edges.T), shape=(nodes, nodes))
        edges = np.argsort(scipy.sparse.csgraph.reverse_cuthill_mckee(adjacency))[edges]
    return edges[np.argsort(edges[:, 1], kind="stable")]


def relational_graph(dataset: str) -> GraphData:
    """ "aifb", "mutag", or "generated" at the size of BGS, with a few common relations and many rare ones."""
    if dataset != "generated":
        return load_rdf(dataset)
    nodes, edges, relations, random = 333_845, 1_832_398, 206, np.random.default_rng(0)
    shares = 1 / np.arange(1, relations + 1)
    return GraphData(
        Graph.from_edges(random.integers(nodes, size=(edges, 2)), nodes),
        labels=random.integers(2, size=nodes),
        masks={"train": np.arange(nodes) < 117},
        relations=random.choice(relations, edges, p=shares / shares.sum()).astype(np.int32),
    )


def least_bytes(nodes: int, edges: int, heads: int, units: int) -> int:
    """What attention must move, forward and backward, if caches hold all that is used twice.

    It reads the nodes and writes the output, then reads the nodes and the output's gradient and writes
    the nodes' gradient. Each pass reads an index for each edge.
    """
    return 4 * (5 * nodes * heads * units + 2 * edges)


def dot_inputs(heads: int, units: int, edge_width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Random queries, keys and values (3, N, heads, units), and tolokers' edges with random features."""
    graph, random = load_heterophilous("tolokers").graph, np.random.default_rng(0)
    nodes = random.standard_normal((3, graph.num_nodes, heads, units), np.float32)
    return nodes, graph.edges, random.standard_normal((graph.num_edges, edge_width), np.float32)


# The arrays that each layer's walk reads. All but the edges' `features` get gradients.
WALKS = {
    "AGNN": ("x", "beta"),
    "ResGatedGraphConv": ("keys", "queries", "values"),
    "GINE": ("x", "kernel", "features"),
    "GINE with wide edges": ("x", "rows"),
    "CGConv": ("gate_i", "gate_j", "value_i", "value_j"),
    "PNA": ("senders", "receivers"),
}


def walk_inputs(walk: str, data: str | None) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Two PPI graphs' edges in the order of their receivers, a walk's arrays at 4 × 64, and its output's gradient."""
    (x, edges, _), width, random = ppi_batches(data)[0], 256, np.random.default_rng(0)
    shapes = {"beta": (1,), "kernel": (8, width), "features": (len(edges), 8), "rows": (len(edges), width)}
    arrays = {name: random.standard_normal(shapes.get(name, (len(x), width)), np.float32) for name in WALKS[walk]}
    upstream = random.standard_normal((len(x), 4 * width if walk == "PNA" else width), np.float32)
    return edges[np.argsort(edges[:, 1], kind="stable")], arrays, upstream


def los_loop_signals() -> tuple[np.ndarray, np.ndarray]:
    """Random (32, 12, 207, 64) signals, and Los-loop's edges with their self-loops."""
    graph = load_los_loop().graph
    return np.random.default_rng(0).standard_normal((32, 12, graph.num_nodes, 64), np.float32), graph.edges


def torch_loop_inputs(size: str, data: str | None) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The features, edges, heads and units: 600 nodes with 8 edges each at 4 × 16, or two PPI graphs at 4 × 64."""
    if size == "ppi":
        edges, arrays, _ = walk_inputs("AGNN", data)
        return arrays["x"], edges, 4, 64
    random = np.random.default_rng(0)
    edges = np.stack([random.integers(600, size=4800), np.arange(600).repeat(8)], axis=1)
    return random.standard_normal((600, 64), np.float32), edges, 4, 16


def torch_loop(module: Any, forward: Any, x: np.ndarray, edges: np.ndarray) -> Callable[[int], None]:
    """A user's own training steps with one layer: forward, a loss, backward and Adam."""
    import torch

    features, edge_index = torch.tensor(x), torch.tensor(edges.T).long().contiguous()
    optimizer = torch.optim.Adam(module.parameters(), fused=True)

    def run(count: int) -> None:
        for _ in range(count):
            optimizer.zero_grad()
            forward(features, edge_index).square().mean().backward()
            optimizer.step()

    return run
