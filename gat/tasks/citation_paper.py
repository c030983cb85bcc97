"""The citation recipe of Veličković et al. (2018)."""

import dataclasses
from typing import ClassVar, Literal, Self

import keras

from gat.models import GraphAttentionNetworkTransductive
from gat.training.options import DatasetOptions, Sampling


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(DatasetOptions, Sampling):
    saves_by_default: ClassVar[bool] = False
    feature_norm: ClassVar[int] = 1

    recipe: Literal["paper", "best"] = "paper"
    """The settings to start from. `best` is another model, whose flags `--recipe best --help` lists."""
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

    def resolved(self) -> Self:
        self.check_sampling(self.layers)
        return self

    @property
    def reach(self) -> int | None:
        """How many hops around the labelled nodes to keep; None for the whole graph."""
        return self.layers if self.prune else None

    def model(self, classes: int) -> keras.Model:
        return GraphAttentionNetworkTransductive(
            classes,
            units_per_head=self.units,
            num_heads=self.heads,
            num_layers=self.layers,
            output_heads=self.output_heads,
            attention=self.attention,
            share_weights=self.share_weights,
            dropout_rate=self.dropout,
            weight_decay=self.weight_decay,
            implementation=self.implementation,
        )

    def optimizer(self) -> keras.Optimizer:
        return keras.optimizers.Adam(self.learning_rate, epsilon=1e-8)

    def loss(self) -> keras.Loss:
        return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


RECIPES = {
    "cora": Settings(epochs=5000, patience=100),
    "citeseer": Settings(epochs=5000, patience=100, stop_on="accuracy"),
    "pubmed": Settings(
        epochs=5000, patience=100, stop_on="accuracy", output_heads=8, learning_rate=0.01, weight_decay=1e-3
    ),
}
