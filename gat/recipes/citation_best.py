"""Our own citation recipe: attention diffusion with consistency training. `gat search` tunes its settings."""

from typing import Any, ClassVar, Literal

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.models import GraphAttentionNetworkDiffusion
from gat.recipes.flags import Attention, DataPath, Source
from gat.runs import schedules
from gat.runs.options import Runs, Saving, Training
from gat.runs.settings import Amount, Count, Rate, group


@group
class Recipe:
    """All that decides a run but its seed."""

    feature_norm: ClassVar[int] = 2
    hops_to_keep: ClassVar[None] = None  # every node is in the consistency loss

    data: DataPath = None
    source: Source = "files"
    attention: Attention = "gat"
    heads: Count = 1
    """Heads that score the edges."""
    units: Count = 64
    """The width of a node's embedding."""
    hops: Count = 8
    """How far an embedding spreads."""
    hop_decay: Amount = 1.0
    """The weight of each hop relative to the one before."""
    degree_power: Amount = 0.0
    """How much less a hub's messages count; 0.5 is a GCN's normalisation."""
    center: bool = False
    """Subtract the mean of all nodes' embeddings from each, before they spread."""
    input_dropout: Rate = 0.5
    """The rate of dropout on the features."""
    node_dropout: Rate = 0.5
    """The rate of dropout on whole embeddings, before they spread."""
    hidden_dropout: Rate = 0.5
    """The rate of dropout before the last layer."""
    consistency: Amount = 1.0
    """The weight of agreement with the model's own sharpened predictions, on all nodes."""
    temperature: Amount = 0.5
    """The temperature of that sharpening. Lower is sharper."""
    balance: Amount = 0.5
    """How far those predictions are evened out among the classes."""
    label_smoothing: Rate = 0.0
    """How far the labels are smoothed in the cross-entropy."""
    learning_rate: Amount = 0.03
    """Adam's highest learning rate. It warms up, then falls on a cosine to zero at the last epoch."""
    weight_decay: Amount = 2e-3
    """λ in the penalty λ/2 · Σw², outside the attention layer."""
    attention_decay: Amount = 5e-4
    """λ in the same penalty, within the attention layer."""
    stop_on: Literal["both", "accuracy", "loss"] = "accuracy"
    """The validation scores that stop training and pick the weights."""
    averaging: Rate = 0.0
    """Keep the mean of the weights over this last share of the epochs, and not the best epoch's. 0 keeps the best."""
    training: Training

    @property
    def average_from(self) -> int | None:
        return int((1 - self.averaging) * self.training.epochs) + 1 if self.averaging else None

    def model(self, classes: int) -> keras.Model:
        return GraphAttentionNetworkDiffusion(
            classes,
            units=self.units,
            num_heads=self.heads,
            hops=self.hops,
            hop_decay=self.hop_decay,
            degree_power=self.degree_power,
            center=self.center,
            attention=self.attention,
            input_dropout=self.input_dropout,
            node_dropout=self.node_dropout,
            hidden_dropout=self.hidden_dropout,
            weight_decay=self.weight_decay,
            attention_decay=self.attention_decay,
            consistency=self.consistency,
            temperature=self.temperature,
            balance=self.balance,
            warm_up_steps=max(1, self.training.epochs // 4),
            implementation=self.training.implementation,
        )

    def optimizer(self) -> keras.Optimizer:
        return schedules.optimizer("adam", self.learning_rate, "cosine", self.training.epochs)

    def loss(self) -> Any:
        def cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:  # Keras's sparse one cannot smooth
            one_hot = ops.one_hot(ops.cast(labels, "int32"), logits.shape[-1])
            return keras.losses.categorical_crossentropy(one_hot, logits, True, self.label_smoothing)

        return cross_entropy


@group
class Settings(Recipe):
    recipe: Literal["paper", "best"] = "best"
    """The settings to start from. `paper` is another model, whose flags `--recipe paper --help` lists."""
    run: Runs = Runs()
    saving: Saving = Saving()


RECIPES = {
    "cora": Recipe(
        training=Training(epochs=700, patience=700),
        units=32,
        hops=6,
        degree_power=0.5,
        temperature=0.3,
        balance=0.0,
        label_smoothing=0.2,
        learning_rate=0.025,
        averaging=0.75,
    ),
    "citeseer": Recipe(
        training=Training(epochs=300, patience=300),
        attention="gatv2",
        units=128,
        hops=5,
        hop_decay=0.75,
        center=True,
        input_dropout=0.8,
        node_dropout=0.35,
        hidden_dropout=0.8,
        consistency=1.8,
        temperature=0.35,
        balance=0.75,
        label_smoothing=0.3,
        learning_rate=0.024,
        weight_decay=0.00088,
        attention_decay=0.0013,
        averaging=0.5,
    ),
    "pubmed": Recipe(
        training=Training(epochs=200, patience=200),
        attention="gat",
        units=16,
        hops=7,
        hop_decay=0.75,
        center=True,
        input_dropout=0.55,
        node_dropout=0.5,
        hidden_dropout=0.3,
        consistency=0.8,
        temperature=0.65,
        balance=0.75,
        label_smoothing=0.1,
        learning_rate=0.035,
        weight_decay=0.0012,
        attention_decay=0.00025,
        averaging=0.75,
    ),
}
# The values that `gat search` steps through.
_SPACE = {
    "attention": ("gat", "gatv2"),
    "units": (32, 64, 128),
    "hops": (3, 4, 5, 6, 8, 10, 12),
    "hop_decay": (0.7, 0.8, 0.9, 1.0, 1.1),
    "degree_power": (0.0, 0.5),
    "center": (False, True),
    "input_dropout": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8),
    "node_dropout": (0.1, 0.3, 0.5, 0.7),
    "hidden_dropout": (0.2, 0.35, 0.5, 0.65, 0.8),
    "consistency": (0.5, 0.7, 1.0, 1.5, 2.0, 3.0),
    "temperature": (0.2, 0.3, 0.4, 0.5, 0.7),
    "balance": (0.0, 0.25, 0.5, 0.75, 1.0),
    "label_smoothing": (0.0, 0.1, 0.2, 0.3),
    "learning_rate": (0.01, 0.015, 0.025, 0.04, 0.06),
    "weight_decay": (5e-4, 1e-3, 2e-3, 4e-3),
    "attention_decay": (1e-4, 2.5e-4, 5e-4, 1e-3, 3e-3),
}
SPACES = {"cora": _SPACE, "citeseer": _SPACE, "pubmed": _SPACE | {"units": (16, 32)}}
