"""The network of `gat train --molecules`, in PyTorch Geometric. `library` is "pyg" or "compiled"."""

import csv
from pathlib import Path

import torch
import torch_geometric.nn as pyg
from torch.nn import LayerNorm, Linear, ModuleList, functional
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from benchmarks.harness import Run
from benchmarks.peers import _graph, _repeated
from benchmarks.workloads import ESOL_LABEL
from gat.datasets import load_smiles


class MoleculeNetwork(torch.nn.Module):
    """It does a little less than ours: `GATv2Conv` puts a bond's features into the score, and not into the message."""

    def __init__(self, example: Data, units: int = 64, layers: int = 3, heads: int = 4) -> None:
        super().__init__()
        self.atoms, self.whole = Linear(example.x.shape[1], units), Linear(example.whole.shape[1], units, bias=False)
        options = {"edge_dim": example.edge_attr.shape[1], "add_self_loops": False}
        self.convs = ModuleList(pyg.GATv2Conv(units, units // heads, heads, **options) for _ in range(layers))
        self.norms = ModuleList(LayerNorm(units) for _ in range(layers + 1))
        self.hidden, self.readout = Linear(units, units), Linear(units, 1)

    def forward(
        self, x: torch.Tensor, edges: torch.Tensor, bonds: torch.Tensor, whole: torch.Tensor, owner: torch.Tensor
    ) -> torch.Tensor:
        x = self.atoms(x) + self.whole(whole)[owner]
        for conv, norm in zip(self.convs, self.norms, strict=False):
            x = x + functional.gelu(conv(functional.dropout(norm(x), 0.1), edges, bonds))
        pooled = pyg.global_mean_pool(self.norms[-1](x), owner, whole.shape[0])
        return self.readout(functional.gelu(self.hidden(pooled), approximate="tanh"))


class Muon(torch.optim.Optimizer):
    """In float32, like ours. PyTorch's own works in bfloat16, which is many times slower on most processors."""

    def __init__(self, matrices: list[torch.Tensor]) -> None:
        super().__init__(matrices, {})
        self.pairs = [(each, torch.zeros_like(each)) for each in matrices]

    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        for matrix, momentum in self.pairs:
            momentum.mul_(0.9).add_(matrix.grad)
            update, tall = matrix.grad.add(momentum, alpha=0.9), matrix.shape[0] > matrix.shape[1]
            update = (update.T if tall else update) / (update.norm() + 1e-7)
            for _ in range(5):
                square = update @ update.T
                update = update.addmm(square.addmm(square, square, beta=-4.775, alpha=2.0315), update, beta=3.4445)
            matrix.mul_(1 - 0.01 * 0.3).sub_(update.T if tall else update, alpha=0.002 * max(matrix.shape) ** 0.5)


def esol_epoch(device: str, data: str, optimizer: str, library: str, collated: bool) -> Run:
    """`collated` batches are made once, so they are never shuffled again. Ours are, in every epoch."""
    with Path(data).open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    labels = torch.tensor([float(row[ESOL_LABEL]) for row in rows])
    graphs = [
        Data(
            torch.tensor(each.features),
            _graph(library, each.graph.edges, 0, device),
            torch.tensor(each.edge_features),
            y=((label - labels.mean()) / labels.std()).view(1, 1),
            whole=torch.tensor(each.graph_features)[None],
        )
        for each, label in zip(load_smiles(row["smiles"] for row in rows), labels, strict=True)
    ]
    order = torch.randperm(len(graphs), generator=torch.Generator().manual_seed(0))
    loader = DataLoader([graphs[row] for row in order[: round(0.8 * len(graphs))]], 64, shuffle=True)
    batches, model = list(loader) if collated else loader, MoleculeNetwork(graphs[0])
    matrices = [each for each in model.parameters() if each.ndim == 2 and optimizer == "muon"]
    others = [each for each in model.parameters() if each.ndim != 2 or optimizer != "muon"]
    optimizers = [torch.optim.AdamW(others, 0.01, fused=True)]
    optimizers += [Muon(matrices)] if matrices else []
    forward = torch.compile(model, dynamic=True) if library == "compiled" else model

    def epoch() -> None:
        for batch in batches:
            outputs = forward(batch.x, batch.edge_index, batch.edge_attr, batch.whole, batch.batch)
            functional.huber_loss(outputs, batch.y).backward()
            for each in optimizers:
                each.step()
                each.zero_grad()

    return _repeated(epoch, device)
