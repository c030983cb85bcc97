"""The network in `gat train` folders of format 1. Private, but registered so that its files open."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from gat.data.batch import Batch
from gat.data.graph import Tensor
from gat.engine.interface import Stage
from gat.layers import MultiHeadGraphAttention, RelationalGraphAttention
from gat.models.network import AttentionStack, Widths
from gat.ops import dropout
from gat.system.built_in import built_in

BASES = 8  # more relations than this share their matrices


@built_in
@keras.saving.register_keras_serializable(package="gat")
class TableNetwork(AttentionStack):
    """GATv2 layers, or relational ones that also read `relations`, then a linear map.

    Each layer has a skip connection with weights of its own, so the network can ignore the
    neighbours where they mislead.
    """

    def __init__(
        self,
        output_dim: int,
        *,
        units_per_head: int,
        num_heads: int,
        num_layers: int,
        input_dropout: float,
        dropout_rate: float,
        weight_decay: float,
        num_relations: int | None = None,
        implementation: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.output_dim, self._rates = output_dim, (input_dropout, *[dropout_rate] * num_layers)
        self.input_fields = self._required = ("relations",) if num_relations else ()
        self.seed_generator = keras.random.SeedGenerator()
        common: dict[str, Any] = {"activation": "elu", "residual": True, "project_residual": True}
        common |= {"attention_dropout": input_dropout, "kernel_regularizer": keras.regularizers.L2(weight_decay / 2)}
        common |= {"implementation": implementation, "dtype": self.dtype_policy}
        bases = BASES if (num_relations or 0) > BASES else None
        self.attention_layers = [
            RelationalGraphAttention(
                units_per_head, num_relations, num_heads, softmax="across", num_bases=bases, **common
            )
            if num_relations
            else MultiHeadGraphAttention(units_per_head, num_heads, attention="gatv2", share_weights=True, **common)
            for _ in range(num_layers)
        ]
        self.readout = keras.layers.Dense(output_dim, dtype=self.dtype_policy)

    def make_weights(self, widths: Widths) -> None:
        super().make_weights(widths)
        self.readout.build((None, self.attention_layers[-1].output_dim))

    def call(self, batch: Batch, training: bool | None = None) -> Tensor:
        drop_x, *drops = dropout.draw(self.seed_generator, self._rates, training)
        x = dropout.on_features(batch.features, drop_x)
        for layer, drop in zip(self.attention_layers, drops, strict=True):
            x = dropout.on_features(layer(batch._replace(features=x), training=training), drop)
        return ops.cast(self.readout(x), self.variable_dtype)

    def stages(self) -> Sequence[Stage]:
        *first, last = super().stages()
        return [*first, lambda inputs: self.readout(last(inputs))]
