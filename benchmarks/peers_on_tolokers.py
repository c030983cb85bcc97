"""The peers of `benchmarks.tolokers`. `library` is "pyg", "compiled" (PyG under `torch.compile`) or "dgl"."""

from typing import Any

import numpy as np
import scipy.stats
import torch
import torch_geometric.nn as pyg
from torch.nn import functional

from benchmarks import workloads
from benchmarks.harness import Run
from benchmarks.peers import _descend, _graph, _repeated
from gat.datasets import load_heterophilous


def dot_step(device: str, library: str, heads: int, units: int, edge_width: int) -> Run:
    """Forward and backward, without the nodes' projections. The edges' projection and its gradient are included."""
    nodes, edges, edge_features = workloads.dot_inputs(heads, units, edge_width)
    inputs = [torch.tensor(each, requires_grad=True) for each in nodes]
    graph, upstream = _graph(library, edges, nodes.shape[1], device), torch.randn_like(inputs[0])
    of_edges = torch.tensor(edge_features) if edge_width else None
    conv = pyg.TransformerConv(1, units, heads, edge_dim=edge_width or None)

    def with_pyg(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return conv.propagate(graph, query=queries, key=keys, value=values, edge_attr=of_edges)

    def with_dgl(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """DGL has no such layer, so this is written with its fused operations."""
        from dgl import ops

        scores = ops.u_dot_v(graph, keys, queries)
        if of_edges is None:
            return ops.u_mul_e_sum(graph, values, ops.edge_softmax(graph, scores * units**-0.5))
        projected = conv.lin_edge(of_edges).view(-1, heads, units)
        alpha = ops.edge_softmax(graph, (scores + ops.e_dot_v(graph, projected, queries)) * units**-0.5)
        return ops.u_mul_e_sum(graph, values, alpha) + ops.copy_e_sum(graph, alpha * projected)

    attend: Any = {"pyg": with_pyg, "dgl": with_dgl}.get(library) or torch.compile(with_pyg, dynamic=False)
    leaves = inputs + ([conv.lin_edge.weight] if edge_width else [])
    return _repeated(lambda: torch.autograd.grad(attend(*inputs), leaves, upstream), device)


class Block(torch.nn.Module):
    """`ResidualBlock` with GATv2 and `separate_self`, on layer normalisation."""

    def __init__(self, heads: int, units: int, dropout: float) -> None:
        super().__init__()
        width, self.dropout = heads * units, dropout
        self.norm, self.own = torch.nn.LayerNorm(width), torch.nn.Linear(width, width)
        self.conv = pyg.GATv2Conv(width, units, heads, add_self_loops=False)
        self.mixing = torch.nn.Linear(2 * width, width, bias=False)

    def forward(self, x: torch.Tensor, graph: torch.Tensor) -> torch.Tensor:
        normal = functional.dropout(self.norm(x), self.dropout, self.training)
        return x + functional.gelu(self.mixing(torch.cat([self.own(normal), self.conv(normal, graph)], 1)))


def tolokers_epoch(device: str, library: str, shape: dict[str, Any]) -> Run:
    """A step of Adam, which is less work than our Muon, and the validation pass with its ROC-AUC."""
    data, width = load_heterophilous("tolokers"), shape["heads"] * shape["units"]
    data = data.with_self_loops() if shape["self_loops"] else data
    x, labels = torch.randn(data.graph.num_nodes, shape["features"]), torch.tensor(data.labels).long()
    graph = _graph(library, data.graph.edges, len(x), device)
    train, validation = (np.flatnonzero(data.node_data[name][:, 0]) for name in ("train_masks", "val_masks"))
    start = torch.nn.Sequential(torch.nn.Dropout(shape["input_dropout"]), torch.nn.Linear(x.shape[1], width))
    blocks = [Block(shape["heads"], shape["units"], shape["dropout"]) for _ in range(shape["layers"])]
    end = torch.nn.Sequential(torch.nn.LayerNorm(width), torch.nn.Linear(width, 2))
    parts = torch.nn.ModuleList([start, *blocks, end])
    optimizer = torch.optim.Adam(parts.parameters(), fused=True)

    def network(x: torch.Tensor) -> torch.Tensor:
        x = start(x)
        for block in blocks:
            x = block(x, graph)
        return end(x)

    forward = torch.compile(network, dynamic=False) if library == "compiled" else network

    def epoch() -> None:
        parts.train()
        _descend(optimizer, functional.cross_entropy(forward(x)[train], labels[train]))
        parts.eval()
        with torch.no_grad():
            margins = forward(x)[validation].diff()[:, 0].numpy()
        scipy.stats.rankdata(margins)[data.labels[validation] == 1].sum()  # all but a constant of ROC-AUC

    return _repeated(epoch, device)
