"""Cora, CiteSeer and PubMed on the public split, by the protocol of Veličković et al. (2018)."""

import dataclasses
from typing import ClassVar, Literal

import keras
import numpy as np
import scipy.sparse

from gat.batching import WholeGraph
from gat.datasets import load_planetoid
from gat.graph import Graph
from gat.models import GraphAttentionNetworkTransductive
from gat.receptive_field import receptive_field
from gat.training.experiment import Experiment
from gat.training.options import Options

TITLES = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed"}
PUBLISHED_ACCURACY = {"cora": 0.830, "citeseer": 0.725, "pubmed": 0.790}
WATCHED = {"both": ("val_accuracy", "val_cross_entropy"), "accuracy": ("val_accuracy",), "loss": ("val_cross_entropy",)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Options):
    saves_by_default: ClassVar[bool] = False

    recipe: Literal["paper"] = "paper"
    """The settings to start from."""
    attention: Literal["gat", "gatv2"] = "gat"
    """How an edge is scored."""
    share_weights: bool = False
    """GATv2 with one projection for both ends of an edge."""
    layers: int = 2
    """Attention layers, the last one included."""
    heads: int = 8
    """Heads in a hidden layer."""
    units: int = 8
    """The width of a hidden head."""
    output_heads: int = 1
    """Averaged heads in the last layer."""
    dropout: float = 0.6
    """On each layer's inputs, attention and values."""
    learning_rate: float = 0.005
    """Adam's."""
    weight_decay: float = 5e-4
    """λ in the penalty λ/2 · Σw²."""
    stop_on: Literal["both", "accuracy", "loss"] = "both"
    """The validation scores that stop training and pick the weights."""
    prune: bool = True
    """Leave out the nodes too far from the labelled ones to affect their outputs."""


def recipes(task: str) -> dict[str, Settings]:
    paper = Settings(epochs=5000, patience=100, stop_on="both" if task == "cora" else "accuracy")
    if task == "pubmed":
        paper = dataclasses.replace(paper, output_heads=8, learning_rate=0.01, weight_decay=1e-3)
    return {"paper": paper}


def prepare(task: str, settings: Settings) -> Experiment:
    data = load_planetoid(task, settings.data)
    totals = data.features.sum(axis=1)
    features = (scipy.sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ data.features).tocsr()
    graph = Graph.from_edges(data.edges, len(data.labels), self_loops=True)

    def batch(mask: np.ndarray) -> WholeGraph:
        if not settings.prune:
            return WholeGraph((features, graph), data.labels, mask)
        nodes, edges = receptive_field(graph.edges, mask, hops=settings.layers)
        return WholeGraph((features[nodes], Graph.from_edges(edges, len(nodes))), data.labels[nodes], mask[nodes])

    def new_model() -> keras.Model:
        model = GraphAttentionNetworkTransductive(
            int(data.labels.max()) + 1,
            units_per_head=settings.units,
            num_heads=settings.heads,
            num_layers=settings.layers,
            output_heads=settings.output_heads,
            attention=settings.attention,
            share_weights=settings.share_weights,
            dropout_rate=settings.dropout,
            weight_decay=settings.weight_decay,
            implementation=settings.implementation,
        )
        model.build((features.shape, graph.edges.shape))
        return model

    def compile_model(model: keras.Model) -> None:
        # The paper's stopping rule watches the loss without its penalty.
        cross_entropy = keras.metrics.SparseCategoricalCrossentropy("cross_entropy", from_logits=True)
        model.compile(
            keras.optimizers.Adam(settings.learning_rate, epsilon=1e-8),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy"), cross_entropy],
        )

    test = batch(data.test)
    return Experiment(
        title=TITLES[task],
        new_model=new_model,
        compile=compile_model,
        train=batch(data.train),
        validation=batch(data.validation),
        watch=WATCHED[settings.stop_on],
        score=lambda model: {"test": {"accuracy": model.evaluate(test, verbose=0, return_dict=True)["accuracy"]}},
        references={"test": {"the GAT paper": {"accuracy": PUBLISHED_ACCURACY[task]}}},
    )
