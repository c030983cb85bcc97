"""The citation recipe of Veličković et al. (2018)."""

from typing import ClassVar, Literal

import keras

from gat.errors import InputError
from gat.models import GraphAttentionNetworkTransductive
from gat.recipes.flags import Attention, DataPath, InitializeByHead, Sampling, Size, Source, check_fanout
from gat.runs.options import Devices, Runs, Saving, Training
from gat.runs.settings import Amount, Count, Rate, as_flags, group


@group
class Settings:
    feature_norm: ClassVar[int] = 1

    recipe: Literal["paper", "best"] = "paper"
    """The settings to start from. `best` is another model, whose flags `--recipe best --help` lists."""
    data: DataPath = None
    source: Source = "files"
    attention: Attention = "gat"
    share_weights: bool = False
    """GATv2 with one projection for both ends of an edge."""
    output_heads: Count = 1
    """Averaged heads in the last layer."""
    initialize_by_head: InitializeByHead = False
    dropout: Rate = 0.6
    """The rate of dropout on each layer's inputs, attention and values."""
    learning_rate: Amount = 0.005
    """Adam's learning rate."""
    weight_decay: Amount = 5e-4
    """λ in the penalty λ/2 · Σw²."""
    stop_on: Literal["both", "accuracy", "loss"] = "both"
    """The validation scores that stop training and pick the weights."""
    prune: bool = True
    """Leave out the nodes too far from the labelled ones to affect their outputs."""
    size: Size = Size(layers=2, heads=8, units=8)
    sampling: Sampling = Sampling()
    training: Training = Training(epochs=5000, patience=100)
    run: Runs = Runs()
    saving: Saving = Saving()
    devices: Devices = Devices()

    def check(self) -> None:
        check_fanout(self.sampling.fanout, self.size.layers)
        if self.sampling.fanout is None and (self.sampling.batch_size or self.devices.distributed):
            example = as_flags({"fanout": [10] * self.size.layers})
            raise InputError(f"Without --fanout the graph is one batch, on one device. Add it, as in {example}")

    @property
    def hops_to_keep(self) -> int | None:
        """The number of hops to keep around the labelled nodes, or None for the whole graph."""
        return self.size.layers if self.prune else None

    def model(self, classes: int) -> keras.Model:
        return GraphAttentionNetworkTransductive(
            classes,
            **self.size.as_arguments(),
            output_heads=self.output_heads,
            attention=self.attention,
            share_weights=self.share_weights,
            initialize_by_head=self.initialize_by_head,
            dropout_rate=self.dropout,
            weight_decay=self.weight_decay,
            implementation=self.training.implementation,
        )

    def optimizer(self) -> keras.Optimizer:
        return keras.optimizers.Adam(self.learning_rate, epsilon=1e-8)

    def loss(self) -> keras.Loss:
        return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


RECIPES = {
    "cora": Settings(),
    "citeseer": Settings(stop_on="accuracy"),
    "pubmed": Settings(stop_on="loss", initialize_by_head=True, output_heads=8, learning_rate=0.01, weight_decay=1e-3),
}
