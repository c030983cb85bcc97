"""This library's contenders."""

import functools
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from benchmarks import workloads
from benchmarks.harness import Run
from gat import Batch, Graph, GraphData
from gat.batching import GraphBatches, WholeGraph
from gat.batching.device import on_device
from gat.data.graph import Tensor
from gat.datasets import load_planetoid
from gat.kernels import bridges
from gat.layers import GCN, MultiHeadGraphAttention, RelationalGraphAttention
from gat.models import GraphAttentionNetworkTransductive, GraphAttentionNetworkTransductive2, GraphModel
from gat.ops import attention as maths
from gat.ops.products import head_products
from gat.predictor.jobs.molecules import MoleculeJob
from gat.predictor.settings import Settings as TrainSettings
from gat.recipes import ciga, citation, citation_paper, heterophilous, links, ppi, qm9
from gat.runs.settings import changed
from gat.runs.stopping import EarlyStopping
from gat.runs.trainer import Experiment, ReusedModel


def citation_epoch(device: str, dataset: str, prune: bool) -> Run:
    """As the script trains, with its own early stopping."""
    experiment = citation.prepare(dataset, changed(citation_paper.RECIPES[dataset], prune=prune))
    model = _compiled(experiment)
    options = {"validation_data": experiment.validation, "callbacks": [EarlyStopping(experiment.watch, 10**6)]}
    return lambda count: model.fit(experiment.train, epochs=count, verbose=0, **options)


def citation_fit(device: str, dataset: str) -> Run:
    """The same model as a user trains it: `fit` on the `GraphData`, with Keras's early stopping."""
    data = load_planetoid(dataset).with_self_loops()
    kind = GraphAttentionNetworkTransductive2 if dataset == "pubmed" else GraphAttentionNetworkTransductive
    model = kind(int(data.labels.max()) + 1)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    stopping = keras.callbacks.EarlyStopping(patience=10**6, restore_best_weights=True)
    return lambda count: model.fit(data, epochs=count, callbacks=[stopping], verbose=0)


def ppi_epoch(
    device: str,
    attention: str,
    implementation: str,
    data: str | None,
    steps: int | None = None,
    precision: str = "float32",
) -> Run:
    """The `paper` recipe's network, but with a plain skip connection, as the peers have."""
    _require(device)
    keras.config.set_dtype_policy(precision)
    batches = workloads.ppi_batches(data)[:steps]
    train = GraphBatches(
        [GraphData(Graph.from_edges(edges, len(x)), x, labels) for x, edges, labels in batches], shuffle=False
    )

    settings = changed(ppi.RECIPES["paper"], attention=attention, implementation=implementation, project_residual=False)
    model = ppi.untrained(settings, batches[0][2].shape[1])
    model.build((batches[0][0].shape, (None, 2)))
    optimizer = settings.optimization.new_optimizer(settings.training.epochs * len(train))
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True))
    return lambda count: model.fit(train, epochs=count, verbose=0)


def ppi_products(device: str, data: str | None, steps: int | None = None) -> Run:
    """The matrix products of `ppi_epoch` and nothing else: each layer's output and its two gradients.

    Each factor is given in the layout that XLA multiplies fastest, so no time goes to transposing.
    """
    import jax

    @jax.jit
    def products(layers: list[tuple[Tensor, ...]]) -> list[Tensor]:
        outputs = [x @ kernel for x, _, kernel, _ in layers]
        to_kernels = [transposed_x @ upstream for _, transposed_x, _, upstream in layers]
        return [*outputs, *to_kernels, *(upstream @ kernel.T for _, _, kernel, upstream in layers[1:])]

    def operands(nodes: int, features: int) -> list[tuple[np.ndarray, ...]]:
        layers = []
        for before, after in itertools.pairwise([features, *map(math.prod, workloads.PPI_LAYERS)]):
            shapes = (nodes, before), (before, nodes), (before, after), (nodes, after)
            layers.append(tuple(np.ones(shape, np.float32) for shape in shapes))
        return layers

    batches = on_device([operands(*x.shape) for x, _, _ in workloads.ppi_batches(data)[:steps]])

    def run(count: int) -> None:
        for layers in batches * count:
            jax.block_until_ready(products(layers))

    return run


