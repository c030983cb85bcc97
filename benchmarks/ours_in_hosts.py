"""This library's contenders in `benchmarks.hosts`."""

import functools

import keras
import numpy as np

from benchmarks import workloads
from benchmarks.harness import Run
from benchmarks.ours import citation_fit, passes
from gat import Graph, GraphData
from gat.data.graph import Tensor
from gat.interop import to_torch
from gat.layers import MultiHeadGraphAttention
from gat.models import GAT

gatv2 = functools.partial(MultiHeadGraphAttention, attention="gatv2")


def signals_step(device: str) -> Run:
    """A whole layer of 4 × 16, forward and backward."""
    x, edges = workloads.los_loop_signals()
    layer = gatv2(16, 4)
    layer.build((x.shape, (None, 2)))

    def function(graph: Graph, x: Tensor, *weights: Tensor) -> Tensor:
        return layer.stateless_call(weights, [], (x, graph))[0]

    return passes(function, Graph.from_edges(edges, x.shape[-2]), x, *layer.get_weights())


def gated_step(device: str, gates: str, data: str | None) -> Run:
    """A whole layer of 4 × 64 on two PPI graphs, forward and backward. Learned gates get a gradient too."""
    edges, arrays, _ = workloads.walk_inputs("AGNN", data)
    x, values, layer = arrays["x"], np.random.default_rng(0).random(len(edges), np.float32), gatv2(64, 4)
    layer.build((x.shape, (None, 2)))

    def function(fixed: tuple[Graph, Tensor], x: Tensor, learned: Tensor, *weights: Tensor) -> Tensor:
        given = {"none": None, "fixed": fixed[1], "learned": learned}[gates]
        return layer.stateless_call(weights, [], (x, fixed[0]), edge_gates=given)[0]

    return passes(function, (Graph.from_edges(edges, len(x)), values), x, values, *layer.get_weights())


def fit_epoch(device: str, dataset: str, data: str | None) -> Run:
    """Cora with the paper's model and its validation, or two PPI graphs with three blocks of 4 × 64."""
    if dataset == "cora":
        return citation_fit(device, dataset)
    x, edges, labels = workloads.ppi_batches(data)[0]
    graphs, model = GraphData(Graph.from_edges(edges, len(x)), x, labels), GAT(labels.shape[1], units=256)
    model.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))
    return lambda count: model.fit(graphs, epochs=count, verbose=0)


def torch_step(device: str, size: str, data: str | None, is_compiled: bool) -> Run:
    import torch

    x, edges, heads, units = workloads.torch_loop_inputs(size, data)
    module = to_torch(gatv2(units, heads), x.shape[1])
    return workloads.torch_loop(module, torch.compile(module, fullgraph=True) if is_compiled else module, x, edges)
