"""The settings that the tasks on many graphs share, and the block model that they describe."""

import dataclasses
from typing import Any, Literal

import keras

from gat.kernels import bridges
from gat.models import GraphAttentionNetworkInductive
from gat.training import schedules
from gat.training.options import DatasetOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class BlockSettings(DatasetOptions):
    attention: Literal["gat", "gatv2"] = "gatv2"
    """How an edge is scored."""
    share_weights: bool = True
    """GATv2 with one projection for both ends of an edge."""
    layers: int
    """The number of blocks."""
    heads: int
    """Heads in a block."""
    units: int
    """The width of a head."""
    layer_norm: bool = True
    """Normalise before each part of a block."""
    boom: bool = True
    """Give each block a feed-forward layer."""
    expansion: int = 4
    """How many times wider the feed-forward layer is than the block."""
    residual: bool = True
    """Skip connections."""
    dropout: float = 0.0
    """On the inputs of each part of a block."""
    attention_dropout: float = 0.0
    """On the attention coefficients of a block model."""
    batch_size: int = 1
    """Graphs in a step."""
    optimizer: Literal["adam", "adan", "muon"] = "adan"
    """The optimizer."""
    learning_rate: float
    """The highest learning rate."""
    schedule: Literal["constant", "cosine"] = "cosine"
    """Cosine warms up, then falls to zero at the last epoch."""
    weight_decay: float = 0.0
    """Decoupled from the gradient."""

    def block_model(self, output_dim: int, **more: Any) -> keras.Model:
        return GraphAttentionNetworkInductive(
            output_dim,
            units_per_head=self.units,
            num_heads=self.heads,
            num_layers=self.layers,
            attention=self.attention,
            share_weights=self.share_weights,
            dropout_rate=self.dropout,
            attention_dropout=self.attention_dropout,
            use_layer_norm=self.layer_norm,
            use_dense=self.boom,
            expansion=self.expansion,
            residual=self.residual,
            implementation=self.implementation,
            **more,
        )

    def new_optimizer(self, steps_per_epoch: int) -> keras.Optimizer:
        steps = self.epochs * steps_per_epoch
        return schedules.optimizer(self.optimizer, self.learning_rate, self.schedule, steps, self.weight_decay)


def padded_shapes(on_cpu: int) -> int:
    """How many batch sizes to compile for. On a GPU, padding costs little and compiling much."""
    return on_cpu if bridges.active().device() == "cpu" else 1
