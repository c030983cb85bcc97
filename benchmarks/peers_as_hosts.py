"""PyG's contenders in `benchmarks.hosts`. The graphs come with their self-loops, so PyG adds none."""

import numpy as np
import torch
import torch_geometric.nn as pyg

from benchmarks import workloads
from benchmarks.harness import Run


def signals_step(device: str, library: str) -> Run:
    """`GATv2Conv` refuses leading axes, so it gets the graph once for each signal, made ahead."""
    signals, edges = workloads.los_loop_signals()
    *_, nodes, width = signals.shape
    x = torch.tensor(signals.reshape(-1, width), requires_grad=True)
    copies = edges + np.arange(0, len(x), nodes)[:, None, None]
    edge_index, upstream = torch.tensor(copies.reshape(-1, 2).T).long().contiguous(), torch.randn_like(x)
    conv = pyg.GATv2Conv(width, 16, 4, add_self_loops=False)
    forward = torch.compile(conv, dynamic=False) if library == "compiled" else conv

    def run(count: int) -> None:
        for _ in range(count):
            torch.autograd.grad(forward(x, edge_index), [x, *conv.parameters()], upstream)

    return run


def torch_step(device: str, size: str, data: str | None, library: str) -> Run:
    x, edges, heads, units = workloads.torch_loop_inputs(size, data)
    conv = pyg.GATv2Conv(x.shape[1], units, heads, add_self_loops=False)
    return workloads.torch_loop(conv, torch.compile(conv, dynamic=False) if library == "compiled" else conv, x, edges)