def full_graph_step(device: str, nodes: int, ordered: bool, hub_edges: int) -> Run:
    random = np.random.default_rng(0)
    graph = Graph.from_edges(workloads.random_graph(nodes, ordered, hub_edges), nodes)
    data = WholeGraph((random.standard_normal((nodes, 64), np.float32), graph), random.integers(16, size=nodes))
    model = GraphAttentionNetworkTransductive(
        16, units_per_head=16, num_heads=4, output_heads=4, attention="gatv2", dropout_rate=0
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return lambda count: model.fit(data, epochs=count, verbose=0)


def spmotif_epoch(device: str, implementation: str) -> Run:
    experiment = ciga.prepare("ciga", changed(ciga.Settings(), method="erm", implementation=implementation).resolved())
    model = _compiled(experiment)
    return lambda count: model.fit(experiment.train, epochs=count, verbose=0)


def link_epoch(device: str, implementation: str) -> Run:
    recipe = changed(links.RECIPES["pubmed"], data="pubmed", draws=1, implementation=implementation)
    experiment = links.prepare(recipe, range(1))
    model = _compiled(experiment)
    return lambda count: model.fit(experiment.train, epochs=count, validation_freq=[], verbose=0)


def qm9_epoch(device: str, variant: str, connectivity: str, molecules: int) -> Run:
    changes = {"variant": variant, "connectivity": connectivity, "split": "shuffled", "train_size": molecules}
    changes |= {"layers": 4, "positions_in_update": False}
    experiment = qm9.prepare("qm9", changed(qm9.RECIPES["paper"], **changes))
    model = _compiled(experiment)
    return lambda count: model.fit(experiment.train, epochs=count, verbose=0)


def esol_epoch(device: str, data: str, optimizer: str) -> Run:
    given = changed(TrainSettings(), molecules=Path(data), label=[[workloads.ESOL_LABEL]], optimizer=optimizer)
    job = MoleculeJob(given)
    prepared = job.prepare(job.deal(0)[0], 0)
    experiment = prepared.experiment(prepared.resolved(given), 0)
    model = _compiled(experiment)
    return lambda count: model.fit(experiment.train, epochs=count, verbose=0)


def relational_step(device: str, dataset: str, implementation: str) -> Run:
    data, width = workloads.relational_graph(dataset), workloads.RELATIONAL_WIDTH
    options = {"softmax": "across", "activation": "relu", "implementation": implementation}  # PyG's default softmax
    layer = functools.partial(RelationalGraphAttention, width, int(data.relations.max()) + 1, **options)

    class Network(GraphModel):
        def __init__(self) -> None:
            super().__init__()
            self.first, self.second = layer(num_embeddings=data.graph.num_nodes, embedding_dim=width), layer()
            self.readout = keras.layers.Dense(int(data.labels.max()) + 1)

        def call(self, inputs: Any) -> Tensor:
            ids, graph, relations = inputs
            hidden = self.first((ids, graph), relations=relations)
            return self.readout(self.second((hidden, graph), relations=relations))

    model = Network()
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    batch = WholeGraph(
        Batch(np.arange(data.graph.num_nodes), data.graph, relations=data.relations), data.labels, data.masks["train"]
    )
    return lambda count: model.fit(batch, epochs=count, verbose=0)


def attention_step(
    device: str, size: str, attention: str, implementation: str, data: str | None, whole: bool = False
) -> Run:
    """Forward and backward. The projection is left out, unless the layer is to be `whole`."""
    _require(device)
    z, edges = workloads.attention_inputs(size, data)
    graph, (nodes, heads, units) = Graph.from_edges(edges, len(z)), z.shape
    if whole:
        layer = MultiHeadGraphAttention(
            units, heads, attention=attention, share_weights=True, use_bias=False, implementation=implementation
        )
        layer.build(((None, heads * units), (None, 2)))
        return _layer_passes(layer, graph, z.reshape(nodes, -1))

    def attend(graph: Graph, z: Tensor, vectors: Tensor) -> Tensor:
        if attention == "gatv2":
            terms = maths.Terms(z, z, z, vectors[:1])
        else:
            terms = maths.Terms(*head_products(z, vectors[0], vectors[1]), z, keras.ops.ones((1, heads, 1)))
        if implementation == "fused":
            return maths.fused(terms, graph, 0.2, None, return_alpha=False)[0]
        return maths.portable(terms, graph, 0.2, None)[0]

    return passes(attend, graph, z, np.random.default_rng(1).normal(0, 0.1, (2, heads, units)).astype(np.float32))


def dot_step(device: str, heads: int, units: int, edge_width: int) -> Run:
    """Forward and backward, without the nodes' projections. The edges' projection and its gradient are included."""
    nodes, edges, edge_features = workloads.dot_inputs(heads, units, edge_width)
    kernel = np.random.default_rng(1).normal(0, 0.1, (edge_width, heads, units)).astype(np.float32)

    def attend(fixed: tuple[Graph, Tensor], queries: Tensor, keys: Tensor, values: Tensor, kernel: Tensor) -> Tensor:
        graph, edge_features = fixed
        terms = maths.Terms(queries * units**-0.5, keys, values, None, edge_features, kernel, message_kernel=kernel)
        return maths.fused(terms, graph, 0.0, None, return_alpha=False)[0]

    return passes(attend, (Graph.from_edges(edges, nodes.shape[1]), edge_features), *nodes, kernel)


def tolokers_epoch(device: str, shape: dict[str, Any]) -> Run:
    """A training step, and the validation pass with its ROC-AUC."""
    experiment = heterophilous.prepare(changed(heterophilous.RECIPES["tolokers"], data="tolokers"), range(1))
    assert experiment.train[0][0].features.shape[1] == shape["features"]
    model = _compiled(experiment)
    return lambda count: model.fit(experiment.train, epochs=count, verbose=0)


def layer_step(device: str, kind: str, implementation: str, nodes: int, degree: int, order: str = "random") -> Run:
    """A layer of width 64, forward and backward, on `workloads.local_graph`."""
    _require(device)
    graph = Graph.from_edges(workloads.local_graph(nodes, degree, order), nodes)
    options = {"implementation": implementation}
    layer = GCN(64, **options) if kind == "gcn" else MultiHeadGraphAttention(16, 4, attention=kind, **options)
    layer.build(((None, 64), (None, 2)))
    x = np.random.default_rng(0).standard_normal((nodes, 64), np.float32)
    return _layer_passes(layer, graph, x)


def _compiled(experiment: Experiment) -> keras.Model:
    return ReusedModel(experiment.new_model, experiment.compile, experiment.train).model


def _layer_passes(layer: keras.Layer, graph: Graph, x: np.ndarray) -> Run:
    return passes(
        lambda graph, x, *weights: layer.stateless_call(weights, [], (x, graph))[0], graph, x, *layer.get_weights()
    )


def passes(function: Callable[..., Tensor], graph: Any, *arrays: np.ndarray, upstream: Any = None) -> Run:
    """`function(graph, *arrays)` and its gradient to each. It has the shape of `upstream`, or of the first array."""
    upstream = arrays[0][::-1].copy() if upstream is None else upstream
    inputs = keras.tree.map_structure(keras.ops.convert_to_tensor, (graph, upstream, arrays))

    if keras.backend.backend() == "torch":
        import torch

        def step(graph: Graph, upstream: Tensor, arrays: Any) -> Any:
            leaves = [array.detach().requires_grad_() for array in arrays]
            return torch.autograd.grad(function(graph, *leaves), leaves, upstream)

    elif keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        @tf.function
        def step(graph: Graph, upstream: Tensor, arrays: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(arrays)
                out = function(graph, *arrays)
            return out, *tape.gradient(out, arrays, upstream)

    else:
        import jax

        @jax.jit
        def compiled(graph: Graph, upstream: Tensor, arrays: Any) -> Any:
            out, backward = jax.vjp(functools.partial(function, graph), *arrays)
            return out, *backward(upstream)

        def step(*inputs: Any) -> Any:  # waiting keeps JAX from allocating many steps' outputs ahead
            return jax.block_until_ready(compiled(*inputs))

    def run(count: int) -> None:
        for _ in range(count):
            last = step(*inputs)[-1]
        keras.ops.convert_to_numpy(last[:1])

    return run


def _require(device: str) -> None:
    if bridges.active().device() != device:
        raise SystemExit(f"error: {keras.backend.backend()} is not running on {device}.")
