"""The same models in PyTorch Geometric and DGL, with all that can be prepared ahead prepared.

`library` is "pyg", "compiled" (PyG under `torch.compile`) or "dgl".
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch
import torch_geometric.nn as pyg
from torch.nn import functional

from benchmarks import workloads
from benchmarks.harness import Run
from gat import Graph
from gat.batching.receptive_field import receptive_field
from gat.datasets import load_planetoid

torch.set_float32_matmul_precision("high")  # TF32 on a GPU, which JAX takes by default


class CitationNetwork(torch.nn.Module):
    """It does less than ours: one input mask for all heads, and no dropout on the values."""

    def __init__(self, library: str, features: int, classes: int, output_heads: int) -> None:
        super().__init__()
        self.library, self.output_shape = library, (-1, output_heads, classes)
        self.first = _conv(library, "gat", features, 8, 8, dropout=0.6)
        self.second = _conv(library, "gat", 64, output_heads, classes, dropout=0.6)

    def forward(self, x: torch.Tensor, graph: Any) -> torch.Tensor:
        if x.is_sparse_csr:
            values = functional.dropout(x.values(), 0.6, self.training)
            x = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)
        else:
            x = functional.dropout(x, 0.6, self.training)
        x = functional.dropout(functional.elu(_call(self.library, self.first, x, graph)), 0.6, self.training)
        return _call(self.library, self.second, x, graph).view(self.output_shape).mean(1)


def citation_epoch(device: str, dataset: str, library: str, sparse: bool, prune: bool) -> Run:
    data = load_planetoid(dataset)
    features = (scipy.sparse.diags_array(1 / np.maximum(data.features.sum(axis=1), 1e-9)) @ data.features).toarray()
    all_edges = Graph.from_edges(data.graph.edges, len(features), self_loops=True).edges

    def batch(mask: np.ndarray) -> tuple[torch.Tensor, ...]:
        nodes, edges = receptive_field(all_edges, mask, hops=2) if prune else (slice(None), all_edges)
        x, rows = torch.tensor(features[nodes], dtype=torch.float32), np.flatnonzero(mask[nodes])
        labels = torch.tensor(data.labels[nodes][rows]).long()
        return x.to_sparse_csr() if sparse else x, _graph(library, edges, len(x), device), torch.tensor(rows), labels

    train, validation = batch(data.masks["train"]), batch(data.masks["validation"])
    network = CitationNetwork(library, features.shape[1], int(data.labels.max()) + 1, 8 if dataset == "pubmed" else 1)
    optimizer = torch.optim.Adam(network.parameters(), 0.005, weight_decay=5e-4, fused=True)
    forward = torch.compile(network, dynamic=False) if library == "compiled" else network

    def epoch() -> None:
        network.train()
        x, edges, rows, labels = train
        _descend(optimizer, functional.cross_entropy(forward(x, edges)[rows], labels))
        network.eval()
        x, edges, rows, labels = validation
        with torch.no_grad():
            logits = forward(x, edges)[rows]
            functional.cross_entropy(logits, labels).item(), (logits.argmax(1) == labels).float().mean().item()

    return _repeated(epoch, device)


class PaperNetwork(torch.nn.Module):
    def __init__(self, library: str, attention: str, features: int) -> None:
        super().__init__()
        self.library, self.convs = library, torch.nn.ModuleList()
        for heads, units in workloads.PPI_LAYERS:
            self.convs.append(_conv(library, attention, features, heads, units))
            features = heads * units

    def forward(self, x: torch.Tensor, graph: Any) -> torch.Tensor:
        first, second, last = self.convs
        x = functional.elu(_call(self.library, first, x, graph))
        x = functional.elu(_call(self.library, second, x, graph) + x)
        return _call(self.library, last, x, graph).view(len(x), *workloads.PPI_LAYERS[-1]).mean(1)


def ppi_epoch(device: str, attention: str, library: str, data: str | None, steps: int | None = None) -> Run:
    batches = [
        (torch.tensor(x, device=device), _graph(library, edges, len(x), device), torch.tensor(labels, device=device))
        for x, edges, labels in workloads.ppi_batches(data)[:steps]
    ]
    network = PaperNetwork(library, attention, batches[0][0].shape[1]).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 0.005, fused=True)
    forward = torch.compile(network, dynamic=True) if library == "compiled" else network

    def epoch() -> None:
        for x, graph, labels in batches:
            _descend(optimizer, functional.binary_cross_entropy_with_logits(forward(x, graph), labels))

    return _repeated(epoch, device)


def attention_step(device: str, size: str, attention: str, library: str, data: str | None, whole: bool = False) -> Run:
    """Forward and backward. The projection is left out, unless the layer is to be `whole`."""
    z, edges = workloads.attention_inputs(size, data)
    nodes, heads, units = z.shape
    conv = _conv(library, attention, heads * units, heads, units, bias=False).to(device)
    for name, _ in list(conv.named_children()):
        if name.startswith(("lin", "fc")) and not whole:
            setattr(conv, name, torch.nn.Identity())
    x = torch.tensor(z.reshape(nodes, -1), device=device, requires_grad=True)
    graph, upstream = _graph(library, edges, nodes, device), torch.randn_like(x)
    forward = torch.compile(conv, dynamic=False) if library == "compiled" else conv

    def step() -> None:
        torch.autograd.grad(_call(library, forward, x, graph), [x, *conv.parameters()], upstream, allow_unused=True)

    return _repeated(step, device)


def relational_step(device: str, dataset: str, library: str) -> Run:
    """`RGATConv` does a little less than ours: it has one Q and one K for all relations."""
    data, width = workloads.relational_graph(dataset), workloads.RELATIONAL_WIDTH
    convs = [pyg.RGATConv(width, width, int(data.relations.max()) + 1) for _ in range(2)]
    embeddings, readout = (
        torch.nn.Embedding(data.graph.num_nodes, width),
        torch.nn.Linear(width, int(data.labels.max()) + 1),
    )
    optimizer = torch.optim.Adam(torch.nn.ModuleList([embeddings, *convs, readout]).parameters(), fused=True)
    order = np.argsort(data.relations, kind="stable")  # so that the copies of a matrix are made together
    edges = _graph(library, data.graph.edges[order], data.graph.num_nodes, device)
    relations, rows = torch.tensor(data.relations[order]).long(), np.flatnonzero(data.masks["train"])

    def network(x: torch.Tensor) -> torch.Tensor:
        for conv in convs:
            x = conv(x, edges, relations).relu()
        return readout(x)

    forward, labels = (
        torch.compile(network) if library == "compiled" else network,
        torch.tensor(data.labels[rows]).long(),
    )
    return _repeated(
        lambda: _descend(optimizer, functional.cross_entropy(forward(embeddings.weight)[rows], labels)), device
    )


def _conv(
    library: str, attention: str, features: int, heads: int, units: int, bias: bool = True, dropout: float = 0.0
) -> torch.nn.Module:
    shared = {"share_weights": True} if attention == "gatv2" else {}
    name = "GATv2Conv" if attention == "gatv2" else "GATConv"
    if library == "dgl":
        import dgl.nn

        conv = getattr(dgl.nn, name)(features, units, heads, 0, dropout, bias=bias, allow_zero_in_degree=True, **shared)
        conv.feat_drop = torch.nn.Identity()  # which sparse features can pass
        return conv
    return getattr(pyg, name)(features, units, heads, bias=bias, dropout=dropout, add_self_loops=False, **shared)


def _call(library: str, conv: Any, x: torch.Tensor, graph: Any) -> torch.Tensor:
    return conv(graph, x).flatten(1) if library == "dgl" else conv(x, graph)


def _graph(library: str, edges: np.ndarray, nodes: int, device: str) -> Any:
    ends = torch.tensor(edges.T, device=device).long().contiguous()
    if library != "dgl":
        return ends
    import dgl

    graph = dgl.graph(tuple(ends), num_nodes=nodes)
    graph.create_formats_()
    return graph


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def _repeated(step: Callable[[], None], device: str) -> Run:
    def run(count: int) -> None:
        for _ in range(count):
            step()
        if device == "cuda":
            torch.cuda.synchronize()

    return run
