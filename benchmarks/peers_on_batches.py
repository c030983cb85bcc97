"""The models for many small graphs, in PyTorch Geometric. `library` is "pyg" or "compiled"."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch.nn import Linear, Sequential, SiLU, Tanh, functional
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import degree

from benchmarks.harness import Run
from benchmarks.peers import _descend, _graph, _repeated
from gat.datasets import load_qm9, spmotif


class _RectifiedGCN(pyg.MessagePassing):
    def __init__(self, units: int) -> None:
        super().__init__()
        self.map, self.root = torch.nn.Linear(units, units), torch.nn.Parameter(torch.randn(units))

    def forward(self, x: torch.Tensor, edges: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        z = self.map(x)
        return scales * (self.propagate(edges, x=z.relu() * scales) + scales * (z + self.root).relu())


def spmotif_epoch(device: str, library: str, collated: bool) -> Run:
    """`collated` batches are made once, so they are never shuffled again. Ours are, in every epoch."""
    part, units = spmotif("mixed", 0.9)["train"], 32
    graphs = [
        Data(torch.tensor(each.features), _graph(library, each.graph.edges, 0, device), y=torch.tensor([int(label)]))
        for each, label in zip(part, part.labels, strict=True)
    ]
    loader = DataLoader(graphs, 32, shuffle=True)
    batches = list(loader) if collated else loader
    embedding, head = torch.nn.Linear(4, units), torch.nn.Linear(units, 3)
    convs, norms = [_RectifiedGCN(units) for _ in range(3)], [torch.nn.BatchNorm1d(units) for _ in range(3)]
    optimizer = torch.optim.Adam(torch.nn.ModuleList([embedding, *convs, *norms, head]).parameters(), fused=True)

    def network(x: torch.Tensor, edges: torch.Tensor, owner: torch.Tensor, count: int) -> torch.Tensor:
        x, scales = embedding(x), (degree(edges[0], len(x)) + 1).rsqrt()[:, None]
        for conv, norm in zip(convs, norms, strict=True):
            x = norm(conv(x, edges, scales))
            x = x if conv is convs[-1] else x.relu()
        return head(pyg.global_mean_pool(x, owner, count))

    forward = torch.compile(network, dynamic=True) if library == "compiled" else network

    def epoch() -> None:
        for batch in batches:
            logits = forward(batch.x, batch.edge_index, batch.batch, len(batch.y))
            _descend(optimizer, functional.cross_entropy(logits, batch.y))

    return _repeated(epoch, device)


class _Messages(pyg.MessagePassing):
    """`by_node`, the first layer acts before the gathering, as ours does. Otherwise it is as usually written."""

    def __init__(self, features: int, units: int, squash: Any, by_node: bool) -> None:
        super().__init__()
        self.first, self.rest = Linear(2 * features + 1, units), Sequential(squash(), Linear(units, units), squash())
        self.by_node, self.features = by_node, features

    def forward(self, x: torch.Tensor, edges: torch.Tensor, distances: torch.Tensor) -> torch.Tensor:
        ends = x, x
        if self.by_node:
            sender, receiver, _ = self.first.weight.split(self.features, dim=1)
            ends = functional.linear(x, sender, self.first.bias), functional.linear(x, receiver)
        return self.propagate(edges, x=ends, distances=distances)

    def message(self, x_j: torch.Tensor, x_i: torch.Tensor, distances: torch.Tensor) -> torch.Tensor:
        if self.by_node:
            return self.rest(torch.addcmul(x_j + x_i, distances, self.first.weight[:, -1].contiguous()))
        return self.rest(self.first(torch.cat([x_j, x_i, distances], dim=1)))


class _Geometric(torch.nn.Module):
    def __init__(self, lspe: bool, by_node: bool, units: int = 128, layers: int = 4) -> None:
        super().__init__()

        def each(count: int, make: Any) -> torch.nn.ModuleList:
            return torch.nn.ModuleList(make() for _ in range(count))

        self.embedding, self.position_embedding = Linear(11 + 24 * lspe, units), Linear(24, units) if lspe else None
        self.messages = each(layers, lambda: _Messages(units * (1 + lspe), units, SiLU, by_node))
        self.updates = each(layers, lambda: Sequential(Linear(2 * units, units), SiLU(), Linear(units, units)))
        streams = lspe * (layers - 1)
        self.position_messages = each(streams, lambda: _Messages(units, units, Tanh, by_node))
        self.position_updates = each(
            streams, lambda: Sequential(Linear(2 * units, units), Tanh(), Linear(units, units), Tanh())
        )
        self.node_readout = Sequential(Linear(units, units), SiLU(), Linear(units, units))
        self.graph_readout = Sequential(Linear(units, units), SiLU(), Linear(units, 1))

    def forward(self, x: Any, walks: Any, xyz: Any, edges: Any, owner: Any, count: int) -> torch.Tensor:
        distances = (xyz[edges[0]] - xyz[edges[1]]).norm(dim=1, keepdim=True)
        lspe = self.position_embedding is not None
        h, p = self.embedding(torch.cat([x, walks], 1) if lspe else x), self.position_embedding(walks) if lspe else None
        for depth, (messages, update) in enumerate(zip(self.messages, self.updates, strict=True)):
            h = h + update(torch.cat([h, messages(torch.cat([h, p], 1) if lspe else h, edges, distances)], 1))
            if depth < len(self.position_messages):
                p = p + self.position_updates[depth](
                    torch.cat([p, self.position_messages[depth](p, edges, distances)], 1)
                )
        return self.graph_readout(pyg.global_add_pool(self.node_readout(h), owner, count))


def qm9_epoch(device: str, library: str, by_node: bool, variant: str, connectivity: str, molecules: int) -> Run:
    """The batches are made once, so they are never shuffled again. Ours are, in every epoch."""
    part = load_qm9(split="shuffled", connectivity=connectivity, train_size=molecules)["train"]
    targets = torch.tensor((part.labels - part.labels.mean()) / part.labels.std())
    graphs = [
        Data(
            torch.tensor(each.features),
            _graph(library, each.graph.edges, 0, device),
            y=target[None],
            **{name: torch.tensor(array) for name, array in each.node_data.items()},
        )
        for each, target in zip(part, targets, strict=True)
    ]
    batches, model = list(DataLoader(graphs, 96, shuffle=True)), _Geometric(variant == "lspe-geom", by_node)
    optimizer = torch.optim.Adam(model.parameters(), 5e-4, fused=True)
    forward = torch.compile(model, dynamic=True) if library == "compiled" else model

    def epoch() -> None:
        for batch in batches:
            outputs = forward(
                batch.x, batch.random_walk, batch.coordinates, batch.edge_index, batch.batch, len(batch.y)
            )
            functional.l1_loss(outputs, batch.y, reduction="sum").backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
            optimizer.step()
            optimizer.zero_grad()

    return _repeated(epoch, device)
