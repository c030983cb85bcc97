"""What the tasks on many graphs share: the settings of a model of residual blocks, and of its optimizer."""

from typing import Any, Literal

import keras

from gat.kernels import bridges
from gat.models import GraphAttentionNetworkInductive
from gat.recipes.flags import Attention, Size
from gat.runs import schedules
from gat.runs.settings import Amount, Count, Rate, group


@group
class Blocks:
    """What a block of the network holds."""

    attention: Attention = "gatv2"
    share_weights: bool = True
    """GATv2 with one projection for both ends of an edge."""
    layer_norm: bool = True
    """Normalise before each part of a block."""
    boom: bool = True
    """Give each block a feed-forward layer."""
    expansion: Count = 4
    """How many times wider the feed-forward layer is than the block."""
    residual: bool = True
    """Add each block's input to its output."""
    dropout: Rate = 0.0
    """The rate of dropout on the inputs of each part of a block."""
    attention_dropout: Rate = 0.0
    """The rate of dropout on the attention coefficients of a block model."""

    def model(self, output_dim: int, size: Size, **more: Any) -> keras.Model:
        return GraphAttentionNetworkInductive(
            output_dim,
            **size.as_arguments(),
            attention=self.attention,
            share_weights=self.share_weights,
            dropout_rate=self.dropout,
            attention_dropout=self.attention_dropout,
            use_layer_norm=self.layer_norm,
            use_dense=self.boom,
            expansion=self.expansion,
            residual=self.residual,
            **more,
        )


@group
class Optimizer:
    """The steps of training."""

    optimizer: Literal["adam", "adan", "muon"] = "muon"
    """The optimizer."""
    learning_rate: Amount = 0.01
    """The highest learning rate."""
    schedule: Literal["constant", "cosine"] = "cosine"
    """Cosine warms up, then falls to zero at the last epoch."""
    weight_decay: Amount = 0.0
    """The rate of weight decay, which is decoupled from the gradient."""

    def new_optimizer(self, steps: int) -> keras.Optimizer:
        return schedules.optimizer(self.optimizer, self.learning_rate, self.schedule, steps, self.weight_decay)


@group
class Optimization(Optimizer):
    """The steps of training."""

    batch_size: Count = 1
    """Graphs in a step."""


def padded_sizes(on_cpu: int) -> int:
    """Returns how many sizes of batch to compile for. On a GPU, padding costs little and compiling much."""
    return on_cpu if bridges.active().device() == "cpu" else 1
