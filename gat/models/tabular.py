"""The network that `gat train` fits to a user's tables. Private, but registered so that its files open."""

from typing import Any

import keras
from keras import ops

from gat.graph import Tensor
from gat.layers import MultiHeadGraphAttention
from gat.layers.inputs import width
from gat.models.base import GraphModel
from gat.ops import dropout
from gat.ops.choice import for_saving


@keras.saving.register_keras_serializable(package="gat")
class TableNetwork(GraphModel):
    """GATv2 layers, then a linear map.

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
        implementation: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        sizes = {"output_dim": output_dim, "units_per_head": units_per_head, "num_heads": num_heads}
        self._config = {**sizes, "num_layers": num_layers, "implementation": for_saving(implementation)}
        self._rates = {"input_dropout": input_dropout, "dropout_rate": dropout_rate, "weight_decay": weight_decay}
        self.seed_generator = keras.random.SeedGenerator()
        self.attention_layers = [
            MultiHeadGraphAttention(
                units_per_head,
                num_heads,
                attention="gatv2",
                share_weights=True,
                activation="elu",
                residual=True,
                project_residual=True,
                attention_dropout=input_dropout,
                kernel_regularizer=keras.regularizers.L2(weight_decay / 2),
                implementation=implementation,
                dtype=self.dtype_policy,
            )
            for _ in range(num_layers)
        ]
        self.readout = keras.layers.Dense(output_dim, dtype=self.dtype_policy)

    def build(self, input_shape: Any) -> None:
        features = width(input_shape[0])
        self._rows = (((features,), "float32"),)
        for layer in self.attention_layers:
            layer.build(((None, features), (None, 2)))
            features = layer.output_dim
        self.readout.build((None, features))

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        x, graph = inputs
        rates = self._rates["input_dropout"], *[self._rates["dropout_rate"]] * len(self.attention_layers)
        drop_x, *drops = dropout.draw(self.seed_generator, rates, training)
        x = dropout.on_features(x, drop_x)
        for layer, drop in zip(self.attention_layers, drops, strict=True):
            x = dropout.on_features(layer((x, graph), training=training), drop)
        return ops.cast(self.readout(x), self.variable_dtype)

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor((inputs[0].shape[0], self.readout.units), self.variable_dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._config | self._rates
