"""The network that `gat train` fits to a user's tables. Private, but registered so that its files open."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from gat.graph import Tensor
from gat.layers import MultiHeadGraphAttention, RelationalGraphAttention
from gat.layers.inputs import width
from gat.models.base import GraphModel
from gat.models.layerwise import Stage
from gat.ops import dropout
from gat.ops.choice import for_saving

BASES = 8  # more relations than this share their matrices


@keras.saving.register_keras_serializable(package="gat")
class TableNetwork(GraphModel):
    """GATv2 layers, or relational ones that take `(x, graph, relations)`, then a linear map.

    Each layer has a skip connection with weights of its own, so the network can ignore the
    neighbours where they mislead.
    """

    _further_rows = "edges"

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
        sizes = {"output_dim": output_dim, "units_per_head": units_per_head, "num_heads": num_heads}
        self._config = {
            **sizes,
            "num_layers": num_layers,
            "num_relations": num_relations,
            "implementation": for_saving(implementation),
        }
        self._rates = {"input_dropout": input_dropout, "dropout_rate": dropout_rate, "weight_decay": weight_decay}
        self.seed_generator = keras.random.SeedGenerator()
        common: dict[str, Any] = {"activation": "elu", "residual": True, "project_residual": True}
        common |= {"attention_dropout": input_dropout, "kernel_regularizer": keras.regularizers.L2(weight_decay / 2)}
        common |= {"implementation": implementation, "dtype": self.dtype_policy}
        self.attention_layers = [
            RelationalGraphAttention(units_per_head, num_relations, num_heads, num_bases=bases, **common)
            if num_relations
            else MultiHeadGraphAttention(units_per_head, num_heads, attention="gatv2", share_weights=True, **common)
            for bases in [BASES if (num_relations or 0) > BASES else None] * num_layers
        ]
        self.readout = keras.layers.Dense(output_dim, dtype=self.dtype_policy)

    def build(self, input_shape: Any) -> None:
        features = width(input_shape[0])
        self._rows = (((features,), "float32"), *[((), "int32")] * bool(self._config["num_relations"]))
        for layer in self.attention_layers:
            layer.build(((None, features), (None, 2)))
            features = layer.output_dim
        self.readout.build((None, features))

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        x, graph, *relations = inputs
        typed = {"relations": relations[0]} if relations else {}
        rates = self._rates["input_dropout"], *[self._rates["dropout_rate"]] * len(self.attention_layers)
        drop_x, *drops = dropout.draw(self.seed_generator, rates, training)
        x = dropout.on_features(x, drop_x)
        for layer, drop in zip(self.attention_layers, drops, strict=True):
            x = dropout.on_features(layer((x, graph), training=training, **typed), drop)
        return ops.cast(self.readout(x), self.variable_dtype)

    def stages(self) -> Sequence[Stage]:
        def stage(layer: keras.Layer, inputs: tuple[Any, ...]) -> Tensor:
            x = layer(inputs[:2], **dict(zip(["relations"], inputs[2:], strict=False)))
            return self.readout(x) if layer is self.attention_layers[-1] else x

        return [functools.partial(stage, layer) for layer in self.attention_layers]

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor((inputs[0].shape[0], self.readout.units), self.variable_dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._config | self._rates
