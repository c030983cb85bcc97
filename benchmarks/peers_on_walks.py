"""PyG's contenders in `benchmarks.functions`.

Its own `CGConv` and `PNAConv` multiply by their matrices on every edge. Here they get rows that are already projected,
as ours do, which is several times faster.
"""

from collections.abc import Callable

import torch
import torch_geometric.nn as pyg
from torch.nn import functional

from benchmarks import workloads
from benchmarks.harness import Run

Tensor = torch.Tensor


class Crystal(pyg.MessagePassing):
    def forward(self, edge_index: Tensor, gates: tuple[Tensor, Tensor], values: tuple[Tensor, Tensor]) -> Tensor:
        return self.propagate(edge_index, gate=gates, value=values)

    def message(self, gate_i: Tensor, gate_j: Tensor, value_i: Tensor, value_j: Tensor) -> Tensor:
        return torch.sigmoid(gate_i + gate_j) * functional.softplus(value_i + value_j)


class Sums(pyg.MessagePassing):
    def forward(self, edge_index: Tensor, x: tuple[Tensor, Tensor]) -> Tensor:
        return self.propagate(edge_index, x=x)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return x_i + x_j


def _walk(walk: str, edges: Tensor, rows: dict[str, Tensor]) -> Callable[[], Tensor]:
    if walk == "AGNN":
        conv = pyg.AGNNConv(add_self_loops=False)
        rows["beta"] = conv.beta
        return lambda: conv(rows["x"], edges)
    if walk == "ResGatedGraphConv":
        conv = pyg.ResGatedGraphConv(1, 1)
        return lambda: conv.propagate(edges, k=rows["keys"], q=rows["queries"], v=rows["values"], edge_attr=None)
    if walk.startswith("GINE"):
        conv, x = pyg.GINEConv(torch.nn.Identity()), (rows["x"], rows["x"])
        if walk == "GINE":
            return lambda: conv.propagate(edges, x=x, edge_attr=rows["features"] @ rows["kernel"])
        return lambda: conv.propagate(edges, x=x, edge_attr=rows["rows"])
    if walk == "CGConv":
        conv = Crystal()
        return lambda: conv(edges, (rows["gate_j"], rows["gate_i"]), (rows["value_j"], rows["value_i"]))
    conv = Sums(aggr=["mean", "min", "max", "std"])
    return lambda: conv(edges, (rows["senders"], rows["receivers"]))


def walk_step(device: str, walk: str, library: str, data: str | None) -> Run:
    edges, arrays, upstream = workloads.walk_inputs(walk, data)
    rows = {name: torch.tensor(array, requires_grad=name != "features") for name, array in arrays.items()}
    forward, gradient = _walk(walk, torch.tensor(edges.T).long().contiguous(), rows), torch.tensor(upstream)
    forward = torch.compile(forward, dynamic=False) if library == "compiled" else forward

    def run(count: int) -> None:
        for _ in range(count):
            torch.autograd.grad(forward(), [each for each in rows.values() if each.requires_grad], gradient)

    return run
