"""This library's contenders."""

import dataclasses

import keras
import numpy as np

from benchmarks import workloads
from benchmarks.harness import Run
from gat import Graph
from gat.batching import GraphBatches
from gat.batching.whole import on_device
from gat.graph import Tensor
from gat.kernels import bridges
from gat.ops import attention as steps
from gat.tasks import citation, ppi


def citation_epoch(device: str, dataset: str, prune: bool) -> Run:
    experiment = citation.prepare(dataset, dataclasses.replace(citation.recipes(dataset)["paper"], prune=prune))
    model = experiment.new_model()
    experiment.compile(model)
    return lambda count: model.fit(experiment.train, validation_data=experiment.validation, epochs=count, verbose=0)


def ppi_epoch(device: str, attention: str, implementation: str, data: str | None) -> Run:
    _require(device)
    batches = workloads.ppi_batches(data)
    train = GraphBatches([(x, edges) for x, edges, _ in batches], [each.labels for each in batches])

    settings = dataclasses.replace(ppi.recipes("ppi")["paper"], attention=attention, implementation=implementation)
    model = ppi.paper_model(settings, batches[0].labels.shape[1])
    model.build((batches[0].features.shape, (None, 2)))
    model.compile(settings.new_optimizer(len(train)), keras.losses.BinaryCrossentropy(from_logits=True))
    return lambda count: model.fit(train, epochs=count, verbose=0)


def attention_step(device: str, size: str, attention: str, implementation: str, data: str | None) -> Run:
    _require(device)
    z, edges = workloads.attention_inputs(size, data)
    vectors = np.random.default_rng(1).normal(0, 0.1, (2, *z.shape[1:])).astype(np.float32)
    z, upstream, vectors, graph = on_device((z, z[::-1].copy(), vectors, Graph.from_edges(edges, len(z))))

    def attend(z: Tensor, vectors: Tensor, graph: Graph) -> Tensor:
        if attention == "gatv2":
            terms = steps.Terms(z, z, z, vectors[:1])
        else:
            ends = (steps.head_products(z, vectors[end]) for end in range(2))
            terms = steps.Terms(*ends, z, keras.ops.ones((1, z.shape[1], 1)))
        if implementation == "fused":
            return steps.fused(terms, graph, 0.2, None, return_alpha=False)[0]
        return steps.portable(terms, graph, 0.2, None)[0]

    if keras.backend.backend() == "torch":
        import torch

        def run_torch(count: int) -> None:
            for _ in range(count):
                last = torch.autograd.grad(attend(z, vectors, graph), (z, vectors), upstream)[1]
            last.cpu()

        z.requires_grad_(), vectors.requires_grad_()
        return run_torch

    import jax

    @jax.jit
    def step(z: Tensor, vectors: Tensor, graph: Graph, upstream: Tensor) -> Tensor:
        out, backward = jax.vjp(lambda z, vectors: attend(z, vectors, graph), z, vectors)
        return out, backward(upstream)

    def run_jax(count: int) -> None:
        for _ in range(count):  # waiting keeps JAX from allocating many steps' outputs ahead
            jax.block_until_ready(step(z, vectors, graph, upstream))

    return run_jax


def _require(device: str) -> None:
    if bridges.active().device() != device:
        raise SystemExit(f"error: {keras.backend.backend()} is not running on {device}.")
